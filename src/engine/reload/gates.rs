//! What a reload waits for. The commands call the same functions.

use std::time::Duration;

use super::staging::Staging;
use super::state::Reload;
pub(crate) use super::step::Closed;
use super::step::{Step, Urgency};
use crate::engine::drift::Drift;
use crate::engine::view::View;
use crate::model::controls::Hold;
use crate::model::namespace::NamespaceSettings;
use crate::model::policy::Window;
use crate::model::record::Wait;
use crate::model::{Annotation, Policy, Settings, Time, Workload};

/// The order of the gates. The first that is closed is what a reload waits for, and all are tried again
/// when it opens. The budget comes last, so that a slot is taken only when pods are about to move.
///
/// Waves and the canary are asked right after the halt.
pub const GATES: [Wait; 9] = [
    Wait::Syncing,
    Wait::Debounce,
    Wait::Hold,
    Wait::Pause,
    Wait::Window,
    Wait::Throttled,
    Wait::Halted,
    Wait::Retry,
    Wait::Budget,
];

/// How often a reload that waits for a list or a read looks again.
const SYNC_POLL: Duration = Duration::from_millis(200);

/// The gates that a change made now would meet, as far as the objects tell. `home` is the controller's Namespace.
pub(crate) fn own_gates(
    workload: &Workload,
    policy: &Policy,
    namespace: Option<&NamespaceSettings>,
    home: Option<&NamespaceSettings>,
    settings: &Settings,
    now: Time,
) -> Vec<Closed> {
    let paused_at = workload.annotation(Annotation::PausedAt).and_then(Time::parse).filter(|_| workload.paused);
    let hold = hold(policy, namespace, home.and_then(|home| home.hold_all.as_ref()), settings, now);
    [hold, window(policy, now), pause(policy, paused_at.unwrap_or(now), now)].into_iter().flatten().collect()
}

fn hold(
    policy: &Policy,
    namespace: Option<&NamespaceSettings>,
    hold_all: Option<&Hold>,
    settings: &Settings,
    now: Time,
) -> Option<Closed> {
    let holds = [
        (hold_all, "the hold on all workloads", Annotation::HoldAll),
        (namespace.and_then(|namespace| namespace.hold.as_ref()), "the hold on its Namespace", Annotation::Hold),
        (policy.controls().hold.as_ref(), "its hold", Annotation::Hold),
    ];
    holds.into_iter().find_map(|(hold, whose, annotation)| {
        let hold = hold.filter(|hold| hold.is_on(now))?;
        let end = if hold.until.is_some() { "to end" } else { "to be removed" };
        let reason = hold.reason.as_ref().map(|reason| format!(" (reason: {reason})")).unwrap_or_default();
        let detail = format!("{whose} ({}) {end}{reason}", settings.names.of(annotation));
        Some(Closed::new(Wait::Hold, hold.until).because(detail))
    })
}

fn window(policy: &Policy, now: Time) -> Option<Closed> {
    match &policy.window {
        Window::During(schedule) if !schedule.is_open(now) => {
            let detail = format!("its maintenance window ({schedule})");
            Some(Closed::new(Wait::Window, schedule.opens_at(now)).because(detail))
        }
        Window::Unreadable => Some(Closed::new(Wait::Window, None).because("its maintenance window to be fixed")),
        Window::During(_) | Window::Always => None,
    }
}

fn pause(policy: &Policy, since: Time, now: Time) -> Option<Closed> {
    until(Wait::Pause, since + policy.pause, now)
}

fn until(gate: Wait, at: Time, now: Time) -> Option<Closed> {
    (at > now).then(|| Closed::new(gate, Some(at)))
}

pub(super) struct Gates<'a> {
    pub view: View<'a>,
    pub drift: &'a Drift,
    pub reload: &'a Reload,
    pub staging: &'a Staging<'a>,
    pub urgency: Urgency,
    /// Whether a source is being read to confirm the view of it, or workloads that it may have to wait for are unknown.
    pub lacks_knowledge: bool,
    pub has_slot: bool,
}

/// What the gates say to a step.
pub(super) struct Passage {
    pub closed: Option<Closed>,
    /// Whether it could be the first to take its change: nothing but that choice, a retry or the budget holds it back.
    pub is_free: bool,
}

impl Gates<'_> {
    pub fn ask<W>(&self, step: &Step<W>) -> Passage {
        let ask = |gate: Wait| if self.applies(gate, step) { self.closed(gate, step) } else { None };
        let [own @ .., retry, budget] = GATES;
        if let Some(closed) = own.into_iter().chain([Wait::Wave, Wait::Canary]).find_map(ask) {
            return Passage { closed: Some(closed), is_free: false };
        }
        let choice = if self.applies(Wait::Canary, step) { self.staging.canary_to_come() } else { None };
        Passage { closed: choice.or_else(|| ask(retry)).or_else(|| ask(budget)), is_free: step.is_part_of_reload() }
    }

    fn applies<W>(&self, gate: Wait, step: &Step<W>) -> bool {
        step.is_behind(gate) && (self.urgency == Urgency::Usual || matches!(gate, Wait::Syncing | Wait::Retry))
    }

    fn closed<W>(&self, gate: Wait, step: &Step<W>) -> Option<Closed> {
        let View { cx, ns, settings, policy, now, .. } = self.view;
        let due_at = self.reload.waiting().and_then(|waiting| waiting.due_at);
        match gate {
            Wait::Syncing => self.syncing(),
            // Later changes join a pause and do not extend it.
            Wait::Debounce if step.is_behind(Wait::Pause) && due_at.is_some() => None,
            Wait::Debounce => until(gate, self.drift.burst?.ends_at(settings.debounce), now),
            Wait::Hold => hold(policy, ns.workloads.inherited.as_deref(), cx.hold_all.as_ref(), settings, now),
            Wait::Pause => pause(policy, due_at.unwrap_or(now), now),
            Wait::Window => window(policy, now),
            Wait::Throttled => self.throttled(),
            Wait::Halted => self.staging.halt(),
            Wait::Wave => self.staging.wave(),
            Wait::Canary => self.staging.canary_under_way(),
            Wait::Retry => self.retry(),
            Wait::Budget => {
                (settings.budget > 0 && !settings.dry_run && !self.has_slot).then(|| Closed::new(gate, None))
            }
            Wait::DisruptionBudget | Wait::Restarting | Wait::JobRunning => None,
        }
    }

    fn syncing(&self) -> Option<Closed> {
        let is_behind = self.lacks_knowledge || self.view.cx.watches.are_relisting_sources(&self.view.ns.name);
        is_behind.then(|| Closed::new(Wait::Syncing, Some(self.view.now + SYNC_POLL)))
    }

    /// The fix for a workload that a reload broke is never slowed.
    fn throttled(&self) -> Option<Closed> {
        if self.reload.is_broken() {
            return None;
        }
        let flap = self.reload.flap;
        let closed = until(Wait::Throttled, flap.until?, self.view.now)?;
        Some(closed.because(format!("a delay, after {} reloads in quick succession", flap.reloads)))
    }

    fn retry(&self) -> Option<Closed> {
        let setback = self.reload.attempt.setback.as_ref()?;
        match &setback.blocked_by {
            Some(job) => Some(until(Wait::JobRunning, setback.retry.at, self.view.now)?.because(job)),
            None => until(Wait::Retry, setback.retry.at, self.view.now),
        }
    }
}
