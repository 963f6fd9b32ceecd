//! Everything that is known, by namespace, with the look-ups that keep a change's cost to its watchers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::csi::Classes;
use super::history::History;
use super::order::{Change, is_past_fence};
use super::restart::Eviction;
use super::schedule::{Burst, Retry};
use super::source_map::SourceMap;
use super::{Request, WorkloadRef};
use crate::model::digest::Content;
use crate::model::record::{Record, State, shard_of};
use crate::model::source::{Flaws, Marks};
use crate::model::{KindId, Policy, SourceId, Time, Workload, WorkloadKey};

/// A workload within its namespace.
pub(super) type Local = (KindId, Arc<str>);

pub(super) fn local(key: &WorkloadKey) -> Local {
    (key.kind, key.name.clone())
}

#[derive(Debug)]
pub(super) struct SourceEntry {
    pub content: Content,
    pub marks: Marks,
    pub flaws: Option<Box<Flaws>>,
    pub version: u64,
    pub epoch: u32,
    /// Rare among thousands of sources, so it is kept out of line.
    pub change: Option<Box<Change>>,
    /// A deleted source lingers for a while, to tell whether it comes back with other data.
    pub deleted: bool,
}

/// A workload, and what this replica has seen of it.
#[derive(Debug)]
pub(super) struct Entry {
    pub workload: Workload,
    pub policy: Policy,
    pub history: History,
    pub epoch: u32,
    /// Whether this replica leads, and knows enough to judge it.
    pub active: bool,
    /// Set for an active workload that watches something, or has something under way.
    pub tracked: Option<Box<Tracked>>,
}

impl Entry {
    pub fn reference(&self) -> WorkloadRef {
        WorkloadRef { key: self.workload.key.clone(), uid: self.workload.uid.clone() }
    }

    pub fn record(&self) -> Option<&Record> {
        self.tracked.as_ref().map(|tracked| &tracked.record)
    }
}

/// A workload's record, and the state beside it that a crash may lose.
#[derive(Debug, Default)]
pub(super) struct Tracked {
    pub record: Record,
    pub burst: Option<Burst>,
    pub retry: Option<Box<Retry>>,
    pub eviction: Option<Box<Eviction>>,
    pub requests: Vec<Request>,
    /// What edges held before a rollout by someone else settled them, in case that is undone.
    pub skipped: BTreeMap<SourceId, State>,
    /// Sources that only a pattern named and that are gone, with when to forget them.
    pub missing: BTreeMap<SourceId, Time>,
    /// When people were last told why it waits.
    pub told_at: Option<Time>,
    /// The count of the last unrecorded stamp whose rollout has been given a slot.
    pub receipt_seen: u64,
    /// It holds a slot for a write whose outcome is not known.
    pub claims_slot: bool,
    /// A reload broke it, and it has not recovered.
    pub broken: bool,
    /// Its pods may not be listed, so this reload is a stamp.
    pub cannot_evict: bool,
}

#[derive(Debug)]
pub(super) struct Namespace {
    pub name: Arc<str>,
    pub shard: usize,
    /// The epoch of the namespace feed that last selected it.
    pub selected: Option<u32>,
    pub sources: SourceMap<SourceEntry>,
    pub workloads: BTreeMap<Local, Box<Entry>>,
    pub classes: Classes,
    /// Every edge of every record, by source.
    pub watchers: BTreeSet<(SourceId, Local)>,
    /// The tracked workloads that carry patterns, which a new source must be tried against.
    pub patterned: BTreeSet<Local>,
    /// The workloads that some data has broken.
    pub victims: BTreeSet<Local>,
    /// Argo Rollouts, by the Deployment that their `workloadRef` names.
    pub borrowers: BTreeSet<(Arc<str>, Local)>,
    /// Records from the ledger whose workloads are not active yet, by UID.
    pub dormant: BTreeMap<Arc<str>, Record>,
    /// Sources that have been read since a takeover.
    pub confirmed: BTreeSet<SourceId>,
}

impl Namespace {
    pub fn new(name: Arc<str>) -> Self {
        Self {
            shard: shard_of(&name),
            name,
            selected: None,
            sources: SourceMap::new(),
            workloads: BTreeMap::new(),
            classes: Classes::default(),
            watchers: BTreeSet::new(),
            patterned: BTreeSet::new(),
            victims: BTreeSet::new(),
            borrowers: BTreeSet::new(),
            dormant: BTreeMap::new(),
            confirmed: BTreeSet::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.selected.is_none()
            && self.sources.is_empty()
            && self.workloads.is_empty()
            && self.classes.is_empty()
            && self.dormant.is_empty()
    }

    pub fn key(&self, (kind, name): &Local) -> WorkloadKey {
        WorkloadKey { namespace: self.name.clone(), kind: *kind, name: name.clone() }
    }

    /// Works on one workload with the rest of its namespace at hand.
    pub fn with<T>(&mut self, workload: &Local, work: impl FnOnce(&mut Self, &mut Entry) -> T) -> Option<T> {
        let (key, mut entry) = self.workloads.remove_entry(workload)?;
        let result = work(self, &mut entry);
        self.workloads.insert(key, entry);
        Some(result)
    }

    /// The data of a source that exists.
    pub fn content(&self, source: &SourceId) -> Option<&Content> {
        self.sources.get(source).filter(|entry| !entry.deleted).map(|entry| &entry.content)
    }

    /// Whether the view of a source is known not to be behind the ledger.
    pub fn is_confirmed(&self, source: &SourceId, fence: Option<u64>) -> bool {
        let Some(fence) = fence.filter(|_| source.kind != crate::model::SourceKind::SecretProviderClass) else {
            return true;
        };
        self.confirmed.contains(source) || self.sources.get(source).is_some_and(|it| is_past_fence(it.version, fence))
    }

    pub fn watchers_of(&self, source: &SourceId) -> Vec<Local> {
        paired_with(&self.watchers, source)
    }

    pub fn borrowers_of(&self, deployment: &Arc<str>) -> Vec<Local> {
        paired_with(&self.borrowers, deployment)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.workloads.values().filter_map(|entry| entry.record()).chain(self.dormant.values())
    }
}

fn paired_with<T: Ord + Clone>(pairs: &BTreeSet<(T, Local)>, first: &T) -> Vec<Local> {
    if pairs.is_empty() {
        return Vec::new();
    }
    let from = (first.clone(), (KindId(0), Arc::default()));
    pairs.range(from..).take_while(|(it, _)| it == first).map(|(_, workload)| workload.clone()).collect()
}
