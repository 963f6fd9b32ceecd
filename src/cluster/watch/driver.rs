//! Drives kube-runtime's watcher, which has no backoff of its own, and decides when it starts over.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube_runtime::watcher::{self, Event};
use tokio::time::{Instant, sleep_until};

use super::error::WatchError;
use super::layer::{Layer, Target, WATCH_TIMEOUT};
use super::stub::{Meaning, Stub};
use crate::cluster::error::ApiError;
use crate::cluster::list::Query;
use crate::cluster::router::Route;
use crate::retry::Backoff;

/// How often a collection is listed if it may not be watched.
pub(in crate::cluster) const POLL_INTERVAL: Duration = Duration::from_secs(20);
/// Failures in a row before they are believed. A server that is starting refuses, and lacks kinds, for a moment.
pub(in crate::cluster) const FAILURES_BELIEVED: u32 = 3;
const BETWEEN_LISTS: Duration = Duration::from_secs(1);
/// The longest delays after a failure that should pass by itself, and after one that someone has to fix.
const LONGEST_AFTER_OUTAGE: Duration = Duration::from_secs(8);
const LONGEST_AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// What comes before the watcher's next try.
#[derive(Clone, Copy)]
enum Pause {
    None,
    Until(Instant),
    /// It also ends when another watch reaches the server, so that all changes from one outage arrive together.
    Outage(Instant),
}

/// The watcher's stream, which never ends.
pub(super) struct Driver {
    layer: Arc<Layer>,
    route: Route,
    watcher: BoxStream<'static, watcher::Result<Event<Stub>>>,
    listed_at: Instant,
    pause: Pause,
    backoff: Backoff,
    failures: u32,
    /// Whether it may list, but not watch.
    polling: bool,
}

impl Driver {
    pub fn new(layer: Arc<Layer>) -> Self {
        let route = layer.api.watches.router.add(layer.clone());
        Self {
            watcher: start_watcher(&route, &layer.target),
            layer,
            route,
            listed_at: Instant::now(),
            pause: Pause::None,
            backoff: Backoff::up_to(LONGEST_AFTER_REFUSAL),
            failures: 0,
            polling: false,
        }
    }

    pub fn keeps_failing(&self) -> bool {
        self.failures >= FAILURES_BELIEVED
    }

    pub async fn next(&mut self) -> Result<Event<Stub>, WatchError> {
        loop {
            self.wait().await;
            let error = match self.watcher.next().await {
                Some(Ok(event)) => {
                    self.note(&event);
                    return Ok(event);
                }
                Some(Err(error)) => WatchError::new(error, self.layer.take_failure()),
                None => {
                    self.list_again_after(BETWEEN_LISTS);
                    continue;
                }
            };
            if let Some(error) = self.plan_next_try(error) {
                return Err(error);
            }
        }
    }

    async fn wait(&mut self) {
        match self.pause {
            Pause::None => {}
            Pause::Until(end) => sleep_until(end).await,
            Pause::Outage(end) => tokio::select! {
                () = sleep_until(end) => {}
                () = self.layer.api.watches.answered_again.notified() => {}
            },
        }
        self.pause = Pause::None;
    }

    fn note(&mut self, event: &Event<Stub>) {
        match event {
            Event::Init => self.listed_at = Instant::now(),
            Event::InitApply(_) => {}
            Event::Apply(Stub { meaning: Meaning::Opened, .. }) => self.polling = false,
            Event::InitDone | Event::Apply(_) | Event::Delete(_) => {
                self.failures = 0;
                self.backoff.reset();
            }
        }
    }

    /// Decides what follows a failure. Returns the failure, unless it is routine.
    fn plan_next_try(&mut self, error: WatchError) -> Option<WatchError> {
        self.failures = self.failures.saturating_add(1);
        let refusal_believed = self.polling || self.keeps_failing();
        let is_namespace = matches!(self.layer.target, Target::Namespace(_));
        match error {
            // The path that watches one Namespace is deprecated, so a server may lack it.
            WatchError::Watch(cause) if is_namespace && cause.is_not_found() => Some(self.start_polling(cause)),
            // The CRD is gone, or the version is too old or too new. The watcher would go on asking for it.
            WatchError::Watch(cause) if matches!(cause.code(), Some(404 | 410 | 504)) => {
                self.failures = 0;
                self.list_again_after(BETWEEN_LISTS);
                None
            }
            WatchError::Watch(cause) if matches!(cause.code(), Some(403 | 405)) && refusal_believed => {
                Some(self.start_polling(cause))
            }
            error => {
                self.back_off(error.cause());
                Some(error)
            }
        }
    }

    fn start_polling(&mut self, cause: ApiError) -> WatchError {
        self.polling = true;
        self.list_again_after(POLL_INTERVAL);
        WatchError::Polling(cause)
    }

    fn list_again_after(&mut self, interval: Duration) {
        self.watcher = start_watcher(&self.route, &self.layer.target);
        self.pause = Pause::Until(self.listed_at + interval);
    }

    fn back_off(&mut self, cause: &ApiError) {
        let longest = if cause.is_passing() { LONGEST_AFTER_OUTAGE } else { LONGEST_AFTER_REFUSAL };
        let asked = cause.retry_after().unwrap_or_default().min(longest);
        let end = Instant::now() + self.backoff.next_delay_within(longest).max(asked);
        self.pause = if matches!(cause, ApiError::Transport(_)) { Pause::Outage(end) } else { Pause::Until(end) };
    }
}

fn start_watcher(route: &Route, target: &Target) -> BoxStream<'static, watcher::Result<Event<Stub>>> {
    let query = match target {
        Target::Collection { query, .. } => query,
        Target::Namespace(_) => &Query::default(),
    };
    let selector = |text: &String| (!text.is_empty()).then(|| text.clone());
    let config = watcher::Config {
        label_selector: selector(&query.labels),
        field_selector: selector(&query.fields),
        timeout: WATCH_TIMEOUT.as_secs().try_into().ok(),
        // The layer sizes each page.
        page_size: None,
        ..watcher::Config::default()
    };
    watcher::watcher(kube::Api::all_with(route.client.clone(), &route.path), config).boxed()
}
