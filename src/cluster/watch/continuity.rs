//! When a watch may resume, and when it has to list again.

/// Whether the server's history is still the one that our resourceVersion belongs to.
///
/// After a restore of etcd it is not, but the server accepts a watch from a version in its future, and stays silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Continuity {
    /// The list has just ended, or the last watch ran for its full time.
    Unbroken,
    /// The last watch ended early, as when a load balancer closes a connection.
    Doubtful,
    /// The server has been out of reach. A restored etcd may have passed our version by now, so no comparison helps.
    Lost,
}

impl Continuity {
    /// Whether a watch may resume from our version, given the server's.
    pub fn allows_resuming(self, ours: &str, servers: &str) -> bool {
        match (self, ours.parse::<u64>(), servers.parse::<u64>()) {
            (Self::Unbroken, ..) => true,
            (Self::Doubtful, Ok(ours), Ok(servers)) => ours <= servers,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Continuity::{Doubtful, Lost};

    #[test]
    fn a_broken_watch_resumes_only_from_a_version_that_the_server_has_reached() {
        for (continuity, ours, servers, resumes) in [
            (Doubtful, "100", "100", true),
            (Doubtful, "99", "100", true),
            (Doubtful, "100", "99", false),
            (Doubtful, "opaque", "opaque", false),
            (Lost, "99", "100", false),
        ] {
            assert_eq!(continuity.allows_resuming(ours, servers), resumes, "{continuity:?} {ours} {servers}");
        }
    }
}
