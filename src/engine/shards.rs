//! Decides when each shard of the ledger is written.

use std::time::Duration;

use super::{Loaded, Storage};
use crate::model::digest::Key;
use crate::model::record::SHARDS;
use crate::model::{Time, WorkloadKey};

/// Lets the patches of one change go first, and share one write.
const GATHER: Duration = Duration::from_millis(50);
const BETWEEN_WRITES: Duration = Duration::from_secs(2);
const AFTER_REFUSAL: Duration = Duration::from_secs(300);
/// Keeps a shard that nothing changes from growing too old to trust.
const REFRESH: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug)]
struct Shard {
    key: Key,
    /// Counts changes.
    revision: u64,
    /// The revision of the write in flight.
    writing: Option<u64>,
    /// The revisions of the last write that ended, and of the last that worked.
    offered: u64,
    stored: u64,
    storage: Storage,
    /// When it next needs a write, and when it may have one.
    due_at: Option<Time>,
    allowed_at: Time,
    waiters: Vec<WorkloadKey>,
}

#[derive(Debug)]
pub(super) struct Shards {
    shards: [Option<Shard>; SHARDS],
    /// False in a dry run.
    durable: bool,
    /// The revisions that make the first checkpoint.
    first: Option<[u64; SHARDS]>,
}

impl Shards {
    pub fn new(durable: bool) -> Self {
        Self { shards: Default::default(), durable, first: None }
    }

    pub fn load(&mut self, shard: usize, loaded: &Loaded, now: Time) {
        self.shards[shard] = Some(Shard {
            key: loaded.key,
            revision: 0,
            writing: None,
            offered: 0,
            stored: 0,
            storage: if loaded.refused { Storage::Refused } else { Storage::Stored },
            due_at: loaded.written_at.map(|at| at + REFRESH),
            allowed_at: if loaded.refused { now + AFTER_REFUSAL } else { now },
            waiters: Vec::new(),
        });
    }

    pub fn is_loaded(&self, shard: usize) -> bool {
        self.shards[shard].is_some()
    }

    pub fn all_loaded(&self) -> bool {
        self.shards.iter().all(Option::is_some)
    }

    /// Nothing is signed before its shard is loaded, since no workload is active until then.
    pub fn key(&self, shard: usize) -> &Key {
        self.shards[shard].as_ref().map_or(&Key([0; 32]), |shard| &shard.key)
    }

    /// Notes that a shard has changed, and returns its new revision.
    pub fn touch(&mut self, shard: usize, now: Time) -> u64 {
        let Some(shard) = self.shards[shard].as_mut().filter(|_| self.durable) else { return 0 };
        shard.revision += 1;
        shard.due_at = Some(shard.due_at.map_or(now + GATHER, |at| at.min(now + GATHER)));
        shard.revision
    }

    /// Whether a revision has had its chance to be stored. If not, the workload is woken when it has.
    pub fn await_offer(&mut self, shard: usize, revision: u64, workload: &WorkloadKey) -> bool {
        let Some(shard) = &mut self.shards[shard] else { return true };
        let offered = shard.offered >= revision || shard.storage == Storage::Refused;
        if !offered && !shard.waiters.contains(workload) {
            shard.waiters.push(workload.clone());
        }
        offered
    }

    /// The shards to write now. At the end each that has changed gets one try, whenever its last was.
    pub fn take_due(&mut self, now: Time, last_chance: bool) -> Vec<usize> {
        let mut due = Vec::new();
        for (number, shard) in self.shards.iter_mut().enumerate() {
            let Some(shard) = shard.as_mut().filter(|shard| shard.writing.is_none()) else { continue };
            let wanted =
                if last_chance { shard.is_unoffered() } else { shard.next_write().is_some_and(|at| at <= now) };
            if wanted {
                (shard.writing, shard.due_at, shard.allowed_at) = (Some(shard.revision), None, now + BETWEEN_WRITES);
                due.push(number);
            }
        }
        due
    }

    /// Ends a write, and returns the workloads that waited for it.
    pub fn stored(&mut self, shard: usize, storage: Storage, now: Time) -> Vec<WorkloadKey> {
        let Some(shard) = &mut self.shards[shard] else { return Vec::new() };
        (shard.offered, shard.storage) = (shard.writing.take().unwrap_or(shard.offered), storage);
        match storage {
            Storage::Stored => (shard.stored, shard.due_at) = (shard.offered, shard.due_at.or(Some(now + REFRESH))),
            Storage::Failed => (shard.due_at, shard.allowed_at) = (Some(now), now + BETWEEN_WRITES),
            Storage::Refused => (shard.due_at, shard.allowed_at) = (Some(now), now + AFTER_REFUSAL),
        }
        std::mem::take(&mut shard.waiters)
    }

    pub fn next_wake(&self) -> Option<Time> {
        self.shards.iter().flatten().filter(|shard| shard.writing.is_none()).filter_map(Shard::next_write).min()
    }

    /// Takes what is known now as the first checkpoint, unless that has been taken.
    pub fn mark_first(&mut self) {
        if self.first.is_none() && self.all_loaded() {
            self.first = Some(self.shards.each_ref().map(|shard| shard.as_ref().map_or(0, |shard| shard.revision)));
        }
    }

    pub fn has_first_checkpoint(&self) -> bool {
        let done = |(shard, first): (&Shard, u64)| shard.stored >= first || shard.storage == Storage::Refused;
        self.first.is_some_and(|first| self.shards.iter().flatten().zip(first).all(done))
    }

    pub fn is_flushed(&self) -> bool {
        self.shards.iter().flatten().all(|shard| shard.writing.is_none() && !shard.is_unoffered())
    }

    pub fn is_storing(&self) -> bool {
        self.shards.iter().flatten().all(|shard| shard.storage == Storage::Stored)
    }
}

impl Shard {
    fn next_write(&self) -> Option<Time> {
        self.due_at.map(|at| at.max(self.allowed_at))
    }

    fn is_unoffered(&self) -> bool {
        self.offered < self.revision && self.storage != Storage::Refused
    }
}
