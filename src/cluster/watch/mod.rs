//! The one watch stack: kube-runtime's watcher, over objects that are reduced as they arrive, with retries.

mod continuity;
mod driver;
mod error;
mod layer;
mod stub;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kube_runtime::watcher::Event;

use self::driver::Driver;
pub(super) use self::driver::{FAILURES_BELIEVED, POLL_INTERVAL};
pub(super) use self::error::WatchError;
pub(crate) use self::layer::Target;
use self::layer::{Layer, Reduce};
use self::stub::Meaning;
use super::api::Api;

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
    driver: Driver,
    /// The objects that the stubs on their way through the watcher stand for, in order.
    objects: Arc<Mutex<VecDeque<T>>>,
}

impl<T: Send + 'static> Watch<T> {
    /// `reduce` makes what is kept of an object from its JSON. In a list, built-in kinds lack `kind` and `apiVersion`.
    pub fn new(api: Api, target: Target, reduce: impl Fn(&[u8]) -> T + Send + Sync + 'static) -> Self {
        let objects = Arc::<Mutex<VecDeque<T>>>::default();
        let queue = objects.clone();
        let reduce: Reduce = Box::new(move |json| lock(&queue).push_back(reduce(json)));
        Self { driver: Driver::new(Layer::new(api, target, reduce)), objects }
    }

    /// The next step, or a failure, after which the next call waits and tries again.
    pub async fn next_step(&mut self) -> Result<Step<T>, WatchError> {
        loop {
            let step: fn(T) -> Step<T> = match self.driver.next().await? {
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
        self.driver.keeps_failing()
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
