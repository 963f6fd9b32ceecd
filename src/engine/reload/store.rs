//! Where reloads are kept: by namespace, and what all namespaces share.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::changes::Changes;
use super::job::Recreation;
use super::state::Reload;
use super::{method, source, stored};
use crate::engine::drift::Drifts;
use crate::engine::outbox::Outbox;
use crate::engine::scheduler::{Budget, Calls, Checkpoints, Timers};
use crate::engine::view::{self, Context, Local};
use crate::model::extras::SavedJob;
use crate::model::record::Record;
use crate::model::{Settings, SourceId};

/// A larger manifest is kept only in memory while its Job is made again.
const MAX_SAVED_JOB_BYTES: usize = 128 << 10;

/// One namespace, in all three layers. A workload that is tracked has both a drift and a reload.
#[derive(Debug)]
pub(crate) struct Namespace {
    pub view: view::Namespace,
    pub drifts: Drifts,
    pub(super) reloads: BTreeMap<Local, Box<Reload>>,
    pub(super) recreations: BTreeMap<Local, Recreation>,
    pub(super) source_tasks: BTreeMap<SourceId, source::Task>,
    /// Records from the ledger whose workloads are not judged yet, by UID.
    pub dormant: BTreeMap<Arc<str>, Record>,
}

impl Namespace {
    pub fn new(name: Arc<str>) -> Self {
        Self {
            view: view::Namespace::new(name),
            drifts: Drifts::default(),
            reloads: BTreeMap::new(),
            recreations: BTreeMap::new(),
            source_tasks: BTreeMap::new(),
            dormant: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.view.is_empty() && self.dormant.is_empty() && self.recreations.is_empty() && self.source_tasks.is_empty()
    }

    pub fn reload(&self, name: &Local) -> Option<&Reload> {
        self.reloads.get(name).map(Box::as_ref)
    }

    pub fn reloads(&self) -> impl Iterator<Item = (&Local, &Reload)> {
        self.reloads.iter().map(|(name, reload)| (name, reload.as_ref()))
    }

    pub fn records<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = Record> + 'a {
        let record = |(name, reload)| Some(stored::record(self.view.view(cx, name)?, self.drifts.get(name)?, reload));
        self.reloads().filter_map(record).chain(self.dormant.values().cloned())
    }

    pub fn saved_jobs(&self) -> impl Iterator<Item = SavedJob> {
        let jobs = self.recreations.values().map(|recreation| &recreation.job);
        jobs.filter(|job| job.manifest.to_string().len() <= MAX_SAVED_JOB_BYTES).cloned()
    }
}

/// What a call in flight was made for.
#[derive(Debug)]
pub(crate) enum Plan {
    Workload(Box<method::Plan>),
    Job,
    Source(source::Work),
}

/// What reaches across namespaces.
#[derive(Debug)]
pub(crate) struct Shared {
    pub timers: Timers,
    pub calls: Calls<Plan>,
    pub budget: Budget,
    pub checkpoints: Checkpoints,
    pub(super) changes: Changes,
    pub out: Outbox,
    /// The process is to end, so nothing new is begun.
    pub stopping: bool,
}

impl Shared {
    pub fn new(settings: &Settings) -> Self {
        Self {
            timers: Timers::default(),
            calls: Calls::new(),
            budget: Budget::default(),
            checkpoints: Checkpoints::new(!settings.dry_run),
            changes: Changes::default(),
            out: Outbox::default(),
            stopping: false,
        }
    }
}
