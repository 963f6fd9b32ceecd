//! Measures the pure core on clusters larger than one machine's etcd holds.
//!
//! `cargo run --release --example scale` prints a row for each shape. Each runs in a process of its own, so that
//! its memory can be told apart. Linux only.

use std::process::Command as Process;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reloader::engine::{
    self, Call, Command, Engine, Feed, FeedEvent, Input, Loaded, Object, Outcome, Resource, Storage,
};
use reloader::ledger::format;
use reloader::model::digest::Key;
use reloader::model::record::SHARDS;
use reloader::model::{KindId, Settings, Source, SourceKind, Time, Workload};
use serde_json::{Value, json};

const DEPLOYMENT: KindId = KindId(0);
const CHANGES: usize = 2000;

#[derive(Clone, Copy)]
struct Shape {
    name: &'static str,
    namespaces: usize,
    /// In each namespace; half are ConfigMaps and half Secrets.
    sources: usize,
    workloads: usize,
    patterns: bool,
}

const SHAPES: [Shape; 4] = [
    Shape { name: "100 namespaces", namespaces: 100, sources: 200, workloads: 20, patterns: false },
    Shape { name: "1,000 namespaces", namespaces: 1000, sources: 200, workloads: 20, patterns: false },
    Shape { name: "one namespace", namespaces: 1, sources: 10_000, workloads: 5000, patterns: false },
    Shape { name: "one, all with patterns", namespaces: 1, sources: 10_000, workloads: 2000, patterns: true },
];

struct Run {
    shape: Shape,
    settings: Arc<Settings>,
    engine: Engine,
    now: Time,
    version: u64,
    patches: usize,
}

impl Run {
    fn source(&mut self, kind: SourceKind, namespace: usize, name: &str) -> Object {
        self.version += 1;
        let metadata = json!({"namespace": format!("team-{namespace}"), "name": name, "resourceVersion": self.version.to_string()});
        let object = json!({"metadata": metadata, "data": {"key": self.version.to_string(), "bulk": "x"}});
        Object::Source(Source::read(kind, object.to_string().as_bytes(), &self.settings).expect("a source"))
    }

    /// A new version of a workload, whose one container has these variables.
    fn workload(&mut self, namespace: usize, number: usize, env: &Value) -> Box<Workload> {
        self.version += 1;
        let annotations = match self.shape.patterns {
            true => {
                json!({"configmap.reloader.stakater.com/reload": format!("service-{number}-.*, .*-legacy-{number}")})
            }
            false => json!({"reloader.stakater.com/auto": "true"}),
        };
        let name = json!({"name": format!("service-{number}-config")});
        let object = json!({
            "metadata": {
                "namespace": format!("team-{namespace}"),
                "name": format!("service-{number}"),
                "uid": format!("{:036x}", ((namespace as u128) << 32 | number as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)),
                "resourceVersion": self.version.to_string(),
                "annotations": annotations,
            },
            "spec": {"template": {"spec": {"containers": [{"name": "app", "env": env, "envFrom": [{"configMapRef": name}, {"secretRef": name}]}]}}},
        });
        Box::new(Workload::read(DEPLOYMENT, &object, &self.settings).expect("a workload"))
    }

    fn answer(&mut self, call: Call) -> Outcome {
        let (key, edit) = match call {
            Call::Patch(key, edit) => (key, edit),
            other => panic!("a change should cost one patch, and not {other:?}"),
        };
        self.patches += 1;
        let patch = edit.render(self.settings.kind(DEPLOYMENT), &self.settings).body;
        let number = |name: &str| name.rsplit('-').next().and_then(|it| it.parse().ok()).expect("a numbered name");
        let env = &patch["spec"]["template"]["spec"]["containers"][0]["env"];
        Outcome::Written { workload: Some(self.workload(number(&key.namespace), number(&key.name), env)), at: self.now }
    }

