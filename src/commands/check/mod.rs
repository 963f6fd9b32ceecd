//! `check`: annotations that do not do what their author meant.
//!
//! A finding is certain from the object alone, and fails the check. A note depends on what the input may not show,
//! or is no mistake.

mod keys;
mod meaning;
mod stakater;

use serde_json::{Value, json};

use super::Answer;
use super::inventory::{Inventory, Object, WorkloadEntry};
use super::text::{BAD, BOLD, GOOD, Page, WARN, cell, count};
use crate::model::Annotation;

const ANNOTATIONS: &str = "/metadata/annotations";

/// Something to say about one key of one object.
struct Remark {
    is_finding: bool,
    /// The path of the key in the object.
    path: String,
    message: String,
}

/// Gathers the remarks on one object.
struct Review<'a> {
    inventory: &'a Inventory,
    object: &'a Object,
    /// The path of the annotations of its pod template, if it is a workload.
    template: Option<String>,
    remarks: Vec<Remark>,
}

impl<'a> Review<'a> {
    fn new(inventory: &'a Inventory, object: &'a Object) -> Self {
        Self { inventory, object, template: None, remarks: Vec::new() }
    }

    fn of_workload(inventory: &'a Inventory, entry: &'a WorkloadEntry) -> Self {
        let mut review = Self::new(inventory, &entry.object);
        // A CronJob's runs inherit its annotations, and any complaint is the CronJob's.
        if !entry.workload.scheduled {
            review.template =
                Some(format!("{}{ANNOTATIONS}", inventory.settings.kind(entry.workload.key.kind).template));
            keys::workload(&mut review, entry);
            review.problems(&entry.policy.problems);
            meaning::workload(&mut review, entry);
            stakater::workload(&mut review, entry);
        }
        review
    }

    fn name(&self, annotation: Annotation) -> &'a str {
        self.inventory.settings.names.of(annotation)
    }

    /// Where the value in force is written.
    fn path(&self, annotation: Annotation) -> String {
        let name = self.name(annotation);
        let inherited = self.template.as_deref().filter(|_| self.object.at(ANNOTATIONS)[name].is_null());
        format!("{}/{name}", inherited.unwrap_or(ANNOTATIONS))
    }

    fn add(&mut self, is_finding: bool, path: String, message: String) {
        self.remarks.push(Remark { is_finding, path, message });
    }

    fn finding(&mut self, annotation: Annotation, message: &str) {
        self.add(true, self.path(annotation), format!("{}: {message}", self.name(annotation)));
    }

    fn note(&mut self, annotation: Annotation, message: &str) {
        self.add(false, self.path(annotation), format!("{}: {message}", self.name(annotation)));
    }

    /// What the controller itself would warn about.
    fn problems(&mut self, problems: &[crate::model::Problem]) {
        for problem in problems {
            self.add(true, self.path(problem.annotation), problem.message.clone());
        }
    }
}

/// The findings and the notes on one workload.
pub fn of_workload(inventory: &Inventory, entry: &WorkloadEntry) -> (Vec<String>, Vec<String>) {
    let (mut findings, mut notes) = (Vec::new(), Vec::new());
    for remark in Review::of_workload(inventory, entry).remarks {
        if remark.is_finding { &mut findings } else { &mut notes }.push(remark.message);
    }
    (findings, notes)
}

/// `whole` says whether all of the input could be read.
pub fn answer(inventory: &Inventory, whole: bool) -> Answer {
    let blanket = keys::blanket(inventory);
    let mut reviews: Vec<Review> = inventory.workloads.iter().map(|it| Review::of_workload(inventory, it)).collect();
    for source in &inventory.sources {
        let mut review = Review::new(inventory, &source.object);
        keys::other(&mut review, true, &blanket);
        review.problems(&source.problems);
        reviews.push(review);
    }
    for object in &inventory.others {
        let mut review = Review::new(inventory, object);
        keys::other(&mut review, false, &blanket);
        reviews.push(review);
    }

    let mut all: Vec<(&Object, &Remark)> = Vec::new();
    for review in &reviews {
        all.extend(review.remarks.iter().map(|remark| (review.object, remark)));
    }
    // Findings come last, where they are seen at the end of a long log.
    all.sort_by_cached_key(|(object, remark)| {
        let place = object.place.as_ref().map(|place| (&*place.file, place.line(&remark.path)));
        (remark.is_finding, place, object.namespace(), object.kind(), object.name())
    });

    let (mut findings, mut notes, mut rows) = (Vec::<Value>::new(), Vec::<Value>::new(), Vec::new());
    for (object, Remark { is_finding, path, message }) in all {
        let place = object.place.as_ref();
        rows.push(vec![
            if *is_finding { (BAD, "error".into()) } else { (WARN, "note".into()) },
            cell(&place.map_or_else(|| object.namespace().into(), |place| place.label(path))),
            cell(&format!("{}/{}", object.kind(), object.name())),
            cell(message),
        ]);
        if *is_finding { &mut findings } else { &mut notes }.push(json!({
            "kind": object.kind(),
            "namespace": object.namespace(),
            "name": object.name(),
            "message": message,
            "file": place.map(|place| &*place.file),
            "line": place.and_then(|place| place.line(path)),
        }));
    }

    let (workloads, sources, failed) = (inventory.workloads.len(), inventory.sources.len(), !findings.is_empty());
    let mut page = Page::default();
    page.table(&["LEVEL", if inventory.live { "NAMESPACE" } else { "WHERE" }, "OBJECT", "MESSAGE"], rows);
    page.gap();
    let summary = format!(
        "Checked {} and {}{}: {}, {}.",
        count(workloads, "workload"),
        count(sources, "source"),
        if whole { "" } else { ", which is not all of the input" },
        count(findings.len(), "mistake"),
        count(notes.len(), "note"),
    );
    page.line(
        if failed {
            BAD
        } else if whole {
            GOOD
        } else {
            BOLD
        },
        &summary,
    );
    let json = json!({"findings": findings, "notes": notes, "checked": {"workloads": workloads, "sources": sources}});
    Answer { json, page, failed }
}
