//! The life cycle of a reload, from its first write to its outcome. `docs/architecture.md` has the diagram.

use std::time::Duration;

use super::trial::{BETWEEN_LOOKS, Trial};
use crate::model::Time;
use crate::model::job::JobRef;
use crate::model::pod::Pod;
use crate::model::record::Restart;

const SOONEST_LOOK: Duration = Duration::from_millis(400);

/// How far a workload's last reload has come.
#[derive(Debug, Default)]
pub(crate) enum Phase {
    #[default]
    Idle,
    /// It is stamped, and its pods stand still until a pause ends.
    Paused(Box<Trial>),
    /// Its own controller has been replacing its pods since then.
    Rolling(Box<Trial>, Time),
    /// We evict its pods, one at a time.
    Evicting(Box<Trial>, Box<Eviction>),
    /// Its new pods are available, and must now run without a crash.
    Soaking(Box<Trial>, Soak),
    /// It has failed, and may yet recover.
    Failed(Box<Trial>),
    /// A CronJob's run is about to start, once these Jobs have been deleted.
    Clearing(Vec<JobRef>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Soak {
    pub since: Time,
    /// A crash moves this on.
    pub until: Time,
}

/// The time that counts towards `--rollout-timeout` while pods are evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Running(Time),
    /// The restart waits for something, such as its window, and needs a slot to go on.
    Stopped,
    /// A canary's first new pod soaks.
    Soaking,
    /// It has failed, and goes on without a slot if its pods allow that.
    Off,
}

/// Whether people have been told that a restart has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Announced {
    No,
    /// An eviction's answer was lost.
    InDoubt,
    Yes,
}

/// A restart under way.
#[derive(Debug)]
pub(crate) struct Eviction {
    pub restart: Restart,
    pub clock: Clock,
    pub announced: Announced,
    /// The pod to evict now. Without one, the pods are listed.
    pub next: Option<Pod>,
    /// What the last eviction was refused for.
    pub blocked_by: Option<String>,
    /// Whether people have been told that it makes no progress.
    pub is_stalled: bool,
    pub look_at: Time,
    looked_at: Time,
    pub moved_at: Time,
}

impl Eviction {
    pub fn new(restart: Restart, clock: Clock, announced: Announced, now: Time) -> Box<Self> {
        Box::new(Self {
            restart,
            clock,
            announced,
            next: None,
            blocked_by: None,
            is_stalled: false,
            look_at: now,
            looked_at: now,
            moved_at: now,
        })
    }

    /// Looks less often the longer nothing has moved.
    pub fn wait(&mut self, blocked_by: Option<String>, now: Time) {
        self.next = None;
        self.blocked_by = blocked_by;
        self.looked_at = now;
        self.look_at = now + ((now - self.moved_at) / 4).clamp(SOONEST_LOOK, BETWEEN_LOOKS);
    }

    pub fn evicted(&mut self, now: Time) {
        self.moved_at = now;
        self.is_stalled = false;
        self.announced = Announced::Yes;
        self.wait(None, now);
    }

    /// The workload's status has moved, so its pods probably have.
    pub fn look_soon(&mut self) {
        self.look_at = self.look_at.min(self.looked_at + SOONEST_LOOK);
    }
}

impl Phase {
    pub fn trial(&self) -> Option<&Trial> {
        match self {
            Self::Paused(trial)
            | Self::Rolling(trial, _)
            | Self::Evicting(trial, _)
            | Self::Soaking(trial, _)
            | Self::Failed(trial) => Some(trial),
            Self::Idle | Self::Clearing(_) => None,
        }
    }

    pub fn trial_mut(&mut self) -> Option<&mut Trial> {
        match self {
            Self::Paused(trial)
            | Self::Rolling(trial, _)
            | Self::Evicting(trial, _)
            | Self::Soaking(trial, _)
            | Self::Failed(trial) => Some(trial),
            Self::Idle | Self::Clearing(_) => None,
        }
    }

    /// Takes its trial into another phase.
    pub fn move_to(&mut self, next: impl FnOnce(Box<Trial>) -> Self) {
        *self = match std::mem::take(self) {
            Self::Paused(trial)
            | Self::Rolling(trial, _)
            | Self::Evicting(trial, _)
            | Self::Soaking(trial, _)
            | Self::Failed(trial) => next(trial),
            other => other,
        };
    }

    /// Since when its pods move, if they do. That is also since when it holds a slot of the budget.
    pub fn moving_since(&self) -> Option<Time> {
        match self {
            Self::Rolling(_, since) => Some(*since),
            Self::Evicting(_, eviction) => {
                if let Clock::Running(since) = eviction.clock {
                    Some(since)
                } else {
                    None
                }
            }
            _ => None,
        }
    }

    /// The trial of a new reload, together with the one that it takes over from.
    pub fn joined(&self, trial: Trial) -> Box<Trial> {
        Box::new(match self.trial() {
            Some(earlier) => trial.after(earlier),
            None => trial,
        })
    }

    /// Starts to follow a rollout that replaces every pod, and with them whatever a restart had left to do.
    pub fn roll(&mut self, trial: Trial, since: Time) {
        *self = Self::Rolling(self.joined(trial), since);
    }

    /// Starts to follow a rollout, and lets a restart that is under way go on beside it.
    pub fn roll_beside_restart(&mut self, trial: Trial, since: Time) {
        let joined = self.joined(trial);
        match self {
            Self::Evicting(trial, eviction) => {
                *trial = joined;
                eviction.clock = Clock::Running(since);
            }
            _ => *self = Self::Rolling(joined, since),
        }
    }
}
