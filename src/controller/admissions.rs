//! Keeps the modules' requests to reload a Deployment, until the engine admits or refuses them.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::engine::{self, Call, Input, Refusal};
use crate::host::{Admission, Message};
use crate::model::{Settings, WorkloadKey};

pub(super) struct Admissions {
    settings: Arc<Settings>,
    /// By the id of the request.
    waiting: BTreeMap<u64, (WorkloadKey, oneshot::Sender<Admission>)>,
}

impl Admissions {
    pub fn new(settings: Arc<Settings>) -> Self {
        Self { settings, waiting: BTreeMap::new() }
    }

    /// Takes a module's message, and returns what it means to the engine.
    pub fn receive(&mut self, id: u64, message: Message) -> Option<Input> {
        match message {
            Message::Admit(request, answer) => {
                let key = self.key(request.namespace, request.deployment)?;
                self.waiting.insert(id, (key.clone(), answer));
                Some(Input::Request(key, engine::Request { id, source: request.source, cause: request.cause }))
            }
            Message::Withdraw => {
                let (key, _) = self.waiting.remove(&id)?;
                Some(Input::Withdraw(key, id))
            }
        }
    }

    /// Where to send the answer, if this call admits a request that is still waiting.
    pub fn admitted_by(&mut self, call: &Call) -> Option<oneshot::Sender<Admission>> {
        let Call::Admit(_, id) = call else { return None };
        self.waiting.remove(id).map(|(_, answer)| answer)
    }

    pub fn refuse(&mut self, id: u64, refusal: Refusal) {
        let admission = match refusal {
            Refusal::Covered => Admission::Covered,
            Refusal::DryRun => Admission::DryRun,
            Refusal::Gone => Admission::Gone,
        };
        if let Some((_, answer)) = self.waiting.remove(&id) {
            answer.send(admission).ok();
        }
    }

    /// `None` if the controller ignores Deployments.
    fn key(&self, namespace: String, name: String) -> Option<WorkloadKey> {
        Some(WorkloadKey { namespace: namespace.into(), kind: self.settings.deployment_kind()?, name: name.into() })
    }
}
