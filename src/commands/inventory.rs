//! The objects that a command looks at, from files or from a cluster, read by the controller's own model.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::manifests::Place;
use super::target::group;
use crate::model::json::text;
use crate::model::source::{HELM_RELEASE, Marks};
use crate::model::{Family, Kind, KindId, Policy, Problem, Settings, Source, SourceId, SourceKind, Workload};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// An object of any kind. Only workloads and Argo CD's Applications keep more than their metadata.
pub struct Object {
    pub json: Value,
    pub place: Option<Place>,
}

impl Object {
    pub fn kind(&self) -> &str {
        text(&self.json["kind"])
    }

    pub fn group(&self) -> &str {
        group(text(&self.json["apiVersion"]))
    }

    pub fn namespace(&self) -> &str {
        text(&self.json["metadata"]["namespace"])
    }

    pub fn name(&self) -> &str {
        text(&self.json["metadata"]["name"])
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][key].as_str()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str()
    }

    /// Whether `kubectl apply` has written it.
    pub fn was_applied(&self) -> bool {
        self.annotation(LAST_APPLIED).is_some()
    }

    /// The value at a JSON pointer, or null.
    pub fn at(&self, pointer: &str) -> &Value {
        self.json.pointer(pointer).unwrap_or(&Value::Null)
    }
}

pub struct WorkloadEntry {
    pub object: Object,
    pub workload: Workload,
    pub policy: Policy,
    /// It has no containers, so it can only be a patch of a workload, as kustomize takes them.
    pub is_patch: bool,
}

pub struct SourceEntry {
    pub object: Object,
    pub marks: Marks,
    pub problems: Vec<Problem>,
    /// The controller's field selector leaves it out.
    pub is_helm_release: bool,
}

/// What is known of a source.
#[derive(Clone, Copy)]
pub enum Presence<'a> {
    Found(&'a SourceEntry),
    /// The cluster does not have it.
    Missing,
    /// The files do not have it, or the reader may not see it.
    Unknown,
}

pub struct Inventory {
    /// The controller's settings, with the known kinds that it does not watch added at the end.
    pub settings: Settings,
    watched_kinds: usize,
    /// Whether it was read from a cluster.
    pub live: bool,
    /// The kinds of source of which a cluster gave every one.
    pub listed: Vec<SourceKind>,
    /// In the order of the input, which may define one workload more than once.
    pub workloads: Vec<WorkloadEntry>,
    pub sources: Vec<SourceEntry>,
    pub others: Vec<Object>,
    /// Places in `sources`, by namespace. The last definition wins, as it would if the input were applied.
    index: BTreeMap<Arc<str>, BTreeMap<SourceId, usize>>,
    namespace_labels: BTreeMap<String, BTreeMap<String, String>>,
}

/// The settings with every known kind, so that "this kind is not watched" can be an answer.
pub fn widen(settings: &Settings) -> Settings {
    let mut wide = settings.clone();
    wide.kinds.extend(Kind::known().filter(|known| settings.find_kind(|it| it.qualified == known.qualified).is_none()));
    wide
}

impl Inventory {
    pub fn new(settings: &Settings) -> Self {
        Self {
            settings: widen(settings),
            watched_kinds: settings.kinds.len(),
            live: false,
            listed: Vec::new(),
            workloads: Vec::new(),
            sources: Vec::new(),
            others: Vec::new(),
            index: BTreeMap::new(),
            namespace_labels: BTreeMap::new(),
        }
    }

    /// Adds an object from a file, in `namespace` unless it names its own.
    pub fn add_manifest(&mut self, mut json: Value, place: Place, namespace: &str) -> Result<(), String> {
        if let Some(metadata) = json.get_mut("metadata").filter(|metadata| metadata.is_object()) {
            for (field, default) in [("namespace", namespace.into()), ("name", metadata["generateName"].clone())] {
                metadata[field] = match metadata[field].take() {
                    Value::Null => default,
                    Value::String(text) if text.is_empty() => default,
                    scalar @ (Value::Number(_) | Value::Bool(_)) => scalar.to_string().into(),
                    given => given,
                };
            }
        }
        self.add(json, Some(place))
    }

