//! Compares what a workload's pods were started with to the data now. This is where a reload becomes owed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Context;
use super::index::{Entry, Namespace, local};
use super::order::Order;
use super::schedule::Burst;
use crate::model::digest::{Content, Key, fingerprint};
use crate::model::policy::Method;
use crate::model::record::{Edge, State};
use crate::model::source::Marks;
use crate::model::{Family, SourceId, SourceKind};

/// How long the digest of a deleted source is kept when only a pattern names it. Generated names never return.
const MISSING_KEPT: Duration = Duration::from_secs(15 * 60);

/// What may have changed since a workload's edges were last brought up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Changed {
    Anything,
    /// As after each reload. Whatever its patterns match has an edge already, so the namespace is not searched.
    OnlyTemplate,
}

/// Brings all of a workload's edges up to date, after the event that `order` places.
pub(super) fn sync_all(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, order: Order, changed: Changed) {
    // An edge is no older than its workload.
    let order = if let Order::Since(time) = order { Order::Since(time.max(entry.workload.created)) } else { order };
    let patterns = patterns_hash(cx, ns, entry);
    let Some(tracked) = &mut entry.tracked else { return };
    let same_patterns = std::mem::replace(&mut tracked.record.patterns, patterns) == patterns;
    let first = if same_patterns { State::Absent } else { State::Muted };
    if !same_patterns {
        cx.shards.touch(ns.shard, cx.now);
    }
    match patterns {
        0 => ns.patterned.remove(&local(&entry.workload.key)),
        _ => ns.patterned.insert(local(&entry.workload.key)),
    };

    let mut candidates: BTreeSet<SourceId> = tracked.record.edges.iter().map(|edge| edge.source.clone()).collect();
    candidates.extend(entry.workload.references().iter().map(|reference| reference.source.clone()));
    for (kind, list) in SourceKind::ALL.into_iter().filter_map(|kind| Some((kind, entry.policy.named(kind)?))) {
        candidates.extend(list.names.iter().map(|name| SourceId::new(kind, name.clone())));
        for pattern in list.patterns.iter().filter(|_| changed == Changed::Anything || !same_patterns) {
            let near = ns.sources.starting_with(kind, pattern.prefix()).map(|(id, _)| id);
            candidates.extend(near.filter(|id| pattern.matches(&id.name)));
        }
    }
    for source in &candidates {
        let first = if is_literal(entry, source) { State::Muted } else { first };
        sync(cx, ns, entry, source, order, first);
    }
    if let Some(tracked) = &mut entry.tracked {
        tracked.record.edges.shrink_to_fit();
    }
}

/// Brings one edge up to date. If there is none yet, it starts as `first`.
pub(super) fn sync(
    cx: &mut Context,
    ns: &mut Namespace,
    entry: &mut Entry,
    source: &SourceId,
    order: Order,
    first: State,
) {
    let Some(record) = entry.record() else { return };
    let position = record.position(source);
    let before = position.ok().map(|at| record.edges[at].clone());
    let (literal, exists) = (is_literal(entry, source), ns.content(source).is_some());
    let known = cx.feeds.knows(source.kind, &ns.name);
    let wanted = (literal || exists || before.is_some()) && entry.policy.could_watch(&entry.workload, source);

    let edge = wanted.then(|| {
        let edge =
            before.clone().unwrap_or_else(|| Edge { source: source.clone(), started: first, due: None, keys: 0 });
        if known { judge(cx, ns, entry, edge, order) } else { Edge { due: None, ..edge } }
    });
    let Some(tracked) = &mut entry.tracked else { return };
    let fading = known && !literal && !exists && edge.as_ref().is_some_and(|edge| edge.due.is_none());
    let edge = edge.filter(|edge| !(fading && matches!(edge.started, State::Muted | State::Absent)));
    if fading && edge.is_some() {
        tracked.missing.entry(source.clone()).or_insert(cx.now + MISSING_KEPT);
    } else {
        tracked.missing.remove(source);
    }

    let stored = |edge: &Option<Edge>| edge.as_ref().map(|edge| (edge.started, edge.keys));
    if stored(&before) != stored(&edge) {
        cx.shards.touch(ns.shard, cx.now);
    }
    let due = |edge: &Option<Edge>| edge.as_ref().and_then(|edge| edge.due);
    if due(&edge).is_some() && due(&edge) != due(&before) {
        tracked.burst = Some(Burst::extend(tracked.burst, cx.now, cx.settings.debounce));
        tracked.record.flap.stir(cx.now);
    }
    let pair = (source.clone(), local(&entry.workload.key));
    match (position, edge) {
        (Ok(at), Some(edge)) => tracked.record.edges[at] = edge,
        (Err(at), Some(edge)) => {
            tracked.record.edges.insert(at, edge);
            ns.watchers.insert(pair);
        }
        (Ok(at), None) => {
            tracked.record.edges.remove(at);
            ns.watchers.remove(&pair);
        }
        (Err(_), None) => {}
    }
}

/// Overwrites what the pods are taken to have been started with, and judges that edge again.
pub(super) fn set_started(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, source: &SourceId, started: State) {
    let Some(record) = entry.tracked.as_mut().map(|tracked| &mut tracked.record) else { return };
    let Ok(at) = record.position(source) else { return };
    if std::mem::replace(&mut record.edges[at].started, started) != started {
        cx.shards.touch(ns.shard, cx.now);
    }
    sync(cx, ns, entry, source, Order::Start, State::Muted);
}

