//! The `restart` strategy: which pod goes next, and when to look again.

use std::time::Duration;

use crate::model::pod::Pod;
use crate::model::record::Restart;
use crate::model::{Time, Workload};

/// A pod this far past its grace period is on a dead node, or held by a finalizer, and is not waited for.
const STUCK: Duration = Duration::from_secs(30);
const SOONEST_LOOK: Duration = Duration::from_millis(400);
const LATEST_LOOK: Duration = Duration::from_secs(30);

/// The part of a restart that is worked out again after a crash.
#[derive(Debug)]
pub(super) struct Eviction {
    /// The revision of the shard that holds the cutoff. No pod goes before that has been offered to the ledger.
    pub checkpoint: u64,
    /// The pod to evict now. Without one, the pods are listed.
    pub next: Option<Pod>,
    /// What the last eviction was refused for.
    pub blocked: Option<String>,
    pub look_at: Time,
    looked_at: Time,
    moved_at: Time,
}

impl Eviction {
    pub fn new(checkpoint: u64, now: Time) -> Self {
        Self { checkpoint, next: None, blocked: None, look_at: now, looked_at: now, moved_at: now }
    }

    /// Looks less often the longer nothing has moved.
    pub fn wait(&mut self, now: Time) {
        (self.next, self.looked_at) = (None, now);
        self.look_at = now + ((now - self.moved_at) / 4).clamp(SOONEST_LOOK, LATEST_LOOK);
    }

    pub fn evicted(&mut self, now: Time) {
        (self.blocked, self.moved_at) = (None, now);
        self.wait(now);
    }

    /// The workload's status has moved, so its pods probably have.
    pub fn nudge(&mut self) {
        self.look_at = self.look_at.min(self.looked_at + SOONEST_LOOK);
    }
}

/// What a list of pods calls for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    /// Evict this pod.
    Evict(&'a Pod),
    /// Stale pods are left, and none may go yet.
    Wait,
    /// No stale pod is left.
    Done {
        /// Whether the workload has all its pods, and they are available.
        whole: bool,
    },
}

/// The pods from before a cutoff that are not on their way out.
pub(super) fn stale(pods: &[Pod], cutoff: Time) -> impl Iterator<Item = &Pod> {
    pods.iter().filter(move |pod| pod.leaves_at.is_none() && pod.created < cutoff)
}

/// Decides the next step of a restart. `now` is the API server's time.
pub fn next_step<'a>(workload: &Workload, restart: Restart, pods: &'a [Pod], now: Time) -> Step<'a> {
    let staying = || pods.iter().filter(|pod| pod.leaves_at.is_none());
    // The kubelet's clock sets `ready_since`, so it is compared with the server's only where it must be.
    let available = |pod: &Pod| {
        pod.ready_since.is_some_and(|since| workload.min_ready.is_zero() || now - since >= workload.min_ready)
    };
    let whole = staying().all(available) && staying().count() >= workload.replicas.unwrap_or(restart.pods) as usize;
    let leaving = pods.iter().any(|pod| pod.leaves_at.is_some_and(|at| now < at + STUCK));
    // Not ready first, since those cost nothing; then the oldest, and a StatefulSet's highest ordinal.
    let order =
        |pod: &&'a Pod| (pod.ready_since.is_some(), pod.created, std::cmp::Reverse((pod.name.len(), &pod.name)));
    match stale(pods, restart.cutoff).min_by_key(order) {
        _ if now < restart.cutoff && !pods.is_empty() => Step::Wait,
        None => Step::Done { whole },
        Some(pod) if !leaving && (whole || pod.ready_since.is_none()) => Step::Evict(pod),
        Some(_) => Step::Wait,
    }
}
