//! Where one workload stands with one change of a source.

use std::time::Duration;

use crate::commands::activity::{Activity, Event, Progress, State};
use crate::commands::inventory::WorkloadEntry;
use crate::commands::pods::{Pod, about_pinned};
use crate::commands::text::count;
use crate::engine::Reason;
use crate::model::digest::Content;
use crate::model::freshness::{Dates, Freshness, Written, is_created_after};
use crate::model::record::{self, Wait};
use crate::model::{SourceId, Time};

#[derive(Clone, PartialEq, Eq)]
pub enum Standing {
    Done,
    Waiting(String),
    Failed(String),
}

/// Today's version of the source.
pub struct Change<'a> {
    pub source: &'a SourceId,
    pub dates: Dates,
    /// `None` if the user may not read its data.
    pub content: Option<&'a Content>,
}

/// What is known of the controller.
pub struct Witness<'a> {
    pub state: &'a State,
    pub is_running: Option<bool>,
    pub heartbeat: Option<Time>,
    /// The longest that a change can take to become a reload, or an event about its wait.
    pub reaction: Duration,
    /// Whether `wait` itself has run for long enough for the usual change to have done so.
    pub has_had_time: bool,
}

/// What the ledger says of today's data.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Word {
    /// The controller has nothing left to do for it.
    Settled,
    /// It has seen it, at about this time, and the reload is pending.
    Pending(Option<Time>),
    Unseen,
    /// The ledger or the data may not be read, or the workload has no record.
    None,
}

pub struct Case<'a> {
    pub entry: &'a WorkloadEntry,
    pub pods: &'a [&'a Pod<'a>],
    pub change: &'a Change<'a>,
    pub witness: &'a Witness<'a>,
}

impl Case<'_> {
    pub fn standing(&self) -> Standing {
        // The new pods would look current, and most likely have the old data.
        if self
            .pods
            .iter()
            .any(|pod| pod.uses(self.change.source) && self.change.dates.is_pinned_by(pod.readings.created))
        {
            return Standing::Failed(about_pinned(self.change.source));
        }
        let workload = &self.entry.workload;
        let activity = self.witness.state.activity(&self.entry.object, &workload.uid);
        let word = self.word();
        let old = self.pods.iter().filter(|pod| !self.has_the_data(pod, word, &activity)).count();
        let is_available = workload.rollout.complete || workload.rollout.unjudged || self.is_only_restarted();
        let is_unseen = match word {
            Word::Unseen => self.witness.is_running != Some(false),
            // A removed key leaves no date, so the pods look current until the controller acts.
            Word::None => !self.witness.has_had_time,
            Word::Settled | Word::Pending(_) => false,
        };
        if old == 0 && is_available && !is_unseen {
            return Standing::Done;
        }
        if let Some(failure) = self.failure(word, &activity) {
            return Standing::Failed(failure);
        }
        Standing::Waiting(match &activity.pending {
            Some(pending) => format!("{}: {}", pending.reason, pending.describe()),
            None if old > 0 => format!("{old} of {} from before the change", count(self.pods.len(), "pod")),
            None if !is_available => "not all of its pods are available yet".into(),
            None => "the controller has yet to confirm it".into(),
        })
    }

    /// Under `OnDelete`, pods that were evicted one by one may never make the status say "complete".
    fn is_only_restarted(&self) -> bool {
        self.entry.workload.rollout.available && !self.entry.workload.rolls_all_pods()
    }

    fn word(&self) -> Word {
        let WorkloadEntry { workload, policy, .. } = self.entry;
        let Some(((shard, record), content)) = self.witness.state.record(&workload.uid).zip(self.change.content) else {
            return Word::None;
        };
        let Some(edge) = record.edges.iter().find(|edge| edge.source == *self.change.source) else { return Word::None };
        let digest = content.digest(policy.counted_keys(workload, self.change.source));
        let today = record::State::Data(shard.key.seal(&workload.uid, &digest));
        match edge.due {
            Some(due) if due == today => Word::Pending(record.waiting.map(|waiting| waiting.since)),
            None if edge.started == today => Word::Settled,
            _ => Word::Unseen,
        }
    }

    fn has_the_data(&self, pod: &Pod, word: Word, activity: &Activity) -> bool {
        let Change { source, dates, .. } = *self.change;
        let written = dates.written;
        let is_proven = match pod.readings.freshness(source, Some(&dates)) {
            Some(Freshness::Current) => true,
            _ => is_created_after(pod.readings.created, written.time()) && !matches!(written, Written::NotBefore(_)),
        };
        // While a reload for the source is pending, the date may be that of an earlier change.
        if let Some(seen) = self.pending_since(word, activity) {
            return is_proven && is_created_after(pod.readings.created, seen);
        }
        is_proven || self.is_vouched_for(pod, word, activity)
    }

    fn pending_since(&self, word: Word, activity: &Activity) -> Option<Time> {
        let pending = activity.pending.as_ref();
        let since = match word {
            Word::Pending(since) => since.or(pending.and_then(|pending| pending.since)),
            _ => pending.filter(|it| it.sources.is_empty() || it.sources.contains(self.change.source))?.since,
        };
        Some(since.unwrap_or(Time(i64::MAX)))
    }

    /// Where the dates prove nothing either way, the controller's having nothing to do does.
    fn is_vouched_for(&self, pod: &Pod, word: Word, activity: &Activity) -> bool {
        let WorkloadEntry { workload, policy, .. } = self.entry;
        let written = self.change.dates.written;
        let has_left_pods = activity.last.as_ref().is_some_and(Event::leaves_old_pods);
        if pod.is_leaving || activity.pending.is_some() || has_left_pods || workload.paused {
            return false;
        }
        let is_same_second = pod.readings.created.seconds() == written.time().seconds();
        match word {
            Word::Settled => {
                let has_other_keys = policy.counted_keys(workload, self.change.source).is_some();
                let is_uniform = workload.rollout.uniform || workload.rollout.unjudged;
                is_same_second || (is_uniform && (!written.is_certain() || has_other_keys))
            }
            Word::None => {
                let has_outlived_it =
                    self.witness.heartbeat.is_some_and(|at| at > written.time() + self.witness.reaction);
                is_same_second && has_outlived_it
            }
            Word::Pending(_) | Word::Unseen => false,
        }
    }

    /// Only what follows from this change counts: it may be the fix for an earlier failure.
    fn failure(&self, word: Word, activity: &Activity) -> Option<String> {
        let written = self.change.dates.written.time();
        let events = self.witness.state.events(&self.entry.object.subject());
        let is_after = |event: &Event, reason| event.reason == reason && event.at.seconds() > written.seconds();

        if let Some(pending) = activity.pending.as_ref().filter(|pending| pending.is(Wait::Halted))
            && (matches!(word, Word::Pending(_)) || events.iter().any(|event| is_after(event, Reason::Halted)))
        {
            return Some(format!("halted: {}", pending.message));
        }
        let was_reloaded = word == Word::Settled || events.iter().any(|event| is_after(event, Reason::Reloaded));
        match (&activity.progress, &activity.last) {
            _ if !was_reloaded || activity.pending.is_some() => None,
            (Some(Progress::Failed(cause)), _) => Some(format!("failed: {cause}")),
            _ if self.entry.workload.rollout.failed => Some("failed: its rollout has passed its deadline".into()),
            _ => None,
        }
    }
}
