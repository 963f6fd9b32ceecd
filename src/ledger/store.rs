//! Reads and writes the Secrets that hold the shards.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tokio::sync::Semaphore;
use tracing::{debug, info, warn};

use super::format::{self, Distrust, Shard};
use crate::clock;
use crate::cluster::{Api, ApiError, LEDGER_TYPE};
use crate::engine::{Loaded, Storage};
use crate::model::digest::Key;
use crate::retry::Backoff;

/// The `type` of the ledger's Secrets, which the controller's own watch leaves out.
pub const SECRET_TYPE: &str = LEDGER_TYPE;
/// The label that names the install to which a Secret of the ledger belongs.
pub const INSTALL_LABEL: &str = "reloader/install";
const DATA_KEY: &str = "shard";
/// Changes with every write, so that writing a shard back gives it a new resourceVersion.
const WRITER: &str = "reloader/writer";
/// A server that is starting, or has not yet seen a new role, refuses for a moment.
const REFUSALS_BELIEVED: u32 = 3;
/// Shards tend to fall due together, and each request in flight costs a connection and a few copies of its shard.
const CONCURRENT_REQUESTS: usize = 4;

/// The name of the Secret that holds a shard.
pub fn shard_name(install: &str, shard: usize) -> String {
    format!("{install}-ledger-{shard:02}")
}

fn payload(secret: &Secret) -> &[u8] {
    secret.data.as_ref().and_then(|data| data.get(DATA_KEY)).map_or(&[], |bytes| &bytes.0)
}

/// Unpacks a Secret of the ledger, whatever its age.
pub fn decode(secret: &serde_json::Value) -> Result<Shard, Distrust> {
    format::decode(&STANDARD.decode(secret["data"][DATA_KEY].as_str().unwrap_or_default()).unwrap_or_default())
}

#[derive(Debug, thiserror::Error)]
enum StoreError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("a Secret of that name exists, and is not of type {SECRET_TYPE}")]
    Foreign,
    #[error("its records do not fit in 1 MiB; split these namespaces between installs")]
    TooLarge,
    #[error("it cannot be packed: {0}")]
    Encode(#[from] std::io::Error),
}

impl StoreError {
    fn is_passing(&self) -> bool {
        matches!(self, Self::Api(error) if error.is_passing() || error.code() == Some(409))
    }
}

/// One install's ledger.
pub(crate) struct Ledger {
    api: Api,
    collection: String,
    install: String,
    writer: String,
    /// The metadata of each shard as we last saw it, which makes the next write conditional.
    known: Mutex<BTreeMap<usize, ObjectMeta>>,
    warned: AtomicBool,
    turns: Semaphore,
}

impl Ledger {
    pub fn new(api: Api, namespace: &str, install: &str, writer: &str) -> Self {
        let collection = Api::path("v1", "secrets", Some(namespace));
        Self {
            api,
            collection,
            install: install.into(),
            writer: writer.into(),
            known: Mutex::default(),
            warned: AtomicBool::new(false),
            turns: Semaphore::new(CONCURRENT_REQUESTS),
        }
    }

    fn known(&self) -> std::sync::MutexGuard<'_, BTreeMap<usize, ObjectMeta>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads a shard and writes it back, which fences the last leader and shows that it can be kept up to date.
    ///
    /// It tries until the server gives a clear answer: a shard that cannot be read just now is not lost.
    pub async fn load(&self, shard: usize, fresh: Key) -> Loaded {
        let lost = |refused| Loaded { key: fresh, records: Vec::new(), written_at: None, refused };
        let (mut failures, mut refusals) = (0_u32, 0);
        let mut backoff = Backoff::up_to(Duration::from_secs(8));
        loop {
            match self.claim(shard, &fresh).await {
                Ok(Some(Shard { key, written_at, records })) => {
                    return Loaded { key, records, written_at: Some(written_at), refused: false };
                }
                Ok(None) => return lost(false),
                Err(error) => {
                    refusals += u32::from(!error.is_passing());
                    // Another shard's refusal has already been waited out.
                    if refusals >= REFUSALS_BELIEVED || (refusals > 0 && self.warned.load(Ordering::Relaxed)) {
                        self.complain(shard, &error, true);
                        return lost(true);
                    }
                    if failures == 4 {
                        warn!(
                            "Cannot read the Secret {} yet, and its namespaces wait: {error}",
                            shard_name(&self.install, shard)
                        );
                    }
                }
            }
            backoff.wait().await;
            failures = failures.saturating_add(1);
        }
    }

