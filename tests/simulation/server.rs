//! The API server's side of each call, and what must hold whenever the controller makes one.

use reloader::engine::{Call, Failure, Fault, Object, Outcome};
use reloader::model::edit::{Edit, Pause, Trigger};
use reloader::model::window::Schedule;
use reloader::model::{Annotation, Time, WorkloadKey, stamp};

use crate::cluster::Data;
use crate::world::World;

impl World {
    fn owner_of(&self, pod: &str) -> Option<WorkloadKey> {
        self.cluster
            .apps
            .iter()
            .find(|(_, app)| app.pods.iter().any(|it| it.id.to_string() == pod))
            .map(|(key, _)| key.clone())
    }

    /// Checks a call as it is made. Returns what the replica has seen of the workload's sources.
    pub fn inspect(&self, id: u64, call: &Call) -> Vec<Data> {
        let (key, version) = match call {
            Call::Patch(key, edit) if edit.trigger.is_some() || edit.pause == Pause::End => {
                (Some(key.clone()), Some(&edit.resource_version))
            }
            Call::Evict(_, pod) => (self.owner_of(&pod.uid), None),
            _ => (None, None),
        };
        let Some(app) = key.and_then(|key| self.cluster.apps.get(&key)) else { return Vec::new() };
        let is_current = version.is_none_or(|version| **version == *app.version.to_string());
        let only_clears_mark = matches!(call, Call::Patch(_, edit) if edit.trigger.is_none() && !app.paused);
        if let Some(window) =
            app.annotations.get(Annotation::Window.default_name()).filter(|_| is_current && !only_clears_mark)
        {
            assert!(window.parse::<Schedule>().unwrap().is_open(self.now), "a write outside the window {window}");
        }
        let view = &self.processes[&id].view;
        app.sources.iter().map(|source| view.get(source).copied().unwrap_or(self.cluster.sources[source])).collect()
    }

    pub fn execute(&mut self, call: &Call, seen: &[Data]) -> Outcome {
        let failure = |fault| Outcome::Failed(Failure { fault, message: "injected".into(), current: None });
        let fails = self.rng.u32(..100) < self.weather.failures;
        if fails && self.rng.bool() {
            return failure(self.rng.choice([Fault::Refused, Fault::Busy(None), Fault::Unknown]).unwrap());
        }
        let date = Time(self.now.seconds() * 1000);
        let outcome = match call {
            Call::Patch(key, edit) => self.patch(key, edit, seen, date),
            Call::ListPods(workload, _) => {
                let app = self.cluster.apps.get_mut(&workload.key).filter(|app| *app.uid.to_string() == *workload.uid);
                Outcome::Pods(app.map(|app| app.pod_list()).unwrap_or_default(), date)
            }
            Call::Evict(_, pod) => self.evict(&pod.uid, date),
            Call::ReadSource(key) if !fails => {
                let Object::Source(source) = self.cluster.source(key, &self.settings) else { unreachable!() };
                Outcome::Source(source)
            }
            Call::ReadSource(_) => failure(Fault::Unknown),
            other => panic!("nothing here calls for {other:?}"),
        };
        // It has been done, and the answer is lost.
        if fails { failure(Fault::Unknown) } else { outcome }
    }

    fn patch(&mut self, key: &WorkloadKey, edit: &Edit, seen: &[Data], at: Time) -> Outcome {
        self.trace(|| {
            format!(
                "patch {}/{} @{} {:?} {:?}",
                key.namespace, key.name, edit.resource_version, edit.trigger, edit.pause
            )
        });
        let is_calm = self.weather.stall == 0 && self.weather.failures == 0;
        let Some(app) = self.cluster.apps.get_mut(key) else { return Outcome::Gone };
        if *edit.resource_version != *app.version.to_string() {
            let current = Some(app.workload(key, &self.settings));
            return Outcome::Failed(Failure { fault: Fault::Conflict, message: "conflict".into(), current });
        }
        let resumes = edit.pause == Pause::End && app.paused;
        if edit.trigger.is_some() || resumes {
            assert!(!app.annotations.contains_key(Annotation::Hold.default_name()), "a write under a hold");
        }
        if let Some(Trigger::Stamp(stamp, sources)) = &edit.trigger {
            let newest = seen.iter().map(|data| data.changed).max().unwrap_or(0);
            assert!(newest > 0, "a reload without a change");
            let is_new = |(now, then): (&Data, &Data)| now.changed > then.changed;
            assert!(
                app.stamped_with.as_ref().is_none_or(|then| seen.iter().zip(then).any(is_new)),
                "a second reload for one change"
            );
            assert!(!is_calm || app.replaced < newest, "a reload though someone else's rollout replaces every pod");
            assert_ne!(app.template().1, stamp.to_string(), "a stamp that rolls nothing");
            (app.stamp, app.stamped_with) =
                (Some((stamp.to_string(), stamp::variable(&sources[0]))), Some(seen.to_vec()));
            app.reloads += 1;
        }
        let paused_at = Annotation::PausedAt.default_name();
        match edit.pause {
            Pause::Keep => {}
            Pause::Begin => (app.paused, _) = (true, app.annotations.insert(paused_at, edit.at.to_string())),
            Pause::End => (app.paused, _) = (false, app.annotations.remove(paused_at)),
        }
        app.generation += 1;
        let moves = (edit.trigger.is_some() || resumes) && !app.paused && !app.on_delete && app.replicas > 0;
        if moves {
            app.rolling_since.get_or_insert(self.now);
        } else if app.paused {
            app.rolling_since = None;
        }
        let in_time = |since: &Time| self.now - *since < self.settings.rollout_timeout;
        let in_flight = self.cluster.apps.values().filter_map(|app| app.rolling_since).filter(in_time).count();
        assert!(
            !moves || self.settings.budget == 0 || in_flight <= self.settings.budget,
            "{in_flight} rollouts are in flight"
        );

        self.writes.push((self.now, key.clone()));
        let version = self.cluster.version + 1;
        let before_pods = crate::cluster::App { version, ..self.cluster.apps[key].clone() };
        self.commit(key, edit.trigger.as_ref().map(|_| seen));
        Outcome::Written { workload: Some(before_pods.workload(key, &self.settings)), at }
    }

    fn evict(&mut self, pod: &str, at: Time) -> Outcome {
        let Some(key) = self.owner_of(pod) else { return Outcome::Gone };
        self.trace(|| format!("evict pod {pod} of {}/{}", key.namespace, key.name));
        let app = self.cluster.apps.get_mut(&key).unwrap();
        assert!(
            app.sources.iter().any(|source| self.cluster.sources[source].changed > 0),
            "an eviction without a change"
        );
        let was_ready = app.pods.iter().any(|it| it.listed_ready && it.id.to_string() == pod);
        let template = app.template();
        // Pods of a template that someone else has rolled out since the list are not ours to count.
        let settled = app.pods.iter().all(|it| it.template == template);
        let others_down = app.pods.iter().any(|it| !it.ready && it.created < self.now);
        assert!(!(was_ready && settled && others_down && app.replaced == 0), "a ready pod goes while another is down");
        app.pods.retain(|it| it.id.to_string() != pod);
        app.evictions += 1;
        self.writes.push((self.now, key.clone()));
        self.commit(&key, None);
        Outcome::Written { workload: None, at }
    }
}
