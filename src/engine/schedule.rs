//! When to look at what, and how many calls may be in flight.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::outcome::Plan;
use super::{Fault, Ticket};
use crate::model::{SourceKey, Time, WorkloadKey};

/// The most calls in flight.
pub const MAX_IN_FLIGHT: usize = 8;
/// A call that has hung this long stops counting, so that a slow admission webhook delays no one else.
const HUNG: Duration = Duration::from_secs(2);
/// How many times the bound may be in flight, hung calls included.
pub const HUNG_FACTOR: usize = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Something that has at most one call in flight.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Workload(WorkloadKey),
    Source(SourceKey),
}

/// Changes that came close together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Burst {
    first: Time,
    last: Time,
}

impl Burst {
    pub fn extend(burst: Option<Self>, now: Time, debounce: Duration) -> Self {
        let first = burst.filter(|burst| now - burst.last < debounce).map_or(now, |burst| burst.first);
        Self { first, last: now }
    }

    pub fn ends_at(self, debounce: Duration) -> Time {
        (self.last + debounce).min(self.first + debounce.saturating_mul(10))
    }
}

/// A call that has to be made again.
#[derive(Debug, Default)]
pub(super) struct Retry {
    pub at: Time,
    pub tries: u32,
    /// Whether it waits for a running Job, and not after a failure.
    pub blocked: bool,
    pub cause: String,
    /// Until when an earlier try may turn out to have worked.
    pub doubted_until: Time,
}

impl Retry {
    pub fn back_off(&mut self, now: Time) {
        self.at = now + (FIRST_BACKOFF * (1 << self.tries.min(6))).min(LONGEST_BACKOFF);
        self.tries = self.tries.saturating_add(1);
    }
}

#[derive(Debug)]
pub(super) struct Flight {
    pub target: Target,
    pub plan: Plan,
    pub started: Time,
    retried: bool,
}

#[derive(Debug)]
pub(super) struct Schedule {
    woken: BTreeSet<Target>,
    timers: BTreeSet<(Time, Target)>,
    alarms: BTreeMap<Target, Time>,
    /// First tries, then retries.
    queues: [VecDeque<(Target, Time)>; 2],
    queued: BTreeSet<Target>,
    flights: BTreeMap<Ticket, Flight>,
    tickets: u64,
    limit: usize,
    successes: usize,
    paused_until: Time,
}

impl Schedule {
    pub fn new() -> Self {
        Self {
            woken: BTreeSet::new(),
            timers: BTreeSet::new(),
            alarms: BTreeMap::new(),
            queues: Default::default(),
            queued: BTreeSet::new(),
            flights: BTreeMap::new(),
            tickets: 0,
            limit: MAX_IN_FLIGHT,
            successes: 0,
            paused_until: Time(i64::MIN),
        }
    }

    /// Has the target looked at before the next commands go out.
    pub fn wake(&mut self, target: Target) {
        self.woken.insert(target);
    }

    /// Replaces the target's timer.
    pub fn wake_at(&mut self, target: &Target, at: Option<Time>) {
        if let Some(old) = self.alarms.remove(target) {
            self.timers.remove(&(old, target.clone()));
        }
        if let Some(at) = at {
            self.alarms.insert(target.clone(), at);
            self.timers.insert((at, target.clone()));
        }
    }

    pub fn next_woken(&mut self, now: Time) -> Option<Target> {
        self.woken.pop_first().or_else(|| {
            let (_, target) = self.timers.first().filter(|(at, _)| *at <= now)?.clone();
            self.wake_at(&target, None);
            Some(target)
        })
    }

    /// Puts a target in line for a call. What that call is gets decided when its turn comes.
    pub fn enqueue(&mut self, target: Target, retried: bool, now: Time) {
        if self.queued.insert(target.clone()) {
            self.queues[usize::from(retried)].push_back((target, now));
        }
    }

    /// The next in line, and since when. Retries never take more than half of the room.
    pub fn dequeue(&mut self) -> Option<(Target, Time)> {
        let may_retry = self.flights.values().filter(|flight| flight.retried).count() < self.limit.div_ceil(2);
        let [first, retries] = &mut self.queues;
        let next = first.pop_front().or_else(|| if may_retry { retries.pop_front() } else { None });
        if first.is_empty() {
            first.shrink_to(MAX_IN_FLIGHT);
        }
        next.filter(|(target, _)| self.queued.remove(target))
    }

    pub fn depth(&self) -> usize {
        self.queued.len()
    }

    pub fn in_flight(&self) -> usize {
        self.flights.len()
    }

    pub fn is_busy(&self, target: &Target) -> bool {
        self.flights.values().any(|flight| flight.target == *target)
    }

    pub fn has_room(&self, now: Time) -> bool {
        let young = self.flights.values().filter(|flight| now - flight.started < HUNG).count();
        now >= self.paused_until && young < self.limit && self.flights.len() < self.limit * HUNG_FACTOR
    }

    pub fn launch(&mut self, target: Target, plan: Plan, retried: bool, now: Time) -> Ticket {
        self.tickets += 1;
        self.flights.insert(Ticket(self.tickets), Flight { target, plan, started: now, retried });
        Ticket(self.tickets)
    }

    /// Ends a call. A busy server halves the bound, and a full round of successes adds one to it.
    pub fn land(&mut self, ticket: Ticket, fault: Option<Fault>, now: Time) -> Option<Flight> {
        match fault {
            Some(Fault::Busy(wait)) => {
                (self.limit, self.successes) = (self.limit.div_ceil(2), 0);
                self.paused_until = self.paused_until.max(now + wait.unwrap_or_default().min(LONGEST_BACKOFF));
            }
            None if self.successes >= self.limit => {
                (self.limit, self.successes) = ((self.limit + 1).min(MAX_IN_FLIGHT), 0)
            }
            None => self.successes += 1,
            Some(_) => {}
        }
        self.flights.remove(&ticket)
    }

    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let room = self.flights.values().map(|flight| flight.started + HUNG).chain([self.paused_until]);
        room.filter(|at| *at > now).chain(self.timers.first().map(|(at, _)| *at)).min()
    }
}
