//! How a call to the API server fails.

use std::error::Error;
use std::time::Duration;

use serde_json::Value;

use crate::engine::{Failure, Fault};
use crate::model::Unreadable;

/// An admission webhook's answer can be of any length, and ends up in an event.
const MAX_MESSAGE_CHARS: usize = 700;

/// A failed call. It never quotes a response's body, but for the message of a Status.
#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The server said no. For a missing right, the message names the verb and the resource.
    #[error("{message} (HTTP {code})")]
    Status {
        /// The HTTP status.
        code: u16,
        /// The server's explanation.
        message: String,
        /// The PodDisruptionBudget's own words, if one refused an eviction.
        disruption_budget: Option<String>,
        /// The `Retry-After` header.
        retry_after: Option<Duration>,
    },
    /// There was no answer, or it broke off.
    #[error("no answer from the API server: {0}")]
    Transport(String),
    /// The answer makes no sense.
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(#[from] Unreadable),
    /// Not sent: the Lease may have passed to another replica.
    #[error("this replica no longer leads")]
    Deposed,
}

impl ApiError {
    pub(super) fn from_status(code: u16, status: &Value, retry_after: Option<Duration>) -> Self {
        let standard = http::StatusCode::from_u16(code).ok().and_then(|code| code.canonical_reason());
        let message = status["message"].as_str().or(standard).unwrap_or("refused");
        let mut causes = status["details"]["causes"].as_array().into_iter().flatten();
        let budget = causes.find(|cause| cause["reason"] == "DisruptionBudget");
        Self::Status {
            code,
            message: message.chars().take(MAX_MESSAGE_CHARS).collect(),
            disruption_budget: budget.map(|cause| cause["message"].as_str().unwrap_or_default().to_owned()),
            retry_after,
        }
    }

    pub(super) fn transport(error: &dyn Error) -> Self {
        Self::Transport(root_cause(error))
    }

    pub(super) fn timeout(after: Duration) -> Self {
        Self::Transport(format!("timed out after {} s", after.as_secs()))
    }

    /// The HTTP status, if the server answered with one.
    pub fn code(&self) -> Option<u16> {
        if let Self::Status { code, .. } = self { Some(*code) } else { None }
    }

    /// Whether the same call may well work a little later.
    pub fn is_passing(&self) -> bool {
        self.code().is_none_or(|code| matches!(code, 401 | 408 | 429 | 500..))
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::Status { retry_after, .. } = self { *retry_after } else { None }
    }
}

/// The innermost cause says the most, and unlike the outer ones never quotes a URL.
pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.into())
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let fault = match error.code() {
            Some(409) => Fault::Conflict,
            Some(403) => Fault::Forbidden,
            Some(429) => Fault::Busy(error.retry_after()),
            Some(..500) => Fault::Refused,
            Some(_) | None => Fault::Unknown,
        };
        Self { fault, message: error.to_string(), current: None }
    }
}
