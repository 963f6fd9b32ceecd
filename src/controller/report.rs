//! Sends each of the engine's notices to the log, the metrics, an event and an alert.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tracing::{debug, info, warn};

use crate::cluster::{Api, Event, Events};
use crate::config::Config;
use crate::engine::{Notice, Reason, Subject};
use crate::model::{Settings, Time};
use crate::observe::{Alert, Alerts, Metrics};

pub(super) struct Reporter {
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    pub events: Events,
    alerts: Option<Alerts>,
    tasks: Vec<JoinHandle<()>>,
}

impl Reporter {
    pub fn start(config: &Config, api: Api, instance: String, metrics: Arc<Metrics>) -> Self {
        let (events, posting) = Events::start(api, instance, metrics.clone());
        let (alerts, sending) = config.alerts.clone().map(|alerts| Alerts::start(alerts, metrics.clone())).unzip();
        Self {
            settings: config.settings.clone(),
            metrics,
            events,
            alerts,
            tasks: sending.into_iter().chain([posting]).collect(),
        }
    }

    pub fn report(&self, Notice { subject, reason, message, sources }: Notice, at: Time) {
        let (api_version, kind, namespace, name, uid) = match subject {
            Subject::Workload(workload) => {
                let kind = self.settings.kind(workload.key.kind);
                (&*kind.api_version, &*kind.name, workload.key.namespace, workload.key.name, Some(workload.uid))
            }
            Subject::Source(key, uid) => {
                (key.id.kind.api_version(), key.id.kind.name(), key.namespace, key.id.name, uid)
            }
        };
        match reason {
            Reason::ReloadFailAgain => debug!("{kind} {namespace}/{name}: {message}"),
            _ if reason.is_warning() => warn!("{kind} {namespace}/{name}: {message}"),
            _ => info!("{kind} {namespace}/{name}: {message}"),
        }
        self.metrics.notice(reason, &namespace);
        if let Some(alerts) = self.alerts.as_ref().filter(|_| reason == Reason::Reloaded) {
            alerts.send(&Alert { kind, namespace: &namespace, name: &name, sources: &sources, at });
        }
        if let Some((event, uid)) = reason.event().zip(uid).filter(|_| !self.settings.dry_run) {
            let (api_version, kind) = (api_version.into(), kind.into());
            let (warning, once) = (reason.is_warning(), reason == Reason::InvalidAnnotation);
            self.events.post(Event {
                api_version,
                kind,
                namespace,
                name,
                uid,
                reason: event,
                warning,
                message,
                at,
                once,
            });
        }
    }

    /// Returns once all that is queued has been sent.
    pub async fn finish(self) {
        drop((self.events, self.alerts));
        for task in self.tasks {
            task.await.ok();
        }
    }
}
