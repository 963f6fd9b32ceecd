//! Looks at one workload: settles what needs no call, then waits, queues or acts.

use std::time::Duration;

use super::gates::{Closed, Gates};
use super::index::{Entry, Namespace, Tracked};
use super::notice::{Reason, name_sources};
use super::plan::{self, Want, Work};
use super::restart::Eviction;
use super::schedule::Target;
use super::{Context, Subject, act, budget, edges, errand, receipt, workloads};
use crate::model::record::{State, Wait, Waiting};
use crate::model::{SourceId, Time};

/// Events are kept for an hour, so a longer wait says why again.
const TELL_AGAIN: Duration = Duration::from_secs(55 * 60);

/// What a workload has been given leave to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Leave {
    None,
    /// There is room for a call.
    Call,
    /// There is room for a call, and a slot in the budget.
    Slot,
}

pub(super) fn review(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, leave: Leave) {
    let target = Target::Workload(entry.workload.key.clone());
    if entry.tracked.is_none() || cx.schedule.is_busy(&target) {
        return;
    }
    let deadline = settle(cx, ns, entry);
    let confirming = confirm(cx, ns, entry);
    ripen(cx, entry);
    let Some(tracked) = entry.tracked.as_deref() else { return };
    // A slot that has just been given up must not open the last gate.
    cx.budget.set_holding(&entry.workload.key, holds_slot(tracked));

    let mut want = plan::want(cx, entry, tracked);
    let gates = Gates { cx, ns, entry, tracked, confirming, granted: leave == Leave::Slot };
    let gate = want.as_ref().and_then(|want| gates.first_closed(want));
    let stalls = gate.as_ref().is_some_and(|gate| {
        matches!(gate.reason, Wait::Hold | Wait::Pause | Wait::Window | Wait::Throttled | Wait::Halted)
    });
    follow_restart(cx, ns, entry, want.as_ref(), gate.is_some(), stalls);
    let closed =
        gate.or_else(|| want.as_mut()?.then.take()).or_else(|| await_checkpoint(cx, ns, entry, want.as_ref()?));

    let is_pending =
        want.as_ref().is_some_and(Want::is_reload) || entry.record().is_some_and(|record| record.is_owed());
    note_pending(cx, ns, entry, is_pending);
    let queues = closed.as_ref().is_some_and(|closed| closed.reason == Wait::Budget);
    match (&want, &closed) {
        // Whether it must wait for the budget is known only once all others have been looked at.
        (_, Some(_)) if queues => {}
        (_, Some(closed)) => note_wait(cx, ns, entry, closed),
        (Some(want), None) if leave != Leave::None => act::start(cx, ns, entry, want),
        (Some(_), None) => {
            cx.schedule.enqueue(target.clone(), entry.tracked.as_ref().is_some_and(|it| it.retry.is_some()), cx.now)
        }
        (None, None) => {}
    }

    let resume_at = plan::resume_at(cx, entry);
    let Some(tracked) = entry.tracked.as_deref_mut() else { return };
    if want.is_none() {
        (tracked.retry, tracked.claims_slot, tracked.cannot_evict) = (None, false, false);
    }
    cx.budget.set(&entry.workload.key, holds_slot(tracked), queues.then(|| budget::rank(tracked, cx.now)));
    let tell_at = tracked.told_at.filter(|_| closed.is_some()).map(|at| at + TELL_AGAIN);
    let times =
        [closed.and_then(|closed| closed.until), deadline, resume_at, tell_at, tracked.missing.values().min().copied()];
    cx.schedule.wake_at(&target, times.into_iter().flatten().filter(|at| *at > cx.now).min());
    workloads::untrack_if_idle(cx, ns, entry);
}

fn holds_slot(tracked: &Tracked) -> bool {
    tracked.claims_slot || tracked.record.rolling.as_ref().is_some_and(|rolling| rolling.since.is_some())
}

/// Applies the rules that need no call. Returns when a rollout under way runs out of time.
fn settle(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry) -> Option<Time> {
    receipt::check(cx, ns, entry);
    edges::forget_missing(cx, ns, entry);
    let record = entry.record()?;
    if entry.policy.skips_run(&entry.workload, &cx.settings) && record.is_owed() && !cx.settings.webhook {
        let message = format!("It is suspended, so it is not run for {}", name_sources(record.owed()));
        cx.notify(Subject::Workload(entry.reference()), Reason::Remark, message);
        let owed: Vec<(SourceId, State)> =
            record.edges.iter().filter_map(|edge| Some((edge.source.clone(), edge.due?))).collect();
        for (source, state) in owed {
            edges::set_started(cx, ns, entry, &source, state);
        }
    }

    let (workload, tracked) = (&entry.workload, entry.tracked.as_mut()?);
    if workload.rollout.uniform {
        tracked.skipped.clear();
        // Not worth a write: after a crash the same is seen again.
        if workload.stamp_count() >= tracked.record.count {
            tracked.record.stamped = None;
        }
    }
    if tracked.record.restart.is_some() {
        tracked.eviction.get_or_insert_with(|| Box::new(Eviction::new(0, cx.now)));
    }
    budget::judge(cx, ns, entry)
}

