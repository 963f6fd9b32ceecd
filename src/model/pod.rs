//! Pods, as far as a `restart` needs them.

use std::sync::Arc;

use serde_json::Value;

use super::Time;
use super::json::{condition, controller, text};

/// The object that controls another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    /// Its `kind`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

impl Owner {
    /// The controller of an API object, if it has one.
    pub fn of(object: &Value) -> Option<Self> {
        let owner = controller(&object["metadata"])?;
        Some(Self {
            kind: text(&owner["kind"]).into(),
            name: text(&owner["name"]).into(),
            uid: text(&owner["uid"]).into(),
        })
    }
}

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
}
