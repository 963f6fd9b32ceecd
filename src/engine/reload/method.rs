//! Chooses a workload's next step among the ways to reload. This is the only file that lists them all.

use super::phase::{Phase, Trial};
use super::standing::data_of;
use super::state::Reload;
use super::step::{Intent, Landed, Step};
use super::{cronjob, evict, external, job, stamp};
use crate::engine::drift::{Drift, receipt};
use crate::engine::message::{Call, Outcome};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::policy::Method;
use crate::model::record::{Stamped, Wait};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Work {
    Stamp(stamp::Work),
    Evict(evict::Work),
    CronJob(cronjob::Work),
    Job,
    External,
}

/// A workload's call in flight.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(super) work: Work,
    pub intent: Intent,
}

/// The most urgent step, if anything is to be done.
pub(super) fn next(view: View, drift: &Drift, reload: &Reload) -> Option<Step<Work>> {
    let is_due = drift.is_due() && !view.settings.webhook;
    let method = reload.method(view);
    let stamp = |step: Step<_>| step.map(Work::Stamp);
    let evict = |step: Step<_>| step.map(Work::Evict);

    // What others have done to the workload comes first, then a new reload, then the rest of the last one.
    None.or_else(|| stamp::clear_pause_mark(view).map(stamp))
        .or_else(|| evict::check_revert(view, drift, reload).map(evict))
        .or_else(|| stamp::resume(view, is_due, method).map(stamp))
        .or_else(|| is_due.then(|| begin(view, reload, method)))
        .or_else(|| stamp::await_resume(view).map(stamp))
        .or_else(|| evict::next(view, reload).map(evict))
        .or_else(|| Some(external::next(view, reload)?.map(|()| Work::External)))
}

fn begin(view: View, reload: &Reload, method: Method) -> Step<Work> {
    let step = match method {
        Method::Stamp => stamp::begin(view).map(Work::Stamp),
        Method::RestartAt => stamp::begin_restart_at(view).map(Work::Stamp),
        Method::Evict => evict::begin(view).map(Work::Evict),
        Method::RunJob => cronjob::next(view, &reload.phase).map(Work::CronJob),
        Method::RecreateJob => job::begin(view).map(|()| Work::Job),
    };
    // Changes that join a pause share its one rollout.
    step.behind_if(stamp::resume_at(view).is_none(), Wait::Throttled)
}

/// Tells a reload that has several steps whether it goes on now. `gate` is what the next step waits for.
pub(super) fn steer(view: View, phase: &mut Phase, work: Option<&Work>, gate: Option<Wait>) {
    match (&mut *phase, work, gate) {
        (Phase::Evicting(_, eviction), Some(Work::Evict(evict::Work::Choose | evict::Work::Evict(_))), None) => {
            evict::go_on(eviction, view.now)
        }
        (Phase::Evicting(_, eviction), ..) => evict::interrupt(eviction, gate),
        (Phase::Clearing(_), Some(Work::CronJob(_)), None) => {}
        (Phase::Clearing(_), ..) => *phase = Phase::Idle,
        _ => {}
    }
}

impl Plan {
    pub(super) fn new(view: View, drift: &Drift, reload: &Reload, step: Step<Work>) -> Self {
        let (workload, status) = (view.workload, view.workload.rollout);
        let is_for_change = match &step.work {
            Work::Stamp(work) => work.reloads,
            Work::Evict(work) => *work == evict::Work::Begin,
            Work::CronJob(_) | Work::Job => true,
            Work::External => false,
        };
        let edges: Vec<_> = if is_for_change { drift.due().cloned().collect() } else { Vec::new() };
        let trial = Trial {
            // A paused Deployment is never complete, whatever its health.
            healthy: status.complete || (workload.paused && status.available),
            generation: workload.generation,
            data: data_of(view, edges.iter().map(|edge| &edge.source)),
        };
        let intent = Intent {
            workload: workload.identity(),
            method: reload.method(view),
            edges,
            request: if step.work == Work::External { reload.requests.first().cloned() } else { None },
            stamp: receipt::next_stamp(view, drift),
            trial,
            counts_as_flap: step.is_behind(Wait::Throttled),
            was_paused: workload.paused,
        };
        Self { work: step.work, intent }
    }

    pub(super) fn call(&self, view: View, drift: &Drift) -> Call {
        match &self.work {
            Work::Stamp(work) => stamp::call(view, drift, *work, &self.intent),
            Work::Evict(work) => evict::call(view, work),
            Work::CronJob(work) => cronjob::call(view, work, &self.intent),
            Work::Job => Call::RecreateJob(view.workload.identity()),
            Work::External => {
                Call::Admit(view.workload.key.clone(), self.intent.request.as_ref().map_or(0, |it| it.id))
            }
        }
    }

    /// Whether the workload in the call's answer is exactly that write. A read may hide any number of others.
    pub fn answers_with_its_write(&self) -> bool {
        self.work != Work::External
    }

    /// Whether this answer says that the reload has happened.
    pub(super) fn has_reloaded(&self, outcome: &Outcome) -> bool {
        let worked = match &self.work {
            Work::Evict(_) => matches!(outcome, Outcome::Pods(..)),
            Work::CronJob(cronjob::Work::ListJobs | cronjob::Work::Delete(_)) => false,
            _ => matches!(outcome, Outcome::Written { .. }),
        };
        worked && self.intent.is_reload()
    }

    /// Moves the phase on by the call's answer. `version` is that of the workload in it, or 0.
    pub(super) fn landed(
        &self,
        view: View,
        reload: &mut Reload,
        outcome: &Outcome,
        version: u64,
        out: &mut Outbox,
    ) -> Landed {
        match (&self.work, outcome) {
            (Work::Evict(work), _) => evict::landed(view, reload, work, &self.intent, outcome, out),
            (Work::CronJob(work), _) => cronjob::landed(view, &mut reload.phase, work, &self.intent, outcome),
            (Work::External, _) => external::landed(view, reload, &self.intent, outcome),
            (Work::Stamp(work), Outcome::Written { at, .. }) => {
                stamp::written(view, reload, *work, &self.intent, Stamped { version, cutoff: at.next_second() }, out);
                Landed::Done
            }
            (Work::Job, Outcome::JobRead(..) | Outcome::Written { .. }) => Landed::Partly,
            (_, Outcome::Failed(_)) => Landed::Failed,
            // A 404 is left for the watch to confirm: a server that is still starting gives false ones.
            _ => Landed::Later(None),
        }
    }
}
