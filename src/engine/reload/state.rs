//! All that is kept about one workload's reloads.

use super::attempt::Attempt;
use super::phase::Phase;
use crate::engine::message::Request;
use crate::engine::scheduler::Barrier;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::policy::Method;
use crate::model::record::{Data, Flap, Stamped, Waiting};

/// The last reload may be in any [`Phase`] while the next one is pending.
#[derive(Debug, Default)]
pub(crate) struct Reload {
    pub phase: Phase,
    pub pending: Option<Box<Pending>>,
    pub attempt: Attempt,
    /// Set from a failure until the workload recovers: the data that broke it.
    pub broken_by: Option<Vec<Data>>,
    /// Set from our stamp until no pod from before it is left.
    pub stamped: Option<Stamped>,
    pub flap: Flap,
    /// The modules that wait to write it.
    pub requests: Vec<Request>,
    /// The count of the last unrecorded stamp whose rollout has been followed.
    pub receipt_seen: u64,
    /// Holds the next step back until the ledger has been offered the present state.
    pub barrier: Barrier,
    /// A hash of what the ledger has been asked to store.
    pub saved: u64,
}

/// A reload that has not happened yet, or has steps left.
#[derive(Debug)]
pub(crate) struct Pending {
    pub waiting: Waiting,
    /// When people were last told why it waits.
    pub told_at: Option<Time>,
}

impl Reload {
    pub fn waiting(&self) -> Option<Waiting> {
        self.pending.as_ref().map(|pending| pending.waiting)
    }

    /// Counts it as pending from now, unless it is already.
    pub fn pend(&mut self, now: Time) -> &mut Pending {
        self.pending.get_or_insert_with(|| Box::new(Pending { waiting: Waiting::new(now), told_at: None }))
    }

    pub fn withdraw(&mut self, request: u64) {
        self.requests.retain(|it| it.id != request);
    }

    /// The way in which its next reload goes.
    pub fn method(&self, view: View) -> Method {
        match view.policy.method {
            Method::Evict if self.attempt.cannot_evict => Method::Stamp,
            method => method,
        }
    }

    pub fn holds_slot(&self, view: View) -> bool {
        view.settings.budget > 0 && (self.attempt.may_have_moved_pods || self.phase.moving_since().is_some())
    }

    /// Whether nothing would be lost by forgetting it.
    pub fn is_at_rest(&self, now: Time) -> bool {
        matches!(self.phase, Phase::Idle)
            && self.pending.is_none()
            && self.broken_by.as_ref().is_none_or(Vec::is_empty)
            && self.requests.is_empty()
            && self.flap.is_quiet(now)
    }
}
