//! A Config's spec, checked against the guards and ready to run.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::Flags;
use super::crd::{self, ConfigSpec};
use super::destinations::Destination;
use super::sources::Source;

#[derive(Default)]
pub struct Plan {
    /// Each with the spec it came from, so that an edit restarts only the sources that it touches.
    pub sources: Vec<(crd::Source, Source)>,
    pub destinations: Vec<Destination>,
    pub warnings: Vec<String>,
}

/// What the operator lets a Config do.
#[derive(Clone, Copy)]
pub struct Guards<'a> {
    pub flags: &'a Flags,
    pub own_namespace: &'a str,
}

impl Plan {
    /// An error names the field at fault.
    pub fn new(spec: &Value, guards: Guards) -> Result<Self, String> {
        if spec.is_null() {
            return Err("spec is missing".into());
        }
        let spec = ConfigSpec::deserialize(spec).map_err(|error| format!("spec: {error}"))?;
        let mut plan = Self::default();
        for (index, spec) in spec.notification_sources.into_iter().enumerate() {
            let source = Source::new(&spec, guards).map_err(|why| format!("notificationSources[{index}].{why}"))?;
            plan.sources.push((spec, source));
        }
        for (index, spec) in spec.destinations_to_watch.iter().enumerate() {
            let at = format!("destinationsToWatch[{index}]");
            let destination = Destination::new(spec, guards.flags).map_err(|why| format!("{at}.{why}"))?;
            if destination.matcher.ignores_the_event() {
                plan.warnings.push(format!(
                    "{at}.matchStrategy does not depend on the event, so it fires on every event; \
                     compare with {{{{ .SecretIdentifier }}}} to narrow it"
                ));
            }
            plan.destinations.push(destination);
        }
        Ok(plan)
    }
}

impl Guards<'_> {
    pub(super) fn secret(self, field: &str, key: &crd::SecretKey) -> Result<crd::SecretKey, String> {
        self.credential(field, &key.namespace, &key.name).map(|()| key.clone())
    }

    pub(super) fn account(self, field: &str, account: &crd::ServiceAccount) -> Result<crd::ServiceAccount, String> {
        self.credential(field, &account.namespace, &account.name).map(|()| account.clone())
    }

    fn credential(self, field: &str, namespace: &str, name: &str) -> Result<(), String> {
        // The name goes into a URL, where a slash could lead out of the namespace.
        if !is_word(name, "-.") {
            return Err(format!("{field}: {name:?} is not the name of an object"));
        }
        if namespace != self.own_namespace && (namespace.is_empty() || !self.flags.allows_credentials_in(namespace)) {
            return Err(format!(
                "{field}: namespace {namespace:?} is neither the controller's own ({}) nor listed in \
                 --notifications-credential-namespaces",
                self.own_namespace
            ));
        }
        Ok(())
    }
}

/// Whether the text starts with a letter or digit, and has nothing else but the given marks.
pub(super) fn is_word(text: &str, marks: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

pub(super) fn selector(field: &str, spec: Option<&LabelSelector>) -> Result<Selector, String> {
    let spec = spec.cloned().unwrap_or_default();
    let (labels, expressions) = (spec.match_labels.iter().flatten(), spec.match_expressions.iter().flatten());
    let keys = labels.clone().map(|(key, _)| key).chain(expressions.clone().map(|each| &each.key));
    let values = labels.map(|(_, value)| value).chain(expressions.flat_map(|each| each.values.iter().flatten()));
    // The selector is sent as text, in which a comma or a bracket would mean something else.
    let mut bad = keys
        .filter(|key| !is_word(key, "-_./"))
        .chain(values.filter(|value| !value.is_empty() && !is_word(value, "-_.")));
    if let Some(text) = bad.next() {
        return Err(format!("{field}: {text:?} cannot be part of a label"));
    }
    Selector::try_from(spec).map_err(|error| format!("{field}: {error}"))
}
