//! The calls to the API server. Nothing here decides anything.

mod api;
mod calls;
mod client;
mod error;
mod events;
mod feed;
mod frames;
mod jobs;
mod lease;
mod list;
mod pinned;
mod pods;

pub use api::{Api, ConnectError, Reply};
pub(crate) use calls::{perform, read_workload};
pub(crate) use client::client;
pub use error::ApiError;
pub(crate) use error::root_cause;
pub(crate) use events::{Event, Events};
pub(crate) use feed::{Watcher, describe_feed};
pub(crate) use lease::{Election, Mandate};
pub use list::{List, Query};
