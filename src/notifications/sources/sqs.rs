//! `AwsSqs`: the three calls of SQS's JSON protocol that a consumer needs.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use jiff::Timestamp;
use reqwest::Url;
use serde_json::{Value, json};

use super::Outlet;
use super::aws_auth::{Auth, Credentials, Post};
use super::broker::{Broker, Message};
use super::cloud::{self, Cached, Http};
use crate::notifications::crd;
use crate::notifications::flags::Service;
use crate::notifications::formats::aws;
use crate::notifications::plan::{Guards, is_word};

pub struct Settings {
    queue: String,
    endpoint: String,
    region: String,
    auth: Auth,
    batch: u64,
    wait: u64,
    visibility: u64,
}

impl Settings {
    pub fn new(spec: &crd::AwsSqs, guards: Guards) -> Result<Self, String> {
        let queue = Url::parse(&spec.queue_url).ok().filter(|url| url.scheme() == "https");
        let origin = queue.ok_or("queueURL: must be an https URL")?.origin().ascii_serialization();
        if !is_word(&spec.auth.region, "-") {
            return Err(format!("auth.region: {:?} is not a region", spec.auth.region));
        }
        let within = |field: &str, value: i32, range: RangeInclusive<u64>| {
            let fitting = u64::try_from(value).ok().filter(|value| range.contains(value));
            fitting.ok_or(format!("{field}: {value} is not from {} to {}", range.start(), range.end()))
        };
        Ok(Self {
            queue: spec.queue_url.clone(),
            endpoint: format!("{}/", guards.flags.endpoint(Service::Sqs).unwrap_or(&origin)),
            region: spec.auth.region.clone(),
            auth: Auth::new(&spec.auth, guards)?,
            batch: within("numberOfMessages", spec.number_of_messages, 1..=10)?,
            wait: within("waitTimeSeconds", spec.wait_time_seconds, 0..=20)?,
            visibility: within("visibilityTimeout", spec.visibility_timeout, 0..=43_200)?,
        })
    }
}

pub struct Sqs {
    settings: Settings,
    outlet: Outlet,
    http: Http,
    credentials: Cached<Credentials>,
}

impl Sqs {
    pub fn new(settings: Settings, outlet: Outlet) -> Self {
        Self { settings, outlet, http: Http::default(), credentials: Cached::new() }
    }

    /// Seconds that an extension adds. A very short one would need renewing all the time.
    fn lease(&self) -> u64 {
        self.settings.visibility.max(3)
    }

    async fn call(&self, action: &str, mut input: Value, wait: u64) -> Result<Value, String> {
        let Settings { queue, endpoint, region, auth, .. } = &self.settings;
        let credentials = self.credentials.get(Box::pin(auth.fetch(region, self.outlet.context(), &self.http))).await?;
        input["QueueUrl"] = queue.as_str().into();
        let (body, target) = (input.to_string(), format!("AmazonSQS.{action}"));
        let mut headers = vec![("content-type", "application/x-amz-json-1.0"), ("x-amz-target", &target)];
        let post = Post { url: endpoint, headers: &headers, body: &body, region, service: "sqs" };
        let signature = post.sign(credentials, SystemTime::now())?;
        headers.extend(signature.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let answer = self.http.post(endpoint, &headers, body, cloud::TIMEOUT + Duration::from_secs(wait)).await;
        answer.and_then(|answer| answer.json()).map_err(|why| format!("sqs:{action}: {why}"))
    }
}

impl Broker for Sqs {
    fn receive(&self, at_once: bool) -> BoxFuture<'_, Result<Vec<Message>, String>> {
        Box::pin(async move {
            let wait = if at_once { 0 } else { self.settings.wait };
            let input = json!({
                "MaxNumberOfMessages": self.settings.batch,
                "WaitTimeSeconds": wait,
                "VisibilityTimeout": self.settings.visibility,
                "MessageSystemAttributeNames": ["SentTimestamp"],
            });
            let output = self.call("ReceiveMessage", input, wait).await;
            if output.is_err() {
                // AWS has many ways to say that credentials are stale, and reading them again is cheap.
                self.credentials.forget().await;
            }
            Ok(output?["Messages"].as_array().into_iter().flatten().filter_map(message).collect())
        })
    }

    fn acknowledge<'a>(&'a self, receipt: &'a str) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move { self.call("DeleteMessage", json!({"ReceiptHandle": receipt}), 0).await.map(drop) })
    }

    fn extend<'a>(&'a self, receipt: &'a str) -> BoxFuture<'a, Result<(), String>> {
        let input = json!({"ReceiptHandle": receipt, "VisibilityTimeout": self.lease()});
        Box::pin(async move { self.call("ChangeMessageVisibility", input, 0).await.map(drop) })
    }

    fn extend_after(&self) -> (Duration, Duration) {
        (Duration::from_secs(self.settings.visibility.max(1)) / 2, Duration::from_secs(self.lease()) / 2)
    }
}

fn message(received: &Value) -> Option<Message> {
    let id = received["MessageId"].as_str()?;
    let sent = received["Attributes"]["SentTimestamp"].as_str();
    let sent = sent.and_then(|millis| Timestamp::from_millisecond(millis.parse().ok()?).ok());
    let reading = aws::read(received["Body"].as_str().unwrap_or_default(), Some(id), sent);
    Some(Message { id: id.into(), receipt: received["ReceiptHandle"].as_str()?.into(), reading })
}
