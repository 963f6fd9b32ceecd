//! Lists and then watches one resource, for ever, and passes on slim records.
//!
//! kube-runtime's watcher holds each page of a list whole, which for large Secrets is hundreds of MiB.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::{Notify, Semaphore, mpsc};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{debug, info, warn};

use super::frames::Frames;
use super::{Api, ApiError, LEDGER_TYPE, List, Query};
use crate::clock;
use crate::engine::{Feed, FeedEvent, Input, Object, Resource, Trouble};
use crate::model::csi::Mount;
use crate::model::source::HELM_RELEASE;
use crate::model::{Family, Settings, Source, SourceKind, Time, Unreadable, Workload};
use crate::observe::Metrics;

/// The server ends a watch after this long, so a silent connection is found out soon after.
const WATCH_SECONDS: u64 = 60;
const WATCH_PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
/// How often a resource is listed if it may not be watched.
const POLL: Duration = Duration::from_secs(20);
/// Failures in a row before a refusal is believed. A server that is starting refuses, and lacks kinds, for a moment.
const DOUBT: u32 = 3;
const CONCURRENT_LISTS: usize = 4;

/// Runs feeds.
#[derive(Clone)]
pub(crate) struct Watcher {
    api: Api,
    settings: Arc<Settings>,
    metrics: Arc<Metrics>,
    inputs: mpsc::Sender<Input>,
    lists: Arc<Semaphore>,
    /// Fires when the server answers again, so that all changes from one outage arrive together.
    recovered: Arc<Notify>,
}

impl Watcher {
    pub fn new(api: Api, settings: Arc<Settings>, metrics: Arc<Metrics>, inputs: mpsc::Sender<Input>) -> Self {
        Self {
            api,
            settings,
            metrics,
            inputs,
            lists: Arc::new(Semaphore::new(CONCURRENT_LISTS)),
            recovered: Arc::default(),
        }
    }

    pub async fn run(self, feed: Feed) -> Infallible {
        let mut task = Task {
            name: describe_feed(&feed, &self.settings),
            query: query(&feed, &self.settings),
            watcher: self,
            feed,
            current_at: Time::default(),
            failures: 0,
            unreachable: false,
            polling: false,
            said: None,
        };
        task.set_healthy(false);
        loop {
            let began = Instant::now();
            match task.list().await {
                Ok((path, version)) => task.follow(&path, version, began).await,
                Err(error) => task.list_failed(&error).await,
            }
        }
    }
}

fn plural(resource: Resource, settings: &Settings) -> &str {
    match resource {
        Resource::Namespaces => "namespaces",
        Resource::Source(kind) => kind.plural(),
        Resource::Mounts => "secretproviderclasspodstatuses",
        // Only discovery knows a custom kind's plural, and a guess would end up in someone's RBAC.
        Resource::Workload(kind) if settings.kind(kind).family == Family::Custom => &settings.kind(kind).qualified,
        Resource::Workload(kind) => &settings.kind(kind).plural,
    }
}

/// `secrets in namespace shop`
pub(crate) fn describe_feed(feed: &Feed, settings: &Settings) -> String {
    match &feed.namespace {
        Some(namespace) => format!("{} in namespace {namespace}", plural(feed.resource, settings)),
        None => plural(feed.resource, settings).into(),
    }
}

fn query(feed: &Feed, settings: &Settings) -> Query {
    let scope = &settings.scope;
    let ignored = scope.ignored.iter().filter(|_| feed.namespace.is_none() && feed.resource != Resource::Namespaces);
    let mut fields: Vec<String> = ignored.map(|name| format!("metadata.namespace!={name}")).collect();
    if feed.resource == Resource::Source(SourceKind::Secret) {
        fields.push(format!("type!={}", LEDGER_TYPE));
        fields.extend((!scope.helm_secrets).then(|| format!("type!={HELM_RELEASE}")));
    }
    let labels = match feed.resource {
        Resource::Namespaces => scope.namespace_selector.as_ref(),
        // Under the server's filter a change of labels looks like a creation or a deletion. Where those
        // count, and for a class, whose data is elsewhere, every object is fetched and we filter.
        Resource::Source(SourceKind::ConfigMap | SourceKind::Secret) if !settings.on_create && !settings.on_delete => {
            scope.source_selector.as_ref()
        }
        _ => None,
    };
    Query {
        labels: labels.map(ToString::to_string).unwrap_or_default(),
        fields: fields.join(","),
        metadata_only: false,
    }
}

