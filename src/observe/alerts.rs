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
use crate::model::Time;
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
    /// The halted changes that people know of, with when each was last reported.
    halts: BTreeMap<u64, Time>,
}

impl Alerts {
    pub fn start(config: AlertConfig, metrics: Arc<Metrics>) -> (Self, JoinHandle<()>) {
        let (queue, messages) = mpsc::channel(QUEUE);
        let endpoint = Endpoint::new(config.url.clone(), config.proxy.clone());
        let task = tokio::spawn(send_all(endpoint, messages, metrics.clone()));
        (Self { queue, config, metrics, halts: BTreeMap::new() }, task)
    }

    /// Queues a message, if its event is wanted.
    pub fn send(&self, news: &News) {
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
        self.halts.retain(|_, reported| now - *reported < HALT_MEMORY);
        if self.halts.insert(change, now).is_none() {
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
