//! How many calls may be in flight, and who is next.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::retry::LONGEST_BACKOFF;
use super::timers::Target;
use crate::engine::message::{Fault, Ticket};
use crate::model::Time;

/// The most calls in flight.
pub const MAX_IN_FLIGHT: usize = 8;
/// A call that has hung this long stops counting, so that a slow admission webhook delays no one else.
const HUNG: Duration = Duration::from_secs(2);
/// How many times the bound may be in flight, hung calls included.
pub const HUNG_FACTOR: usize = 4;

/// A call in flight, and `plan`, which is what it was made for.
#[derive(Debug)]
pub(crate) struct Flight<P> {
    pub target: Target,
    pub plan: P,
    pub started: Time,
    is_retry: bool,
}

#[derive(Debug)]
pub(crate) struct Calls<P> {
    /// First tries, then retries.
    queues: [VecDeque<(Target, Time)>; 2],
    queued: BTreeSet<Target>,
    flights: BTreeMap<Ticket, Flight<P>>,
    tickets: u64,
    limit: usize,
    successes: usize,
    paused_until: Time,
}

impl<P> Calls<P> {
    pub fn new() -> Self {
        Self {
            queues: Default::default(),
            queued: BTreeSet::new(),
            flights: BTreeMap::new(),
            tickets: 0,
            limit: MAX_IN_FLIGHT,
            successes: 0,
            paused_until: Time(i64::MIN),
        }
    }

    /// Puts a target in line for a call. What that call is gets decided when its turn comes.
    pub fn enqueue(&mut self, target: Target, is_retry: bool, now: Time) {
        if self.queued.insert(target.clone()) {
            self.queues[usize::from(is_retry)].push_back((target, now));
        }
    }

    /// The next in line, and since when. Retries never take more than half of the room.
    pub fn dequeue(&mut self) -> Option<(Target, Time)> {
        let may_retry = self.flights.values().filter(|flight| flight.is_retry).count() < self.limit.div_ceil(2);
        let [first, retries] = &mut self.queues;
        let next = first.pop_front().or_else(|| if may_retry { retries.pop_front() } else { None })?;
        if first.is_empty() {
            first.shrink_to(MAX_IN_FLIGHT);
        }
        self.queued.remove(&next.0);
        Some(next)
    }

    pub fn queued(&self) -> usize {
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

    pub fn launch(&mut self, target: Target, plan: P, is_retry: bool, now: Time) -> Ticket {
        self.tickets += 1;
        self.flights.insert(Ticket(self.tickets), Flight { target, plan, started: now, is_retry });
        Ticket(self.tickets)
    }

    /// Ends a call. A busy server halves the bound, and a full round of successes adds one to it.
    pub fn land(&mut self, ticket: Ticket, fault: Option<Fault>, now: Time) -> Option<Flight<P>> {
        match fault {
            Some(Fault::Busy(wait)) => {
                self.limit = self.limit.div_ceil(2);
                self.successes = 0;
                self.paused_until = self.paused_until.max(now + wait.unwrap_or_default().min(LONGEST_BACKOFF));
            }
            None if self.successes >= self.limit => {
                self.limit = (self.limit + 1).min(MAX_IN_FLIGHT);
                self.successes = 0;
            }
            None => self.successes += 1,
            Some(_) => {}
        }
        self.flights.remove(&ticket)
    }

    /// When there may be more room.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let times = self.flights.values().map(|flight| flight.started + HUNG).chain([self.paused_until]);
        times.filter(|at| *at > now).min()
    }
}
