//! Serves the External Secrets `Config` CRD: a vault's notification refreshes or restarts what uses the secret.
//!
//! ```text
//! sources ──formats──▶ queue (one for each Config) ──▶ survey ──▶ delivery: gate, write, wait
//!    ▲                                                                │
//!    └───────────────────────── acknowledgement ◀─────────────────────┘
//! ```
//!
//! `formats`, `event`, `plan` and the strategies in `destinations` are pure. The core never imports this module.

pub mod crd;
pub mod destinations;
pub mod event;
pub mod formats;
pub mod plan;
pub mod queue;
pub mod sources;

mod api;
mod flags;
mod metrics;
mod status;
mod supervisor;
mod watch;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::flags::Flags;
use crate::host::Host;

/// The Service selects this label, so that it reaches the leader and no standby.
const LISTENING_LABEL: &str = "reloader/notifications";
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);

/// What all Configs share.
struct Context {
    flags: Flags,
    host: Host,
    api: api::Api,
    metrics: metrics::Metrics,
    /// Has a token for each write in flight and each answer that is owed, which a shutdown lets finish.
    writes: TaskTracker,
}

/// What the tasks of one Config share.
struct Served {
    context: Arc<Context>,
    name: String,
    queue: Arc<queue::Queue>,
    report: status::Report,
}

/// Serves every Config, from when this replica leads until it shuts down.
pub async fn run(flags: Flags, host: Host) {
    let metrics = match metrics::Metrics::register(&host.registry) {
        Ok(metrics) => metrics,
        Err(error) => return tracing::error!("notifications stay off, as their metrics cannot be registered: {error}"),
    };
    let api = api::Api::new(host.client.clone());
    let context = Arc::new(Context { flags, host, api, metrics, writes: TaskTracker::new() });
    let stopped = async {
        context.host.shutdown.cancelled().await;
        context.writes.close();
        timeout(SHUTDOWN_GRACE, context.writes.wait()).await.ok();
    };
    tokio::select! {
        () = lead(&context) => {}
        () = stopped => {}
    }
}

async fn lead(context: &Arc<Context>) {
    let mut leading = context.host.leading.clone();
    if !*leading.borrow() {
        // A container that lost the Lease starts again in the same pod, which still has the label.
        let _unlabel = spawn(label_pod(context.clone(), None));
        if leading.wait_for(|leads| *leads).await.is_err() {
            return;
        }
    }
    let _label = spawn(label_pod(context.clone(), Some("listening")));
    supervisor::run(context).await;
}

async fn label_pod(context: Arc<Context>, value: Option<&'static str>) {
    let Some(pod) = context.host.pod_name.as_ref().filter(|_| !context.host.dry_run) else { return };
    let path = format!("/api/v1/namespaces/{}/pods/{pod}", context.host.namespace);
    let patch = json!({"metadata": {"labels": {LISTENING_LABEL: value}}});
    let mut backoff = Backoff::up_to(Duration::from_secs(300));
    // Outside a cluster there is no such pod, and no Service either.
    while let Err(error) = context.api.patch(&path, &patch).await
        && !error.is_not_found()
    {
        tracing::warn!("cannot patch the label {LISTENING_LABEL} of pod {pod}, which the Service selects: {error}");
        backoff.wait().await;
    }
}

/// Starts a task that ends with its handle.
fn spawn(task: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    // One boxed type keeps tokio's task machinery from being compiled once for each caller.
    let task: futures::future::BoxFuture<'static, ()> = Box::pin(task);
    AbortOnDropHandle::new(tokio::spawn(task))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Delays that double, and start over once something has worked for a while.
struct Backoff {
    next: Duration,
    longest: Duration,
    resumed: Instant,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(500);
    const RECOVERED_AFTER: Duration = Duration::from_secs(60);

    fn up_to(longest: Duration) -> Self {
        Self { next: Self::FIRST, longest, resumed: Instant::now() }
    }

    async fn wait(&mut self) {
        if self.resumed.elapsed() > Self::RECOVERED_AFTER {
            self.next = Self::FIRST;
        }
        sleep(self.next).await;
        self.next = (self.next * 2).min(self.longest);
        self.resumed = Instant::now();
    }
}

/// An error and its causes on one line: HTTP clients keep the useful part in the causes.
fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut cause = error.source();
    while let Some(inner) = cause {
        let more = inner.to_string();
        if !text.contains(&more) {
            text = format!("{text}: {more}");
        }
        cause = inner.source();
    }
    text
}

/// Bounds text that someone else wrote, before it goes into a log line or a condition.
fn brief(text: &str, most: usize) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut short: String = chars.by_ref().take(most).collect();
    if chars.next().is_some() {
        short.push('…');
    }
    short
}
