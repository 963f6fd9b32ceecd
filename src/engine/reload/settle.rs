//! The rules that need no call: they bring a workload's state up to date with what can be seen.

use super::phase::Trial;
use super::standing::data_of;
use super::state::Reload;
use super::step::Intent;
use super::{cronjob, outcome, stamp, waiting};
use crate::engine::drift::{Editor, receipt};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::record::{Stamped, Wait, Waiting};

pub(super) fn settle(view: View, drift: &mut Editor, reload: &mut Reload, out: &mut Outbox) {
    take_receipt(view, drift, reload);
    drift.expire();
    cronjob::skip_if_suspended(view, drift, out);
    take_news(view, drift, reload);

    // Once no pod from before our stamp is left, its removal would leave none stale.
    if view.workload.rollout.uniform && view.workload.stamp_count() >= drift.count {
        reload.stamped = None;
    }
    outcome::follow(view, reload, out);
    waiting::start_delays(view, drift, reload, stamp::resume_at(view).is_some());
}

/// A new change keeps the workload from counting as quiet.
pub(super) fn take_news(view: View, drift: &mut Editor, reload: &mut Reload) {
    if drift.take_news() {
        reload.flap.note_change(view.now);
    }
}

/// Catches up with a patch whose answer, or whose checkpoint, was lost.
fn take_receipt(view: View, drift: &mut Editor, reload: &mut Reload) {
    let Some(found) = receipt::check(drift) else { return };
    if found.count != reload.receipt_seen || found.settled.is_some() {
        reload.receipt_seen = found.count;
        // Its health before the patch went with the crash. Taking it as healthy errs towards a halt.
        let data = data_of(view, found.settled.iter().flatten());
        let trial = Trial { healthy: true, generation: view.workload.generation, data };
        // The start that the checkpoint holds may be that of an earlier rollout.
        reload.phase.roll_beside_restart(trial, view.now);
    }
    if drift.count == found.count {
        reload.flap.count_reload(view.now);
        let version = view.workload.template_version().parse().unwrap_or(0);
        reload.stamped = Some(Stamped { version, cutoff: view.now.next_second() });
    }
}

/// Records a reload that has happened, with the data that was planned, which need not be today's.
pub(super) fn record_reload(view: View, drift: &mut Editor, reload: &mut Reload, intent: &Intent) {
    if let Some(request) = &intent.request {
        reload.withdraw(request.id);
    }
    if intent.counts_as_flap {
        reload.flap.count_reload(view.now);
    }
    if !intent.edges.is_empty() {
        drift.count = intent.stamp.count;
        reload.stamped = None;
        reload.attempt.cannot_evict = false;
    }
    if let Some(pending) = &mut reload.pending {
        pending.waiting = Waiting { due_at: None, reason: Wait::Debounce, until: None, ..pending.waiting };
    }
    drift.settle(&intent.edges);
}
