//! What a shard of the ledger holds beside its records.
//!
//! A [`Record`](super::record::Record) is fixed. Whatever else must outlive the process is here, under keys of the
//! shard that an older release ignores. Add fields with a default, and rename or remove none.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::record::Flap;
use super::source::SourceId;

/// One shard's extras.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Extras {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<SavedJob>,
}

/// A Job that is being deleted and made again. Between the two, this is the only copy of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedJob {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    /// The UID of the Job that is deleted.
    pub uid: Arc<str>,
    pub manifest: Arc<Value>,
    /// The sources that it is made again for.
    pub sources: Vec<SourceId>,
    pub flap: Flap,
}