    /// Hands over an input, and answers every command that follows as a perfect server would.
    fn give(&mut self, input: Input) {
        let mut inputs = vec![input];
        while let Some(input) = inputs.pop() {
            self.engine.handle(input, self.now);
            for command in self.engine.poll(self.now) {
                match command {
                    Command::Call(ticket, call) => inputs.push(Input::Done(ticket, self.answer(call))),
                    Command::Store(shard) => inputs.push(Input::Stored(shard, Storage::Stored)),
                    _ => {}
                }
            }
        }
    }

    fn list(&mut self, feed: &Feed) {
        self.give(Input::Feed(feed.clone(), FeedEvent::ListStarted { at: self.now, blind_since: self.now }));
        for namespace in 0..self.shape.namespaces {
            let count = match feed.resource {
                Resource::Source(_) => self.shape.sources / 2,
                Resource::Workload(DEPLOYMENT) => self.shape.workloads,
                _ => 0,
            };
            for number in 0..count {
                let object = match feed.resource {
                    Resource::Source(kind) => self.source(kind, namespace, &format!("service-{number}-config")),
                    _ => Object::Workload(self.workload(namespace, number, &Value::Null)),
                };
                self.give(Input::Feed(feed.clone(), FeedEvent::Listed(object)));
            }
        }
        self.give(Input::Feed(feed.clone(), FeedEvent::ListEnded));
    }

    /// The mean time for a live ConfigMap event, with all that follows from it.
    fn time_events(&mut self, name: impl Fn(usize) -> String) -> Duration {
        let (feed, began) =
            (Feed { resource: Resource::Source(SourceKind::ConfigMap), namespace: None }, Instant::now());
        for change in 0..CHANGES {
            let object = self.source(SourceKind::ConfigMap, change % self.shape.namespaces, &name(change));
            self.give(Input::Feed(feed.clone(), FeedEvent::Applied(object)));
        }
        began.elapsed() / CHANGES as u32
    }
}

fn resident_mebibytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("/proc");
    let kibibytes =
        status.split_once("RssAnon:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.expect("RssAnon") / 1024.0
}

fn measure(shape: Shape) {
    let settings = Arc::new(Settings { debounce: Duration::ZERO, flap_threshold: 0, ..Settings::default() });
    let mut run = Run { shape, engine: Engine::new(settings.clone()), settings, now: Time(0), version: 0, patches: 0 };
    let (before, began) = (resident_mebibytes(), Instant::now());
    run.give(Input::Lead { fence: None });
    for shard in 0..SHARDS {
        run.give(Input::Loaded(
            shard,
            Loaded { key: Key([1; 32]), records: Vec::new(), written_at: None, refused: false },
        ));
    }
    for feed in engine::feeds(&run.settings) {
        run.list(&feed);
    }
    let (start, memory) = (began.elapsed(), resident_mebibytes() - before);

    let change = run.time_events(|change| format!("service-{}-config", change / shape.namespaces % shape.workloads));
    assert_eq!(run.patches, CHANGES, "each change is one patch");
    let creation = run.time_events(|change| format!("unwatched-{change}"));

    let pack = |shard| {
        let ((key, records), began) = (run.engine.shard(shard), Instant::now());
        (format::encode(key, run.now, records).expect("a shard").len() / 1024, began.elapsed().as_millis())
    };
    let (largest, packing) = (0..SHARDS).map(pack).max().unwrap_or_default();
    let (sources, workloads) = (shape.namespaces * shape.sources, shape.namespaces * shape.workloads);
    println!(
        "| {} | {sources} | {workloads} | {memory:.1} MiB | {:.2} s | {} µs | {} µs | {largest} KiB, {packing} ms |",
        shape.name,
        start.as_secs_f64(),
        change.as_micros(),
        creation.as_micros(),
    );
}

fn main() -> std::io::Result<()> {
    if let Some(shape) = std::env::args().nth(1).and_then(|name| SHAPES.into_iter().find(|shape| shape.name == name)) {
        measure(shape);
        return Ok(());
    }
    println!("| Shape | Sources | Workloads | Heap | Start | A change | A new source | Largest shard, packing it |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for shape in SHAPES {
        Process::new(std::env::current_exe()?).arg(shape.name).status()?;
    }
    Ok(())
}
