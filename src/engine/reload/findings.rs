//! What a list of pods says about a reload.

use std::time::Duration;

use crate::engine::view::View;
use crate::model::extras::Marker;
use crate::model::pod_status::{Crash, PodList, PodStatus};

pub(super) struct Findings<'a> {
    /// The staying pods from before the reload.
    pub old: Vec<&'a PodStatus>,
    /// The staying pods from after it.
    pub new: Vec<&'a PodStatus>,
    /// The worst crash among the new pods.
    pub crash: Option<(&'a PodStatus, &'a Crash)>,
    /// How long ago the latest crash among them was.
    pub calm_for: Option<Duration>,
    /// The age of the oldest of them.
    pub running_for: Option<Duration>,
    /// A new pod that is not available. One that cannot start at all comes last.
    pub unavailable: Option<&'a PodStatus>,
}

impl<'a> Findings<'a> {
    pub fn of(view: View, marker: Marker, list: &'a PodList) -> Self {
        let (new, old): (Vec<_>, Vec<_>) = list.staying().partition(|pod| marker.is_new(pod));
        let crashes = || new.iter().filter_map(|pod| Some((*pod, pod.crash()?)));
        let unavailable = new.iter().filter(|it| !it.pod.is_available(view.workload.min_ready, list.at));
        let age = |crash: &Crash| if crash.is_ongoing() { Some(Duration::ZERO) } else { Some(list.at - crash.at?) };
        Self {
            crash: crashes().max_by_key(|(_, crash)| (crash.is_ongoing(), crash.is_fatal())),
            calm_for: crashes().filter_map(|(_, crash)| age(crash)).min(),
            running_for: new.iter().map(|status| list.at - status.pod.created).max(),
            unavailable: unavailable.min_by_key(|pod| pod.blocker.is_some()).copied(),
            old,
            new,
        }
    }

    /// Whether it was in trouble before the reload.
    pub fn has_broken_old_pod(&self) -> bool {
        self.old.iter().any(|it| it.pod.ready_since.is_none() && it.crash().is_some_and(Crash::is_fatal))
    }

    /// What keeps the new pods from being well, if anything does.
    pub fn trouble(&self) -> Option<String> {
        if let Some((status, crash)) = self.crash {
            return Some(format!("in pod {}, {crash}", status.pod.name));
        }
        let status = self.unavailable?;
        Some(match status.blocker {
            Some(blocker) => format!("pod {} {blocker}", status.pod.name),
            None => format!("pod {} is not ready", status.pod.name),
        })
    }

    /// Whether the data may be why the rollout is stuck. A slow rollout, a full node or a missing image is no sign.
    pub fn suggests_bad_data(&self) -> bool {
        self.crash.is_some() || self.unavailable.is_some_and(|pod| pod.blocker.is_none())
    }
}
