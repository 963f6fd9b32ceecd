//! A change is one version of one source's data. This knows how far each has come among the workloads that it reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound;
use std::sync::Arc;

use crate::engine::drift::version_of;
use crate::engine::view::View;
use crate::model::digest::{Digest, Key};
use crate::model::record::Data;
use crate::model::settings::ChangeScope;
use crate::model::{KindId, SourceId, WorkloadKey};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ChangeId {
    /// `None` under `--change-scope=cluster`.
    namespace: Option<Arc<str>>,
    pub source: SourceId,
    /// `None` stands for every version that some namespace has left behind.
    version: Option<Digest>,
}

impl ChangeId {
    /// The change that gave a source its present data.
    pub fn today(view: View, source: &SourceId) -> Option<Self> {
        let namespace = (view.settings.change_scope == ChangeScope::Namespace).then(|| view.ns.name.clone());
        Some(Self { namespace, source: source.clone(), version: Some(version_of(view, source)?) })
    }

    /// The change that a workload's record names, if that is still today's.
    pub fn of(view: View, data: &Data) -> Option<Self> {
        Self::today(view, &data.source).filter(|change| change.sealed(view).as_ref() == Some(data))
    }

    pub fn left_behind(source: &SourceId) -> Self {
        Self { namespace: None, source: source.clone(), version: None }
    }

    /// How one workload's record names it.
    pub fn sealed(&self, view: View) -> Option<Data> {
        Some(Data { source: self.source.clone(), mac: view.seal(self.version.as_ref()?) })
    }

    /// Whether another workload's record names it with this MAC.
    pub fn is_sealed_as(&self, key: &Key, uid: &str, mac: u64) -> bool {
        self.version.is_some_and(|version| key.seal(uid, &version).0 == mac)
    }

    /// Tells it from other changes within this process.
    pub fn number(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

/// A workload's part in a change. It may have several. The numbers are waves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It has a step left that the others may hold back, so it is woken when they move on.
    Waiting,
    /// It has not completed yet, so later waves wait.
    Unfinished(i32),
    /// It is free to go first. The lowest is the most fit.
    Candidate(u8),
    /// It has the data, and its outcome will say whether that is good.
    Trying,
    /// Earlier data broke it, so it goes first.
    Fixing(i32),
    Completed,
    Failed(i32),
    /// It failed on data that it no longer has: its wave, its UID, and the MAC of that data.
    FailedBefore(i32, Arc<str>, u64),
}

/// The workloads that one change reaches, by role.
#[derive(Debug, Default)]
pub(crate) struct Change(BTreeSet<(Role, WorkloadKey)>);

/// All of a change that can open or close a gate, but for who goes first.
#[derive(Default, PartialEq, Eq)]
struct Summary {
    first_wave: Option<Role>,
    fixing: Option<WorkloadKey>,
    failed: Option<WorkloadKey>,
    has_completed: bool,
    is_being_tried: bool,
    has_candidate: bool,
}

impl Change {
    /// Those whose role is of the same kind as `lowest`, from that one on.
    pub fn members(&self, lowest: Role) -> impl Iterator<Item = &(Role, WorkloadKey)> {
        let kind = std::mem::discriminant(&lowest);
        let start = (lowest, WorkloadKey { namespace: Arc::default(), kind: KindId(0), name: Arc::default() });
        let from_start = self.0.range((Bound::Included(start), Bound::Unbounded));
        from_start.take_while(move |(role, _)| std::mem::discriminant(role) == kind)
    }

    pub fn first(&self, lowest: Role) -> Option<&WorkloadKey> {
        self.members(lowest).next().map(|(_, key)| key)
    }

    pub fn has(&self, role: Role, key: &WorkloadKey) -> bool {
        self.0.contains(&(role, key.clone()))
    }

    fn summary(&self) -> Summary {
        // Once one has completed, nobody waits for a canary. So a budget's many turns wake no one.
        let has_completed = self.first(Role::Completed).is_some();
        Summary {
            first_wave: self.members(Role::Unfinished(i32::MIN)).next().map(|(role, _)| role.clone()),
            fixing: self.first(Role::Fixing(i32::MIN)).cloned(),
            failed: self.first(Role::Failed(i32::MIN)).cloned(),
            has_completed,
            is_being_tried: !has_completed && self.first(Role::Trying).is_some(),
            has_candidate: !has_completed && self.first(Role::Candidate(0)).is_some(),
        }
    }
}

pub(crate) type Parts = BTreeSet<(ChangeId, Role)>;

#[derive(Debug, Default)]
pub(crate) struct Changes {
    by_id: BTreeMap<ChangeId, Change>,
    by_workload: BTreeMap<WorkloadKey, Box<[(ChangeId, Role)]>>,
}

impl Changes {
    pub fn get(&self, id: &ChangeId) -> Option<&Change> {
        self.by_id.get(id)
    }

    /// Replaces a workload's parts, and returns the others for which that may open or close a gate.
    pub fn set(&mut self, key: &WorkloadKey, new: Parts) -> Vec<WorkloadKey> {
        let old = self.by_workload.get(key).map_or(&[][..], |parts| parts);
        if old.iter().eq(&new) {
            return Vec::new();
        }
        let old: Parts = old.iter().cloned().collect();
        let mut edits: BTreeMap<&ChangeId, Vec<&Role>> = BTreeMap::new();
        for (id, role) in old.symmetric_difference(&new) {
            edits.entry(id).or_default().push(role);
        }

        let mut affected = Vec::new();
        for (id, roles) in edits {
            self.toggle(id, key, &roles, &mut affected);
        }
        affected.retain(|other| other != key);
        match new.is_empty() {
            true => self.by_workload.remove(key),
            false => self.by_workload.insert(key.clone(), new.into_iter().collect()),
        };
        affected
    }

    /// Gives a workload those of the roles that it lacks, and takes the others away.
    fn toggle(&mut self, id: &ChangeId, key: &WorkloadKey, roles: &[&Role], affected: &mut Vec<WorkloadKey>) {
        let change = self.by_id.entry(id.clone()).or_default();
        let before = change.summary();
        let first_before = change.first(Role::Candidate(0)).cloned();
        for role in roles {
            let member = ((*role).clone(), key.clone());
            if !change.0.remove(&member) {
                change.0.insert(member);
            }
        }

        let first = change.first(Role::Candidate(0));
        if change.summary() != before || roles.iter().any(|role| matches!(role, Role::FailedBefore(..))) {
            affected.extend(change.members(Role::Waiting).map(|(_, key)| key.clone()));
        } else if first != first_before.as_ref() {
            affected.extend(first.cloned());
        }
        if change.0.is_empty() {
            self.by_id.remove(id);
        }
    }
}
