//! `check`: annotations that do not do what their author meant.

mod keys;
mod meaning;
mod namespace;
pub mod nested;
mod report;
mod review;
mod spelling;
mod stakater;

use self::review::{ANNOTATIONS, Level, Review};
use super::answer::{Answer, Gaps};
use super::inventory::{Inventory, WorkloadEntry};

fn review_workload<'a>(inventory: &'a Inventory, entry: &'a WorkloadEntry) -> Review<'a> {
    let mut review = Review::new(inventory, &entry.object);
    // A CronJob's runs inherit its annotations, and any complaint is the CronJob's.
    if !entry.workload.scheduled {
        review.template = Some(format!("{}{ANNOTATIONS}", inventory.settings.kind(entry.workload.key.kind).template));
        keys::workload(&mut review, entry);
        nested::workload(&mut review, &entry.workload);
        review.problems(&entry.policy.problems);
        meaning::workload(&mut review, entry);
        stakater::workload(&mut review, entry);
    }
    review
}

/// The findings and the notes on one workload.
pub fn of_workload(inventory: &Inventory, entry: &WorkloadEntry) -> (Vec<String>, Vec<String>) {
    let mut findings = Vec::new();
    let mut notes = Vec::new();
    for remark in review_workload(inventory, entry).remarks {
        match remark.level {
            Level::Finding => findings.push(remark.message),
            Level::Note => notes.push(remark.message),
        }
    }
    (findings, notes)
}

pub fn answer(inventory: &Inventory, for_github: bool, gaps: &mut Gaps) -> Answer {
    let blanket = keys::blanket(inventory);
    let mut reviews = Vec::new();
    for entry in &inventory.workloads {
        let mut review = review_workload(inventory, entry);
        meaning::pods(&mut review, entry);
        reviews.push(review);
    }
    for source in &inventory.sources {
        let mut review = Review::new(inventory, &source.object);
        keys::other(&mut review, true, &blanket);
        review.problems(&source.problems);
        reviews.push(review);
    }
    for object in &inventory.others {
        let mut review = Review::new(inventory, object);
        if object.is("Namespace", "v1") {
            namespace::review(&mut review, &blanket);
        } else {
            keys::other(&mut review, false, &blanket);
        }
        reviews.push(review);
    }
    report::answer(inventory, &reviews, for_github, gaps)
}
