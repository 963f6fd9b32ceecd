//! What a caller of a listener must present. It is read for each request, so a rotation holds at once.

use std::sync::Mutex;
use std::time::Duration;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::time::{Instant, sleep_until};

use crate::notifications::api::Api;
use crate::notifications::crd::SecretKey;
use crate::notifications::lock;

/// Requests that come together share one read, so a flood of them is no flood on the API server.
const BETWEEN_READS: Duration = Duration::from_millis(100);

pub struct Credential {
    /// Their values are joined with a colon, as Basic authentication joins a user and a password.
    parts: Vec<SecretKey>,
    last_read: tokio::sync::Mutex<Option<Instant>>,
    /// Digests have one length, so comparing them gives nothing away.
    digest: Mutex<Result<[u8; 32], String>>,
}

impl Credential {
    pub fn new(parts: Vec<SecretKey>) -> Self {
        Self { parts, last_read: Default::default(), digest: Mutex::new(Err("not read yet".into())) }
    }

    /// Returns after a read that began after this call did.
    pub async fn refresh(&self, api: &Api) -> Result<(), String> {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        if last_read.is_none_or(|began| began < asked) {
            sleep_until(last_read.map_or(asked, |began| began + BETWEEN_READS)).await;
            let began = Instant::now();
            let digest = self.read(api).await;
            (*lock(&self.digest), *last_read) = (digest, Some(began));
        }
        lock(&self.digest).clone().map(drop)
    }

    async fn read(&self, api: &Api) -> Result<[u8; 32], String> {
        let mut values = Vec::new();
        for part in &self.parts {
            values.push(api.secret(part).await?);
        }
        Ok(Sha256::digest(values.join(":")).into())
    }

    /// Whether this is the credential as last read, or `None` if it could not be.
    pub fn accepts(&self, presented: Option<&[u8]>) -> Option<bool> {
        let expected = *lock(&self.digest).as_ref().ok()?;
        Some(presented.is_some_and(|presented| Sha256::digest(presented).as_slice().ct_eq(&expected).into()))
    }
}
