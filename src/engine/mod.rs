//! The controller's decisions: `(state, input, now) -> commands`.
//!
//! The engine compares state and does not react to events: for each workload it knows the data that the pods
//! were started with, and a reload is owed while that differs from the data now. It does no I/O and reads no
//! clock, so a simulator can drive it through any schedule. It imports only [`model`](crate::model).

mod act;
mod budget;
mod csi;
mod edges;
mod errand;
mod feeds;
mod flap;
mod gates;
mod history;
mod index;
mod intake;
mod message;
mod notice;
mod order;
mod outcome;
mod plan;
mod receipt;
pub mod restart;
mod review;
mod schedule;
mod shards;
mod source_map;
mod sources;
mod workloads;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub use feeds::feeds;
pub use gates::GATES;
pub use message::*;
pub use notice::{Notice, Reason, Subject, name_sources};
pub use schedule::{HUNG_FACTOR, MAX_IN_FLIGHT};

use self::gates::Closed;
use self::index::{Namespace, local};
use self::outcome::Plan;
use self::review::Leave;
use self::schedule::Target;
use crate::model::digest::Key;
use crate::model::record::{Record, Wait};
use crate::model::{Settings, SourceKey, Time};

/// All of the engine but its index, so that the two can be borrowed apart.
#[derive(Debug)]
struct Context {
    settings: Arc<Settings>,
    now: Time,
    /// Since when this replica leads.
    led_at: Option<Time>,
    stopping: bool,
    fence: Option<u64>,
    feeds: feeds::Feeds,
    shards: shards::Shards,
    schedule: schedule::Schedule,
    budget: budget::Budget,
    errands: BTreeMap<SourceKey, errand::Errand>,
    /// Deleted sources, by when they are forgotten.
    lingering: VecDeque<(Time, SourceKey)>,
    out: Vec<Command>,
}

impl Context {
    fn notify(&mut self, subject: Subject, reason: Reason, message: String) {
        self.out.push(Command::Notify(Notice { subject, reason, message, sources: Vec::new() }));
    }
}

/// The figures behind the gauges.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// How many reloads wait, by what for.
    pub pending: BTreeMap<Wait, usize>,
    /// Since when the oldest of them is owed.
    pub oldest: Option<Time>,
    /// How many slots of the budget are taken.
    pub rollouts: usize,
    /// How many calls wait for room.
    pub queued: usize,
    /// How many sources are known.
    pub sources: usize,
    /// How many workloads are known.
    pub workloads: usize,
    /// Whether the last write of every shard worked.
    pub storing: bool,
}

/// The state of one replica.
#[derive(Debug)]
pub struct Engine {
    cx: Context,
    namespaces: BTreeMap<Arc<str>, Box<Namespace>>,
}

impl Engine {
    /// An engine that knows nothing, and only watches until it is told to [lead](Input::Lead).
    pub fn new(settings: Arc<Settings>) -> Self {
        let cx = Context {
            now: Time::default(),
            led_at: None,
            stopping: false,
            fence: None,
            feeds: feeds::Feeds::new(&settings),
            shards: shards::Shards::new(!settings.dry_run),
            schedule: schedule::Schedule::new(),
            budget: budget::Budget::default(),
            errands: BTreeMap::new(),
            lingering: VecDeque::new(),
            out: Vec::new(),
            settings,
        };
        Self { cx, namespaces: BTreeMap::new() }
    }

    /// Takes in one input. What follows from it comes out of the next [`poll`](Self::poll).
    pub fn handle(&mut self, input: Input, now: Time) {
        self.cx.now = now;
        match input {
            Input::Feed(feed, event) => self.on_feed(&feed, event),
            Input::Lead { fence } => {
                (self.cx.led_at, self.cx.fence) = (Some(now), fence);
                if fence.is_some() && self.cx.settings.budget > 0 {
                    // Slots are counted from the workloads, so no stamp of the last leader may be missed.
                    self.cx.out.extend(self.cx.feeds.distrust_workloads(now).into_iter().map(Command::Relist));
                }
            }
            Input::Loaded(shard, loaded) => self.on_loaded(shard, loaded),
            Input::Stored(shard, storage) => {
                for workload in self.cx.shards.stored(shard, storage, now) {
                    self.cx.schedule.wake(Target::Workload(workload));
                }
            }
            Input::Done(ticket, outcome) => self.on_outcome(ticket, outcome),
            Input::Request(key, request) => self.in_namespace(&key.namespace, |cx, ns| {
                let id = request.id;
                let taken = ns.with(&local(&key), |ns, entry| workloads::request(cx, ns, entry, request));
                cx.out.extend(taken.unwrap_or(Err(Refusal::Gone)).err().map(|refusal| Command::Refuse(id, refusal)));
            }),
            Input::Withdraw(key, id) => {
                let entry = self.namespaces.get_mut(&key.namespace).and_then(|ns| ns.workloads.get_mut(&local(&key)));
                if let Some(tracked) = entry.and_then(|entry| entry.tracked.as_mut()) {
                    tracked.requests.retain(|request| request.id != id);
                    self.cx.schedule.wake(Target::Workload(key));
                }
            }
            Input::Stop => self.cx.stopping = true,
        }
    }

