//! What an operator's `now` and `skip` cover: the changes that were seen by their time.

use super::phase::Phase;
use super::standing::carried;
use super::state::Reload;
use crate::engine::drift::{Drift, Editor};
use crate::engine::message::{Command, Refusal};
use crate::engine::notice::{Details, Reason, name_sources};
use crate::engine::outbox::Outbox;
use crate::engine::view::View;
use crate::model::extras::End;
use crate::model::record::Edge;
use crate::model::{Annotation, SourceId, Time};

/// The API server's clock has whole seconds. Within the last one, the order in which we saw the two decides.
fn covers(view: View, time: Time, seen_at: Time) -> bool {
    seen_at <= time || (seen_at < time.next_second() && seen_at <= view.policy_read_at)
}

fn seen_at(drift: &Drift, reload: &Reload, source: &SourceId) -> Option<Time> {
    drift.change(source).map(|change| change.seen.at).or_else(|| Some(reload.waiting()?.since))
}

/// The time of the `now` that lets its next step go, if there is one. It must cover every change that the step carries.
pub(super) fn forced_by(view: View, drift: &Drift, reload: &Reload) -> Option<Time> {
    let time = view.policy.controls().now?;
    let changes = carried(drift, reload).map(|source| seen_at(drift, reload, source).unwrap_or(view.now));
    // A module's request counts as a change, and is the last thing that kept the workload from being quiet.
    let requested_at = (!reload.requests.is_empty()).then_some(reload.flap.active_at);
    let latest = changes.chain(requested_at).max().or_else(|| Some(reload.waiting()?.since))?;
    covers(view, time, latest).then_some(time)
}

/// Says that `now` has been used, once for each reload.
pub(super) fn report_forced(view: View, reload: &mut Reload, time: Time, out: &mut Outbox) {
    if reload.pend(view.now).forced_by.replace(time) != Some(time) {
        let name = view.settings.names.of(Annotation::Now);
        out.tell(view.workload, Reason::Forced, format!("The reload goes at once, since {name} is {time}"));
    }
}

/// Drops whatever waits for a change that `skip` covers. Where `now` covers it too, the later of the two wins.
pub(super) fn skip(view: View, drift: &mut Editor, reload: &mut Reload, out: &mut Outbox) {
    let controls = view.policy.controls();
    let Some(time) = controls.skip else { return };
    let is_dropped = |seen_at: Time| {
        let is_overruled = controls.now.is_some_and(|now| now > time);
        covers(view, time, seen_at) && !is_overruled
    };
    let is_covered = |source: &SourceId| is_dropped(seen_at(drift, reload, source).unwrap_or(view.now));

    // The changes that are due, the rest of a restart, and what modules have asked for.
    let edges: Vec<Edge> = drift.due().filter(|edge| is_covered(&edge.source)).cloned().collect();
    let mut sources: Vec<SourceId> = edges.iter().map(|edge| edge.source.clone()).collect();
    let stops_restart = match &reload.phase {
        Phase::Evicting(trial, _) => !trial.data.is_empty() && trial.data.iter().all(|data| is_covered(&data.source)),
        _ => false,
    };
    let drops_requests = !reload.requests.is_empty() && is_dropped(reload.flap.active_at);
    if edges.is_empty() && !stops_restart && !drops_requests {
        return;
    }

    drift.settle(&edges);
    if stops_restart {
        sources.extend(reload.phase.trial().into_iter().flat_map(|trial| &trial.data).map(|data| data.source.clone()));
        reload.stop_following();
    }
    if drops_requests {
        for request in std::mem::take(&mut reload.requests) {
            out.push(Command::Refuse(request.id, Refusal::Gone));
        }
    }
    reload.end(End::Skipped, view.now);

    sources.sort();
    sources.dedup();
    let name = view.settings.names.of(Annotation::Skip);
    let subject = if sources.is_empty() { String::new() } else { format!(" for {}", name_sources(&sources)) };
    let message = format!("The reload{subject} is dropped, since {name} is {time}. Its pods keep the old data");
    out.report(view.workload.identity(), Reason::Skipped, message, sources, Details::default());
}
