//! The one listener, behind the health routes and the notification sources.
//!
//! It bounds its connections, and makes room for a new one by closing one that waits for its peer.

mod bind;
mod connection;
mod pool;
mod server;

pub(crate) use bind::bind;
pub(crate) use connection::Connection;
pub(crate) use pool::accept;
pub(crate) use server::{READ_TIMEOUT, serve_http};
