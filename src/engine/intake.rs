//! Routes what the feeds report, and decides when a namespace can be acted in.

use std::sync::Arc;
use std::time::Duration;

use super::edges::Changed;
use super::index::{Entry, Namespace, local};
use super::order::Order;
use super::{Context, Engine, Feed, FeedEvent, Loaded, Object, Resource, Trouble, csi, sources, workloads};
use crate::model::{Family, KindId, SourceKind};

/// How long before a takeover the last leader may have stopped acting.
const LEADERLESS: Duration = Duration::from_secs(30);

impl Context {
    fn is_in_scope(&self, ns: &Namespace) -> bool {
        self.settings.scope.admits_name(&ns.name) && (ns.selected.is_some() || !self.settings.scope.needs_labels())
    }

    /// Whether this replica is the one to act in a namespace.
    pub(super) fn acts_in(&self, ns: &Namespace) -> bool {
        self.led_at.is_some() && self.shards.is_loaded(ns.shard) && self.is_in_scope(ns)
    }

    /// Whether enough is known to judge a namespace's workloads of one kind.
    pub(super) fn judges(&self, ns: &Namespace, kind: KindId) -> bool {
        let lenders = self.settings.deployment_kind();
        let lenders = lenders.filter(|_| self.settings.kind(kind).family == Family::Rollout);
        self.acts_in(ns)
            && self.feeds.is_synced(Resource::Workload(kind), &ns.name)
            && !self.feeds.any_source_feed(&ns.name, |feed| feed.is_awaited())
            && !lenders
                .and_then(|kind| self.feeds.of(Resource::Workload(kind), &ns.name))
                .is_some_and(|it| it.is_awaited())
    }
}

impl Engine {
    pub(super) fn on_feed(&mut self, feed: &Feed, event: FeedEvent) {
        let Some(state) = self.cx.feeds.get(feed) else { return };
        let (epoch, was_synced, blind_since) = (state.epoch, state.is_synced(), state.blind_since);
        match event {
            FeedEvent::ListStarted { at, blind_since } => self.cx.feeds.update(feed, |state| {
                (state.epoch, state.listing, state.blind_since) = (state.epoch.wrapping_add(1), Some(at), blind_since);
            }),
            FeedEvent::Listed(object) => {
                self.on_object(object, Some(if was_synced { Order::Since(blind_since) } else { Order::Start }), epoch)
            }
            FeedEvent::Applied(object) => self.on_object(object, None, epoch),
            FeedEvent::Deleted(object) => self.on_deletion(object),
            FeedEvent::ListEnded => {
                self.cx.feeds.update(feed, |state| (state.listed_at, state.trouble) = (state.listing.take(), None));
                self.each_namespace(feed.namespace.as_ref(), |cx, ns| {
                    match feed.resource {
                        Resource::Namespaces if ns.selected.is_some_and(|seen| seen != epoch) => deselect(cx, ns),
                        Resource::Namespaces => {}
                        Resource::Source(SourceKind::SecretProviderClass) => csi::sweep_classes(ns, epoch),
                        Resource::Source(kind) => sources::sweep(cx, ns, kind, epoch),
                        Resource::Mounts => csi::sweep_mounts(cx, ns, epoch),
                        Resource::Workload(kind) => workloads::sweep(cx, ns, kind, epoch),
                    }
                    if !was_synced {
                        if matches!(feed.resource, Resource::Source(_) | Resource::Mounts) {
                            each_workload(ns, true, |ns, entry| {
                                workloads::refresh(cx, ns, entry, Order::Start, Changed::Anything)
                            });
                        }
                        activate(cx, ns, unhandled);
                    }
                });
            }
            FeedEvent::Failed(trouble) => {
                // A feed that has been given up on stays so until a list of it has ended.
                self.cx.feeds.update(feed, |state| {
                    state.listing = None;
                    state.trouble =
                        if trouble == Trouble::Passing { state.trouble.or(Some(trouble)) } else { Some(trouble) };
                });
                if !was_synced {
                    self.each_namespace(feed.namespace.as_ref(), |cx, ns| activate(cx, ns, unhandled));
                }
            }
        }
    }

    /// `listed` is the order of a list's item, and `None` for a live event.
    fn on_object(&mut self, object: Object, listed: Option<Order>, epoch: u32) {
        let order = |version| listed.unwrap_or(Order::Live(version));
        self.in_namespace(&namespace_of(&object), |cx, ns| match object {
            Object::Namespace(_) => {
                if ns.selected.replace(epoch).is_none() {
                    report_flaws(cx, ns);
                    activate(cx, ns, |_, _| Order::Start);
                }
            }
            Object::Source(class) if class.key.id.kind == SourceKind::SecretProviderClass => {
                csi::observe_class(cx, ns, class)
            }
            Object::Source(source) => {
                let order = order(source.version);
                sources::observe(cx, ns, source, order);
            }
            Object::Mount(mount) => {
                let order = order(mount.version);
                csi::observe_mount(cx, ns, mount, order);
            }
            Object::Workload(workload) => {
                let order = order(workload.version());
                workloads::observe(cx, ns, *workload, order);
            }
        });
    }

