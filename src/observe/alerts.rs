//! Sends alerts from a queue, so that a slow sink delays nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tracing::warn;

use super::message::{Alert, Message, News, PLAIN_RELOAD};
use super::metrics::Metrics;
use super::outbound::Endpoint;
use crate::config::{AlertConfig, AlertEvent};
use crate::model::{SourceId, Time};
use crate::retry;

const QUEUE: usize = 2000;
/// The places of the queue that good news leaves free, so that a flood of reloads cannot crowd out a failure.
const RESERVED: usize = 200;
/// A halt is repeated within the hour while it lasts, so one that has been silent for this long is over.
const HALT_MEMORY: Duration = Duration::from_secs(2 * 3600);

/// The queue. Dropping it lets the task end once all is sent.
pub(crate) struct Alerts {
    queue: mpsc::Sender<Message>,
    config: AlertConfig,
    metrics: Arc<Metrics>,
    /// The halts that people know of, by change.
    halts: BTreeMap<u64, Halt>,
}

struct Halt {
    source: Option<SourceId>,
    last_reported: Time,
}

impl Alerts {
    pub fn start(config: AlertConfig, metrics: Arc<Metrics>) -> (Self, JoinHandle<()>) {
        let (queue, messages) = mpsc::channel(QUEUE);
        let endpoint = Endpoint::new(config.url.clone(), config.proxy.clone());
        let task = tokio::spawn(send_all(endpoint, messages, metrics.clone()));
        (Self { queue, config, metrics, halts: BTreeMap::new() }, task)
    }

    /// Queues a message, if its event is wanted.
    pub fn send(&mut self, news: &News) {
        // A recovery ends a halt, so the same data is news again if it comes back.
        if news.event == AlertEvent::Recovered {
            self.halts.retain(|_, halt| halt.source.as_ref().is_none_or(|it| !news.reload.sources.contains(it)));
        }
        if !self.config.wants(news.event) {
            return;
        }
        let is_routine = matches!(news.event, AlertEvent::Reloaded | AlertEvent::Completed);
        let has_room = !is_routine || self.queue.capacity() > RESERVED;
        let event = if self.config.chosen.is_empty() { PLAIN_RELOAD } else { news.event.word() };
        let message = news.render(self.config.sink, self.config.info.as_deref(), event);
        if !has_room || self.queue.try_send(message).is_err() {
            let Alert { kind, namespace, name, .. } = news.reload;
            warn!(
                kind,
                namespace, name, "Dropped the alert about {kind} {namespace}/{name}: too many wait for the sink"
            );
            self.metrics.error("alert_dropped");
        }
    }

    /// Queues a message about a halt, unless another workload that waits for the same change has had one.
    pub fn send_halt(&mut self, news: &News, change: u64) {
        let now = news.reload.at;
        self.halts.retain(|_, halt| now - halt.last_reported < HALT_MEMORY);
        let halt = Halt { source: news.reload.sources.first().cloned(), last_reported: now };
        if self.halts.insert(change, halt).is_none() {
            self.send(news);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Sink;
    use crate::model::SourceKind;

    /// A queue that nothing empties.
    fn stuck(sink: Sink) -> (Alerts, mpsc::Receiver<Message>) {
        let url = "http://127.0.0.1/".parse().unwrap();
        let config = AlertConfig { url, sink, proxy: None, info: None, chosen: [].into() };
        let (queue, messages) = mpsc::channel(QUEUE);
        (Alerts { queue, config, metrics: Arc::new(Metrics::new(false).unwrap()), halts: BTreeMap::new() }, messages)
    }

    fn news(event: AlertEvent, sources: &[SourceId]) -> News<'_> {
        let reload = Alert { kind: "Deployment", namespace: "shop", name: "web", sources, at: Time(0) };
        News { reload, event, detail: None }
    }

    #[test]
    fn a_halt_is_one_message_until_its_workload_has_recovered() {
        let (mut alerts, messages) = stuck(Sink::Slack);
        let sources = [SourceId::new(SourceKind::Secret, "db")];
        for change in [1, 1, 2, 1] {
            alerts.send_halt(&news(AlertEvent::Halted, &sources), change);
        }
        assert_eq!(messages.len(), 2);
        alerts.send(&news(AlertEvent::Recovered, &sources));
        alerts.send_halt(&news(AlertEvent::Halted, &sources), 1);
        assert_eq!(messages.len(), 4);
    }

    #[test]
    fn reloads_leave_room_for_a_failure_which_a_plain_sink_does_not_get() {
        for (sink, failures) in [(Sink::Webex, 1), (Sink::Text, 0), (Sink::Structured, 0)] {
            let (mut alerts, messages) = stuck(sink);
            for _ in 0..QUEUE {
                alerts.send(&news(AlertEvent::Reloaded, &[]));
            }
            alerts.send(&news(AlertEvent::Failed, &[]));
            assert_eq!(messages.len(), QUEUE - RESERVED + failures, "{sink:?}");
        }
    }
}
