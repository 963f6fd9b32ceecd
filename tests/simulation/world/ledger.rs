//! The ledger, as the JSON that the engine's records and extras make.

use std::collections::BTreeMap;

use reloader::engine::{Engine, Input, Loaded, Storage};
use reloader::model::Time;
use reloader::model::digest::Key;
use reloader::model::record::Record;

use super::{Happening, World};

#[derive(Clone)]
pub struct Shard {
    key: Key,
    written_at: Time,
    records: String,
    extras: String,
}

impl Shard {
    pub(super) fn of(engine: &Engine, number: usize, now: Time) -> Self {
        let (key, records) = engine.shard(number);
        Self {
            key: *key,
            written_at: now,
            records: serde_json::to_string(&records.collect::<Vec<_>>()).unwrap(),
            extras: serde_json::to_string(&engine.extras(number)).unwrap(),
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    pub shards: BTreeMap<usize, Shard>,
    /// How every write ends, if it does not work.
    pub trouble: Option<Storage>,
    /// A shard whose read never ends.
    pub unreadable: Option<usize>,
}

impl Ledger {
    pub fn records(&self) -> Vec<Record> {
        self.shards.values().flat_map(|shard| serde_json::from_str::<Vec<Record>>(&shard.records).unwrap()).collect()
    }
}

impl World {
    pub(super) fn load(&mut self, id: u64, number: usize) {
        if self.ledger.unreadable == Some(number) {
            return;
        }
        let loaded = match self.ledger.shards.get(&number).cloned() {
            Some(Shard { key, written_at, records, extras }) => {
                self.deliver(id, Input::LoadedExtras(serde_json::from_str(&extras).unwrap()));
                let records = serde_json::from_str(&records).unwrap();
                Loaded { key, records, written_at: Some(written_at), refused: false }
            }
            None => {
                let key = Key(std::array::from_fn(|_| self.rng.u8(..)));
                Loaded { key, records: Vec::new(), written_at: None, refused: false }
            }
        };
        self.deliver(id, Input::Loaded(number, loaded));
    }

    pub(super) fn store(&mut self, id: u64, number: usize, shard: Shard) {
        let fails = self.rng.u32(..100) < self.weather.failed_stores;
        let storage = self.ledger.trouble.unwrap_or(if fails { Storage::Failed } else { Storage::Stored });
        // A write that times out may have worked.
        if storage == Storage::Stored || (fails && self.rng.bool()) {
            self.trace(|| format!("stored {} {}", shard.records, shard.extras));
            self.ledger.shards.insert(number, shard);
        }
        let at = self.soon();
        self.plan(at, Happening::Input(id, Input::Stored(number, storage)));
    }
}
