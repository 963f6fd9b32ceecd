//! How a pod is doing: whether it has crashed, and why it has not started.

use std::fmt;

use serde_json::Value;

use super::json::{condition, items, text};
use super::owner::Owner;
use super::pod::Pod;
use super::template::Template;
use super::time::Time;

/// A workload's pods at one moment.
#[derive(Clone, Debug)]
pub struct PodList {
    pub(crate) pods: Vec<PodStatus>,
    /// Where the owners lead of the staying pods that match its selector and are not its own.
    pub(crate) others: Vec<Option<Owner>>,
    /// The API server's time.
    pub(crate) at: Time,
}

impl PodList {
    /// The pods that a workload owns, and the API server's time.
    pub fn new(pods: Vec<PodStatus>, at: Time) -> Self {
        Self { pods, others: Vec::new(), at }
    }

    /// The pods that are not on their way out.
    pub(crate) fn staying(&self) -> impl Iterator<Item = &PodStatus> {
        self.pods.iter().filter(|status| status.pod.is_staying())
    }
}

/// A pod that runs, or is about to, and its containers. It holds no log and no termination message.
#[derive(Clone, Debug)]
pub struct PodStatus {
    pub(crate) pod: Pod,
    /// The count of the newest stamp in its spec, if its spec is known.
    pub(crate) stamp_count: Option<u64>,
    /// The earliest time at which it may have read its config, unless it has not yet.
    pub(crate) read_config_at: Option<Time>,
    crash: Option<Box<Crash>>,
    pub(crate) blocker: Option<Blocker>,
}

/// A pod of which no more is known.
impl From<Pod> for PodStatus {
    fn from(pod: Pod) -> Self {
        Self { read_config_at: Some(pod.created), pod, stamp_count: None, crash: None, blocker: None }
    }
}

/// Keeps a pod from starting, and says nothing about its config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blocker {
    Unschedulable,
    ImagePull,
}

/// What has gone wrong with one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Crash {
    container: String,
    /// How often it has ended.
    count: u64,
    /// The reason for which the kubelet does not start it now.
    waiting: Option<&'static str>,
    /// The reason and the exit code of its last end.
    last_end: Option<(String, i64)>,
    /// When it was last down, by the kubelet's clock. The back-off after a crash is no time without one.
    pub at: Option<Time>,
}

/// The kubelet's reasons for a container that it has given up on for now.
const GIVEN_UP: [&str; 3] = ["CrashLoopBackOff", "CreateContainerConfigError", "CreateContainerError"];
const IMAGE_TROUBLES: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

impl PodStatus {
    /// Reads an API object. A pod that has finished is `None`.
    pub fn read(object: &Value) -> Option<Self> {
        let pod = Pod::read(object)?;
        let status = &object["status"];
        let inits = items(&status["initContainerStatuses"]).iter().map(|it| (it, Run::Once));
        let containers: Vec<(&Value, Run)> =
            inits.chain(items(&status["containerStatuses"]).iter().map(|it| (it, Run::Always))).collect();

        let crashes = containers.iter().filter_map(|(container, run)| Crash::read(container, *run));
        let lacks_image = |(it, _): &(&Value, Run)| IMAGE_TROUBLES.contains(&text(&it["state"]["waiting"]["reason"]));
        let blocker = if condition(status, "PodScheduled")["status"] == "False" {
            Some(Blocker::Unschedulable)
        } else {
            containers.iter().any(lacks_image).then_some(Blocker::ImagePull)
        };
        Some(Self {
            stamp_count: Template::read(object).map(|spec| spec.stamp_count()),
            read_config_at: read_config_at(object, &containers, pod.created),
            crash: crashes.max_by_key(|crash| (crash.is_fatal(), crash.at)).map(Box::new),
            blocker,
            pod,
        })
    }

    /// Its worst crash. The end of a pod that is being deleted is none.
    pub(crate) fn crash(&self) -> Option<&Crash> {
        if self.pod.is_staying() { self.crash.as_deref() } else { None }
    }
}

/// Whether a container is meant to end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Run {
    Once,
    Always,
}

fn read_config_at(pod: &Value, containers: &[(&Value, Run)], created: Time) -> Option<Time> {
    // An optional volume is mounted empty long before a container starts, and a restart hides the first start.
    let is_optional = |part: &Value| ["configMap", "secret"].iter().any(|kind| part[kind]["optional"] == true);
    let has_optional =
        |volume: &Value| is_optional(volume) || items(&volume["projected"]["sources"]).iter().any(is_optional);
    let has_restarted = |(container, _): &(&Value, Run)| container["restartCount"].as_u64().is_some_and(|n| n > 0);
    if items(&pod["spec"]["volumes"]).iter().any(has_optional) || containers.iter().any(has_restarted) {
        return Some(created);
    }
    let states = containers.iter().flat_map(|(it, _)| [&it["state"]["running"], &it["state"]["terminated"]]);
    states.filter(|state| state.is_object()).map(|it| Time::parse(text(&it["startedAt"])).unwrap_or(created)).min()
}

impl Crash {
    fn read(container: &Value, run: Run) -> Option<Self> {
        let state = &container["state"];
        let ended = &state["terminated"];
        let is_down = ended.is_object() && (run == Run::Always || ended["exitCode"] != 0);
        let count = container["restartCount"].as_u64().unwrap_or(0).saturating_add(is_down.into());
        let waiting = GIVEN_UP.into_iter().find(|reason| state["waiting"]["reason"] == *reason);
        if count == 0 && waiting.is_none() {
            return None;
        }

        // A reason is one word of the runtime's. The message beside it may quote a Secret.
        let last = if is_down { ended } else { &container["lastState"]["terminated"] };
        let word =
            |value: &Value| text(value).chars().take(63).filter(|c| c.is_ascii_alphanumeric() || *c == '-').collect();
        Some(Self {
            container: word(&container["name"]),
            count,
            waiting,
            last_end: last["exitCode"].as_i64().map(|code| (word(&last["reason"]), code)),
            at: Time::parse(text(&last["finishedAt"])).max(Time::parse(text(&state["running"]["startedAt"]))),
        })
    }

    /// Whether it fails a rollout. One crash may be bad luck.
    pub fn is_fatal(&self) -> bool {
        self.count >= 2 || self.is_ongoing()
    }

    /// Whether the container is down for it now.
    pub fn is_ongoing(&self) -> bool {
        self.waiting.is_some()
    }
}

/// `container app is in CrashLoopBackOff (Error, exit code 3)`
impl fmt::Display for Crash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "container {} ", self.container)?;
        match (self.waiting, self.count) {
            (Some(reason), _) => write!(f, "is in {reason}")?,
            (None, 1) => f.write_str("has crashed once")?,
            (None, count) => write!(f, "has crashed {count} times")?,
        }
        match &self.last_end {
            Some((reason, code)) => write!(f, " ({reason}, exit code {code})"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unschedulable => "cannot be scheduled",
            Self::ImagePull => "cannot pull its image",
        })
    }
}
