//! The gates at which a reload waits for other workloads: the halt, waves and the canary.

use super::changes::{Change, ChangeId, Changes, Role};
use super::phase::Phase;
use super::standing::{candidacy, carried};
use super::state::Reload;
use super::step::Closed;
use crate::engine::drift::Drift;
use crate::engine::view::{Veto, View};
use crate::model::record::{Wait, shard_of};
use crate::model::{SourceId, WorkloadKey};

pub(super) struct Staging<'a> {
    view: View<'a>,
    reload: &'a Reload,
    changes: &'a Changes,
    /// The changes that its next step would bring to more pods.
    carried: Vec<ChangeId>,
    /// How many of those, from the first, have yet to reach any of its pods.
    unstarted: usize,
}

impl<'a> Staging<'a> {
    pub fn new(view: View<'a>, drift: &Drift, reload: &'a Reload, changes: &'a Changes) -> Self {
        let carried: Vec<ChangeId> =
            carried(drift, reload).filter_map(|source| ChangeId::today(view, source)).collect();
        let unstarted = match reload.phase {
            Phase::Paused(_) => carried.len(),
            _ => carried.iter().filter(|change| drift.is_due_for(&change.source)).count(),
        };
        Self { view, reload, changes, carried, unstarted }
    }

    /// The data has been rolled back, or has broken another workload.
    pub fn halt(&self) -> Option<Closed> {
        self.carried.iter().find_map(|id| self.rolled_back(id)).or_else(|| self.failed_elsewhere())
    }

    /// Data that has been rolled back goes to no workload, whether or not it waits for others.
    fn rolled_back(&self, id: &ChangeId) -> Option<Closed> {
        let source = &id.source;
        let Veto::RolledBack { victim, writer } = self.view.veto(source)? else { return None };
        let message = format!(
            "Not reloaded: this version of {source}, written by {writer}, has crashed {victim} before. Fix it where \
             that writer gets it from, or run `reloader now {}`",
            self.own_name()
        );
        let detail = format!("new data in {source}: this data, written by {writer}, has crashed {victim}");
        Some(halted(id, message, detail))
    }

    fn failed_elsewhere(&self) -> Option<Closed> {
        self.carried.iter().find_map(|id| {
            let victim = self.failed_on(id)?;
            let (source, victim) = (&id.source, self.name(victim));
            let own = self.own_name();
            let message = format!(
                "Not reloaded: {victim} failed on this version of {source}. Fix the {}, or run `reloader now {own}`",
                source.kind.name()
            );
            let detail = format!("new data in {source}, or for {victim}, which this data broke, to recover");
            Some(halted(id, message, detail))
        })
    }

    fn failed_on(&self, id: &ChangeId) -> Option<&WorkloadKey> {
        let now = self.changes.get(id).into_iter().flat_map(|change| change.members(Role::Failed(i32::MIN)));
        let lowest = Role::FailedBefore(i32::MIN, Default::default(), 0);
        let before = self.changes.get(&ChangeId::left_behind(&id.source)).map(|change| change.members(lowest));
        let halts_us = |(role, key): &&(Role, WorkloadKey)| match role {
            _ if *key == self.view.workload.key => false,
            Role::Failed(wave) => self.is_staged(*wave),
            Role::FailedBefore(wave, uid, mac) => {
                self.is_staged(*wave) && id.is_sealed_as(self.view.cx.key(shard_of(&key.namespace)), uid, *mac)
            }
            _ => false,
        };
        now.chain(before.into_iter().flatten()).find(halts_us).map(|(_, key)| key)
    }

    /// A workload of an earlier wave has not completed.
    pub fn wave(&self) -> Option<Closed> {
        self.unstarted().find_map(|(source, change)| {
            let (Role::Unfinished(wave), key) = change.members(Role::Unfinished(i32::MIN)).next()? else { return None };
            let is_earlier = *wave < self.view.policy.wave && *key != self.view.workload.key;
            let detail = || format!("{} of wave {wave} to complete on this data of {source}", self.name(key));
            is_earlier.then(|| Closed::new(Wait::Wave, None).because(detail()))
        })
    }

    /// Another workload has the data already, and its outcome is not known yet.
    pub fn canary_under_way(&self) -> Option<Closed> {
        self.unstarted().find_map(|(source, change)| {
            let fixing = change.members(Role::Fixing(i32::MIN)).find_map(|(role, key)| match role {
                Role::Fixing(wave) if self.is_staged(*wave) => Some(key),
                _ => None,
            });
            let detail = match fixing {
                Some(key) => {
                    format!("{}, which the last data broke, to recover on this data of {source}", self.name(key))
                }
                None if self.needs_canary(change) => {
                    format!(
                        "the canary, {}, to complete on this data of {source}",
                        self.name(change.first(Role::Trying)?)
                    )
                }
                None => return None,
            };
            Some(Closed::new(Wait::Canary, None).because(detail))
        })
    }

    /// Another workload is more fit to go first.
    pub fn canary_to_come(&self) -> Option<Closed> {
        // Its own role is recorded only after its gates have been asked, so it is worked out here.
        let key = &self.view.workload.key;
        let own = candidacy(self.view, self.reload).map(|role| (role, key.clone()));
        self.unstarted().filter(|(_, change)| self.needs_canary(change)).find_map(|(source, change)| {
            let rival = change.members(Role::Candidate(0)).find(|(_, other)| other != key)?;
            let detail = || format!("a canary to complete on this data of {source}");
            own.as_ref().is_none_or(|own| rival < own).then(|| Closed::new(Wait::Canary, None).because(detail()))
        })
    }

    /// Whether it is a canary that others rely on: no workload has completed on its data yet.
    pub fn is_first(&self) -> bool {
        let is_unproven = |id| self.changes.get(id).is_none_or(|change| change.first(Role::Completed).is_none());
        self.view.policy.canary && self.carried.iter().any(is_unproven)
    }

    /// A workload that a reload broke waits for no canary and no wave.
    fn unstarted(&self) -> impl Iterator<Item = (&SourceId, &Change)> {
        let count = if self.reload.is_broken() { 0 } else { self.unstarted };
        self.carried.iter().take(count).filter_map(|id| Some((&id.source, self.changes.get(id)?)))
    }

    fn needs_canary(&self, change: &Change) -> bool {
        self.view.policy.canary
            && change.first(Role::Completed).is_none()
            && !change.has(Role::Trying, &self.view.workload.key)
    }

    /// Whether a failure in this wave concerns it. With no budget, canary or wave, nothing waits.
    fn is_staged(&self, their_wave: i32) -> bool {
        let policy = self.view.policy;
        self.view.settings.budget > 0 || policy.canary || policy.wave != 0 || their_wave != 0
    }

    /// As the commands take it.
    fn own_name(&self) -> String {
        format!("{}/{}", self.kind(&self.view.workload.key).to_lowercase(), self.view.workload.key.name)
    }

    fn kind(&self, key: &WorkloadKey) -> &str {
        &self.view.settings.kind(key.kind).name
    }

    fn name(&self, key: &WorkloadKey) -> String {
        match key.namespace == self.view.ns.name {
            true => format!("{} {}", self.kind(key), key.name),
            false => format!("{} {}/{}", self.kind(key), key.namespace, key.name),
        }
    }
}

fn halted(id: &ChangeId, message: String, detail: String) -> Closed {
    Closed { message: Some(message), change: Some(id.number()), ..Closed::new(Wait::Halted, None).because(detail) }
}
