//! The ends that a reload can come to, and what people are told of each.

use std::time::Duration;

use super::changes::ChangeId;
use super::phase::{Clock, Phase};
use super::state::{Breakage, Reload};
use super::trial::{Activity, Health};
use crate::engine::notice::{Details, Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::SourceId;
use crate::model::extras::{End, Verdict};
use crate::model::record::Data;
use crate::model::settings::ChangeScope;

/// Events are kept for an hour, so what lasts longer is said again.
pub(super) const TELL_AGAIN: Duration = Duration::from_secs(55 * 60);
/// How many versions that broke it are remembered for the sake of other namespaces.
const MAX_FAILED_BEFORE: usize = 8;

/// Whether what was seen of a failure can be the data's fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Suspect {
    /// It can, and a container has crashed.
    Crash,
    Data,
    Other,
}

fn sources(data: &[Data]) -> Vec<SourceId> {
    data.iter().map(|data| data.source.clone()).collect()
}

/// `how` completes "the rollout".
pub(super) fn fail(view: View, reload: &mut Reload, how: &str, suspect: Suspect, out: &mut Outbox) {
    let Some(trial) = reload.phase.trial() else { return };
    let rolled_out = sources(&trial.data);

    // A workload that one source has broken fails on any other too, which says nothing about that one.
    let mut blamed = trial.data.clone();
    if suspect == Suspect::Other || trial.health == Health::Broken {
        blamed.clear();
    } else if reload.is_broken() {
        blamed.retain(|data| reload.is_broken_by(&data.source));
    }
    let is_crash = suspect == Suspect::Crash && !blamed.is_empty() && !reload.is_broken();
    let cause = match (blamed.is_empty(), rolled_out.is_empty()) {
        (_, true) => format!("The rollout {how}"),
        (true, _) => format!("The rollout {how}. That says nothing about the data, so no other reload is halted"),
        (false, _) => format!("The rollout {how}. It has the new data of {}", name_sources(&sources(&blamed))),
    };
    out.report(view.workload.identity(), Reason::RolloutFailed, cause.clone(), rolled_out, Details::default());

    // The new failure takes the place of an earlier one on the same source.
    let earlier = reload.breakage.take().map(|breakage| breakage.data).unwrap_or_default();
    let (replaced, mut data): (Vec<_>, Vec<_>) =
        earlier.into_iter().partition(|old| blamed.iter().any(|new| new.source == old.source));
    data.extend(blamed);
    reload.end(End::Failed, view.now);
    remember_failures(view, reload, replaced);
    if let Some(past) = &mut reload.past {
        past.completed_on.retain(|completed| !data.contains(completed));
    }
    reload.breakage = Some(Box::new(Breakage { data, is_crash, cause, told_at: view.now }));

    if let Some(trial) = reload.phase.trial_mut() {
        trial.verdict = Verdict::Failed;
        trial.looks.next_at = None;
        trial.looks.since_last = Activity::Changed;
    }
    match &mut reload.phase {
        Phase::Evicting(_, eviction) => eviction.clock = Clock::Off,
        phase => phase.move_to(Phase::Failed),
    }
}

/// `how` completes "every pod is from after the reload, and".
pub(super) fn complete(view: View, reload: &mut Reload, how: &str, out: &mut Outbox) {
    let Some(data) = reload.phase.trial().map(|trial| trial.data.clone()) else { return };
    reload.phase = Phase::Idle;
    reload.end(End::Completed, view.now);
    let mut tell =
        |reason, message| out.report(view.workload.identity(), reason, message, sources(&data), Details::default());
    let subject = if data.is_empty() { String::new() } else { format!(" for {}", name_sources(&sources(&data))) };
    tell(Reason::Completed, format!("The reload{subject} has completed: {how}"));
    if let Some(mut breakage) = reload.breakage.take() {
        tell(Reason::Recovered, format!("It has recovered from its failed rollout: {how}"));
        // What it runs on now has turned out to be good.
        breakage.data.retain(|data| ChangeId::of(view, data).is_none());
        remember_failures(view, reload, breakage.data);
    }

    let past = reload.past.get_or_insert_default();
    past.failed_before.retain(|old| !data.contains(old));
    past.completed_on
        .retain(|old| data.iter().all(|new| new.source != old.source) && ChangeId::of(view, old).is_some());
    past.completed_on.extend(data);
    past.completed_on.shrink_to_fit();
}

/// The write worked, yet old pods stay. `why` gives the cause and the remedy.
pub(super) fn not_replaced(view: View, reload: &mut Reload, sources: Vec<SourceId>, why: &str, out: &mut Outbox) {
    let subject = if sources.is_empty() { String::new() } else { format!(" of {}", name_sources(&sources)) };
    let message = format!("Its pods keep the old data{subject}: {why}");
    out.report(view.workload.identity(), Reason::Ineffective, message, sources, Details::default());
    reload.end(End::NotReplaced, view.now);
}

/// Says again that the workload has failed, before the last event of that expires.
pub(super) fn remind(view: View, reload: &mut Reload, out: &mut Outbox) {
    if let Some(breakage) = &mut reload.breakage
        && view.now - breakage.told_at >= TELL_AGAIN
    {
        breakage.told_at = view.now;
        let (cause, sources) = (breakage.cause.clone(), sources(&breakage.data));
        out.report(view.workload.identity(), Reason::StillFailed, cause, sources, Details::default());
    }
}

fn remember_failures(view: View, reload: &mut Reload, data: Vec<Data>) {
    if view.settings.change_scope == ChangeScope::Cluster {
        let failed_before = &mut reload.past.get_or_insert_default().failed_before;
        failed_before.retain(|old| !data.contains(old));
        failed_before.splice(..0, data);
        failed_before.truncate(MAX_FAILED_BEFORE);
    }
}
