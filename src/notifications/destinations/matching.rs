//! Which events concern an object: by what it refers to, or by a `matchStrategy`.

use std::borrow::Cow;

use regex_lite::{Regex, RegexBuilder};
use serde_json::Value;

use super::field_path::FieldPath;
use super::list;
use super::template::{Template, Variables};
use crate::notifications::crd::{self, Kind};
use crate::notifications::event::Event;

const MAX_REGEX: usize = 1 << 20;

pub struct Matcher {
    kind: Kind,
    strategy: Option<(FieldPath, Vec<Condition>)>,
}

struct Condition {
    value: Template,
    test: Test,
    negated: bool,
}

enum Test {
    Equal,
    Contains,
    /// Compiled once, if it has no variables.
    Pattern(Option<Regex>),
}

/// What matters of one object, read once for all the events that are tried against it.
pub struct Subject<'a> {
    matcher: &'a Matcher,
    object: &'a Value,
    values: Vec<Cow<'a, str>>,
    references: Vec<Reference<'a>>,
}

enum Reference<'a> {
    /// A secret in a vault.
    Remote(&'a str),
    Pattern(Regex),
    /// A Secret or ConfigMap in the object's own namespace.
    Local {
        name: &'a str,
        is_secret: bool,
    },
    Anything,
}

fn compile(pattern: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(pattern).size_limit(MAX_REGEX).build()
}

impl Matcher {
    pub fn new(kind: Kind, spec: Option<&crd::MatchStrategy>) -> Result<Self, String> {
        let Some(spec) = spec else { return Ok(Self { kind, strategy: None }) };
        let path = FieldPath::parse(&spec.path).map_err(|why| format!("path: {why}"))?;
        let mut conditions = Vec::new();
        for (index, each) in spec.conditions.iter().enumerate() {
            let condition = Condition::new(&each.operation, &each.value);
            conditions.push(condition.map_err(|why| format!("conditions[{index}].{why}"))?);
        }
        if conditions.is_empty() {
            conditions.push(Condition::new("Equal", "{{ .SecretIdentifier }}")?);
        }
        Ok(Self { kind, strategy: Some((path, conditions)) })
    }

    pub fn ignores_the_event(&self) -> bool {
        self.strategy.as_ref().is_some_and(|(_, all)| !all.iter().any(|each| each.value.depends_on_the_event()))
    }

    pub fn subject<'a>(&'a self, object: &'a Value) -> Subject<'a> {
        let (values, references) = match &self.strategy {
            Some((path, _)) => (path.values(object), Vec::new()),
            None => (Vec::new(), references(self.kind, &object["spec"])),
        };
        Subject { matcher: self, object, values, references }
    }
}

impl Subject<'_> {
    pub fn matches(&self, event: &Event) -> bool {
        let in_namespace = event.namespace().is_none_or(|namespace| self.object["metadata"]["namespace"] == namespace);
        if self.matcher.kind == Kind::Deployment && !in_namespace {
            return false;
        }
        if let Some((_, conditions)) = &self.matcher.strategy {
            return conditions.iter().all(|each| each.holds(&self.values, Variables::new(event, self.object)));
        }
        self.references.iter().any(|reference| match reference {
            Reference::Remote(key) => event.is_called(key),
            Reference::Pattern(pattern) => event.names().any(|name| pattern.is_match(name)),
            Reference::Local { name, is_secret } => {
                let same_kind = event.object.as_ref().is_none_or(|object| object.is_secret == *is_secret);
                in_namespace && same_kind && event.is_called(name)
            }
            Reference::Anything => true,
        })
    }
}

