//! The tries at one step of a reload.

use std::time::Duration;

use super::step::Intent;
use crate::engine::message::{Failure, Fault};
use crate::engine::notice::Reason;
use crate::engine::scheduler::Retry;
use crate::model::Time;

/// Conflicts and busy answers are routine, and become a failure only after this many in a row.
const ROUTINE_TRIES: u32 = 4;
/// How long a write whose answer was lost may take to show in a watch.
const DOUBT: Duration = Duration::from_secs(60);

/// Whether the workload was read again after a call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reread {
    Yes,
    No,
}

/// What a write that is in flight, or whose answer was lost, may have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Exposure {
    #[default]
    None,
    /// It has reloaded the workload, whose pods stand still.
    Written,
    MovedPods,
}

#[derive(Debug, Default)]
pub(crate) struct Attempt {
    pub setback: Option<Box<Setback>>,
    pub exposure: Exposure,
    /// Its pods may not be listed, so this reload is a stamp.
    pub cannot_evict: bool,
}

/// Why the step has to be tried again, and when.
#[derive(Debug, Default)]
pub(crate) struct Setback {
    pub retry: Retry,
    /// What must happen first, if the last try did not fail but had to wait.
    pub blocked_by: Option<String>,
    /// The last write that got no answer. Its stamp may yet show that it worked.
    pub unanswered: Option<Intent>,
    /// Until when an earlier try may turn out to have worked.
    doubted_until: Time,
}

impl Attempt {
    pub fn is_retry(&self) -> bool {
        self.setback.is_some()
    }

    pub fn tries(&self) -> u32 {
        self.setback.as_ref().map_or(0, |setback| setback.retry.tries)
    }

    /// Whether its write fails for more than a moment.
    pub fn is_failing(&self) -> bool {
        self.setback.as_ref().is_some_and(|setback| setback.retry.has_been_reported())
    }

    /// When a write whose answer was lost no longer counts as one that may have worked.
    pub fn doubt_ends_at(&self) -> Option<Time> {
        if self.exposure == Exposure::None { None } else { Some(self.setback.as_ref()?.doubted_until) }
    }

    pub fn succeeded(&mut self) {
        self.setback = None;
        self.exposure = Exposure::None;
    }

    /// One call of several was answered. Only an earlier one that was not may still have done something.
    pub fn advanced(&mut self, now: Time) {
        if self.doubt_ends_at().is_none_or(|at| at <= now) {
            self.exposure = Exposure::None;
        }
    }

    /// The call was answered, and has to be made again later.
    pub fn postpone(&mut self, blocked_by: Option<String>, now: Time) {
        self.exposure = Exposure::None;
        let setback = self.setback.get_or_insert_default();
        setback.doubted_until = now;
        setback.blocked_by = blocked_by;
        setback.retry.back_off(now);
    }

    /// Plans the next try, and returns what to tell people, if anything.
    pub fn failed(&mut self, failure: &Failure, reread: Reread, now: Time) -> Option<Reason> {
        let setback = self.setback.get_or_insert_default();
        match (reread, failure.fault) {
            (Reread::Yes, _) => setback.doubted_until = now,
            (Reread::No, Fault::Unknown) => setback.doubted_until = now + DOUBT,
            // That this try was turned away says nothing about the one before.
            (Reread::No, _) => {}
        }
        if setback.doubted_until <= now {
            self.exposure = Exposure::None;
        }

        let tries = setback.retry.tries;
        setback.blocked_by = None;
        setback.retry.back_off(now);
        let is_routine = match (failure.fault, reread) {
            (Fault::Conflict, Reread::Yes) if tries < ROUTINE_TRIES => {
                setback.retry.at = now;
                true
            }
            (Fault::Conflict, _) => tries < ROUTINE_TRIES,
            (Fault::Busy(wait), _) => {
                setback.retry.wait_at_least(wait.unwrap_or_default(), now);
                tries < ROUTINE_TRIES
            }
            // It may well have worked, and the watch gets a moment to show that.
            (Fault::Unknown, Reread::No) => tries == 0,
            _ => false,
        };
        if is_routine {
            return None;
        }
        Some(if setback.retry.is_news(&failure.message) { Reason::ReloadFail } else { Reason::ReloadFailAgain })
    }
}
