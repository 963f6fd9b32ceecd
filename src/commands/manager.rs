//! Who manages a workload, told from the marks that each tool leaves in its metadata.

use serde_json::Value;

use super::object::Object;
use super::target::group;
use crate::model::json::{controller, items, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    ArgoCd,
    Flux,
    Helm,
    Crossplane,
    Operator,
    Kubectl,
}

impl Tool {
    /// Its name in JSON.
    pub fn word(self) -> &'static str {
        ["argocd", "flux", "helm", "crossplane", "operator", "kubectl"][self as usize]
    }
}

pub struct Manager {
    pub tool: Tool,
    /// What the tool calls the thing that holds the workload: `Application`, `release`, a composite's kind.
    pub kind: String,
    /// The name of that, if the workload tells it.
    pub name: Option<String>,
    /// Whether it writes by server-side apply, if the workload tells it.
    pub server_side: Option<bool>,
}

impl Manager {
    /// The tool nearest to the workload. An owner comes first, since it may pass on the marks of what manages it.
    pub fn of(object: &Object) -> Option<Self> {
        let writers: Vec<&Value> = writers(object).collect();
        let writer = |prefix: &str| writers.iter().find_map(|it| text(&it["manager"]).strip_prefix(prefix));
        let server_side = (!writers.is_empty()).then(|| writers.iter().any(|it| it["operation"] == "Apply"));
        let found = |tool, kind: &str, name: Option<&str>| {
            Some(Self {
                tool,
                kind: kind.into(),
                name: name.filter(|name| !name.is_empty()).map(Into::into),
                server_side,
            })
        };
        let owner = controller(&object.json["metadata"]);
        let composite = object.label("crossplane.io/composite");
        let is_composed = composite.is_some()
            || object.annotation("crossplane.io/composition-resource-name").is_some()
            || writer("apiextensions.crossplane.io/").is_some();

        if let Some(owner) = owner {
            let is_crossplane = is_composed || group(text(&owner["apiVersion"])).ends_with("crossplane.io");
            let tool = if is_crossplane { Tool::Crossplane } else { Tool::Operator };
            found(tool, text(&owner["kind"]), owner["name"].as_str())
        } else if writer("provider-kubernetes/").or(writer("crossplane-kubernetes-provider")).is_some() {
            found(Tool::Crossplane, "Object", writer("provider-kubernetes/"))
        } else if is_composed {
            found(Tool::Crossplane, "composite", composite)
        } else if let Some(id) = object.annotation("argocd.argoproj.io/tracking-id") {
            found(Tool::ArgoCd, "Application", id.split(':').next())
        } else if let Some(name) = object.label("argocd.argoproj.io/instance") {
            found(Tool::ArgoCd, "Application", Some(name))
        } else if writer("argocd-").is_some() || object.annotation("argocd.argoproj.io/sync-options").is_some() {
            found(Tool::ArgoCd, "Application", object.label("app.kubernetes.io/instance"))
        } else if let Some(name) = object.label("helm.toolkit.fluxcd.io/name") {
            found(Tool::Flux, "HelmRelease", Some(name))
        } else if let Some(name) = object.label("kustomize.toolkit.fluxcd.io/name") {
            found(Tool::Flux, "Kustomization", Some(name))
        } else if let Some(name) = object.annotation("meta.helm.sh/release-name") {
            found(Tool::Helm, "release", Some(name))
        } else if object.label("app.kubernetes.io/managed-by") == Some("Helm") {
            found(Tool::Helm, "release", object.label("app.kubernetes.io/instance"))
        } else if object.was_applied() || writer("kubectl") == Some("") {
            found(Tool::Kubectl, "apply", None)
        } else {
            let applier = writers.iter().find(|it| it["operation"] == "Apply")?;
            found(Tool::Operator, "field manager", applier["manager"].as_str())
        }
    }

    /// `Argo CD Application shop`
    pub fn title(&self) -> String {
        let kind = &self.kind;
        let name = self.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        match self.tool {
            Tool::ArgoCd => format!("Argo CD {kind}{name}"),
            Tool::Flux => format!("Flux {kind}{name}"),
            Tool::Helm => format!("Helm {kind}{name}"),
            Tool::Crossplane if matches!(kind.as_str(), "Object" | "composite") => format!("Crossplane {kind}{name}"),
            Tool::Crossplane => format!("Crossplane composite {kind}{name}"),
            Tool::Operator => format!("{kind}{name}, through its controller"),
            Tool::Kubectl => "kubectl apply".into(),
        }
    }

    /// The namespace, if it is told, and the name of its Argo CD Application: `name`, or `namespace_name`.
    pub fn application(&self) -> Option<(Option<&str>, &str)> {
        if self.tool != Tool::ArgoCd {
            return None;
        }
        let name = self.name.as_deref()?;
        Some(name.split_once(['_', '/']).map_or((None, name), |(namespace, name)| (Some(namespace), name)))
    }
}

/// The entries of `managedFields` of those who have written the spec, other than the controller.
pub fn writers(object: &Object) -> impl Iterator<Item = &Value> {
    let writes_spec = |it: &&Value| it["fieldsV1"].is_null() || it["fieldsV1"]["f:spec"].is_object();
    let entries = items(object.at("/metadata/managedFields")).iter().filter(writes_spec);
    entries.filter(|it| it["manager"] != "Reloader" && it["subresource"].is_null())
}
