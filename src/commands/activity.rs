//! What the controller is doing about each workload, as far as its ledger and its events tell.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::object::{Object, Subject};
use crate::engine::Reason;
use crate::ledger::format::Shard;
use crate::model::json::text;
use crate::model::record::{Record, Wait};
use crate::model::{SourceId, SourceKind, Time};

/// A reload that has not happened yet.
#[derive(Clone)]
pub struct Pending {
    /// One of the reasons to wait, or `waiting` if an event does not say which.
    pub reason: String,
    pub message: String,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Empty if they are not known.
    pub sources: Vec<SourceId>,
}

impl Pending {
    pub fn is(&self, wait: Wait) -> bool {
        self.reason == wait.label()
    }

    pub fn json(&self) -> Value {
        let sources = self.sources.iter().map(|source| json!({"kind": source.kind.name(), "name": source.name}));
        json!({
            "reason": self.reason,
            "message": self.message,
            "since": self.since.map(|since| since.to_string()),
            "until": self.until.map(|until| until.to_string()),
            "sources": Value::from_iter(sources),
        })
    }

    pub fn describe(&self) -> String {
        match self.until {
            Some(until) if !self.message.contains("until") => format!("{}, until {until}", self.message),
            _ => self.message.clone(),
        }
    }
}

/// How far a reload that has begun has come.
#[derive(Clone, PartialEq, Eq)]
pub enum Progress {
    Rolling,
    /// With what is known of the failure.
    Failed(String),
}

impl Progress {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Rolling => "rolling",
            Self::Failed(_) => "failed",
        }
    }

    pub fn describe(&self) -> &str {
        match self {
            Self::Rolling => "its pods are being replaced",
            Self::Failed(cause) => cause,
        }
    }
}

/// One event of the controller.
#[derive(Clone)]
pub struct Event {
    pub reason: Reason,
    pub message: String,
    /// To the second.
    pub at: Time,
    uid: String,
    /// Orders the events of one second.
    version: u64,
    wait: Option<String>,
    until: Option<Time>,
    sources: Vec<SourceId>,
}

impl Event {
    /// Reads an Event that tells of a reload, with the workload that it is about.
    pub fn read(json: &Value) -> Option<(Subject, Self)> {
        const OF_RELOADS: [Reason; 9] = [
            Reason::Reloaded,
            Reason::Waiting,
            Reason::Resumed,
            Reason::PodsNotReplaced,
            Reason::ReloadFail,
            Reason::Throttled,
            Reason::Reverted,
            Reason::Halted,
            Reason::RolloutFailed,
        ];
        let about = &json["involvedObject"];
        let annotations = &json["metadata"]["annotations"];
        let source = |entry: &str| {
            let (kind, name) = entry.split_once('/')?;
            Some(SourceId::new(SourceKind::ALL.into_iter().find(|it| it.name() == kind)?, name))
        };
        let event = Self {
            reason: OF_RELOADS.into_iter().find(|reason| reason.event() == json["reason"].as_str())?,
            message: text(&json["message"]).into(),
            at: Time::parse(text(&json["lastTimestamp"]))?,
            uid: text(&about["uid"]).into(),
            version: text(&json["metadata"]["resourceVersion"]).parse().unwrap_or(0),
            wait: annotations["reloader/wait"].as_str().map(Into::into),
            until: Time::parse(text(&annotations["reloader/until"])),
            sources: text(&annotations["reloader/sources"]).split(',').filter_map(source).collect(),
        };
        Some((Subject::new(text(&about["namespace"]), text(&about["kind"]), text(&about["name"])), event))
    }

    pub fn word(&self) -> &'static str {
        self.reason.event().unwrap_or_default()
    }

    /// Whether it says that pods stay as they were, though the controller has nothing left to do.
    pub fn leaves_old_pods(&self) -> bool {
        matches!(self.reason, Reason::PodsNotReplaced | Reason::Reverted)
    }

    pub fn json(&self) -> Value {
        json!({"reason": self.word(), "message": self.message, "at": self.at.to_string()})
    }

    /// The wait that it announces, if it announces one.
    fn pending(&self) -> Option<Pending> {
        let implied = match self.reason {
            Reason::Waiting => "waiting",
            Reason::Throttled => Wait::Throttled.label(),
            Reason::Halted => Wait::Halted.label(),
            Reason::ReloadFail => Wait::Retry.label(),
            _ => return None,
        };
        Some(Pending {
            reason: self.wait.as_deref().unwrap_or(implied).into(),
            message: self.message.clone(),
            since: Some(self.at),
            until: self.until,
            sources: self.sources.clone(),
        })
    }
}

/// One workload's reloads.
#[derive(Clone, Default)]
pub struct Activity {
    pub uid: String,
    pub pending: Option<Pending>,
    pub progress: Option<Progress>,
    /// The newest event that says how a reload went.
    pub last: Option<Event>,
}

impl Activity {
    fn of_record(record: &Record) -> Self {
        let reason = match (record.waiting, record.restart) {
            (Some(waiting), _) => Some(waiting.reason),
            (None, Some(_)) => Some(Wait::Restarting),
            // A debounce is not stored, so a reload that is pending without a reason waits for one.
            (None, None) => record.is_owed().then_some(Wait::Debounce),
        };
        let pending = reason.map(|reason| Pending {
            reason: reason.label().into(),
            message: reason.about().into(),
            since: record.waiting.map(|waiting| waiting.since),
            until: record.waiting.and_then(|waiting| waiting.until),
            sources: record.owed().cloned().collect(),
        });
        let progress = if !record.failed_on.is_empty() {
            let sources: Vec<String> = record.failed_on.iter().map(|data| data.source.to_string()).collect();
            Some(Progress::Failed(format!("on the data of {}", sources.join(", "))))
        } else {
            record.rolling.as_ref().and_then(|rolling| rolling.since).map(|_| Progress::Rolling)
        };
        Self { uid: (*record.uid).into(), pending, progress, last: None }
    }

