//! Takes one event to its objects, one at a time: gate, write, wait.
//!
//! An object whose gate stays shut is parked, and the rest go ahead. The event is acknowledged once every object has
//! been written, or when a newer event for the same secret has taken over and done so.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::template::Variables;
use super::update::{Update, Write};
use super::wait::{Until, Verdict};
use super::{Courier, Destination, Target};
use crate::host::{Admission, Permit, Request};
use crate::model::{SourceId, SourceKind};
use crate::notifications::crd::Kind;
use crate::notifications::event::Event;
use crate::notifications::queue::Claim;
use crate::notifications::{api, lock};

/// How long an object may keep the next one waiting before it is parked.
const GATE_PATIENCE: Duration = Duration::from_millis(500);
/// How long a wait holds back a newer event, which may well mend what is waited for. It doubles each time that
/// happens in a row, so frequent events cannot keep the last objects from their turn.
const WAIT_PATIENCE: Duration = Duration::from_secs(10);
const KNOCKS: usize = 10;
const MAX_ADVISED: usize = 1024;

pub struct Delivery<'a> {
    courier: &'a Courier,
    pub claim: Claim,
    pub steps: Vec<Step<'a>>,
    /// Something could not be listed or written, so the event must come again.
    pub failed: bool,
    wrote: bool,
    stopped: bool,
}

pub struct Step<'a> {
    /// Of the destination.
    pub index: usize,
    pub destination: &'a Destination,
    pub target: Target,
    /// If not, an earlier delivery wrote it, and only the wait is left.
    pub owed: bool,
    /// Why the operator will ignore our annotation, if it will.
    pub deaf: Option<&'static str>,
    pub parked: bool,
}

enum Turn {
    Write(Option<Permit>),
    WaitOnly,
    DryRun,
    Skip,
    /// The Deployment exists, but the core does not know it, and so cannot judge its gates.
    Unknown,
}

enum Waited {
    Over,
    Failed(String),
    Superseded,
}

impl<'a> Delivery<'a> {
    pub fn new(courier: &'a Courier, claim: Claim) -> Self {
        Self { courier, claim, steps: Vec::new(), failed: false, wrote: false, stopped: false }
    }

    pub async fn run(mut self) {
        self.steps.sort_by_cached_key(|step| (step.index, step.target.namespace.clone(), step.target.name.clone()));
        while self.steps.iter().any(|step| step.owed) {
            let Some((at, turn)) = self.next_turn().await else { return };
            if self.courier.context().host.shutdown.is_cancelled() {
                // The gate says `Gone` now too, which must not be taken for work done.
                return std::future::pending().await;
            }
            let step = self.steps.remove(at);
            let written = match turn {
                Turn::Write(_) if !self.courier.limiter.take(&step.target) => {
                    self.steps.insert(at, step);
                    continue;
                }
                Turn::Write(permit) => match self.write(&step, permit).await {
                    Some(written) => Some(written),
                    None => continue,
                },
                Turn::WaitOnly => None,
                Turn::DryRun => {
                    tracing::info!("Config {}: dry run: would update {}", self.courier.served.name, step.target);
                    self.courier.context().metrics.write(step.target.kind, "dry_run");
                    continue;
                }
                Turn::Skip => continue,
                Turn::Unknown => {
                    self.courier.report("WriteFailed", &format!("the controller does not watch {}", step.target));
                    self.failed = true;
                    continue;
                }
            };
            // After the last object there is nothing to hold back: the wait goes on only to report a failure.
            let last = !self.steps.iter().any(|step| step.owed);
            if last {
                self.settle();
            }
            match self.wait(&step, written, last).await {
                Waited::Over => {}
                Waited::Failed(why) => self.stop(&step, &why).await,
                Waited::Superseded => {
                    self.claim.interruptions = self.claim.interruptions.saturating_add(1);
                    return;
                }
            }
        }
        self.settle();
    }

    fn settle(&mut self) {
        if self.failed {
            return self.claim.failed();
        }
        if std::mem::take(&mut self.wrote) && !self.stopped {
            self.courier.served.report.update(|state| state.delivery = Some(Ok(())));
        }
        self.claim.done();
    }

