//! Whether a pod belongs to a workload. A selector can match the pods of others, so the owners decide.

use std::collections::BTreeMap;

use serde_json::Value;

use super::json::{controller, text};
use super::scope::is_subdomain;

/// The kinds that can stand between a workload and its pods: kind, apiVersion and plural.
const INTERMEDIARIES: [(&str, &str, &str); 5] = [
    ("ReplicaSet", "apps/v1", "replicasets"),
    ("ReplicationController", "v1", "replicationcontrollers"),
    ("Deployment", "apps/v1", "deployments"),
    ("StatefulSet", "apps/v1", "statefulsets"),
    ("DaemonSet", "apps/v1", "daemonsets"),
];
const MAX_DEPTH: usize = 3;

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

/// Where a pod's chain of owners leads.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Ownership {
    Ours,
    /// It ends at some other object.
    Foreign(Owner),
    /// This owner must be read first.
    Unread {
        owner: Owner,
        api_version: &'static str,
        plural: &'static str,
    },
}

/// The owners that have been read, by UID, each with its own owner.
#[derive(Debug, Default)]
pub(crate) struct Owners(BTreeMap<String, Option<Owner>>);

impl Owners {
    /// Notes what a read of an owner gave. One that is gone, or has been made again, leads nowhere.
    pub fn learn(&mut self, owner: Owner, object: Option<&Value>) {
        let same = object.filter(|object| object["metadata"]["uid"] == *owner.uid);
        self.0.insert(owner.uid, same.and_then(Owner::of));
    }

    /// Follows a pod's owners as far as they have been read.
    pub fn trace<'a>(&'a self, mut owner: &'a Owner, workload_uid: &str) -> Ownership {
        for _ in 0..MAX_DEPTH {
            let intermediary = INTERMEDIARIES.iter().find(|(kind, ..)| *kind == owner.kind);
            let Some(&(_, api_version, plural)) = intermediary else { break };
            // The name comes from a pod, and must not steer a request.
            if owner.uid == workload_uid || !is_subdomain(&owner.name) {
                break;
            }
            match self.0.get(&owner.uid) {
                Some(Some(next)) => owner = next,
                Some(None) => break,
                None => return Ownership::Unread { owner: owner.clone(), api_version, plural },
            }
        }
        if owner.uid == workload_uid { Ownership::Ours } else { Ownership::Foreign(owner.clone()) }
    }
}