    /// Replays a workload's events, oldest first.
    fn of_events(events: &[Event]) -> Self {
        let uid = events.last().map(|event| event.uid.clone()).unwrap_or_default();
        let mut activity = Self { uid: uid.clone(), ..Self::default() };
        for event in events.iter().filter(|event| event.uid == uid) {
            activity.apply(event);
        }
        activity
    }

    fn apply(&mut self, event: &Event) {
        if let Some(mut pending) = event.pending() {
            pending.since = self.pending.take().and_then(|earlier| earlier.since).or(pending.since);
            self.pending = Some(pending);
            return;
        }
        match event.reason {
            Reason::Resumed => return self.pending = None,
            Reason::Reloaded => {
                self.pending = None;
                self.progress = None;
            }
            Reason::RolloutFailed => self.progress = Some(Progress::Failed(event.message.clone())),
            _ => {}
        }
        self.last = Some(event.clone());
    }

    /// Adds what events know better than the ledger: the whole sentence, and how the last reload went.
    fn with_words_of(mut self, told: Self) -> Self {
        if told.uid != self.uid {
            return self;
        }
        if let (Some(ours), Some(theirs)) = (&mut self.pending, told.pending)
            && ours.reason == theirs.reason
        {
            ours.message = theirs.message;
        }
        if let (Some(Progress::Failed(ours)), Some(Progress::Failed(theirs))) = (&mut self.progress, told.progress) {
            *ours = theirs;
        }
        Self { last: told.last, ..self }
    }
}

/// The shards that were read of one install's ledger.
#[derive(Default)]
pub struct Ledger {
    pub shards: Vec<Shard>,
}

impl Ledger {
    pub fn written_at(&self) -> Time {
        self.shards.iter().map(|shard| shard.written_at).max().unwrap_or_default()
    }

    pub fn records(&self) -> impl Iterator<Item = (&Shard, &Record)> {
        self.shards.iter().flat_map(|shard| shard.records.iter().map(move |record| (shard, record)))
    }
}

/// What could be read of the controller's state.
#[derive(Default)]
pub struct State {
    /// By the namespace and the name of their install. `None` if they may not be read.
    pub ledgers: Option<BTreeMap<(String, String), Ledger>>,
    /// By workload, oldest first. `None` if they may not be read.
    events: Option<BTreeMap<Subject, Vec<Event>>>,
}

impl State {
    pub fn new(ledgers: Option<BTreeMap<(String, String), Ledger>>, events: Option<Vec<(Subject, Event)>>) -> Self {
        let by_workload = |mut events: Vec<(Subject, Event)>| {
            events.sort_by_key(|(_, event)| (event.at, event.version));
            let mut all: BTreeMap<Subject, Vec<Event>> = BTreeMap::new();
            for (subject, event) in events {
                all.entry(subject).or_default().push(event);
            }
            all
        };
        Self { ledgers, events: events.map(by_workload) }
    }

    pub fn is_known(&self) -> bool {
        self.ledgers.is_some() || self.events.is_some()
    }

    pub fn events(&self, subject: &Subject) -> &[Event] {
        self.events.as_ref().and_then(|all| all.get(subject)).map_or(&[], Vec::as_slice)
    }

    /// Each workload that anything is known of, with the install whose ledger has it.
    pub fn activities(&self) -> Vec<(Subject, Option<String>, Activity)> {
        let Some(ledgers) = &self.ledgers else {
            let all = self.events.iter().flatten();
            return all.map(|(subject, events)| (subject.clone(), None, Activity::of_events(events))).collect();
        };
        let mut all = Vec::new();
        for ((namespace, name), ledger) in ledgers {
            for (shard, record) in ledger.records() {
                let kind = record.kind.rsplit('/').next().unwrap_or_default();
                let subject = Subject::new(&record.namespace, kind, &record.name);
                let activity = self.merge(&subject, shard, record);
                all.push((subject, Some(format!("{namespace}/{name}")), activity));
            }
        }
        all
    }

    /// The record of one workload, and the shard that holds it.
    pub fn record(&self, uid: &str) -> Option<(&Shard, &Record)> {
        let mut records = self.ledgers.iter().flat_map(BTreeMap::values).flat_map(Ledger::records);
        records.find(|(_, record)| &*record.uid == uid)
    }

    pub fn activity(&self, object: &Object, uid: &str) -> Activity {
        let subject = object.subject();
        let activity = match self.record(uid) {
            Some((shard, record)) => self.merge(&subject, shard, record),
            None => Activity::of_events(self.events(&subject)),
        };
        if activity.uid == uid { activity } else { Activity::default() }
    }

    /// The ledger lags by some seconds, so events from after its last write are replayed on top of it.
    fn merge(&self, subject: &Subject, shard: &Shard, record: &Record) -> Activity {
        let events = self.events(subject);
        let mut activity = Activity::of_record(record).with_words_of(Activity::of_events(events));
        for event in events.iter().filter(|event| event.at > shard.written_at && *event.uid == *record.uid) {
            activity.apply(event);
        }
        activity
    }
}
