//! Keeps the index of workloads, and gives each that needs one a record.

use std::sync::Arc;

use super::edges::Changed;
use super::history::{History, Shift};
use super::index::{Entry, Local, Namespace, Tracked, local};
use super::notice::Reason;
use super::order::Order;
use super::schedule::Target;
use super::{Command, Context, Refusal, Request, Resource, Subject, budget, edges};
use crate::model::record::{Record, State};
use crate::model::{Family, KindId, Policy, Problem, Workload};

pub(super) fn observe(cx: &mut Context, ns: &mut Namespace, mut workload: Workload, order: Order) {
    workload.key.namespace = ns.name.clone();
    let name = local(&workload.key);
    let epoch = cx.feeds.epoch(Resource::Workload(name.0), &ns.name);
    let old = ns.workloads.get(&name);
    if old.is_some_and(|old| is_behind(old, workload.version(), epoch)) {
        return;
    }
    if old.is_some_and(|old| old.workload.uid != workload.uid) {
        remove(cx, ns, &name, 0);
    }

    let lenders = [ns.workloads.get(&name).map(|old| &old.workload), Some(&workload)]
        .map(|it| Some(it?.lender.as_ref()?.name.clone()));
    if let Some(lender) = &lenders[0] {
        ns.borrowers.remove(&(lender.clone(), name.clone()));
    }
    if let Some(lender) = &lenders[1] {
        ns.borrowers.insert((lender.clone(), name.clone()));
        workload.borrow(deployment(cx, lender).and_then(|it| ns.workloads.get(&it)).map(|entry| &entry.workload));
    }
    let lends = workload.family == Family::Deployment;
    update(cx, ns, workload, order, Some(epoch));
    if lends {
        lend(cx, ns, &name, order);
    }
    for lender in lenders.iter().flatten() {
        resync_lender(cx, ns, lender);
    }
}

/// A write's answer may be ahead of the watch. A new list is trusted whatever its versions.
fn is_behind(old: &Entry, version: u64, epoch: u32) -> bool {
    old.epoch == epoch && version != 0 && version <= old.workload.version()
}

fn update(cx: &mut Context, ns: &mut Namespace, workload: Workload, order: Order, epoch: Option<u32>) {
    let name = local(&workload.key);
    let entry = match ns.workloads.remove(&name) {
        Some(mut entry) => {
            entry.epoch = epoch.unwrap_or(entry.epoch);
            advance(cx, ns, &mut entry, workload, order);
            entry
        }
        None => {
            let (policy, history) = (Policy::read(&workload, &cx.settings), History::new(&workload, order));
            let epoch = epoch.unwrap_or(0);
            let mut entry = Box::new(Entry { workload, policy, history, epoch, active: false, tracked: None });
            activate(cx, ns, &mut entry, order);
            entry
        }
    };
    ns.workloads.insert(local(&entry.workload.key), entry);
}

fn advance(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, mut workload: Workload, order: Order) {
    // Other indexes share the strings that are already here.
    (workload.key, workload.uid) = (entry.workload.key.clone(), entry.workload.uid.clone());
    let same_template = workload.template == entry.workload.template;
    if same_template {
        workload.template = entry.workload.template.clone();
    }
    let old = std::mem::replace(&mut entry.workload, workload);
    let new = &entry.workload;
    let shift = entry.history.advance(&old, new, order);
    let shape = |it: &Workload| (it.template.is_some(), it.selector.is_some(), it.terminating);
    let same_policy = old.annotations == new.annotations && shape(&old) == shape(new);
    let known =
        if same_policy { None } else { Some(std::mem::replace(&mut entry.policy, Policy::read(new, &cx.settings))) };
    if !entry.active {
        return;
    }
    if let Some(known) = known {
        report_problems(cx, entry, &known.problems);
    }
    if old.stamp_count() > entry.workload.stamp_count() && entry.tracked.is_some() {
        cx.notify(
            Subject::Workload(entry.reference()),
            Reason::Remark,
            "Someone removed its stamp, which is not put back".into(),
        );
    }

    if let Some(tracked) = &mut entry.tracked {
        tracked.eviction.iter_mut().for_each(|eviction| eviction.nudge());
        match shift {
            Shift::Replaces => tracked.record.stamped = None,
            Shift::Returns => {
                for (source, started) in std::mem::take(&mut tracked.skipped) {
                    edges::set_started(cx, ns, entry, &source, started);
                }
            }
            Shift::None | Shift::Unproven => {}
        }
    }
    if !same_policy || !same_template {
        refresh(cx, ns, entry, order, if same_policy { Changed::OnlyTemplate } else { Changed::Anything });
    }
    if entry.tracked.is_some() {
        cx.schedule.wake(Target::Workload(entry.workload.key.clone()));
    }
}

