//! Asks the pods how a reload is doing, where its status cannot tell.

use std::time::Duration;

use super::findings::Findings;
use super::outcome::{can_look, complete_by_status, deadline, why_over};
use super::phase::{Phase, Soak};
use super::state::Reload;
use super::trial::{Activity, BETWEEN_LOOKS, Health, Stuck};
use super::verdict::{self, Suspect};
use crate::engine::message::{Call, Fault};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::extras::Verdict;
use crate::model::family::StatusForm;
use crate::model::pod_status::PodList;

/// How soon a list is made again that failed, or that left the outcome open at the end of the soak.
const LOOK_AGAIN: Duration = Duration::from_secs(4);
/// How long a controller that calls a workload complete gets to make a first new pod.
const FIRST_POD_PATIENCE: Duration = Duration::from_secs(30);

/// When its pods are next to be listed.
pub(super) fn due_at(view: View, phase: &Phase) -> Option<Time> {
    if !can_look(view, phase) {
        return None;
    }
    let looks = &phase.trial()?.looks;
    let soak_ends = if let Phase::Soaking(_, soak) = phase { Some(soak.until) } else { None };
    let unheeded = |at: &Time| looks.last_at.is_none_or(|last| last < *at);
    [looks.next_at, soak_ends.filter(unheeded), deadline(view, phase).filter(unheeded)].into_iter().flatten().min()
}

pub(super) fn call(view: View) -> Call {
    Call::ListPods(view.workload.identity(), view.workload.selector.clone().unwrap_or_default())
}

pub(super) fn failed(view: View, reload: &mut Reload, fault: Fault) {
    let Some(trial) = reload.phase.trial_mut() else { return };
    trial.looks.last_at = Some(view.now);
    trial.looks.next_at = Some(view.now + LOOK_AGAIN);
    trial.looks.refusals = if fault == Fault::Forbidden { trial.looks.refusals.saturating_add(1) } else { 0 };
}

pub(super) fn landed(view: View, reload: &mut Reload, list: &PodList, out: &mut Outbox) {
    let is_rolling = matches!(reload.phase, Phase::Rolling(..));
    let was_broken = reload.breakage.is_some();
    let is_over = deadline(view, &reload.phase).is_some_and(|at| at <= view.now);
    let Some(trial) = reload.phase.trial_mut() else { return };
    let findings = Findings::of(view, trial.marker, list);
    if trial.health == Health::Unsure && findings.has_broken_old_pod() {
        trial.health = Health::Broken;
    }

    // A fatal crash fails the reload at once, and a first one has the pods watched more closely.
    trial.looks.last_at = Some(view.now);
    trial.looks.refusals = 0;
    trial.looks.since_last = Activity::None;
    match (findings.crash, trial.verdict) {
        (Some((_, crash)), Verdict::Clean | Verdict::CrashedOnce) if crash.is_fatal() => {
            let how = format!("failed: {}", findings.trouble().unwrap_or_default());
            return verdict::fail(view, reload, &how, Suspect::Crash, out);
        }
        (Some(_), Verdict::Clean) => trial.verdict = Verdict::CrashedOnce,
        _ => {}
    }
    let is_unsettled = findings.crash.is_some() || findings.unavailable.is_some() || !findings.old.is_empty();
    let is_soaking = matches!(reload.phase, Phase::Soaking(..));
    let keeps_looking = is_rolling || (is_soaking && (is_unsettled || view.workload.rollout.unjudged));
    if let Some(trial) = reload.phase.trial_mut() {
        trial.looks.next_at = keeps_looking.then(|| view.now + BETWEEN_LOOKS);
        if is_rolling && (was_broken || trial.took_over) && !matches!(trial.stuck, Stuck::Forbidden) {
            trial.stuck = stuck_pod(view, list, &findings);
        }
    }

    if let Phase::Soaking(_, soak) = reload.phase {
        judge_soak(view, reload, soak, &findings, out);
    }
    if is_over && deadline(view, &reload.phase).is_some() {
        let trouble = findings.trouble().map(|trouble| format!(": {trouble}")).unwrap_or_default();
        let suspect = match findings.crash {
            Some(_) => Suspect::Crash,
            None if findings.suggests_bad_data() => Suspect::Data,
            None => Suspect::Other,
        };
        verdict::fail(view, reload, &format!("{}{trouble}", why_over(view)), suspect, out);
    }
}

/// A rolling StatefulSet waits for an unready pod of an older revision for ever.
fn stuck_pod(view: View, list: &PodList, findings: &Findings) -> Stuck {
    let is_in_order = view.workload.family.capabilities().status == StatusForm::Ordinals;
    let is_waiting = findings.unavailable.is_none() && list.pods.iter().all(|status| status.pod.is_staying());
    match findings.old.iter().find(|status| status.pod.ready_since.is_none()) {
        Some(status) if is_in_order && is_waiting => Stuck::Pod(status.pod.clone()),
        _ => Stuck::None,
    }
}

fn judge_soak(view: View, reload: &mut Reload, mut soak: Soak, findings: &Findings, out: &mut Outbox) {
    let Some(trial) = reload.phase.trial() else { return };
    let has_old_pods = !findings.old.is_empty();

    // A workload that had failed has not recovered while it crashes, or runs on pods that someone has brought back.
    if trial.has_failed() && (has_old_pods || findings.crash.is_some_and(|(_, crash)| crash.is_ongoing())) {
        return reload.phase.move_to(Phase::Failed);
    }
    if has_old_pods && findings.new.is_empty() && view.now - soak.since >= FIRST_POD_PATIENCE {
        let sources = trial.data.iter().map(|data| data.source.clone()).collect();
        let why = "its controller has made no new pod for the reload. Use the restart strategy, or delete them";
        verdict::not_replaced(view, reload, sources, why, out);
        return reload.stop_following();
    }

    // The soak counts from the last crash, from when the last old pod was seen, and from when all pods were replaced.
    let calm = [findings.calm_for, has_old_pods.then_some(Duration::ZERO), findings.running_for];
    if let Some(calm_for) = calm.into_iter().flatten().min() {
        soak.until = soak.until.max(view.now + view.policy.soak.saturating_sub(calm_for));
    }
    reload.phase.move_to(|trial| Phase::Soaking(trial, soak));
    if soak.until > view.now {
        return;
    }

    let has_all_pods = findings.new.len() >= view.workload.replicas.unwrap_or(1) as usize;
    let status = view.workload.rollout;
    if has_all_pods && !has_old_pods && findings.unavailable.is_none() {
        let soak = humantime::format_duration(view.policy.soak);
        verdict::complete(view, reload, &format!("every pod is new, and has run for {soak} without a crash"), out);
    } else if findings.new.is_empty() && !has_old_pods && status.complete {
        // Its pods are under owners that we cannot follow.
        complete_by_status(view, reload, out);
    } else if findings.new.is_empty() && !has_old_pods && status.unjudged {
        reload.stop_following();
    } else if reload.phase.trial().is_some_and(|trial| trial.has_failed()) {
        reload.phase.move_to(Phase::Failed);
    } else if let Some(trial) = reload.phase.trial_mut() {
        trial.looks.next_at = Some(view.now + LOOK_AGAIN.max((view.now - soak.until).min(BETWEEN_LOOKS)));
    }
}
