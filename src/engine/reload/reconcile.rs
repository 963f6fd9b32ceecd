//! The one way in and the one way out. Nothing else marks a shard, sets a slot or sets a timer.

use super::attempt::Attempt;
use super::changes::{ChangeId, Standing};
use super::gates::Gates;
use super::method::{self, Work};
use super::source::{self, Announcement, Needs};
use super::state::Reload;
use super::step::{Closed, Step};
use super::store::{Namespace, Plan, Shared};
use super::{outcome, report, settle, stamp, standing, stored, waiting};
use crate::engine::drift::{Drift, Editor};
use crate::engine::message::{Call, Command, Refusal};
use crate::engine::notice::Reason;
use crate::engine::scheduler::{Barrier, Rank, Target};
use crate::engine::view::{Context, Local, View, local};
use crate::model::record::Wait;
use crate::model::{SourceKey, SourceKind, Time, WorkloadKey};

/// What the scheduler has for a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grant {
    /// Nothing yet. It may join a queue.
    None,
    /// Room for a call.
    Call,
    /// Room for a call, and a slot in the budget.
    Slot,
    /// Word that the budget is spent. That is known only once all others have been reconciled.
    NoSlot,
}

/// What a workload needs from the scheduler, and what others need to know of it.
#[derive(Debug, Default)]
struct Claims {
    holds_slot: bool,
    waits_for_slot: Option<Rank>,
    wake_at: Option<Time>,
    parts: Vec<(ChangeId, Standing)>,
}

pub(crate) fn reconcile(cx: &Context, ns: &mut Namespace, shared: &mut Shared, target: &Target, grant: Grant) {
    match target {
        Target::Workload(key) => workload(cx, ns, shared, key, grant),
        Target::Job(key) => job(cx, ns, shared, key, grant),
        Target::Source(key) => source(cx, ns, shared, key, grant),
    }
}

fn workload(cx: &Context, ns: &mut Namespace, shared: &mut Shared, key: &WorkloadKey, grant: Grant) {
    let (name, target) = (local(key), Target::Workload(key.clone()));
    let Some(view) = ns.view.view(cx, &name) else { return };
    let (Some(mut drift), Some(reload)) = (ns.drifts.edit(view), ns.reloads.get_mut(&name)) else { return };

    // While a call is in flight nothing is decided, since its answer may change everything.
    let mut can_be_forgotten = false;
    if shared.calls.is_busy(&target) || ns.recreations.contains_key(&name) {
        settle::take_news(view, &mut drift, reload);
    } else {
        // Take in what has happened, and ask for the sources that must be read or announced.
        shared.checkpoints.follow(&mut reload.barrier, view.ns.shard, &target, cx.now);
        settle::settle(view, &mut drift, reload, &mut shared.out);
        let needs = Needs::of(view, &drift);
        let is_confirming = !needs.reads.is_empty();
        for source in needs.submit(cx, &mut ns.source_tasks) {
            shared.timers.wake(Target::Source(view.ns.source_key(&source)));
        }

        // Take the next step or wait, and tell the scheduler.
        let closed = advance(view, &mut drift, reload, shared, grant, is_confirming);
        claim(shared, key, claims(view, &drift, reload, closed));
        can_be_forgotten = !needs_tracking(view) && reload.is_at_rest(cx.now) && !shared.calls.is_busy(&target);
    }

    // Whatever has changed, here or since the last time, goes to the ledger.
    let hash = stored::hash(&drift, reload);
    if reload.saved != hash {
        reload.saved = hash;
        shared.checkpoints.mark(view.ns.shard, cx.now);
    }
    ns.drifts.mark_reconciled(&name);
    if can_be_forgotten {
        forget(cx, ns, shared, &name);
    }
}

