//! Follows what the view reports about workloads, and gives each that needs them a drift and a reload.

use super::job::Recreation;
use super::phase::Phase;
use super::reconcile::{forget, forget_dormant, needs_tracking};
use super::store::{Namespace, Shared};
use super::stored;
use crate::engine::drift::Drift;
use crate::engine::message::{Refusal, Request};
use crate::engine::notice::Reason;
use crate::engine::scheduler::Target;
use crate::engine::view::{Context, Edited, Local, Order, Shift, Update, WorkloadEvent};
use crate::model::extras::SavedJob;
use crate::model::policy::Method;
use crate::model::{SourceId, Workload};

pub(crate) fn follow(cx: &Context, ns: &mut Namespace, shared: &mut Shared, event: WorkloadEvent) {
    match event {
        WorkloadEvent::Added(name, order) => activate(cx, ns, shared, &name, order),
        WorkloadEvent::Removed(name) => forget(cx, ns, shared, &name),
        WorkloadEvent::Updated(name, update) if is_active(ns, &name) => updated(cx, ns, shared, &name, &update),
        WorkloadEvent::BorrowersChanged(name) if is_active(ns, &name) => {
            refresh(cx, ns, shared, &name, Order::Start, Edited::Policy)
        }
        WorkloadEvent::Updated(..) | WorkloadEvent::BorrowersChanged(_) => {}
    }
}

fn is_active(ns: &Namespace, name: &Local) -> bool {
    ns.view.workloads.get(name).is_some_and(|entry| entry.active)
}

/// Starts to judge the workloads that now can be. `order` says which changes count for one without a record.
pub(crate) fn activate_all(cx: &Context, ns: &mut Namespace, shared: &mut Shared, order: impl Fn(&Workload) -> Order) {
    if ns.view.is_ours(cx) {
        for name in ns.view.workloads.names(|entry| !entry.active) {
            let Some(order) = ns.view.workloads.get(&name).map(|entry| order(&entry.workload)) else { continue };
            activate(cx, ns, shared, &name, order);
        }
    }
    forget_dormant(cx, ns, shared);
}

/// Judges every edge again, now that a kind of source has been listed.
pub(crate) fn refresh_all(cx: &Context, ns: &mut Namespace, shared: &mut Shared) {
    for name in ns.view.workloads.names(|entry| entry.active) {
        refresh(cx, ns, shared, &name, Order::Start, Edited::Policy);
    }
}

/// The namespace has left the scope. If it comes back, it starts afresh.
pub(crate) fn deactivate_all(cx: &Context, ns: &mut Namespace, shared: &mut Shared) {
    for name in ns.view.workloads.names(|entry| entry.active) {
        ns.view.workloads.set_active(&name, false);
        forget(cx, ns, shared, &name);
    }
    forget_dormant(cx, ns, shared);
}

fn activate(cx: &Context, ns: &mut Namespace, shared: &mut Shared, name: &Local, mut order: Order) {
    if !ns.view.can_judge(cx, name.0) {
        return;
    }
    ns.view.workloads.set_active(name, true);
    let Some(view) = ns.view.view(cx, name) else { return };
    for problem in &view.policy.problems {
        shared.out.tell(view.workload, Reason::InvalidAnnotation, &problem.message);
    }
    if let Some(record) = ns.dormant.remove(&view.workload.uid) {
        let (drift, reload) = stored::restore(record, cx.now);
        ns.drifts.insert(name.clone(), drift);
        ns.reloads.insert(name.clone(), Box::new(reload));
        order = Order::Start;
    }
    refresh(cx, ns, shared, name, order, Edited::Policy);
}

fn updated(cx: &Context, ns: &mut Namespace, shared: &mut Shared, name: &Local, update: &Update) {
    let Some(view) = ns.view.view(cx, name) else { return };
    for problem in &update.new_problems {
        shared.out.tell(view.workload, Reason::InvalidAnnotation, &problem.message);
    }
    if let (Some(mut drift), Some(reload)) = (ns.drifts.edit(view), ns.reloads.get_mut(name)) {
        if update.lost_stamp {
            shared.out.tell(view.workload, Reason::Remark, "Someone removed its stamp, which is not put back");
        }
        if let Phase::Evicting(_, eviction) = &mut reload.phase {
            eviction.look_soon();
        }
        if update.shift == Shift::Replaces {
            reload.stamped = None;
        }
        drift.follow_template(update.shift);
    }
    if update.edited != Edited::Status {
        refresh(cx, ns, shared, name, update.order, update.edited);
    }
}

/// Makes a workload's edges fit its annotations and its template.
fn refresh(cx: &Context, ns: &mut Namespace, shared: &mut Shared, name: &Local, order: Order, edited: Edited) {
    let Some(view) = ns.view.view(cx, name) else { return };
    if view.workload.terminating {
        return forget(cx, ns, shared, name);
    }
    if needs_tracking(view) {
        track(ns, name);
    }
    if let Some(mut drift) = ns.view.view(cx, name).and_then(|view| ns.drifts.edit(view)) {
        drift.sync_all(order, edited);
    }
}

fn track(ns: &mut Namespace, name: &Local) {
    if let (Some(entry), false) = (ns.view.workloads.get(name), ns.reloads.contains_key(name)) {
        ns.drifts.insert(name.clone(), Drift::new(entry.workload.stamp_count(), 0, Vec::new()));
        ns.reloads.insert(name.clone(), Box::default());
    }
}

/// Takes a module's request in, or says why not.
pub(crate) fn request(cx: &Context, ns: &mut Namespace, name: &Local, request: Request) -> Result<(), Refusal> {
    if !ns.view.workloads.get(name).is_some_and(|entry| entry.active && !entry.workload.terminating) {
        return Err(Refusal::Gone);
    }
    let watches = |source| ns.drifts.get(name).is_some_and(|drift| drift.watches(source));
    if request.source.as_ref().is_some_and(watches) && !cx.settings.webhook {
        return Err(Refusal::Covered);
    }
    track(ns, name);
    let reload = ns.reloads.get_mut(name).ok_or(Refusal::Gone)?;
    reload.flap.note_change(cx.now);
    reload.requests.push(request);
    Ok(())
}

pub(crate) fn withdraw(ns: &mut Namespace, name: &Local, id: u64) {
    if let Some(reload) = ns.reloads.get_mut(name) {
        reload.withdraw(id);
    }
}

/// Has `--webhook-url` told of a source's change.
pub(crate) fn announce(cx: &Context, ns: &mut Namespace, shared: &mut Shared, source: &SourceId) {
    ns.source_tasks.entry(source.clone()).or_default().announce(cx);
    shared.timers.wake(Target::Source(ns.view.source_key(source)));
}

/// Goes on with a Job that the last leader was making again.
pub(crate) fn resume_job(cx: &Context, ns: &mut Namespace, shared: &mut Shared, job: SavedJob) {
    let Some(kind) = cx.settings.find_kind(|kind| kind.family.capabilities().rollout == Method::RecreateJob) else {
        return;
    };
    let name = (kind, job.name.clone());
    shared.timers.wake(Target::Job(ns.view.key(&name)));
    ns.recreations.insert(name, Recreation::restore(job, cx.now));
}
