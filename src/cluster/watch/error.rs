//! How a list or a watch fails.

use kube_runtime::watcher;

use crate::cluster::error::{ApiError, Status};

/// A failed try. The next one follows by itself.
#[derive(Debug, thiserror::Error)]
pub(crate) enum WatchError {
    #[error("cannot list: {0}")]
    List(ApiError),
    #[error("cannot watch: {0}")]
    Watch(ApiError),
    /// It may list but not watch, so it lists again and again.
    #[error("cannot watch: {0}")]
    Polling(ApiError),
}

impl WatchError {
    pub fn cause(&self) -> &ApiError {
        let (Self::List(cause) | Self::Watch(cause) | Self::Polling(cause)) = self;
        cause
    }

    /// `cause` is what failed under the watcher, if the failure is not the watcher's own.
    pub(super) fn new(error: watcher::Error, cause: Option<ApiError>) -> Self {
        use watcher::Error::{InitialListFailed, NoResourceVersion, WatchFailed, WatchStartFailed};
        match error {
            InitialListFailed(error) => Self::List(cause.unwrap_or_else(|| from_kube(error))),
            WatchStartFailed(error) | WatchFailed(error) => Self::Watch(cause.unwrap_or_else(|| from_kube(error))),
            watcher::Error::WatchError(status) => Self::Watch(Status::of(status.code).into()),
            NoResourceVersion => Self::List(ApiError::Transport("the answer has no resourceVersion".into())),
        }
    }
}

fn from_kube(error: kube::Error) -> ApiError {
    match error {
        // serde quotes the value that it stumbled over, and our conversion does not.
        kube::Error::SerdeError(error) => error.into(),
        other => ApiError::transport(&other),
    }
}
