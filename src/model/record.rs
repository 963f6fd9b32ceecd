//! A workload as format 1 of the ledger stores it. It is fixed: newer state is in [`extras`](super::extras).

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::{Mac, fingerprint};
use super::{SourceId, Time};

/// How many shards the ledger has.
pub const SHARDS: usize = 16;

/// The shard that holds the records of a namespace.
pub fn shard_of(namespace: &str) -> usize {
    (fingerprint([namespace.as_bytes()]) % SHARDS as u64) as usize
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The data that a workload was last started with, and what is under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Record {
    /// The workload's UID.
    pub uid: Arc<str>,
    /// Its `group/Kind`.
    pub kind: Arc<str>,
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
    /// Its reloads so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: u64,
    /// A hash of its patterns. While that stands, a matching source without an edge is a new source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patterns: u32,
    /// The sources that it could watch, sorted.
    #[serde(default)]
    pub edges: Vec<Edge>,
    /// Set while a reload is owed or unfinished.
    #[serde(default, skip_serializing_if = "is_fleeting")]
    pub waiting: Option<Waiting>,
    /// Set from our stamp until no pod from before it is left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stamped: Option<Stamped>,
    /// Set while its pods are being evicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart: Option<Restart>,
    /// Set, under a budget, from a reload until its rollout has been judged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolling: Option<Box<Rolling>>,
    /// The data that broke it, which halts the others that wait on the same.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_on: Vec<Data>,
    /// Its recent reloads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flap: Flap,
}

fn is_fleeting(waiting: &Option<Waiting>) -> bool {
    waiting.is_none_or(|waiting| waiting.reason.is_fleeting())
}

impl Record {
    /// The sources for which a reload is owed.
    pub fn owed(&self) -> impl Iterator<Item = &SourceId> {
        self.edges.iter().filter(|edge| edge.due.is_some()).map(|edge| &edge.source)
    }

    /// Whether a reload is owed.
    pub fn is_owed(&self) -> bool {
        self.owed().next().is_some()
    }

    /// Where the edge to a source is, or where it would go.
    pub fn position(&self, source: &SourceId) -> Result<usize, usize> {
        self.edges.binary_search_by(|edge| edge.source.cmp(source))
    }
}

/// One workload and one source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Edge {
    /// The source.
    pub source: SourceId,
    /// What the pods were started with.
    pub started: State,
    /// Set while a reload is owed: what the pods would be started with now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due: Option<State>,
    /// A hash of the keys that count, or 0 for all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: u32,
}

/// A source, as a workload's pods know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Not watched for now: it is ignored, or lacks `match`.
    Muted,
    /// It has never been seen.
    Absent,
    /// The pods were reloaded for its deletion.
    Deleted,
    /// Some data that is known not to be today's.
    Stale,
    /// This data.
    Data(Mac),
}

/// One version of a source's whole data.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Data {
    /// The source.
    pub source: SourceId,
    /// Its digest, sealed for the workload of this record.
    pub mac: Mac,
}

/// A reload that has not happened yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Waiting {
    /// Since when it is owed.
    pub since: Time,
    /// When its debounce first ended, which is when a pause period starts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_at: Option<Time>,
    /// What it waits for.
    pub reason: Wait,
    /// When that wait ends, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

impl Waiting {
    /// A reload that has just become owed.
    pub fn new(since: Time) -> Self {
        Self { since, due_at: None, reason: Wait::Debounce, until: None }
    }
}

impl Wait {
    /// Whether it is over before anyone could read about it, and so is not worth a write.
    pub fn is_fleeting(self) -> bool {
        matches!(self, Self::Syncing | Self::Debounce)
    }
}

macro_rules! waits {
    ($($variant:ident $label:literal $about:literal,)*) => {
        /// What a reload waits for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Wait { $(#[doc = $about] #[serde(rename = $label)] $variant,)* }

        impl Wait {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Its name in metrics and in the ledger.
            pub fn label(self) -> &'static str {
                match self { $(Self::$variant => $label,)* }
            }

            /// What completes "it waits for".
            pub fn about(self) -> &'static str {
                match self { $(Self::$variant => $about,)* }
            }
        }
    };
}

waits! {
    Syncing "syncing" "the controller's view of its sources to catch up",
    Debounce "debounce" "its sources to be quiet",
    Hold "hold" "its hold to be removed",
    Pause "pause" "its pause period to end",
    Window "window" "its maintenance window",
    Throttled "throttled" "the delay of a flapping source",
    Halted "halted" "new data, since this data broke another workload",
    Budget "budget" "room in the budget of concurrent rollouts",
    Retry "retry" "the next try of a failed write",
    DisruptionBudget "disruption_budget" "a PodDisruptionBudget",
    Restarting "restarting" "its pods to be replaced, one at a time",
    JobRunning "job_running" "a running Job to finish",
    Canary "canary" "another workload to complete on this data",
    Wave "wave" "the workloads of an earlier wave",
}

/// Our newest stamp, for telling which pods are stale if someone removes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamped {
    /// The resourceVersion that the patch gave. An older object lacks the stamp innocently.
    pub version: u64,
    /// Pods created before this are from before the patch.
    pub cutoff: Time,
}

/// A `restart` under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Restart {
    /// Pods created before this, by the API server's clock, are stale.
    pub cutoff: Time,
    /// How many pods there were, for a kind that does not say how many it wants.
    pub pods: u32,
}

/// A reload whose outcome is not known yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rolling {
    /// Since when it holds a slot. `None` while its pods stand still.
    pub since: Option<Time>,
    /// Whether the workload was healthy before. If not, its failure says nothing about the data.
    pub healthy: bool,
    /// The generation that the reload gave. An older status says nothing about it.
    pub generation: i64,
    /// The data that it rolls out.
    pub data: Vec<Data>,
}

/// How much a workload has been reloaded lately.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Flap {
    /// Reloads since it was last quiet.
    pub reloads: u32,
    /// When it was last reloaded, or owed a reload.
    pub active_at: Time,
    /// When the next reload may go, once one has had to wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}
