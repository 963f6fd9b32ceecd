//! Holds, and the sparing of pods that have been replaced under one.

use reloader::engine::Reason;
use reloader::model::Annotation;

use super::{with, world};
use crate::cluster::{DEPLOYMENT, Usage};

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