impl Condition {
    fn new(operation: &str, value: &str) -> Result<Self, String> {
        let value = Template::parse(value).map_err(|why| format!("value: {why}"))?;
        let test = match operation {
            "Equal" | "NotEqual" => Test::Equal,
            "Contains" | "NotContains" => Test::Contains,
            "RegularExpression" => {
                // Values are escaped, so whether the pattern is well formed hardly depends on them.
                let event = Event::new("x", "x").ok_or("value: cannot be checked")?;
                let sample = Variables { event: &event, identifier: "x", object_name: "x", object_namespace: "x" };
                let pattern = compile(&value.render_with(sample, |_| "x".into()));
                let pattern = pattern.map_err(|why| format!("value: is not a regular expression: {why}"))?;
                Test::Pattern(value.literal().map(|_| pattern))
            }
            other => {
                let known = "Equal, NotEqual, Contains, NotContains and RegularExpression";
                return Err(format!("operation: {other:?} is none of {known}"));
            }
        };
        Ok(Self { value, test, negated: operation.starts_with("Not") })
    }

    fn holds(&self, values: &[Cow<str>], variables: Variables) -> bool {
        let found = |pattern: &Regex| values.iter().any(|value| pattern.is_match(value));
        let satisfied = |variables| match &self.test {
            Test::Equal => values.contains(&self.value.render(variables).into()),
            Test::Contains => {
                let wanted = self.value.render(variables);
                values.iter().any(|value| value.contains(&wanted))
            }
            Test::Pattern(Some(pattern)) => found(pattern),
            Test::Pattern(None) => {
                compile(&self.value.render_with(variables, regex_lite::escape)).is_ok_and(|pattern| found(&pattern))
            }
        };
        let mut aliases = variables.event.names().map(|identifier| Variables { identifier, ..variables });
        (!values.is_empty() && aliases.any(satisfied)) != self.negated
    }
}

fn references(kind: Kind, spec: &Value) -> Vec<Reference<'_>> {
    fn remote(key: &Value) -> Option<Reference<'_>> {
        key.as_str().map(Reference::Remote)
    }
    fn local<'a>(secret: &'a Value, config_map: &'a Value) -> impl Iterator<Item = Reference<'a>> {
        let both = [(secret, true), (config_map, false)].into_iter();
        both.filter_map(|(name, is_secret)| Some(Reference::Local { name: name.as_str()?, is_secret }))
    }
    let mut found = Vec::new();
    match kind {
        Kind::ExternalSecret => {
            found.extend(list(&spec["data"]).filter_map(|data| remote(&data["remoteRef"]["key"])));
            for from in list(&spec["dataFrom"]) {
                found.extend(remote(&from["extract"]["key"]));
                let pattern = from["find"]["name"]["regexp"].as_str().and_then(|pattern| compile(pattern).ok());
                found.extend(pattern.map(Reference::Pattern));
            }
            for from in list(&spec["target"]["template"]["templateFrom"]) {
                found.extend(local(&from["secret"]["name"], &from["configMap"]["name"]));
            }
        }
        Kind::Deployment => {
            let pod = &spec["template"]["spec"];
            for container in list(&pod["containers"]).chain(list(&pod["initContainers"])) {
                for from in list(&container["env"]).map(|variable| &variable["valueFrom"]) {
                    found.extend(local(&from["secretKeyRef"]["name"], &from["configMapKeyRef"]["name"]));
                }
                for from in list(&container["envFrom"]) {
                    found.extend(local(&from["secretRef"]["name"], &from["configMapRef"]["name"]));
                }
            }
            for volume in list(&pod["volumes"]) {
                found.extend(local(&volume["secret"]["secretName"], &volume["configMap"]["name"]));
                for from in list(&volume["projected"]["sources"]) {
                    found.extend(local(&from["secret"]["name"], &from["configMap"]["name"]));
                }
            }
        }
        Kind::PushSecret => {
            found.extend(local(&spec["selector"]["secret"]["name"], &Value::Null));
            found.extend(list(&spec["data"]).filter_map(|data| remote(&data["match"]["remoteRef"]["remoteKey"])));
        }
        Kind::WorkflowRunTemplate => found.push(Reference::Anything),
    }
    found
}
