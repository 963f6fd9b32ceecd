//! Reloads a CronJob by running it once, within its `concurrencyPolicy`.

use super::phase::Phase;
use super::step::{Intent, Landed, Step};
use crate::engine::drift::Editor;
use crate::engine::message::{Call, Outcome};
use crate::engine::notice::{Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::job::{Concurrency, JobRef};
use crate::model::record::Wait;
use crate::model::stamp::Stamp;

/// A Job's name goes into a label of its pods.
const MAX_JOB_NAME: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// The CronJob's `status.active` lists only the Jobs that the schedule started.
    ListJobs,
    Delete(JobRef),
    Run,
}

/// Drops the reload of a suspended CronJob. Its next run reads the new data.
pub(super) fn skip_if_suspended(view: View, drift: &mut Editor, out: &mut Outbox) {
    if view.policy.skips_run(view.workload, view.settings) && drift.is_due() && !view.settings.webhook {
        let sources = name_sources(drift.due_sources());
        out.tell(view.workload, Reason::Remark, format!("It is suspended, so it is not run for {sources}"));
        drift.settle_all();
    }
}

pub(super) fn next(view: View, phase: &Phase) -> Step<Work> {
    let work = match phase {
        _ if view.workload.concurrency == Concurrency::Allow => Work::Run,
        Phase::Clearing(jobs) => jobs.last().cloned().map_or(Work::Run, Work::Delete),
        _ => Work::ListJobs,
    };
    Step::starting_reload(work).behind_if(!view.policy.pause.is_zero(), Wait::Pause)
}

pub(super) fn call(view: View, work: &Work, intent: &Intent) -> Call {
    match work {
        Work::ListJobs => Call::ListJobs(view.workload.identity()),
        Work::Delete(job) => Call::DeleteJob(view.ns.name.clone(), job.clone()),
        Work::Run => Call::RunJob(view.workload.identity(), job_name(view, &intent.stamp)),
    }
}

pub(super) fn landed(view: View, phase: &mut Phase, work: &Work, intent: &Intent, outcome: &Outcome) -> Landed {
    // Unless this call brings the run nearer, the Jobs are listed afresh.
    let earlier = std::mem::take(phase);
    match (work, outcome, earlier) {
        (_, Outcome::Failed(_), _) => Landed::Failed,
        (Work::ListJobs, Outcome::Jobs(jobs), _) => {
            let own = job_name(view, &intent.stamp);
            let others: Vec<JobRef> = jobs.iter().filter(|job| *job.name != own).cloned().collect();
            if let (Some(other), Concurrency::Forbid) = (others.first(), view.workload.concurrency) {
                return Landed::Later(Some(format!(
                    "Job {} to finish, since its concurrencyPolicy is Forbid",
                    other.name
                )));
            }
            *phase = Phase::Clearing(others);
            Landed::Partly
        }
        (Work::Delete(_), Outcome::Written { .. } | Outcome::Gone, Phase::Clearing(mut jobs)) => {
            jobs.pop();
            *phase = Phase::Clearing(jobs);
            Landed::Partly
        }
        (Work::Run, Outcome::Written { .. }, _) => Landed::Done,
        (_, Outcome::Blocked(cause), _) => Landed::Later(Some(cause.clone())),
        _ => Landed::Later(None),
    }
}

/// The same reload gives the same name, so that AlreadyExists is its receipt.
fn job_name(view: View, stamp: &Stamp) -> String {
    let stamp = stamp.to_string();
    let suffix = format!("-reload-{}", stamp.get(16..24).unwrap_or_default());
    let stem: String = view.workload.key.name.chars().take(MAX_JOB_NAME - suffix.len()).collect();
    format!("{}{suffix}", stem.trim_end_matches(['.', '-']))
}
