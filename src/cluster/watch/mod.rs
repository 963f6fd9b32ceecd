//! The one watch stack: kube-runtime's watcher, over objects that are reduced as they arrive, with retries.

mod error;
mod layer;
mod stub;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube_runtime::watcher::{self, Event};
use tokio::time::{Instant, sleep_until};

pub(crate) use self::error::WatchError;
use self::layer::{Layer, Reduce, WATCH_TIMEOUT};
use self::stub::{Meaning, Stub};
use super::api::Api;
use super::error::ApiError;
use super::list::Query;
use super::router::Route;
use crate::retry::Backoff;

/// How often a collection is listed if it may not be watched.
pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(20);
/// Failures in a row before they are believed. A server that is starting refuses, and lacks kinds, for a moment.
pub(super) const FAILURES_BELIEVED: u32 = 3;
const BETWEEN_LISTS: Duration = Duration::from_secs(1);
/// The longest delays after a failure that should pass by itself, and after one that someone has to fix.
const LONGEST_AFTER_OUTAGE: Duration = Duration::from_secs(8);
const LONGEST_AFTER_REFUSAL: Duration = Duration::from_secs(30);

/// What a watch reports.
pub(crate) enum Step<T> {
    /// A consistent list is about to be asked for. It may start again without having ended.
    ListStarted,
    Listed(T),
    /// The list is whole: what it lacks is gone.
    ListEnded,
    /// The server has accepted a watch.
    Watching,
    Added(T),
    Modified(T),
    Deleted(T),
    /// Nothing has been missed so far.
    UpToDate,
}

/// Lists and then watches one collection, for ever.
pub(crate) struct Watch<T> {
    stubs: Stubs,
    /// The objects that the stubs on their way through the watcher stand for, in order.
    objects: Arc<Mutex<VecDeque<T>>>,
}

impl<T: Send + 'static> Watch<T> {
    /// `reduce` makes what is kept of an object from its JSON. In a list, built-in kinds lack `kind` and `apiVersion`.
    pub fn new(api: Api, path: String, query: Query, reduce: impl Fn(&[u8]) -> T + Send + Sync + 'static) -> Self {
        let objects = Arc::<Mutex<VecDeque<T>>>::default();
        let queue = objects.clone();
        let reduce: Reduce = Box::new(move |json| lock(&queue).push_back(reduce(json)));
        Self { stubs: Stubs::new(Layer::new(api, path, query, reduce)), objects }
    }

    /// The next step, or a failure, after which the next call waits and tries again.
    pub async fn next_step(&mut self) -> Result<Step<T>, WatchError> {
        loop {
            let step: fn(T) -> Step<T> = match self.stubs.next().await? {
                Event::Init => return Ok(self.drop_objects(Step::ListStarted)),
                Event::InitDone => return Ok(self.drop_objects(Step::ListEnded)),
                Event::InitApply(stub) | Event::Apply(stub) | Event::Delete(stub) => match stub.meaning {
                    Meaning::Opened => return Ok(Step::Watching),
                    Meaning::UpToDate => return Ok(Step::UpToDate),
                    Meaning::Listed => Step::Listed,
                    Meaning::Added => Step::Added,
                    Meaning::Modified => Step::Modified,
                    Meaning::Deleted => Step::Deleted,
                },
            };
            if let Some(object) = lock(&self.objects).pop_front() {
                return Ok(step(object));
            }
        }
    }

    /// Whether it has failed too often in a row for that to be a passing fault.
    pub fn keeps_failing(&self) -> bool {
        self.stubs.failures >= FAILURES_BELIEVED
    }

    /// Frees the queue, with whatever a page that broke off has left in it.
    fn drop_objects(&self, step: Step<T>) -> Step<T> {
        *lock(&self.objects) = VecDeque::new();
        step
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What comes before the watcher's next try.
#[derive(Clone, Copy)]
enum Pause {
    None,
    Until(Instant),
    /// It also ends when another watch reaches the server, so that all changes from one outage arrive together.
    Outage(Instant),
}

/// The watcher's stream, and the rules for when it tries again or starts over.
struct Stubs {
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

impl Stubs {
    fn new(layer: Arc<Layer>) -> Self {
        let route = layer.api.watches.router.add(layer.clone());
        Self {
            watcher: start_watcher(&route, &layer.query),
            layer,
            route,
            listed_at: Instant::now(),
            pause: Pause::None,
            backoff: Backoff::up_to(LONGEST_AFTER_REFUSAL),
            failures: 0,
            polling: false,
        }
    }

    async fn next(&mut self) -> Result<Event<Stub>, WatchError> {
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
        let refusal_believed = self.polling || self.failures >= FAILURES_BELIEVED;
        match error {
            // The CRD is gone, or the version is too old or too new. The watcher would go on asking for it.
            WatchError::Watch(cause) if matches!(cause.code(), Some(404 | 410 | 504)) => {
                self.failures = 0;
                self.list_again_after(BETWEEN_LISTS);
                None
            }
            WatchError::Watch(cause) if matches!(cause.code(), Some(403 | 405)) && refusal_believed => {
                self.polling = true;
                self.list_again_after(POLL_INTERVAL);
                Some(WatchError::Polling(cause))
            }
            error => {
                self.back_off(error.cause());
                Some(error)
            }
        }
    }

    fn list_again_after(&mut self, interval: Duration) {
        self.watcher = start_watcher(&self.route, &self.layer.query);
        self.pause = Pause::Until(self.listed_at + interval);
    }

    fn back_off(&mut self, cause: &ApiError) {
        let longest = if cause.is_passing() { LONGEST_AFTER_OUTAGE } else { LONGEST_AFTER_REFUSAL };
        let asked = cause.retry_after().unwrap_or_default().min(longest);
        let end = Instant::now() + self.backoff.next_delay_within(longest).max(asked);
        self.pause = if matches!(cause, ApiError::Transport(_)) { Pause::Outage(end) } else { Pause::Until(end) };
    }
}

fn start_watcher(route: &Route, query: &Query) -> BoxStream<'static, watcher::Result<Event<Stub>>> {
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
