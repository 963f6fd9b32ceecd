//! Reloads by one patch: a stamp on the pod template, with a Deployment's pause, or a Rollout's `spec.restartAt`.

use super::phase::Trial;
use super::state::Reload;
use super::step::{Closed, Intent, Step};
use crate::engine::drift::Drift;
use crate::engine::message::Call;
use crate::engine::notice::Reason;
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::edit::{Edit, Pause, Trigger};
use crate::model::policy::{Method, Window};
use crate::model::record::{Stamped, Wait};
use crate::model::workload::Update;
use crate::model::{Annotation, Time, WorkloadKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Work {
    /// Whether it makes the pods start again, and does not only change the pause.
    pub reloads: bool,
    pause: Pause,
}

const END_PAUSE: Work = Work { reloads: false, pause: Pause::End };

fn manages_pause(view: View) -> bool {
    view.workload.has_pause_mark() && !view.settings.dry_run && !view.settings.webhook
}

/// When a pause that we or Stakater set is to end. It is read from the object alone, so that it outlives a crash.
pub(super) fn resume_at(view: View) -> Option<Time> {
    if !view.workload.paused || !manages_pause(view) {
        return None;
    }
    let paused_at = Time::parse(view.workload.annotation(Annotation::PausedAt)?);
    Some(paused_at.map_or(view.now, |at| at + view.policy.pause))
}

/// Left in place after someone has resumed, the mark would make us end the next pause that a person sets.
pub(super) fn clear_pause_mark(view: View) -> Option<Step<Work>> {
    (manages_pause(view) && !view.workload.paused).then(|| Step::chore(END_PAUSE))
}

/// Ends a pause whose time is up. The same patch stamps what has changed meanwhile.
pub(super) fn resume(view: View, is_due: bool, method: Method) -> Option<Step<Work>> {
    if resume_at(view)? > view.now {
        return None;
    }
    let step = Step::moving_pods(Work { reloads: is_due && method == Method::Stamp, pause: Pause::End });
    Some(step.behind_if(is_due, Wait::Syncing).behind_if(view.workload.would_roll(), Wait::Budget))
}

pub(super) fn await_resume(view: View) -> Option<Step<Work>> {
    let closed = Closed::new(Wait::Pause, Some(resume_at(view)?));
    Some(Step::chore(END_PAUSE).behind(Wait::Hold).not_before(Some(closed)))
}

pub(super) fn begin(view: View) -> Step<Work> {
    let (workload, period) = (view.workload, view.policy.pause);
    let can_pause = workload.family.capabilities().pauses && !view.settings.dry_run;
    // A pause that would end outside the window would block the owner's own deploys until the next one.
    let ends_in_window = match &view.policy.window {
        Window::During(schedule) => schedule.is_open(view.now + period),
        Window::Always | Window::Unreadable => true,
    };
    if !period.is_zero() && can_pause && !workload.paused && ends_in_window {
        return Step::starting_reload(Work { reloads: true, pause: Pause::Begin });
    }

    // Where the object is not paused, the pause period is spent waiting.
    let waits_out_pause = !(period.is_zero() || (can_pause && workload.paused));
    Step::starting_reload(Work { reloads: true, pause: Pause::Keep })
        .behind_if(waits_out_pause, Wait::Pause)
        .behind_if(workload.would_roll() && !workload.paused, Wait::Budget)
}

pub(super) fn begin_restart_at(view: View) -> Step<Work> {
    Step::starting_reload(Work { reloads: true, pause: Pause::Keep })
        .behind_if(!view.policy.pause.is_zero(), Wait::Pause)
        .behind_if(view.workload.has_pods(), Wait::Budget)
}

pub(super) fn call(view: View, drift: &Drift, work: Work, intent: &Intent) -> Call {
    let trigger = work.reloads.then(|| match intent.method {
        Method::RestartAt => Trigger::RestartAt(intent.stamp),
        _ => Trigger::Stamp(intent.stamp, intent.sources()),
    });
    // A stamp goes to the object that holds the template.
    let holder = match (&trigger, &view.workload.lender, view.settings.deployment_kind()) {
        (Some(Trigger::Stamp(..)), Some(lender), Some(kind)) => {
            WorkloadKey { namespace: view.ns.name.clone(), kind, name: lender.name.clone() }
        }
        _ => view.workload.key.clone(),
    };
    let edit = Edit::new(view.workload, trigger, work.pause, view.now);
    Call::Patch(holder, edit.keeping(drift.edges.iter().map(|edge| &edge.source)))
}

/// The patch has worked. `stamped` says which version it gave, and when.
pub(super) fn written(
    view: View,
    reload: &mut Reload,
    work: Work,
    intent: &Intent,
    stamped: Stamped,
    out: &mut Outbox,
) {
    let workload = view.workload;
    let resumed = work.pause == Pause::End && intent.was_paused;
    if resumed {
        out.tell(workload, Reason::Resumed, "Resumed at the end of its pause period");
    }
    let stamps = work.reloads && intent.method == Method::Stamp;
    if stamps {
        reload.stamped = Some(stamped);
        if let Some(message) = why_pods_stay(workload.update) {
            out.tell(workload, Reason::PodsNotReplaced, message);
        }
    }

    // A rollout that is under way keeps its start, so that no slot is held past the timeout.
    let trial = Trial { generation: workload.generation, ..intent.trial.clone() };
    let since = reload.phase.moving_since().unwrap_or(view.now);
    if stamps && workload.update == Update::All {
        reload.phase.roll(trial, since);
    } else if work.reloads || resumed {
        reload.phase.roll_beside_restart(trial, since);
    }
}

fn why_pods_stay(update: Update) -> Option<&'static str> {
    match update {
        Update::All => None,
        Update::OnDelete => {
            Some("Its update strategy is OnDelete, so its pods keep the old data until they are deleted")
        }
        Update::Partition => {
            Some("It is partitioned, so the pods below the partition keep the old data until they are deleted")
        }
    }
}
