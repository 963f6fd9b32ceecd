//! The service under kube-runtime's watcher, which reduces each object as it arrives and hands the watcher a stub.
//!
//! By itself the watcher holds a page of a list whole, several times over, and resumes a watch from any version.
//! It also holds a buffer of 8 KiB for as long as a response lasts. So each response has one event, and the watcher
//! waits in asking for the next, while the watch at the server stays open.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::Request;
use http::header::ACCEPT;
use http_body_util::Full;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep_until, timeout};

use super::continuity::Continuity;
use super::stub::{Meaning, Stub};
use crate::cluster::api::{Api, CALL_TIMEOUT};
use crate::cluster::connect::WatchConnection;
use crate::cluster::error::{ApiError, Status};
use crate::cluster::frames::Frames;
use crate::cluster::list::{PageSize, Query, current_version};
use crate::cluster::router::{Answer, Failed, Handler};

/// The server ends a watch after this long. So a connection that is silent for a little longer is dead.
pub(super) const WATCH_TIMEOUT: Duration = Duration::from_secs(35);
/// Shorter than the watcher's own margin of 5 s, after which it would reconnect without a word.
const WATCH_PATIENCE: Duration = WATCH_TIMEOUT.saturating_add(Duration::from_secs(4));
const VERSION_CHECK_TIMEOUT: Duration = Duration::from_secs(10);
/// A server or a proxy that ends every watch at once must not be asked in a tight loop.
const BETWEEN_WATCHES: Duration = Duration::from_millis(500);

/// Takes the JSON of each object that a stub will stand for.
pub(super) type Reduce = Box<dyn Fn(&[u8]) + Send + Sync>;

/// What is watched.
pub(crate) enum Target {
    Collection {
        path: String,
        query: Query,
    },
    /// One Namespace. A Role can grant that, but not a list of Namespaces, whatever its selector.
    Namespace(Arc<str>),
}

struct State {
    page_size: PageSize,
    continuity: Continuity,
    /// The watch at the server, between two of the watcher's requests.
    open: Option<Box<OpenWatch>>,
    next_watch: Instant,
    failure: Option<ApiError>,
}

pub(super) struct Layer {
    pub api: Api,
    pub target: Target,
    connection: WatchConnection,
    reduce: Reduce,
    state: Mutex<State>,
}

impl Layer {
    pub fn new(api: Api, target: Target, reduce: Reduce) -> Arc<Self> {
        let state = State {
            page_size: PageSize::default(),
            continuity: Continuity::Unbroken,
            open: None,
            next_watch: Instant::now(),
            failure: None,
        };
        let connection = api.watches.connections.share();
        Arc::new(Self { api, target, connection, reduce, state: Mutex::new(state) })
    }

