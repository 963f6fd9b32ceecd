//! Which changes a workload has a part in.

use super::changes::{ChangeId, Standing};
use super::state::Reload;
use crate::engine::drift::Drift;
use crate::engine::view::View;
use crate::model::SourceId;
use crate::model::record::Data;

/// Today's data of these sources, as the workload's record names it.
pub(super) fn data_of<'a>(view: View, sources: impl Iterator<Item = &'a SourceId>) -> Vec<Data> {
    sources.filter_map(|source| ChangeId::today(view, source)).map(|change| change.sealed(view)).collect()
}

/// The changes that its next step would bring to more pods.
pub(super) fn carried(view: View, drift: &Drift, reload: &Reload) -> Vec<ChangeId> {
    let unfinished = reload.phase.trial().into_iter().flat_map(|trial| &trial.data).map(|data| &data.source);
    let sources = drift.due_sources().chain(unfinished.filter(|source| !drift.is_due_for(source)));
    sources.filter_map(|source| ChangeId::today(view, source)).collect()
}

pub(super) fn parts(view: View, drift: &Drift, reload: &Reload) -> Vec<(ChangeId, Standing)> {
    if view.settings.budget == 0 {
        return Vec::new();
    }
    let waiting = carried(view, drift, reload).into_iter().map(|change| (change, Standing::Waiting));
    let failed = reload.broken_by.iter().flatten().filter_map(|data| ChangeId::today(view, &data.source));
    waiting.chain(failed.map(|change| (change, Standing::Failed))).collect()
}
