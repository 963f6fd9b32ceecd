//! Turns the scope flags into the namespaces and kinds that are watched.

use std::collections::BTreeSet;

use kube::core::Selector;

use super::flags::ScopeFlags;
use super::values::list;
use super::{BadFlag, Environment};
use crate::model::scope::{Scope, is_subdomain, parse_selector};
use crate::model::{Family, Kind, SourceKind};

pub(super) fn scope(flags: &ScopeFlags, env: Environment, notes: &mut Vec<String>) -> Result<Scope, BadFlag> {
    let mut namespaces = names("--namespaces", &flags.namespaces)?;
    if namespaces.is_empty() {
        namespaces = names("KUBERNETES_NAMESPACE", env("KUBERNETES_NAMESPACE").as_slice())?;
    }
    let mut namespace_selector = selector("--namespace-selector", &flags.namespace_selector)?;
    if !namespaces.is_empty() && namespace_selector.take().is_some() {
        notes.push("--namespace-selector does nothing here: the namespaces to watch are given by name".into());
    }
    let scope = Scope {
        namespaces,
        ignored: names("--namespaces-to-ignore", &flags.namespaces_to_ignore)?,
        namespace_selector,
        source_selector: selector("--resource-label-selector", &flags.resource_label_selector)?,
        helm_secrets: flags.watch_helm_secrets,
    };
    if !scope.namespaces.is_empty() && !scope.namespaces.iter().any(|name| scope.admits_name(name)) {
        return Err(BadFlag::new("--namespaces-to-ignore", "it leaves no namespace to watch"));
    }
    Ok(scope)
}

fn names(flag: &'static str, values: &[String]) -> Result<Vec<String>, BadFlag> {
    let names: BTreeSet<&str> = list(values).collect();
    match names.iter().find(|name| !is_subdomain(name) || name.contains('.')) {
        Some(bad) => Err(BadFlag::new(flag, format!("{bad:?} is not a namespace's name"))),
        None => Ok(names.into_iter().map(Into::into).collect()),
    }
}

fn selector(flag: &'static str, values: &[String]) -> Result<Option<Selector>, BadFlag> {
    let selector = parse_selector(&values.join(",")).map_err(|cause| BadFlag::new(flag, cause))?;
    Ok((!selector.selects_all()).then_some(selector))
}

pub(super) fn source_kinds(flags: &ScopeFlags) -> Result<Vec<SourceKind>, BadFlag> {
    let bad = |cause| BadFlag::new("--resources-to-ignore", cause);
    let both = [SourceKind::ConfigMap, SourceKind::Secret];
    let mut kinds = both.to_vec();
    for entry in list(&flags.resources_to_ignore) {
        let ignored = both.into_iter().find(|kind| kind.plural().eq_ignore_ascii_case(entry));
        let ignored = ignored.ok_or_else(|| bad(format!("expected configmaps or secrets, found {entry:?}")))?;
        kinds.retain(|kind| *kind != ignored);
    }
    if kinds.is_empty() {
        return Err(bad("it takes configmaps or secrets, not both".into()));
    }
    kinds.extend(flags.enable_csi_integration.then_some(SourceKind::SecretProviderClass));
    Ok(kinds)
}

pub(super) fn workload_kinds(flags: &ScopeFlags) -> Result<Vec<Kind>, BadFlag> {
    let wanted = |kind: Kind| match kind.family {
        Family::Rollout => flags.is_argo_rollouts.then_some(kind),
        Family::DeploymentConfig => match flags.is_openshift.0 {
            None => Some(Kind { detected: true, ..kind }),
            Some(on) => on.then_some(kind),
        },
        _ => Some(kind),
    };
    let mut kinds: Vec<Kind> = Kind::known().filter_map(wanted).collect();
    for entry in list(&flags.workload_kind) {
        let kind: Kind =
            entry.parse().map_err(|cause| BadFlag::new("--workload-kind", format!("{entry:?}: {cause}")))?;
        kinds.retain(|other| other.qualified != kind.qualified);
        kinds.push(kind);
    }
    let all: Vec<Kind> = Kind::known().chain(kinds.clone()).collect();
    for entry in list(&flags.ignored_workload_types) {
        let named = |kind: &Kind| kind.plural.eq_ignore_ascii_case(entry);
        if !all.iter().any(named) {
            let cause = format!("{entry:?} is not the plural of a workload kind, such as jobs or cronjobs");
            return Err(BadFlag::new("--ignored-workload-types", cause));
        }
        kinds.retain(|kind| !named(kind));
    }
    Ok(kinds)
}
