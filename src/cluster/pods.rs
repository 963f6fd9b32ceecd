//! Finds a workload's pods, and evicts one.

use std::collections::BTreeMap;

use http::Method;
use serde_json::{Value, json};

use super::{Api, ApiError, Query};
use crate::engine::{Outcome, WorkloadRef};
use crate::model::pod::{Owner, Pod};

/// The kinds that can stand between a workload and its pods.
const GO_BETWEENS: [(&str, &str, &str); 5] = [
    ("ReplicaSet", "apps/v1", "replicasets"),
    ("ReplicationController", "v1", "replicationcontrollers"),
    ("Deployment", "apps/v1", "deployments"),
    ("StatefulSet", "apps/v1", "statefulsets"),
    ("DaemonSet", "apps/v1", "daemonsets"),
];
const MAX_OWNER_DEPTH: usize = 3;

/// A selector can match the pods of other workloads, so each pod's owners are checked.
pub(super) async fn list(api: &Api, workload: &WorkloadRef, selector: &str) -> Result<Outcome, ApiError> {
    let (path, mut found) = (Api::path("v1", "pods", Some(&workload.key.namespace)), Vec::new());
    let keep = |json: &[u8]| {
        let object: Value = serde_json::from_slice(json).unwrap_or_default();
        found.extend(Pod::read(&object).zip(Owner::of(&object)));
    };
    let at = api.list(&path, &Query { labels: selector.into(), ..Query::default() }, keep).await?;

    let (mut verdicts, mut pods) = (BTreeMap::new(), Vec::new());
    for (pod, owner) in found {
        if !verdicts.contains_key(&owner.uid) {
            verdicts.insert(owner.uid.clone(), leads_to(api, owner.clone(), workload).await?);
        }
        pods.extend(verdicts[&owner.uid].then_some(pod));
    }
    Ok(Outcome::Pods(pods, at))
}

async fn leads_to(api: &Api, mut owner: Owner, workload: &WorkloadRef) -> Result<bool, ApiError> {
    for _ in 0..MAX_OWNER_DEPTH {
        let between = GO_BETWEENS.iter().find(|(kind, ..)| *kind == owner.kind && *owner.uid != *workload.uid);
        let Some((_, api_version, plural)) = between.filter(|_| crate::model::scope::is_subdomain(&owner.name)) else {
            break;
        };
        let object = match api
            .get(&format!("{}/{}", Api::path(api_version, plural, Some(&workload.key.namespace)), owner.name))
            .await
        {
            Err(error) if error.code() == Some(404) => return Ok(false),
            other => other?,
        };
        match Owner::of(&object).filter(|_| object["metadata"]["uid"] == *owner.uid) {
            Some(next) => owner = next,
            None => return Ok(false),
        }
    }
    Ok(*owner.uid == *workload.uid)
}

pub(super) async fn evict(api: &Api, namespace: &str, pod: &Pod) -> Result<Outcome, ApiError> {
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let path = format!("{}/{}/eviction", Api::path("v1", "pods", Some(namespace)), pod.name);
    match api.write(Method::POST, &path, &eviction).await {
        Ok(reply) => Ok(Outcome::Written { workload: None, at: reply.date }),
        Err(ApiError::Status { disruption_budget: Some(cause), .. }) => {
            Ok(Outcome::Blocked(format!("a PodDisruptionBudget to let pod {} go ({cause})", pod.name)))
        }
        // The name now belongs to another pod.
        Err(error) if error.code() == Some(409) => Ok(Outcome::Gone),
        Err(error) => Err(error),
    }
}
