//! The calls about Jobs.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{DeleteOptions, Preconditions};
use serde_json::Value;

use super::api::Api;
use super::error::ApiError;
use super::list::Query;
use crate::clock;
use crate::engine::Outcome;
use crate::model::job::{self, JobRef};
use crate::model::json::text;
use crate::model::{Settings, Workload, WorkloadKey, WorkloadRef};

fn jobs(namespace: &str) -> String {
    Api::path("batch/v1", "jobs", Some(namespace))
}

/// Reads an object, unless it is going or its name has passed to another.
async fn read(api: &Api, collection: &str, wanted: &WorkloadRef) -> Result<Option<Value>, ApiError> {
    let object = api.get(&format!("{collection}/{}", wanted.key.name)).await?;
    let metadata = &object["metadata"];
    Ok((metadata["uid"] == *wanted.uid && metadata["deletionTimestamp"].is_null()).then_some(object))
}

pub(super) async fn list_running(api: &Api, cronjob: &WorkloadRef) -> Result<Outcome, ApiError> {
    let mut running = Vec::new();
    let keep = |json: &[u8]| {
        let job: Value = serde_json::from_slice(json).unwrap_or_default();
        if job::is_running_for(&job, &cronjob.uid) {
            running.push(JobRef::new(text(&job["metadata"]["name"]), text(&job["metadata"]["uid"])));
        }
    };
    api.list(&jobs(&cronjob.key.namespace), &Query::default(), keep).await?;
    Ok(Outcome::Jobs(running))
}

pub(super) async fn run(api: &Api, cronjob: &WorkloadRef, name: &str) -> Result<Outcome, ApiError> {
    let namespace = &cronjob.key.namespace;
    let cronjobs = Api::path("batch/v1", "cronjobs", Some(namespace));
    let Some(object) = read(api, &cronjobs, cronjob).await? else { return Ok(Outcome::Gone) };
    api.create(&jobs(namespace), &job::from_cronjob(&object, name)).await?;
    Ok(Outcome::Written { workload: None, at: clock::now() })
}

pub(super) async fn read_manifest(api: &Api, job: &WorkloadRef) -> Result<Outcome, ApiError> {
    let collection = jobs(&job.key.namespace);
    let Some(object) = read(api, &collection, job).await? else { return Ok(Outcome::Gone) };
    let manifest = job::again(&object);
    // Validation and admission come before the name is looked up, so AlreadyExists says that all is well.
    let refusal = api.create(&format!("{collection}?dryRun=All"), &manifest).await.err();
    Ok(Outcome::JobRead(manifest.into(), refusal.map(Into::into)))
}

pub(super) async fn delete(api: &Api, namespace: &str, job: &JobRef) -> Result<Outcome, ApiError> {
    let options = DeleteOptions {
        propagation_policy: Some("Background".into()),
        preconditions: Some(Preconditions { uid: Some(job.uid.to_string()), resource_version: None }),
        ..DeleteOptions::default()
    };
    match api.write(Method::DELETE, &format!("{}/{}", jobs(namespace), job.name), &options).await {
        Ok(reply) => Ok(Outcome::Written { workload: None, at: reply.date }),
        // The name now belongs to another Job.
        Err(error) if error.code() == Some(409) => Ok(Outcome::Gone),
        Err(error) => Err(error),
    }
}

pub(super) async fn create(
    api: &Api,
    settings: &Settings,
    key: &WorkloadKey,
    manifest: &Value,
) -> Result<Outcome, ApiError> {
    let collection = jobs(&key.namespace);
    let as_workload = |object: &Value| Workload::read(key.kind, object, settings).map(Box::new);
    let refusal = match api.create(&collection, manifest).await {
        Ok(Some(reply)) => {
            return Ok(Outcome::Written { workload: Some(as_workload(&reply.json()?)?), at: reply.date });
        }
        Ok(None) => None,
        // Admission comes before the name is looked up, and the Job of an earlier try may be what fills the quota.
        Err(error) if error.code() == Some(403) => Some(error),
        Err(error) => return Err(error),
    };
    match (api.get_opt(&format!("{collection}/{}", key.name)).await?, refusal) {
        (Some(object), _) => Ok(Outcome::Exists(as_workload(&object)?)),
        (None, Some(refusal)) => Err(refusal),
        (None, None) => Ok(Outcome::Blocked("the old Job to go".into())),
    }
}
