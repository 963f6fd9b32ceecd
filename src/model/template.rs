//! What matters in a pod template: the sources that it uses, its stamps, and whether it has changed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::digest::fingerprint;
use super::json::{items, text};
use super::stamp::{self, Receipt};
use super::{SourceId, SourceKind};

const CSI_DRIVER: &str = "secrets-store.csi.k8s.io";

/// A source that the pods use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The source.
    pub source: SourceId,
    /// The first container that uses it. Init containers take no stamp, so for them it is the first one.
    pub container: usize,
    /// The keys that the pods consume, sorted, or `None` for all of them.
    pub keys: Option<Box<[Box<str>]>>,
}

/// A container, as far as a patch needs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container {
    /// Its name.
    pub name: Box<str>,
    pub(super) has_env: bool,
    /// Where in `env` each stamp is, by [`stamp::variable_id`].
    pub(super) stamps: Box<[(u64, usize)]>,
}

/// A pod template, reduced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    /// The sources that it uses, sorted.
    pub references: Box<[Reference]>,
    /// Its containers, without the init containers.
    pub containers: Box<[Container]>,
    /// A hash of the template without stamps.
    pub hash: u64,
    /// Its newest stamp.
    pub receipt: Option<Receipt>,
    pub(super) has_metadata: bool,
    pub(super) has_annotations: bool,
}

impl Template {
    /// Reads a pod template. It is `None` without containers.
    pub fn read(template: &Value) -> Option<Self> {
        let containers = items(&template["spec"]["containers"]);
        if containers.is_empty() {
            return None;
        }
        let annotations = &template["metadata"]["annotations"];
        let variables = containers.iter().flat_map(stamps);
        let receipts = variables.filter_map(|(_, it)| Receipt::of_variable(text(&it["name"]), text(&it["value"])));
        let container = |container: &Value| Container {
            name: text(&container["name"]).into(),
            has_env: container["env"].is_array(),
            stamps: stamps(container).map(|(at, it)| (stamp::variable_id(text(&it["name"])), at)).collect(),
        };
        Some(Self {
            references: references(&template["spec"]),
            containers: containers.iter().map(container).collect(),
            hash: hash(template.clone()),
            receipt: Receipt::newest(
                receipts.chain(annotations[stamp::ANNOTATION].as_str().and_then(Receipt::of_annotation)),
            ),
            has_metadata: template["metadata"].is_object(),
            has_annotations: annotations.is_object(),
        })
    }

    /// How the pods use a source, if they do.
    pub fn reference(&self, source: &SourceId) -> Option<&Reference> {
        let at = self.references.binary_search_by(|reference| reference.source.cmp(source)).ok()?;
        self.references.get(at)
    }
}

fn is_stamp(variable: &Value) -> bool {
    stamp::is_variable(text(&variable["name"]))
}

fn stamps(container: &Value) -> impl Iterator<Item = (usize, &Value)> {
    items(&container["env"]).iter().enumerate().filter(|(_, variable)| is_stamp(variable))
}

fn hash(mut template: Value) -> u64 {
    if let Some(annotations) = template.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(stamp::ANNOTATION);
    }
    for container in template.pointer_mut("/spec/containers").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(env) = container.get_mut("env").and_then(Value::as_array_mut) {
            env.retain(|variable| !is_stamp(variable));
        }
    }
    prune(&mut template);
    fingerprint([template.to_string().as_bytes()])
}

/// Drops what is null or empty, which comes and goes with stamps and replaces no pod.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| prune(field));
            !fields.is_empty()
        }
        Value::Array(items) => {
            items.retain_mut(prune);
            !items.is_empty()
        }
        other => !other.is_null(),
    }
}

/// One use of a source: its kind, its name, and the keys consumed, or `None` for all.
type Use<'a> = (SourceKind, &'a Value, Option<Vec<&'a str>>);

fn references(pod: &Value) -> Box<[Reference]> {
    let volumes: BTreeMap<&str, &Value> = items(&pod["volumes"]).iter().map(|it| (text(&it["name"]), it)).collect();
    let containers = items(&pod["containers"]).iter().enumerate();
    let mut found: BTreeMap<SourceId, (usize, Option<BTreeSet<&str>>)> = BTreeMap::new();
    for (index, container) in containers.chain(items(&pod["initContainers"]).iter().map(|init| (0, init))) {
        for (kind, name, keys) in uses(container, &volumes) {
            let Some(name) = name.as_str().filter(|name| !name.is_empty()) else { continue };
            let (_, all) = found.entry(SourceId::new(kind, name)).or_insert((index, Some(BTreeSet::new())));
            match (all.as_mut(), keys) {
                (Some(all), Some(keys)) => all.extend(keys),
                _ => *all = None,
            }
        }
    }
    let owned = |keys: BTreeSet<&str>| keys.into_iter().map(Box::from).collect();
    found
        .into_iter()
        .map(|(source, (container, keys))| Reference { source, container, keys: keys.map(owned) })
        .collect()
}

fn uses<'a>(container: &'a Value, volumes: &BTreeMap<&str, &'a Value>) -> Vec<Use<'a>> {
    use SourceKind::{ConfigMap, Secret, SecretProviderClass};
    let mut uses = Vec::new();
    for variable in items(&container["env"]) {
        for (kind, field) in [(ConfigMap, "configMapKeyRef"), (Secret, "secretKeyRef")] {
            let selector = &variable["valueFrom"][field];
            uses.extend(selector.is_object().then(|| (kind, &selector["name"], Some(vec![text(&selector["key"])]))));
        }
    }
    for from in items(&container["envFrom"]) {
        uses.extend([(ConfigMap, &from["configMapRef"]["name"], None), (Secret, &from["secretRef"]["name"], None)]);
    }
    for mount in items(&container["volumeMounts"]) {
        let Some(volume) = volumes.get(text(&mount["name"])) else { continue };
        let mut files = vec![(ConfigMap, &volume["configMap"], "name"), (Secret, &volume["secret"], "secretName")];
        for part in items(&volume["projected"]["sources"]) {
            files.extend([(ConfigMap, &part["configMap"], "name"), (Secret, &part["secret"], "name")]);
        }
        uses.extend(files.into_iter().map(|(kind, files, name)| (kind, &files[name], mounted_keys(files, mount))));
        if volume["csi"]["driver"] == CSI_DRIVER {
            uses.push((SecretProviderClass, &volume["csi"]["volumeAttributes"]["secretProviderClass"], None));
        }
    }
    uses
}

/// The keys that a mount shows, by the volume's `items` and the mount's `subPath`.
fn mounted_keys<'a>(files: &'a Value, mount: &'a Value) -> Option<Vec<&'a str>> {
    let steps = |path: &'a Value| text(path).split('/').filter(|step| !matches!(*step, "" | "." | "..data"));
    let listed = items(&files["items"]);
    if listed.is_empty() {
        return steps(&mount["subPath"]).next().map(|key| vec![key]);
    }
    let shown = |item: &&'a Value| steps(&mount["subPath"]).zip(steps(&item["path"])).all(|(a, b)| a == b);
    Some(listed.iter().filter(shown).map(|item| text(&item["key"])).collect())
}
