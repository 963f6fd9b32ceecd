//! Pods, as far as a `restart` needs them.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::Time;
use super::json::{condition, text};
pub use super::owner::Owner;

/// A pod that runs, or is about to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    /// Its name.
    pub name: Arc<str>,
    /// Its UID. StatefulSets reuse names.
    pub uid: Arc<str>,
    /// When it was created, to the second.
    pub created: Time,
    /// Since when it is ready, if it is.
    pub ready_since: Option<Time>,
    /// When its grace period ends, if it is being deleted.
    pub leaves_at: Option<Time>,
}

impl Pod {
    /// Reads an API object. A pod that has finished is `None`.
    pub fn read(object: &Value) -> Option<Self> {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        if matches!(text(&status["phase"]), "Succeeded" | "Failed") {
            return None;
        }
        let ready = condition(status, "Ready");
        Some(Self {
            name: metadata["name"].as_str()?.into(),
            uid: text(&metadata["uid"]).into(),
            created: Time::parse(text(&metadata["creationTimestamp"]))?,
            ready_since: (ready["status"] == "True")
                .then(|| Time::parse(text(&ready["lastTransitionTime"])).unwrap_or_default()),
            leaves_at: Time::parse(text(&metadata["deletionTimestamp"])),
        })
    }

    pub(crate) fn is_staying(&self) -> bool {
        self.leaves_at.is_none()
    }

    /// Whether it is from before a cutoff, and not on its way out.
    pub(crate) fn is_stale(&self, cutoff: Time) -> bool {
        self.is_staying() && self.created < cutoff
    }

    /// The kubelet's clock sets `ready_since`, so it is compared with the server's only where it must be.
    pub(crate) fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        self.ready_since.is_some_and(|since| min_ready.is_zero() || now - since >= min_ready)
    }
}
