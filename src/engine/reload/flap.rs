//! Slows a workload whose sources keep changing.

use std::time::Duration;

use crate::model::Time;
use crate::model::record::Flap;

const FIRST_DELAY: Duration = Duration::from_secs(10);
const LONGEST_DELAY: Duration = Duration::from_secs(600);
const QUIET: Duration = Duration::from_secs(600);

impl Flap {
    pub(super) fn is_quiet(&self, now: Time) -> bool {
        now - self.active_at >= QUIET
    }

    pub(super) fn note_change(&mut self, now: Time) {
        if self.is_quiet(now) {
            *self = Self::default();
        }
        self.active_at = now;
    }

    pub(super) fn count_reload(&mut self, now: Time) {
        self.note_change(now);
        self.reloads = self.reloads.saturating_add(1);
        self.until = None;
    }

    /// Starts the wait of a reload that has fallen due, if it is one too many.
    pub(super) fn throttle(&mut self, threshold: u32, now: Time) {
        if threshold == 0 || self.reloads < threshold || self.is_quiet(now) {
            return;
        }
        let doublings = (self.reloads - threshold).min(6);
        self.until.get_or_insert(now + (FIRST_DELAY * (1 << doublings)).min(LONGEST_DELAY));
    }
}
