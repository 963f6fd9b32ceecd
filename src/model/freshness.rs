//! Whether a pod runs with today's data of a source, told from when each was made.
//!
//! The API server dates a write, and the kubelet the start of a container. Both give whole seconds.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::json::{items, text};
use super::source::{SourceId, SourceKind};
use super::stamp;
use super::time::Time;

/// Times that are this many seconds apart, or fewer, may be in either order.
const EDGE_SECONDS: i64 = 1;
/// The kubelet brings a volume up to date about once a minute, and a container's restart does not wait for it.
const VOLUME_LAG: Duration = Duration::from_secs(120);

/// Whether a pod that was created at this time can only have the data of a change. Both are the API server's times.
pub(crate) fn is_created_after(created: Time, changed: Time) -> bool {
    created.seconds() > changed.seconds()
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Freshness {
    Current,
    /// Its mounted files are new, and the process may not have read them.
    FilesUpdated,
    Unknown,
    Stale,
}

impl Freshness {
    pub fn word(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::FilesUpdated => "files-updated",
            Self::Unknown => "unknown",
            Self::Stale => "stale",
        }
    }
}

/// When a source's data was last written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Written {
    At(Time),
    /// Then, unless what was written then was only a label or an annotation.
    Probably(Time),
    /// Then or later: the object keeps no record of its writes.
    NotBefore(Time),
}

impl Written {
    /// Reads a source's `metadata`.
    pub fn of(metadata: &Value) -> Option<Self> {
        let created = Time::parse(text(&metadata["creationTimestamp"]))?;
        let entries = items(&metadata["managedFields"]);
        let owns = |entry: &Value, field| !entry["fieldsV1"][field].is_null();
        let owns_data = |entry: &&Value| ["f:data", "f:binaryData", "f:stringData"].iter().any(|it| owns(entry, *it));
        let time = |entry: &Value| Time::parse(text(&entry["time"]));

        let Some(newest) = entries.iter().filter(owns_data).max_by_key(|it| (time(it), !owns(it, "f:metadata"))) else {
            return Some(if entries.is_empty() { Self::NotBefore(created) } else { Self::Probably(created) });
        };
        // An entry without a time stands for the writes from before the object was tracked.
        if entries.iter().filter(owns_data).any(|entry| time(entry).is_none()) {
            return Some(Self::NotBefore(time(newest).unwrap_or(created).max(created)));
        }
        // A restored object may bring older entries with it.
        let at = time(newest)?.max(created);
        Some(if owns(newest, "f:metadata") { Self::Probably(at) } else { Self::At(at) })
    }

    pub fn time(self) -> Time {
        match self {
            Self::At(time) | Self::Probably(time) | Self::NotBefore(time) => time,
        }
    }

    pub fn is_certain(self) -> bool {
        matches!(self, Self::At(_))
    }
}

/// How a container gets a source's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    /// Read from the API as the container starts.
    Variable,
    /// Taken from a volume as the container starts, and never again: a `subPath`, or any file of an init container.
    FileAtStart,
    /// A volume, whose files the kubelet keeps up to date.
    Volume,
}

/// One container's use of one source.
#[derive(Clone, Copy, Debug)]
struct Use {
    way: Way,
    /// `None` if the container has run, and its status does not say since when.
    started: Option<Time>,
}

/// What the started containers of a pod have read.
#[derive(Debug)]
pub(crate) struct Readings {
    pub created: Time,
    is_stamped: bool,
    uses: BTreeMap<SourceId, Vec<Use>>,
}

