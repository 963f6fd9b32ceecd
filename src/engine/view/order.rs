//! Which of two things happened first, when they come from different watches.
//!
//! Comparing resourceVersions across types is outside the API's contract, though it holds while they
//! share one etcd. Every such comparison is in this file. A version of 0 is unknown.

use crate::model::Time;

/// How the engine learnt of something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// It was so when this replica began to act.
    Start,
    /// It happened at exactly this resourceVersion.
    Live(u64),
    /// It happened at some time since then.
    Since(Time),
}

/// The last change of a source that this process saw.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    /// It happened at this resourceVersion, or if not `live`, at or before it.
    pub version: u64,
    pub seen_at: Time,
    pub live: bool,
}

impl Change {
    /// Whether it cannot be shown to have come before an event.
    pub fn may_follow(&self, event: Order) -> bool {
        match event {
            Order::Start => false,
            Order::Live(version) => self.version == 0 || self.version >= version,
            Order::Since(time) => self.seen_at >= time,
        }
    }

    /// Whether it is proven to have come before a live event.
    pub fn precedes(&self, version: u64) -> bool {
        self.live && self.version != 0 && self.version < version
    }
}

/// Whether an object's version is proven to be later than a takeover.
pub(crate) fn is_past_fence(version: u64, fence: u64) -> bool {
    version > fence
}