/// Starts to judge a workload, if enough is known by now.
pub(super) fn activate(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, order: Order) {
    if entry.active || !cx.judges(ns, entry.workload.key.kind) {
        return;
    }
    entry.active = true;
    report_problems(cx, entry, &[]);
    let stored = ns.dormant.remove(&entry.workload.uid);
    let order = if stored.is_some() { Order::Start } else { order };
    if let Some(mut record) = stored {
        let (name, key) = (local(&entry.workload.key), &entry.workload.key);
        (record.namespace, record.name, record.uid) =
            (key.namespace.clone(), key.name.clone(), entry.workload.uid.clone());
        record.kind = cx.settings.kind(key.kind).qualified.clone();
        ns.watchers.extend(record.edges.iter().map(|edge| (edge.source.clone(), name.clone())));
        ns.victims.extend((!record.failed_on.is_empty()).then_some(name));
        entry.tracked = Some(Box::new(Tracked { record, ..Tracked::default() }));
    }
    refresh(cx, ns, entry, order, Changed::Anything);
}

/// Makes a workload's record fit its annotations and its template.
pub(super) fn refresh(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, order: Order, changed: Changed) {
    if entry.workload.terminating {
        return untrack(cx, ns, entry);
    }
    if needs_record(entry) {
        track(cx, ns, entry);
    }
    if entry.tracked.is_some() {
        edges::sync_all(cx, ns, entry, order, changed);
        cx.schedule.wake(Target::Workload(entry.workload.key.clone()));
    }
}

fn needs_record(entry: &Entry) -> bool {
    let names_any = crate::model::SourceKind::ALL.into_iter().any(|kind| entry.policy.named(kind).is_some());
    entry.workload.has_pause_mark()
        || (entry.policy.is_opted_in() && (names_any || !entry.workload.references().is_empty()))
}

fn track(cx: &mut Context, ns: &Namespace, entry: &mut Entry) {
    let Entry { workload, tracked: tracked @ None, .. } = entry else { return };
    let record = Record {
        uid: workload.uid.clone(),
        kind: cx.settings.kind(workload.key.kind).qualified.clone(),
        namespace: ns.name.clone(),
        name: workload.key.name.clone(),
        count: workload.stamp_count(),
        ..Record::default()
    };
    *tracked = Some(Box::new(Tracked { record, ..Tracked::default() }));
    cx.shards.touch(ns.shard, cx.now);
}

/// Drops the record of a workload that watches nothing, once nothing is under way for it.
pub(super) fn untrack_if_idle(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry) {
    let Some(tracked) = entry.tracked.as_deref().filter(|_| !needs_record(entry)) else { return };
    let record = &tracked.record;
    let busy = record.waiting.is_some()
        || record.rolling.is_some()
        || !record.failed_on.is_empty()
        || !tracked.requests.is_empty();
    if !busy && record.flap.is_quiet(cx.now) && !cx.schedule.is_busy(&Target::Workload(entry.workload.key.clone())) {
        untrack(cx, ns, entry);
    }
}

