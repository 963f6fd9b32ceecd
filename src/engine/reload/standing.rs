//! Which changes a workload has a part in, and what part.

use std::time::Duration;

use super::attempt::Exposure;
use super::changes::{ChangeId, Parts, Role};
use super::outcome;
use super::phase::Phase;
use super::state::Reload;
use super::trial::Health;
use crate::engine::drift::Drift;
use crate::engine::view::View;
use crate::model::policy::Method;
use crate::model::record::Data;
use crate::model::settings::ChangeScope;
use crate::model::{SourceId, Time};

/// Under a budget alone, how much of a broken workload's soak the others wait for.
const FIX_SOAK: Duration = Duration::from_secs(15);

/// Today's data of these sources, as the workload's record names it.
pub(super) fn data_of<'a>(view: View, sources: impl Iterator<Item = &'a SourceId>) -> Vec<Data> {
    sources.filter_map(|source| ChangeId::today(view, source)?.sealed(view)).collect()
}

/// The sources whose data its next step would bring to more pods.
pub(super) fn carried<'a>(drift: &'a Drift, reload: &'a Reload) -> impl Iterator<Item = &'a SourceId> {
    let unfinished = match &reload.phase {
        Phase::Paused(trial) | Phase::Rolling(trial, _) | Phase::Evicting(trial, _) => &trial.data[..],
        _ => &[],
    };
    drift.due_sources().chain(unfinished.iter().map(|data| &data.source).filter(|source| !drift.is_due_for(source)))
}

/// When the workloads under a budget stop waiting for this one's fix.
pub(super) fn fix_is_proven_at(view: View, reload: &Reload) -> Option<Time> {
    let Phase::Soaking(_, soak) = &reload.phase else { return None };
    // After a crash the soak ends later, and so does this.
    let rest = view.policy.soak.saturating_sub(FIX_SOAK);
    reload.is_broken().then(|| soak.since + (soak.until - soak.since).saturating_sub(rest))
}

/// `is_free` says that nothing keeps its reload back but the choice of who goes first.
pub(super) fn parts(view: View, drift: &Drift, reload: &Reload, is_free: bool) -> Parts {
    let mut parts = Parts::new();
    if !view.settings.webhook {
        add_due(view, drift, reload, is_free, &mut parts);
        add_trial(view, drift, reload, &mut parts);
        add_past(view, drift, reload, &mut parts);
    }
    parts
}

fn add_due(view: View, drift: &Drift, reload: &Reload, is_free: bool, parts: &mut Parts) {
    for source in carried(drift, reload) {
        let Some(change) = ChangeId::today(view, source) else { continue };
        let mut roles = vec![Role::Waiting];
        if drift.is_due_for(source) {
            roles.push(Role::Unfinished(view.policy.wave));
            if reload.is_broken_by(source) {
                roles.push(Role::Fixing(view.policy.wave));
            } else if reload.attempt.exposure != Exposure::None && would_replace_pods(view, reload) {
                // Its status may show the rollout before the answer comes, so that says nothing about its health.
                roles.push(Role::Trying);
            } else if is_free {
                roles.extend(candidacy(view, reload));
            }
        }
        parts.extend(roles.into_iter().map(|role| (change.clone(), role)));
        if view.settings.change_scope == ChangeScope::Cluster {
            parts.insert((ChangeId::left_behind(source), Role::Waiting));
        }
    }
}

fn add_trial(view: View, drift: &Drift, reload: &Reload, parts: &mut Parts) {
    let Some(trial) = reload.phase.trial() else { return };
    let is_paused = matches!(reload.phase, Phase::Paused(_)) && outcome::is_paused(view.workload);
    let awaits_a_person = is_paused && !view.workload.has_pause_mark();
    if trial.has_failed() || awaits_a_person {
        return;
    }
    // A newer change that waits stops it, so nobody may wait for it in turn.
    let is_stopped = drift.is_due() && matches!(reload.phase, Phase::Paused(_) | Phase::Evicting(..));
    let is_fix_proven = fix_is_proven_at(view, reload).is_some_and(|at| at <= view.now);

    for change in trial.data.iter().filter_map(|data| ChangeId::of(view, data)) {
        let is_fix = reload.is_broken_by(&change.source);
        parts.insert((change.clone(), Role::Unfinished(view.policy.wave)));
        if is_fix && !is_fix_proven {
            parts.insert((change.clone(), Role::Fixing(view.policy.wave)));
        }
        if !is_stopped && (is_fix || (trial.health != Health::Broken && !reload.is_broken())) {
            parts.insert((change, Role::Trying));
        }
    }
}

fn add_past(view: View, drift: &Drift, reload: &Reload, parts: &mut Parts) {
    let wave = view.policy.wave;
    // Someone else's rollout is part of its wave too, unless that has been given up.
    if !view.workload.rollout.failed {
        parts.extend(
            drift.delegated().filter_map(|it| ChangeId::today(view, it)).map(|it| (it, Role::Unfinished(wave))),
        );
    }

    let past = reload.past.as_deref();
    let completed = past.iter().flat_map(|past| &past.completed_on).filter_map(|data| ChangeId::of(view, data));
    parts.extend(completed.map(|change| (change, Role::Completed)));
    let broken_now = reload.broken_by().iter().filter_map(|data| ChangeId::of(view, data));
    parts.extend(broken_now.map(|change| (change, Role::Failed(wave))));

    // The source here may have been fixed while a copy elsewhere still holds the bad data.
    if view.settings.change_scope == ChangeScope::Cluster {
        for data in reload.broken_by().iter().chain(past.iter().flat_map(|past| &past.failed_before)) {
            let role = Role::FailedBefore(wave, view.workload.uid.clone(), data.mac.0);
            parts.insert((ChangeId::left_behind(&data.source), role));
        }
    }
}

/// The role that it has once nothing else keeps it from going first, if it is fit for that.
pub(super) fn candidacy(view: View, reload: &Reload) -> Option<Role> {
    (can_prove(view, reload) && !reload.attempt.is_failing()).then(|| Role::Candidate(unfitness(view)))
}

/// Whether the outcome of its next reload would say anything about the data.
fn can_prove(view: View, reload: &Reload) -> bool {
    // One that is halfway through a reload for other data is as healthy as it was before that.
    let was_healthy = reload.phase.trial().is_some_and(|trial| trial.health != Health::Broken && !trial.has_failed());
    would_replace_pods(view, reload) && reload.breakage.is_none() && (view.workload.is_healthy() || was_healthy)
}

fn would_replace_pods(view: View, reload: &Reload) -> bool {
    let workload = view.workload;
    let is_paused_by_a_person = workload.paused && !workload.has_pause_mark();
    match reload.method(view) {
        Method::Stamp => workload.would_roll() && !is_paused_by_a_person,
        Method::Evict | Method::RestartAt => workload.has_pods(),
        Method::RunJob | Method::RecreateJob => false,
    }
}

/// Ranks a candidate. Each flaw outweighs all that follow it.
fn unfitness(view: View) -> u8 {
    let workload = view.workload;
    let flaws = [
        // One that is no canary goes anyway.
        view.policy.canary,
        workload.counts.available < workload.counts.wanted,
        !workload.has_readiness_probe(),
        workload.recreates,
        workload.counts.wanted < 2,
        !view.policy.pause.is_zero(),
    ];
    flaws.into_iter().fold(0, |rank, is_flawed| rank * 2 + u8::from(is_flawed))
}
