//! One kube client for all watchers, which sends each one's requests to a handler of its own.
//!
//! A client for each watcher would be simpler, but costs 10 KiB, and 200 namespaces have 1,400 watchers.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::Full;
use kube::client::Body;

/// All that a watcher is told of a failure. It would wrap or swallow the cause, so the handler keeps that.
#[derive(Debug, thiserror::Error)]
#[error("the request failed")]
pub(super) struct Failed;

pub(super) type Answer = Full<Bytes>;

pub(super) trait Handler: Send + Sync {
    /// Answers a GET with this query string.
    fn get(self: Arc<Self>, query: String) -> BoxFuture<'static, Result<Answer, Failed>>;
}

#[derive(Clone, Default)]
struct Handlers(Arc<Mutex<BTreeMap<String, Arc<dyn Handler>>>>);

impl Handlers {
    fn by_path(&self) -> MutexGuard<'_, BTreeMap<String, Arc<dyn Handler>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Router {
    client: kube::Client,
    handlers: Handlers,
    next_id: AtomicU64,
}

/// Requests that `client` makes for `path` reach the handler, until this is dropped.
pub(super) struct Route {
    pub client: kube::Client,
    pub path: String,
    handlers: Handlers,
}

impl Router {
    pub fn new() -> Self {
        let handlers = Handlers::default();
        let known = handlers.clone();
        let dispatch = move |request: Request<Body>| {
            let handler = known.by_path().get(request.uri().path()).cloned();
            let query = request.uri().query().unwrap_or_default().to_owned();
            async move { handler.ok_or(Failed)?.get(query).await.map(Response::new) }
        };
        Self { client: kube::Client::new(tower::service_fn(dispatch), ""), handlers, next_id: AtomicU64::new(0) }
    }

    pub fn add(&self, handler: Arc<dyn Handler>) -> Route {
        let path = format!("/{}", self.next_id.fetch_add(1, Ordering::Relaxed));
        self.handlers.by_path().insert(path.clone(), handler);
        Route { client: self.client.clone(), path, handlers: self.handlers.clone() }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.handlers.by_path().remove(&self.path);
    }
}
