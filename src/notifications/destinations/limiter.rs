//! Bounds how often one object is written: a minute's worth at once, and from then on at an even pace.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Target;
use crate::notifications::lock;

const MINUTE: Duration = Duration::from_secs(60);

pub struct Limiter {
    /// What one write costs. Zero for no limit.
    cost: Duration,
    /// When each object's writes so far will have been paid off.
    paid_at: Mutex<HashMap<Target, Instant>>,
}

impl Limiter {
    pub fn new(per_minute: u32) -> Self {
        Self { cost: MINUTE.checked_div(per_minute).unwrap_or_default(), paid_at: Mutex::default() }
    }

    /// How long until the object may be written.
    pub fn delay(&self, target: &Target) -> Duration {
        let debt = lock(&self.paid_at).get(target).map(|at| at.saturating_duration_since(Instant::now()));
        (debt.unwrap_or_default() + self.cost).saturating_sub(MINUTE)
    }

    /// Counts a write, if one is allowed now.
    pub fn take(&self, target: &Target) -> bool {
        if !self.delay(target).is_zero() {
            return false;
        }
        let (mut paid_at, now) = (lock(&self.paid_at), Instant::now());
        if paid_at.len() == paid_at.capacity() {
            paid_at.retain(|_, at| *at > now);
        }
        let at = paid_at.entry(target.clone()).or_insert(now);
        *at = now.max(*at) + self.cost;
        true
    }
}