    /// Adds an object that has its `kind`.
    pub fn add(&mut self, mut json: Value, place: Option<Place>) -> Result<(), String> {
        // It holds a copy of the object, and so of a Secret's data.
        if let Some(copy) = json.pointer_mut("/metadata/annotations").and_then(|all| all.get_mut(LAST_APPLIED)) {
            *copy = "".into();
        }
        let object = Object { json, place };
        let is = |kind: &str, api_version: &str| {
            let untyped = object.json["apiVersion"].is_null();
            let old_group = object.group() == "extensions" && api_version == "apps/v1";
            object.kind() == kind && (untyped || old_group || object.group() == group(api_version))
        };
        let source = [SourceKind::ConfigMap, SourceKind::Secret].into_iter().find(|it| is(it.name(), it.api_version()));
        let workload = self.settings.find_kind(|kind| is(&kind.name, &kind.api_version));
        match (workload, source) {
            // A kustomization's patch may leave the name to its `target`, and the target itself has no metadata.
            _ if !object.json["metadata"].is_object() => {}
            (Some(kind), _) => return self.add_workload(kind, object),
            (_, Some(kind)) => return self.add_source(kind, object),
            _ if is("Application", "argoproj.io/v1alpha1") => self.others.push(object),
            _ => {
                if is("Namespace", "v1") {
                    self.namespace_labels.insert(object.name().into(), labels(&object));
                }
                self.others.push(metadata_only(object));
            }
        }
        Ok(())
    }

    fn add_workload(&mut self, kind: KindId, object: Object) -> Result<(), String> {
        let row = self.settings.kind(kind);
        let mut workload = Workload::read(kind, &object.json, &self.settings).map_err(|error| error.to_string())?;
        let takes_template = row.family != Family::Custom && !workload.scheduled && workload.lender.is_none();
        let is_patch = takes_template && object.place.is_some() && workload.template.is_none();
        // The API server demands containers and a selector, so what a file leaves out comes from elsewhere.
        if is_patch {
            let stand_in = json!({"spec": {"containers": [{}]}});
            workload.template = crate::model::template::Template::read(&stand_in).map(Arc::new);
        }
        if row.family.is_built_in() {
            workload.selector.get_or_insert_default();
        }
        let policy = Policy::read(&workload, &self.settings);
        self.workloads.push(WorkloadEntry { object, workload, policy, is_patch });
        Ok(())
    }

    fn add_source(&mut self, kind: SourceKind, object: Object) -> Result<(), String> {
        let is_helm_release = object.json["type"] == HELM_RELEASE && !self.settings.scope.helm_secrets;
        let object = metadata_only(object);
        let annotations = Some(object.at("/metadata/annotations")).filter(|all| all.is_object());
        let metadata = json!({"name": object.name(), "labels": labels(&object), "annotations": annotations});
        let source = Source::read(kind, json!({"metadata": metadata}).to_string().as_bytes(), &self.settings);
        let Source { key, marks, flaws, .. } = source.map_err(|error| error.to_string())?;
        self.index.entry(object.namespace().into()).or_default().insert(key.id, self.sources.len());
        let problems = flaws.map(|flaws| flaws.problems).unwrap_or_default();
        self.sources.push(SourceEntry { object, marks, problems, is_helm_release });
        Ok(())
    }

    /// Gives each Argo Rollout with a `workloadRef` its template, now that every Deployment is known.
    pub fn finish(&mut self) {
        let deployments = self.distinct().into_iter().filter(|entry| entry.workload.family == Family::Deployment);
        let deployments: BTreeMap<_, _> = deployments
            .map(|it| ((it.workload.key.namespace.clone(), it.workload.key.name.clone()), it.workload.clone()))
            .collect();
        for entry in &mut self.workloads {
            let Some(lender) = &entry.workload.lender else { continue };
            entry.workload.borrow(deployments.get(&(entry.workload.key.namespace.clone(), lender.name.clone())));
            entry.policy = Policy::read(&entry.workload, &self.settings);
        }
    }

