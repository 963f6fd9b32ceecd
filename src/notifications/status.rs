//! What a Config says about itself in `status.conditions`, and the task that writes it there.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::sleep;

use super::crd::SourceType;
use super::{Backoff, Served, brief, supervisor};

/// Gathers changes that come together, and bounds the writes that a flapping source causes.
const GATHER: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Starting,
    Listening,
    /// Listening, but answering 503, because its credentials cannot be read.
    Refusing(String),
    Failed(String),
}

#[derive(Clone, Default, PartialEq)]
pub struct State {
    pub generation: Option<i64>,
    pub invalid: Option<String>,
    pub sources: Vec<(SourceType, Health)>,
    pub warnings: Vec<String>,
    /// The last delivery that wrote or failed: its reason and message if it failed.
    pub delivery: Option<Result<(), (&'static str, String)>>,
}

#[derive(Default)]
pub struct Report(watch::Sender<State>);

impl Report {
    /// Returns whether anything changed.
    pub fn update(&self, change: impl FnOnce(&mut State)) -> bool {
        self.0.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            *state != before
        })
    }
}

struct Condition {
    name: String,
    holds: bool,
    reason: &'static str,
    message: String,
}

fn condition(name: &str, holds: bool, reason: &'static str, message: &str) -> Condition {
    Condition { name: name.into(), holds, reason, message: brief(message, 2000) }
}

impl State {
    fn ready(&self) -> Condition {
        if let Some(why) = &self.invalid {
            return condition("Ready", false, "InvalidConfig", why);
        }
        let has = |wanted: fn(&Health) -> bool| self.sources.iter().any(|(_, health)| wanted(health));
        let troubles: Vec<_> = self.each_source().filter(|source| !source.holds).map(|source| source.message).collect();
        if has(|health| matches!(health, Health::Failed(_))) {
            condition("Ready", false, "SourceFailed", &troubles.join("; "))
        } else if has(|health| *health == Health::Starting) {
            condition("Ready", false, "Starting", &troubles.join("; "))
        } else if troubles.is_empty() {
            condition("Ready", true, "Listening", "All sources listen")
        } else {
            condition("Ready", true, "CredentialsUnavailable", &troubles.join("; "))
        }
    }

    fn each_source(&self) -> impl Iterator<Item = Condition> {
        self.sources.iter().enumerate().map(|(index, (kind, health))| {
            let (reason, text) = match health {
                Health::Starting => ("Starting", "starting"),
                Health::Listening => ("Listening", "listening"),
                Health::Refusing(why) => ("CredentialsUnavailable", why.as_str()),
                Health::Failed(why) => ("Failed", why.as_str()),
            };
            let message = format!("{}: {text}", kind.name());
            condition(&format!("Source{index}"), *health == Health::Listening, reason, &message)
        })
    }

    fn conditions(&self, previous: &Value, now: Timestamp) -> Value {
        let delivered = self.delivery.as_ref().map(|delivery| match delivery {
            Ok(()) => condition("Delivered", true, "Delivered", "The last event reached all of its objects"),
            Err((reason, message)) => condition("Delivered", false, reason, message),
        });
        let warning = condition("Warning", true, "Warning", &self.warnings.join("; "));
        let warning = (!self.warnings.is_empty()).then_some(warning);
        let all = [self.ready()].into_iter().chain(self.each_source()).chain(delivered).chain(warning);
        let now = json!(now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string());
        all.map(|Condition { name, holds, reason, message }| {
            let status = if holds { "True" } else { "False" };
            let same =
                previous.as_array().into_iter().flatten().find(|old| old["type"] == name && old["status"] == status);
            json!({
                "type": name, "status": status, "reason": reason, "message": message,
                "observedGeneration": self.generation,
                "lastTransitionTime": same.map_or(&now, |old| &old["lastTransitionTime"]),
            })
        })
        .collect()
    }
}

/// Keeps the Config's status, which starts with the conditions `written`, in step with its report.
pub async fn publish(served: Arc<Served>, mut written: Value) {
    let context = &served.context;
    let path = format!("{}/status", supervisor::path(&served.name));
    let mut changes = served.report.0.subscribe();
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    loop {
        sleep(GATHER).await;
        let state = changes.borrow_and_update().clone();
        context.metrics.ready.with_label_values(&[&served.name]).set(state.ready().holds.into());
        let conditions = state.conditions(&written, Timestamp::now());
        if conditions != written && !context.host.dry_run {
            if let Err(error) = context.api.patch(&path, &json!({"status": {"conditions": conditions}})).await {
                if !error.is_not_found() {
                    tracing::warn!("Config {}: cannot patch configs/status: {error}", served.name);
                }
                backoff.wait().await;
                continue;
            }
            written = conditions;
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}
