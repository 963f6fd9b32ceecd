//! Spares a workload whose pods have all been replaced since the change. When in doubt, it is reloaded.

use std::time::Duration;

use super::state::{Proof, Reload};
use super::step::Intent;
use crate::engine::drift::{Drift, Editor};
use crate::engine::message::Outcome;
use crate::engine::notice::{Details, Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::extras::End;
use crate::model::pod_status::{PodList, PodStatus};
use crate::model::record::{Edge, State};

/// The API server's times are cut to whole seconds.
const SECOND: Duration = Duration::from_secs(1);

/// Whether the pods are worth a look before the reload that is due.
pub(super) fn is_wanted(view: View, drift: &Drift, reload: &Reload) -> bool {
    let was_unseen = |edge: &Edge| drift.change(&edge.source).is_some_and(|change| change.seen.written.is_some());
    let has_reason = match reload.pending.as_ref().map_or(Proof::Unasked, |pending| pending.proof) {
        Proof::Wanted => true,
        Proof::Unasked => drift.due().any(|edge| was_unseen(edge) || edge.started == State::Absent),
        Proof::Refuted => false,
    };
    // The pods of a broken workload may be new and stuck all the same.
    let can_tell = view.workload.has_pods() && view.workload.selector.is_some() && reload.breakage.is_none();
    has_reason && can_tell && !view.settings.dry_run
}

pub(super) fn landed(
    view: View,
    drift: &mut Editor,
    reload: &mut Reload,
    intent: &Intent,
    outcome: &Outcome,
    out: &mut Outbox,
) {
    let is_proven = |list: &PodList| {
        let has_data = |edge| list.staying().all(|pod| has_data(view, drift, edge, pod, list.at, intent.planned_at));
        list.others.is_empty() && intent.edges.iter().all(has_data)
    };
    if !matches!(outcome, Outcome::PodList(list) if is_proven(list)) {
        reload.pend(view.now).proof = Proof::Refuted;
        return;
    }
    drift.settle(&intent.edges);
    reload.end(End::Spared, view.now);
    let sources = intent.sources();
    let message = format!("Not reloaded: every pod is from after the change of {}", name_sources(&sources));
    out.report(view.workload.identity(), Reason::Spared, message, sources, Details::default());
}

/// Whether a pod is proven to have read an edge's new data. The server's clock said `at`, some time after `asked_at`.
fn has_data(view: View, drift: &Drift, edge: &Edge, pod: &PodStatus, at: Time, asked_at: Time) -> bool {
    // A change that came while the pods were being listed is not the one that was asked about.
    let is_same = drift.edge(&edge.source).is_some_and(|now| now.due == edge.due);
    let (Some(change), true) = (drift.change(&edge.source), is_same) else { return false };

    // The two clocks may differ, so the change is placed by its age.
    let age = i64::try_from((asked_at - change.seen.at).as_millis()).unwrap_or(0);
    let seen_by = Time(at.0.saturating_sub(age)) + SECOND;
    let changed_by = change.seen.written.map_or(seen_by, |written| seen_by.min(written + SECOND));

    // A pod that waits for a missing source reads it as soon as it comes.
    let was_missing = edge.started == State::Absent && view.workload.reference(&edge.source).is_some();
    let read_at = if was_missing { pod.read_config_at } else { Some(pod.pod.created) };
    read_at.is_none_or(|read_at| read_at >= changed_by)
}