    /// The first step whose gates open, or `None` if a newer event takes over while all are shut.
    async fn next_turn(&mut self) -> Option<(usize, Turn)> {
        let (courier, event) = (self.courier, &self.claim.event);
        let mut entering = FuturesUnordered::new();
        for (at, step) in self.steps.iter_mut().enumerate() {
            let (destination, target, owed) = (step.destination, step.target.clone(), step.owed);
            entering.push(async move {
                (at, if owed { enter(courier, destination, &target, event).await } else { Turn::WaitOnly })
            });
            if !step.parked {
                if let Ok(turn) = timeout(GATE_PATIENCE, entering.next()).await {
                    return turn;
                }
                step.parked = true;
            }
        }
        // A gate may stay shut for hours, and what failed should not wait as long for another try.
        if self.failed {
            self.claim.failed();
        }
        self.claim.superseded.run_until_cancelled(entering.next()).await.flatten()
    }

    /// Returns the object as written, if it was.
    async fn write(&mut self, step: &Step<'_>, permit: Option<Permit>) -> Option<Value> {
        let (courier, target) = (self.courier, &step.target);
        let context = courier.context();
        let writing = context.writes.token();
        let result = send(courier, step, &self.claim.event).await;
        if let Some(permit) = permit.filter(|_| matches!(result, Ok(Some(_))) && step.destination.update.rolls_pods()) {
            permit.written();
        }
        drop(writing);
        match result {
            Ok(None) => None,
            Err(error) if error.is_not_found() && !matches!(step.destination.update, Update::PatchStatus(_)) => None,
            Ok(Some(written)) => {
                let Event { identifier, trigger_source, .. } = &self.claim.event;
                let verb = if matches!(step.destination.update, Update::Delete) { "deleted" } else { "patched" };
                tracing::info!(
                    "Config {}: {verb} {target} for {identifier:?} from {trigger_source}",
                    courier.served.name
                );
                context.metrics.write(target.kind, "written");
                self.wrote = true;
                advise(courier, step).await;
                Some(written)
            }
            Err(error) => {
                let message = format!("cannot update {target}: {error}");
                context.metrics.write(target.kind, "failed");
                courier.report("WriteFailed", &message);
                courier.warn(target, "ReloadFail", &message).await;
                self.failed = true;
                None
            }
        }
    }

    async fn wait(&self, step: &Step<'_>, written: Option<Value>, last: bool) -> Waited {
        let (courier, wait) = (self.courier, &step.destination.wait);
        if courier.context().host.dry_run {
            return Waited::Over;
        }
        if let Some(until) = &wait.until {
            let patience = if last { Duration::ZERO } else { WAIT_PATIENCE * (1 << self.claim.interruptions.min(10)) };
            let superseded = async {
                sleep(patience).await;
                self.claim.superseded.cancelled().await;
            };
            tokio::select! {
                result = poll(courier, until, &step.target, written.as_ref()) => if let Err(why) = result {
                    return Waited::Failed(why);
                },
                () = superseded => return Waited::Superseded,
            }
        }
        if written.is_some() && !last && !wait.time.is_zero() {
            sleep(wait.time).await;
        }
        Waited::Over
    }

    /// A failed wait spares the destination's other objects. The event still counts as done, or its redelivery
    /// would take a bad secret to them after all.
    async fn stop(&mut self, failed: &Step<'_>, why: &str) {
        let spared = self.steps.extract_if(.., |step| step.index == failed.index).filter(|step| step.owed).count();
        let message = format!("stopped at {}, as {why}; objects left as they were: {spared}", failed.target);
        self.stopped = true;
        self.courier.context().metrics.write(failed.target.kind, "wait_failed");
        self.courier.report("WaitFailed", &message);
        self.courier.warn(&failed.target, "WaitFailed", &message).await;
    }
}

