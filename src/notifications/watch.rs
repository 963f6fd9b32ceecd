//! One watch for Configs, Secrets and ConfigMaps alike, which keeps a digest in place of their data.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use kube::core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta, Resource};
use kube_runtime::watcher::{self, Event};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::api;

/// A page is held in memory several times over, and a Secret may have a megabyte.
const PAGE_SIZE: u32 = 20;
const WATCH_SECONDS: u32 = 60;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Watched {
    #[serde(deserialize_with = "slim")]
    pub metadata: ObjectMeta,
    pub spec: Value,
    pub status: Value,
    #[serde(deserialize_with = "digest")]
    data: [u8; 16],
    #[serde(deserialize_with = "digest")]
    binary_data: [u8; 16],
}

impl Watched {
    pub fn digest(&self) -> [[u8; 16]; 2] {
        [self.data, self.binary_data]
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().and_then(|time| Timestamp::from_second(time.0.as_second()).ok())
    }
}

/// Drops the annotations, since `last-applied-configuration` holds a copy of a Secret.
fn slim<'de, D: Deserializer<'de>>(input: D) -> Result<ObjectMeta, D::Error> {
    Ok(ObjectMeta { annotations: None, labels: None, managed_fields: None, ..ObjectMeta::deserialize(input)? })
}

fn digest<'de, D: Deserializer<'de>>(input: D) -> Result<[u8; 16], D::Error> {
    let data = Option::<BTreeMap<String, Option<String>>>::deserialize(input)?.unwrap_or_default();
    if data.is_empty() {
        return Ok(Default::default());
    }
    let mut hasher = Sha256::new();
    for part in data.iter().flat_map(|(key, value)| [key, value.as_deref().unwrap_or_default()]) {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    Ok(hasher.finalize().first_chunk().copied().unwrap_or_default())
}

impl Resource for Watched {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.kind)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.group)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.version)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        Cow::from(&resource.plural)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A list, then a watch. After an error the caller backs off and starts a new one, which lists again.
pub struct Watch {
    events: BoxStream<'static, Result<Event<Watched>, watcher::Error>>,
    listed: bool,
}

impl Watch {
    pub fn start(
        client: kube::Client,
        kind: &GroupVersionKind,
        namespace: Option<&str>,
        selectors: watcher::Config,
    ) -> Self {
        let resource = ApiResource::from_gvk(kind);
        let api = match namespace {
            Some(namespace) => kube::Api::namespaced_with(client, namespace, &resource),
            None => kube::Api::all_with(client, &resource),
        };
        let events = watcher::watcher(api, selectors.page_size(PAGE_SIZE).timeout(WATCH_SECONDS)).boxed();
        Self { events, listed: false }
    }

    pub async fn next(&mut self) -> Result<Event<Watched>, String> {
        // The watcher notices a dead watch by itself, but not a dead list.
        let next = match self.listed {
            true => self.events.next().await,
            false => timeout(PAGE_TIMEOUT, self.events.next()).await.map_err(|_| "cannot list: no answer")?,
        };
        let event = next.ok_or("the watch has ended")?.map_err(|error| match error {
            watcher::Error::InitialListFailed(error) => format!("cannot list: {}", api::Error::from(error)),
            watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
                format!("cannot watch: {}", api::Error::from(error))
            }
            watcher::Error::WatchError(status) => {
                format!("cannot watch: {}", api::Error::from(kube::Error::Api(status)))
            }
            watcher::Error::NoResourceVersion => "cannot watch: the list has no resourceVersion".into(),
        })?;
        self.listed = !matches!(event, Event::Init | Event::InitApply(_));
        Ok(event)
    }
}