fn read(resource: Resource, json: &[u8], settings: &Settings) -> Result<Object, Unreadable> {
    let value = || serde_json::from_slice::<Value>(json);
    Ok(match resource {
        Resource::Namespaces => {
            Object::Namespace(value()?["metadata"]["name"].as_str().ok_or(Unreadable::Nameless)?.into())
        }
        Resource::Source(kind) => Object::Source(Source::read(kind, json, settings)?),
        Resource::Mounts => Object::Mount(Mount::read(&value()?)?),
        Resource::Workload(kind) => Object::Workload(Box::new(Workload::read(kind, &value()?, settings)?)),
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    namespace: String,
    name: String,
    resource_version: String,
}

impl Identity {
    fn of(json: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        serde_json::from_slice(json).map(|object: Object| object.metadata).unwrap_or_default()
    }
}

struct Task {
    watcher: Watcher,
    feed: Feed,
    name: String,
    query: Query,
    /// The last time at which nothing had been missed.
    current_at: Time,
    failures: u32,
    unreachable: bool,
    /// Whether it may list, but not watch.
    polling: bool,
    /// The trouble that was last logged, so that each is said once.
    said: Option<String>,
}

impl Task {
    async fn send(&self, event: FeedEvent) {
        self.watcher.inputs.send(Input::Feed(self.feed.clone(), event)).await.ok();
    }

    fn set_healthy(&self, healthy: bool) {
        if let Some(resource) = self.resource() {
            self.watcher.metrics.watch_health(&resource, self.feed.namespace.as_deref(), healthy);
        }
    }

    /// Its name in metrics, once that is known.
    fn resource(&self) -> Option<String> {
        let Watcher { api, settings, .. } = &self.watcher;
        match self.feed.resource {
            Resource::Workload(kind) if settings.kind(kind).family == Family::Custom => {
                api.discovered(settings.kind(kind))
            }
            other => Some(plural(other, settings).into()),
        }
    }

    fn read(&self, json: &[u8]) -> Option<Object> {
        let object = read(self.feed.resource, json, &self.watcher.settings).inspect_err(|error| {
            let Identity { namespace, name, .. } = Identity::of(json);
            warn!("Skipping {namespace}/{name} among the {}: {error}", self.name);
            self.watcher.metrics.error("unreadable_object");
        });
        object.ok()
    }

    /// Returns the collection's path, and the resourceVersion to watch it from.
    async fn list(&mut self) -> Result<(String, String), ApiError> {
        let Watcher { api, settings, lists, .. } = &self.watcher;
        let _turn = lists.acquire().await;
        let namespace = self.feed.namespace.as_deref();
        let path = match self.feed.resource {
            Resource::Workload(kind) => api.collection(settings.kind(kind), namespace).await?,
            Resource::Namespaces => Api::path("v1", "namespaces", None),
            Resource::Source(kind) => Api::path(kind.api_version(), kind.plural(), namespace),
            Resource::Mounts => {
                Api::path(SourceKind::SecretProviderClass.api_version(), plural(Resource::Mounts, settings), namespace)
            }
        };
        let at = clock::now();
        self.send(FeedEvent::ListStarted { at, blind_since: self.current_at }).await;
        let mut list = List::new(api, &path, &self.query);
        while let Some(json) = list.next().await? {
            if let Some(object) = self.read(json) {
                self.send(FeedEvent::Listed(object)).await;
            }
        }
        let version = std::mem::take(&mut list.resource_version);
        self.send(FeedEvent::ListEnded).await;
        debug!("Listed the {}", self.name);
        self.current_at = at;
        self.set_healthy(true);
        Ok((path, version))
    }

    async fn list_failed(&mut self, error: &ApiError) {
        let settings = self.watcher.settings.clone();
        let (optional, detected) = match self.feed.resource {
            Resource::Workload(kind) => (!settings.kind(kind).family.is_built_in(), settings.kind(kind).detected),
            other => (matches!(other, Resource::Mounts | Resource::Source(SourceKind::SecretProviderClass)), false),
        };
        let absent = (optional && error.code() == Some(404)) || (detected && error.code() == Some(403));
        let believed = self.failures + 1 >= DOUBT;
        self.send(FeedEvent::Failed(if absent {
            Trouble::Absent
        } else if believed {
            Trouble::Lasting
        } else {
            Trouble::Passing
        }))
        .await;
        self.set_healthy(absent);
        match error.code() {
            Some(404) if detected => {}
            Some(404) if absent => {
                self.say(format!("The cluster has no CRD for {}; it is picked up when it appears", self.name))
            }
            _ if believed || absent => self.say(format!("Cannot list {}: {error}", self.name)),
            _ => debug!("Cannot list {}: {error}", self.name),
        }
        match absent {
            true => sleep(Duration::from_secs(if detected { 60 } else { 5 })).await,
            false => self.back_off(error).await,
        }
    }

    /// Watches until a new list is needed.
    async fn follow(&mut self, path: &str, mut version: String, listed_at: Instant) {
        (self.failures, self.unreachable) = (0, false);
        loop {
            let began = Instant::now();
            let error = match self.watch(path, &mut version).await {
                Ok(()) => {
                    // A server or a proxy that ends every watch at once must not be asked in a tight loop.
                    sleep_until(began + Duration::from_millis(500)).await;
                    continue;
                }
                Err(error) => error,
            };
            match error.code() {
                // The version is too old, or after a restore of etcd too new, or the CRD is gone.
                Some(404 | 410 | 504) => return sleep_until(listed_at + Duration::from_secs(1)).await,
                Some(403 | 405) if self.polling || self.failures + 1 >= DOUBT => {
                    self.polling = true;
                    let every = POLL.as_secs();
                    self.say(format!("Cannot watch {}, so they are listed every {every} s; the right to watch them would make reloads of new workloads prompt: {error}", self.name));
                    return sleep_until(listed_at + POLL).await;
                }
                Some(403 | 405) => {}
                _ if self.failures + 1 >= DOUBT => {
                    self.set_healthy(false);
                    self.say(format!("Cannot watch {}: {error}", self.name));
                }
                _ => debug!("The watch of {} broke: {error}", self.name),
            }
            self.back_off(&error).await;
        }
    }

    async fn watch(&mut self, path: &str, version: &mut String) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        struct Event<'a> {
            #[serde(borrow)]
            r#type: Cow<'a, str>,
            object: &'a RawValue,
        }

        let seconds = WATCH_SECONDS.to_string();
        let options = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("resourceVersion", version),
        ];
        let response = self.watcher.api.open(self.query.request(path, &options)?).await?;
        self.set_healthy(true);
        self.polling = false;
        if std::mem::take(&mut self.unreachable) {
            self.watcher.recovered.notify_waiters();
        }
        if self.said.take().is_some() {
            info!("Watching {} again", self.name);
        }
        let resource = self.resource().unwrap_or_default();
        let mut frames = Frames::of_watch(response.into_body(), WATCH_PATIENCE);
        while frames.advance().await? {
            let event: Event = serde_json::from_slice(frames.object())?;
            let json = event.object.get().as_bytes();
            let (verb, wrap): (_, fn(Object) -> FeedEvent) = match &*event.r#type {
                "ADDED" => (Some("add"), FeedEvent::Applied),
                "MODIFIED" => (Some("update"), FeedEvent::Applied),
                "DELETED" => (Some("delete"), FeedEvent::Deleted),
                "BOOKMARK" => (None, FeedEvent::Applied),
                _ => {
                    return Err(serde_json::from_slice::<super::error::Status>(json)?.into());
                }
            };
            if let Some(verb) = verb {
                let object = self.read(json);
                self.watcher.metrics.event(verb, &resource, object.is_some());
                if let Some(object) = object {
                    self.send(wrap(object)).await;
                }
            }
            let reached = Identity::of(json).resource_version;
            if !reached.is_empty() {
                *version = reached;
            }
            (self.failures, self.current_at) = (0, clock::now());
        }
        self.failures = 0;
        Ok(())
    }

    fn say(&mut self, trouble: String) {
        if self.said.as_ref() != Some(&trouble) {
            warn!("{trouble}");
            self.said = Some(trouble);
        }
    }

    async fn back_off(&mut self, error: &ApiError) {
        self.watcher.metrics.error("watch");
        let longest = Duration::from_secs(if error.is_passing() { 8 } else { 30 });
        let delay = (Duration::from_millis(250) * (1 << self.failures.min(7))).min(longest);
        self.failures = self.failures.saturating_add(1);
        self.unreachable = matches!(error, ApiError::Transport(_));
        tokio::select! {
            () = sleep(delay.max(error.retry_after().unwrap_or_default().min(longest))) => {}
            () = self.watcher.recovered.notified(), if self.unreachable => {}
        }
    }
}
