//! Records how a workload's call ended.

use std::time::Duration;

use super::index::{Entry, Namespace, local};
use super::notice::{Notice, Reason, name_sources};
use super::order::Order;
use super::plan::Work;
use super::restart::{self, Eviction, Step};
use super::schedule::Retry;
use super::{Command, Context, Failure, Fault, Outcome, Request, Subject, WorkloadRef, budget, edges, workloads};
use crate::model::digest::Content;
use crate::model::pod::Pod;
use crate::model::policy::Method;
use crate::model::record::{Data, Edge, Flap, Restart, Stamped, State};
use crate::model::settings::OnRevert;
use crate::model::workload::Update;
use crate::model::{SourceId, Time, Workload};

/// Conflicts and busy answers are routine, and become a failure only after this many in a row.
const ROUTINE_TRIES: u32 = 4;
/// How long a write whose answer was lost may take to show in a watch.
const DOUBT: Duration = Duration::from_secs(60);

/// What a call in flight was made for.
#[derive(Debug)]
pub(super) enum Plan {
    Workload(Box<Intent>),
    Confirm,
    /// With the data that is being announced.
    Announce(Option<Content>),
}

/// What was known when a workload's call was planned. Sources may change again before it ends.
#[derive(Debug)]
pub(super) struct Intent {
    pub workload: WorkloadRef,
    pub work: Work,
    pub method: Method,
    /// The edges that it settles.
    pub edges: Vec<Edge>,
    pub count: u64,
    pub data: Vec<Data>,
    pub healthy: bool,
    /// Whether it counts towards the flap threshold.
    pub throttled: bool,
    pub flap: Flap,
    /// Whether it ends a pause, and does not just clear the mark of one.
    pub resumes: bool,
    pub request: Option<Request>,
}

impl Intent {
    fn is_reload(&self) -> bool {
        !self.edges.is_empty() || self.request.is_some()
    }
}

pub(super) fn apply(cx: &mut Context, ns: &mut Namespace, intent: &Intent, mut outcome: Outcome) {
    // What a patch or a create returns is exactly that write; what a read returns may hide any number of others.
    let (workload, exact) = match &mut outcome {
        Outcome::Written { workload, .. } => (workload.take(), intent.work != Work::Admit),
        Outcome::Failed(failure) => (failure.current.take().filter(|it| !is_left_to_the_watch(ns, it)), false),
        _ => (None, false),
    };
    let (was_read, version) = (workload.is_some(), workload.as_ref().map_or(0, |workload| workload.version()));
    let is_known = |workload: &Workload| ns.workloads.contains_key(&local(&workload.key));
    if let Some(workload) = workload.filter(|workload| is_known(workload) || intent.work == Work::RecreateJob) {
        workloads::observe(cx, ns, *workload, if exact { Order::Live(version) } else { Order::Since(Time::default()) });
    }
    if intent.is_reload() && matches!(outcome, Outcome::Written { .. } | Outcome::Pods(..)) {
        report(cx, intent, Reason::Reloaded);
    }

    let applied = ns.with(&local(&intent.workload.key), |ns, entry| {
        if entry.workload.uid != intent.workload.uid {
            // A Job that has been made again is the same workload as far as flapping goes.
            if let Some(tracked) = entry.tracked.as_mut().filter(|_| intent.work == Work::RecreateJob) {
                tracked.record.flap = intent.flap;
                tracked.record.flap.count_reload(cx.now);
            }
            return false;
        }
        let Some(tracked) = entry.tracked.as_deref_mut() else { return false };
        let mut retry = tracked.retry.take().unwrap_or_default();
        retry.doubted_until = match &outcome {
            Outcome::Failed(failure) if !was_read && failure.fault == Fault::Unknown => cx.now + DOUBT,
            // That this try was turned away says nothing about the one before.
            Outcome::Failed(_) if !was_read => retry.doubted_until,
            _ => cx.now,
        };
        tracked.claims_slot &= cx.now < retry.doubted_until;
        match &outcome {
            Outcome::Failed(failure) => failed(cx, ns, entry, intent, failure, retry, was_read),
            Outcome::Pods(pods, at) => listed(cx, ns, entry, intent, pods, *at),
            Outcome::Written { at, .. } if intent.work != Work::ContinueRestart => {
                written(cx, ns, entry, intent, version, *at)
            }
            other => match (intent.work, tracked.eviction.as_mut(), other) {
                (Work::ContinueRestart, Some(eviction), Outcome::Written { .. }) => eviction.evicted(cx.now),
                (Work::ContinueRestart, Some(eviction), _) => {
                    eviction.blocked = if let Outcome::Blocked(cause) = other { Some(cause.clone()) } else { None };
                    eviction.wait(cx.now);
                }
                (Work::Admit, ..) => drop_request(entry, intent),
                // A 404 is left for the watch to confirm: a server that is still starting gives false ones.
                _ => {
                    let blocked = if let Outcome::Blocked(cause) = other { Some(cause.clone()) } else { None };
                    let mut retry = Retry { blocked: blocked.is_some(), cause: blocked.unwrap_or_default(), ..*retry };
                    retry.back_off(cx.now);
                    tracked.retry = Some(Box::new(retry));
                }
            },
        }
        true
    });
    if let (Outcome::Failed(failure), None | Some(false)) = (&outcome, applied)
        && intent.work == Work::RecreateJob
    {
        cx.notify(
            Subject::Workload(intent.workload.clone()),
            Reason::ReloadFail,
            format!("The reload failed: {}", failure.message),
        );
    }
}

