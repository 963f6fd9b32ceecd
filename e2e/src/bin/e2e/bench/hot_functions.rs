//! Finds the functions that a running controller calls, by putting one through its usual work under Valgrind.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use e2e::objects::*;
use e2e::{CRASH, until_within};

use super::deployments::{Deployments, PATIENCE, Target, target, targets};
use super::rig::{Rig, Running, Subject, in_parallel};

/// Long enough for a watch to be renewed, a ping to be sent and an idle connection to be closed.
const IDLE: Duration = Duration::from_secs(45);
const FAN_OUT: usize = 200;

/// Writes the functions of a plain run first, so that one which does no more than that touches the fewest pages.
pub fn run(subject: &Subject, list: &Path) {
    let mut known = HashSet::new();
    let mut functions = [reload(subject), follow_pods(subject)].concat();
    functions.retain(|function| known.insert(function.clone()));
    assert!(functions.len() > 100, "the binary has been stripped of its names");
    fs::write(list, functions.join("\n") + "\n").expect("the list is writable");
    println!("{} now has {} functions", list.display(), functions.len());
}

/// Lists in pages, reloads one Deployment and many, and idles.
fn reload(subject: &Subject) -> Vec<String> {
    let rig = Rig::start();
    let deployments = Deployments::follow(&rig.api);
    rig.fill(15);
    rig.share_secret("fan", FAN_OUT);
    trace(&rig, subject, &[], |running| {
        let change = |kind, name, reached: &[Target]| {
            deployments.time_patches(|| rig.change(kind, &reached[0].0, name), reached, PATIENCE).expect("a reload");
        };
        for _ in 0..3 {
            in_parallel(50..90, |index| rig.change(CONFIGMAP, "team-1", &format!("s{index}")));
            change(CONFIGMAP, "s1", &[target("team-0", 1)]);
            change(SECRET, "s1", &[target("team-0", 1)]);
            change(SECRET, "tls", &targets("fan", FAN_OUT));
            running.controller.get("/live");
            sleep(IDLE / 3);
        }
    })
}

/// Follows a reload that completes and one that fails, as a leader with namespaces of its own.
fn follow_pods(subject: &Subject) -> Vec<String> {
    let rig = Rig::with_pods();
    rig.share_secret("shop", 3);
    Deployments::follow(&rig.api).wait_for_rollouts(&targets("shop", 3));
    let flags = ["--namespaces=shop", "--enable-ha", "--log-format=json", "--canary", "--soak=2s"];
    trace(&rig, subject, &flags, |running| {
        let wait_for = |words, count| {
            until_within(300, words, || running.controller.log_lines(&[words]).len() >= count);
        };
        rig.change(SECRET, "shop", "tls");
        wait_for("has completed", 3);
        rig.api.patch(SECRET, "shop", "tls", &secret("tls").entry("key", CRASH));
        wait_for("RolloutFailed", 1);
        running.controller.get("/metrics");
    })
}

/// The Rust functions that a controller has called by the end of `work`, as the linker names them.
fn trace(rig: &Rig, subject: &Subject, flags: &[&str], work: impl Fn(&Running)) -> Vec<String> {
    let profile = rig.cluster.dir.join("callgrind.out");
    let output = format!("--callgrind-out-file={}", profile.display());
    let valgrind = ["--tool=callgrind", "--demangle=no", "--compress-strings=no", "--separate-recs=1", &output];
    let running = rig.launch_with(&subject.under("valgrind", &valgrind), flags);
    until_within(600, "the controller to be ready", || running.answers());
    work(&running);
    running.controller.terminate();

    let profile = fs::read_to_string(profile).expect("Valgrind has written a profile");
    let names = profile.lines().filter_map(|line| line.strip_prefix("fn="));
    let of_rust: BTreeSet<&str> = names.filter(|name| name.starts_with("_ZN") || name.starts_with("_R")).collect();
    of_rust.into_iter().map(String::from).collect()
}
