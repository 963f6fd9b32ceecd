//! The calls to the API server. Nothing here decides anything.

mod api;
mod calls;
mod client;
mod error;
mod events;
mod feed;
mod frames;
mod guard;
mod jobs;
mod lease;
mod list;
mod pinned;
mod pods;

pub use api::{Api, ConnectError, Reply};
pub(crate) use calls::{perform, read_workload};
pub(crate) use client::client;
pub use error::ApiError;
pub(crate) use events::{Event, Events};
pub(crate) use feed::{Watcher, describe_feed};
pub(crate) use lease::Election;
pub use list::{List, Query};

/// The `type` of the ledger's Secrets, which every watch leaves out.
pub(crate) const LEDGER_TYPE: &str = "reloader/ledger";