/// Whether a read after a first failure shows someone else's new template, as when `helm upgrade` just beats our
/// patch. Only the live event can prove that this replaces every pod, so it gets until the next try to arrive.
fn is_left_to_the_watch(ns: &Namespace, read: &Workload) -> bool {
    ns.workloads.get(&local(&read.key)).is_some_and(|known| {
        known.workload.template_hash() != read.template_hash()
            && known.tracked.as_ref().is_some_and(|tracked| tracked.retry.is_none())
    })
}

/// Says that a reload happened, or would have.
pub(super) fn report(cx: &mut Context, intent: &Intent, reason: Reason) {
    let sources: Vec<SourceId> = intent.edges.iter().map(|edge| edge.source.clone()).collect();
    let verb = if reason == Reason::WouldReload { "Would reload" } else { "Reloaded" };
    let message = match &intent.request {
        Some(request) => format!("{verb} for {}", request.cause),
        None => {
            let how = match intent.method {
                Method::Stamp => "stamping its pod template",
                Method::Evict => "evicting its pods one at a time",
                Method::RestartAt => "setting spec.restartAt",
                Method::RunJob => "running a Job",
                Method::RecreateJob => "making the Job again",
            };
            format!("{verb} for a change of {}, by {how}", name_sources(&sources))
        }
    };
    cx.out.push(Command::Notify(Notice {
        subject: Subject::Workload(intent.workload.clone()),
        reason,
        message,
        sources,
    }));
}

/// Records the data that was planned, which need not be today's.
pub(super) fn record_reload(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, intent: &Intent) {
    drop_request(entry, intent);
    let Some(tracked) = entry.tracked.as_deref_mut() else { return };
    let record = &mut tracked.record;
    if intent.throttled {
        record.flap.count_reload(cx.now);
    }
    if !intent.edges.is_empty() {
        (record.count, record.stamped, tracked.cannot_evict) = (intent.count, None, false);
    }
    if let Some(waiting) = &mut record.waiting {
        (waiting.due_at, waiting.reason, waiting.until) = (None, crate::model::record::Wait::Debounce, None);
    }
    cx.shards.touch(ns.shard, cx.now);
    for planned in &intent.edges {
        let edge = entry.record().and_then(|record| record.edges.get(record.position(&planned.source).ok()?));
        // If the edge has been made anew meanwhile, what was planned cannot be compared with it.
        if edge.is_some_and(|edge| edge.keys == planned.keys && edge.started != State::Muted) {
            edges::set_started(cx, ns, entry, &planned.source, planned.due.unwrap_or(planned.started));
        }
    }
}

fn drop_request(entry: &mut Entry, intent: &Intent) {
    if let Some((tracked, served)) = entry.tracked.as_mut().zip(intent.request.as_ref()) {
        tracked.requests.retain(|request| request.id != served.id);
    }
}

fn written(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, intent: &Intent, version: u64, at: Time) {
    let subject = Subject::Workload(intent.workload.clone());
    if intent.is_reload() {
        record_reload(cx, ns, entry, intent);
    }
    let (workload, Some(tracked)) = (&entry.workload, entry.tracked.as_deref_mut()) else { return };
    let record = &mut tracked.record;
    if intent.resumes {
        cx.notify(subject.clone(), Reason::Resumed, "Resumed at the end of its pause period".into());
    }
    if matches!(intent.work, Work::Patch { reload: true, .. }) && intent.method == Method::Stamp {
        record.stamped = Some(Stamped { version, cutoff: at.next_second() });
        let left = match workload.update {
            Update::All => None,
            Update::OnDelete => {
                Some("Its update strategy is OnDelete, so its pods keep the old data until they are deleted")
            }
            Update::Partition => {
                Some("It is partitioned, so the pods below the partition keep the old data until they are deleted")
            }
        };
        match left {
            Some(message) => cx.notify(subject, Reason::PodsNotReplaced, message.into()),
            // The rollout replaces whatever a restart had left to do.
            None => (record.restart, tracked.eviction) = (None, None),
        }
    }
    if intent.resumes || (intent.is_reload() && !workload.family.is_batch()) {
        budget::begin(cx, record, workload, intent.healthy, intent.data.clone());
        cx.shards.touch(ns.shard, cx.now);
    }
}

