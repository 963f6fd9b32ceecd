//! Runs real engines against the model cluster, on a clock of its own.
//!
//! Each feed of each replica lags by itself. A call takes effect some time after it is made, and is answered some
//! time after that, and so does a checkpoint. A crash can come between any two of those.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use reloader::engine::{
    self, Call, Command, Engine, Feed, FeedEvent, Input, Loaded, Notice, Object, Outcome, Resource, Storage, Ticket,
};
use reloader::model::digest::Key;
use reloader::model::record::{Record, SHARDS};
use reloader::model::{Settings, SourceKey, Time, WorkloadKey};

use crate::cluster::{Cluster, Data, START_UP};

/// Midnight UTC, so that windows can be written in minutes from the start.
pub const EPOCH: Time = Time(1_800_057_600_000);

/// How rough the world is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// The longest delay of a watch event, in milliseconds, when a feed stalls.
    pub stall: u64,
    /// In how many calls of a hundred something goes wrong.
    pub failures: u32,
}

pub struct Process {
    pub engine: Engine,
    /// The sources as its feeds and reads have shown them.
    pub view: BTreeMap<SourceKey, Data>,
    /// For each feed: which list it follows, and when its last event arrives.
    feeds: BTreeMap<Feed, (u64, Time)>,
    /// Since when each feed may have missed changes.
    current_at: BTreeMap<Feed, Time>,
}

enum Happening {
    Feed(u64, Feed, u64, FeedEvent, Option<Data>, Time),
    Input(u64, Input),
    Execute(u64, Ticket, Call, Vec<Data>),
    Answer(u64, Ticket, Outcome, Option<Data>),
    Store(u64, usize, Key, String),
    Progress(WorkloadKey),
}

pub struct World {
    pub rng: Rng,
    pub now: Time,
    pub settings: Arc<Settings>,
    pub weather: Weather,
    pub cluster: Cluster,
    pub processes: BTreeMap<u64, Process>,
    pub leader: Option<u64>,
    pub ledger: BTreeMap<usize, (Key, String)>,
    pub notices: Vec<(Time, Notice)>,
    /// The workloads that were written to, in order.
    pub writes: Vec<(Time, WorkloadKey)>,
    agenda: BTreeMap<(Time, u64), Happening>,
    serial: u64,
}

impl World {
    pub fn new(seed: u64, settings: Settings, weather: Weather) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            now: EPOCH,
            settings: Arc::new(settings),
            weather,
            cluster: Cluster::default(),
            processes: BTreeMap::new(),
            leader: None,
            ledger: BTreeMap::new(),
            notices: Vec::new(),
            writes: Vec::new(),
            agenda: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Prints a step when one seed is replayed.
    pub fn trace(&self, text: impl FnOnce() -> String) {
        if *crate::REPLAYING {
            println!("{:9.3} {}", (self.now - EPOCH).as_secs_f64(), text());
        }
    }

    fn plan(&mut self, at: Time, happening: Happening) {
        self.serial += 1;
        self.agenda.insert((at, self.serial), happening);
    }

    fn soon(&mut self) -> Time {
        let longest = if self.rng.u32(..10) == 0 { self.weather.stall } else { 0 };
        self.now + Duration::from_millis(self.rng.u64(1..=longest.max(20)))
    }

    /// Starts a replica that watches.
    pub fn spawn(&mut self) -> u64 {
        self.serial += 1;
        let (id, engine) = (self.serial, Engine::new(self.settings.clone()));
        self.processes
            .insert(id, Process { engine, view: BTreeMap::new(), feeds: BTreeMap::new(), current_at: BTreeMap::new() });
        for feed in engine::feeds(&self.settings) {
            self.relist(id, &feed);
        }
        id
    }

    /// Makes a replica the leader: a warm one by election, or a new one.
    pub fn elect(&mut self) {
        let standby = self.processes.keys().next().copied();
        let fence = standby.map(|_| self.cluster.next_version());
        let id = standby.unwrap_or_else(|| self.spawn());
        self.trace(|| format!("replica {id} leads, fence {fence:?}"));
        self.leader = Some(id);
        self.deliver(id, Input::Lead { fence });
        for shard in 0..SHARDS {
            let (key, records) = match self.ledger.get(&shard) {
                Some((key, json)) => (*key, serde_json::from_str(json).unwrap()),
                None => (Key(std::array::from_fn(|_| self.rng.u8(..))), Vec::new()),
            };
            let loaded = Loaded {
                key,
                records,
                written_at: self.ledger.contains_key(&shard).then_some(self.now),
                refused: false,
            };
            let at = self.now + Duration::from_millis(self.rng.u64(..50));
            self.plan(at, Happening::Input(id, Input::Loaded(shard, loaded)));
        }
    }

