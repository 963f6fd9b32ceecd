//! Holds, and the sparing of pods that have been replaced under one.

use std::time::Duration;

use reloader::engine::Reason;
use reloader::model::{Annotation, SourceKind};

use super::{with, world};
use crate::cluster::{BAD, DEPLOYMENT, HOME, Usage};

#[test]
fn a_workload_is_spared_only_if_every_pod_is_from_after_the_change() {
    for (replaced, reloads) in [(2, 0), (1, 1)] {
        let (mut world, source) = world(|_| {});
        let key = &world.fleet(&source, 1, |app| app.replicas = 2)[0];
        world.annotate_namespace("a", Annotation::Hold, Some("true"));
        world.set(&source, 2);
        world.wait(10);
        world.drain(key, replaced);
        world.restart_controller();
        world.annotate_namespace("a", Annotation::Hold, None);
        world.wait(30);
        assert!(world.runs(key, 2));
        assert_eq!((world.writes.len(), world.told(key, Reason::Spared)), (reloads, 1 - reloads));
    }
}

#[test]
fn a_workload_that_is_made_again_round_its_pods_keeps_the_reload_that_was_held() {
    for in_downtime in [false, true] {
        let (mut world, source) = world(|_| {});
        let key = &world.fleet(&source, 1, with(Annotation::Hold, "true"))[0];
        world.set(&source, 2);
        world.wait(10);
        if in_downtime {
            world.crash();
        }
        let orphans = world.delete_app(key).unwrap().pods;
        world.wait(5);
        world.add_app(DEPLOYMENT, &key.name, &[source], |app| app.pods = orphans);
        if in_downtime {
            world.elect();
        }
        world.wait(30);
        assert!(world.runs(key, 2), "in downtime: {in_downtime}");
    }
}

#[test]
fn a_workload_that_is_made_again_with_other_keys_in_downtime_needs_no_reload() {
    let (mut world, source) = world(|_| {});
    world.fleet(&source, 1, |app| app.usage = Usage::Keys(&["k"]));
    world.set_other(&source);
    world.cluster.is_traceless = true;
    world.crash();
    world.fleet(&source, 1, |_| {});
    world.elect();
    world.wait(30);
    assert!(world.writes.is_empty());
}

#[test]
fn now_goes_past_a_halt_and_the_budget_for_one_workload_and_one_change() {
    let (mut world, source) = world(super::budget(1));
    let fleet = world.fleet(&source, 3, |_| {});
    world.set(&source, BAD);
    world.wait(60);
    world.say(&fleet[1], Annotation::Now);
    world.wait(1);
    assert_eq!((world.touched(&fleet), world.told(&fleet[1], Reason::Forced)), (2, 1));
    world.annotate_namespace("a", Annotation::Hold, Some("true"));
    world.set(&source, 2);
    world.wait(60);
    assert_eq!(world.writes.len(), 2);
}

#[test]
fn a_freeze_stops_a_restart_halfway_and_keeps_jobs_from_running() {
    let (mut world, source) = world(|_| {});
    let key = &world.fleet(&source, 1, |app| app.replicas = 3)[0];
    world.annotate_namespace("a", Annotation::NamespaceStrategy, Some("restart"));
    let other = world.add_source("b", SourceKind::ConfigMap, "own");
    let job = world.add_job("job", &other, Duration::ZERO);
    world.add_cronjob("cron", &other, "Allow", Duration::ZERO);
    world.set(&source, 2);
    assert!(world.run_until(10, |world| world.writes.len() == 1));
    world.annotate_namespace(HOME, Annotation::HoldAll, Some("true"));
    world.set(&other, 2);
    world.wait(100);
    world.restart_controller();
    assert_eq!(world.writes.len(), 1);

    world.annotate_namespace(HOME, Annotation::HoldAll, None);
    world.wait(30);
    assert!(world.runs(key, 2) && world.cluster.jobs[&job].read.value == 2);
    assert_eq!(world.writes.len(), 5);
}