/// After a takeover, has the sources read that disagree with the ledger. Returns whether any are being read.
fn confirm(cx: &mut Context, ns: &Namespace, entry: &Entry) -> bool {
    let Some(record) = entry.record().filter(|record| record.is_owed()) else { return false };
    let in_doubt = receipt::unrecorded(cx, ns, entry).is_some();
    let mut confirming = false;
    for edge in record.edges.iter().filter(|edge| in_doubt || edge.due.is_some()) {
        if !ns.is_confirmed(&edge.source, cx.fence) {
            errand::confirm(cx, ns, &edge.source);
            confirming = true;
        } else if cx.settings.webhook && edge.due.is_some() {
            errand::announce_once(cx, ns, &edge.source);
        }
    }
    confirming
}

/// Starts the pause period and the delay for flapping, once a reload has fallen due.
fn ripen(cx: &Context, entry: &mut Entry) {
    let in_pause = plan::resume_at(cx, entry).is_some();
    let Some(tracked) = &mut entry.tracked else { return };
    let record = &mut tracked.record;
    let due = record.is_owed() && tracked.burst.is_none_or(|burst| burst.ends_at(cx.settings.debounce) <= cx.now);
    if due {
        record.waiting.get_or_insert(Waiting::new(cx.now)).due_at.get_or_insert(cx.now);
    } else if let Some(waiting) =
        record.waiting.as_mut().filter(|_| !record.edges.iter().any(|edge| edge.due.is_some()))
    {
        waiting.due_at = None;
    }
    if (due || !tracked.requests.is_empty()) && !in_pause {
        record.flap.throttle(cx.settings.flap_threshold, cx.now);
    }
}

/// A restart holds its slot only while it may go on, and chooses its next pod afresh after any wait.
fn follow_restart(
    cx: &mut Context,
    ns: &Namespace,
    entry: &mut Entry,
    want: Option<&Want>,
    closed: bool,
    stalls: bool,
) {
    let Some(tracked) = entry.tracked.as_deref_mut().filter(|tracked| tracked.record.restart.is_some()) else { return };
    let goes_on = !closed && want.is_some_and(|want| want.work == Work::ContinueRestart);
    if let Some(eviction) = tracked.eviction.as_mut().filter(|_| !goes_on) {
        eviction.next = None;
    }
    let Some(rolling) = &mut tracked.record.rolling else { return };
    let since = if stalls { None } else { rolling.since.or(goes_on.then_some(cx.now)) };
    if std::mem::replace(&mut rolling.since, since) != since {
        cx.shards.touch(ns.shard, cx.now);
        cx.schedule.wake(Target::Workload(entry.workload.key.clone()));
    }
}

/// Without the cutoff in the ledger, a crash would replace fresh pods again, or miss a change back to the old data.
fn await_checkpoint(cx: &mut Context, ns: &Namespace, entry: &Entry, want: &Want) -> Option<Closed> {
    let eviction = entry.tracked.as_ref()?.eviction.as_ref().filter(|_| want.work == Work::ContinueRestart)?;
    (!cx.shards.await_offer(ns.shard, eviction.checkpoint, &entry.workload.key))
        .then(|| Closed::new(Wait::Restarting, None))
}

fn note_pending(cx: &mut Context, ns: &Namespace, entry: &mut Entry, is_pending: bool) {
    let Some(tracked) = &mut entry.tracked else { return };
    if is_pending {
        tracked.record.waiting.get_or_insert(Waiting::new(cx.now));
    } else if let Some(waiting) = tracked.record.waiting.take() {
        (tracked.burst, tracked.told_at) = (None, None);
        if !waiting.reason.is_fleeting() {
            cx.shards.touch(ns.shard, cx.now);
        }
    }
}

/// Records what a reload waits for, and says so if that is news.
pub(super) fn note_wait(cx: &mut Context, ns: &Namespace, entry: &mut Entry, closed: &Closed) {
    let subject = Subject::Workload(entry.reference());
    let Some(tracked) = entry.tracked.as_deref_mut() else { return };
    let Some(waiting) = &mut tracked.record.waiting else { return };
    // A change that joins a longer wait does not make that wait news again.
    if closed.reason.is_fleeting() && !waiting.reason.is_fleeting() {
        return;
    }
    let (reason, timed) = match closed.reason {
        Wait::Syncing | Wait::Debounce | Wait::Retry | Wait::Restarting => (None, false),
        Wait::Throttled => (Some(Reason::Throttled), true),
        Wait::Halted => (Some(Reason::Halted), false),
        Wait::Pause | Wait::Window => (Some(Reason::Waiting), true),
        Wait::Hold | Wait::Budget | Wait::DisruptionBudget | Wait::JobRunning => (Some(Reason::Waiting), false),
    };
    let until = closed.until.filter(|_| timed);
    let is_news = (waiting.reason, waiting.until) != (closed.reason, until);
    (waiting.reason, waiting.until) = (closed.reason, until);
    if is_news && !closed.reason.is_fleeting() {
        cx.shards.touch(ns.shard, cx.now);
    }
    let told_at = *tracked.told_at.get_or_insert(cx.now);
    let Some(reason) = reason.filter(|_| is_news || cx.now - told_at >= TELL_AGAIN) else { return };
    tracked.told_at = Some(cx.now);
    let sources = name_sources(tracked.record.owed());
    let sources = if sources.is_empty() { sources } else { format!(" for {sources}") };
    let until = until.map(|at| format!(", until {at}")).unwrap_or_default();
    cx.notify(subject, reason, format!("The reload{sources} waits for {}{until}", closed.detail));
}
