//! The rollout budget, and the halt that stops bad data at its first victim.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::index::{Entry, Namespace, Tracked, local};
use super::notice::{Reason, name_sources};
use super::schedule::Target;
use super::{Context, Subject};
use crate::model::record::{Data, Record, Rolling};
use crate::model::{SourceId, Time, Workload, WorkloadKey};

/// A place in the queue. A workload that earlier data broke is mended first; after that the oldest goes.
type Rank = (bool, Time);

#[derive(Debug, Default)]
struct Tenant {
    waiting: BTreeSet<(Rank, WorkloadKey)>,
    holding: usize,
    /// When it last got a slot, in grants. Zero if it has had none since it began to wait.
    turn: u64,
}

/// Who holds a slot, and who is next.
#[derive(Debug, Default)]
pub(super) struct Budget {
    holders: BTreeSet<WorkloadKey>,
    ranks: BTreeMap<WorkloadKey, Rank>,
    tenants: BTreeMap<Arc<str>, Tenant>,
    grants: u64,
    /// Those who have joined the queue, and not yet been told that they must wait.
    pub newcomers: Vec<WorkloadKey>,
}

impl Budget {
    pub fn in_flight(&self) -> usize {
        self.holders.len()
    }

    pub fn holds(&self, key: &WorkloadKey) -> bool {
        self.holders.contains(key)
    }

    pub fn is_waiting(&self, key: &WorkloadKey) -> bool {
        self.ranks.contains_key(key)
    }

    pub fn set_holding(&mut self, key: &WorkloadKey, holds: bool) {
        self.set(key, holds, self.ranks.get(key).copied());
    }

    /// Records whether a workload holds a slot, and whether it waits for one.
    pub fn set(&mut self, key: &WorkloadKey, holds: bool, waits: Option<Rank>) {
        if holds == self.holds(key) && waits.as_ref() == self.ranks.get(key) {
            return;
        }
        let tenant = self.tenants.entry(key.namespace.clone()).or_default();
        if holds && self.holders.insert(key.clone()) {
            self.grants += 1;
            (tenant.holding, tenant.turn) = (tenant.holding + 1, self.grants);
        } else if !holds && self.holders.remove(key) {
            tenant.holding -= 1;
        }
        if let Some(rank) = self.ranks.remove(key) {
            tenant.waiting.remove(&(rank, key.clone()));
        }
        if let Some(rank) = waits {
            self.ranks.insert(key.clone(), rank);
            tenant.waiting.insert((rank, key.clone()));
            self.newcomers.push(key.clone());
        }
        if tenant.holding == 0 && tenant.waiting.is_empty() {
            self.tenants.remove(&key.namespace);
        }
    }

    /// Who gets the next slot, if one is free. Namespaces take turns, so none waits behind another's backlog.
    pub fn next(&self, limit: usize) -> Option<WorkloadKey> {
        if self.holders.len() >= limit {
            return None;
        }
        let heads = self.tenants.values().filter_map(|it| Some((it.holding, it.turn, it.waiting.first()?)));
        heads.min().map(|(_, _, (_, key))| key.clone())
    }
}

pub(super) fn rank(tracked: &Tracked, now: Time) -> Rank {
    (!tracked.broken, tracked.record.waiting.map_or(now, |waiting| waiting.since))
}

/// Whether a stamp, once any pause has ended, starts a rollout whose end can be waited for.
pub(super) fn would_roll(workload: &Workload) -> bool {
    workload.update == crate::model::workload::Update::All && has_pods(workload)
}

pub(super) fn has_pods(workload: &Workload) -> bool {
    workload.replicas != Some(0) && !workload.family.is_batch()
}

/// The data that a reload now would roll out.
pub(super) fn data(cx: &Context, ns: &Namespace, record: &Record) -> Vec<Data> {
    let owed = record.owed().filter(|_| cx.settings.budget > 0);
    owed.filter_map(|source| today(cx, ns, record, source)).collect()
}

fn today(cx: &Context, ns: &Namespace, record: &Record, source: &SourceId) -> Option<Data> {
    // A deletion that counts as a change can break a workload too, so it is data of its own.
    let digest = match ns.content(source) {
        Some(content) => content.digest(None),
        None => {
            cx.settings.counts_deletion(source.kind).then(|| crate::model::digest::Digest::of([&b"deleted"[..]]))?
        }
    };
    Some(Data { source: source.clone(), mac: cx.shards.key(ns.shard).seal(&record.uid, &digest) })
}

