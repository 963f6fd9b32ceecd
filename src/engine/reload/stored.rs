//! A workload's state as the ledger stores it, and back.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::phase::{Clock, Eviction, Phase, Trial};
use super::state::{Pending, Reload};
use crate::engine::drift::Drift;
use crate::engine::view::View;
use crate::model::Time;
use crate::model::record::{Record, Restart, Rolling};

pub(crate) fn record(view: View, drift: &Drift, reload: &Reload) -> Record {
    Record {
        uid: view.workload.uid.clone(),
        kind: view.settings.kind(view.workload.key.kind).qualified.clone(),
        namespace: view.ns.name.clone(),
        name: view.workload.key.name.clone(),
        count: drift.count,
        patterns: drift.patterns,
        edges: drift.edges.clone(),
        waiting: reload.waiting(),
        stamped: reload.stamped,
        restart: restart(&reload.phase),
        rolling: rolling(&reload.phase).map(Box::new),
        failed_on: reload.broken_by.clone().unwrap_or_default(),
        flap: reload.flap,
    }
}

pub(super) fn restore(record: Record, now: Time) -> (Drift, Reload) {
    let reload = Reload {
        phase: phase(record.rolling.map(|rolling| *rolling), record.restart, now),
        pending: record.waiting.map(|waiting| Box::new(Pending { waiting, told_at: None })),
        broken_by: (!record.failed_on.is_empty()).then_some(record.failed_on),
        stamped: record.stamped,
        flap: record.flap,
        ..Reload::default()
    };
    let drift = Drift::new(record.count, record.patterns, record.edges);
    let saved = hash(&drift, &reload);
    (drift, Reload { saved, ..reload })
}

/// A hash of all that is worth a write when it changes. The rest of a record is worked out again after a crash.
pub(super) fn hash(drift: &Drift, reload: &Reload) -> u64 {
    let hasher = &mut DefaultHasher::new();
    (drift.count, drift.patterns, reload.stamped, reload.flap.reloads).hash(hasher);
    for edge in &drift.edges {
        (&edge.source, edge.started, edge.keys).hash(hasher);
    }
    let lasting = reload.waiting().filter(|waiting| !waiting.reason.is_fleeting());
    lasting.map(|waiting| (waiting.reason, waiting.until)).hash(hasher);
    (restart(&reload.phase), rolling(&reload.phase)).hash(hasher);
    reload.broken_by.as_deref().unwrap_or_default().hash(hasher);
    hasher.finish()
}

fn restart(phase: &Phase) -> Option<Restart> {
    if let Phase::Evicting(_, eviction) = phase { Some(eviction.restart) } else { None }
}

fn rolling(phase: &Phase) -> Option<Rolling> {
    let Trial { healthy, generation, data } = phase.trial()?.clone();
    Some(Rolling { since: phase.moving_since(), healthy, generation, data })
}

fn phase(rolling: Option<Rolling>, restart: Option<Restart>, now: Time) -> Phase {
    let Some(Rolling { since, healthy, generation, data }) = rolling else {
        let evicting = |restart| Phase::Evicting(Trial::default(), Eviction::new(restart, Clock::Off, now));
        return restart.map_or(Phase::Idle, evicting);
    };
    let trial = Trial { healthy, generation, data };
    match (restart, since) {
        (Some(restart), _) => {
            Phase::Evicting(trial, Eviction::new(restart, since.map_or(Clock::Stopped, Clock::Running), now))
        }
        (None, Some(since)) => Phase::Rolling(trial, since),
        (None, None) => Phase::Paused(trial),
    }
}
