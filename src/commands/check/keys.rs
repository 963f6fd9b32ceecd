//! Keys that the controller never reads: misspelt, on the wrong kind, in the wrong place, or not strings.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{ANNOTATIONS, Review};
use crate::commands::inventory::{Inventory, WorkloadEntry};
use crate::model::annotation::{boolean, quote};
use crate::model::json::items;
use crate::model::{Annotation, AnnotationNames, Family, stamp};

const DOMAIN: &str = "reloader.stakater.com";
/// Written by this controller or by Stakater's.
const WRITTEN: [&str; 3] = [stamp::ANNOTATION, stamp::RECEIPT_ANNOTATION, "reloader.stakater.com/meta-info"];

/// The namespace and key of each annotation that kustomize's `commonAnnotations` seems to have put on everything.
pub type Blanket<'a> = BTreeSet<(&'a str, Annotation)>;

/// Those are told by being on a workload and on its pod template alike.
pub fn blanket(inventory: &Inventory) -> Blanket<'_> {
    let mut found = Blanket::new();
    for WorkloadEntry { object, workload, .. } in &inventory.workloads {
        let template = object.at(&format!("{}{ANNOTATIONS}", inventory.settings.kind(workload.key.kind).template));
        for (annotation, value) in &workload.annotations {
            let name = inventory.settings.names.of(*annotation);
            if object.annotation(name).is_some() && template[name] == **value {
                found.insert((object.namespace(), *annotation));
            }
        }
    }
    found
}

pub fn workload(review: &mut Review, entry: &WorkloadEntry) {
    let (kind, template) = (entry.object.kind(), review.template.clone().unwrap_or_default());
    for place in [ANNOTATIONS, &template] {
        for (annotation, path) in spelling(review, place, true, entry.is_patch) {
            let name = review.name(annotation);
            let (own, here) = (&entry.object.at(ANNOTATIONS)[name], &entry.object.at(place)[name]);
            if annotation.is_for_sources() {
                let instead = match annotation {
                    Annotation::Match => format!("a workload takes {}", review.name(Annotation::Search)),
                    _ => format!("to opt out, set {}: \"false\"", review.name(Annotation::Auto)),
                };
                review.add(
                    true,
                    path,
                    format!("{name}: belongs on a ConfigMap or Secret, not on this {kind}; {instead}"),
                );
            } else if annotation == Annotation::PausedAt && entry.workload.family != Family::Deployment {
                review.add(true, path, format!("{name}: is written by the controller, and only on a Deployment"));
            } else if let Some((own, here)) = own.as_str().zip(here.as_str()).filter(|(own, here)| own != here) {
                let opts_out =
                    boolean(own) == Some(false) && boolean(here) == Some(true) && annotation != Annotation::Hold;
                let message =
                    format!("{name}: {} on the pod template is overridden by the {kind}'s {}", quote(here), quote(own));
                review.add(opts_out, path, message);
            }
        }
    }
    let mut unread = vec!["/metadata/labels".into(), template.replace(ANNOTATIONS, "/metadata/labels")];
    unread.extend((entry.workload.family == Family::CronJob).then(|| format!("/spec/jobTemplate{ANNOTATIONS}")));
    for annotation in
        Annotation::ALL.iter().filter(|it| !it.is_for_sources() && entry.workload.annotation(**it).is_none())
    {
        unread.iter().for_each(|place| misplaced(review, *annotation, place));
    }
}

