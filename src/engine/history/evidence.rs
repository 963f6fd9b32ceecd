//! What the workloads have shown about a source's present data.

use crate::engine::reload::{ChangeId, Namespace, Role, Shared};
use crate::engine::view::{Context, View};
use crate::model::record::Data;
use crate::model::revision::Merit;
use crate::model::{SourceId, Time, WorkloadRef};

#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    /// The workloads of its namespace that have completed on it, as `Deployment web`.
    completed: Vec<String>,
    /// Whether any has, which under `--change-scope=cluster` may be one elsewhere.
    pub has_completed: bool,
    /// One that has failed on it. One that crashed comes first.
    pub victim: Option<Victim>,
}

#[derive(Clone, Debug)]
pub(super) struct Victim {
    pub workload: WorkloadRef,
    /// `Deployment web`
    pub title: String,
    /// Whether it was healthy, and then crashed.
    pub has_crashed: bool,
}

/// A pod reads whatever is there when it starts. If the data has been away since a workload's reload, as when a
/// writer fights a rollback, the outcome of that reload may be that of other data.
#[derive(Clone, Copy)]
pub(super) struct Period {
    /// The source has had its data without a break from then on, as far as is known.
    pub since: Time,
    /// When its rollback was decided on, if there was one.
    pub undone_at: Option<Time>,
}

impl Evidence {
    pub fn gather(cx: &Context, ns: &Namespace, shared: &Shared, source: &SourceId, period: Period) -> Self {
        let mut evidence = Self::default();
        for name in ns.drifts.watchers_of(source) {
            let (Some(view), Some(reload)) = (ns.view.view(cx, &name), ns.reload(&name)) else { continue };
            let Some(change) = ChangeId::today(view, source) else { continue };
            evidence.has_completed |= shared.changes.get(&change).is_some_and(|it| it.first(Role::Completed).is_some());

            let met = ns.drifts.get(&name).and_then(|drift| drift.change(source));
            let Some(met_at) = met.map(|change| change.seen.at).filter(|at| *at >= period.since) else { continue };
            let is_today = |data: &Data| data.source == *source && change.sealed(view).as_ref() == Some(data);
            let may_have_read_good_data = period.undone_at.is_some_and(|at| met_at <= at);
            if !may_have_read_good_data
                && reload.past.as_ref().is_some_and(|past| past.completed_on.iter().any(is_today))
            {
                evidence.completed.push(title(view));
            }
            if let Some(breakage) = reload.breakage.as_ref().filter(|breakage| breakage.data.iter().any(is_today))
                && evidence.victim.as_ref().is_none_or(|victim| !victim.has_crashed && breakage.is_crash)
            {
                let workload = view.workload.identity();
                evidence.victim = Some(Victim { workload, title: title(view), has_crashed: breakage.is_crash });
            }
        }
        evidence
    }

    /// A failure stands until the workload that failed has completed on the same data.
    pub fn weigh(&self, known: &Merit) -> Merit {
        let standing = known.failed.clone().filter(|title| !self.completed.contains(title));
        Merit {
            initial: known.initial,
            completed: known.completed || !self.completed.is_empty(),
            failed: standing.or_else(|| Some(self.victim.as_ref()?.title.clone())),
        }
    }

    pub fn has_completed(&self, title: &str) -> bool {
        self.completed.iter().any(|completed| completed == title)
    }
}

fn title(view: View) -> String {
    format!("{} {}", view.settings.kind(view.workload.key.kind).name, view.workload.key.name)
}
