//! Under `--namespace-selector`, keeps the objects of other namespaces from the engine, and so out of memory.
//!
//! The API server cannot select objects by their namespace's labels, so the watches still bring them all. When a
//! namespace becomes selected, what was left out of it is listed before the engine hears of the selection.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard, SetOnce, mpsc};
use tracing::{debug, warn};

use super::api::Api;
use super::error::ApiError;
use super::list::{List, Query};
use super::resources;
use crate::engine::{Feed, FeedEvent, Input, Object, Resource, Trouble};
use crate::model::Settings;
use crate::retry::Backoff;

const LONGEST_DELAY: Duration = Duration::from_secs(8);

/// Stands between the informers and the engine.
pub(super) struct Selection {
    api: Api,
    settings: Arc<Settings>,
    inputs: mpsc::Sender<Input>,
    /// Locked from before a namespace is listed until the engine is told of it, so that no later event overtakes.
    state: Mutex<State>,
    is_known: SetOnce<()>,
}

#[derive(Default)]
struct State {
    selected: BTreeSet<Arc<str>>,
    /// The highest resourceVersion that has been left out of each resource.
    left_out: BTreeMap<Resource, u64>,
}

impl Selection {
    pub fn new(api: Api, settings: Arc<Settings>, inputs: mpsc::Sender<Input>) -> Self {
        Self { api, settings, inputs, state: Mutex::default(), is_known: SetOnce::new() }
    }

    /// Holds back the first list of other resources until that of the namespaces has ended, or keeps failing.
    pub async fn wait_to_list(&self, resource: Resource) {
        if resource != Resource::Namespaces {
            self.is_known.wait().await;
        }
    }

    /// Passes an event on, unless it brings an object of a namespace that is not selected.
    pub async fn send(&self, feed: Feed, event: FeedEvent) {
        let mut state = match &event {
            FeedEvent::Listed(Object::Namespace(name)) | FeedEvent::Applied(Object::Namespace(name))
                if self.settings.scope.admits_name(name) =>
            {
                self.select(name).await
            }
            _ => self.state.lock().await,
        };
        match &event {
            FeedEvent::ListEnded | FeedEvent::Failed(Trouble::Lasting) if feed.resource == Resource::Namespaces => {
                self.is_known.set(()).ok();
            }
            FeedEvent::Deleted(Object::Namespace(name)) => {
                state.selected.remove(name);
            }
            // After a restore of etcd, the versions start again from lower down.
            FeedEvent::ListStarted { .. } => {
                state.left_out.entry(feed.resource).and_modify(|highest| *highest = 0);
            }
            _ => {}
        }
        if state.admits(feed.resource, &event) {
            self.inputs.send(Input::Feed(feed, event)).await.ok();
        }
    }

    /// Tries until it works. Between tries, the namespaces that are already selected go on as usual.
    async fn select(&self, namespace: &Arc<str>) -> MutexGuard<'_, State> {
        let mut backoff = Backoff::up_to(LONGEST_DELAY);
        loop {
            let mut state = self.state.lock().await;
            let Err(error) = self.list_left_out(&state, namespace).await else {
                state.selected.insert(namespace.clone());
                return state;
            };
            drop(state);
            warn!(
                namespace = &**namespace,
                "Namespace {namespace} is selected, but is not followed until its objects can be listed: {error}"
            );
            backoff.wait().await;
        }
    }

    async fn list_left_out(&self, state: &State, namespace: &Arc<str>) -> Result<(), ApiError> {
        if state.selected.contains(namespace) || state.left_out.is_empty() {
            return Ok(());
        }
        let labelled = self.version_of(namespace).await?;
        for (&resource, &left_out) in &state.left_out {
            self.catch_up(resource, namespace, labelled.max(left_out)).await?;
        }
        Ok(())
    }

    /// The resourceVersion of a Namespace, or 0 if it is gone. We may have no right to `get` it.
    async fn version_of(&self, namespace: &str) -> Result<u64, ApiError> {
        let query = Query { fields: format!("metadata.name={namespace}"), metadata_only: true, ..Query::default() };
        let mut object = Value::Null;
        let keep = |json: &[u8]| object = serde_json::from_slice(json).unwrap_or_default();
        self.api.list(&Api::path("v1", "namespaces", None), &query, keep).await?;
        Ok(object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0))
    }

    /// Lists the objects as they were at `version`, so that a change which closely follows the label is still a
    /// change when the watch brings it. If the server no longer has that version, today's must do.
    async fn catch_up(&self, resource: Resource, namespace: &Arc<str>, version: u64) -> Result<(), ApiError> {
        let Err(error) = self.list(resource, namespace, Some(version)).await else { return Ok(()) };
        debug!("Cannot list namespace {namespace} as it was at resourceVersion {version}: {error}");
        match self.list(resource, namespace, None).await {
            // The kind or the right has gone. Its informer says so, and lists everything again when that is back.
            Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(()),
            other => other,
        }
    }

    async fn list(&self, resource: Resource, namespace: &Arc<str>, version: Option<u64>) -> Result<(), ApiError> {
        let part = Feed { resource, namespace: Some(namespace.clone()) };
        let path = resources::path(&self.api, &part, &self.settings).await?;
        let query = resources::query(&part, &self.settings);
        let mut list = List::new(&self.api, &path, &query).at(version);
        while let Some(json) = list.next().await? {
            // The informer has already reported an object that cannot be read.
            if let Ok(object) = resources::read(resource, json, &self.settings) {
                let whole = Feed { resource, namespace: None };
                self.inputs.send(Input::Feed(whole, FeedEvent::Listed(object))).await.ok();
            }
        }
        Ok(())
    }
}

impl State {
    /// Whether the engine is to hear of an event. What is left out is noted.
    fn admits(&mut self, resource: Resource, event: &FeedEvent) -> bool {
        let (FeedEvent::Listed(object) | FeedEvent::Applied(object) | FeedEvent::Deleted(object)) = event else {
            return true;
        };
        let (namespace, version) = match object {
            Object::Source(source) => (&source.key.namespace, source.version),
            Object::Mount(mount) => (&mount.namespace, mount.version),
            Object::Workload(workload) => (&workload.key.namespace, workload.version()),
            Object::Namespace(_) | Object::NamespaceSettings(_) => return true,
        };
        if self.selected.contains(namespace) {
            return true;
        }
        let highest = self.left_out.entry(resource).or_default();
        *highest = version.max(*highest);
        // The engine may know the object from when its namespace was selected.
        matches!(event, FeedEvent::Deleted(_))
    }
}
