//! What a reload would do to one workload, and what it would wait for.

use serde_json::{Value, json};

use super::inventory::WorkloadEntry;
use super::text::duration;
use crate::model::edit::stamp_form;
use crate::model::policy::{Method, Window};
use crate::model::settings::StampForm;
use crate::model::workload::Update;
use crate::model::{Annotation, Family, Settings, Time, stamp};

/// One reload, foreseen.
pub struct Reload {
    /// `rollout`, `restart`, `run-job`, `recreate-job` or `webhook`.
    pub strategy: &'static str,
    pub how: String,
    /// How many pods it replaces or starts, if that is known.
    pub pods: Option<u32>,
    /// What would keep it back now: a word, and a sentence.
    pub waits: Vec<(&'static str, String)>,
    /// What else an operator should know.
    pub notes: Vec<String>,
}

impl Reload {
    pub fn of(entry: &WorkloadEntry, settings: &Settings, now: Time) -> Self {
        if settings.webhook {
            let how = "--webhook-url is called, and the workload is left alone".into();
            return Self { strategy: "webhook", how, pods: Some(0), waits: Vec::new(), notes: Vec::new() };
        }
        let (strategy, how) = match entry.policy.method {
            Method::Stamp => {
                let stamp = match stamp_form(&entry.workload, settings) {
                    StampForm::EnvVars => "a STAKATER_* variable".into(),
                    StampForm::Annotations => format!("the annotation {}", stamp::ANNOTATION),
                };
                let lender = entry.workload.lender.as_ref().map(|lender| format!(" of Deployment {}", lender.name));
                ("rollout", format!("{stamp} is stamped on the pod template{}", lender.unwrap_or_default()))
            }
            Method::Evict => ("restart", "the pods are evicted one at a time, within any PodDisruptionBudget".into()),
            Method::RestartAt => ("restart", "spec.restartAt is set, and Argo Rollouts replaces the pods".into()),
            Method::RunJob => ("run-job", "one Job is made from its template".into()),
            Method::RecreateJob => ("recreate-job", "the Job is deleted and made again".into()),
        };
        Self { strategy, how, pods: pods(entry), waits: waits(entry, settings, now), notes: notes(entry, settings) }
    }

    pub fn waits_json(&self) -> Value {
        self.waits.iter().map(|(reason, message)| json!({"reason": reason, "message": message})).collect()
    }
}

fn pods(entry: &WorkloadEntry) -> Option<u32> {
    let WorkloadEntry { object, workload, policy, .. } = entry;
    let number = |pointer: &str| object.at(pointer).as_u64().and_then(|count| u32::try_from(count).ok());
    // What is left out has a default. What cannot be read, such as `${REPLICAS}`, is unknown.
    let number_or = |pointer: &str, default| if object.at(pointer).is_null() { Some(default) } else { number(pointer) };
    let job = |spec: &str| {
        let parallel = number_or(&format!("{spec}/parallelism"), 1)?;
        Some(parallel.min(number_or(&format!("{spec}/completions"), parallel)?))
    };
    let all = match workload.family {
        Family::CronJob => job("/spec/jobTemplate/spec")?,
        Family::Job => job("/spec")?,
        Family::DaemonSet | Family::Custom => workload.replicas?,
        _ if !entry.is_patch => workload.replicas.or_else(|| number_or("/spec/replicas", 1))?,
        _ => workload.replicas?,
    };
    match workload.update {
        Update::OnDelete if policy.method == Method::Stamp => Some(0),
        Update::Partition if policy.method == Method::Stamp => {
            number("/spec/updateStrategy/rollingUpdate/partition").map(|partition| all.saturating_sub(partition))
        }
        _ => Some(all),
    }
}

fn waits(entry: &WorkloadEntry, settings: &Settings, now: Time) -> Vec<(&'static str, String)> {
    let (policy, workload, mut waits) = (&entry.policy, &entry.workload, Vec::new());
    if policy.hold {
        waits.push(("hold", format!("{} keeps reloads back until it is removed", settings.names.of(Annotation::Hold))));
    }
    match &policy.window {
        Window::During(schedule) if !schedule.is_open(now) => {
            let until = schedule.opens_at(now).map(|at| format!(" until {at}")).unwrap_or_default();
            waits.push(("window", format!("the window {schedule} is closed{until}")));
        }
        Window::Unreadable => {
            let name = settings.names.of(Annotation::Window);
            waits.push(("window", format!("{name} cannot be read, and reloads wait until it is mended")));
        }
        _ => {}
    }
    if !policy.pause.is_zero() {
        let since = workload.annotation(Annotation::PausedAt).and_then(Time::parse).filter(|_| workload.paused);
        let until = since.map(|since| format!("; this pause ends at {}", since + policy.pause)).unwrap_or_default();
        waits
            .push(("pause", format!("changes are gathered for the pause period of {}{until}", duration(policy.pause))));
    }
    if workload.paused && !workload.has_pause_mark() && policy.method == Method::Stamp {
        waits.push((
            "paused",
            "someone has set spec.paused: it is stamped, but no pod moves until they resume it".into(),
        ));
    }
    waits
}

fn notes(entry: &WorkloadEntry, settings: &Settings) -> Vec<String> {
    let (stamps, runs) = (entry.policy.method == Method::Stamp, entry.policy.method == Method::RunJob);
    let (update, concurrency) = (entry.workload.update, entry.object.at("/spec/concurrencyPolicy"));
    let notes = [
        (stamps && update == Update::OnDelete, "its update strategy is OnDelete: the pods stay until they are deleted"),
        (stamps && update == Update::Partition, "its update is partitioned: the pods below the partition stay"),
        (
            stamps && entry.object.at("/spec/strategy/type") == "Recreate",
            "its strategy is Recreate: every pod stops before a new one starts",
        ),
        (runs && concurrency == "Forbid", "its concurrencyPolicy is Forbid: the run waits for a running Job"),
        (runs && concurrency == "Replace", "its concurrencyPolicy is Replace: a running Job is deleted"),
        (settings.dry_run, "under --dry-run a reload is only logged"),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}