/// Drops the edges to sources that have been gone for too long.
pub(super) fn forget_missing(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry) {
    let missing = entry.tracked.iter().flat_map(|tracked| &tracked.missing);
    let expired: Vec<SourceId> = missing.filter(|(_, at)| **at <= cx.now).map(|(id, _)| id.clone()).collect();
    for source in expired {
        set_started(cx, ns, entry, &source, State::Absent);
    }
}

/// What a pod of this workload would be started with, given a source's data.
pub(super) fn state_of(key: &Key, entry: &Entry, source: &SourceId, content: &Content) -> State {
    State::Data(key.seal(&entry.workload.uid, &content.digest(entry.policy.counted_keys(&entry.workload, source))))
}

fn judge(cx: &Context, ns: &Namespace, entry: &mut Entry, mut edge: Edge, order: Order) -> Edge {
    let id = &edge.source.clone();
    let (source, content, key) = (ns.sources.get(id), ns.content(id), cx.shards.key(ns.shard));
    let change = source.and_then(|source| source.change.as_deref());
    let was_owed = edge.due.take().is_some();
    if source.is_some_and(|source| !watches(ns, entry, id, source.marks)) {
        return Edge { started: State::Muted, ..edge };
    }

    let today = content.map_or(State::Absent, |content| state_of(key, entry, id, content));
    let keys = entry.policy.counted_keys(&entry.workload, id);
    let keys = keys.map_or(0, |keys| fingerprint(keys.iter().map(|key| key.as_bytes())) as u32 | 1);
    if let (true, State::Data(mac)) = (keys != edge.keys, edge.started) {
        // The old digest cannot be compared with the new, so this is a new edge, but what was owed stays owed.
        let changed =
            edge.keys == 0 && content.is_some_and(|it| key.seal(&entry.workload.uid, &it.digest(None)) != mac);
        edge.started = if was_owed || changed { State::Stale } else { State::Muted };
    }
    edge.keys = keys;

    if edge.started == State::Muted {
        // A new edge adopts the data, unless the source's watch has overtaken the workload's.
        // A source that has only just gone may be about to come back, and then its last data is what counts.
        let lingers = source.filter(|it| it.deleted && !cx.settings.on_create && !cx.settings.on_delete);
        let adopted = lingers.map_or(today, |source| state_of(key, entry, id, &source.content));
        edge.started = if change.is_some_and(|change| change.may_follow(order)) { State::Stale } else { adopted };
    }
    if edge.started == State::Absent && !cx.settings.counts_creation(id.kind) {
        edge.started = today;
    }
    edge.due = match (edge.started, today) {
        (State::Absent | State::Deleted, State::Absent) => None,
        (_, State::Absent) => cx.settings.counts_deletion(id.kind).then_some(State::Deleted),
        (started, today) => (started != today).then_some(today),
    };

    let replaced_since = change.zip(entry.history.replaced_at).is_some_and(|(change, at)| change.precedes(at));
    if let (Some(due), Some(tracked)) = (edge.due, &mut entry.tracked)
        && replaced_since
        && ns.is_confirmed(id, cx.fence)
    {
        tracked.skipped.entry(id.clone()).or_insert(edge.started);
        (edge.started, edge.due) = (due, None);
    }
    edge
}

/// A Deployment that lends its template leaves a source to the Rollout that stamps it, or both would.
fn watches(ns: &Namespace, entry: &Entry, source: &SourceId, marks: Marks) -> bool {
    let reloads = |entry: &Entry| entry.policy.verdict(&entry.workload, source, marks).reloads();
    let stamps =
        |borrower| ns.workloads.get(&borrower).is_some_and(|it| it.policy.method == Method::Stamp && reloads(it));
    let lent = || {
        entry.workload.family == Family::Deployment && ns.borrowers_of(&entry.workload.key.name).into_iter().any(stamps)
    };
    reloads(entry) && !lent()
}

/// Whether the workload names the source itself, so that the edge stays while the source is missing.
fn is_literal(entry: &Entry, source: &SourceId) -> bool {
    entry.workload.reference(source).is_some()
        || entry.policy.named(source.kind).is_some_and(|list| list.names(&source.name))
}

/// A hash of all that decides which sources a workload's patterns can match, or 0 if it has none.
fn patterns_hash(cx: &Context, ns: &Namespace, entry: &Entry) -> u32 {
    let has_patterns = |kind: &SourceKind| entry.policy.named(*kind).is_some_and(|list| !list.patterns.is_empty());
    let kinds: Vec<SourceKind> = SourceKind::ALL.into_iter().filter(has_patterns).collect();
    if kinds.is_empty() || !entry.policy.is_opted_in() {
        return 0;
    }
    let scope = &cx.settings.scope;
    let selector = scope.source_selector.as_ref().map(ToString::to_string).unwrap_or_default();
    let known: Vec<bool> = kinds.iter().map(|kind| cx.feeds.knows(*kind, &ns.name)).collect();
    let context = format!("{selector} {known:?} {}", scope.helm_secrets);
    let lists = kinds.iter().flat_map(|kind| [kind.reload(), kind.exclude()]);
    let lists = lists.map(|annotation| entry.workload.annotation(annotation).unwrap_or_default());
    fingerprint(lists.chain([&*context]).map(str::as_bytes)) as u32 | 1
}
