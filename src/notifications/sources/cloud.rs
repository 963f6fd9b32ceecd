//! HTTP calls to AWS and Google, and the credentials that they need, kept until they are due for renewal.

use std::sync::OnceLock;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::notifications::{brief, describe};

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// How long a key from a Secret is used before the Secret is read again.
pub const REREAD_AFTER: Duration = Duration::from_secs(60);
/// Ten of SQS's largest messages, with room for escapes.
const MAX_ANSWER: usize = 32 << 20;

#[derive(Default)]
pub struct Http(OnceLock<reqwest::Client>);

pub struct Answer {
    pub status: u16,
    pub body: Vec<u8>,
}

impl Http {
    pub async fn post(
        &self,
        url: &str,
        headers: &[(&str, &str)],
        body: String,
        timeout: Duration,
    ) -> Result<Answer, String> {
        let failed = |error: reqwest::Error| brief(&describe(&error), 400);
        let client = match self.0.get() {
            Some(client) => client,
            None => {
                let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
                let client =
                    builder.user_agent(concat!("reloader/", env!("CARGO_PKG_VERSION"))).build().map_err(failed)?;
                self.0.get_or_init(|| client)
            }
        };
        let request = headers.iter().fold(client.post(url), |request, (name, value)| request.header(*name, *value));
        let mut response = request.body(body).timeout(timeout).send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_ANSWER {
                return Err("the answer is longer than 32 MiB".into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Answer { status: response.status().as_u16(), body })
    }
}

impl Answer {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn json(&self) -> Result<Value, String> {
        match serde_json::from_slice(&self.body) {
            _ if !self.succeeded() => Err(self.complaint()),
            _ if self.body.is_empty() => Ok(Value::Null),
            parsed => parsed.map_err(|_| "the answer is not JSON".into()),
        }
    }

    /// The text in the first XML element of this name.
    pub fn element(&self, name: &str) -> Option<&str> {
        let (_, rest) = std::str::from_utf8(&self.body).ok()?.split_once(&format!("<{name}>"))?;
        Some(rest.split_once('<')?.0.trim())
    }

    /// The status and the vendor's code. Their messages are left out: AWS's can quote the request, with its token.
    pub fn complaint(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let code = [&json["__type"], &json["error"]["status"], &json["error"]].into_iter().find_map(Value::as_str);
        let code = code.or_else(|| self.element("Code")).unwrap_or_default();
        format!("HTTP {} {}", self.status, brief(code, 100)).trim_end().into()
    }
}

/// A credential and when to renew it.
pub struct Cached<T>(Mutex<Option<(T, Instant)>>);

impl<T: Clone> Cached<T> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// `fetch` runs only when needed, and says how long its result lasts.
    pub async fn get(&self, fetch: BoxFuture<'_, Result<(T, Duration), String>>) -> Result<T, String> {
        let mut held = self.0.lock().await;
        if let Some((value, _)) = held.as_ref().filter(|(_, renew_at)| Instant::now() < *renew_at) {
            return Ok(value.clone());
        }
        let (value, lasts) = fetch.await?;
        *held = Some((value.clone(), Instant::now() + lasts.min(Duration::from_secs(3600)) * 4 / 5));
        Ok(value)
    }

    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
