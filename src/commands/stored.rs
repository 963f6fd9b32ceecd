//! The controller's ledger, as the commands read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::object::Subject;
use crate::ledger::format::Shard;
use crate::model::digest::{Content, Key};
use crate::model::extras::{Extra, Extras};
use crate::model::record::{Edge, Record, State};
use crate::model::{SourceId, Time};

/// By the namespace and the name of their install.
pub type Ledgers = BTreeMap<(String, String), Ledger>;

/// The shards that were read of one install's ledger.
#[derive(Default)]
pub struct Ledger {
    /// When the newest of them was written.
    pub written_at: Time,
    /// By UID, each with its shard's key and time.
    records: BTreeMap<Arc<str>, (Record, Key, Time)>,
    extras: BTreeMap<Arc<str>, Extra>,
}

impl Ledger {
    pub fn add(&mut self, Shard { key, written_at, records }: Shard, extras: Extras) {
        self.written_at = self.written_at.max(written_at);
        self.records.extend(records.into_iter().map(|record| (record.uid.clone(), (record, key, written_at))));
        self.extras.extend(extras.workloads.into_iter().map(|extra| (extra.uid.clone(), extra)));
    }

    pub fn get(&self, uid: &str) -> Option<Stored<'_>> {
        let (record, key, written_at) = self.records.get(uid)?;
        Some(Stored { record, extra: self.extras.get(uid), written_at: *written_at, key })
    }

    pub fn all(&self) -> impl Iterator<Item = Stored<'_>> {
        self.records.keys().filter_map(|uid| self.get(uid))
    }
}

/// What the ledger has on one workload.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    pub record: &'a Record,
    pub extra: Option<&'a Extra>,
    pub written_at: Time,
    key: &'a Key,
}

/// What it says of one version of a source's data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Knowledge {
    /// The controller has nothing left to write for it.
    Settled,
    /// It has seen it, and the reload is pending.
    Pending,
    Unseen,
}

impl Stored<'_> {
    pub fn subject(&self) -> Subject {
        let kind = self.record.kind.rsplit('/').next().unwrap_or_default();
        Subject::new(&self.record.namespace, kind, &self.record.name)
    }

    pub fn edge(&self, source: &SourceId) -> Option<&Edge> {
        self.record.edges.get(self.record.position(source).ok()?)
    }

    /// When the controller last saw a source change.
    pub fn changed_at(&self, source: &SourceId) -> Option<Time> {
        let seen = self.extra?.seen.iter().find(|seen| seen.source == *source)?;
        Some(seen.written.unwrap_or(seen.at))
    }

    /// Whether that change led to a reload, and so was not changed back while the reload waited.
    pub fn has_kept_change(&self, source: &SourceId) -> bool {
        let Some((extra, changed)) = self.extra.zip(self.changed_at(source)) else { return false };
        let is_pending = self.edge(source).is_some_and(|edge| edge.due.is_some());
        let has_begun = extra.trial.as_ref().is_some_and(|trial| trial.marker.cutoff >= changed);
        is_pending || has_begun || extra.ended.is_some_and(|ended| ended.at >= changed)
    }

    /// `keys` are those that count for the workload. `None` if it does not watch the source.
    pub fn knowledge(&self, source: &SourceId, content: &Content, keys: Option<&[Box<str>]>) -> Option<Knowledge> {
        let edge = self.edge(source)?;
        let today = State::Data(self.key.seal(&self.record.uid, &content.digest(keys)));
        Some(match edge.due {
            Some(due) if due == today => Knowledge::Pending,
            None if edge.started == today => Knowledge::Settled,
            _ => Knowledge::Unseen,
        })
    }

    /// Whether this is the data that broke the workload.
    pub fn has_failed_on(&self, source: &SourceId, content: &Content) -> bool {
        let mac = self.key.seal(&self.record.uid, &content.digest(None));
        self.record.failed_on.iter().any(|data| data.source == *source && data.mac == mac)
    }
}
