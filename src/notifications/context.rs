//! What all Configs share.

use std::sync::atomic::AtomicUsize;

use tokio_util::task::TaskTracker;

use super::flags::Flags;
use super::metrics::Metrics;
use crate::cluster::Api;
use crate::host::Host;

pub struct Context {
    pub flags: Flags,
    pub host: Host,
    pub metrics: Metrics,
    /// Has a token for each write and each answer in flight, which a shutdown lets finish.
    pub in_flight: TaskTracker,
    /// What the unfinished messages of all listeners hold.
    pub listener_bytes: AtomicUsize,
}

impl Context {
    /// The controller's client, which writes only while this replica holds the Lease.
    pub fn api(&self) -> &Api {
        &self.host.gate.api
    }
}