/// Starts the workload's next step, or puts it in line. Returns what it waits for, if anything.
fn advance(
    view: View,
    drift: &mut Editor,
    reload: &mut Reload,
    shared: &mut Shared,
    grant: Grant,
    is_confirming: bool,
) -> Option<Closed> {
    // Find the step, and the first gate that is closed to it.
    let step = method::next(view, drift, reload);
    let has_slot = grant == Grant::Slot || reload.holds_slot(view);
    let gates = Gates { view, drift, reload, changes: &shared.changes, is_confirming, has_slot };
    let gate = step.as_ref().and_then(|step| gates.first_closed(step));
    let work = step.as_ref().map(|step| &step.work);
    method::steer(view, &mut reload.phase, work, gate.as_ref().map(|gate| gate.reason));

    // A reload is pending from its change to its last step.
    if drift.is_due() || step.as_ref().is_some_and(Step::is_part_of_reload) {
        reload.pend(view.now);
    } else if reload.pending.take().is_some() {
        drift.burst = None;
    }
    let Some(step) = step else {
        reload.attempt = Attempt::default();
        return None;
    };

    let closed = gate.or_else(|| step.not_before.clone());
    match (&closed, grant) {
        (Some(closed), _) if closed.reason == Wait::Budget && grant != Grant::NoSlot => {}
        (Some(closed), _) => waiting::note(view, drift, reload, closed, &mut shared.out),
        (None, Grant::Call | Grant::Slot) => launch(view, drift, reload, shared, step),
        (None, Grant::None | Grant::NoSlot) => {
            shared.calls.enqueue(Target::Workload(view.workload.key.clone()), reload.attempt.is_retry(), view.now)
        }
    }
    closed
}

fn launch(view: View, drift: &mut Editor, reload: &mut Reload, shared: &mut Shared, step: Step<Work>) {
    let target = Target::Workload(view.workload.key.clone());
    let moves_pods = step.is_behind(Wait::Budget);
    let plan = method::Plan::new(view, drift, reload, step);
    if view.settings.dry_run {
        if let Some(request) = &plan.intent.request {
            shared.out.push(Command::Refuse(request.id, Refusal::DryRun));
        }
        report::reloaded(&plan.intent, Reason::WouldReload, &mut shared.out);
        settle::record_reload(view, drift, reload, &plan.intent);
        return shared.timers.wake(target);
    }
    if moves_pods {
        reload.attempt.may_have_moved_pods = true;
    }
    let call = plan.call(view, drift);
    let ticket = shared.calls.launch(target, Plan::Workload(Box::new(plan)), reload.attempt.is_retry(), view.now);
    shared.out.push(Command::Call(ticket, call));
}

fn claims(view: View, drift: &Drift, reload: &Reload, closed: Option<Closed>) -> Claims {
    let mut times = vec![outcome::deadline(view, reload), stamp::resume_at(view), drift.next_expiry()];
    if let Some(closed) = &closed {
        times.extend([closed.until, waiting::reminder_at(reload)]);
    }
    let rank = Rank {
        is_sound: reload.broken_by.is_none(),
        since: reload.waiting().map_or(view.now, |waiting| waiting.since),
    };
    Claims {
        holds_slot: reload.holds_slot(view),
        waits_for_slot: closed.is_some_and(|closed| closed.reason == Wait::Budget).then_some(rank),
        wake_at: times.into_iter().flatten().filter(|at| *at > view.now).min(),
        parts: standing::parts(view, drift, reload),
    }
}

fn claim(shared: &mut Shared, key: &WorkloadKey, claims: Claims) {
    shared.budget.set(key, claims.holds_slot, claims.waits_for_slot);
    shared.timers.set(&Target::Workload(key.clone()), claims.wake_at);
    for affected in shared.changes.set(key, claims.parts) {
        shared.timers.wake(Target::Workload(affected));
    }
}

/// Whether it watches something, or has a pause of ours to end.
pub(super) fn needs_tracking(view: View) -> bool {
    let names_any = SourceKind::ALL.into_iter().any(|kind| view.policy.named(kind).is_some());
    let could_watch_any = names_any || !view.workload.references().is_empty();
    view.workload.has_pause_mark() || (view.policy.is_opted_in() && could_watch_any)
}

