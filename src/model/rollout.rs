//! How far a workload's rollout has come, judged as `kubectl rollout status` does.

use serde_json::Value;

use super::family::{Family, StatusForm};
use super::json::{condition, number, text};

/// A workload's status. Nothing is true until its controller has seen the newest spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rollout {
    /// Every pod is of the newest template, and available.
    pub complete: bool,
    /// Its controller has given up.
    pub failed: bool,
    /// No pod of an older template is left, whether or not the new ones work.
    pub uniform: bool,
    /// As many pods are available as are wanted, whatever their template.
    pub available: bool,
    /// There is no end to wait for: it reports no progress, or waits for a person.
    pub unjudged: bool,
}

impl Rollout {
    /// Judges a Deployment.
    pub fn of_deployment(object: &Value) -> Self {
        Self::of(Family::Deployment, object)
    }

    /// Judges a workload of any kind.
    pub fn of(family: Family, object: &Value) -> Self {
        let status = &object["status"];
        let generation = number(&object["metadata"]["generation"]).unwrap_or(0);
        let observed = number(&status["observedGeneration"]);
        let wanted = number(&object["spec"]["replicas"]).unwrap_or(1);
        let count = |field| number(&status[field]).unwrap_or(0);
        let gave_up = condition(status, "Progressing")["reason"] == "ProgressDeadlineExceeded";
        let by_counts = |wanted, total, updated, available| Self {
            complete: updated >= wanted && total <= updated && available >= updated,
            failed: gave_up,
            uniform: total <= updated,
            available: available >= wanted,
            unjudged: false,
        };
        let replicated = |available| by_counts(wanted, count("replicas"), count("updatedReplicas"), count(available));

        let judged = match family.capabilities().status {
            StatusForm::None => return Self { unjudged: true, ..Self::default() },
            StatusForm::Unknown if observed.is_none() => return Self { unjudged: true, ..Self::default() },
            _ if observed.is_none_or(|observed| observed < generation) => return Self::default(),
            StatusForm::Replicas => replicated("availableReplicas"),
            StatusForm::Nodes => {
                let wanted = count("desiredNumberScheduled");
                by_counts(
                    wanted,
                    count("currentNumberScheduled"),
                    count("updatedNumberScheduled"),
                    count("numberAvailable"),
                )
            }
            StatusForm::Ordinals => {
                let partition = number(&object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]).unwrap_or(0);
                let counted = replicated("readyReplicas");
                Self {
                    complete: counted.available && count("updatedReplicas") >= wanted.saturating_sub(partition),
                    ..counted
                }
            }
            StatusForm::Phase => {
                let phase = text(&status["phase"]);
                let (complete, failed, unjudged) = (phase == "Healthy", phase == "Degraded", phase == "Paused");
                Self { complete, failed, unjudged, ..replicated("availableReplicas") }
            }
            StatusForm::Unknown if status["replicas"].is_number() => {
                // An absent count is either zero or not kept. With all pods ready, only the revisions tell which.
                let revised = status["updateRevision"] != status["currentRevision"];
                let updated = number(&status["updatedReplicas"]).unwrap_or(if revised { 0 } else { count("replicas") });
                by_counts(wanted, count("replicas"), updated, count("readyReplicas").max(count("availableReplicas")))
            }
            StatusForm::Unknown => {
                match ["Ready", "Available"].map(|name| condition(status, name)).iter().find(|it| it.is_object()) {
                    Some(ready) => Self {
                        complete: ready["status"] == "True",
                        available: ready["status"] == "True",
                        ..Self::default()
                    },
                    None => Self { unjudged: true, ..Self::default() },
                }
            }
        };
        Self { complete: judged.complete && !judged.failed, ..judged }
    }
}
