//! Finds the objects that a batch of events concerns. They are listed afresh and page by page, so nothing is stale,
//! and nothing is held in memory between events.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::core::SelectorExt;
use serde_json::Value;

use super::delivery::{Delivery, Step};
use super::template::Variables;
use super::update::Update;
use super::{Courier, Destination, Target, labels, list};
use crate::model::duration;
use crate::notifications::api;
use crate::notifications::crd::Kind;
use crate::notifications::queue::Claim;

const PAGE_SIZE: &str = "100";
/// Beyond this many namespaces, one list of the whole cluster is cheaper than one of each.
const MAX_SEPARATE_LISTS: usize = 8;

struct Survey<'a> {
    courier: &'a Courier,
    deliveries: Vec<Delivery<'a>>,
    namespace_labels: HashMap<String, Result<BTreeMap<String, String>, String>>,
}

pub async fn plan(courier: &Courier, claims: Vec<Claim>) -> Vec<Delivery<'_>> {
    let deliveries = claims.into_iter().map(|claim| Delivery::new(courier, claim)).collect();
    let mut survey = Survey { courier, deliveries, namespace_labels: HashMap::new() };
    for (index, destination) in courier.destinations.iter().enumerate() {
        for namespace in survey.namespaces(destination) {
            let Err(error) = survey.list(index, destination, namespace.as_deref()).await else { continue };
            let kind = destination.kind;
            if error.is_not_found() {
                // No object of the kind exists, so delivering the event again would change nothing.
                courier
                    .report("KindNotInstalled", &format!("the cluster has no {} {}", kind.api_version(), kind.name()));
                continue;
            }
            courier.report("ListFailed", &format!("cannot list {}s: {error}", kind.name()));
            for delivery in &mut survey.deliveries {
                let own = delivery.claim.event.namespace().filter(|_| kind == Kind::Deployment);
                delivery.failed |= own.is_none() || namespace.is_none() || own == namespace.as_deref();
            }
        }
    }
    survey.deliveries
}

impl<'a> Survey<'a> {
    /// Where to look, with `None` for the whole cluster.
    fn namespaces(&self, destination: &Destination) -> Vec<Option<String>> {
        let scope = &self.courier.context().host.scope.namespaces;
        let named: Option<BTreeSet<&str>> = self.deliveries.iter().map(|each| each.claim.event.namespace()).collect();
        match named.filter(|_| destination.kind == Kind::Deployment) {
            Some(named) if scope.is_empty() && named.len() <= MAX_SEPARATE_LISTS => {
                named.into_iter().map(|name| Some(name.into())).collect()
            }
            _ if scope.is_empty() => vec![None],
            named => {
                let wanted = |name: &&String| named.as_ref().is_none_or(|named| named.contains(name.as_str()));
                scope.iter().filter(wanted).cloned().map(Some).collect()
            }
        }
    }

    async fn list(&mut self, index: usize, to: &'a Destination, namespace: Option<&str>) -> Result<(), api::Error> {
        let (path, selector) = (to.kind.path(namespace), to.labels.to_string());
        let mut next = String::new();
        loop {
            let parameters = [("limit", PAGE_SIZE), ("labelSelector", &selector), ("continue", &next)];
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(parameters.into_iter().filter(|(_, value)| !value.is_empty()))
                .finish();
            let page = self.courier.get(&format!("{path}?{query}")).await?;
            for object in list(&page["items"]) {
                self.consider(index, to, object).await;
                tokio::task::coop::consume_budget().await;
            }
            next = page["metadata"]["continue"].as_str().unwrap_or_default().into();
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    async fn consider(&mut self, index: usize, destination: &'a Destination, object: &Value) {
        if !destination.selects(object) || !object["metadata"]["deletionTimestamp"].is_null() {
            return;
        }
        let subject = destination.matcher.subject(object);
        let concerned: Vec<bool> = self.deliveries.iter().map(|each| subject.matches(&each.claim.event)).collect();
        if !concerned.contains(&true) {
            return;
        }
        let target = Target::new(destination.kind, object);
        let admitted = self.admits(destination, &target.namespace).await;
        if admitted == Ok(false) {
            return;
        }
        let refreshes = target.kind == Kind::ExternalSecret && !destination.update.is_destructive();
        for (delivery, _) in self.deliveries.iter_mut().zip(concerned).filter(|(_, concerned)| *concerned) {
            let variables = Variables::new(&delivery.claim.event, object);
            match admitted.clone().and_then(|_| destination.update.is_owed(target.kind, object, variables)) {
                // An object that was made after the event takes no part in it.
                Ok(false) if matches!(destination.update, Update::Delete) => {}
                Ok(owed) => delivery.steps.push(Step {
                    index,
                    destination,
                    target: target.clone(),
                    owed,
                    deaf: refreshes.then(|| ignores_annotations(&object["spec"])).flatten(),
                    parked: false,
                }),
                Err(why) => {
                    self.courier.report("WriteFailed", &format!("{target}: {why}"));
                    delivery.failed = true;
                }
            }
        }
    }

    /// Whether the namespace is within the controller's scope, and passes the destination's selectors.
    async fn admits(&mut self, destination: &Destination, namespace: &str) -> Result<bool, String> {
        let scope = &self.courier.context().host.scope;
        if !scope.needs_labels() && destination.namespaces.is_empty() {
            return Ok(scope.admits(namespace, &BTreeMap::new()));
        }
        if !self.namespace_labels.contains_key(namespace) {
            let found = self.courier.get(&format!("/api/v1/namespaces/{namespace}")).await;
            let found = found.map(|found| labels(&found)).map_err(|error| format!("cannot get its namespace: {error}"));
            self.namespace_labels.insert(namespace.into(), found);
        }
        let Some(labels) = self.namespace_labels.get(namespace) else { return Ok(false) };
        let labels = labels.as_ref().map_err(String::clone)?;
        let selected =
            destination.namespaces.is_empty() || destination.namespaces.iter().any(|any| any.matches(labels));
        Ok(selected && scope.admits(namespace, labels))
    }
}

/// The setting under which the operator does not refresh an ExternalSecret whose annotations change.
fn ignores_annotations(spec: &Value) -> Option<&'static str> {
    let never = |interval: &str| interval == "0" || duration::parse(interval).is_ok_and(|every| every.is_zero());
    match spec["refreshPolicy"].as_str().unwrap_or_default() {
        "CreatedOnce" => Some("refreshPolicy: CreatedOnce"),
        "" | "Periodic" if spec["refreshInterval"].as_str().is_some_and(never) => Some("refreshInterval: 0"),
        _ => None,
    }
}
