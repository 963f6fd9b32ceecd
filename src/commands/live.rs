//! Reads from a cluster what one command needs, with the reader's own rights. What is refused becomes a warning.

use serde_json::Value;

use super::Gaps;
use super::inventory::Inventory;
use super::manager::Manager;
use crate::cluster::{Api, ApiError, Query};
use crate::config::Config;
use crate::ledger;
use crate::model::source::HELM_RELEASE;
use crate::model::{Kind, KindId, SourceId, SourceKind};

/// What a command asks about.
#[derive(Clone, Copy)]
pub enum Need<'a> {
    /// One workload, and the sources of its namespace.
    Workload(KindId, &'a str),
    /// One source, and every workload.
    Users(&'a SourceId),
    Everything,
}

pub struct Live {
    pub api: Api,
}

/// Whether the API server answered, and said no.
pub fn is_refusal(error: &ApiError) -> bool {
    matches!(error.code(), Some(403 | 404))
}

fn place(namespace: Option<&str>) -> String {
    namespace.map_or("all namespaces".into(), |namespace| format!("the namespace {namespace}"))
}

impl Live {
    pub async fn connect(config: &Config) -> Result<Self, String> {
        let api = Api::connect(config).await.map_err(|error| format!("{error}; to read manifests instead, give -f"))?;
        Ok(Self { api })
    }

    pub fn default_namespace(&self) -> &str {
        self.api.default_namespace()
    }

    /// The objects that a field selector picks, or with `metadata_only` no more than their metadata.
    pub async fn list(&self, path: &str, fields: &str, metadata_only: bool) -> Result<Vec<Value>, ApiError> {
        let (query, mut objects) = (Query { fields: fields.into(), metadata_only, ..Query::default() }, Vec::new());
        let keep = |bytes: &[u8]| objects.extend(serde_json::from_slice(bytes).ok().filter(Value::is_object));
        self.api.list(path, &query, keep).await?;
        Ok(objects)
    }

    /// Without a namespace it reads all of them.
    pub async fn fill(
        &self,
        inventory: &mut Inventory,
        namespace: Option<&str>,
        need: Need<'_>,
        gaps: &mut Gaps,
    ) -> Result<(), String> {
        inventory.live = true;
        let mut namespace = namespace.map(String::from);
        if let Need::Workload(kind, name) = need {
            self.workload(inventory, kind, name, namespace.as_deref()).await?;
            let entry = inventory.find(kind, name, None)?;
            let home = entry.object.namespace().to_owned();
            let lender = entry.workload.lender.as_ref().map(|lender| lender.name.clone());
            if let Some((name, kind)) = lender.zip(inventory.settings.deployment_kind()) {
                gaps.warnings.extend(self.workload(inventory, kind, &name, Some(&home)).await.err());
            }
            self.application(inventory).await;
            namespace = Some(home);
        } else {
            self.workloads(inventory, namespace.as_deref(), gaps).await?;
        }
        for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
            let name = match need {
                Need::Users(source) if source.kind != kind => continue,
                Need::Users(source) => Some(&*source.name),
                _ => None,
            };
            match self.sources(inventory, kind, name, namespace.as_deref()).await {
                Ok(()) => inventory.listed.push(kind),
                Err(error) if is_refusal(&error) => gaps.warnings.push(format!(
                    "you may not list {} in {}, so their annotations and labels are not known",
                    kind.plural(),
                    place(namespace.as_deref())
                )),
                Err(error) => return Err(format!("cannot list {}: {error}", kind.plural())),
            }
        }
        if inventory.settings.scope.needs_labels() {
            let found = match &namespace {
                Some(name) => self.api.get(&format!("/api/v1/namespaces/{name}")).await.map(|object| vec![object]),
                None => self.list("/api/v1/namespaces", "", true).await,
            };
            match found {
                Ok(objects) => add(inventory, objects, "v1", "Namespace"),
                Err(error) => gaps.warnings.push(format!("--namespace-selector is taken to admit it all: {error}")),
            }
        }
        Ok(())
    }

    /// In one namespace this needs only the right to `get`.
    async fn workload(
        &self,
        inventory: &mut Inventory,
        kind: KindId,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<(), String> {
        let kind = inventory.settings.kind(kind).clone();
        let found = async {
            let path = self.api.collection(&kind, namespace).await?;
            match namespace {
                Some(_) => self.api.get(&format!("{path}/{name}")).await.map(|object| vec![object]),
                None => self.list(&path, &format!("metadata.name={name}"), false).await,
            }
        };
        let objects = found.await.map_err(|error| match error.code() {
            Some(404) => format!("{} {name} was not found in {}", kind.name, place(namespace)),
            _ => format!("cannot read {} {name}: {error}", kind.name),
        })?;
        add(inventory, objects, &kind.api_version, &kind.name);
        Ok(())
    }

    /// The kinds that the controller does not watch are read too, so that the answer can say so.
    async fn workloads(
        &self,
        inventory: &mut Inventory,
        namespace: Option<&str>,
        gaps: &mut Gaps,
    ) -> Result<(), String> {
        let (mut refused, mut any_listed) = (Vec::new(), false);
        for (id, kind) in inventory.settings.kinds.clone().iter().enumerate() {
            let is_expected = inventory.watches(KindId(id)) && !kind.detected;
            match self.list_kind(kind, namespace).await {
                Ok(objects) => {
                    any_listed = true;
                    add(inventory, objects, &kind.api_version, &kind.name);
                }
                Err(error) if !is_refusal(&error) && is_expected => {
                    return Err(format!("cannot list {}: {error}", kind.plural));
                }
                Err(_) if !is_expected => {}
                Err(error) if error.code() == Some(404) => {
                    gaps.warnings.push(format!("the cluster has no kind {} in {}", kind.name, kind.api_version));
                }
                Err(_) => refused.push(kind.plural.clone()),
            }
        }
        if !refused.is_empty() {
            let message = format!("you may not list {} in {} (forbidden)", refused.join(", "), place(namespace));
            if !any_listed {
                return Err(message);
            }
            gaps.warnings.push(format!("{message}, so they are left out"));
        }
        Ok(())
    }

    async fn list_kind(&self, kind: &Kind, namespace: Option<&str>) -> Result<Vec<Value>, ApiError> {
        self.list(&self.api.collection(kind, namespace).await?, "", false).await
    }

    async fn sources(
        &self,
        inventory: &mut Inventory,
        kind: SourceKind,
        name: Option<&str>,
        namespace: Option<&str>,
    ) -> Result<(), ApiError> {
        // Metadata lacks a Secret's type, which the selector tells instead.
        let classes = match kind {
            SourceKind::Secret => vec![
                (Some(format!("type!={HELM_RELEASE},type!={}", ledger::SECRET_TYPE)), None),
                (Some(format!("type={HELM_RELEASE}")), Some(HELM_RELEASE)),
            ],
            _ => vec![(None, None)],
        };
        for (selector, secret_type) in classes {
            let terms: Vec<String> = selector.into_iter().chain(name.map(|it| format!("metadata.name={it}"))).collect();
            let path = Api::path("v1", kind.plural(), namespace);
            let mut objects = self.list(&path, &terms.join(","), true).await?;
            objects.iter_mut().for_each(|object| object["type"] = secret_type.into());
            add(inventory, objects, "v1", kind.name());
        }
        Ok(())
    }

    /// The Argo CD Application of the last workload read. It may be in another cluster, so its absence is no error.
    async fn application(&self, inventory: &mut Inventory) {
        const API: &str = "argoproj.io/v1alpha1";
        let manager = inventory.workloads.last().and_then(|entry| Manager::of(&entry.object));
        let Some((namespace, name)) = manager.as_ref().and_then(Manager::application) else { return };
        if !namespace.into_iter().chain([name]).all(crate::model::scope::is_subdomain) {
            return;
        }
        let path = format!("/apis/{API}/namespaces/{}/applications/{name}", namespace.unwrap_or("argocd"));
        let found = match self.api.get(&path).await {
            Ok(object) => vec![object],
            Err(_) => {
                let query = format!("metadata.name={name}");
                self.list(&format!("/apis/{API}/applications"), &query, false).await.unwrap_or_default()
            }
        };
        add(inventory, found, API, "Application");
    }
}

/// The items of a list lack their type. The API server has checked all that `Inventory::add` could refuse.
fn add(inventory: &mut Inventory, objects: Vec<Value>, api_version: &str, kind: &str) {
    for mut object in objects.into_iter().filter(Value::is_object) {
        object["apiVersion"] = api_version.into();
        object["kind"] = kind.into();
        inventory.add(object, None).ok();
    }
}
