//! What one workload's pods were started with.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::debounce::Burst;
use crate::model::extras::{Delegation, Seen};
use crate::model::provenance::KeyDiff;
use crate::model::record::{Edge, State};
use crate::model::{SourceId, Time};

/// A change as one workload's edge met it.
#[derive(Clone, Debug)]
pub(crate) struct SeenChange {
    pub seen: Seen,
    /// The keys that have changed since the last reload, if this process saw that.
    pub keys: Option<Arc<KeyDiff>>,
}

/// Whether it has an edge for every source that its patterns match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Coverage {
    #[default]
    Whole,
    /// Its namespace is at its limit.
    Partial,
    /// And people have been told.
    ReportedPartial,
}

#[derive(Debug, Default)]
pub(crate) struct Drift {
    /// One for each source that it could watch, sorted.
    pub edges: Vec<Edge>,
    /// A hash of its patterns. While that stands, a matching source without an edge is a new source.
    pub patterns: u32,
    /// Its reloads so far.
    pub count: u64,
    /// The changes that its next reload gathers.
    pub burst: Option<Burst>,
    /// The last change of each source that has had one, sorted.
    pub changes: Vec<SeenChange>,
    pub delegation: Option<Box<Delegation>>,
    /// Set until its edges have been judged after a restore: when the ledger last vouched for them.
    pub stored_at: Option<Time>,
    pub coverage: Coverage,
    /// Sources that only a pattern named and that are gone, with when to forget them.
    pub(super) missing: BTreeMap<SourceId, Time>,
    /// Whether a change has come since [`take_news`](Self::take_news).
    pub(super) has_news: bool,
}

impl Drift {
    pub fn new(count: u64, patterns: u32, edges: Vec<Edge>) -> Self {
        Self { count, patterns, edges, ..Self::default() }
    }

    pub fn edge(&self, source: &SourceId) -> Option<&Edge> {
        self.edges.get(self.position(source).ok()?)
    }

    pub(super) fn position(&self, source: &SourceId) -> Result<usize, usize> {
        self.edges.binary_search_by(|edge| edge.source.cmp(source))
    }

    /// The edges for which a reload is due.
    pub fn due(&self) -> impl Iterator<Item = &Edge> {
        self.edges.iter().filter(|edge| edge.due.is_some())
    }

    pub fn due_sources(&self) -> impl Iterator<Item = &SourceId> {
        self.due().map(|edge| &edge.source)
    }

    pub fn is_due(&self) -> bool {
        self.due().next().is_some()
    }

    pub fn is_due_for(&self, source: &SourceId) -> bool {
        self.edge(source).is_some_and(|edge| edge.due.is_some())
    }

    /// Whether a change of this source would reload the workload.
    pub fn watches(&self, source: &SourceId) -> bool {
        self.edge(source).is_some_and(|edge| edge.started != State::Muted)
    }

    pub fn change(&self, source: &SourceId) -> Option<&SeenChange> {
        self.changes.get(self.change_position(source).ok()?)
    }

    pub(super) fn change_position(&self, source: &SourceId) -> Result<usize, usize> {
        self.changes.binary_search_by(|change| change.seen.source.cmp(source))
    }

    /// The sources whose change is left to someone else's rollout.
    pub fn delegated(&self) -> impl Iterator<Item = &SourceId> {
        self.delegation.iter().flat_map(|delegation| &delegation.started).map(|(source, _)| source)
    }

    /// When the next missing source is to be forgotten.
    pub fn next_expiry(&self) -> Option<Time> {
        self.missing.values().min().copied()
    }

    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }
}
