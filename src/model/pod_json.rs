//! The little of a Pod that tells which sources it has read, and when. An audit reads 50,000, so the rest is never built.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::source::{SourceId, SourceKind};
use super::stamp;
use super::time::Time;

/// How a container gets a source's data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// Read from the API as the container starts.
    Variable,
    /// Taken from a volume as the container starts, and never again: a `subPath`, or any file of an init container.
    FileAtStart,
    /// A volume, whose files the kubelet keeps up to date.
    Volume,
}

/// One container's use of one source.
#[derive(Clone, Copy, Debug)]
pub(super) struct Use {
    pub way: Way,
    /// `None` if the container has run, and its status does not say since when.
    pub started: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodJson {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

impl PodJson {
    pub fn node(&self) -> &str {
        &self.spec.node_name
    }

    /// Whether a reload has left its mark on the template that the pod was made from.
    pub(super) fn is_stamped(&self) -> bool {
        let mut variables = self.spec.containers.iter().flat_map(|container| &container.env);
        self.metadata.annotations.stamp.is_some() || variables.any(|variable| stamp::is_variable(&variable.name))
    }

    /// Each use of a source by a container that has started.
    pub(super) fn uses(&self) -> Vec<(SourceId, Use)> {
        // An init container that is always restarted is a sidecar.
        let inits = self.spec.init_containers.iter().map(|it| (it, it.restart_policy.as_deref() != Some("Always")));
        let mut uses = Vec::new();
        for (container, is_init) in self.spec.containers.iter().map(|it| (it, false)).chain(inits) {
            let Some(started) = self.status.start_of(&container.name, is_init) else { continue };
            for (source, way) in container.sources(&self.spec.volumes) {
                // What an init container made of a file stays, whatever becomes of the file.
                let way = if is_init && way == Way::Volume { Way::FileAtStart } else { way };
                uses.push((source, Use { way, started }));
            }
        }
        uses
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
    pub deletion_timestamp: Option<IgnoredAny>,
    pub creation_timestamp: String,
    pub resource_version: String,
    annotations: Annotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "reloader.stakater.com/last-reloaded-from")]
    stamp: Option<IgnoredAny>,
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
    node_name: String,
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
