//! The gates between an owed reload and its write.

use std::time::Duration;

use super::index::{Entry, Namespace, Tracked};
use super::plan::{Want, Work};
use super::{Context, budget};
use crate::model::policy::Window;
use crate::model::record::Wait;
use crate::model::{Annotation, Time};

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

/// What a reload waits for.
#[derive(Debug)]
pub(super) struct Closed {
    pub reason: Wait,
    pub until: Option<Time>,
    /// Completes "it waits for".
    pub detail: String,
}

impl Closed {
    pub fn new(reason: Wait, until: Option<Time>) -> Self {
        Self { reason, until, detail: reason.about().into() }
    }

    pub fn because(self, detail: String) -> Self {
        Self { detail, ..self }
    }
}

pub(super) struct Gates<'a> {
    pub cx: &'a Context,
    pub ns: &'a Namespace,
    pub entry: &'a Entry,
    pub tracked: &'a Tracked,
    /// Whether a source is being read to confirm the view of it.
    pub confirming: bool,
    /// Whether the budget has given it a slot.
    pub granted: bool,
}

impl Gates<'_> {
    pub fn first_closed(&self, want: &Want) -> Option<Closed> {
        GATES.into_iter().filter(|gate| want.passes(*gate)).find_map(|gate| self.closed(gate, want))
    }

    fn closed(&self, gate: Wait, want: &Want) -> Option<Closed> {
        let (now, settings, policy, record) =
            (self.cx.now, &self.cx.settings, &self.entry.policy, &self.tracked.record);
        let until = |at: Time| (at > now).then(|| Closed::new(gate, Some(at)));
        let due_at = record.waiting.and_then(|waiting| waiting.due_at);
        match gate {
            Wait::Syncing => {
                let behind = self.confirming || self.cx.feeds.is_relisting_sources(&self.ns.name);
                behind.then(|| Closed::new(gate, Some(now + SYNC_POLL)))
            }
            // Later changes join a pause and do not extend it.
            Wait::Debounce if want.passes(Wait::Pause) && due_at.is_some() => None,
            Wait::Debounce => until(self.tracked.burst?.ends_at(settings.debounce)),
            Wait::Hold => policy.hold.then(|| {
                Closed::new(gate, None)
                    .because(format!("its hold ({}) to be removed", settings.names.of(Annotation::Hold)))
            }),
            Wait::Pause => until(due_at.unwrap_or(now) + policy.pause),
            Wait::Window => match &policy.window {
                Window::During(schedule) if !schedule.is_open(now) => Some(
                    Closed::new(gate, schedule.opens_at(now)).because(format!("its maintenance window ({schedule})")),
                ),
                Window::Unreadable => {
                    Some(Closed::new(gate, None).because("its maintenance window to be mended".into()))
                }
                _ => None,
            },
            Wait::Throttled => until(record.flap.until?).map(|closed| {
                closed.because(format!("a delay, after {} reloads in quick succession", record.flap.reloads))
            }),
            Wait::Halted => budget::halted_by(self.cx, self.ns, record).map(|(victim, source)| {
                let kind = &settings.kind(victim.key.kind).name;
                Closed::new(gate, None).because(format!(
                    "new data in {source}, or for {kind} {}, which this data broke, to recover",
                    victim.key.name
                ))
            }),
            Wait::Retry => match self.tracked.retry.as_deref()? {
                retry if retry.blocked && want.work == Work::RunJob => until(retry.at)
                    .map(|closed| Closed { reason: Wait::JobRunning, ..closed }.because(retry.cause.clone())),
                retry => until(retry.at),
            },
            Wait::Budget => {
                let has_slot = self.granted || self.cx.budget.holds(&self.entry.workload.key);
                (settings.budget > 0 && !settings.dry_run && !has_slot).then(|| Closed::new(gate, None))
            }
            Wait::DisruptionBudget | Wait::Restarting | Wait::JobRunning => None,
        }
    }
}
