//! `GooglePubSub`: the three REST calls of a pull subscription.

use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::Outlet;
use super::broker::{Broker, Message};
use super::cloud::{self, Cached, Http};
use super::google_auth::Auth;
use crate::notifications::crd;
use crate::notifications::flags::Service;
use crate::notifications::formats::google;
use crate::notifications::plan::{Guards, is_word};

const BATCH: u32 = 10;
/// The server ends a pull that has nothing to bring well before this.
const PULL_TIMEOUT: Duration = Duration::from_secs(120);
const LEASE: Duration = Duration::from_secs(30);
/// We do not know the subscription's own deadline, but it is at least 10 s.
const FIRST_EXTENSION: Duration = Duration::from_secs(3);

pub struct Settings {
    subscription: String,
    auth: Auth,
}

impl Settings {
    pub fn new(spec: &crd::GooglePubSub, guards: Guards) -> Result<Self, String> {
        let (project, subscription) = (&spec.project_id, &spec.subscription_id);
        if !is_word(project, "-.:") {
            return Err(format!("projectID: {project:?} is not the ID of a project"));
        }
        if !is_word(subscription, "-_.~+%") {
            return Err(format!("subscriptionID: {subscription:?} is not the ID of a subscription"));
        }
        let subscription = subscription.replace('%', "%25").replace('+', "%2B");
        let endpoint = guards.flags.endpoint(Service::Pubsub).unwrap_or("https://pubsub.googleapis.com");
        let subscription = format!("{endpoint}/v1/projects/{project}/subscriptions/{subscription}");
        Ok(Self { subscription, auth: Auth::new(spec, guards)? })
    }
}

pub struct PubSub {
    settings: Settings,
    outlet: Outlet,
    http: Http,
    token: Cached<String>,
}

impl PubSub {
    pub fn new(settings: Settings, outlet: Outlet) -> Self {
        Self { settings, outlet, http: Http::default(), token: Cached::new() }
    }

    async fn call(&self, method: &str, input: Value, timeout: Duration) -> Result<Value, String> {
        let token = self.token.get(Box::pin(self.settings.auth.fetch(self.outlet.context(), &self.http))).await?;
        let (url, bearer) = (format!("{}:{method}", self.settings.subscription), format!("Bearer {token}"));
        let headers = [("authorization", bearer.as_str()), ("content-type", "application/json")];
        let failed = |why| format!("Pub/Sub's {method}: {why}");
        let answer = self.http.post(&url, &headers, input.to_string(), timeout).await.map_err(failed)?;
        match answer.status {
            401 | 403 => self.token.forget().await,
            // One of the ways in which a long poll with nothing to bring ends.
            504 if input["returnImmediately"] == false => return Ok(Value::Null),
            _ => {}
        }
        answer.json().map_err(failed)
    }
}

impl Broker for PubSub {
    fn receive(&self, at_once: bool) -> BoxFuture<'_, Result<Vec<Message>, String>> {
        Box::pin(async move {
            let input = json!({"maxMessages": BATCH, "returnImmediately": at_once});
            let output = self.call("pull", input, PULL_TIMEOUT).await?;
            Ok(output["receivedMessages"].as_array().into_iter().flatten().filter_map(message).collect())
        })
    }

    fn acknowledge<'a>(&'a self, receipt: &'a str) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move { self.call("acknowledge", json!({"ackIds": [receipt]}), cloud::TIMEOUT).await.map(drop) })
    }

    fn extend<'a>(&'a self, receipt: &'a str) -> BoxFuture<'a, Result<(), String>> {
        let input = json!({"ackIds": [receipt], "ackDeadlineSeconds": LEASE.as_secs()});
        Box::pin(async move { self.call("modifyAckDeadline", input, cloud::TIMEOUT).await.map(drop) })
    }

    fn extend_after(&self) -> (Duration, Duration) {
        (FIRST_EXTENSION, LEASE / 2)
    }
}

fn message(received: &Value) -> Option<Message> {
    let receipt = received["ackId"].as_str()?;
    let id = received["message"]["messageId"].as_str().unwrap_or(receipt);
    Some(Message { id: id.into(), receipt: receipt.into(), reading: google::read(&received["message"]) })
}
