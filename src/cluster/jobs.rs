//! Runs a CronJob once, and makes a Job again.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Api, ApiError, Query};
use crate::engine::{Failure, Outcome, WorkloadRef};
use crate::model::job;
use crate::model::{Settings, Workload};

/// Once a Job is deleted, the only copy of it is here, so making it again is tried for this long.
const RECREATE_PATIENCE: Duration = Duration::from_secs(600);

fn jobs(workload: &WorkloadRef) -> String {
    Api::path("batch/v1", "jobs", Some(&workload.key.namespace))
}

async fn delete(api: &Api, path: &str, uid: &Value) -> Result<(), ApiError> {
    let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background", "preconditions": {"uid": uid}});
    api.write(Method::DELETE, path, &options).await.map(drop)
}

pub(super) async fn run(api: &Api, cronjob: &WorkloadRef, name: &str) -> Result<Outcome, ApiError> {
    let collection = Api::path("batch/v1", "cronjobs", Some(&cronjob.key.namespace));
    let object = api.get(&format!("{collection}/{}", cronjob.key.name)).await?;
    if object["metadata"]["uid"] != *cronjob.uid {
        return Ok(Outcome::Gone);
    }

    // `status.active` lists only the Jobs that the schedule started.
    let policy = object["spec"]["concurrencyPolicy"].as_str().unwrap_or("Allow");
    let mut running = Vec::new();
    if policy != "Allow" {
        let keep = |json: &[u8]| {
            let mut job: Value = serde_json::from_slice(json).unwrap_or_default();
            if job::is_running_for(&job, &cronjob.uid) && job["metadata"]["name"] != name {
                running.push((
                    job["metadata"]["name"].as_str().unwrap_or_default().to_owned(),
                    job["metadata"]["uid"].take(),
                ));
            }
        };
        api.list(&jobs(cronjob), &Query::default(), keep).await?;
    }
    for (other, uid) in running {
        if policy == "Forbid" {
            return Ok(Outcome::Blocked(format!("Job {other} to finish, since its concurrencyPolicy is Forbid")));
        }
        delete(api, &format!("{}/{other}", jobs(cronjob)), &uid).await?;
    }

    match api.write(Method::POST, &jobs(cronjob), &job::from_cronjob(&object, name)).await {
        Err(error) if error.code() != Some(409) => Err(error),
        // The name is this reload's own, so a Job that has it is our earlier try.
        _ => Ok(Outcome::Written { workload: None, at: crate::clock::now() }),
    }
}

pub(super) async fn recreate(api: &Api, settings: &Settings, old: &WorkloadRef) -> Result<Outcome, ApiError> {
    let (collection, path) = (jobs(old), format!("{}/{}", jobs(old), old.key.name));
    let object = api.get(&path).await?;
    if object["metadata"]["uid"] != *old.uid || object["metadata"]["deletionTimestamp"].is_string() {
        return Ok(Outcome::Gone);
    }
    let again = job::again(&object);
    // Validation and admission come before the name is looked up, so AlreadyExists says that all is well.
    match api.write(Method::POST, &format!("{collection}?dryRun=All"), &again).await {
        Err(error) if error.code() == Some(409) => {}
        Err(error) => return Err(error),
        Ok(_) => return Ok(Outcome::Gone),
    }

    let (deadline, mut pause, mut deleted) = (Instant::now() + RECREATE_PATIENCE, Duration::from_millis(100), false);
    let mut unanswered = false;
    let error = loop {
        let error = match deleted {
            false => match delete(api, &path, &object["metadata"]["uid"]).await {
                // Without an answer it may be gone, so from here on there is no giving up.
                Err(error) if error.is_passing() => {
                    unanswered = true;
                    error
                }
                Err(error) if !unanswered => return Err(error),
                _ => {
                    deleted = true;
                    continue;
                }
            },
            true => match api.write(Method::POST, &collection, &again).await {
                Ok(reply) => {
                    let workload = Workload::read(old.key.kind, &reply.json()?, settings)?;
                    return Ok(Outcome::Written { workload: Some(Box::new(workload)), at: reply.date });
                }
                // Either a finalizer still holds the old Job, or someone has made it again for us.
                Err(error)
                    if error.code() == Some(409)
                        && api.get(&path).await.is_ok_and(|it| it["metadata"]["uid"] != *old.uid) =>
                {
                    return Ok(Outcome::Written { workload: None, at: crate::clock::now() });
                }
                Err(error) if error.code() == Some(404) => return Err(error),
                Err(error) => error,
            },
        };
        if Instant::now() >= deadline {
            break error;
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(5));
    };
    let message = format!("the Job may have been deleted, and could not be made again: {error}");
    Ok(Outcome::Failed(Failure { message, ..error.into() }))
}
