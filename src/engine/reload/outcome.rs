//! Whether a rollout has completed, has failed or still runs, as far as its status tells. `look` asks the pods.

use std::time::Duration;

use super::phase::{Phase, Soak};
use super::state::Reload;
use super::trial::{Activity, BETWEEN_LOOKS, Health};
use super::verdict::{self, Suspect};
use crate::engine::outbox::Outbox;
use crate::engine::view::{Shift, Update, View};
use crate::model::extras::{End, Verdict};
use crate::model::family::StatusForm;
use crate::model::policy::Method;
use crate::model::{Time, Workload};

/// How long a rollout that is out of time waits for a list of its pods to say why.
const LAST_LOOK: Duration = Duration::from_secs(5);
/// Gives a StatefulSet's controller time to see its new template.
const FIRST_LOOK_FOR_STUCK_POD: Duration = Duration::from_secs(1);

/// How far a rollout has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Running,
    /// It has completed, or there is no end to wait for.
    Completed,
    /// Completes "the rollout".
    Failed(String),
    /// The workload has been deleted.
    Gone,
}

/// Judges by its status the rollout that began at `since`, and gave the workload this generation.
pub(crate) fn progress(view: View, generation: i64, since: Time) -> Progress {
    let (workload, status) = (view.workload, view.workload.rollout);
    let is_current = workload.generation >= generation;
    let stands_still = workload.paused || !workload.would_roll() || status.unjudged;
    if is_current && (stands_still || status.complete) {
        Progress::Completed
    } else if (is_current && status.failed) || view.now - since >= view.settings.rollout_timeout {
        Progress::Failed(why_over(view))
    } else {
        Progress::Running
    }
}

/// Why a rollout has run out of time. It completes "the rollout".
pub(super) fn why_over(view: View) -> String {
    match (view.workload.rollout.failed, view.workload.family.capabilities().status) {
        (true, StatusForm::Phase) => "failed with the phase Degraded".into(),
        (true, _) => "failed with ProgressDeadlineExceeded".into(),
        (false, _) => format!("did not finish within {}", humantime::format_duration(view.settings.rollout_timeout)),
    }
}

/// When the reload counts as failed, unless it has completed.
pub(super) fn deadline(view: View, phase: &Phase) -> Option<Time> {
    let trial = phase.trial().filter(|trial| !trial.has_failed())?;
    let since = match phase {
        Phase::Soaking(_, soak) => soak.since + view.policy.soak,
        _ => phase.moving_since()?,
    };
    let timeout_at = since + view.settings.rollout_timeout;
    Some(trial.gave_up_at.map_or(timeout_at, |at| at.min(timeout_at)))
}

/// Whether a list of its pods could say more than its status. No pod is new before its controller has acted.
pub(super) fn can_look(view: View, phase: &Phase) -> bool {
    let is_untouched = matches!(phase, Phase::Rolling(..)) && !view.workload.counts.is_observed;
    phase.trial().is_some_and(|trial| !trial.looks.is_forbidden()) && view.workload.selector.is_some() && !is_untouched
}

/// When [`follow`] has something to do, if the status stays as it is.
pub(super) fn wake_at(view: View, phase: &Phase) -> Option<Time> {
    match phase {
        _ if can_look(view, phase) => Some(deadline(view, phase)? + LAST_LOOK),
        Phase::Soaking(_, soak) if soak.until > view.now => Some(soak.until),
        _ => deadline(view, phase),
    }
}

/// Notes what a new version of the workload means to its trial.
pub(super) fn note_update(view: View, reload: &mut Reload, update: &Update) {
    if update.shift == Shift::Replaces && reload.ended().is_some_and(|ended| ended.how == End::NotReplaced) {
        reload.end(End::Written, view.now);
    }
    // While pods are being replaced, losing some is the plan.
    let is_at_rest = reload.phase.moving_since().is_none() && !matches!(reload.phase, Phase::Failed(_));
    let Some(trial) = reload.phase.trial_mut() else { return };
    trial.looks.since_last = trial.looks.since_last.max(Activity::Changed);
    if update.lost_availability && is_at_rest {
        trial.looks.since_last = Activity::LostPod;
        trial.looks.soon(view.now);
    }
    // From here on a crash may be the new template's doing.
    if update.shift != Shift::None && trial.verdict == Verdict::Clean {
        trial.health = Health::Broken;
    }
}

