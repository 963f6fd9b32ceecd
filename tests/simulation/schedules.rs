//! Random schedules. Whatever happens, every pod ends on current data, and no change means no write.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use reloader::engine;
use reloader::model::record::State;
use reloader::model::{Annotation, SourceKey, SourceKind};

use crate::cluster::{BAD, settings};
use crate::users::{DEPLOYMENT, STATEFULSET};
use crate::world::{Weather, World};

/// How many seeds each test runs, unless `SCHEDULES` says otherwise.
const SCHEDULES: u64 = 1000;
/// Seeds beyond those, whose schedules reach a race that the others do not.
const RARE: [u64; 4] = [1499, 3380, 5064, 6608];

#[derive(Clone, Copy)]
struct Mix {
    /// Lagging watches, failing calls, relists and crashes.
    faults: bool,
    /// Budgets, holds, windows, pauses, restarts and bad data.
    gates: bool,
    /// Whether any source's data ever changes.
    changes: bool,
}

#[test]
fn a_calm_cluster_gets_no_needless_reload() {
    explore(Mix { faults: false, gates: false, changes: true });
}

#[test]
fn crashes_relists_and_lag_lose_no_reload_and_repeat_none() {
    explore(Mix { faults: true, gates: false, changes: true });
}

#[test]
fn every_owed_reload_arrives_once_its_gates_open() {
    explore(Mix { faults: true, gates: true, changes: true });
}

#[test]
fn no_change_means_no_write() {
    explore(Mix { faults: true, gates: true, changes: false });
}

fn explore(mix: Mix) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let all = || (0..number("SCHEDULES").unwrap_or(SCHEDULES)).chain(RARE).collect();
    let seeds: Vec<u64> = number("SEED").map_or_else(all, |seed| vec![seed]);
    let (count, mut writes) = (seeds.len() as u64, 0);
    for seed in seeds {
        let Ok(written) = catch_unwind(AssertUnwindSafe(|| run(seed, mix))) else {
            let test = std::thread::current().name().unwrap_or_default().to_owned();
            panic!("replay with: SEED={seed} cargo test --test simulation {test} -- --nocapture");
        };
        writes += written as u64;
    }
    assert!(
        if mix.changes { writes > count || count == 1 } else { writes == 0 },
        "{writes} writes in {count} schedules"
    );
}

fn run(seed: u64, mix: Mix) -> usize {
    let mut rng = Rng::with_seed(seed);
    let mut settings = settings();
    if mix.faults {
        settings.debounce = Duration::from_millis(rng.choice([0, 300, 1000]).unwrap());
    }
    if mix.gates {
        (settings.budget, settings.flap_threshold) = (rng.usize(..3), rng.u32(..4));
        settings.rollout_timeout = Duration::from_secs(40);
    }
    let weather = if mix.faults {
        Weather { stall: rng.choice([100, 2000, 6000]).unwrap(), failures: rng.u32(..25) }
    } else {
        Weather::default()
    };
    let mut schedule =
        Schedule { world: World::new(seed, settings, weather), sources: Vec::new(), values: 1, rng, mix };
    schedule.set_up();
    for _ in 0..schedule.rng.usize(2..16) {
        schedule.step();
        let longest = schedule.rng.choice([0, 30, 1500, 1500, 5000, 30_000]).unwrap();
        schedule.world.run_for(Duration::from_millis(schedule.rng.u64(0..=longest)));
    }
    schedule.settle();
    schedule.verify();
    schedule.world.writes.len()
}

struct Schedule {
    world: World,
    sources: Vec<SourceKey>,
    values: u32,
    rng: Rng,
    mix: Mix,
}

impl Schedule {
    fn set_up(&mut self) {
        for (namespace, kind, name) in
            [("a", SourceKind::ConfigMap, "one"), ("a", SourceKind::Secret, "two"), ("b", SourceKind::Secret, "one")]
        {
            self.sources.push(self.world.add_source(namespace, kind, name));
        }
        for _ in 0..self.rng.usize(1..4) {
            self.add_app();
        }
        self.world.run_for(Duration::from_secs(3));
        self.world.elect();
        self.world.run_for(Duration::from_secs(30));
    }

    fn add_app(&mut self) {
        let sources = self.sources[self.rng.choice([0..1, 0..2, 0..2, 1..2, 2..3]).unwrap()].to_vec();
        let (kind, name) =
            (if self.rng.u8(..4) == 0 { STATEFULSET } else { DEPLOYMENT }, format!("w{}", self.rng.u8(..4)));
        let (rng, gates) = (&mut self.rng, self.mix.gates);
        self.world.add_app(kind, &name, &sources, |app| {
            (app.replicas, app.on_delete) = (rng.usize(1..3), kind == STATEFULSET && rng.bool());
            if rng.u8(..8) == 0 {
                app.annotations.clear();
            }
            let extras = [
                (Annotation::Strategy, "restart"),
                (Annotation::PausePeriod, "8s"),
                (Annotation::Window, "00:00-00:01; 00:02-00:03; 00:05-24:00"),
            ];
            app.annotations.extend(
                extras
                    .into_iter()
                    .filter(|_| gates && rng.u8(..4) == 0)
                    .map(|(it, value)| (it.default_name(), value.into())),
            );
        });
    }