    /// The cause of the watcher's latest error, if it lay here.
    pub fn take_failure(&self) -> Option<ApiError> {
        self.state().failure.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn fail(&self, cause: ApiError) -> Failed {
        self.state().failure = Some(cause);
        Failed
    }

    async fn list(&self, parameters: &str) -> Result<Bytes, ApiError> {
        let page = match &self.target {
            Target::Collection { path, query } => self.list_page(path, query, parameters).await?,
            Target::Namespace(name) => self.get_as_page(&format!("/api/v1/namespaces/{name}")).await?,
        };
        self.state().continuity = Continuity::Unbroken;
        Ok(page)
    }

    async fn list_page(&self, path: &str, query: &Query, parameters: &str) -> Result<Bytes, ApiError> {
        let uri = format!("{path}?{parameters}&limit={}", self.state().page_size.next_limit());
        let request = Request::get(uri).header(ACCEPT, query.list_type()).body(Body::empty())?;
        let mut frames = Frames::of_list(self.api.open(request).await?.into_body(), CALL_TIMEOUT);
        while frames.advance().await? {
            self.state().page_size.count(frames.object());
            (self.reduce)(frames.object());
        }
        Ok(Bytes::copy_from_slice(frames.envelope()))
    }

    /// Reads one object as a list of one, or of none. The watcher insists on a version, which is never used.
    async fn get_as_page(&self, path: &str) -> Result<Bytes, ApiError> {
        let stubs = match self.api.read(path).await {
            Ok(reply) => {
                (self.reduce)(&reply.body);
                "{}"
            }
            Err(error) if error.is_not_found() => "",
            Err(error) => return Err(error),
        };
        Ok(format!(r#"{{"metadata":{{"resourceVersion":"0"}},"items":[{stubs}]}}"#).into())
    }

    async fn open_watch(&self, parameters: &str, version: String) -> Result<Bytes, ApiError> {
        let not_before = self.state().next_watch;
        sleep_until(not_before).await;
        self.state().next_watch = Instant::now() + BETWEEN_WATCHES;
        let request = match &self.target {
            Target::Collection { path, query } => {
                self.check_continuity(path, &version).await?;
                Request::get(format!("{path}?{parameters}")).header(ACCEPT, query.watch_type())
            }
            // One object's version may be too old to watch from. Without one, a watch starts with the object as it is.
            Target::Namespace(name) => {
                Request::get(format!("/api/v1/watch/namespaces/{name}?timeoutSeconds={}", WATCH_TIMEOUT.as_secs()))
            }
        };

        // Until this watch has run for its full time, whatever ends it casts doubt.
        self.state().continuity = Continuity::Doubtful;
        let due = Instant::now() + WATCH_TIMEOUT;
        let request = request.extension(self.connection.clone()).body(Body::empty())?;
        let frames = Frames::of_watch(self.api.open(request).await?.into_body(), WATCH_PATIENCE);

        let opened = Stub::watch_event(Meaning::Opened, &version);
        self.state().open = Some(Box::new(OpenWatch { frames, version, due }));
        Ok(opened.into())
    }

    /// The line for the next event of an open watch. After its end or a failure, the next request opens another.
    async fn next_event(&self, mut watch: Box<OpenWatch>) -> Result<Bytes, ApiError> {
        if watch.frames.advance().await? {
            let line = Stub::watch_event(watch.read_event(&self.reduce)?, &watch.version);
            self.state().open = Some(watch);
            Ok(line.into())
        } else if watch.is_due() {
            // An end that comes on time shows that one server has been there throughout.
            self.state().continuity = Continuity::Unbroken;
            Ok(Stub::watch_event(Meaning::UpToDate, &watch.version).into())
        } else {
            Ok(Bytes::new())
        }
    }

    /// Fails with 410 Gone, which brings a new list, unless it is safe to resume from `version`.
    async fn check_continuity(&self, path: &str, version: &str) -> Result<(), ApiError> {
        let continuity = self.state().continuity;
        if continuity == Continuity::Unbroken {
            return Ok(());
        }
        let ask = async {
            let _turn = self.api.watches.version_checks.acquire().await;
            current_version(&self.api, path).await
        };
        let answer = timeout(VERSION_CHECK_TIMEOUT, ask).await;
        match answer.unwrap_or(Err(ApiError::timeout(VERSION_CHECK_TIMEOUT))) {
            Ok(servers) if continuity.allows_resuming(version, &servers) => Ok(()),
            Ok(_) => Err(Status::of(410).into()),
            Err(error) => {
                if error.code().is_none_or(|code| code >= 500) {
                    self.state().continuity = Continuity::Lost;
                }
                Err(error)
            }
        }
    }
}

impl Handler for Layer {
    fn get(self: Arc<Self>, query: String) -> BoxFuture<'static, Result<Answer, Failed>> {
        // Our lists are consistent, so only a watch names a version.
        let version = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "resourceVersion");
        let version = version.map(|(_, version)| version.into_owned());
        Box::pin(async move {
            // The large futures are boxed, so that the many watchers that wait for an event hold no room for them.
            let open = self.state().open.take();
            let answer = match (version, open) {
                (Some(_), Some(watch)) => self.next_event(watch).await,
                (Some(version), None) => Box::pin(self.open_watch(&query, version)).await,
                (None, abandoned) => {
                    drop(abandoned);
                    Box::pin(self.list(&query)).await
                }
            };
            answer.map(Full::new).map_err(|cause| self.fail(cause))
        })
    }
}

/// The server's response to one watch request.
struct OpenWatch {
    frames: Frames,
    version: String,
    /// When the server is to end it.
    due: Instant,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

impl OpenWatch {
    fn read_event(&mut self, reduce: &Reduce) -> Result<Meaning, ApiError> {
        let event: WatchEvent = serde_json::from_slice(self.frames.object())?;
        let json = event.object.get().as_bytes();
        let meaning = match &*event.r#type {
            "ADDED" => Meaning::Added,
            "MODIFIED" => Meaning::Modified,
            "DELETED" => Meaning::Deleted,
            "BOOKMARK" => Meaning::UpToDate,
            _ => return Err(serde_json::from_slice::<Status>(json)?.into()),
        };
        if !matches!(meaning, Meaning::UpToDate) {
            reduce(json);
        }
        // One object without a version must not cost a new list.
        if let Ok(Versioned { metadata }) = serde_json::from_slice(json)
            && !metadata.resource_version.is_empty()
        {
            self.version = metadata.resource_version;
        }
        Ok(meaning)
    }

    /// Whether now is about when the server was to end it.
    fn is_due(&self) -> bool {
        let margin = Duration::from_secs(5);
        (self.due - margin..self.due + margin).contains(&Instant::now())
    }
}
