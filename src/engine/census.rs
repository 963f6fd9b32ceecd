//! The figures behind the gauges.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::reload::{Namespace, Shared};
use crate::model::record::Wait;
use crate::model::{Time, WorkloadKey};

/// The figures behind the gauges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// How many reloads wait, by what for.
    pub pending: BTreeMap<Wait, usize>,
    /// Since when the oldest of them waits.
    pub oldest: Option<Time>,
    /// How many slots of the budget are taken.
    pub rollouts: usize,
    /// How many calls wait for room.
    pub queued: usize,
    /// How many sources are known.
    pub sources: usize,
    /// How many workloads are known.
    pub workloads: usize,
    /// Whether the last write of every shard worked.
    pub storing: bool,
    /// The workloads that are `failed`, `halted`, `stalled` or `throttled`.
    pub states: Vec<(WorkloadKey, &'static str)>,
    /// The namespaces in which anything is known.
    pub namespaces: BTreeSet<Arc<str>>,
}

impl Census {
    pub(super) fn take<'a>(namespaces: impl Iterator<Item = &'a Namespace>, shared: &Shared) -> Self {
        let mut census = Self {
            rollouts: shared.budget.in_flight(),
            queued: shared.calls.queued(),
            storing: shared.checkpoints.is_storing(),
            ..Self::default()
        };
        for ns in namespaces {
            census.sources += ns.view.sources.values().filter(|source| !source.deleted).count();
            census.workloads += ns.view.workloads.len();
            census.namespaces.insert(ns.view.name.clone());
            census
                .states
                .extend(ns.reloads().filter_map(|(name, reload)| Some((ns.view.key(name), reload.trouble()?))));
            let dormant = ns.dormant.values().filter_map(|stored| stored.record.waiting);
            for waiting in ns.reloads().filter_map(|(_, reload)| reload.waiting()).chain(dormant) {
                *census.pending.entry(waiting.reason).or_default() += 1;
                census.oldest = Some(census.oldest.map_or(waiting.since, |oldest| oldest.min(waiting.since)));
            }
        }
        census
    }
}
