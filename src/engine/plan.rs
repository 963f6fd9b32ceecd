//! Decides what one workload needs next, and which gates stand before that.

use super::gates::Closed;
use super::index::{Entry, Tracked};
use super::{Context, budget, receipt};
use crate::model::edit::Pause;
use crate::model::policy::{Method, Window};
use crate::model::record::Wait;
use crate::model::{Annotation, Family, Time};

/// One call's worth of work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Work {
    /// Patch: with a stamp if `reload`, and with a change of the pause.
    Patch {
        reload: bool,
        pause: Pause,
    },
    /// List the pods, to see whether a removed stamp left stale ones.
    CheckRevert,
    /// List the pods, to learn the server's time for a cutoff.
    BeginRestart,
    /// List the pods, or evict the one that was chosen.
    ContinueRestart,
    RunJob,
    RecreateJob,
    /// Let a module write.
    Admit,
}

/// Work, and the gates that it must pass.
#[derive(Debug)]
pub(super) struct Want {
    pub work: Work,
    gates: Vec<Wait>,
    /// What the work itself waits for, once the gates are open.
    pub then: Option<Closed>,
}

impl Want {
    /// Work that moves no pod, and waits only after a failure.
    fn chore(work: Work) -> Self {
        Self { work, gates: vec![Wait::Retry], then: None }
    }

    /// Work that leads to pods being replaced.
    fn gated(work: Work) -> Self {
        Self::chore(work).and(&[Wait::Hold, Wait::Window, Wait::Halted], true)
    }

    fn and(mut self, gates: &[Wait], applies: bool) -> Self {
        self.gates.extend(gates.iter().filter(|_| applies));
        self
    }

    pub fn passes(&self, gate: Wait) -> bool {
        self.gates.contains(&gate)
    }

    /// Whether it is a step of a reload, and so counts as pending.
    pub fn is_reload(&self) -> bool {
        self.passes(Wait::Hold)
    }
}

/// When a pause that we or Stakater set is to end. It is read from the object alone, so that it outlives a crash.
pub(super) fn resume_at(cx: &Context, entry: &Entry) -> Option<Time> {
    let workload = &entry.workload;
    let paused_at =
        workload.annotation(Annotation::PausedAt).filter(|_| workload.paused && manages_pause(cx, entry))?;
    Some(Time::parse(paused_at).map_or(cx.now, |at| at + entry.policy.pause))
}

fn manages_pause(cx: &Context, entry: &Entry) -> bool {
    entry.workload.has_pause_mark() && !cx.settings.dry_run && !cx.settings.webhook
}

pub(super) fn method(entry: &Entry, tracked: &Tracked) -> Method {
    if tracked.cannot_evict && entry.policy.method == Method::Evict { Method::Stamp } else { entry.policy.method }
}

pub(super) fn want(cx: &Context, entry: &Entry, tracked: &Tracked) -> Option<Want> {
    let (workload, record) = (&entry.workload, &tracked.record);
    let owed = record.is_owed() && !cx.settings.webhook;
    let resume_at = resume_at(cx, entry);
    let stamps = method(entry, tracked) == Method::Stamp;
    let resume = || {
        Want::gated(Work::Patch { reload: owed && stamps, pause: Pause::End })
            .and(&[Wait::Syncing], owed)
            .and(&[Wait::Budget], budget::would_roll(workload))
    };

    if manages_pause(cx, entry) && !workload.paused {
        // Left in place, the mark would make us end the next pause that a person sets.
        return Some(Want::chore(Work::Patch { reload: false, pause: Pause::End }));
    }
    if receipt::is_reverted(record, workload) {
        return Some(Want::chore(Work::CheckRevert));
    }
    if resume_at.is_some_and(|at| at <= cx.now) {
        return Some(resume());
    }
    if owed {
        return Some(reload(cx, entry, tracked, resume_at.is_some()));
    }
    if resume_at.is_some() {
        return Some(Want {
            then: Some(Closed::new(Wait::Pause, resume_at)),
            ..Want::chore(resume().work).and(&[Wait::Hold], true)
        });
    }
    if let Some(eviction) = tracked.eviction.as_deref().filter(|_| record.restart.is_some()) {
        let waits = match &eviction.blocked {
            Some(cause) => Closed::new(Wait::DisruptionBudget, Some(eviction.look_at)).because(cause.clone()),
            None => Closed::new(Wait::Restarting, Some(eviction.look_at)),
        };
        let then = (eviction.next.is_none() && eviction.look_at > cx.now).then_some(waits);
        // A restart that has outrun the timeout has given its slot up, and goes on without one.
        return Some(Want {
            then,
            ..Want::gated(Work::ContinueRestart).and(&[Wait::Budget], record.rolling.is_some())
        });
    }
    let rolls = budget::would_roll(workload) && !workload.paused;
    (!tracked.requests.is_empty())
        .then(|| Want::gated(Work::Admit).and(&[Wait::Throttled], true).and(&[Wait::Budget], rolls))
}

fn reload(cx: &Context, entry: &Entry, tracked: &Tracked, in_pause: bool) -> Want {
    let (workload, policy) = (&entry.workload, &entry.policy);
    let method = method(entry, tracked);
    let pauses = !policy.pause.is_zero();
    // A pause that would end outside the window would block the owner's own deploys until the next one.
    let fits_window = !matches!(&policy.window, Window::During(schedule) if !schedule.is_open(cx.now + policy.pause));
    let on_object = method == Method::Stamp && workload.family == Family::Deployment && !cx.settings.dry_run;
    let begins_pause = pauses && on_object && !workload.paused && fits_window;
    let (work, moves_pods) = match method {
        Method::Stamp if begins_pause => (Work::Patch { reload: true, pause: Pause::Begin }, false),
        Method::Stamp => {
            (Work::Patch { reload: true, pause: Pause::Keep }, budget::would_roll(workload) && !workload.paused)
        }
        Method::RestartAt => (Work::Patch { reload: true, pause: Pause::Keep }, budget::has_pods(workload)),
        Method::Evict => (Work::BeginRestart, budget::has_pods(workload)),
        Method::RunJob => (Work::RunJob, false),
        Method::RecreateJob => (Work::RecreateJob, false),
    };
    Want::gated(work)
        .and(&[Wait::Syncing, Wait::Debounce], true)
        .and(&[Wait::Pause], pauses && !begins_pause && !(on_object && workload.paused))
        .and(&[Wait::Throttled], !in_pause)
        .and(&[Wait::Budget], moves_pods)
}