    fn fresh_value(&mut self) -> u32 {
        self.values += 1;
        self.values
    }

    fn step(&mut self) {
        let (Mix { faults, gates, changes }, source) = (self.mix, self.rng.choice(&self.sources).unwrap().clone());
        let (current, app) =
            (self.world.cluster.sources[&source].value, self.rng.choice(self.world.cluster.apps.keys()).cloned());
        let value = if changes { self.fresh_value() } else { current };
        match (self.rng.u8(..20), app) {
            (0..=4, _) => self.world.set(&source, value),
            (5, _) if changes => self.world.set_back(&source, self.rng.u32(1..value)),
            (5 | 6, _) => self.world.recreate(&source, if self.rng.bool() { value } else { current }),
            (7, _) => self.add_app(),
            (8, _) => {
                self.add_app();
                self.world.set(&source, value);
            }
            (9, Some(app)) => {
                let source = self.world.cluster.apps[&app].sources[0].clone();
                let value = if changes { value } else { self.world.cluster.sources[&source].value };
                if self.rng.bool() {
                    self.world.set(&source, value);
                    self.world.new_image(&app);
                } else {
                    self.world.new_image(&app);
                    self.world.set(&source, value);
                }
            }
            (10, Some(app)) if self.rng.bool() => self.world.delete_app(&app),
            (10 | 11, Some(app)) => self.world.opt_in(&app),
            (12, Some(app)) if gates => self.world.annotate(&app, Annotation::Hold, self.rng.bool().then_some("true")),
            (13, _) if gates && changes => self.world.set_back(&source, BAD),
            (14, _) if faults => {
                if let Some(id) = self.rng.choice(self.world.processes.keys()).copied() {
                    self.world.relist(id, &self.rng.choice(engine::feeds(&self.world.settings)).unwrap());
                }
            }
            (15, _) if faults && self.world.processes.len() < 2 => _ = self.world.spawn(),
            (16 | 17, _) if faults && self.world.leader.is_some() => self.world.crash(),
            (18, _) if faults => {
                // The moment that matters most: just after a write, and before its checkpoint.
                self.world.set(&source, value);
                let writes = self.world.writes.len();
                for _ in 0..100 {
                    self.world.run_for(Duration::from_millis(20));
                    if self.world.writes.len() > writes {
                        return self.world.crash();
                    }
                }
            }
            _ => self.recover(),
        }
    }

    /// A documented limit: what the ledger has not heard of is adopted by the next leader, as it then finds it.
    fn recover(&mut self) {
        if self.world.leader.is_some() {
            return;
        }
        let records = self.world.stored_records();
        self.world.elect();
        let leader = self.world.leader.unwrap();
        while !self.world.processes[&leader].engine.is_acting() {
            self.world.run_for(Duration::from_millis(100));
        }
        for app in self.world.cluster.apps.values_mut() {
            let record = records.iter().find(|record| *record.uid == *app.uid.to_string());
            if record.is_none_or(|record| record.edges.iter().any(|edge| edge.started == State::Muted)) {
                app.rolling_since = None;
                for (at, source) in app.sources.iter().enumerate() {
                    app.pods
                        .iter_mut()
                        .for_each(|pod| pod.excused[at] |= pod.read[at] != self.world.cluster.sources[source].value);
                }
            }
        }
    }

    fn settle(&mut self) {
        self.recover();
        self.world.weather.failures = self.world.weather.failures.min(1);
        for source in self.sources.clone() {
            if self.world.cluster.sources[&source].value == BAD {
                let value = self.fresh_value();
                self.world.set(&source, value);
            }
        }
        let apps: Vec<_> = self.world.cluster.apps.keys().cloned().collect();
        for app in &apps {
            if self.world.cluster.apps[app].annotations.contains_key(Annotation::Hold.default_name()) {
                self.world.annotate(app, Annotation::Hold, None);
            }
        }
        self.world.run_for(Duration::from_secs(1200));
        apps.iter().for_each(|app| self.world.delete_old_pods(app));
        self.world.run_for(Duration::from_secs(120));
    }

    fn verify(&self) {
        let (cluster, mut is_stuck) = (&self.world.cluster, false);
        for (key, app) in
            cluster.apps.iter().filter(|(_, app)| app.annotations.contains_key(Annotation::Auto.default_name()))
        {
            assert!(!app.paused, "{key:?} is left paused");
            for (at, source) in app.sources.iter().enumerate() {
                // An old pod stays for as long as an excused new one is broken.
                let broken = app.pods.iter().any(|pod| pod.read.contains(&BAD) && pod.excused.contains(&true));
                let is_fresh =
                    |pod: &crate::cluster::Replica| pod.excused[at] || pod.read[at] == cluster.sources[source].value;
                assert!(
                    broken || app.pods.iter().all(is_fresh),
                    "{key:?} has a pod with old data of {}: {app:?}",
                    source.id
                );
                is_stuck |= broken;
            }
        }
        let census = self.world.processes[&self.world.leader.unwrap()].engine.census();
        assert!(is_stuck || (census.pending.is_empty() && census.rollouts == 0), "something is left over: {census:?}");
        assert!(
            self.world
                .stored_records()
                .iter()
                .all(|it| cluster.apps.values().any(|app| *app.uid.to_string() == *it.uid)),
            "the ledger keeps a deleted workload"
        );
    }
}
