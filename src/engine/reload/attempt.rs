//! The tries at one step of a reload.

use std::time::Duration;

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

#[derive(Debug, Default)]
pub(crate) struct Attempt {
    pub setback: Option<Box<Setback>>,
    /// A write that moves pods is in flight, or may have worked though its answer was lost.
    pub may_have_moved_pods: bool,
    /// Its pods may not be listed, so this reload is a stamp.
    pub cannot_evict: bool,
}

/// Why the step has to be tried again, and when.
#[derive(Debug, Default)]
pub(crate) struct Setback {
    pub retry: Retry,
    /// What must happen first, if the last try did not fail but had to wait.
    pub blocked_by: Option<String>,
    /// Until when an earlier try may turn out to have worked.
    doubted_until: Time,
}

impl Attempt {
    pub fn is_retry(&self) -> bool {
        self.setback.is_some()
    }

    pub fn succeeded(&mut self) {
        self.setback = None;
        self.may_have_moved_pods = false;
    }

    /// The call was answered, and has to be made again later.
    pub fn postpone(&mut self, blocked_by: Option<String>, now: Time) {
        self.may_have_moved_pods = false;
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
            self.may_have_moved_pods = false;
        }

        let is_routine =
            matches!(failure.fault, Fault::Conflict | Fault::Busy(_)) && setback.retry.tries < ROUTINE_TRIES;
        setback.blocked_by = None;
        setback.retry.back_off(now);
        if !is_routine {
            let is_news = setback.retry.is_news(&failure.message);
            return Some(if is_news { Reason::ReloadFail } else { Reason::ReloadFailAgain });
        }
        if reread == Reread::Yes {
            setback.retry.at = now;
        }
        None
    }
}
