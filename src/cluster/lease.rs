//! Leader election on a Lease, by client-go's algorithm, so that it can share one with Stakater's replicas.
//!
//! No two clocks are compared: a Lease has run out when this replica has seen it stand still for its duration.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use super::guard::LeaseGuard;
use super::{Api, ApiError};
use crate::config::LeaseConfig;

pub(crate) struct Election {
    api: Api,
    config: LeaseConfig,
    collection: String,
    identity: String,
    guard: LeaseGuard,
    /// Another's Lease as it was last seen to change, and when it runs out.
    rival: Option<(LeaseSpec, Instant)>,
    said: String,
}

impl Election {
    pub fn new(api: Api, config: LeaseConfig, own_namespace: &str, identity: String) -> Self {
        let namespace = config.namespace.as_deref().unwrap_or(own_namespace);
        let collection = Api::path("coordination.k8s.io/v1", "leases", Some(namespace));
        Self { api, config, collection, identity, guard: LeaseGuard::default(), rival: None, said: String::new() }
    }

    pub fn guard(&self) -> LeaseGuard {
        self.guard.clone()
    }

    /// Returns once this replica leads, with the Lease's resourceVersion. `lost` is called after each try that fails.
    pub async fn win(&mut self, lost: impl Fn()) -> u64 {
        loop {
            let began = Instant::now();
            match timeout(self.config.renew_deadline, self.claim()).await {
                Ok(Ok(Some(version))) => {
                    info!("Leading, as {}", self.identity);
                    return version;
                }
                Ok(Ok(None)) => {}
                Ok(Err(error)) if error.code() == Some(409) => {}
                Ok(Err(error)) => self.complain(&error),
                Err(_) => self.complain(&ApiError::timeout(self.config.renew_deadline)),
            }
            lost();
            let (next, runs_out) = (began + self.config.retry_period, self.rival.as_ref().map(|(_, at)| *at));
            sleep_until(runs_out.filter(|at| *at > began).map_or(next, |at| at.min(next))).await;
        }
    }

    /// Renews the Lease, and returns when that has failed for too long or another has taken it.
    pub async fn hold(&mut self) {
        let mut next = Instant::now() + self.config.retry_period;
        while let Some(end) = self.guard.expiry() {
            sleep_until(next.min(end)).await;
            next = Instant::now() + self.config.retry_period;
            if !self.guard.is_held() {
                break;
            }
            match timeout_at(end, self.claim()).await {
                Ok(Ok(Some(_))) => {}
                Ok(Err(error)) => self.complain(&error),
                Ok(Ok(None)) | Err(_) => break,
            }
        }
        self.guard.set_expiry(None);
    }

    /// Lets a standby take over at once.
    pub async fn release(&mut self) {
        let held = self.guard.is_held();
        self.guard.set_expiry(None);
        if !held || !self.config.release {
            return;
        }
        let release = async {
            let mut lease = self.api.get_opt::<Lease>(&self.path()).await?.unwrap_or_default();
            if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity))
            {
                (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
                self.api.write(Method::PUT, &self.path(), &lease).await?;
            }
            Ok(())
        };
        let patience = Duration::from_secs(2);
        if let Err(error) = timeout(patience, release).await.unwrap_or(Err(ApiError::timeout(patience))) {
            self.complain(&error);
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.config.name)
    }

    /// Takes or renews the Lease, unless another holds it.
    async fn claim(&mut self) -> Result<Option<u64>, ApiError> {
        let began = Instant::now();
        let found = self.api.get_opt::<Lease>(&self.path()).await?;
        let spec = found.as_ref().and_then(|lease| lease.spec.clone()).unwrap_or_default();
        let holder = spec.holder_identity.clone().unwrap_or_default();
        let ours = holder == self.identity;
        if !ours && !holder.is_empty() && self.rival.as_ref().is_none_or(|(seen, _)| *seen != spec) {
            if self.rival.as_ref().is_none_or(|(seen, _)| seen.holder_identity != spec.holder_identity) {
                info!("Standing by: {holder} leads");
            }
            let seconds = spec.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
            self.rival =
                Some((spec.clone(), Instant::now() + seconds.map_or(self.config.duration, Duration::from_secs)));
        }
        // A Lease that was deleted has not been released: its holder goes on, and makes it again.
        let released = found.is_some() && holder.is_empty();
        if !ours && !released && self.rival.as_ref().is_some_and(|(_, runs_out)| Instant::now() < *runs_out) {
            return Ok(None);
        }

        let now = Some(MicroTime(Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.config.duration.as_secs_f64().ceil() as i32),
            acquire_time: if ours { spec.acquire_time.clone() } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(
                spec.lease_transitions.unwrap_or(0).saturating_add((found.is_some() && !ours).into()),
            ),
            ..spec
        });
        let reply = match found {
            Some(lease) => self.api.write(Method::PUT, &self.path(), &Lease { spec, ..lease }).await?,
            None => {
                let metadata = ObjectMeta { name: Some(self.config.name.clone()), ..ObjectMeta::default() };
                self.api.write(Method::POST, &self.collection, &Lease { metadata, spec }).await?
            }
        };
        self.guard.set_expiry(Some(began + self.config.renew_deadline));
        (self.rival, self.said) = (None, String::new());
        Ok(Some(reply.json()?["metadata"]["resourceVersion"].as_str().and_then(|it| it.parse().ok()).unwrap_or(0)))
    }

    fn complain(&mut self, error: &ApiError) {
        if std::mem::replace(&mut self.said, error.to_string()) != self.said {
            warn!("Cannot use the Lease {}: {error}", self.config.name);
        }
    }
}