    fn on_deletion(&mut self, object: Object) {
        self.in_namespace(&namespace_of(&object), |cx, ns| match object {
            Object::Namespace(_) => deselect(cx, ns),
            Object::Source(class) if class.key.id.kind == SourceKind::SecretProviderClass => {
                csi::remove_class(ns, &class.key.id)
            }
            Object::Source(source) => {
                sources::remove(cx, ns, &source.key.id, source.version, Order::Live(source.version))
            }
            Object::Mount(mount) => csi::remove_mount(cx, ns, &mount.name),
            Object::Workload(workload) => workloads::remove(cx, ns, &local(&workload.key), workload.version()),
        });
    }

    pub(super) fn on_loaded(&mut self, shard: usize, loaded: Loaded) {
        self.cx.shards.load(shard, &loaded, self.cx.now);
        for record in loaded.records {
            let ns = self.namespaces.entry(record.namespace.clone());
            ns.or_insert_with_key(|name| Box::new(Namespace::new(name.clone())))
                .dormant
                .insert(record.uid.clone(), record);
        }
        self.each_namespace(None, |cx, ns| {
            if ns.shard == shard {
                report_flaws(cx, ns);
                activate(cx, ns, unhandled);
            }
        });
    }

    /// Works in a namespace, which exists in the index only while something is known about it.
    pub(super) fn in_namespace<T>(
        &mut self,
        name: &Arc<str>,
        work: impl FnOnce(&mut Context, &mut Namespace) -> T,
    ) -> T {
        let ns = self.namespaces.entry(name.clone()).or_insert_with(|| Box::new(Namespace::new(name.clone())));
        let result = work(&mut self.cx, ns);
        if ns.is_empty() {
            self.namespaces.remove(name);
        }
        result
    }

    fn each_namespace(&mut self, only: Option<&Arc<str>>, mut work: impl FnMut(&mut Context, &mut Namespace)) {
        match only {
            Some(name) => self.in_namespace(name, work),
            None => self.namespaces.retain(|_, ns| {
                work(&mut self.cx, ns);
                !ns.is_empty()
            }),
        }
    }
}

fn namespace_of(object: &Object) -> Arc<str> {
    match object {
        Object::Namespace(name) => name.clone(),
        Object::Source(source) => source.key.namespace.clone(),
        Object::Mount(mount) => mount.namespace.clone(),
        Object::Workload(workload) => workload.key.namespace.clone(),
    }
}

fn each_workload(ns: &mut Namespace, active: bool, mut work: impl FnMut(&mut Namespace, &mut Entry)) {
    let chosen = ns.workloads.iter().filter(|(_, entry)| entry.active == active);
    for name in chosen.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        ns.with(&name, &mut work);
    }
}

/// Which of the changes that this replica has seen nobody has handled, for a workload without a record.
///
/// Those since it took over, since a kind can come long after that. And all of them for a workload that was made
/// while the last leader was dying, unless it has a stamp.
fn unhandled(cx: &Context, entry: &Entry) -> Order {
    let (led_at, created) = (cx.led_at.unwrap_or(cx.now), entry.workload.created);
    let orphaned = created + LEADERLESS >= led_at && entry.workload.stamp_count() == 0;
    Order::Since(if orphaned { created } else { led_at })
}

/// Starts to judge the workloads that now can be. `order` says which changes count for one without a record.
fn activate(cx: &mut Context, ns: &mut Namespace, order: fn(&Context, &Entry) -> Order) {
    if cx.acts_in(ns) {
        each_workload(ns, false, |ns, entry| workloads::activate(cx, ns, entry, order(cx, entry)));
    }

    // A record stays for as long as its workload may yet turn up.
    let may_be_selected = cx.settings.scope.needs_labels() && !cx.feeds.is_synced(Resource::Namespaces, &ns.name);
    let in_scope = cx.is_in_scope(ns) || (may_be_selected && cx.settings.scope.admits_name(&ns.name));
    let mut dormant = std::mem::take(&mut ns.dormant);
    let before = dormant.len();
    dormant.retain(|_, record| {
        in_scope && cx.settings.find_kind(|it| it.qualified == record.kind).is_some_and(|kind| !cx.judges(ns, kind))
    });
    if dormant.len() != before {
        cx.shards.touch(ns.shard, cx.now);
    }
    ns.dormant = dormant;
}

/// A namespace that comes back into scope starts afresh.
fn deselect(cx: &mut Context, ns: &mut Namespace) {
    ns.selected = None;
    each_workload(ns, true, |ns, entry| {
        workloads::untrack(cx, ns, entry);
        entry.active = false;
    });
    activate(cx, ns, unhandled);
}

fn report_flaws(cx: &mut Context, ns: &Namespace) {
    for (id, source) in ns.sources.iter().filter(|(_, source)| !source.deleted) {
        sources::report_flaws(cx, ns, &id, source.flaws.as_deref());
    }
}
