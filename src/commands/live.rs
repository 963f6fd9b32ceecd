//! Reads from a cluster what one command needs, with the reader's own rights. What is refused becomes a warning.

use serde_json::Value;

use super::answer::Gaps;
use super::args::{Access, View};
use super::error::Error;
use super::inventory::{Inventory, Need};
use super::manager::Manager;
use super::object::Object;
use crate::cluster::{Api, ApiError, ConnectError, Query};
use crate::config::Config;
use crate::ledger;
use crate::model::source::HELM_RELEASE;
use crate::model::{Kind, KindId, SourceKind};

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
    pub async fn connect(config: &Config, access: &Access) -> Result<Self, ConnectError> {
        Ok(Self { api: Api::connect_as(config, access.user.as_deref(), &access.groups).await? })
    }

    /// The namespace that a question is about, or `None` for all of them.
    pub fn namespace<'a>(&'a self, view: &'a View) -> Option<&'a str> {
        if view.all_namespaces { None } else { Some(view.only().unwrap_or(self.default_namespace())) }
    }

    pub fn default_namespace(&self) -> &str {
        self.api.default_namespace()
    }

    /// The objects that a field selector picks, or with `metadata_only` no more than their metadata.
    pub async fn list(&self, path: &str, fields: &str, metadata_only: bool) -> Result<Vec<Value>, ApiError> {
        let query = Query { fields: fields.into(), metadata_only, ..Query::default() };
        let mut objects = Vec::new();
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
    ) -> Result<(), Error> {
        inventory.live = true;
        let mut namespace = namespace.map(String::from);
        if let Need::Workload(kind, name) = need {
            self.workload(inventory, kind, name, namespace.as_deref()).await?;
            let entry = inventory.find(kind, name, None)?;
            let home = entry.object.namespace().to_owned();
            let lender = entry.workload.lender.as_ref().map(|lender| lender.name.clone());
            if let Some((name, kind)) = lender.zip(inventory.settings.deployment_kind())
                && let Err(error) = self.workload(inventory, kind, &name, Some(&home)).await
            {
                gaps.warnings.push(error.to_string());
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
                Err(error) => return Err(Error::api(format!("list {}", kind.plural()))(error)),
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
        inventory.finish();
        Ok(())
    }

    /// In one namespace this needs only the right to `get`.
    async fn workload(
        &self,
        inventory: &mut Inventory,
        kind: KindId,
        name: &str,
        namespace: Option<&str>,
    ) -> Result<(), Error> {
        let kind = inventory.settings.kind(kind).clone();
        let found = async {
            let path = self.api.collection(&kind, namespace).await?;
            match namespace {
                Some(_) => self.api.get(&format!("{path}/{name}")).await.map(|object| vec![object]),
                None => self.list(&path, &format!("metadata.name={name}"), false).await,
            }
        };
        let objects = found.await.map_err(|error| match error.code() {
            Some(404) => Error::NotFound { what: format!("{} {name}", kind.name), place: place(namespace) },
            _ => Error::api(format!("read {} {name}", kind.name))(error),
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
    ) -> Result<(), Error> {
        let mut refused = Vec::new();
        let mut any_listed = false;
        for (id, kind) in inventory.settings.kinds.clone().iter().enumerate() {
            let is_expected = inventory.watches(KindId(id)) && !kind.detected;
            match self.list_kind(kind, namespace).await {
                Ok(objects) => {
                    any_listed = true;
                    add(inventory, objects, &kind.api_version, &kind.name);
                }
                Err(error) if !is_refusal(&error) && is_expected => {
                    return Err(Error::api(format!("list {}", kind.plural))(error));
                }
                Err(_) if !is_expected => {}
                Err(error) if error.code() == Some(404) => {
                    gaps.warnings.push(format!("the cluster has no kind {} in {}", kind.name, kind.api_version));
                }
                Err(_) => refused.push(kind.plural.clone()),
            }
        }
        if !refused.is_empty() {
            let error = Error::Forbidden { kinds: refused.join(", "), place: place(namespace) };
            if !any_listed {
                return Err(error);
            }
            gaps.warnings.push(format!("{error}, so they are left out"));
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
        inventory.add(Object::new(object, None)).ok();
    }
}
