//! The one patch of a reload: what it changes, and how that is written for each kind.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::settings::StampForm;
use super::stamp::{self, Stamp};
use super::template::Template;
use super::{Annotation, Kind, Settings, SourceId, Time, Workload};

/// The most variables that one patch sets. One is enough to roll the pods; the others only inform.
const MAX_VARIABLES: usize = 32;

/// What a patch does to a Deployment's pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Nothing.
    Keep,
    /// Sets `spec.paused` and `paused-at`.
    Begin,
    /// Removes both.
    End,
}

/// What a patch does to make the pods start again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// Stamps the template, for these sources.
    Stamp(Stamp, Vec<SourceId>),
    /// Sets `spec.restartAt`, with the stamp beside it as a receipt.
    RestartAt(Stamp),
}

/// A change to one version of a workload.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The version that it was planned for. The API server refuses it for any other.
    pub resource_version: Box<str>,
    /// What makes the pods start again.
    pub trigger: Option<Trigger>,
    /// What happens to the pause.
    pub pause: Pause,
    /// When it was planned.
    pub at: Time,
    namespace: Arc<str>,
    template: Option<Arc<Template>>,
    has_annotations: bool,
}

/// A request body for PATCH.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// Its Content-Type.
    pub content_type: &'static str,
    /// Its JSON.
    pub body: Value,
}

impl Edit {
    /// Plans a change. A stamp goes to the object that holds the template.
    pub fn new(workload: &Workload, trigger: Option<Trigger>, pause: Pause, at: Time) -> Self {
        let stamps = matches!(trigger, Some(Trigger::Stamp(..)));
        Self {
            resource_version: if stamps {
                workload.template_version().into()
            } else {
                workload.resource_version.clone()
            },
            trigger,
            pause,
            at,
            namespace: workload.key.namespace.clone(),
            template: workload.template.clone(),
            has_annotations: workload.has_annotations,
        }
    }

    /// Writes it as a strategic merge patch, or as a JSON patch for the kinds that refuse those.
    pub fn render(&self, kind: &Kind, settings: &Settings) -> Patch {
        if kind.family.is_built_in() {
            Patch { content_type: "application/strategic-merge-patch+json", body: self.strategic(settings) }
        } else {
            Patch { content_type: "application/json-patch+json", body: self.operations(kind, settings) }
        }
    }

    fn stamping(&self) -> Option<(&Template, &Stamp, &[SourceId])> {
        let Some(Trigger::Stamp(stamp, sources)) = &self.trigger else { return None };
        Some((self.template.as_deref()?, stamp, sources))
    }

    fn strategic(&self, settings: &Settings) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": self.resource_version}});
        if let Some((template, stamp, sources)) = self.stamping() {
            patch["spec"]["template"] = match settings.stamp_form {
                StampForm::Annotations => {
                    json!({"metadata": {"annotations": {stamp::ANNOTATION: self.annotation(template, stamp, sources)}}})
                }
                StampForm::EnvVars => {
                    let variables = variables(template, sources);
                    let variable = |(_, name): &(usize, String)| json!({"name": name, "value": stamp.to_string(), "valueFrom": null});
                    let container = |all: &[(usize, String)]| json!({"name": template.containers[all[0].0].name, "env": all.iter().map(variable).collect::<Value>()});
                    json!({"spec": {"containers": variables.chunk_by(|a, b| a.0 == b.0).map(container).collect::<Value>()}})
                }
            };
        }
        if self.pause != Pause::Keep {
            let begins = self.pause == Pause::Begin;
            patch["spec"]["paused"] = json!(begins.then_some(true));
            patch["metadata"]["annotations"] =
                json!({settings.names.of(Annotation::PausedAt): begins.then(|| self.at.to_string())});
        }
        patch
    }

    fn operations(&self, kind: &Kind, settings: &Settings) -> Value {
        let add = |path: String, value: Value| json!({"op": "add", "path": path, "value": value});
        let annotate = |metadata: &str, has_annotations: bool, name: &str, value: String| match has_annotations {
            true => add(format!("{metadata}/annotations/{}", name.replace('/', "~1")), value.into()),
            false => add(format!("{metadata}/annotations"), json!({name: value})),
        };
        // Setting the version makes a stale patch a 409, where a failed `test` would be a 422.
        let mut operations = vec![add("/metadata/resourceVersion".into(), json!(self.resource_version))];
        if let Some(Trigger::RestartAt(stamp)) = &self.trigger {
            operations.push(add("/spec/restartAt".into(), self.at.next_second().to_string().into()));
            operations.push(annotate("/metadata", self.has_annotations, stamp::RECEIPT_ANNOTATION, stamp.to_string()));
        }
        let Some((template, stamp, sources)) = self.stamping() else { return operations.into() };
        match settings.stamp_form {
            StampForm::Annotations => {
                let metadata = format!("{}/metadata", kind.template);
                operations.extend((!template.has_metadata).then(|| add(metadata.clone(), json!({}))));
                operations.push(annotate(
                    &metadata,
                    template.has_annotations,
                    stamp::ANNOTATION,
                    self.annotation(template, stamp, sources),
                ));
            }
            StampForm::EnvVars => {
                for all in variables(template, sources).chunk_by(|a, b| a.0 == b.0) {
                    let container = &template.containers[all[0].0];
                    let env = format!("{}/spec/containers/{}/env", kind.template, all[0].0);
                    operations.extend((!container.has_env).then(|| add(env.clone(), json!([]))));
                    for (_, name) in all {
                        let value = json!({"name": name, "value": stamp.to_string()});
                        operations.push(
                            match container.stamps.iter().rfind(|(id, _)| *id == stamp::variable_id(name)) {
                                Some((_, at)) => {
                                    json!({"op": "replace", "path": format!("{env}/{at}"), "value": value})
                                }
                                None => add(format!("{env}/-"), value),
                            },
                        );
                    }
                }
            }
        }
        operations.into()
    }

    fn annotation(&self, template: &Template, stamp: &Stamp, sources: &[SourceId]) -> String {
        let source = sources.first();
        json!({
            "type": source.map(|source| source.kind.stamp_type()),
            "name": source.map(|source| &source.name),
            "namespace": self.namespace,
            "hash": stamp.to_string(),
            "containerRefs": source.map(|source| [&template.containers[container_of(template, source)].name]),
            "observedAt": self.at.seconds(),
        })
        .to_string()
    }
}

fn container_of(template: &Template, source: &SourceId) -> usize {
    template.reference(source).map_or(0, |reference| reference.container)
}

/// The variables to set, sorted by container. Two names can give one variable.
fn variables(template: &Template, sources: &[SourceId]) -> Vec<(usize, String)> {
    let all =
        sources.iter().take(MAX_VARIABLES).map(|source| (container_of(template, source), stamp::variable(source)));
    all.collect::<BTreeSet<_>>().into_iter().collect()
}
