//! Carries out the engine's calls, each in a task of its own.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::clock;
use crate::cluster::{self, Api};
use crate::engine::{Call, Failure, Fault, Input, Outcome, Ticket};
use crate::host::{Admission, Permit};
use crate::model::{Settings, SourceKey, WorkloadKey};
use crate::observe::Endpoint;

#[derive(Clone)]
pub(super) struct Caller {
    api: Api,
    settings: Arc<Settings>,
    webhook: Option<Arc<Endpoint>>,
    inputs: mpsc::Sender<Input>,
}

impl Caller {
    pub fn new(api: Api, settings: Arc<Settings>, webhook: Option<Endpoint>, inputs: mpsc::Sender<Input>) -> Self {
        Self { api, settings, webhook: webhook.map(Arc::new), inputs }
    }

    /// `module` waits for the answer to the request that the call admits, if it admits one.
    pub fn start(&self, ticket: Ticket, call: Call, module: Option<oneshot::Sender<Admission>>) {
        let Self { api, settings, webhook, inputs } = self.clone();
        tokio::spawn(async move {
            let outcome = match (&call, module, webhook) {
                (Call::Admit(key, _), Some(module), _) => Some(admit(&api, &settings, key, module).await),
                (Call::Announce(source, workloads), _, Some(webhook)) => {
                    Some(announce(&webhook, &settings, source, workloads).await)
                }
                _ => cluster::perform(&api, &settings, &call).await,
            };
            inputs.send(Input::Done(ticket, outcome.unwrap_or(Outcome::Gone))).await.ok();
        });
    }
}

async fn admit(api: &Api, settings: &Settings, key: &WorkloadKey, module: oneshot::Sender<Admission>) -> Outcome {
    let (permit, written) = oneshot::channel();
    if !api.may_write() || module.send(Admission::Go(Permit(permit))).is_err() || written.await.is_err() {
        return Outcome::Gone;
    }
    // The budget must know the generation that the write gave, and the watch may lag.
    let workload = if settings.budget > 0 { cluster::read_workload(api, settings, key).await.ok() } else { None };
    Outcome::Written { workload, at: clock::now() }
}

async fn announce(webhook: &Endpoint, settings: &Settings, source: &SourceKey, workloads: &[WorkloadKey]) -> Outcome {
    let workload =
        |key: &WorkloadKey| json!({"kind": settings.kind(key.kind).name, "namespace": key.namespace, "name": key.name});
    let body = json!({
        "webhook": "update successful",
        "kind": source.id.kind.name(),
        "namespace": source.namespace,
        "name": source.id.name,
        "workloads": workloads.iter().map(workload).collect::<Vec<_>>(),
    });
    match webhook.post(&body.into()).await {
        Ok(()) => Outcome::Written { workload: None, at: clock::now() },
        Err(error) => Outcome::Failed(Failure { fault: Fault::Refused, message: error.to_string(), current: None }),
    }
}
