//! Reloads that someone else makes: a module writes the workload once the gates are open.

use super::state::Reload;
use super::step::{Intent, Landed, Step};
use crate::engine::message::Outcome;
use crate::engine::view::View;
use crate::model::extras::Marker;
use crate::model::record::Wait;

pub(super) fn next(view: View, reload: &Reload) -> Option<Step<()>> {
    let rolls = view.workload.would_roll() && !view.workload.paused;
    let step = Step::moving_pods(()).behind(Wait::Throttled).behind_if(rolls, Wait::Budget);
    (!reload.requests.is_empty()).then_some(step)
}

pub(super) fn landed(view: View, reload: &mut Reload, intent: &Intent, outcome: &Outcome) -> Landed {
    match outcome {
        Outcome::Failed(_) => return Landed::Failed,
        Outcome::Written { at, .. } => {
            let trial = intent.trial(view.workload, Marker::of_write(*at, 0));
            let since = reload.phase.moving_since().unwrap_or(view.now);
            reload.phase.roll_beside_restart(trial, since);
        }
        _ => {}
    }
    if let Some(request) = &intent.request {
        reload.withdraw(request.id);
    }
    Landed::Done
}
