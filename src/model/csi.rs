//! What the Secrets Store CSI driver reports for each pod that mounts a class.

use std::sync::Arc;

use serde_json::Value;

use super::Unreadable;
use super::digest::{Content, Entry, fingerprint};
use super::json::{items, text};

/// A SecretProviderClassPodStatus.
#[derive(Clone, Debug)]
pub struct Mount {
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its own name, one for each pod and class.
    pub name: Arc<str>,
    /// Its resourceVersion, or 0 if that is not a number.
    pub version: u64,
    /// The class, and the versions of the objects that the pod has. `None` until the driver has filled them in.
    pub mounted: Option<(Arc<str>, Content)>,
    /// Stands for the pod that owns it. The driver reuses a status for a new pod of the same name.
    pub(crate) pod: u64,
}

impl Mount {
    /// Reads an API object.
    pub fn read(object: &Value) -> Result<Self, Unreadable> {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let entry = |object: &Value| Entry::new("objects", text(&object["id"]), text(&object["version"]));
        let entries: Vec<Entry> = items(&status["objects"]).iter().map(entry).collect();
        let class = status["secretProviderClassName"].as_str().filter(|_| !entries.is_empty());
        Ok(Self {
            namespace: text(&metadata["namespace"]).into(),
            name: metadata["name"].as_str().ok_or(Unreadable::Nameless)?.into(),
            version: text(&metadata["resourceVersion"]).parse().unwrap_or(0),
            pod: fingerprint([text(&metadata["ownerReferences"][0]["uid"]).as_bytes()]),
            mounted: class.map(|class| (class.into(), Content::new(entries))),
        })
    }
}