pub(super) fn untrack(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry) {
    let Some(tracked) = entry.tracked.take() else { return };
    let (key, name) = (&entry.workload.key, local(&entry.workload.key));
    for edge in &tracked.record.edges {
        ns.watchers.remove(&(edge.source.clone(), name.clone()));
    }
    ns.patterned.remove(&name);
    ns.victims.remove(&name);
    budget::wake_watchers(cx, ns, tracked.record.failed_on.iter());
    cx.out.extend(tracked.requests.iter().map(|request| Command::Refuse(request.id, Refusal::Gone)));
    cx.budget.set(key, false, None);
    cx.schedule.wake_at(&Target::Workload(key.clone()), None);
    cx.shards.touch(ns.shard, cx.now);
}

/// Notes a deletion. Its `version` is 0 if it is not known.
pub(super) fn remove(cx: &mut Context, ns: &mut Namespace, name: &Local, version: u64) {
    let epoch = cx.feeds.epoch(Resource::Workload(name.0), &ns.name);
    // A deletion can share its version with the last update, when that removed a finalizer.
    if ns.workloads.get(name).is_some_and(|old| is_behind(old, version, epoch) && version != old.workload.version()) {
        return;
    }
    let Some(mut entry) = ns.workloads.remove(name) else { return };
    untrack(cx, ns, &mut entry);
    if let Some(lender) = entry.workload.lender {
        ns.borrowers.remove(&(lender.name.clone(), name.clone()));
        resync_lender(cx, ns, &lender.name);
    } else if entry.workload.family == Family::Deployment {
        lend(cx, ns, name, Order::Start);
    }
}

/// Removes the workloads of a kind that the list which has just ended did not have.
pub(super) fn sweep(cx: &mut Context, ns: &mut Namespace, kind: KindId, epoch: u32) {
    let gone = ns.workloads.iter().filter(|(name, entry)| name.0 == kind && entry.epoch != epoch);
    for name in gone.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        remove(cx, ns, &name, 0);
    }
}

/// Takes a module's request in, or says why not.
pub(super) fn request(cx: &mut Context, ns: &Namespace, entry: &mut Entry, request: Request) -> Result<(), Refusal> {
    if !entry.active || entry.workload.terminating {
        return Err(Refusal::Gone);
    }
    let edge =
        entry.record().zip(request.source.as_ref()).and_then(|(it, source)| it.edges.get(it.position(source).ok()?));
    if edge.is_some_and(|edge| edge.started != State::Muted) && !cx.settings.webhook {
        return Err(Refusal::Covered);
    }
    track(cx, ns, entry);
    let tracked = entry.tracked.as_mut().ok_or(Refusal::Gone)?;
    tracked.record.flap.stir(cx.now);
    tracked.requests.push(request);
    cx.schedule.wake(Target::Workload(entry.workload.key.clone()));
    Ok(())
}

fn report_problems(cx: &mut Context, entry: &Entry, known: &[Problem]) {
    for problem in entry.policy.problems.iter().filter(|problem| !known.contains(problem)) {
        cx.notify(Subject::Workload(entry.reference()), Reason::InvalidAnnotation, problem.message.clone());
    }
}

fn deployment(cx: &Context, name: &Arc<str>) -> Option<Local> {
    Some((cx.settings.deployment_kind()?, name.clone()))
}

/// Passes a Deployment's template on to the Rollouts that refer to it.
fn lend(cx: &mut Context, ns: &mut Namespace, deployment: &Local, order: Order) {
    let borrowers = ns.borrowers_of(&deployment.1);
    for borrower in &borrowers {
        let Some(mut workload) = ns.workloads.get(borrower).map(|entry| entry.workload.clone()) else { continue };
        workload.borrow(ns.workloads.get(deployment).map(|entry| &entry.workload));
        update(cx, ns, workload, order, None);
    }
    if !borrowers.is_empty() {
        resync_lender(cx, ns, &deployment.1);
    }
}

/// What a Deployment leaves to a Rollout depends on that Rollout.
fn resync_lender(cx: &mut Context, ns: &mut Namespace, lender: &Arc<str>) {
    let Some(name) = deployment(cx, lender).filter(|name| ns.workloads.get(name).is_some_and(|entry| entry.active))
    else {
        return;
    };
    ns.with(&name, |ns, entry| refresh(cx, ns, entry, Order::Start, Changed::Anything));
}
