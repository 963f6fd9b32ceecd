//! Turns the work that a workload needs into one call.

use super::index::{Entry, Namespace};
use super::notice::Reason;
use super::outcome::{self, Intent, Plan};
use super::plan::{self, Want, Work};
use super::schedule::Target;
use super::{Call, Command, Context, Refusal, budget, receipt};
use crate::model::WorkloadKey;
use crate::model::edit::{Edit, Pause, Trigger};
use crate::model::policy::Method;
use crate::model::record::Wait;
use crate::model::stamp::Stamp;

/// A Job's name goes into a label of its pods.
const MAX_JOB_NAME: usize = 63;

pub(super) fn start(cx: &mut Context, ns: &mut Namespace, entry: &mut Entry, want: &Want) {
    let Some(tracked) = entry.tracked.as_deref() else { return };
    let (workload, record, reference) = (&entry.workload, &tracked.record, entry.reference());
    let reloads =
        matches!(want.work, Work::Patch { reload: true, .. } | Work::BeginRestart | Work::RunJob | Work::RecreateJob);
    let stamp = receipt::next_stamp(cx.shards.key(ns.shard), record, workload);
    let intent = Intent {
        workload: reference.clone(),
        work: want.work,
        method: plan::method(entry, tracked),
        edges: record.edges.iter().filter(|edge| reloads && edge.due.is_some()).cloned().collect(),
        count: stamp.count,
        data: if reloads { budget::data(cx, ns, record) } else { Vec::new() },
        // A paused Deployment is never complete, whatever its health.
        healthy: workload.rollout.complete || (workload.paused && workload.rollout.available),
        throttled: want.passes(Wait::Throttled),
        flap: record.flap,
        resumes: workload.paused && matches!(want.work, Work::Patch { pause: Pause::End, .. }),
        request: tracked.requests.first().filter(|_| want.work == Work::Admit).cloned(),
    };
    let list_pods = || Call::ListPods(reference.clone(), workload.selector.clone().unwrap_or_default());
    let call = match want.work {
        Work::Patch { reload, pause } => {
            let trigger = reload.then(|| match intent.method {
                Method::RestartAt => Trigger::RestartAt(stamp),
                _ => Trigger::Stamp(stamp, record.owed().cloned().collect()),
            });
            let lender = workload.lender.as_ref().filter(|_| intent.method == Method::Stamp && pause == Pause::Keep);
            let holder = match lender.zip(cx.settings.deployment_kind()) {
                Some((lender, kind)) => WorkloadKey { namespace: ns.name.clone(), kind, name: lender.name.clone() },
                None => workload.key.clone(),
            };
            Call::Patch(holder, Edit::new(workload, trigger, pause, cx.now))
        }
        Work::CheckRevert | Work::BeginRestart => list_pods(),
        Work::ContinueRestart => match tracked.eviction.as_ref().and_then(|eviction| eviction.next.clone()) {
            Some(pod) => Call::Evict(ns.name.clone(), pod),
            None => list_pods(),
        },
        Work::RunJob => Call::RunJob(reference.clone(), job_name(&workload.key.name, &stamp)),
        Work::RecreateJob => Call::RecreateJob(reference.clone()),
        Work::Admit => Call::Admit(workload.key.clone(), intent.request.as_ref().map_or(0, |request| request.id)),
    };

    let target = Target::Workload(workload.key.clone());
    let retried = tracked.retry.is_some();
    if cx.settings.dry_run {
        cx.out.extend(intent.request.as_ref().map(|request| Command::Refuse(request.id, Refusal::DryRun)));
        outcome::report(cx, &intent, Reason::WouldReload);
        outcome::record_reload(cx, ns, entry, &intent);
        cx.schedule.wake(target);
        return;
    }
    if let Some(tracked) = &mut entry.tracked {
        tracked.claims_slot |= want.passes(Wait::Budget) && cx.settings.budget > 0;
    }
    let ticket = cx.schedule.launch(target, Plan::Workload(Box::new(intent)), retried, cx.now);
    cx.out.push(Command::Call(ticket, call));
}

/// The same reload gives the same name, so that AlreadyExists is its receipt.
fn job_name(cronjob: &str, stamp: &Stamp) -> String {
    let stamp = stamp.to_string();
    let suffix = format!("-reload-{}", stamp.get(16..24).unwrap_or_default());
    let stem: String = cronjob.chars().take(MAX_JOB_NAME - suffix.len()).collect();
    format!("{}{suffix}", stem.trim_end_matches(['.', '-']))
}