/// Reviews a source, or an object that is neither source nor workload.
pub fn other(review: &mut Review, is_source: bool, blanket: &Blanket) {
    let object = review.object;
    let (kind, group) = (object.kind(), object.group());
    // A Pod or a ReplicaSet has its annotations from its owner, and any complaint is the owner's.
    let is_copy = !items(object.at("/metadata/ownerReferences")).is_empty();
    if is_copy && !is_source {
        return;
    }
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
    for (annotation, path) in spelling(review, ANNOTATIONS, !is_custom, false) {
        let name = review.name(annotation);
        let home = if annotation.is_for_sources() { "a ConfigMap or Secret" } else { "a workload" };
        if (is_source && annotation.is_for_sources()) || blanket.contains(&(object.namespace(), annotation)) {
            continue;
        }
        if is_custom {
            let or = if annotation.is_for_sources() { "" } else { ", or --workload-kind names this kind" };
            review.add(
                false,
                path,
                format!("{name}: has no effect unless the {kind}'s operator copies it to {home}{or}"),
            );
        } else {
            review.add(!is_copy, path, format!("{name}: belongs on {home}, and has no effect on this {kind}"));
        }
    }
    // With a selector, such a label may well be meant.
    if is_source && review.inventory.settings.scope.source_selector.is_none() {
        for annotation in [Annotation::Match, Annotation::Ignore] {
            if object.at(ANNOTATIONS)[review.name(annotation)].is_null() {
                misplaced(review, annotation, "/metadata/labels");
            }
        }
    }
}

fn misplaced(review: &mut Review, annotation: Annotation, place: &str) {
    let name = review.name(annotation);
    if !review.object.at(place)[name].is_null() {
        let message =
            format!("{name}: is not read from {}; move it to metadata.annotations", place[1..].replace('/', "."));
        review.add(true, format!("{place}/{name}"), message);
    }
}

/// Reviews the keys and the types at `place`, and gives the controller's annotations there, with their paths.
/// `strict` makes the remarks findings. In a patch, null removes a key.
fn spelling(review: &mut Review, place: &str, strict: bool, is_patch: bool) -> Vec<(Annotation, String)> {
    let (names, mut known) = (&review.inventory.settings.names, Vec::new());
    for (key, value) in review.object.at(place).as_object().into_iter().flatten() {
        let path = format!("{place}/{key}");
        if let Some(annotation) = Annotation::ALL.iter().find(|it| names.of(**it) == key) {
            let flaw = match value {
                Value::String(_) => None,
                Value::Null if is_patch => continue,
                Value::Null => Some("has no value".into()),
                Value::Array(_) | Value::Object(_) => {
                    Some("must be one string, with commas between its entries, or the API server refuses it".into())
                }
                _ => Some(format!(
                    "an unquoted {value} is not a string, and the API server refuses it; write \"{value}\""
                )),
            };
            if let Some(flaw) = flaw {
                review.add(strict, path.clone(), format!("{key}: {flaw}"));
            }
            known.push((*annotation, path));
        } else if let Some(renamed) = Annotation::ALL.iter().find(|it| it.default_name() == key) {
            let message =
                format!("{key}: has no effect, since --{} renames it to {}", renamed.flag(), names.of(*renamed));
            review.add(false, path, message);
        } else if let Some(hint) = misspelt(key, names) {
            review.add(strict, path, format!("{}: unknown annotation{hint}", quote(key)));
        }
    }
    known
}

/// If a key that is none of ours was meant to be one: what to add to the message.
fn misspelt(key: &str, names: &AnnotationNames) -> Option<String> {
    // No real key is longer, and the distance costs its length.
    if key.len() > 320 || WRITTEN.contains(&key) {
        return None;
    }
    let key = key.trim().to_lowercase();
    let (prefix, word) = key.rsplit_once('/').unwrap_or(("", &key));
    let is_stakaters = key.contains(DOMAIN) || (prefix.contains("stakater") && prefix.contains("reload"));
    let is_ours = is_stakaters || matches!(prefix, "reloader" | "stakater.com");
    let candidates = Annotation::ALL.iter().map(|annotation| names.of(*annotation)).filter_map(|name| {
        let slack = (name.len() / 6).min(3);
        if !is_ours && name.len().abs_diff(key.len()) > slack {
            return None;
        }
        let distance = strsim::osa_distance(&key, &name.to_lowercase());
        let same_word = is_ours && name.rsplit('/').next() == Some(word);
        let is_close = distance <= slack || same_word || (is_stakaters && distance <= name.len() / 4);
        is_close.then_some((distance > slack, !same_word, distance, name))
    });
    match candidates.min() {
        Some((.., name)) => Some(format!("; did you mean {name}?")),
        None => is_stakaters.then(String::new),
    }
}
