//! The message after each reload, sent from a queue so that a slow sink delays nothing.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::warn;

use super::{Endpoint, Metrics};
use crate::config::{AlertConfig, Sink};
use crate::model::{SourceId, Time};
use crate::retry;

const QUEUE: usize = 2000;
/// Keeps a message well under the 28 KB that Teams takes.
const MAX_SOURCES: usize = 20;

/// The body of a POST.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Its Content-Type.
    pub content_type: &'static str,
    /// Its text.
    pub body: String,
}

impl From<Value> for Message {
    fn from(json: Value) -> Self {
        Self { content_type: "application/json; charset=UTF-8", body: json.to_string() }
    }
}

/// A reload to tell of.
#[derive(Clone, Debug)]
pub struct Alert<'a> {
    /// The workload's kind.
    pub kind: &'a str,
    /// Its namespace.
    pub namespace: &'a str,
    /// Its name.
    pub name: &'a str,
    /// The sources that changed. None if a notification was the reason.
    pub sources: &'a [SourceId],
    /// When it happened.
    pub at: Time,
}

impl Alert<'_> {
    /// Writes it for a sink. `info` opens the message.
    pub fn render(&self, sink: Sink, info: Option<&str>) -> Message {
        let bold = |text: &str| match sink {
            Sink::Slack | Sink::GoogleChat => format!("*{text}*"),
            Sink::Teams => format!("**{text}**"),
            Sink::Structured | Sink::Text => text.to_owned(),
        };
        let sources = &self.sources[..self.sources.len().min(MAX_SOURCES)];
        let named: Vec<String> = sources.iter().map(|it| format!("{} {}", it.kind.name(), bold(&it.name))).collect();
        let cause = match self.sources.len() - sources.len() {
            _ if named.is_empty() => "a notification".into(),
            0 => format!("a change of {}", named.join(", ")),
            more => format!("a change of {} and {more} more", named.join(", ")),
        };
        let opening = info.map(|info| format!("{info} : ")).unwrap_or_default();
        let text = format!(
            "{opening}Reloader reloaded {} {} in namespace {} for {cause}",
            self.kind,
            bold(self.name),
            bold(self.namespace)
        );
        match sink {
            // Slack reads these three as markup, `<!channel>` among it.
            Sink::Slack => {
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                json!({"attachments": [{"text": text, "fallback": text, "color": "good", "author_name": "Reloader", "mrkdwn_in": ["text"]}]}).into()
            }
            Sink::Teams | Sink::GoogleChat => json!({"text": text}).into(),
            Sink::Structured => json!({
                "event": "reload",
                "workloadKind": self.kind,
                "workloadName": self.name,
                "workloadNamespace": self.namespace,
                "resourceKind": sources.first().map(|it| it.kind.name()),
                "resourceName": sources.first().map(|it| &it.name),
                "resourceNamespace": self.namespace,
                "sources": sources,
                "timestamp": self.at.to_string(),
                "additional": info,
            })
            .into(),
            Sink::Text => Message { content_type: "text/plain; charset=utf-8", body: text },
        }
    }
}

/// The queue. Dropping it lets the task end once all is sent.
pub(crate) struct Alerts {
    queue: mpsc::Sender<Message>,
    config: AlertConfig,
    metrics: Arc<Metrics>,
}

impl Alerts {
    pub fn start(config: AlertConfig, metrics: Arc<Metrics>) -> (Self, JoinHandle<()>) {
        let (queue, messages) = mpsc::channel(QUEUE);
        let task =
            tokio::spawn(send_all(Endpoint::new(config.url.clone(), config.proxy.clone()), messages, metrics.clone()));
        (Self { queue, config, metrics }, task)
    }

    pub fn send(&self, alert: &Alert) {
        if self.queue.try_send(alert.render(self.config.sink, self.config.info.as_deref())).is_err() {
            warn!(
                "Dropped the alert about {} {}/{}: {QUEUE} others wait for the sink",
                alert.kind, alert.namespace, alert.name
            );
            self.metrics.error("alert_dropped");
        }
    }
}

async fn send_all(endpoint: Endpoint, mut messages: mpsc::Receiver<Message>, metrics: Arc<Metrics>) {
    while let Some(message) = messages.recv().await {
        if let Err(error) = retry::a_few_times(|| endpoint.post(&message)).await {
            warn!("Cannot send an alert: {error}");
            metrics.error("alert_dropped");
        }
    }
}
