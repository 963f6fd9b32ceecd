//! How many calls may be in flight, and who is next. No tenant's calls can take all of the room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::queue::Queue;
use super::timers::Target;
use crate::engine::message::{Fault, Ticket};
use crate::model::{SourceId, Time};

/// The most calls in flight.
pub const MAX_IN_FLIGHT: usize = 8;
/// A call that has hung this long stops counting, so that a slow admission webhook delays no one else.
const HUNG: Duration = Duration::from_secs(2);
/// How many times the bound may be in flight, hung calls included.
pub const HUNG_FACTOR: usize = 4;
/// Of those, the most for one namespace, and for one source in it.
const MAX_FOR_NAMESPACE: usize = 20;
const MAX_FOR_SOURCE: usize = 12;
/// The longest that all calls wait for a busy server. A 429 may come from one tenant's admission webhook.
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Lists of pods that only follow a reload are few, and at most a hundred a second.
const MAX_LOOKS: usize = 2;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

/// The kinds of call, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    First,
    Retry,
    /// It only asks how a reload is doing.
    Look,
}

/// Which queue a call waits in.
#[derive(Clone, Debug)]
pub(crate) struct Lane {
    pub class: Class,
    /// The source that it is for.
    pub source: Option<SourceId>,
}

impl Lane {
    pub fn new(is_retry: bool, source: Option<&SourceId>) -> Self {
        Self { class: if is_retry { Class::Retry } else { Class::First }, source: source.cloned() }
    }
}

/// A call in flight, and `plan`, which is what it was made for.
#[derive(Debug)]
pub(crate) struct Flight<P> {
    pub target: Target,
    pub plan: P,
    pub started: Time,
    lane: Lane,
}

#[derive(Debug)]
pub(crate) struct Calls<P> {
    queues: [Queue; 3],
    queued: BTreeSet<(Class, Target)>,
    flights: BTreeMap<Ticket, Flight<P>>,
    tickets: u64,
    limit: usize,
    successes: usize,
    /// How many first tries in a row have met a busy server.
    refusals: usize,
    paused_until: Time,
    next_look_at: Time,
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
            refusals: 0,
            paused_until: Time(i64::MIN),
            next_look_at: Time(i64::MIN),
        }
    }

    /// Puts a target in line for a call. What that call is gets decided when its turn comes.
    pub fn enqueue(&mut self, target: Target, lane: Lane, now: Time) {
        if self.queued.insert((lane.class, target.clone())) {
            self.queues[lane.class as usize].push(target, lane.source, now);
        }
    }

    /// The next in line, its class, and since when it has waited.
    pub fn dequeue(&mut self, now: Time) -> Option<(Target, Class, Time)> {
        let count = |test: &dyn Fn(&Flight<P>) -> bool| self.flights.values().filter(|flight| test(flight)).count();
        let has_room = |namespace: &Arc<str>, source: &Option<SourceId>| {
            let is_there = |flight: &Flight<P>| flight.target.namespace() == namespace;
            count(&is_there) < MAX_FOR_NAMESPACE
                && count(&|flight| is_there(flight) && flight.lane.source == *source) < MAX_FOR_SOURCE
        };
        for class in [Class::First, Class::Retry, Class::Look] {
            let is_open = match class {
                Class::First => true,
                Class::Retry => count(&|flight| flight.lane.class == class) < self.limit.div_ceil(2),
                Class::Look => {
                    // Of those that hang, a few more may be under way.
                    let young = count(&|flight| flight.lane.class == class && now - flight.started < HUNG);
                    let all = count(&|flight| flight.lane.class == class);
                    now >= self.next_look_at && young < MAX_LOOKS && all < MAX_LOOKS * HUNG_FACTOR
                }
            };
            if is_open && let Some((target, since)) = self.queues[class as usize].pop(has_room) {
                self.queued.remove(&(class, target.clone()));
                return Some((target, class, since));
            }
        }
        None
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
        now >= self.paused_until && young < self.limit && self.flights.len() < MAX_IN_FLIGHT * HUNG_FACTOR
    }

    pub fn launch(&mut self, target: Target, plan: P, lane: Lane, now: Time) -> Ticket {
        if lane.class == Class::Look {
            self.next_look_at = now + BETWEEN_LOOKS;
        }
        self.tickets += 1;
        self.flights.insert(Ticket(self.tickets), Flight { target, plan, started: now, lane });
        Ticket(self.tickets)
    }

    /// Ends a call. A busy server halves the bound, and a full round of successes adds one to it.
    pub fn land(&mut self, ticket: Ticket, fault: Option<Fault>, now: Time) -> Option<Flight<P>> {
        let flight = self.flights.remove(&ticket)?;
        match fault {
            // A call that is refused again says only that its own workload is. It waits by itself.
            Some(Fault::Busy(wait)) if flight.lane.class != Class::Retry => {
                self.limit = self.limit.div_ceil(2);
                self.successes = 0;
                self.refusals += 1;
                if self.refusals > 1 {
                    self.paused_until = self.paused_until.max(now + wait.unwrap_or_default().min(LONGEST_PAUSE));
                }
            }
            Some(_) => {}
            None => {
                self.refusals = 0;
                self.successes += 1;
                if self.successes > self.limit {
                    self.limit = (self.limit + 1).min(MAX_IN_FLIGHT);
                    self.successes = 0;
                }
            }
        }
        Some(flight)
    }

    /// When there may be more room.
    pub fn next_wake(&self, now: Time) -> Option<Time> {
        let next_look = (!self.queues[Class::Look as usize].is_empty()).then_some(self.next_look_at);
        let times =
            self.flights.values().map(|flight| flight.started + HUNG).chain([self.paused_until]).chain(next_look);
        times.filter(|at| *at > now).min()
    }
}
