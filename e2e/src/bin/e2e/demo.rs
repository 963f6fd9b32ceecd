//! The demo. Each line reports what was read back from the cluster, and anything unexpected ends it with an error.

use e2e::objects::*;
use e2e::{CRASH, Cluster, Sandbox, is_ready, until};

const NAMES: [&str; 5] = ["web", "db", "worker", "legacy", "reports"];
const FLEET: [&str; 4] = ["shop-a", "shop-b", "shop-c", "shop-d"];

/// Starts a cluster with a ConfigMap, a Secret, and five workloads that treat them differently.
pub fn stage() -> Sandbox {
    e2e::reloader_bin(); // a missing binary is better reported before the wait
    println!("Starting etcd, kube-apiserver and kube-controller-manager on loopback (pods are simulated) ...");
    let s = Sandbox::named(&Cluster::start(), "demo", "reloader", &[rule("*", "*", "*")]);
    let (settings, password) = (env_from(CONFIGMAP, "settings"), volume(SECRET, "password"));
    s.add([
        named(CONFIGMAP, "settings").entry("colour", "blue"),
        secret("password"),
        deployment("web").auto().using(settings.clone()).using(password.clone()),
        workload("StatefulSet", "db")
            .annotated("secret.reloader.stakater.com/reload", "password")
            .using(settings.clone())
            .using(password),
        deployment("worker").auto().annotated(STRATEGY, "restart").using(settings.clone()),
        deployment("legacy").using(settings),
        deployment("reports").auto(),
    ]);
    s
}

pub fn run() {
    let s = stage();
    let controller = s.start(&["--max-concurrent-rollouts=1", "--rollout-timeout=8s"]);

    println!("\n1. The ConfigMap `settings` changes from colour=blue to colour=green.");
    act(
        &s,
        || s.set(CONFIGMAP, "settings", "colour", "green"),
        [
            (true, "has auto: \"true\", and uses it"),
            (false, "asked only for the Secret `password`"),
            (true, "has rollout-strategy: restart, so its pod is evicted and its spec untouched"),
            (false, "uses it, but has no annotation"),
            (false, "has auto: \"true\", but does not use it"),
        ],
    );
    s.assert_rollouts(&[("worker", 0)]);

    println!("\n2. The Secret `password` is rotated while the controller is down.");
    let rotate = || {
        controller.terminate();
        s.change(SECRET, "password");
        s.start(&["--max-concurrent-rollouts=1", "--rollout-timeout=8s"]);
    };
    act(
        &s,
        rotate,
        [
            (true, "uses it, and the controller caught up from its ledger"),
            (true, "names it in secret.reloader.stakater.com/reload"),
            (false, "does not use it"),
            (false, "does not use it"),
            (false, "does not use it"),
        ],
    );

    bad_config(&s);
    println!("\nDone. `make dev` leaves such a cluster running for you to play with.");
}

/// Makes a change, and checks for each of [`NAMES`] whether its pod was replaced.
fn act(s: &Sandbox, change: impl FnOnce(), expected: [(bool, &str); 5]) {
    let before = NAMES.map(|name| s.pod_uids(name));
    change();
    NAMES.iter().zip(expected).filter(|(_, (replaced, _))| *replaced).for_each(|(name, _)| s.fresh(name));
    s.sentinel();
    for ((name, before), (expected, why)) in NAMES.into_iter().zip(before).zip(expected) {
        let replaced = s.pod_uids(name) != before;
        assert_eq!(replaced, expected, "whether the pod of {name} was replaced");
        println!("   {name:8} {:9} {why}", if replaced { "replaced" } else { "kept" });
    }
}

fn bad_config(s: &Sandbox) {
    let shop =
        |name| deployment(name).auto().using(env_from(CONFIGMAP, "shared")).with("/spec/strategy/type", "Recreate");
    s.add([configmap("shared")].into_iter().chain(FLEET.map(shop)));
    let before = FLEET.map(|name| s.pod_uids(name));

    println!(
        "\n3. A value that crashes pods lands in a ConfigMap that four shops share (--max-concurrent-rollouts=1)."
    );
    s.set(CONFIGMAP, "shared", "key", CRASH);
    let victim =
        until("a rollout to fail", || FLEET.into_iter().find(|name| !s.events(name, "RolloutFailed").is_empty()));
    for (name, before) in FLEET.into_iter().zip(before) {
        let serving = s.pods(name).iter().any(is_ready);
        let event = s.wait_event(name, if name == victim { "RolloutFailed" } else { "ReloadHalted" }, "");
        assert_eq!((serving, s.pod_uids(name) == before), (name != victim, name != victim), "the pod of {name}");
        println!("   {name:8} {:9} event {}", if serving { "serving" } else { "crashing" }, event.text("/reason"));
    }

    println!("\n4. The value is mended.");
    s.set(CONFIGMAP, "shared", "key", "mended");
    for name in FLEET {
        s.fresh(name);
        let read = s.kubelet().read_at_start(&s.pods(name)[0]).unwrap_or_default();
        println!("   {name:8} {:9} its new pod read key={}", "serving", read["ConfigMap/shared/key"]);
    }
}
