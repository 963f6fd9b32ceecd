//! Keeps the index of sources, and passes each change on to the workloads that could watch it.

use std::time::Duration;

use super::index::{Namespace, SourceEntry};
use super::notice::Reason;
use super::order::{Change, Order};
use super::schedule::Target;
use super::{Command, Context, Count, Resource, Subject, edges, errand};
use crate::model::record::State;
use crate::model::source::Flaws;
use crate::model::{Source, SourceId, SourceKey, SourceKind};

/// How long a deleted source lingers. This covers the lag between two feeds; the records cover the rest.
const LINGER: Duration = Duration::from_secs(120);

pub(super) fn observe(cx: &mut Context, ns: &mut Namespace, source: Source, order: Order) {
    let Source { key: SourceKey { id, .. }, version, content, marks, flaws } = source;
    let epoch = cx.feeds.epoch(Resource::Source(id.kind), &ns.name);
    let old = ns.sources.get(&id);
    if old.is_some_and(|old| is_behind(old, version, epoch)) {
        return;
    }
    let appears = old.is_none_or(|old| old.deleted);
    let changed = match old {
        None => cx.settings.counts_creation(id.kind) && cx.feeds.knows(id.kind, &ns.name),
        Some(old) => old.content != content || (old.deleted && cx.settings.counts_deletion(id.kind)),
    };
    let matters = changed || appears || old.is_some_and(|old| old.marks != marks);
    if old.is_none_or(|old| old.flaws != flaws) {
        report_flaws(cx, ns, &id, flaws.as_deref());
    }
    if matches!(order, Order::Live(_)) && (!changed || marks.is_silent()) {
        cx.out.push(Command::Count(Count::Skipped(if changed { "ignored_or_not_selected" } else { "no_data_change" })));
    }

    let change = ns.sources.get_mut(&id).and_then(|old| old.change.take());
    ns.sources.insert(&id, SourceEntry { content, marks, flaws, version, epoch, change, deleted: false });
    if changed {
        note_change(cx, ns, &id, order);
    }
    if matters {
        // If this event makes an edge, only a change in the same event is after it.
        let order = if matches!(order, Order::Live(_)) { order } else { Order::Since(cx.now) };
        resync(cx, ns, &id, order, appears);
    }
}

/// A read may be ahead of the watch. A new list is trusted whatever its versions, since etcd may have been restored.
fn is_behind(old: &SourceEntry, version: u64, epoch: u32) -> bool {
    old.epoch == epoch && version != 0 && version <= old.version
}

/// Notes a deletion. Its `version` is 0 if it is not known.
pub(super) fn remove(cx: &mut Context, ns: &mut Namespace, id: &SourceId, version: u64, order: Order) {
    let epoch = cx.feeds.epoch(Resource::Source(id.kind), &ns.name);
    let Some(entry) = ns.sources.get_mut(id).filter(|old| !old.deleted && !is_behind(old, version, epoch)) else {
        return;
    };
    (entry.deleted, entry.version, entry.epoch) = (true, version, epoch);
    cx.lingering.push_back((cx.now + LINGER, SourceKey { namespace: ns.name.clone(), id: id.clone() }));
    if cx.settings.counts_deletion(id.kind) {
        note_change(cx, ns, id, order);
    }
    resync(cx, ns, id, Order::Start, false);
}

/// Removes the sources of a kind that the list which has just ended did not have.
pub(super) fn sweep(cx: &mut Context, ns: &mut Namespace, kind: SourceKind, epoch: u32) {
    let gone = ns.sources.starting_with(kind, "").filter(|(_, entry)| entry.epoch != epoch);
    for id in gone.map(|(id, _)| id).collect::<Vec<_>>() {
        remove(cx, ns, &id, 0, Order::Since(cx.now));
    }
}

/// Forgets a deleted source, unless it has come back.
pub(super) fn bury(ns: &mut Namespace, id: &SourceId) {
    if ns.sources.get(id).is_some_and(|entry| entry.deleted) {
        ns.sources.remove(id);
    }
}

pub(super) fn note_change(cx: &mut Context, ns: &mut Namespace, id: &SourceId, order: Order) {
    let Some(entry) = ns.sources.get_mut(id) else { return };
    entry.change =
        Some(Box::new(Change { version: entry.version, seen_at: cx.now, live: matches!(order, Order::Live(_)) }));
    if cx.settings.webhook && !entry.marks.is_silent() && cx.acts_in(ns) {
        errand::announce(cx, ns, id);
    }
}

/// Judges every edge to a source again. One that `appears` is first tried against the patterns.
pub(super) fn resync(cx: &mut Context, ns: &mut Namespace, id: &SourceId, order: Order, appears: bool) {
    let mut watchers = ns.watchers_of(id);
    if appears && cx.feeds.knows(id.kind, &ns.name) {
        let matches = |it: &&_| {
            ns.workloads.get(*it).and_then(|it| it.policy.named(id.kind)).is_some_and(|list| list.matches(&id.name))
        };
        watchers.extend(ns.patterned.iter().filter(matches).cloned());
        watchers.sort_unstable();
        watchers.dedup();
    }
    for watcher in watchers {
        ns.with(&watcher, |ns, entry| {
            edges::sync(cx, ns, entry, id, order, State::Absent);
            let matched = entry.record().is_some_and(|it| it.position(id).is_ok_and(|at| it.edges[at].due.is_some()));
            cx.out.push(Command::Count(Count::Scanned { kind: watcher.0, matched }));
        });
        cx.schedule.wake(Target::Workload(ns.key(&watcher)));
    }
}

pub(super) fn report_flaws(cx: &mut Context, ns: &Namespace, id: &SourceId, flaws: Option<&Flaws>) {
    let Some(flaws) = flaws.filter(|_| cx.acts_in(ns)) else { return };
    for problem in &flaws.problems {
        let key = SourceKey { namespace: ns.name.clone(), id: id.clone() };
        cx.notify(Subject::Source(key, Some(flaws.uid.clone())), Reason::InvalidAnnotation, problem.message.clone());
    }
}