impl Readings {
    pub fn of(pod: &PodJson) -> Self {
        let inits = pod.spec.init_containers.iter().map(|it| (it, it.restart_policy.as_deref() != Some("Always")));
        let mut uses: BTreeMap<SourceId, Vec<Use>> = BTreeMap::new();
        for (container, is_init) in pod.spec.containers.iter().map(|it| (it, false)).chain(inits) {
            let Some(started) = pod.status.start_of(&container.name, is_init) else { continue };
            for (source, way) in container.sources(&pod.spec.volumes) {
                // What an init container made of a file stays, whatever becomes of the file.
                let way = if is_init && way == Way::Volume { Way::FileAtStart } else { way };
                uses.entry(source).or_default().push(Use { way, started });
            }
        }
        let mut variables = pod.spec.containers.iter().flat_map(|container| &container.env);
        Self {
            created: Time::parse(&pod.metadata.creation_timestamp).unwrap_or_default(),
            is_stamped: pod.metadata.annotations.is_stamped() || variables.any(|it| stamp::is_variable(&it.name)),
            uses,
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = &SourceId> {
        self.uses.keys()
    }

    /// The worst of its containers, or `None` if none has read the source.
    pub fn freshness(&self, source: &SourceId, written: Option<Written>) -> Option<Freshness> {
        self.uses.get(source)?.iter().map(|it| self.of_use(*it, written)).max()
    }

    fn of_use(&self, Use { way, started }: Use, written: Option<Written>) -> Freshness {
        let Some((started, written)) = started.zip(written) else { return Freshness::Unknown };
        let lead = started.seconds() - written.time().seconds();
        if lead < -EDGE_SECONDS {
            return if way == Way::Volume { Freshness::FilesUpdated } else { Freshness::Stale };
        }

        let is_new_pod = is_created_after(self.created, written.time());
        let is_too_close = lead <= EDGE_SECONDS && !(self.is_stamped && is_new_pod);
        let may_have_old_files = way != Way::Variable && !is_new_pod && started - written.time() < VOLUME_LAG;
        if is_too_close || may_have_old_files || matches!(written, Written::NotBefore(_)) {
            Freshness::Unknown
        } else {
            Freshness::Current
        }
    }
}

/// The little of a Pod that this takes. A cluster may have 50,000 of them, so the rest is never built.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodJson {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<IgnoredAny>,
    creation_timestamp: String,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "reloader.stakater.com/last-reloaded-from")]
    stamp: Option<IgnoredAny>,
}

impl Annotations {
    fn is_stamped(&self) -> bool {
        self.stamp.is_some()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct OwnerReference {
    pub kind: String,
    pub name: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: Option<String>,
    env: Vec<Variable>,
    env_from: Vec<References>,
    volume_mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: String,
    value_from: References,
}

/// The fields by which a variable, an `envFrom` or a part of a projected volume names a source.
#[derive(Default, Deserialize)]
#[serde(default)]
struct References {
    #[serde(rename = "configMap", alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named>,
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Option<Named>,
    #[serde(rename = "serviceAccountToken")]
    token: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "secretName")]
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mount {
    name: String,
    sub_path: String,
    sub_path_expr: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    config_map: Option<Named>,
    secret: Option<Named>,
    projected: Projected,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projected {
    /// The API server writes an empty list as null.
    sources: Option<Vec<References>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    state: ContainerState,
    last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    running: Option<Run>,
    terminated: Option<Run>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    started_at: Option<String>,
}

fn named<'a>(config_map: &'a Option<Named>, secret: &'a Option<Named>) -> impl Iterator<Item = SourceId> + 'a {
    let both = [(SourceKind::ConfigMap, config_map), (SourceKind::Secret, secret)].into_iter();
    both.filter_map(|(kind, named)| Some(SourceId::new(kind, &*named.as_ref()?.name))).filter(|it| !it.name.is_empty())
}

impl Container {
    fn sources(&self, volumes: &[Volume]) -> Vec<(SourceId, Way)> {
        let variables = self.env.iter().map(|variable| &variable.value_from).chain(&self.env_from);
        let mut sources: Vec<_> =
            variables.flat_map(|it| named(&it.config_map, &it.secret)).map(|it| (it, Way::Variable)).collect();
        for mount in &self.volume_mounts {
            let Some(volume) = volumes.iter().find(|volume| volume.name == mount.name) else { continue };
            let is_whole = mount.sub_path.is_empty() && mount.sub_path_expr.is_empty();
            let way = if is_whole { Way::Volume } else { Way::FileAtStart };
            sources.extend(volume.sources().map(|source| (source, way)));
        }
        sources
    }
}

impl Volume {
    /// None for the volume that Kubernetes adds for the service account.
    fn sources(&self) -> impl Iterator<Item = SourceId> {
        let parts = self.projected.sources.as_deref().unwrap_or_default();
        let is_accounts = self.name.starts_with("kube-api-access") && parts.iter().any(|part| part.token.is_some());
        let parts = if is_accounts { &[] } else { parts };
        named(&self.config_map, &self.secret).chain(parts.iter().flat_map(|it| named(&it.config_map, &it.secret)))
    }
}

impl Status {
    /// When a container last started. The outer `None` is for one that holds nothing: it has not begun, or is done.
    fn start_of(&self, name: &str, is_init: bool) -> Option<Option<Time>> {
        let status = self.container_statuses.iter().chain(&self.init_container_statuses).find(|it| it.name == name)?;
        let run = match (&status.state.running, &status.state.terminated) {
            (Some(run), _) => run,
            (None, Some(run)) if is_init => run,
            (None, Some(_)) => return None,
            // It is between two crashes.
            (None, None) => status.last_state.terminated.as_ref()?,
        };
        // A runtime that has lost a container reports the epoch.
        Some(run.started_at.as_deref().and_then(Time::parse).filter(|time| time.seconds() > 0))
    }
}