fn listed(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, intent: &Intent, pods: &[Pod], at: Time) {
    if intent.work == Work::BeginRestart {
        record_reload(cx, ns, entry, intent);
    }
    let (workload, Some(tracked)) = (&entry.workload, entry.tracked.as_deref_mut()) else { return };
    let (subject, record) = (Subject::Workload(intent.workload.clone()), &mut tracked.record);
    let cutoff = match (intent.work, record.restart.zip(tracked.eviction.as_mut())) {
        (Work::BeginRestart, _) => at.next_second(),
        (Work::CheckRevert, _) => {
            let Some(stamped) = record.stamped.take() else { return };
            cx.shards.touch(ns.shard, cx.now);
            let (stale, restarts) =
                (restart::stale(pods, stamped.cutoff).count(), cx.settings.on_revert == OnRevert::Restart);
            if stale == 0 {
                return;
            }
            let next = if restarts { "they are now evicted one at a time" } else { "the stamp is not put back" };
            cx.notify(
                subject,
                Reason::Reverted,
                format!("Someone removed the stamp while {stale} of its pods still had the old data; {next}"),
            );
            if !restarts {
                return;
            }
            stamped.cutoff
        }
        (_, Some((restart, eviction))) => {
            match restart::next_step(workload, restart, pods, at) {
                Step::Evict(pod) => eviction.next = Some(pod.clone()),
                // Under a budget the last pod must prove itself too, and the workload's status may lag behind it.
                Step::Done { whole } if whole || record.rolling.is_none() => {
                    (record.restart, tracked.eviction) = (None, None);
                    cx.shards.touch(ns.shard, cx.now);
                }
                Step::Wait | Step::Done { .. } => {
                    eviction.blocked = None;
                    eviction.wait(cx.now);
                }
            }
            return;
        }
        (_, None) => return,
    };

    let staying = pods.iter().filter(|pod| pod.leaves_at.is_none()).count().try_into().unwrap_or(u32::MAX);
    let earlier = record.restart.unwrap_or(Restart { cutoff, pods: staying });
    record.restart = Some(Restart { cutoff: cutoff.max(earlier.cutoff), ..earlier });
    let had_slot = record.rolling.as_ref().and_then(|rolling| rolling.since);
    budget::begin(cx, record, workload, intent.healthy, intent.data.clone());
    if let Some(rolling) = record.rolling.as_mut().filter(|_| intent.work == Work::CheckRevert) {
        rolling.since = had_slot;
    }
    tracked.eviction = Some(Box::new(Eviction::new(cx.shards.touch(ns.shard, cx.now), cx.now)));
}

fn failed(
    cx: &mut Context,
    ns: &Namespace,
    entry: &mut Entry,
    intent: &Intent,
    failure: &Failure,
    mut retry: Box<Retry>,
    was_read: bool,
) {
    let subject = Subject::Workload(intent.workload.clone());
    let Some(tracked) = entry.tracked.as_deref_mut() else { return };
    match (intent.work, failure.fault) {
        (Work::BeginRestart, Fault::Forbidden) => {
            tracked.cannot_evict = true;
            return cx.notify(
                subject,
                Reason::RestartUnavailable,
                format!("It is stamped in place of a restart: {}", failure.message),
            );
        }
        (Work::CheckRevert, Fault::Forbidden | Fault::Refused) => {
            tracked.record.stamped = None;
            cx.shards.touch(ns.shard, cx.now);
            let message =
                "Someone removed the stamp before its rollout was seen to end, so pods may still have the old data";
            return cx.notify(
                subject,
                Reason::Reverted,
                format!("{message}; the stamp is not put back ({})", failure.message),
            );
        }
        _ => {}
    }

    let routine = matches!(failure.fault, Fault::Conflict | Fault::Busy(_)) && retry.tries < ROUTINE_TRIES;
    retry.blocked = false;
    retry.back_off(cx.now);
    if routine && was_read {
        retry.at = cx.now;
    } else if !routine {
        let is_news = std::mem::replace(&mut retry.cause, failure.message.clone()) != failure.message;
        // At the longest backoff, a hundred tries come to just under the hour for which an event is kept.
        let reason =
            if is_news || retry.tries.is_multiple_of(100) { Reason::ReloadFail } else { Reason::ReloadFailAgain };
        cx.notify(subject, reason, format!("The reload failed, and will be tried again: {}", failure.message));
    }
    tracked.retry = Some(retry);
}
