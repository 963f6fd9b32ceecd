//! A change is one version of one source's data. This knows how far each has come among the workloads that it reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::drift::version_of;
use crate::engine::view::View;
use crate::model::digest::Digest;
use crate::model::record::Data;
use crate::model::{SourceId, WorkloadKey};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChangeId {
    namespace: Arc<str>,
    pub source: SourceId,
    version: Digest,
}

impl ChangeId {
    /// The change that gave a source its present data.
    pub fn today(view: View, source: &SourceId) -> Option<Self> {
        Some(Self { namespace: view.ns.name.clone(), source: source.clone(), version: version_of(view, source)? })
    }

    /// How one workload's record names it.
    pub fn sealed(&self, view: View) -> Data {
        Data { source: self.source.clone(), mac: view.seal(&self.version) }
    }
}

/// A workload's part in a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It is about to get the data.
    Waiting,
    /// The data broke it.
    Failed,
}

#[derive(Debug, Default)]
pub(crate) struct Change {
    waiting: BTreeSet<WorkloadKey>,
    pub failed: BTreeSet<WorkloadKey>,
}

impl Change {
    fn members(&mut self, standing: Standing) -> &mut BTreeSet<WorkloadKey> {
        match standing {
            Standing::Waiting => &mut self.waiting,
            Standing::Failed => &mut self.failed,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Changes {
    by_id: BTreeMap<ChangeId, Change>,
    by_workload: BTreeMap<WorkloadKey, Vec<(ChangeId, Standing)>>,
}

impl Changes {
    pub fn get(&self, id: &ChangeId) -> Option<&Change> {
        self.by_id.get(id)
    }

    /// Replaces a workload's parts, and returns the workloads for which that may open or close a gate.
    pub fn set(&mut self, key: &WorkloadKey, parts: Vec<(ChangeId, Standing)>) -> Vec<WorkloadKey> {
        let old = self.by_workload.remove(key).unwrap_or_default();
        let mut affected = Vec::new();
        let left = old.iter().filter(|part| !parts.contains(part)).map(|part| (part, false));
        let joined = parts.iter().filter(|part| !old.contains(part)).map(|part| (part, true));
        for ((id, standing), joins) in left.chain(joined) {
            let change = self.by_id.entry(id.clone()).or_default();
            match joins {
                true => change.members(*standing).insert(key.clone()),
                false => change.members(*standing).remove(key),
            };
            if *standing == Standing::Failed {
                affected.extend(change.waiting.iter().cloned());
            }
            if change.waiting.is_empty() && change.failed.is_empty() {
                self.by_id.remove(id);
            }
        }
        if !parts.is_empty() {
            self.by_workload.insert(key.clone(), parts);
        }
        affected
    }
}
