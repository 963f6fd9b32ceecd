//! Calls that concern a source and not a workload: confirming it after a takeover, and `--webhook-url`.

use super::index::Namespace;
use super::notice::Reason;
use super::order::Order;
use super::outcome::Plan;
use super::schedule::{Burst, Retry, Target};
use super::{Call, Command, Context, Fault, Outcome, Subject, edges, sources};
use crate::model::record::State;
use crate::model::{SourceId, SourceKey};

#[derive(Debug, Default)]
pub(super) struct Errand {
    confirm: bool,
    announce: Option<Burst>,
    retry: Option<Retry>,
}

fn errand<'a>(cx: &'a mut Context, ns: &Namespace, source: &SourceId) -> &'a mut Errand {
    let key = SourceKey { namespace: ns.name.clone(), id: source.clone() };
    cx.schedule.wake(Target::Source(key.clone()));
    cx.errands.entry(key).or_default()
}

pub(super) fn confirm(cx: &mut Context, ns: &Namespace, source: &SourceId) {
    errand(cx, ns, source).confirm = true;
}

/// Has a change announced, together with any that follow closely.
pub(super) fn announce(cx: &mut Context, ns: &Namespace, source: &SourceId) {
    let (now, debounce) = (cx.now, cx.settings.debounce);
    let errand = errand(cx, ns, source);
    errand.announce = Some(Burst::extend(errand.announce, now, debounce));
}

/// Has a change announced that a record shows, unless that is under way.
pub(super) fn announce_once(cx: &mut Context, ns: &Namespace, source: &SourceId) {
    let key = SourceKey { namespace: ns.name.clone(), id: source.clone() };
    if cx.errands.get(&key).is_none_or(|errand| errand.announce.is_none()) && !cx.schedule.is_busy(&Target::Source(key))
    {
        announce(cx, ns, source);
    }
}

pub(super) fn review(cx: &mut Context, ns: &mut Namespace, key: &SourceKey, has_leave: bool) {
    let target = Target::Source(key.clone());
    let Some(errand) = cx.errands.get_mut(key).filter(|_| !cx.schedule.is_busy(&target)) else { return };
    let quiet_at = match (errand.confirm, errand.announce) {
        (true, _) => cx.now,
        (false, Some(burst)) => burst.ends_at(cx.settings.debounce),
        (false, None) => return drop(cx.errands.remove(key)),
    };
    let at = errand.retry.as_ref().map_or(quiet_at, |retry| retry.at.max(quiet_at));
    cx.schedule.wake_at(&target, (at > cx.now).then_some(at));
    if at > cx.now {
        return;
    }
    let retried = errand.retry.is_some();
    if !has_leave {
        return cx.schedule.enqueue(target, retried, cx.now);
    }

    let (plan, call) = if errand.confirm {
        (Plan::Confirm, Call::ReadSource(key.clone()))
    } else {
        errand.announce = None;
        let watches = |watcher: &_| {
            let record = ns.workloads.get(watcher).and_then(|entry| entry.record());
            record
                .is_some_and(|record| record.position(&key.id).is_ok_and(|at| record.edges[at].started != State::Muted))
        };
        let watchers = ns.watchers_of(&key.id).iter().filter(|it| watches(it)).map(|it| ns.key(it)).collect();
        (Plan::Announce(ns.content(&key.id).cloned()), Call::Announce(key.clone(), watchers))
    };
    if cx.settings.dry_run {
        return apply(cx, ns, key, plan, Outcome::Written { workload: None, at: cx.now });
    }
    let ticket = cx.schedule.launch(target, plan, retried, cx.now);
    cx.out.push(Command::Call(ticket, call));
}

pub(super) fn apply(cx: &mut Context, ns: &mut Namespace, key: &SourceKey, plan: Plan, outcome: Outcome) {
    let subject = Subject::Source(key.clone(), None);
    let retry = errand(cx, ns, &key.id).retry.take();
    match (plan, outcome) {
        // Without the right to read it, the watch's view is all that there is.
        (plan, Outcome::Failed(failure)) if !matches!((&plan, failure.fault), (Plan::Confirm, Fault::Forbidden)) => {
            let mut retry = retry.unwrap_or_default();
            retry.back_off(cx.now);
            let is_news = std::mem::replace(&mut retry.cause, failure.message.clone()) != failure.message;
            errand(cx, ns, &key.id).retry = Some(retry);
            if matches!(plan, Plan::Announce(_)) {
                announce(cx, ns, &key.id);
                let reason = if is_news { Reason::ReloadFail } else { Reason::ReloadFailAgain };
                cx.notify(subject, reason, format!("The webhook failed, and will be tried again: {}", failure.message));
            }
        }
        (Plan::Announce(content), _) => {
            let (reason, verb) =
                if cx.settings.dry_run { (Reason::WouldReload, "Would tell") } else { (Reason::Remark, "Told") };
            cx.notify(subject, reason, format!("{verb} the webhook of its change"));
            for watcher in ns.watchers_of(&key.id) {
                ns.with(&watcher, |ns, entry| {
                    let state = content.as_ref().map(|it| edges::state_of(cx.shards.key(ns.shard), entry, &key.id, it));
                    edges::set_started(cx, ns, entry, &key.id, state.unwrap_or(State::Deleted));
                });
                cx.schedule.wake(Target::Workload(ns.key(&watcher)));
            }
        }
        (_, outcome) => {
            errand(cx, ns, &key.id).confirm = false;
            ns.confirmed.insert(key.id.clone());
            let order = Order::Since(cx.now);
            match outcome {
                Outcome::Source(source) => sources::observe(cx, ns, source, order),
                Outcome::Gone => sources::remove(cx, ns, &key.id, cx.fence.unwrap_or(0), order),
                _ => {}
            }
            sources::resync(cx, ns, &key.id, Order::Start, false);
        }
    }
}
