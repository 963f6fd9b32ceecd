//! Whether a rollout has completed, has failed, or still runs.

use super::changes::ChangeId;
use super::phase::{Phase, Trial};
use super::state::Reload;
use crate::engine::notice::{Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::record::Data;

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
    let stands_still = workload.paused || !workload.would_roll() || status.unjudged;
    if workload.generation >= generation && (stands_still || status.complete) {
        return Progress::Completed;
    }
    failure(view, generation, since).map_or(Progress::Running, Progress::Failed)
}

fn failure(view: View, generation: i64, since: Time) -> Option<String> {
    let timeout = view.settings.rollout_timeout;
    if view.now - since >= timeout {
        return Some(format!("did not finish within {}", humantime::format_duration(timeout)));
    }
    (view.workload.generation >= generation && view.workload.rollout.failed).then(|| "failed".into())
}

/// Moves the phase on by what the workload's status says.
pub(super) fn follow(view: View, reload: &mut Reload, out: &mut Outbox) {
    // Only a budget needs to know how a reload ends.
    if view.settings.budget == 0 {
        reload.phase.end_trial();
        reload.broken_by = None;
    }
    follow_pause(view, &mut reload.phase);

    let progress = match (&reload.phase, reload.phase.moving_since()) {
        (Phase::Rolling(trial, _), Some(since)) => progress(view, trial.generation, since),
        (Phase::Evicting(trial, _), Some(since)) => {
            failure(view, trial.generation, since).map_or(Progress::Running, Progress::Failed)
        }
        _ => Progress::Running,
    };
    if let (Progress::Failed(how), Some(trial)) = (&progress, reload.phase.trial().cloned()) {
        fail(view, reload, trial, how, out);
    }
    if progress != Progress::Running {
        reload.phase.end_trial();
    }
    follow_recovery(view, reload);
}

/// When the rollout under way runs out of time.
pub(super) fn deadline(view: View, reload: &Reload) -> Option<Time> {
    Some(reload.phase.moving_since()? + view.settings.rollout_timeout)
}

/// The clock of a rollout runs only outside a pause of ours.
fn follow_pause(view: View, phase: &mut Phase) {
    let workload = view.workload;
    let is_in_our_pause = workload.paused && workload.has_pause_mark();
    *phase = match std::mem::take(phase) {
        Phase::Rolling(trial, _) if is_in_our_pause && workload.generation >= trial.generation => Phase::Paused(trial),
        Phase::Paused(trial) if !is_in_our_pause && workload.generation >= trial.generation => {
            Phase::Rolling(trial, view.now)
        }
        other => other,
    };
}

fn fail(view: View, reload: &mut Reload, trial: Trial, how: &str, out: &mut Outbox) {
    if !trial.healthy {
        return;
    }
    let mut message = format!("The rollout {how}");
    if !trial.data.is_empty() {
        let sources = name_sources(trial.data.iter().map(|data| &data.source));
        message += &format!("; other reloads for this data of {sources} are halted");
        reload.broken_by.get_or_insert_default().extend(trial.data);
    }
    out.tell(view.workload, Reason::RolloutFailed, message);
}

/// Data stops counting as bad once it has changed, or the workload has recovered.
fn follow_recovery(view: View, reload: &mut Reload) {
    let Some(broken_by) = &mut reload.broken_by else { return };
    let is_current = |data: &Data| ChangeId::today(view, &data.source).is_none_or(|it| it.sealed(view) == *data);
    broken_by.retain(is_current);
    if view.workload.rollout.complete && (broken_by.is_empty() || matches!(reload.phase, Phase::Idle)) {
        reload.broken_by = None;
    }
}
