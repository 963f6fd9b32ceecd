//! Reloads by evicting the pods one at a time: the `restart` strategy, and `--on-revert=restart`.

use super::phase::{Clock, Eviction, Phase, Trial};
use super::state::Reload;
use super::step::{Closed, Intent, Landed, Step};
use crate::engine::drift::Drift;
use crate::engine::message::{Call, Failure, Fault, Outcome};
use crate::engine::notice::Reason;
use crate::engine::outbox::Outbox;
use crate::engine::restart;
use crate::engine::scheduler::Barrier;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::pod::Pod;
use crate::model::record::{Restart, Wait};
use crate::model::settings::OnRevert;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// List the pods, to see whether a removed stamp left stale ones.
    CheckRevert,
    /// List the pods, to learn the server's time for a cutoff.
    Begin,
    /// List the pods, to choose the next.
    Choose,
    Evict(Pod),
}

/// Whether someone has removed our newest stamp while pods from before it may be left.
pub(super) fn check_revert(view: View, drift: &Drift, reload: &Reload) -> Option<Step<Work>> {
    let version: u64 = view.workload.template_version().parse().ok()?;
    let is_reverted = version > reload.stamped?.version && view.workload.stamp_count() < drift.count;
    is_reverted.then(|| Step::chore(Work::CheckRevert))
}

pub(super) fn begin(view: View) -> Step<Work> {
    Step::starting_reload(Work::Begin)
        .behind_if(!view.policy.pause.is_zero(), Wait::Pause)
        .behind_if(view.workload.has_pods(), Wait::Budget)
}

/// The next step of a restart that is under way.
pub(super) fn next(view: View, reload: &Reload) -> Option<Step<Work>> {
    let Phase::Evicting(_, eviction) = &reload.phase else { return None };
    let not_before = if eviction.next.is_none() && eviction.look_at > view.now {
        Some(match &eviction.blocked_by {
            Some(cause) => Closed::new(Wait::DisruptionBudget, Some(eviction.look_at)).because(cause),
            None => Closed::new(Wait::Restarting, Some(eviction.look_at)),
        })
    } else {
        (reload.barrier != Barrier::Passed).then(|| Closed::new(Wait::Restarting, None))
    };
    let step = Step::moving_pods(eviction.next.clone().map_or(Work::Choose, Work::Evict));
    Some(step.behind_if(eviction.clock != Clock::Off, Wait::Budget).not_before(not_before))
}

/// A restart that may go on runs its clock.
pub(super) fn go_on(eviction: &mut Eviction, now: Time) {
    if eviction.clock == Clock::Stopped {
        eviction.clock = Clock::Running(now);
    }
}

/// After any wait the next pod is chosen afresh. A long wait gives up the slot, too.
pub(super) fn interrupt(eviction: &mut Eviction, gate: Option<Wait>) {
    eviction.next = None;
    let is_long = matches!(gate, Some(Wait::Hold | Wait::Pause | Wait::Window | Wait::Throttled | Wait::Halted));
    if is_long && eviction.clock != Clock::Off {
        eviction.clock = Clock::Stopped;
    }
}

pub(super) fn call(view: View, work: &Work) -> Call {
    match work {
        Work::Evict(pod) => Call::Evict(view.ns.name.clone(), pod.clone()),
        _ => Call::ListPods(view.workload.identity(), view.workload.selector.clone().unwrap_or_default()),
    }
}

pub(super) fn landed(
    view: View,
    reload: &mut Reload,
    work: &Work,
    intent: &Intent,
    outcome: &Outcome,
    out: &mut Outbox,
) -> Landed {
    match (work, outcome) {
        (_, Outcome::Failed(failure)) => return failed(view, reload, work, failure, out),
        (Work::Begin, Outcome::Pods(pods, at)) => {
            let clock = Clock::Running(reload.phase.moving_since().unwrap_or(view.now));
            start(view, reload, intent, pods, at.next_second(), clock);
        }
        (Work::CheckRevert, Outcome::Pods(pods, _)) => reverted(view, reload, intent, pods, out),
        (Work::Begin | Work::CheckRevert, _) => return Landed::Later(None),
        (Work::Choose | Work::Evict(_), outcome) => advance(view, &mut reload.phase, outcome),
    }
    Landed::Done
}

