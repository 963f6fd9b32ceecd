//! The sentence that says that a reload has happened.

use super::step::Intent;
use crate::engine::notice::{Reason, Subject, name_sources};
use crate::engine::outbox::Outbox;
use crate::model::policy::Method;
use crate::model::{SourceId, WorkloadRef};

/// Says that a reload happened, or with [`Reason::WouldReload`] that it would have.
pub(super) fn reloaded(intent: &Intent, reason: Reason, out: &mut Outbox) {
    let Some(request) = &intent.request else {
        return reloaded_for(&intent.workload, intent.sources(), intent.method, reason, out);
    };
    let message = format!("{} for {}", verb(reason), request.cause);
    out.notify(Subject::Workload(intent.workload.clone()), reason, message, Vec::new());
}

pub(super) fn reloaded_for(
    workload: &WorkloadRef,
    sources: Vec<SourceId>,
    method: Method,
    reason: Reason,
    out: &mut Outbox,
) {
    let how = match method {
        Method::Stamp => "stamping its pod template",
        Method::Evict => "evicting its pods one at a time",
        Method::RestartAt => "setting spec.restartAt",
        Method::RunJob => "running a Job",
        Method::RecreateJob => "making the Job again",
    };
    let message = format!("{} for a change of {}, by {how}", verb(reason), name_sources(&sources));
    out.notify(Subject::Workload(workload.clone()), reason, message, sources);
}

fn verb(reason: Reason) -> &'static str {
    if reason == Reason::WouldReload { "Would reload" } else { "Reloaded" }
}
