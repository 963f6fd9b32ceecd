//! Carries out the engine's calls, each in a task of its own, and keeps the modules that wait at the gate.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;
use tokio::sync::{mpsc, oneshot};

use crate::clock;
use crate::cluster::{self, Api};
use crate::engine::{self, Call, Failure, Fault, Input, Outcome, Refusal, Ticket};
use crate::host::{Admission, Knock, Permit};
use crate::model::{Settings, SourceKey, WorkloadKey};
use crate::observe::Endpoint;

pub(super) struct Caller {
    api: Api,
    settings: Arc<Settings>,
    webhook: Option<Arc<Endpoint>>,
    inputs: mpsc::Sender<Input>,
    waiting: BTreeMap<u64, (WorkloadKey, oneshot::Sender<Admission>)>,
    requests: u64,
}

impl Caller {
    pub fn new(api: Api, settings: Arc<Settings>, webhook: Option<Endpoint>, inputs: mpsc::Sender<Input>) -> Self {
        Self { api, settings, webhook: webhook.map(Arc::new), inputs, waiting: BTreeMap::new(), requests: 0 }
    }

    pub fn start(&mut self, ticket: Ticket, call: Call) {
        let (api, settings, webhook, inputs) =
            (self.api.clone(), self.settings.clone(), self.webhook.clone(), self.inputs.clone());
        let module =
            if let Call::Admit(_, id) = &call { self.waiting.remove(id).map(|(_, module)| module) } else { None };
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

    /// What a knock at the gate means to the engine.
    pub fn knock(&mut self, knock: Knock) -> Vec<Input> {
        let Knock::Enter(request, module) = knock else {
            let left = self.waiting.extract_if(.., |_, (_, module)| module.is_closed());
            return left.map(|(id, (key, _))| Input::Withdraw(key, id)).collect();
        };
        let Some(kind) = self.settings.deployment_kind() else { return Vec::new() };
        let key = WorkloadKey { namespace: request.namespace.into(), kind, name: request.deployment.into() };
        self.requests += 1;
        self.waiting.insert(self.requests, (key.clone(), module));
        vec![Input::Request(key, engine::Request { id: self.requests, source: request.source, cause: request.cause })]
    }

    pub fn refuse(&mut self, id: u64, refusal: Refusal) {
        let admission = match refusal {
            Refusal::Covered => Admission::Covered,
            Refusal::DryRun => Admission::DryRun,
            Refusal::Gone => Admission::Gone,
        };
        self.waiting.remove(&id).map(|(_, module)| module.send(admission));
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