    /// Kills the leader. What it has sent may still take effect.
    pub fn crash(&mut self) {
        let Some(id) = self.leader else { return };
        self.trace(|| format!("replica {id} crashes"));
        let sent = |_: &_, it: &mut Happening| matches!(it, Happening::Execute(by, ..) | Happening::Store(by, ..) if *by == id);
        for (_, happening) in self.agenda.extract_if(.., sent).collect::<Vec<_>>() {
            if self.rng.bool() {
                self.happen(happening);
            }
        }
        self.processes.remove(&id);
        self.leader = None;
    }

    pub fn stored_records(&self) -> Vec<Record> {
        self.ledger.values().flat_map(|(_, json)| serde_json::from_str::<Vec<Record>>(json).unwrap()).collect()
    }

    /// Drops what a feed has yet to deliver, and lists.
    pub fn relist(&mut self, id: u64, feed: &Feed) {
        self.trace(|| format!("replica {id} lists {:?}", feed.resource));
        self.serial += 1;
        let process = self.processes.get_mut(&id).unwrap();
        process.feeds.insert(feed.clone(), (self.serial, self.now));
        let blind_since = process.current_at.get(feed).copied().unwrap_or_default();
        self.deliver(id, Input::Feed(feed.clone(), FeedEvent::ListStarted { at: self.now, blind_since }));
        let sources = self.cluster.sources.iter().filter(|(key, _)| feed.resource == Resource::Source(key.id.kind));
        let apps = self.cluster.apps.iter().filter(|(key, _)| feed.resource == Resource::Workload(key.kind));
        let items: Vec<_> = (sources.map(|(key, data)| (self.cluster.source(key, &self.settings), Some(*data))))
            .chain(apps.map(|(key, app)| (Object::Workload(app.workload(key, &self.settings)), None)))
            .collect();
        for (object, data) in items {
            self.send(id, feed, FeedEvent::Listed(object), data);
        }
        self.send(id, feed, FeedEvent::ListEnded, None);
    }

    fn send(&mut self, id: u64, feed: &Feed, event: FeedEvent, data: Option<Data>) {
        let soon = self.soon();
        let (list, last) = self.processes.get_mut(&id).unwrap().feeds.get_mut(feed).unwrap();
        *last = soon.max(*last);
        let (at, list) = (*last, *list);
        self.plan(at, Happening::Feed(id, feed.clone(), list, event, data, self.now));
    }

    pub fn broadcast(&mut self, resource: Resource, event: &FeedEvent, data: Option<Data>) {
        for id in self.processes.keys().copied().collect::<Vec<_>>() {
            self.send(id, &Feed { resource, namespace: None }, event.clone(), data);
        }
    }

    /// Gives a workload a new version, tells the watches, and lets its controller react.
    pub fn commit(&mut self, key: &WorkloadKey, plan: Option<&[Data]>) {
        self.publish(key);
        self.cluster.start_pods(key, plan, self.now);
        for delay in [Duration::from_millis(30), START_UP] {
            self.plan(self.now + delay, Happening::Progress(key.clone()));
        }
    }

