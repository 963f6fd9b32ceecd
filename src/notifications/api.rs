//! Calls to our own API server: JSON in and out, each with a time limit.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use http::header::CONTENT_TYPE;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::crd::{SecretKey, ServiceAccount};
use super::{brief, describe};

const TIMEOUT: Duration = Duration::from_secs(15);
const TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

pub struct Api(kube::Client);

#[derive(Debug)]
pub struct Error {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    message: String,
}

impl Error {
    fn other(message: String) -> Self {
        Self { code: 0, message }
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: brief(status.message.trim(), 400) },
            // serde quotes the value that it stumbled over, which may be a Secret's.
            kube::Error::SerdeError(_) => Self::other("the API server's answer cannot be read".into()),
            other => Self::other(brief(&describe(&other), 400)),
        }
    }
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }

    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        self.call(Method::GET, path, None).await
    }

    /// A merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Result<Value, Error> {
        self.call(Method::PATCH, &format!("{path}?fieldManager=Reloader"), Some(patch)).await
    }

    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, Error> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, content_type)
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
            .map_err(|error| Error::other(error.to_string()))?;
        let text = timeout(TIMEOUT, self.0.request_text(request))
            .await
            .map_err(|_| Error::other(format!("the API server did not answer within {} s", TIMEOUT.as_secs())))??;
        Ok(serde_json::from_str(&text).map_err(kube::Error::SerdeError)?)
    }

    /// A credential, without the line end that `echo` leaves in a Secret. An empty one is an error.
    pub async fn secret(&self, SecretKey { name, key, namespace }: &SecretKey) -> Result<String, String> {
        let secret = self.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}")).await;
        let secret = secret.map_err(|error| format!("cannot get Secret {namespace}/{name}: {error}"))?;
        let encoded = secret["data"][key].as_str().ok_or(format!("Secret {namespace}/{name} has no key {key:?}"))?;
        let text = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        match text.as_deref().map(|text| text.trim_end_matches(['\r', '\n'])) {
            Some(text) if !text.trim().is_empty() => Ok(text.into()),
            _ => Err(format!("key {key:?} of Secret {namespace}/{name} is empty, or is not text")),
        }
    }

    pub async fn annotation_of(&self, account: &ServiceAccount, key: &str) -> Result<Option<String>, String> {
        let ServiceAccount { name, namespace, .. } = account;
        let found = self.get(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}")).await;
        let found = found.map_err(|error| format!("cannot get ServiceAccount {namespace}/{name}: {error}"))?;
        Ok(found["metadata"]["annotations"][key].as_str().filter(|value| !value.is_empty()).map(Into::into))
    }

    /// A token for the given audience and the account's own, and how long it lasts.
    pub async fn token(&self, account: &ServiceAccount, audience: Option<&str>) -> Result<(String, Duration), String> {
        let ServiceAccount { name, namespace, audiences } = account;
        let more = audiences.iter().flatten().map(String::as_str).filter(|more| Some(*more) != audience);
        let audiences: Vec<&str> = audience.into_iter().chain(more).collect();
        let request = json!({"spec": {"audiences": audiences, "expirationSeconds": TOKEN_LIFETIME.as_secs()}});
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let answer = self.call(Method::POST, &path, Some(&request)).await;
        let answer = answer.map_err(|error| format!("cannot get a token for {namespace}/{name}: {error}"))?;
        let token = answer["status"]["token"].as_str().ok_or(format!("got no token for {namespace}/{name}"))?;
        Ok((token.into(), time_left(answer["status"]["expirationTimestamp"].as_str())))
    }
}

/// How long a token that expires at the given time is good for: at most the hour that we ask for.
pub fn time_left(expiry: Option<&str>) -> Duration {
    let expiry = expiry.and_then(|text| text.parse::<Timestamp>().ok());
    let left = expiry.and_then(|expiry| expiry.duration_since(Timestamp::now()).try_into().ok());
    left.unwrap_or(Duration::from_secs(600)).min(TOKEN_LIFETIME)
}
