//! The life cycle of a reload, from its first write to its outcome. `docs/architecture.md` has the diagram.

use std::time::Duration;

use crate::model::Time;
use crate::model::job::JobRef;
use crate::model::pod::Pod;
use crate::model::record::{Data, Restart};

const SOONEST_LOOK: Duration = Duration::from_millis(400);
const LATEST_LOOK: Duration = Duration::from_secs(30);

/// How far a workload's last reload has come.
#[derive(Debug, Default)]
pub(crate) enum Phase {
    #[default]
    Idle,
    /// It is stamped, and its pods stand still until the pause that we set ends.
    Paused(Trial),
    /// Its own controller has been replacing its pods since then.
    Rolling(Trial, Time),
    /// We evict its pods, one at a time.
    Evicting(Trial, Box<Eviction>),
    /// A CronJob's run is about to start, once these Jobs have been deleted.
    Clearing(Vec<JobRef>),
}

/// A reload whose outcome is not known yet.
#[derive(Clone, Debug, Default)]
pub(crate) struct Trial {
    /// Whether the workload was healthy before. If not, its failure says nothing about the data.
    pub healthy: bool,
    /// The generation that the reload gave. An older status says nothing about it.
    pub generation: i64,
    /// The data that it rolls out.
    pub data: Vec<Data>,
}

impl Trial {
    /// Lets a later reload join this one.
    fn join(mut self, later: Self) -> Self {
        self.data.retain(|old| later.data.iter().all(|new| new.source != old.source));
        self.data.extend(later.data);
        Self { generation: later.generation, ..self }
    }
}

/// The time that counts towards `--rollout-timeout` while pods are evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    Running(Time),
    /// The restart waits for something, such as its window.
    Stopped,
    /// It has run out, and the restart goes on without a slot.
    Off,
}

/// A restart under way.
#[derive(Debug)]
pub(crate) struct Eviction {
    pub restart: Restart,
    pub clock: Clock,
    /// The pod to evict now. Without one, the pods are listed.
    pub next: Option<Pod>,
    /// What the last eviction was refused for.
    pub blocked_by: Option<String>,
    pub look_at: Time,
    looked_at: Time,
    moved_at: Time,
}

impl Eviction {
    pub fn new(restart: Restart, clock: Clock, now: Time) -> Box<Self> {
        Box::new(Self { restart, clock, next: None, blocked_by: None, look_at: now, looked_at: now, moved_at: now })
    }

    /// Looks less often the longer nothing has moved.
    pub fn wait(&mut self, blocked_by: Option<String>, now: Time) {
        self.next = None;
        self.blocked_by = blocked_by;
        self.looked_at = now;
        self.look_at = now + ((now - self.moved_at) / 4).clamp(SOONEST_LOOK, LATEST_LOOK);
    }

    pub fn evicted(&mut self, now: Time) {
        self.moved_at = now;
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
            Self::Evicting(_, eviction) if eviction.clock == Clock::Off => None,
            Self::Paused(trial) | Self::Rolling(trial, _) | Self::Evicting(trial, _) => Some(trial),
            Self::Idle | Self::Clearing(_) => None,
        }
    }

    /// Since when its pods move, if they do. That is also since when it holds a slot of the budget.
    pub fn moving_since(&self) -> Option<Time> {
        match self {
            Self::Rolling(_, since) => Some(*since),
            Self::Evicting(_, eviction) => match eviction.clock {
                Clock::Running(since) => Some(since),
                Clock::Stopped | Clock::Off => None,
            },
            Self::Idle | Self::Paused(_) | Self::Clearing(_) => None,
        }
    }

    /// The trial of a new reload, together with the one that it joins.
    pub fn joined(&self, trial: Trial) -> Trial {
        match self.trial() {
            Some(earlier) => earlier.clone().join(trial),
            None => trial,
        }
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

    /// Stops following the reload. A restart goes on to its end.
    pub fn end_trial(&mut self) {
        match self {
            Self::Evicting(_, eviction) => eviction.clock = Clock::Off,
            Self::Paused(_) | Self::Rolling(..) => *self = Self::Idle,
            Self::Idle | Self::Clearing(_) => {}
        }
    }
}