    fn publish(&mut self, key: &WorkloadKey) {
        let version = self.cluster.next_version();
        let app = self.cluster.apps.get_mut(key).unwrap();
        app.version = version;
        let object = Object::Workload(app.workload(key, &self.settings));
        self.broadcast(Resource::Workload(key.kind), &FeedEvent::Applied(object), None);
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let next = self.agenda.first_key_value().map(|((at, _), _)| *at);
            let wake = self.processes.iter().filter_map(|(id, it)| Some((it.engine.next_wake()?, *id))).min();
            match (next.filter(|at| *at <= end), wake.filter(|(at, _)| *at <= end)) {
                (Some(at), wake) if wake.is_none_or(|(wake, _)| at <= wake) => {
                    self.now = self.now.max(at);
                    let (_, happening) = self.agenda.pop_first().unwrap();
                    self.happen(happening);
                }
                (_, Some((at, id))) => {
                    self.now = self.now.max(at);
                    self.poll(id);
                    let again = self.processes[&id].engine.next_wake();
                    assert!(again.is_none_or(|at| at > self.now), "the engine spins");
                }
                _ => break,
            }
        }
        self.now = end;
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            Happening::Feed(id, feed, list, event, data, sent_at) => {
                let Some(process) = self.processes.get_mut(&id).filter(|it| it.feeds[&feed].0 == list) else { return };
                if let (
                    FeedEvent::Listed(Object::Source(source)) | FeedEvent::Applied(Object::Source(source)),
                    Some(data),
                ) = (&event, data)
                {
                    process.see(&source.key, data);
                }
                if let FeedEvent::Deleted(Object::Source(source)) = &event {
                    // A reload that is planned while a source is missing says nothing about that source's data.
                    process.see(&source.key, Data { value: 0, changed: 0, version: source.version });
                }
                if !matches!(event, FeedEvent::Listed(_)) {
                    process.current_at.insert(feed.clone(), sent_at);
                }
                self.trace(|| format!("replica {id} gets {}", describe(&event)));
                self.deliver(id, Input::Feed(feed, event));
            }
            Happening::Input(id, input) => self.deliver(id, input),
            Happening::Execute(id, ticket, call, seen) => {
                let (outcome, at) = (self.execute(&call, &seen), self.soon());
                let read = if let Outcome::Source(it) = &outcome { Some(self.cluster.sources[&it.key]) } else { None };
                self.plan(at, Happening::Answer(id, ticket, outcome, read));
            }
            Happening::Answer(id, ticket, outcome, read) => {
                if let (Some(process), Outcome::Source(source), Some(data)) =
                    (self.processes.get_mut(&id), &outcome, read)
                {
                    process.see(&source.key, data);
                }
                self.deliver(id, Input::Done(ticket, outcome));
            }
            Happening::Store(id, shard, key, json) => {
                self.trace(|| format!("stored {json}"));
                self.ledger.insert(shard, (key, json));
                let at = self.soon();
                self.plan(at, Happening::Input(id, Input::Stored(shard, Storage::Stored)));
            }
            Happening::Progress(key) => {
                if self.cluster.progress(&key, self.now) {
                    self.publish(&key);
                }
            }
        }
    }

    pub fn deliver(&mut self, id: u64, input: Input) {
        if let Some(process) = self.processes.get_mut(&id) {
            process.engine.handle(input, self.now);
            self.poll(id);
        }
    }

    fn poll(&mut self, id: u64) {
        for command in self.processes.get_mut(&id).unwrap().engine.poll(self.now) {
            match command {
                Command::Call(ticket, call) => {
                    assert_eq!(Some(id), self.leader, "a standby makes a call");
                    let (seen, at) = (self.inspect(id, &call), self.soon());
                    self.plan(at, Happening::Execute(id, ticket, call, seen));
                }
                Command::Store(shard) => {
                    let (key, records) = self.processes[&id].engine.shard(shard);
                    let (key, json) = (*key, serde_json::to_string(&records.collect::<Vec<_>>()).unwrap());
                    let at = self.soon();
                    self.plan(at, Happening::Store(id, shard, key, json));
                }
                Command::Relist(feed) => self.relist(id, &feed),
                Command::Notify(notice) => {
                    self.trace(|| format!("{:?}: {}", notice.subject, notice.message));
                    self.notices.push((self.now, notice));
                }
                Command::Refuse(..) | Command::Count(_) => {}
            }
        }
    }
}

impl Process {
    pub fn see(&mut self, key: &SourceKey, data: Data) {
        let seen = self.view.entry(key.clone()).or_insert(data);
        *seen = if data.version > seen.version { data } else { *seen };
    }
}

fn describe(event: &FeedEvent) -> String {
    let (verb, object) = match event {
        FeedEvent::Listed(object) => ("listed", object),
        FeedEvent::Applied(object) => ("live", object),
        FeedEvent::Deleted(object) => ("deleted", object),
        other => return format!("{other:?}"),
    };
    match object {
        Object::Source(source) => format!("{verb} {}/{} @{}", source.key.namespace, source.key.id, source.version),
        Object::Workload(it) => {
            format!("{verb} {}/{} @{} {:?}", it.key.namespace, it.key.name, it.resource_version, it.rollout)
        }
        other => format!("{other:?}"),
    }
}