    /// Each workload once, in order: its last whole definition.
    pub fn distinct(&self) -> Vec<&WorkloadEntry> {
        let mut last = BTreeMap::new();
        for entry in &self.workloads {
            let kept = last.entry(&entry.workload.key).or_insert(entry);
            if kept.is_patch || !entry.is_patch {
                *kept = entry;
            }
        }
        last.into_values().collect()
    }

    /// The one workload of this name.
    pub fn find(&self, kind: KindId, name: &str, namespace: Option<&str>) -> Result<&WorkloadEntry, String> {
        let mut found = self.distinct();
        found.retain(|entry| entry.workload.key.kind == kind && entry.object.name() == name);
        let places: BTreeSet<&str> = found.iter().map(|entry| entry.object.namespace()).collect();
        let places = Vec::from_iter(places).join(", ");
        found.retain(|entry| namespace.is_none_or(|namespace| entry.object.namespace() == namespace));
        let what = format!("{} {name}", self.settings.kind(kind).name);
        match found[..] {
            [entry] => Ok(entry),
            [] if !places.is_empty() => Err(format!("{what} was not found in that namespace, but in {places}")),
            [] => Err(format!("{what} was not found in {}", if self.live { "any namespace" } else { "the input" })),
            _ => Err(format!("there is a {what} in each of {places}: choose with -n")),
        }
    }

    /// The sources of a namespace, in order.
    pub fn sources_in(&self, namespace: &str) -> impl Iterator<Item = &SourceId> {
        self.index.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }

    pub fn source(&self, namespace: &str, id: &SourceId) -> Presence<'_> {
        match self.index.get(namespace).and_then(|sources| sources.get(id)) {
            Some(at) => Presence::Found(&self.sources[*at]),
            None if self.listed.contains(&id.kind) => Presence::Missing,
            None => Presence::Unknown,
        }
    }

    pub fn watches(&self, kind: KindId) -> bool {
        kind.0 < self.watched_kinds
    }

    /// Why the controller never looks at a workload, whatever its annotations say.
    pub fn out_of_scope(&self, entry: &WorkloadEntry) -> Option<String> {
        let (scope, namespace) = (&self.settings.scope, entry.object.namespace());
        let kind = self.settings.kind(entry.workload.key.kind);
        let leaves_out = |flag| Some(format!("{flag} leaves the namespace {namespace} out"));
        if !self.watches(entry.workload.key.kind) {
            Some(match kind.family {
                Family::Rollout => "Rollouts are watched only under --is-Argo-Rollouts".into(),
                Family::DeploymentConfig => "DeploymentConfigs are watched only under --is-openshift".into(),
                _ => format!("--ignored-workload-types leaves {} out", kind.plural),
            })
        } else if !scope.admits_name(namespace) {
            let ignored = scope.ignored.iter().any(|name| name == namespace);
            leaves_out(if ignored { "--namespaces-to-ignore" } else { "--namespaces" })
        } else if self.namespace_labels.get(namespace).is_some_and(|labels| !scope.admits(namespace, labels)) {
            leaves_out("--namespace-selector")
        } else {
            entry.workload.terminating.then(|| "it is being deleted".into())
        }
    }

    /// Whether `--namespace-selector` had to be taken on trust for a namespace.
    pub fn lacks_labels(&self, namespace: &str) -> bool {
        self.settings.scope.needs_labels() && !self.namespace_labels.contains_key(namespace)
    }
}

fn metadata_only(Object { mut json, place }: Object) -> Object {
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|field, _| matches!(field.as_str(), "apiVersion" | "kind" | "metadata"));
    }
    json["metadata"]["managedFields"].take();
    Object { json, place }
}

fn labels(object: &Object) -> BTreeMap<String, String> {
    let all = object.at("/metadata/labels").as_object().into_iter().flatten();
    all.map(|(key, value)| (key.clone(), value.as_str().map_or_else(|| value.to_string(), Into::into))).collect()
}
