//! Posts core/v1 Events, from a queue, so that none ever delays a patch.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tracing::{debug, warn};

use super::Api;
use crate::model::Time;
use crate::model::digest::fingerprint;
use crate::observe::Metrics;

const QUEUE: usize = 10_000;
/// Lets whatever a patch sets off reach the API server first.
const AFTER_PATCH: Duration = Duration::from_millis(30);
/// While other calls are in flight, events trickle at this pace.
const WHILE_BUSY: Duration = Duration::from_millis(250);
const TRIES: u32 = 4;
const MAX_MESSAGE_BYTES: usize = 1024;

/// An event that is yet to be posted.
pub(crate) struct Event {
    pub api_version: String,
    pub kind: String,
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub uid: Arc<str>,
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
    pub at: Time,
    /// Whether saying the same again, even after a restart, is to make no second event.
    pub once: bool,
}

impl Event {
    fn body(&self, instance: &str, number: u64) -> Value {
        let unique = if self.once { String::new() } else { format!("{} {number}", self.at.0) };
        let id = fingerprint([&*self.uid, self.reason, &self.message, &unique].map(str::as_bytes));
        let stem = self.name[..self.name.floor_char_boundary(230)].trim_end_matches(['.', '-']);
        json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{stem}.{id:016x}")},
            "involvedObject": {"apiVersion": self.api_version, "kind": self.kind, "namespace": self.namespace, "name": self.name, "uid": self.uid},
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message[..self.message.floor_char_boundary(MAX_MESSAGE_BYTES)],
            "count": 1,
            "firstTimestamp": self.at.to_string(),
            "lastTimestamp": self.at.to_string(),
            "source": {"component": "reloader"},
            "reportingComponent": "reloader",
            "reportingInstance": instance,
        })
    }
}

/// The queue. Dropping its last clone lets the task end once all is posted.
#[derive(Clone)]
pub(crate) struct Events {
    queue: mpsc::Sender<Box<Event>>,
    busy: watch::Sender<bool>,
    metrics: Arc<Metrics>,
}

impl Events {
    pub fn start(api: Api, instance: String, metrics: Arc<Metrics>) -> (Self, JoinHandle<()>) {
        let ((queue, events), (busy, is_busy)) = (mpsc::channel(QUEUE), watch::channel(false));
        (
            Self { queue, busy, metrics: metrics.clone() },
            tokio::spawn(post_all(api, instance, events, is_busy, metrics)),
        )
    }

    /// Queues an event. If there is no room it is dropped: the log has it too.
    pub fn post(&self, event: Event) {
        if self.queue.try_send(Box::new(event)).is_err() {
            self.metrics.error("event_dropped");
        }
    }

    /// Says whether calls are in flight.
    pub fn set_busy(&self, busy: bool) {
        self.busy.send_if_modified(|was| std::mem::replace(was, busy) != busy);
    }
}

async fn post_all(
    api: Api,
    instance: String,
    mut events: mpsc::Receiver<Box<Event>>,
    mut busy: watch::Receiver<bool>,
    metrics: Arc<Metrics>,
) {
    let (mut number, mut warned) = (0, false);
    while let Some(event) = events.recv().await {
        number += 1;
        sleep((event.at + AFTER_PATCH - crate::clock::now()).min(AFTER_PATCH)).await;
        timeout(WHILE_BUSY, busy.wait_for(|busy| !busy)).await.ok();
        let (path, body) = (Api::path("v1", "events", Some(&event.namespace)), event.body(&instance, number));
        for tried in 1..=TRIES {
            match api.write(Method::POST, &path, &body).await {
                Err(error) if error.is_passing() && tried < TRIES => {
                    sleep(
                        error.retry_after().unwrap_or(Duration::from_secs(tried.into())).min(Duration::from_secs(30)),
                    )
                    .await;
                    continue;
                }
                Err(error) if error.code() != Some(409) => {
                    metrics.error("event_dropped");
                    match std::mem::replace(&mut warned, true) {
                        false => warn!(
                            "Cannot create events in namespace {}; the log has what they would say: {error}",
                            event.namespace
                        ),
                        true => debug!("Cannot create events in namespace {}: {error}", event.namespace),
                    }
                }
                _ => {}
            }
            break;
        }
    }
}