/// Waits for the object's rate limit and, for a Deployment, for the core's gates.
async fn enter(courier: &Courier, destination: &Destination, target: &Target, event: &Event) -> Turn {
    let (host, rolls) = (&courier.context().host, destination.update.rolls_pods());
    let delay = courier.limiter.delay(target);
    if !delay.is_zero() {
        sleep(delay).await;
    }
    if host.dry_run && !(target.kind == Kind::Deployment && rolls) {
        return Turn::DryRun;
    }
    if target.kind != Kind::Deployment {
        return Turn::Write(None);
    }
    let source = event.object.as_ref().filter(|object| object.in_own_cluster && rolls).map(|object| {
        SourceId::new(if object.is_secret { SourceKind::Secret } else { SourceKind::ConfigMap }, &*event.identifier)
    });
    let cause = format!("a notification from {} (Config {})", event.trigger_source, courier.served.name);
    let request = Request { namespace: target.namespace.clone(), deployment: target.name.clone(), source, cause };
    for _ in 0..KNOCKS {
        match host.gate.enter(request.clone()).await {
            Admission::Go(permit) => return Turn::Write(Some(permit)),
            Admission::DryRun => return Turn::DryRun,
            Admission::Covered => return Turn::Skip,
            Admission::Gone => {}
        }
        // Our list can be ahead of the core's watch, so only the API server can say that it is gone.
        match courier.get(&target.path()).await {
            Err(error) if error.is_not_found() => return Turn::Skip,
            Ok(now) if !now["metadata"]["deletionTimestamp"].is_null() => return Turn::Skip,
            _ => sleep(GATE_PATIENCE).await,
        }
    }
    Turn::Unknown
}

/// Makes the write, unless the object has moved on since it was listed.
async fn send(courier: &Courier, step: &Step<'_>, event: &Event) -> Result<Option<Value>, api::Error> {
    let Step { destination, target, .. } = step;
    let path = target.path();
    if step.parked {
        let now = courier.get(&path).await?;
        let same = now["metadata"]["uid"] == target.uid && destination.selects(&now);
        if !same || !destination.matcher.subject(&now).matches(event) {
            return Ok(None);
        }
    }
    let (api, _call) = (&courier.context().api, courier.calls.acquire().await);
    let variables = Variables {
        event,
        identifier: &event.identifier,
        object_name: &target.name,
        object_namespace: &target.namespace,
    };
    match destination.update.write(target.kind, variables) {
        Write::Patch(patch) => api.patch(&path, &patch).await.map(Some),
        Write::PatchStatus(patch) => match api.patch(&format!("{path}/status"), &patch).await {
            // A kind without the subresource answers just as an object that is gone does.
            Err(error) if error.is_not_found() && api.get(&path).await.is_err() => Ok(None),
            result => result.map(Some),
        },
        Write::Delete => {
            let options = json!({"propagationPolicy": "Background", "preconditions": {"uid": target.uid}});
            match api.call(Method::DELETE, &path, Some(&options)).await {
                // Another object has taken the name.
                Err(error) if error.code == 409 => Ok(None),
                result => result.map(Some),
            }
        }
    }
}

async fn poll(courier: &Courier, until: &Until, target: &Target, written: Option<&Value>) -> Result<(), String> {
    let (began, path) = (Instant::now(), target.path());
    let mut object = match written {
        Some(written) => Ok(written.clone()),
        None => courier.get(&path).await,
    };
    for reads in 0.. {
        match object.map(|object| until.judge(&object, written, Timestamp::now())) {
            Ok(Verdict::Met) => return Ok(()),
            Ok(Verdict::Failed(why)) => return Err(why.into()),
            Err(error) if error.is_not_found() => return Ok(()),
            Ok(Verdict::NotYet) | Err(_) => {}
        }
        let Some(pause) = until.pause(reads, began.elapsed()) else { break };
        sleep(pause).await;
        object = courier.get(&path).await;
    }
    Err(until.gave_up())
}

/// Tells an ExternalSecret's owner, once, that the annotation refreshes nothing.
async fn advise(courier: &Courier, step: &Step<'_>) {
    let Some(setting) = step.deaf else { return };
    let first = {
        let mut advised = lock(&courier.advised);
        if advised.len() == MAX_ADVISED {
            advised.clear();
        }
        advised.insert(step.target.clone())
    };
    if first {
        let message = format!("{} ignores notifications under {setting}; use refreshPolicy: OnChange", step.target);
        tracing::warn!("Config {}: {message}", courier.served.name);
        courier.warn(&step.target, "RefreshIgnored", &message).await;
    }
}
