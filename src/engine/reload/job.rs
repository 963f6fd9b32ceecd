//! Reloads a Job by deleting it and making it again.
//!
//! For a while no such workload exists, so the steps after the first belong to a [`Recreation`] of their own.

use std::time::Duration;

use super::step::Step;
use crate::engine::message::{Call, Failure, Fault, Outcome};
use crate::engine::scheduler::{Barrier, Retry};
use crate::engine::view::View;
use crate::model::extras::SavedJob;
use crate::model::job::JobRef;
use crate::model::record::Wait;
use crate::model::{Time, WorkloadKey};

/// How long a Job that has been deleted is tried again. Its manifest is the only copy.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);
/// The old Job is usually gone within moments of its deletion.
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// The first step reads the Job, and tries its creation in a dry run.
pub(super) fn begin(view: View) -> Step<()> {
    Step::starting_reload(()).behind_if(!view.policy.pause.is_zero(), Wait::Pause)
}

/// Whether a refused dry run says that the Job could not be made again.
pub(super) fn forbids_deletion(refusal: &Failure) -> bool {
    // The old Job still counts against a quota of Jobs, and its deletion makes room.
    let is_at_quota = refusal.message.contains("exceeded quota") && refusal.message.contains("count/jobs");
    !(refusal.fault == Fault::Forbidden && is_at_quota)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The Job is known to be there still.
    Delete,
    /// An earlier try may have deleted it, so from here on there is no turning back.
    DeleteAgain,
    Create,
}

#[derive(Debug)]
pub(crate) struct Recreation {
    pub job: SavedJob,
    stage: Stage,
    pub retry: Retry,
    pub barrier: Barrier,
    since: Time,
}

/// How far a re-creation has come.
#[derive(Debug)]
pub(super) enum Recreated {
    NotYet,
    /// The last try failed, and there will be another.
    Delayed(String),
    Done,
    /// The old Job has been left alone, and its workload may try again.
    Untouched(Option<Failure>),
    /// The Job has been deleted, and cannot be made again.
    Lost(String),
}

impl Recreation {
    /// The Job is deleted only once its manifest is in the ledger, unless that refuses every write.
    pub fn new(job: SavedJob, now: Time) -> Self {
        Self { job, stage: Stage::Delete, retry: Retry::default(), barrier: Barrier::Raised, since: now }
    }

    pub fn restore(job: SavedJob, now: Time) -> Self {
        Self { stage: Stage::DeleteAgain, barrier: Barrier::Passed, ..Self::new(job, now) }
    }

    pub fn has_deleted(&self) -> bool {
        self.stage == Stage::Create
    }

    pub(super) fn call(&self, key: &WorkloadKey) -> Call {
        match self.stage {
            Stage::Create => Call::CreateJob(key.clone(), self.job.manifest.clone()),
            _ => Call::DeleteJob(key.namespace.clone(), JobRef::new(key.name.clone(), self.job.uid.clone())),
        }
    }

    pub(super) fn landed(&mut self, outcome: Outcome, now: Time) -> Recreated {
        match (self.stage, outcome) {
            // Someone else deleted it first, or we may not.
            (Stage::Delete, Outcome::Gone) => Recreated::Untouched(None),
            (Stage::Delete, Outcome::Failed(failure)) if failure.fault != Fault::Unknown => {
                Recreated::Untouched(Some(failure))
            }
            (Stage::Delete | Stage::DeleteAgain, Outcome::Failed(failure)) if failure.fault == Fault::Unknown => {
                self.stage = Stage::DeleteAgain;
                self.try_later(failure.message, now)
            }
            (Stage::Delete | Stage::DeleteAgain, _) => {
                self.stage = Stage::Create;
                self.retry = Retry::default();
                Recreated::NotYet
            }

            // The name is taken: by the old Job, which is going or staying, or by one that is new.
            (Stage::Create, Outcome::Exists(job)) if job.uid != self.job.uid => Recreated::Done,
            (Stage::Create, Outcome::Exists(job)) if !job.terminating => Recreated::Untouched(None),
            (Stage::Create, Outcome::Exists(_) | Outcome::Blocked(_)) if now - self.since < Duration::from_secs(2) => {
                self.retry.at = now + FIRST_RETRY;
                Recreated::NotYet
            }
            (Stage::Create, Outcome::Exists(_) | Outcome::Blocked(_)) => {
                self.try_later("a finalizer still holds the old Job".into(), now)
            }
            (Stage::Create, Outcome::Failed(failure)) => self.try_later(failure.message, now),
            (Stage::Create, Outcome::Gone) => Recreated::Lost("its namespace is gone".into()),
            (Stage::Create, _) => Recreated::Done,
        }
    }

    fn try_later(&mut self, cause: String, now: Time) -> Recreated {
        if now - self.since >= PATIENCE {
            return Recreated::Lost(cause);
        }
        self.retry.back_off(now);
        Recreated::Delayed(cause)
    }
}
