//! A bad change, a writer that keeps putting it back, and a controller that dies.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::json;

use crate::app::is_bad;
use crate::world::World;

/// A world in which every workload has completed on `good-1`, and only that version is kept.
fn settled(seed: u64) -> World {
    let annotations = json!({"reloader/rollback": "auto", "reloader/history": "1"});
    let mut world = World::new(seed, seed.is_multiple_of(2), annotations);
    world.run(8);
    world.write("good-1");
    world.run(25);
    world
}

/// Runs the incident and its fix, and returns how many rollbacks there were.
fn incident(world: &mut World, mut disturb: impl FnMut(&mut World)) -> usize {
    let patience = Duration::from_millis(world.rng.choice([0, 500, 1500, 4000, 20_000]).unwrap());
    let end = world.now + Duration::from_secs(90);
    let mut last_bad = world.now;
    let mut checked = 0;
    world.write("bad-1");
    while world.now < end {
        world.tick();
        disturb(world);
        if is_bad(world.store().value()) {
            last_bad = world.now;
        } else if world.now - last_bad >= patience {
            world.write("bad-1");
        }
        let is_kept = |(value, header): &(String, serde_json::Value)| {
            value == "good-1" && header["uid"] != "" && header["merit"] == json!({"completed": true})
        };
        let is_unchanged = std::mem::replace(&mut checked, world.store().version) == checked;
        assert!(
            is_unchanged || world.history().iter().any(is_kept),
            "the last good version is lost: {:#?}",
            world.history()
        );
    }

    let rollbacks = world.store().rollbacks.clone();
    assert!(rollbacks.len() <= 1, "{rollbacks:?}");
    assert!(rollbacks.iter().all(|(from, to)| from == "bad-1" && to == "good-1"), "{rollbacks:?}");

    // New data reaches everyone, and the history shrinks to its size.
    world.store().failures = 0;
    world.write("good-2");
    world.run(70);
    assert!(world.apps.iter().all(|app| app.read.as_deref() == Some("good-2")), "{:#?}", world.apps);
    assert_eq!(world.store().rollbacks, rollbacks);
    let history = world.history();
    assert!(history.len() <= 3, "{history:#?}");
    rollbacks.len()
}

#[test]
fn an_undisturbed_controller_rolls_back_exactly_once() {
    for seed in 0..10 {
        assert_eq!(incident(&mut settled(seed), |_| {}), 1, "seed {seed}");
    }
}

#[test]
fn a_crash_or_a_failover_after_any_message_still_gives_exactly_one_rollback() {
    for (seed, stop) in [(0, World::restart as fn(&mut World)), (1, World::fail_over)] {
        for after in 1.. {
            let mut world = settled(seed);
            let due = world.messages + after;
            let mut has_stopped = false;
            let rollbacks = incident(&mut world, |world| {
                if world.messages >= due && !std::mem::replace(&mut has_stopped, true) {
                    stop(world);
                }
            });
            assert_eq!(rollbacks, 1, "seed {seed}, stopped after {after} messages");
            if !has_stopped {
                assert!(after > 30, "the rollback took only {after} messages");
                break;
            }
        }
    }
}

#[test]
fn no_schedule_gives_two_rollbacks_or_loses_the_last_good_version() {
    let seeds = std::env::var("HISTORY_SEEDS").map_or(60, |count| count.parse().unwrap());
    let mut rolled_back = 0;
    for seed in 0..seeds {
        let mut world = settled(seed);
        world.lag = world.rng.choice([0, 50, 90]).unwrap();
        let failures = world.rng.choice([0, 0, 5, 15]).unwrap();
        world.store().failures = failures;
        let calm = world.rng.choice([150, 400]).unwrap();
        let disturb = |world: &mut World| match world.rng.u32(..calm) {
            0 => world.restart(),
            1 => world.fail_over(),
            2..6 => world.annotate("touched", Some(&world.now.0.to_string())),
            _ => {}
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| incident(&mut world, disturb)));
        rolled_back += outcome.unwrap_or_else(|_| panic!("seed {seed}: {:#?}", world.notices));
    }
    assert!(rolled_back as u64 * 2 > seeds, "only {rolled_back} of {seeds} schedules came to a rollback");
}
