//! Where events come from. Each source is checked once, then runs until its Config changes, and starts again by
//! itself when it fails.

pub mod aws_auth;

mod broker;
mod cloud;
mod credential;
mod error;
mod event_grid;
mod google_auth;
mod handle;
mod http;
mod kubernetes;
mod listener;
mod memory;
mod pubsub;
mod remote;
mod secrets;
mod socket;
mod source;
mod sqs;
mod webhook;

pub(super) use self::handle::SourceHandle;
pub use self::source::Source;
