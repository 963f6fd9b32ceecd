//! What a reload waits for. The commands call the same functions.

use std::time::Duration;

use super::changes::Changes;
use super::standing::carried;
use super::state::Reload;
pub(crate) use super::step::Closed;
use super::step::Step;
use crate::engine::drift::Drift;
use crate::engine::view::View;
use crate::model::policy::Window;
use crate::model::record::Wait;
use crate::model::{Annotation, Policy, Settings, Time, Workload};

/// The order of the gates. The first that is closed is what a reload waits for, and all are tried again
/// when it opens. The budget comes last, so that a slot is taken only when pods are about to move.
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

/// The gates that a change made now would meet, as far as the workload's own object tells.
pub(crate) fn own_gates(workload: &Workload, policy: &Policy, settings: &Settings, now: Time) -> Vec<Closed> {
    let paused_at = workload.annotation(Annotation::PausedAt).and_then(Time::parse).filter(|_| workload.paused);
    [hold(policy, settings), window(policy, now), pause(policy, paused_at.unwrap_or(now), now)]
        .into_iter()
        .flatten()
        .collect()
}

fn hold(policy: &Policy, settings: &Settings) -> Option<Closed> {
    let name = settings.names.of(Annotation::Hold);
    policy.hold.then(|| Closed::new(Wait::Hold, None).because(format!("its hold ({name}) to be removed")))
}

fn window(policy: &Policy, now: Time) -> Option<Closed> {
    match &policy.window {
        Window::During(schedule) if !schedule.is_open(now) => {
            let detail = format!("its maintenance window ({schedule})");
            Some(Closed::new(Wait::Window, schedule.opens_at(now)).because(detail))
        }
        Window::Unreadable => Some(Closed::new(Wait::Window, None).because("its maintenance window to be mended")),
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
    pub changes: &'a Changes,
    /// Whether a source is being read to confirm the view of it.
    pub is_confirming: bool,
    pub has_slot: bool,
}

impl Gates<'_> {
    pub fn first_closed<W>(&self, step: &Step<W>) -> Option<Closed> {
        GATES.into_iter().filter(|gate| step.is_behind(*gate)).find_map(|gate| self.closed(gate, step))
    }

    fn closed<W>(&self, gate: Wait, step: &Step<W>) -> Option<Closed> {
        let View { settings, policy, now, .. } = self.view;
        let due_at = self.reload.waiting().and_then(|waiting| waiting.due_at);
        match gate {
            Wait::Syncing => self.syncing(),
            // Later changes join a pause and do not extend it.
            Wait::Debounce if step.is_behind(Wait::Pause) && due_at.is_some() => None,
            Wait::Debounce => until(gate, self.drift.burst?.ends_at(settings.debounce), now),
            Wait::Hold => hold(policy, settings),
            Wait::Pause => pause(policy, due_at.unwrap_or(now), now),
            Wait::Window => window(policy, now),
            Wait::Throttled => self.throttled(),
            Wait::Halted => self.halted(),
            Wait::Retry => self.retry(),
            Wait::Budget => {
                (settings.budget > 0 && !settings.dry_run && !self.has_slot).then(|| Closed::new(gate, None))
            }
            Wait::DisruptionBudget | Wait::Restarting | Wait::JobRunning => None,
        }
    }

    fn syncing(&self) -> Option<Closed> {
        let is_behind = self.is_confirming || self.view.cx.watches.are_relisting_sources(&self.view.ns.name);
        is_behind.then(|| Closed::new(Wait::Syncing, Some(self.view.now + SYNC_POLL)))
    }

    fn throttled(&self) -> Option<Closed> {
        let flap = self.reload.flap;
        let closed = until(Wait::Throttled, flap.until?, self.view.now)?;
        Some(closed.because(format!("a delay, after {} reloads in quick succession", flap.reloads)))
    }

    fn halted(&self) -> Option<Closed> {
        carried(self.view, self.drift, self.reload).iter().find_map(|id| {
            let victim = self.changes.get(id)?.failed.iter().find(|key| **key != self.view.workload.key)?;
            let (source, kind, name) = (&id.source, &self.view.settings.kind(victim.kind).name, &victim.name);
            let detail = format!("new data in {source}, or for {kind} {name}, which this data broke, to recover");
            Some(Closed::new(Wait::Halted, None).because(detail))
        })
    }

    fn retry(&self) -> Option<Closed> {
        let setback = self.reload.attempt.setback.as_ref()?;
        match &setback.blocked_by {
            Some(job) => Some(until(Wait::JobRunning, setback.retry.at, self.view.now)?.because(job)),
            None => until(Wait::Retry, setback.retry.at, self.view.now),
        }
    }
}
