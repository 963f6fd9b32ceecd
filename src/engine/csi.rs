//! Derives a SecretProviderClass's data from the statuses of the pods that mount it.
//!
//! Each pod reports a rotation by itself and in its own time. The class changes when the first does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::index::{Namespace, SourceEntry};
use super::order::Order;
use super::{Context, Resource, edges, sources};
use crate::model::csi::Mount;
use crate::model::digest::Content;
use crate::model::record::State;
use crate::model::source::Marks;
use crate::model::{Source, SourceId, SourceKind};

/// How many rotations a pod may lag behind the first without being taken for a new one.
const MAX_LAG: usize = 8;

#[derive(Debug)]
struct Mounted {
    class: SourceId,
    content: Content,
    version: u64,
    epoch: u32,
}

#[derive(Debug, Default)]
pub(super) struct Classes {
    /// What each class's own object says, and the epoch of that.
    marks: BTreeMap<SourceId, (Marks, u32)>,
    mounts: BTreeMap<Arc<str>, Mounted>,
    /// The versions that each class has moved on from.
    past: BTreeMap<SourceId, VecDeque<Content>>,
}

impl Classes {
    pub fn is_empty(&self) -> bool {
        self.marks.is_empty() && self.mounts.is_empty()
    }

    fn is_past(&self, class: &SourceId, content: &Content) -> bool {
        self.past.get(class).is_some_and(|past| past.contains(content))
    }

    fn leave_behind(&mut self, class: &SourceId, content: Content) {
        let past = self.past.entry(class.clone()).or_default();
        past.truncate(MAX_LAG - 1);
        past.push_front(content);
    }
}

/// The class's own object has only annotations and labels to give.
pub(super) fn observe_class(cx: &mut Context, ns: &mut Namespace, class: Source) {
    let id = class.key.id;
    ns.classes.marks.insert(id.clone(), (class.marks, cx.feeds.epoch(Resource::Source(id.kind), &ns.name)));
    sources::report_flaws(cx, ns, &id, class.flaws.as_deref());
    if let Some(entry) = ns.sources.get_mut(&id).filter(|entry| entry.marks != class.marks) {
        entry.marks = class.marks;
        sources::resync(cx, ns, &id, Order::Start, false);
    }
}

pub(super) fn remove_class(ns: &mut Namespace, id: &SourceId) {
    ns.classes.marks.remove(id);
}

pub(super) fn sweep_classes(ns: &mut Namespace, epoch: u32) {
    ns.classes.marks.retain(|_, (_, seen)| *seen == epoch);
}

pub(super) fn observe_mount(cx: &mut Context, ns: &mut Namespace, mount: Mount, order: Order) {
    let Some((class, content)) = mount.mounted else { return };
    let class = SourceId::new(SourceKind::SecretProviderClass, class);
    let epoch = cx.feeds.epoch(Resource::Mounts, &ns.name);
    let mounted = Mounted { class: class.clone(), content: content.clone(), version: mount.version, epoch };
    let old = ns.classes.mounts.insert(mount.name, mounted).filter(|old| old.class == class);
    let Some(entry) = ns.sources.get_mut(&class) else { return adopt(cx, ns, &class, content, mount.version) };
    if entry.content == content {
        entry.version = entry.version.max(mount.version);
    } else if !cx.feeds.knows(class.kind, &ns.name) {
        // At the start, the status that was written last is the best guess at the newest versions.
        let newest = mount.version > entry.version;
        let older = if newest { std::mem::replace(&mut entry.content, content) } else { content };
        entry.version = entry.version.max(mount.version);
        ns.classes.leave_behind(&class, older);
    } else if old.is_some_and(|old| {
        old.content != content && (old.content == entry.content || !ns.classes.is_past(&class, &content))
    }) {
        entry.version = mount.version;
        let older = std::mem::replace(&mut entry.content, content);
        ns.classes.leave_behind(&class, older);
        sources::note_change(cx, ns, &class, order);
        sources::resync(cx, ns, &class, Order::Start, false);
    } else {
        follow_pods(cx, ns, &class);
    }
}

pub(super) fn remove_mount(cx: &mut Context, ns: &mut Namespace, name: &Arc<str>) {
    if let Some(mounted) = ns.classes.mounts.remove(name) {
        follow_pods(cx, ns, &mounted.class);
    }
}

pub(super) fn sweep_mounts(cx: &mut Context, ns: &mut Namespace, epoch: u32) {
    let gone = ns.classes.mounts.iter().filter(|(_, mounted)| mounted.epoch != epoch);
    for name in gone.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        remove_mount(cx, ns, &name);
    }
}

/// Pods coming and going are no change. Once none has the class's versions, it takes on those of the pods
/// that are left, or the next start of the controller would see a rotation that no pod needs.
fn follow_pods(cx: &mut Context, ns: &mut Namespace, class: &SourceId) {
    let mounts = || ns.classes.mounts.values().filter(|mounted| mounted.class == *class);
    if mounts().any(|mounted| Some(&mounted.content) == ns.content(class)) {
        return;
    }
    let ahead = mounts().filter(|mounted| !ns.classes.is_past(class, &mounted.content)).max_by_key(|it| it.version);
    if let Some((content, version)) = ahead.map(|mounted| (mounted.content.clone(), mounted.version)) {
        adopt(cx, ns, class, content, version);
    } else if mounts().next().is_none() {
        ns.sources.remove(class);
        ns.classes.past.remove(class);
        sources::resync(cx, ns, class, Order::Start, false);
    }
}

fn adopt(cx: &mut Context, ns: &mut Namespace, class: &SourceId, content: Content, version: u64) {
    let marks = ns.classes.marks.get(class).map(|(marks, _)| *marks).unwrap_or_default();
    let entry = SourceEntry { content, marks, flaws: None, version, epoch: 0, change: None, deleted: false };
    ns.sources.insert(class, entry);
    if !cx.feeds.knows(class.kind, &ns.name) {
        return;
    }
    for watcher in ns.watchers_of(class) {
        ns.with(&watcher, |ns, entry| {
            if entry.record().is_some_and(|record| record.owed().all(|owed| owed != class)) {
                edges::set_started(cx, ns, entry, class, State::Muted);
            }
        });
    }
    sources::resync(cx, ns, class, Order::Start, true);
}
