//! What ends the controller before it is asked to stop.

use crate::cluster::ConnectError;
use crate::config::Address;

/// Why the controller cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Fatal {
    /// No cluster is configured.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// The cluster has never answered.
    #[error("no cluster at {host}: {cause}")]
    Unreachable {
        /// Its host and port.
        host: String,
        /// The last error.
        cause: String,
    },
    /// The address of a flag cannot be listened on.
    #[error("cannot listen on {0}={1}: {2}")]
    Listen(&'static str, Address, std::io::Error),
    /// The Lease was not renewed in time.
    #[error("lost the Lease, so another replica may be leading")]
    Deposed,
    /// There is nothing to make keys from.
    #[error("the system gives no random bytes: {0}")]
    Random(getrandom::Error),
    /// Two metrics clash.
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}
