//! When a call that did not work is planned again. It has no jitter, since the engine draws no random numbers.

use std::time::Duration;

use crate::model::Time;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// At the longest backoff, this many tries come to just under the hour for which an event is kept.
const TRIES_BETWEEN_REPORTS: u32 = 100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Retry {
    pub at: Time,
    pub tries: u32,
    /// The cause that was last reported.
    cause: String,
}

impl Retry {
    pub fn back_off(&mut self, now: Time) {
        self.at = now + (FIRST_BACKOFF * (1 << self.tries.min(6))).min(LONGEST_BACKOFF);
        self.tries = self.tries.saturating_add(1);
    }

    /// Obeys a server's `Retry-After`, within reason.
    pub fn wait_at_least(&mut self, wait: Duration, now: Time) {
        self.at = self.at.max(now + wait.min(LONGEST_BACKOFF));
    }

    pub fn has_been_reported(&self) -> bool {
        !self.cause.is_empty()
    }

    /// Notes why the last try failed, and returns whether that is worth an event.
    pub fn is_news(&mut self, cause: &str) -> bool {
        let differs = self.cause != cause;
        self.cause = cause.into();
        differs || self.tries.is_multiple_of(TRIES_BETWEEN_REPORTS)
    }
}