    async fn claim(&self, shard: usize, fresh: &Key) -> Result<Option<Shard>, StoreError> {
        let Some(secret) = self.fetch(shard).await? else { return Ok(None) };
        match format::decode_trusted(payload(&secret), clock::now()) {
            Ok(stored) => self.put(shard, payload(&secret).to_vec()).await.map(|()| Some(stored)),
            Err(distrust) => {
                self.put(shard, format::encode(fresh, clock::now(), [].iter())?).await?;
                warn!(
                    "Starting the stored state in Secret {} afresh, since {distrust}. Nothing is reloaded for the past",
                    shard_name(&self.install, shard)
                );
                Ok(None)
            }
        }
    }

    /// Writes a packed shard.
    pub async fn store(&self, shard: usize, key: Key, packed: std::io::Result<Vec<u8>>) -> Storage {
        let written = async {
            let packed = packed?;
            if packed.len() <= format::MAX_BYTES {
                return self.overwrite(shard, packed).await;
            }
            // What is stored would only grow more wrong.
            self.overwrite(shard, format::encode(&key, clock::now(), [].iter())?).await?;
            Err(StoreError::TooLarge)
        };
        match written.await {
            Ok(()) => {
                debug!("Stored {}", shard_name(&self.install, shard));
                Storage::Stored
            }
            Err(error) => {
                self.complain(shard, &error, !error.is_passing());
                if error.is_passing() { Storage::Failed } else { Storage::Refused }
            }
        }
    }

    /// Had a new leader caused the conflict, our mandate would be over and the second write would not be sent.
    async fn overwrite(&self, shard: usize, packed: Vec<u8>) -> Result<(), StoreError> {
        match self.put(shard, packed.clone()).await {
            Err(StoreError::Api(error)) if matches!(error.code(), Some(404 | 409)) => {
                self.fetch(shard).await?;
                self.put(shard, packed).await
            }
            done => done,
        }
    }

    async fn fetch(&self, shard: usize) -> Result<Option<Secret>, StoreError> {
        let _turn = self.turns.acquire().await;
        self.known().remove(&shard);
        let secret =
            self.api.get_opt::<Secret>(&format!("{}/{}", self.collection, shard_name(&self.install, shard))).await?;
        if let Some(secret) = &secret {
            if secret.type_.as_deref() != Some(SECRET_TYPE) {
                return Err(StoreError::Foreign);
            }
            self.remember(shard, secret.metadata.clone());
        }
        Ok(secret)
    }

    fn remember(&self, shard: usize, metadata: ObjectMeta) {
        self.known().insert(shard, ObjectMeta { managed_fields: None, ..metadata });
    }

    async fn put(&self, shard: usize, packed: Vec<u8>) -> Result<(), StoreError> {
        let _turn = self.turns.acquire().await;
        let (name, known) = (shard_name(&self.install, shard), self.known().get(&shard).cloned());
        let (method, path) = match known {
            Some(_) => (Method::PUT, format!("{}/{name}", self.collection)),
            None => (Method::POST, self.collection.clone()),
        };
        let mut metadata = ObjectMeta { name: Some(name), ..known.unwrap_or_default() };
        let install = self.install[..self.install.len().min(63)].trim_end_matches(['.', '-']);
        let labels = [("app.kubernetes.io/managed-by", "reloader"), (INSTALL_LABEL, install)];
        metadata.labels.get_or_insert_default().extend(labels.map(|(key, value)| (key.into(), value.into())));
        metadata
            .annotations
            .get_or_insert_default()
            .insert(WRITER.into(), format!("{} at {}", self.writer, clock::now().0));
        let data = Some([(DATA_KEY.into(), ByteString(packed))].into());
        let secret = Secret { metadata, data, type_: Some(SECRET_TYPE.into()), ..Secret::default() };
        let reply = self.api.write(method, &path, &secret).await?;
        self.remember(shard, serde_json::from_slice::<Secret>(&reply.body).map_err(ApiError::from)?.metadata);
        Ok(())
    }

    /// A missing right is the same for every shard, and is said once.
    fn complain(&self, shard: usize, error: &StoreError, lasting: bool) {
        let name = shard_name(&self.install, shard);
        let forbidden = matches!(error, StoreError::Api(error) if error.code() == Some(403));
        if !lasting {
            info!("Cannot store the Secret {name} just now: {error}");
        } else if !forbidden || !self.warned.swap(true, Ordering::Relaxed) {
            let remedy = if forbidden {
                " The rights to get, create and update Secrets in the controller's own namespace would bring that."
            } else {
                ""
            };
            warn!(
                "Keeping state in memory, so changes made while no controller runs are not caught up.{remedy} Secret {name}: {error}"
            );
        }
    }
}