    fn on_outcome(&mut self, ticket: Ticket, outcome: Outcome) {
        let fault = if let Outcome::Failed(failure) = &outcome { Some(failure.fault) } else { None };
        let Some(flight) = self.cx.schedule.land(ticket, fault, self.cx.now) else { return };
        match (&flight.target, flight.plan) {
            (Target::Workload(key), Plan::Workload(intent)) => {
                let called =
                    Count::Called { kind: key.kind, worked: fault.is_none(), took: self.cx.now - flight.started };
                self.cx.out.push(Command::Count(called));
                self.in_namespace(&key.namespace, |cx, ns| outcome::apply(cx, ns, &intent, outcome));
            }
            (Target::Source(key), plan) => {
                self.in_namespace(&key.namespace, |cx, ns| errand::apply(cx, ns, key, plan, outcome))
            }
            (Target::Workload(_), _) => {}
        }
        self.cx.schedule.wake(flight.target);
    }

    /// Decides what is to be done now.
    pub fn poll(&mut self, now: Time) -> Vec<Command> {
        self.cx.now = now;
        while let Some((_, key)) = self.cx.lingering.pop_front_if(|(at, _)| *at <= now) {
            self.in_namespace(&key.namespace, |_, ns| sources::bury(ns, &key.id));
        }
        if self.cx.lingering.is_empty() {
            self.cx.lingering.shrink_to_fit();
        }
        self.dispatch();

        let cx = &mut self.cx;
        if cx.feeds.unsynced().next().is_none() {
            cx.shards.mark_first();
        }
        let last_chance = cx.stopping && cx.schedule.in_flight() == 0;
        cx.out.extend(cx.shards.take_due(now, last_chance).into_iter().map(Command::Store));
        std::mem::take(&mut cx.out)
    }

    /// Looks at everything that has been woken before anything acts, so that slots and halts are up to date.
    fn dispatch(&mut self) {
        loop {
            while let Some(target) = self.cx.schedule.next_woken(self.cx.now) {
                self.review(&target, Leave::None);
            }
            if self.cx.stopping || !self.cx.schedule.has_room(self.cx.now) {
                break;
            }
            if let Some(key) = self.cx.budget.next(self.cx.settings.budget).filter(|_| self.is_acting()) {
                self.review(&Target::Workload(key), Leave::Slot);
            } else if let Some((target, since)) = self.cx.schedule.dequeue() {
                self.cx.out.push(Command::Count(Count::Dispatched(self.cx.now - since)));
                self.review(&target, Leave::Call);
            } else {
                break;
            }
        }
        if self.cx.budget.next(self.cx.settings.budget).is_none() {
            for key in std::mem::take(&mut self.cx.budget.newcomers) {
                if self.cx.budget.is_waiting(&key) {
                    let closed = Closed::new(Wait::Budget, None);
                    self.in_namespace(&key.namespace, |cx, ns| {
                        ns.with(&local(&key), |ns, entry| review::note_wait(cx, ns, entry, &closed))
                    });
                }
            }
        }
    }

    fn review(&mut self, target: &Target, leave: Leave) {
        match target {
            Target::Workload(key) => self.in_namespace(&key.namespace, |cx, ns| {
                ns.with(&local(key), |ns, entry| review::review(cx, ns, entry, leave));
            }),
            Target::Source(key) => {
                self.in_namespace(&key.namespace, |cx, ns| errand::review(cx, ns, key, leave != Leave::None))
            }
        }
    }

    /// When [`poll`](Self::poll) has something to do, if no input comes first.
    pub fn next_wake(&self) -> Option<Time> {
        let cx = &self.cx;
        let store = cx.shards.next_wake().filter(|_| !cx.stopping);
        [cx.schedule.next_wake(cx.now), store, cx.lingering.front().map(|(at, _)| *at)].into_iter().flatten().min()
    }

    /// The key and the records of one shard of the ledger.
    pub fn shard(&self, shard: usize) -> (&Key, impl Iterator<Item = &Record>) {
        let namespaces = self.namespaces.values().filter(move |ns| ns.shard == shard);
        (self.cx.shards.key(shard), namespaces.flat_map(|ns| ns.records()))
    }

    /// The feeds whose first list has not ended.
    pub fn unsynced(&self) -> impl Iterator<Item = &Feed> {
        self.cx.feeds.unsynced()
    }

    /// Whether what was known when the last feed synced has been stored, or cannot be.
    pub fn has_first_checkpoint(&self) -> bool {
        self.cx.shards.has_first_checkpoint()
    }

    /// Whether it leads, has its ledger, and has seen all that it is going to of the cluster.
    pub fn is_acting(&self) -> bool {
        self.cx.led_at.is_some() && self.cx.feeds.is_settled() && self.cx.shards.all_loaded()
    }

    /// Whether any call is in flight.
    pub fn is_calling(&self) -> bool {
        self.cx.schedule.in_flight() > 0
    }

    /// Whether, after [`Input::Stop`], nothing is left to finish or to store.
    pub fn has_stopped(&self) -> bool {
        self.cx.stopping && self.cx.schedule.in_flight() == 0 && self.cx.shards.is_flushed()
    }

    /// Counts what there is.
    pub fn census(&self) -> Census {
        let mut census = Census {
            rollouts: self.cx.budget.in_flight(),
            queued: self.cx.schedule.depth(),
            storing: self.cx.shards.is_storing(),
            ..Census::default()
        };
        for ns in self.namespaces.values() {
            census.sources += ns.sources.values().filter(|source| !source.deleted).count();
            census.workloads += ns.workloads.len();
            for waiting in ns.records().filter_map(|record| record.waiting) {
                *census.pending.entry(waiting.reason).or_default() += 1;
                census.oldest = Some(census.oldest.map_or(waiting.since, |oldest| oldest.min(waiting.since)));
            }
        }
        census
    }
}
