//! The stored format. `ledger-v1.json.gz` is a shard of format 1 with every field in use: it is never changed, and must always load.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use reloader::engine::{self, Call, Command, Engine, FeedEvent, Input, Loaded, Object, Resource};
use reloader::ledger::format::{self, Distrust};
use reloader::model::digest::{Key, Mac};
use reloader::model::record::{
    Data, Edge, Flap, Record, Restart, Rolling, SHARDS, Stamped, State, Wait, Waiting, shard_of,
};
use reloader::model::{Family, Settings, Source, SourceKind, Time};
use serde_json::json;

use crate::fixtures::{configmap, object, read, secret};

const V1: &[u8] = include_bytes!("ledger-v1.json.gz");
const SHARD_OF_SHOP: usize = 8;
const WRITTEN: Time = Time(1_800_000_000_000);

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn format_1_opens_whole() {
    let shard = format::decode(V1).unwrap();
    assert_eq!((shard.key, shard.written_at), (Key([7; 32]), WRITTEN));
    let edge = |name, started, due, keys| Edge { source: configmap(name), started, due, keys };
    let data = vec![Data { source: secret("creds"), mac: Mac(3) }];
    let busy = Record {
        uid: "v".into(),
        kind: "apps/StatefulSet".into(),
        namespace: "shop".into(),
        name: "db".into(),
        count: 4,
        patterns: 9,
        edges: vec![
            edge("a", State::Muted, None, 0),
            edge("b", State::Absent, None, 0),
            edge("c", State::Stale, Some(State::Deleted), 0),
            edge("d", State::Data(Mac(1)), Some(State::Data(Mac(2))), 5),
        ],
        waiting: Some(Waiting { since: Time(1), due_at: Some(Time(2)), reason: Wait::Window, until: Some(Time(3)) }),
        stamped: Some(Stamped { version: 6, cutoff: Time(4) }),
        restart: Some(Restart { cutoff: Time(5), pods: 3 }),
        rolling: Some(Box::new(Rolling { since: Some(Time(6)), healthy: true, generation: 8, data: data.clone() })),
        failed_on: data,
        flap: Flap { reloads: 2, active_at: Time(7), until: Some(Time(8)) },
    };
    assert_eq!(shard.records[1], busy);
    assert_eq!(format::decode(&format::encode(&shard.key, WRITTEN, shard.records.iter()).unwrap()), Ok(shard));
}

/// An upgrade must compute the same digests, MACs and shard numbers, or it would restart everything.
#[test]
fn format_1_means_what_it_meant() {
    let calls = |value: &str| {
        let (settings, shard) = (Arc::new(Settings::default()), format::decode(V1).unwrap());
        let (mut engine, mut inputs) = (Engine::new(settings.clone()), vec![Input::Lead { fence: None }]);
        for number in 0..SHARDS {
            let records = if number == SHARD_OF_SHOP { shard.records.clone() } else { Vec::new() };
            inputs.push(Input::Loaded(
                number,
                Loaded { key: shard.key, records, written_at: Some(WRITTEN), refused: false },
            ));
        }
        let source = |kind, name| {
            let json = json!({"metadata": {"namespace": "shop", "name": name}, "data": {"key": value}, "binaryData": {"blob": "AAEC"}});
            Object::Source(Source::read(kind, json.to_string().as_bytes(), &settings).unwrap())
        };
        let web = read(Family::Deployment, &object(json!({"reloader.stakater.com/auto": "true"})));
        for feed in engine::feeds(&settings) {
            let item = match feed.resource {
                Resource::Source(SourceKind::ConfigMap) => Some(source(SourceKind::ConfigMap, "map")),
                Resource::Source(kind) => Some(source(kind, "creds")),
                other => (other == Resource::Workload(web.key.kind)).then(|| Object::Workload(Box::new(web.clone()))),
            };
            let started = FeedEvent::ListStarted { at: WRITTEN, blind_since: WRITTEN };
            let events = [started].into_iter().chain(item.map(FeedEvent::Listed)).chain([FeedEvent::ListEnded]);
            inputs.extend(events.map(|event| Input::Feed(feed.clone(), event)));
        }
        inputs.into_iter().for_each(|input| engine.handle(input, WRITTEN));
        let commands = engine.poll(WRITTEN + Duration::from_secs(5));
        commands.iter().filter(|command| matches!(command, Command::Call(_, Call::Patch(..)))).count()
    };
    assert_eq!((shard_of("shop"), calls("as stored"), calls("changed")), (SHARD_OF_SHOP, 0, 1));
}

#[test]
fn a_damaged_newer_or_old_shard_is_not_trusted() {
    let day = |days: u64| WRITTEN + Duration::from_secs(days * 24 * 3600);
    assert!(format::decode_trusted(V1, day(7)).is_ok());
    assert_eq!(format::decode_trusted(V1, day(8)), Err(Distrust::Old));
    assert_eq!(format::decode(&gzip(r#"{"format": 2, "records": {}}"#)), Err(Distrust::Format(2)));
    assert_eq!(
        format::decode(&gzip(r#"{"format": 1, "key": "c2hvcnQ=", "written_at": 0, "records": []}"#)),
        Err(Distrust::Corrupt)
    );
    // The first ten bytes are gzip's header, whose time and platform mean nothing.
    for at in 10..V1.len() {
        let mut flipped = V1.to_vec();
        flipped[at] ^= 1;
        assert!(format::decode(&flipped).is_err() || format::decode(&flipped) == format::decode(V1), "byte {at}");
        assert!(format::decode(&V1[..at]).is_err(), "cut at {at}");
    }
}

/// `ledger-v1-extras.json` has every field of a shard's extras. It is never changed, and must always load.
#[test]
fn extras_open_whole_beside_their_records() {
    let extras: serde_json::Value = serde_json::from_str(include_str!("ledger-v1-extras.json")).unwrap();
    let mut shard: serde_json::Value = serde_json::from_reader(flate2::read::GzDecoder::new(V1)).unwrap();
    shard["extras"] = extras.clone();
    let (records, read) = format::decode_with_extras(&gzip(&shard.to_string())).unwrap();
    assert_eq!((Ok(records), serde_json::to_value(read).unwrap()), (format::decode(V1), extras));

    // What a later release may add must not make this one take the shard for corrupt.
    shard["extras"]["future"] = json!([1]);
    shard["extras"]["workloads"][0]["trial"]["stage"] = json!("future");
    shard["extras"]["workloads"][0]["wait"]["label"] = json!("future");
    shard["extras"]["workloads"][0]["ended"]["how"] = json!("future");
    assert_eq!(format::decode(&gzip(&shard.to_string())), format::decode(V1));
}
