//! Which feeds there are, and how far each can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Feed, Resource, Trouble};
use crate::model::{KindId, Settings, SourceKind, Time};

/// The feeds that the settings call for.
pub fn feeds(settings: &Settings) -> Vec<Feed> {
    let scope = &settings.scope;
    let named = scope.namespaces.iter().filter(|name| scope.admits_name(name)).map(|name| Some(Arc::from(&**name)));
    let places: Vec<Option<Arc<str>>> = named.chain(scope.namespaces.is_empty().then_some(None)).collect();
    let resources = (settings.source_kinds.iter().copied().map(Resource::Source))
        .chain(settings.source_kinds.contains(&SourceKind::SecretProviderClass).then_some(Resource::Mounts))
        .chain((0..settings.kinds.len()).map(|kind| Resource::Workload(KindId(kind))));
    let feeds =
        resources.flat_map(|resource| places.iter().map(move |place| Feed { resource, namespace: place.clone() }));
    feeds.chain(scope.needs_labels().then_some(Feed { resource: Resource::Namespaces, namespace: None })).collect()
}

#[derive(Debug, Default)]
pub(super) struct FeedState {
    /// When the last whole list began. `None` until there has been one.
    pub listed_at: Option<Time>,
    /// When the list under way began.
    pub listing: Option<Time>,
    /// Counts lists. An object that is not marked with the newest when that ends is gone.
    pub epoch: u32,
    pub blind_since: Time,
    pub trouble: Option<Trouble>,
}

impl FeedState {
    pub fn is_synced(&self) -> bool {
        self.listed_at.is_some()
    }

    fn has_given_up(&self) -> bool {
        matches!(self.trouble, Some(Trouble::Lasting | Trouble::Absent))
    }

    /// Whether its first list is still worth waiting for.
    pub fn is_awaited(&self) -> bool {
        !self.is_synced() && !self.has_given_up()
    }
}

#[derive(Debug)]
pub(super) struct Feeds {
    states: BTreeMap<Feed, FeedState>,
    /// Workloads listed before this time may lack the last leader's stamps.
    stale_before: Time,
    settled: bool,
}

impl Feeds {
    pub fn new(settings: &Settings) -> Self {
        let states = feeds(settings).into_iter().map(|feed| (feed, FeedState::default())).collect();
        Self { states, stale_before: Time(i64::MIN), settled: false }
    }

    pub fn update(&mut self, feed: &Feed, change: impl FnOnce(&mut FeedState)) {
        self.states.get_mut(feed).map(change);
        self.review();
    }

    /// Counts the workloads as unknown until they are listed again, and returns the feeds to restart.
    pub fn distrust_workloads(&mut self, now: Time) -> Vec<Feed> {
        self.stale_before = now;
        self.review();
        self.states.keys().filter(|feed| matches!(feed.resource, Resource::Workload(_))).cloned().collect()
    }

    fn review(&mut self) {
        self.settled = self.states.iter().all(|(feed, state)| {
            let floor = if matches!(feed.resource, Resource::Workload(_)) { self.stale_before } else { Time(i64::MIN) };
            state.has_given_up() || state.listed_at.is_some_and(|at| at >= floor)
        });
    }

    /// Whether everything that is going to be known about the cluster is.
    pub fn is_settled(&self) -> bool {
        self.settled
    }

    /// The feeds that keep `/ready` waiting.
    pub fn unsynced(&self) -> impl Iterator<Item = &Feed> {
        let waits = |state: &FeedState| !state.is_synced() && state.trouble != Some(Trouble::Absent);
        self.states.iter().filter(move |(_, state)| waits(state)).map(|(feed, _)| feed)
    }

    /// The feed that covers a resource in a namespace, if it is watched.
    pub fn of(&self, resource: Resource, namespace: &Arc<str>) -> Option<&FeedState> {
        let find = |namespace| self.states.get(&Feed { resource, namespace });
        find(None).or_else(|| find(Some(namespace.clone())))
    }

    pub fn get(&self, feed: &Feed) -> Option<&FeedState> {
        self.states.get(feed)
    }

    pub fn is_synced(&self, resource: Resource, namespace: &Arc<str>) -> bool {
        self.of(resource, namespace).is_some_and(FeedState::is_synced)
    }

    pub fn epoch(&self, resource: Resource, namespace: &Arc<str>) -> u32 {
        self.of(resource, namespace).map_or(0, |state| state.epoch)
    }

    /// Whether a missing source of this kind is known to be missing.
    pub fn knows(&self, kind: SourceKind, namespace: &Arc<str>) -> bool {
        let data = if kind == SourceKind::SecretProviderClass { Resource::Mounts } else { Resource::Source(kind) };
        self.is_synced(data, namespace)
    }

    pub fn any_source_feed(&self, namespace: &Arc<str>, test: impl Fn(&FeedState) -> bool) -> bool {
        let resources = SourceKind::ALL.map(Resource::Source).into_iter().chain([Resource::Mounts]);
        resources.filter_map(|resource| self.of(resource, namespace)).any(test)
    }

    /// Whether more changes from one gap may be about to arrive. A feed that keeps failing holds nothing up.
    pub fn is_relisting_sources(&self, namespace: &Arc<str>) -> bool {
        self.any_source_feed(namespace, |state| {
            state.is_synced() && state.listing.is_some() && state.trouble != Some(Trouble::Lasting)
        })
    }
}
