//! The sentence that says that a reload has begun, and for what.

use super::step::{Cause, Intent};
use crate::engine::drift::Drift;
use crate::engine::notice::{Details, Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::model::policy::Method;
use crate::model::{SourceId, WorkloadRef};

/// The most sources whose keys are named.
const MAX_DETAILED: usize = 3;

pub(super) fn cause(drift: &Drift, sources: Vec<SourceId>) -> Cause {
    let keys_of = |source| drift.change(source)?.keys.as_deref().filter(|keys| !keys.is_empty());
    let clauses: Vec<String> = match &sources[..] {
        [only] => keys_of(only).map(ToString::to_string).into_iter().collect(),
        several => {
            let clause = |source| Some(format!("in {source}, {}", keys_of(source)?));
            several.iter().filter_map(clause).take(MAX_DETAILED).collect()
        }
    };
    Cause { written: (!clauses.is_empty()).then(|| clauses.join("; ")), sources }
}

/// Says that a reload has begun, or with [`Reason::WouldReload`] that it would have.
pub(super) fn reloaded(intent: &Intent, reason: Reason, out: &mut Outbox) {
    match (&intent.request, &intent.cause) {
        (Some(request), _) => {
            let message = format!("{} for {}", verb(reason), request.cause);
            out.report(intent.workload.clone(), reason, message, Vec::new(), Details::default());
        }
        (None, Some(cause)) => reloaded_for(&intent.workload, cause.clone(), intent.method, reason, out),
        (None, None) => {}
    }
}

pub(super) fn reloaded_for(workload: &WorkloadRef, cause: Cause, method: Method, reason: Reason, out: &mut Outbox) {
    let how = match method {
        Method::Stamp => "stamping its pod template",
        Method::Evict => "evicting its pods one at a time",
        Method::RestartAt => "setting spec.restartAt",
        Method::RunJob => "running a Job",
        Method::RecreateJob => "making the Job again",
    };
    let Cause { sources, written } = cause;
    let keys = written.as_ref().map(|written| format!(" ({written})")).unwrap_or_default();
    let message = format!("{} for a change of {}, by {how}{keys}", verb(reason), name_sources(&sources));
    out.report(workload.clone(), reason, message, sources, Details { written, ..Details::default() });
}

fn verb(reason: Reason) -> &'static str {
    if reason == Reason::WouldReload { "Would reload" } else { "Reloaded" }
}
