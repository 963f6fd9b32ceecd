//! The drift of every workload of one namespace that watches something.

use std::collections::{BTreeMap, BTreeSet};

use super::edges::{Editor, Watchers};
use super::state::Drift;
use crate::engine::message::Count;
use crate::engine::outbox::Outbox;
use crate::engine::view::{Context, Effect, Local, Namespace, SourceEvent, View, local, paired_with};
use crate::model::SourceId;
use crate::model::record::State;

#[derive(Debug, Default)]
pub(crate) struct Drifts {
    by_workload: BTreeMap<Local, Box<Drift>>,
    watchers: Watchers,
    /// The workloads that have been edited since they were last reconciled.
    edited: BTreeSet<Local>,
}

impl Drifts {
    pub fn get(&self, name: &Local) -> Option<&Drift> {
        self.by_workload.get(name).map(Box::as_ref)
    }

    /// Opens a workload's edges for changes, and has it reconciled afterwards. So no change can go unstored.
    pub fn edit<'a>(&'a mut self, view: View<'a>) -> Option<Editor<'a>> {
        let name = local(&view.workload.key);
        let drift = self.by_workload.get_mut(&name)?;
        self.edited.insert(name);
        Some(Editor { view, drift, watchers: &mut self.watchers })
    }

    pub fn mark_reconciled(&mut self, name: &Local) {
        self.edited.remove(name);
    }

    pub fn take_edited(&mut self) -> BTreeSet<Local> {
        std::mem::take(&mut self.edited)
    }

    pub fn insert(&mut self, name: Local, drift: Drift) {
        self.watchers.by_source.extend(drift.edges.iter().map(|edge| (edge.source.clone(), name.clone())));
        self.by_workload.insert(name, Box::new(drift));
    }

    pub fn remove(&mut self, name: &Local) {
        for edge in self.by_workload.remove(name).into_iter().flat_map(|drift| drift.edges) {
            self.watchers.by_source.remove(&(edge.source, name.clone()));
        }
        self.watchers.patterned.remove(name);
    }

    pub fn edge_count(&self) -> usize {
        self.watchers.by_source.len()
    }

    pub fn watchers_of(&self, source: &SourceId) -> Vec<Local> {
        paired_with(&self.watchers.by_source, source)
    }

    /// Judges every edge to a source again.
    pub fn follow_source(&mut self, cx: &Context, ns: &Namespace, event: &SourceEvent, out: &mut Outbox) {
        let id = &event.id;
        let is_known = cx.watches.knows(id.kind, &ns.name);
        if event.effect == Effect::None || (event.effect == Effect::Adoption && !is_known) {
            return;
        }

        // A source that appears is tried against the patterns.
        let mut watchers = self.watchers_of(id);
        if event.appears && is_known {
            let list_of = |name| ns.workloads.get(name)?.policy.named(id.kind);
            let matches = |name: &_| list_of(*name).is_some_and(|list| list.matches(&id.name));
            watchers.extend(self.watchers.patterned.iter().filter(matches).cloned());
            watchers.sort_unstable();
            watchers.dedup();
        }

        for watcher in watchers {
            let Some(mut drift) = ns.view(cx, &watcher).and_then(|view| self.edit(view)) else { continue };
            if event.effect == Effect::Adoption && !drift.is_due_for(id) {
                drift.set_started(id, State::Muted);
            }
            drift.sync(id, event.order, State::Absent);
            out.count(Count::Scanned { kind: watcher.0, matched: drift.is_due_for(id) });
        }
    }
}
