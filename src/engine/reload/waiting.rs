//! Keeps track of a reload that waits, and says why.

use std::time::Duration;

use super::state::Reload;
use super::step::Closed;
use crate::engine::drift::Drift;
use crate::engine::notice::{Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::record::Wait;

/// Events are kept for an hour, so a longer wait says why again.
const TELL_AGAIN: Duration = Duration::from_secs(55 * 60);

/// Starts the pause period and the delay for flapping, once the debounce has ended.
pub(super) fn start_delays(view: View, drift: &Drift, reload: &mut Reload, is_in_pause: bool) {
    let is_quiet = drift.burst.is_none_or(|burst| burst.ends_at(view.settings.debounce) <= view.now);
    let is_ready = drift.is_due() && is_quiet;
    if is_ready {
        reload.pend(view.now).waiting.due_at.get_or_insert(view.now);
    } else if let Some(pending) = &mut reload.pending
        && !drift.is_due()
    {
        pending.waiting.due_at = None;
    }
    if (is_ready || !reload.requests.is_empty()) && !is_in_pause {
        reload.flap.throttle(view.settings.flap_threshold, view.now);
    }
}

/// Records what a reload waits for, and says so if that is news.
pub(super) fn note(view: View, drift: &Drift, reload: &mut Reload, closed: &Closed, out: &mut Outbox) {
    let Some(pending) = &mut reload.pending else { return };
    // A change that joins a longer wait does not make that wait news again.
    if closed.reason.is_fleeting() && !pending.waiting.reason.is_fleeting() {
        return;
    }

    // Most times are only when to look again, and no promise.
    let until = match closed.reason {
        Wait::Throttled | Wait::Pause | Wait::Window => closed.until,
        _ => None,
    };
    let is_news = (pending.waiting.reason, pending.waiting.until) != (closed.reason, until);
    pending.waiting.reason = closed.reason;
    pending.waiting.until = until;

    let told_at = *pending.told_at.get_or_insert(view.now);
    let Some(reason) = reason(closed.reason) else { return };
    if is_news || view.now - told_at >= TELL_AGAIN {
        pending.told_at = Some(view.now);
        let sources = name_sources(drift.due_sources());
        let sources = if sources.is_empty() { sources } else { format!(" for {sources}") };
        let until = until.map(|at| format!(", until {at}")).unwrap_or_default();
        out.tell(view.workload, reason, format!("The reload{sources} waits for {}{until}", closed.detail));
    }
}

/// When to say again why it waits.
pub(super) fn reminder_at(reload: &Reload) -> Option<Time> {
    Some(reload.pending.as_ref()?.told_at? + TELL_AGAIN)
}

fn reason(wait: Wait) -> Option<Reason> {
    match wait {
        Wait::Syncing | Wait::Debounce | Wait::Retry | Wait::Restarting => None,
        Wait::Throttled => Some(Reason::Throttled),
        Wait::Halted => Some(Reason::Halted),
        _ => Some(Reason::Waiting),
    }
}
