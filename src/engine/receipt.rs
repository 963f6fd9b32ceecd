//! Stamps as receipts: they make a checkpoint that lags behind a patch safe.

use super::index::{Entry, Namespace};
use super::{Context, budget, edges};
use crate::model::digest::{Key, Mac};
use crate::model::record::{Record, Stamped, State};
use crate::model::stamp::{Receipt, Stamp};
use crate::model::{SourceId, Workload};

/// A MAC over the data that pods started now would have, of every source that the workload watches.
pub(super) fn state(key: &Key, record: &Record) -> Mac {
    let mut all = Vec::new();
    for edge in &record.edges {
        if let State::Data(mac) = edge.due.unwrap_or(edge.started) {
            all.extend(edge.source.to_string().bytes().chain([0]).chain(mac.0.to_be_bytes()));
        }
    }
    key.sign(&record.uid, [&b"state"[..], &all])
}

/// The stamp for the next reload.
pub(super) fn next_stamp(key: &Key, record: &Record, workload: &Workload) -> Stamp {
    Stamp::new(key, &record.uid, state(key, record), record.count.max(workload.stamp_count()).saturating_add(1))
}

/// A stamp of ours that the record does not know of.
pub(super) fn unrecorded(cx: &Context, ns: &Namespace, entry: &Entry) -> Option<Receipt> {
    let (receipt, record) = (entry.workload.receipt()?, entry.record()?);
    (receipt.stamp.count > record.count && receipt.stamp.is_ours(cx.shards.key(ns.shard), &record.uid))
        .then_some(receipt)
}

/// Settles the workload if an unrecorded stamp fits today's data, and else makes it owed.
///
/// A stamp that does not fit stays unrecorded, since it may yet: this replica's view may be the one that lags.
pub(super) fn check(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry) {
    let Some((receipt, record)) = unrecorded(cx, ns, entry).zip(entry.record()) else { return };
    let fits = receipt.stamp.state == state(cx.shards.key(ns.shard), record);
    let watched = || {
        record.edges.iter().filter(|edge| !matches!(edge.started, State::Muted | State::Absent) || edge.due.is_some())
    };
    let is_named = watched().any(|edge| receipt.names(&edge.source));
    // An annotation names only the first of its sources, and a Rollout's receipt none.
    let suspect = |source: &SourceId| !is_named || receipt.names(source);
    let changes: Vec<(SourceId, State)> = match fits {
        true => record.edges.iter().filter_map(|edge| Some((edge.source.clone(), edge.due?))).collect(),
        false => {
            watched().filter(|edge| suspect(&edge.source)).map(|edge| (edge.source.clone(), State::Stale)).collect()
        }
    };
    let data = if fits { budget::data(cx, ns, record) } else { Vec::new() };
    for (source, started) in changes {
        edges::set_started(cx, ns, entry, &source, started);
    }

    let Some(tracked) = &mut entry.tracked else { return };
    if std::mem::replace(&mut tracked.receipt_seen, receipt.stamp.count) != receipt.stamp.count || fits {
        // The start of an earlier rollout may be what the checkpoint holds.
        tracked.record.rolling.iter_mut().for_each(|rolling| rolling.since = None);
        // Its health before the patch went with the crash. Taking it as healthy errs towards a halt.
        budget::begin(cx, &mut tracked.record, &entry.workload, true, data);
    }
    if fits || tracked.record.edges.iter().all(|edge| edge.due.is_none() && edge.started != State::Stale) {
        let record = &mut tracked.record;
        record.count = receipt.stamp.count;
        record.flap.count_reload(cx.now);
        let version = entry.workload.template_version().parse().unwrap_or(0);
        record.stamped = Some(Stamped { version, cutoff: cx.now.next_second() });
        cx.shards.touch(ns.shard, cx.now);
    }
}

/// Whether someone has removed our newest stamp while pods from before it may be left.
pub(super) fn is_reverted(record: &Record, workload: &Workload) -> bool {
    let later =
        |stamped: Stamped| workload.template_version().parse().is_ok_and(|version: u64| version > stamped.version);
    record.stamped.is_some_and(later) && workload.stamp_count() < record.count
}
