//! Lists a workload's pods, and evicts one.

use http::Method;
use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, ObjectMeta, Preconditions};
use serde_json::Value;

use super::api::Api;
use super::error::ApiError;
use super::list::Query;
use crate::engine::Outcome;
use crate::model::WorkloadRef;
use crate::model::owner::{Owner, Owners, Ownership};
use crate::model::pod::Pod;

pub(super) async fn list(api: &Api, workload: &WorkloadRef, selector: &str) -> Result<Outcome, ApiError> {
    let namespace = Some(&*workload.key.namespace);
    let mut selected = Vec::new();
    let keep = |json: &[u8]| {
        let object: Value = serde_json::from_slice(json).unwrap_or_default();
        selected.extend(Pod::read(&object).zip(Owner::of(&object)));
    };
    let query = Query { labels: selector.into(), ..Query::default() };
    let at = api.list(&Api::path("v1", "pods", namespace), &query, keep).await?;

    let mut owners = Owners::default();
    let mut pods = Vec::new();
    for (pod, owner) in selected {
        while let Ownership::Unread { owner, api_version, plural } = owners.trace(&owner, &workload.uid) {
            let object = api.get_opt(&format!("{}/{}", Api::path(api_version, plural, namespace), owner.name)).await?;
            owners.learn(owner, object.as_ref());
        }
        if owners.trace(&owner, &workload.uid) == Ownership::Ours {
            pods.push(pod);
        }
    }
    Ok(Outcome::Pods(pods, at))
}

pub(super) async fn evict(api: &Api, namespace: &str, pod: &Pod) -> Result<Outcome, ApiError> {
    let preconditions = Some(Preconditions { uid: Some(pod.uid.to_string()), resource_version: None });
    let eviction = Eviction {
        metadata: ObjectMeta { name: Some(pod.name.to_string()), ..ObjectMeta::default() },
        delete_options: Some(DeleteOptions { preconditions, ..DeleteOptions::default() }),
    };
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