/// Starts a restart, or moves the cutoff of the one under way.
fn start(view: View, reload: &mut Reload, intent: &Intent, pods: &[Pod], cutoff: Time, clock: Clock) {
    let restart = match &reload.phase {
        Phase::Evicting(_, earlier) => Restart { cutoff: cutoff.max(earlier.restart.cutoff), ..earlier.restart },
        _ => {
            Restart { cutoff, pods: pods.iter().filter(|pod| pod.is_staying()).count().try_into().unwrap_or(u32::MAX) }
        }
    };
    let trial = reload.phase.joined(Trial { generation: view.workload.generation, ..intent.trial.clone() });
    reload.phase = Phase::Evicting(trial, Eviction::new(restart, clock, view.now));
    // Without the cutoff in the ledger, a crash would replace fresh pods again, or miss a change back to the old data.
    reload.barrier = Barrier::Raised;
}

fn advance(view: View, phase: &mut Phase, outcome: &Outcome) {
    let Phase::Evicting(trial, eviction) = phase else { return };
    let step = match outcome {
        Outcome::Pods(pods, at) => restart::next_step(view.workload, eviction.restart, pods, *at),
        Outcome::Written { .. } => return eviction.evicted(view.now),
        Outcome::Blocked(cause) => return eviction.wait(Some(cause.clone()), view.now),
        _ => restart::Step::Wait,
    };
    match (step, eviction.clock) {
        (restart::Step::Evict(pod), _) => eviction.next = Some(pod.clone()),
        (restart::Step::Done { .. }, Clock::Off) => *phase = Phase::Idle,
        // The last pod must prove itself too, and the workload's status may lag behind it.
        (restart::Step::Done { whole: true }, Clock::Running(since)) => *phase = Phase::Rolling(trial.clone(), since),
        _ => eviction.wait(None, view.now),
    }
}

fn reverted(view: View, reload: &mut Reload, intent: &Intent, pods: &[Pod], out: &mut Outbox) {
    let Some(stamped) = reload.stamped.take() else { return };
    let stale = pods.iter().filter(|pod| pod.is_stale(stamped.cutoff)).count();
    if stale == 0 {
        return;
    }
    let next = match view.settings.on_revert {
        OnRevert::Warn => "the stamp is not put back",
        OnRevert::Restart => {
            let clock = reload.phase.moving_since().map_or(Clock::Stopped, Clock::Running);
            start(view, reload, intent, pods, stamped.cutoff, clock);
            "they are now evicted one at a time"
        }
    };
    let message = format!("Someone removed the stamp while {stale} of its pods still had the old data; {next}");
    out.tell(view.workload, Reason::Reverted, message);
}

/// Without the right to list pods there is a way round. Any other failure is tried again.
fn failed(view: View, reload: &mut Reload, work: &Work, failure: &Failure, out: &mut Outbox) -> Landed {
    let cause = &failure.message;
    match (work, failure.fault) {
        (Work::Begin, Fault::Forbidden) => {
            reload.attempt.cannot_evict = true;
            out.tell(
                view.workload,
                Reason::RestartUnavailable,
                format!("It is stamped in place of a restart: {cause}"),
            );
        }
        (Work::CheckRevert, Fault::Forbidden | Fault::Refused) => {
            reload.stamped = None;
            let message = format!(
                "Someone removed the stamp before its rollout was seen to end, so pods may still have the old data; \
                 the stamp is not put back ({cause})"
            );
            out.tell(view.workload, Reason::Reverted, message);
        }
        _ => return Landed::Failed,
    }
    Landed::Done
}
