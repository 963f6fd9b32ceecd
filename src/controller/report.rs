//! Sends each of the engine's notices to the log, the metrics, an event and an alert.

use std::sync::Arc;

use tokio::task::JoinHandle;
use tracing::{debug, info, warn};

use crate::cluster::{Api, Event, Events};
use crate::config::{AlertEvent, Config};
use crate::engine::{Notice, Reason, Subject};
use crate::model::{Settings, SourceId, Time};
use crate::observe::{Alert, Alerts, Metrics, News};

/// The most sources that an event's annotation lists.
const MAX_SOURCES: usize = 20;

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

    pub fn report(&mut self, notice: Notice, at: Time) {
        let object = Object::of(&notice.subject, &self.settings);
        log(&object, &notice);
        self.metrics.notice(notice.reason, object.namespace);
        if let Some(alerts) = &mut self.alerts {
            alert(alerts, &object, &notice, at);
        }
        if let (Some(reason), Some(uid)) = (notice.reason.event(), object.uid)
            && !self.settings.dry_run
        {
            self.events.post(Event {
                api_version: object.api_version.into(),
                kind: object.kind.into(),
                namespace: object.namespace.clone(),
                name: object.name.clone(),
                uid: uid.clone(),
                reason,
                warning: notice.reason.is_warning(),
                message: notice.message.clone(),
                at,
                once: matches!(notice.reason, Reason::InvalidAnnotation | Reason::RolledBack),
                annotations: annotations(&notice),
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

/// The API object that a notice is about.
struct Object<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a Arc<str>,
    name: &'a Arc<str>,
    uid: Option<&'a Arc<str>>,
}

impl<'a> Object<'a> {
    fn of(subject: &'a Subject, settings: &'a Settings) -> Self {
        match subject {
            Subject::Workload(workload) => {
                let kind = settings.kind(workload.key.kind);
                Self {
                    api_version: &kind.api_version,
                    kind: &kind.name,
                    namespace: &workload.key.namespace,
                    name: &workload.key.name,
                    uid: Some(&workload.uid),
                }
            }
            Subject::Namespace(name, uid) => {
                Self { api_version: "v1", kind: "Namespace", namespace: name, name, uid: Some(uid) }
            }
            Subject::Source(key, uid) => Self {
                api_version: key.id.kind.api_version(),
                kind: key.id.kind.name(),
                namespace: &key.namespace,
                name: &key.id.name,
                uid: uid.as_ref(),
            },
        }
    }
}

/// `Secret/db`
fn reference(source: &SourceId) -> String {
    format!("{}/{}", source.kind.name(), source.name)
}

/// Tenants can read events and not the ledger, so the commands learn from these what a workload waits for.
fn annotations(notice: &Notice) -> Vec<(&'static str, String)> {
    let mut annotations = Vec::new();
    let sources: Vec<String> = notice.sources.iter().take(MAX_SOURCES).map(reference).collect();
    if !sources.is_empty() {
        annotations.push(("reloader/sources", sources.join(",")));
    }
    if let Some((wait, until)) = notice.details.wait {
        annotations.push(("reloader/wait", wait.label().into()));
        annotations.extend(until.map(|until| ("reloader/until", until.to_string())));
    }
    annotations
}

fn log(object: &Object, notice: &Notice) {
    let kind = object.kind;
    let namespace = &**object.namespace;
    let name = &**object.name;
    let reason = notice.reason.event();
    let source = notice.sources.first().map(reference);
    let line = format!("{kind} {namespace}/{name}: {}", notice.message);
    match notice.reason {
        Reason::ReloadFailAgain => debug!(namespace, kind, name, source, reason, "{line}"),
        other if other.is_warning() => warn!(namespace, kind, name, source, reason, "{line}"),
        _ => info!(namespace, kind, name, source, reason, "{line}"),
    }
}

fn alert(alerts: &mut Alerts, object: &Object, notice: &Notice, at: Time) {
    let event = match notice.reason {
        Reason::Reloaded => AlertEvent::Reloaded,
        Reason::Completed => AlertEvent::Completed,
        Reason::RolloutFailed => AlertEvent::Failed,
        Reason::Halted => AlertEvent::Halted,
        Reason::Recovered => AlertEvent::Recovered,
        Reason::RolledBack if matches!(notice.subject, Subject::Workload(_)) => AlertEvent::RolledBack,
        _ => return,
    };
    let detail = match event {
        AlertEvent::Failed | AlertEvent::Halted | AlertEvent::RolledBack => Some(notice.message.as_str()),
        _ => notice.details.written.as_deref(),
    };
    let Object { kind, namespace, name, .. } = object;
    let news = News { reload: Alert { kind, namespace, name, sources: &notice.sources, at }, event, detail };
    match (event, notice.details.change) {
        (AlertEvent::Halted, Some(change)) => alerts.send_halt(&news, change),
        _ => alerts.send(&news),
    }
}
