//! What events act on: `survey` finds the objects that they concern, and `delivery` writes to each in turn.

pub mod field_path;
pub mod matching;
pub mod template;
pub mod update;
pub mod wait;

mod delivery;
mod kind;
mod limiter;
mod survey;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::{FutureExt, StreamExt};
use http::Method;
use jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};

use self::matching::Matcher;
use self::update::Update;
use self::wait::Wait;
use super::crd::{self, Kind};
use super::{Context, Flags, Served, api, brief, plan, queue};

/// API calls in flight for one Config's objects.
const CALLS: usize = 4;

pub struct Destination {
    pub kind: Kind,
    /// Any one of these; or if there are none, any namespace.
    pub namespaces: Vec<Selector>,
    pub labels: Selector,
    pub names: Vec<String>,
    pub matcher: Matcher,
    pub update: Update,
    pub wait: Wait,
}

impl Destination {
    pub(super) fn new(spec: &crd::Destination, flags: &Flags) -> Result<Self, String> {
        let kind = spec.r#type;
        let (block, selectors) = match kind {
            Kind::ExternalSecret => ("externalSecret", &spec.external_secret),
            Kind::Deployment => ("deployment", &spec.deployment),
            Kind::PushSecret => ("pushSecret", &spec.push_secret),
            Kind::WorkflowRunTemplate => ("workflowRunTemplate", &spec.workflow_run_template),
        };
        let selectors = selectors.as_ref().ok_or(format!("{block} is missing; write `{block}: {{}}` to select all"))?;
        let namespaces = selectors.namespace_selectors.iter().flatten();
        let namespaces = namespaces.map(|each| plan::selector(&format!("{block}.namespaceSelectors"), Some(each)));
        let update = Update::new(spec.update_strategy.as_ref()).map_err(|why| format!("updateStrategy.{why}"))?;
        if update.is_destructive() && !flags.allow_destructive {
            let why = "Delete, PatchStatus and a patch outside annotations need --notifications-allow-destructive";
            return Err(format!("updateStrategy: {why}"));
        }
        Ok(Self {
            kind,
            namespaces: namespaces.collect::<Result<_, _>>()?,
            labels: plan::selector(&format!("{block}.labelSelectors"), selectors.label_selectors.as_ref())?,
            names: selectors.names.clone().unwrap_or_default(),
            matcher: Matcher::new(kind, spec.match_strategy.as_ref()).map_err(|why| format!("matchStrategy.{why}"))?,
            wait: Wait::new(kind, &update, spec.wait_strategy.as_ref()).map_err(|why| format!("waitStrategy.{why}"))?,
            update,
        })
    }

    /// Whether the object passes the filters on names and labels.
    pub fn selects(&self, object: &Value) -> bool {
        (self.names.is_empty() || self.names.iter().any(|name| object["metadata"]["name"] == *name))
            && (self.labels.selects_all() || self.labels.matches(&labels(object)))
    }
}

fn labels(object: &Value) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into())).collect()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

/// An object that an event concerns.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Target {
    kind: Kind,
    namespace: String,
    name: String,
    uid: String,
}

impl Target {
    fn new(kind: Kind, object: &Value) -> Self {
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default().to_owned();
        Self { kind, namespace: field("namespace"), name: field("name"), uid: field("uid") }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.kind.path(Some(&self.namespace)), self.name)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}/{}", self.kind.name(), self.namespace, self.name)
    }
}

/// What the deliveries of one Config share.
struct Courier {
    served: Arc<Served>,
    destinations: Vec<Destination>,
    calls: Semaphore,
    limiter: limiter::Limiter,
    /// ExternalSecrets that have been told that they ignore our annotation.
    advised: Mutex<HashSet<Target>>,
}

/// Delivers a Config's events, for ever.
pub(super) async fn run(served: Arc<Served>, destinations: Vec<Destination>) {
    let limiter = limiter::Limiter::new(served.context.flags.writes_per_minute);
    let courier = Courier { served, destinations, calls: Semaphore::new(CALLS), limiter, advised: Mutex::default() };
    let Served { queue, context, name, .. } = &*courier.served;
    let gauge = context.metrics.queued.with_label_values(&[name]);
    // The queue bounds this channel: each delivery holds one of its slots.
    let (sender, mut deliveries) = mpsc::unbounded_channel();
    let plan = async {
        loop {
            // One list of each kind serves all the events that are waiting.
            let claims = queue.claim().await;
            gauge.set(queue.depth() as i64);
            for delivery in survey::plan(&courier, claims).await {
                sender.send(delivery.run().boxed()).ok();
            }
        }
    };
    let deliver = futures::stream::poll_fn(|task| deliveries.poll_recv(task)).buffer_unordered(queue::CAPACITY);
    let deliver = deliver.for_each(|()| async { gauge.set(queue.depth() as i64) }).boxed();
    tokio::join!(plan, deliver);
}

impl Courier {
    fn context(&self) -> &Context {
        &self.served.context
    }

    async fn get(&self, path: &str) -> Result<Value, api::Error> {
        let _call = self.calls.acquire().await;
        self.context().api.get(path).await
    }

    /// Says in the log and in the Config's status why a delivery went wrong.
    fn report(&self, reason: &'static str, message: &str) {
        tracing::warn!("Config {}: {message}", self.served.name);
        self.served.report.update(|state| state.delivery = Some(Err((reason, message.into()))));
    }

    /// Posts a Warning event on the object. It is a courtesy, so a failure is not retried.
    async fn warn(&self, target: &Target, reason: &str, message: &str) {
        if self.context().host.dry_run {
            return;
        }
        let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let Target { kind, namespace, name, uid } = target;
        let event = json!({
            "metadata": {"generateName": format!("{name}-")},
            "involvedObject": {
                "apiVersion": kind.api_version(), "kind": kind.name(), "namespace": namespace, "name": name, "uid": uid,
            },
            "type": "Warning", "reason": reason,
            "message": brief(&format!("Config {}: {message}", self.served.name), 1000),
            "source": {"component": "reloader"}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        let (_call, path) = (self.calls.acquire().await, format!("/api/v1/namespaces/{namespace}/events"));
        if let Err(error) = self.context().api.call(Method::POST, &path, Some(&event)).await {
            tracing::debug!("cannot create an event on {target}: {error}");
        }
    }
}