/// Moves the phase on by what the workload's status says.
pub(super) fn follow(view: View, reload: &mut Reload, out: &mut Outbox) {
    let Some(trial) = reload.phase.trial_mut() else { return };
    if view.workload.generation >= trial.generation {
        if view.workload.rollout.failed {
            trial.gave_up_at.get_or_insert(view.now);
        }
        follow_rollout(view, reload);
        follow_soak(view, reload, out);
    }

    // A rollout that is out of time fails once its pods have said why, or cannot.
    let grace = if can_look(view, &reload.phase) { LAST_LOOK } else { Duration::ZERO };
    if deadline(view, &reload.phase).is_some_and(|at| at + grace <= view.now) {
        verdict::fail(view, reload, &why_over(view), Suspect::Data, out);
    }
}

/// An Argo Rollout pauses between its steps, and any other kind that is unjudged has no status to speak of.
pub(super) fn is_paused(workload: &Workload) -> bool {
    workload.paused || (workload.rollout.unjudged && workload.family.capabilities().status == StatusForm::Phase)
}

fn follow_rollout(view: View, reload: &mut Reload) {
    let (workload, status) = (view.workload, view.workload.rollout);
    let is_paused = is_paused(workload);
    let is_up = status.complete || (status.unjudged && !is_paused);
    let replaces_pods = if view.policy.method == Method::Stamp { workload.would_roll() } else { workload.has_pods() };
    let may_be_stuck = reload.breakage.is_some() && workload.family.capabilities().status == StatusForm::Ordinals;

    match &mut reload.phase {
        Phase::Paused(_) | Phase::Rolling(..) if !replaces_pods => reload.stop_following(),
        Phase::Evicting(..) | Phase::Soaking(..) if !workload.has_pods() => reload.stop_following(),
        Phase::Rolling(..) if is_paused => reload.phase.move_to(Phase::Paused),
        Phase::Paused(trial) if !is_paused && (workload.counts.is_observed || !status.unjudged) => {
            trial.looks.progress = None;
            reload.phase.move_to(|trial| Phase::Rolling(trial, view.now));
            follow_rollout(view, reload);
        }
        Phase::Rolling(..) if is_up => begin_soak(view, &mut reload.phase),
        Phase::Failed(trial) if is_up && workload.has_pods() && trial.looks.since_last != Activity::None => {
            begin_soak(view, &mut reload.phase)
        }

        // A rollout gets one look early on. After that it gets one whenever it has stood still.
        Phase::Rolling(trial, _) => {
            let (looks, progress) = (&mut trial.looks, workload.counts.progress());
            let has_moved = looks.progress.is_some_and(|best| progress > best);
            if looks.progress.is_none() {
                looks.no_later_than(view.now + if may_be_stuck { FIRST_LOOK_FOR_STUCK_POD } else { BETWEEN_LOOKS });
            } else if has_moved && looks.last_at.is_some() && trial.verdict == Verdict::Clean && !may_be_stuck {
                looks.next_at = Some(view.now + BETWEEN_LOOKS);
            }
            // Until its controller has acted, the counts are those of the last rollout.
            let reached = if workload.counts.is_observed { progress } else { i64::MIN };
            looks.progress = looks.progress.max(Some(reached));
        }
        _ => {}
    }
}

pub(super) fn begin_soak(view: View, phase: &mut Phase) {
    phase.move_to(|mut trial| {
        // The status shows a crash as a lost pod. Where it cannot, or one has crashed, the pods are asked all along.
        let needs_looks = trial.verdict == Verdict::CrashedOnce || view.workload.rollout.unjudged;
        trial.looks.next_at = needs_looks.then(|| view.now + BETWEEN_LOOKS);
        trial.looks.since_last = Activity::None;
        trial.gave_up_at = None;
        Phase::Soaking(trial, Soak { since: view.now, until: view.now + view.policy.soak })
    });
}

/// Without its pods, a workload completes once its status has been whole for the soak.
fn follow_soak(view: View, reload: &mut Reload, out: &mut Outbox) {
    if can_look(view, &reload.phase) {
        return;
    }
    let Phase::Soaking(trial, soak) = &mut reload.phase else { return };
    let status = view.workload.rollout;
    let is_undone = view.workload.stamp_count() < trial.marker.count;
    if status.unjudged || (is_undone && trial.has_failed()) {
        trial.looks.since_last = Activity::None;
        return reload.stop_following();
    }
    if !status.complete {
        return;
    }
    if std::mem::replace(&mut trial.looks.since_last, Activity::None) == Activity::LostPod {
        soak.until = view.now + view.policy.soak;
    }
    if soak.until <= view.now {
        complete_by_status(view, reload, out);
    }
}

pub(super) fn complete_by_status(view: View, reload: &mut Reload, out: &mut Outbox) {
    let soak = humantime::format_duration(view.policy.soak);
    verdict::complete(view, reload, &format!("its status has shown every pod as new and available for {soak}"), out);
}
