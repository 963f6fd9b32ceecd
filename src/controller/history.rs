//! Carries out the calls of the history, each in a task of its own.

use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::cluster::Api;
use crate::engine::{HistoryAnswer, HistoryCall};
use crate::history::{self, Archive};

pub(super) struct Archivist {
    archive: Arc<Archive<Api>>,
    tasks: JoinSet<HistoryAnswer>,
    /// The heartbeat publishes it.
    public_key: watch::Sender<Option<String>>,
}

impl Archivist {
    pub fn new(archive: Archive<Api>, public_key: watch::Sender<Option<String>>) -> Self {
        Self { archive: Arc::new(archive), tasks: JoinSet::new(), public_key }
    }

    pub fn start(&mut self, call: HistoryCall) {
        let archive = self.archive.clone();
        self.tasks.spawn(async move { history::perform(&archive, call).await });
    }

    /// `None` at once if no call is in flight.
    pub async fn answer(&mut self) -> Option<HistoryAnswer> {
        let answer = self.tasks.join_next().await?.ok()?;
        if let Some(key) = answer.public_key() {
            self.public_key.send_replace(Some(key.0));
        }
        Some(answer)
    }
}