/// Stops tracking a workload, and lets go of all that it held.
pub(super) fn forget(cx: &Context, ns: &mut Namespace, shared: &mut Shared, name: &Local) {
    let Some(reload) = ns.reloads.remove(name) else { return };
    ns.drifts.remove(name);
    for request in &reload.requests {
        shared.out.push(Command::Refuse(request.id, Refusal::Gone));
    }
    claim(shared, &ns.view.key(name), Claims::default());
    shared.checkpoints.mark(ns.view.shard, cx.now);
}

/// Drops the records whose workloads can no longer turn up.
pub(super) fn forget_dormant(cx: &Context, ns: &mut Namespace, shared: &mut Shared) {
    let before = ns.dormant.len();
    ns.dormant.retain(|_, record| {
        let kind = cx.settings.find_kind(|kind| kind.qualified == record.kind);
        ns.view.may_be_in_scope(cx) && kind.is_some_and(|kind| !ns.view.can_judge(cx, kind))
    });
    if ns.dormant.len() != before {
        shared.checkpoints.mark(ns.view.shard, cx.now);
    }
}

/// Takes the next step of a Job's re-creation.
fn job(cx: &Context, ns: &mut Namespace, shared: &mut Shared, key: &WorkloadKey, grant: Grant) {
    let target = Target::Job(key.clone());
    let Some(recreation) = ns.recreations.get_mut(&local(key)) else {
        // It has just ended, and leaves the ledger.
        shared.checkpoints.mark(ns.view.shard, cx.now);
        return;
    };
    shared.checkpoints.follow(&mut recreation.barrier, ns.view.shard, &target, cx.now);
    if shared.calls.is_busy(&target) || recreation.barrier != Barrier::Passed {
        return;
    }
    // A Job that has just been deleted is made again even while the process ends.
    let is_retry = recreation.retry.tries > 0;
    let grant = if recreation.has_deleted() && !is_retry { Grant::Call } else { grant };
    if take_turn(cx, shared, &target, recreation.retry.at, is_retry, grant) {
        let ticket = shared.calls.launch(target, Plan::Job, is_retry, cx.now);
        shared.out.push(Command::Call(ticket, recreation.call(key)));
    }
}

/// Reads a source, or announces its change.
fn source(cx: &Context, ns: &mut Namespace, shared: &mut Shared, key: &SourceKey, grant: Grant) {
    let target = Target::Source(key.clone());
    let Some(task) = ns.source_tasks.get_mut(&key.id) else { return };
    if shared.calls.is_busy(&target) {
        return;
    }
    let Some(due_at) = task.due_at(cx) else {
        ns.source_tasks.remove(&key.id);
        return;
    };
    let is_retry = task.retry.is_some();
    if !take_turn(cx, shared, &target, due_at, is_retry, grant) {
        return;
    }

    let (work, call) = if task.needs_read {
        (source::Work::Confirm, Call::ReadSource(key.clone()))
    } else {
        task.announcement = Announcement::InFlight;
        let mut watchers = ns.drifts.watchers_of(&key.id);
        watchers.retain(|name| ns.drifts.get(name).is_some_and(|drift| drift.watches(&key.id)));
        let watchers = watchers.iter().map(|name| ns.view.key(name)).collect();
        (source::Work::Announce(ns.view.sources.content(&key.id).cloned()), Call::Announce(key.clone(), watchers))
    };
    let ticket = shared.calls.launch(target, Plan::Source(work), is_retry, cx.now);
    shared.out.push(Command::Call(ticket, call));
}

/// Whether a call that is due at some time may be made now. If not, the target gets a timer or a place in line.
fn take_turn(cx: &Context, shared: &mut Shared, target: &Target, due_at: Time, is_retry: bool, grant: Grant) -> bool {
    if due_at > cx.now {
        shared.timers.set(target, Some(due_at));
        return false;
    }
    shared.timers.set(target, None);
    if grant == Grant::None {
        shared.calls.enqueue(target.clone(), is_retry, cx.now);
    }
    grant != Grant::None
}