/// Starts to follow a rollout. One that is under way keeps its start, so that no slot is held past the timeout.
pub(super) fn begin(cx: &Context, record: &mut Record, workload: &Workload, healthy: bool, data: Vec<Data>) {
    if cx.settings.budget == 0 {
        return;
    }
    let rolling = record
        .rolling
        .get_or_insert_with(|| Box::new(Rolling { since: None, healthy, generation: 0, data: Vec::new() }));
    rolling.since.get_or_insert(cx.now);
    rolling.generation = workload.generation;
    rolling.data.retain(|old| data.iter().all(|new| new.source != old.source));
    rolling.data.extend(data);
}

/// Judges a rollout under way, and whether a broken workload has recovered. Returns when to look again.
pub(super) fn judge(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry) -> Option<Time> {
    let (subject, workload) = (Subject::Workload(entry.reference()), &entry.workload);
    let Tracked { record, broken, .. } = entry.tracked.as_deref_mut()?;
    *broken = (*broken || !record.failed_on.is_empty()) && !workload.rollout.complete;
    if record.rolling.is_none() && record.failed_on.is_empty() {
        return None;
    }
    let before = (record.rolling.clone(), record.failed_on.clone());
    if cx.settings.budget == 0 {
        (record.rolling, record.failed_on) = (None, Vec::new());
    }
    let (status, restarting) = (workload.rollout, record.restart.is_some());

    if let Some(mut rolling) = record.rolling.take() {
        let current = workload.generation >= rolling.generation;
        let in_our_pause = workload.paused && workload.has_pause_mark() && !restarting;
        if current && !restarting {
            rolling.since = (!in_our_pause).then(|| rolling.since.unwrap_or(cx.now));
        }
        let stands_still = !restarting && (workload.paused || !would_roll(workload) || status.unjudged);
        let over = current && !in_our_pause && (stands_still || (status.complete && !restarting));
        let late = rolling.since.is_some_and(|since| cx.now - since >= cx.settings.rollout_timeout);
        let failed = late || (current && status.failed && rolling.since.is_some());
        if failed && !over && rolling.healthy {
            let how = if late {
                format!("did not finish within {}", humantime::format_duration(cx.settings.rollout_timeout))
            } else {
                "failed".into()
            };
            let sources = name_sources(rolling.data.iter().map(|data| &data.source));
            let halted = if sources.is_empty() {
                String::new()
            } else {
                format!("; other reloads for this data of {sources} are halted")
            };
            cx.notify(subject, Reason::RolloutFailed, format!("The rollout {how}{halted}"));
            record.failed_on.append(&mut rolling.data);
        } else if !failed && !over {
            record.rolling = Some(rolling);
        }
    }

    let recovered = status.complete && !restarting && record.rolling.is_none();
    let still_bad = |data: &Data| !recovered && today(cx, ns, record, &data.source).is_none_or(|today| today == *data);
    record.failed_on = record.failed_on.iter().filter(|data| still_bad(data)).cloned().collect();
    match record.failed_on.is_empty() {
        true => ns.victims.remove(&local(&workload.key)),
        false => ns.victims.insert(local(&workload.key)),
    };
    if before.1 != record.failed_on {
        wake_watchers(cx, ns, before.1.iter().chain(&record.failed_on));
    }
    if before.0 != record.rolling || before.1 != record.failed_on {
        cx.shards.touch(ns.shard, cx.now);
    }
    record.rolling.as_ref()?.since.map(|since| since + cx.settings.rollout_timeout)
}

/// Lets those who wait on this data see that a halt has begun or ended.
pub(super) fn wake_watchers<'a>(cx: &mut Context, ns: &Namespace, data: impl Iterator<Item = &'a Data>) {
    for watcher in data.flat_map(|data| ns.watchers_of(&data.source)) {
        cx.schedule.wake(Target::Workload(ns.key(&watcher)));
    }
}

/// Another workload that today's data of a source has broken, if this one is about to get that data.
pub(super) fn halted_by<'a>(cx: &Context, ns: &'a Namespace, record: &Record) -> Option<(&'a Workload, &'a SourceId)> {
    let unfinished = || record.rolling.iter().flat_map(|rolling| &rolling.data).map(|data| &data.source);
    let carries = |source: &SourceId| record.owed().chain(unfinished()).any(|it| it == source);
    ns.victims.iter().filter_map(|victim| ns.workloads.get(victim)).find_map(|victim| {
        let theirs = victim.record()?;
        let bad = |data: &&Data| carries(&data.source) && today(cx, ns, theirs, &data.source).as_ref() == Some(data);
        theirs.failed_on.iter().find(bad).map(|data| (&victim.workload, &data.source))
    })
}
