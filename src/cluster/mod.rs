//! The calls to the API server. Nothing here decides anything.

mod api;
mod calls;
mod client;
mod error;
mod events;
mod frames;
mod guard;
mod informer;
mod jobs;
mod lease;
mod list;
mod pinned;
mod pods;
mod resources;
mod watch;

pub use api::{Api, ConnectError, Reply};
pub(crate) use calls::{perform, read_workload};
pub(crate) use client::client;
pub use error::ApiError;
pub(crate) use events::{Event, Events};
pub(crate) use informer::Informers;
pub(crate) use lease::Election;
pub use list::{List, Query};
pub(crate) use resources::{LEDGER_TYPE, describe_watch};
pub(crate) use watch::{Step, Watch, WatchError};
