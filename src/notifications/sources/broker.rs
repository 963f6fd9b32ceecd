//! The loop that SQS and Pub/Sub share: receive, keep each message leased while it is acted on, then acknowledge it.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::Outlet;
use crate::notifications::event::Reading;
use crate::notifications::queue::{CAPACITY, Outcome, Retry};
use crate::notifications::status::Health;
use crate::notifications::{Backoff, lock};

/// The least time between two polls, unless the first brought something new that went well.
const IDLE_POLL: Duration = Duration::from_secs(1);

pub struct Message {
    pub id: String,
    /// Names this delivery of the message.
    pub receipt: String,
    pub reading: Reading,
}

pub trait Broker: Sync {
    fn receive(&self, at_once: bool) -> BoxFuture<'_, Result<Vec<Message>, String>>;
    fn acknowledge<'a>(&'a self, receipt: &'a str) -> BoxFuture<'a, Result<(), String>>;
    fn extend<'a>(&'a self, receipt: &'a str) -> BoxFuture<'a, Result<(), String>>;
    /// How soon after its receipt a message's lease must be extended, and how often after that.
    fn extend_after(&self) -> (Duration, Duration);
}

struct Consumer<'a> {
    broker: &'a dyn Broker,
    outlet: &'a Outlet,
    /// The newest receipt of each message in hand: only that one deletes it for sure.
    receipts: Mutex<HashMap<String, String>>,
    last_failure: Mutex<Option<Instant>>,
}

pub async fn run(broker: &dyn Broker, outlet: &Outlet) {
    if outlet.context().host.dry_run {
        return tracing::info!("{outlet} is not polled in a dry run, which would take messages from their consumer");
    }
    let consumer = Consumer { broker, outlet, receipts: Mutex::default(), last_failure: Mutex::default() };
    let (sender, mut received) = mpsc::channel(1);
    let received = futures::stream::poll_fn(|context| received.poll_recv(context));
    let handle = received.for_each_concurrent(CAPACITY, |message| consumer.handle(message)).boxed();
    tokio::join!(consumer.poll(sender), handle);
}

impl Consumer<'_> {
    async fn poll(&self, received: mpsc::Sender<Message>) {
        let mut backoff = Backoff::up_to(Duration::from_secs(30));
        let mut healthy = false;
        while !self.outlet.context().host.shutdown.is_cancelled() {
            let began = Instant::now();
            // A long poll would keep the status waiting for news that all is well.
            let messages = self.broker.receive(!healthy).await;
            healthy = messages.is_ok();
            let messages = match messages {
                Ok(messages) => messages,
                Err(why) => {
                    self.outlet.set(Health::Failed(why));
                    backoff.wait().await;
                    continue;
                }
            };
            self.outlet.set(Health::Listening);
            let mut any_new = false;
            for message in messages {
                let known = lock(&self.receipts).insert(message.id.clone(), message.receipt.clone()).is_some();
                any_new |= !known && received.send(message).await.is_ok();
            }
            // With no wait or no visibility timeout, nothing else keeps this loop from spinning.
            if !any_new || lock(&self.last_failure).is_some_and(|at| at.elapsed() < IDLE_POLL * 2) {
                sleep_until(began + IDLE_POLL).await;
            }
        }
    }

    async fn handle(&self, Message { id, receipt, reading }: Message) {
        let outlet = self.outlet;
        let newest = || lock(&self.receipts).get(&id).unwrap_or(&receipt).clone();
        let deliver = async {
            let Some(event) = outlet.sift(reading) else { return Outcome::Done };
            let mut ticket = outlet.served.queue.push(event, Retry::NEVER).await;
            outlet.count("accepted");
            ticket.outcome().await
        };
        let keep = async {
            let (first, then) = self.broker.extend_after();
            let mut warned = false;
            sleep(first).await;
            loop {
                if let Err(why) = self.broker.extend(&newest()).await
                    && !std::mem::replace(&mut warned, true)
                {
                    tracing::warn!("{outlet}: a message may be delivered again, as its lease was not extended: {why}");
                }
                sleep(then).await;
            }
        };
        let outcome = tokio::select! {
            outcome = deliver => outcome,
            never = keep => never,
        };

        let _writing = outlet.context().writes.token();
        let receipt = lock(&self.receipts).remove(&id).unwrap_or(receipt);
        let result = match outcome {
            Outcome::Done => self.broker.acknowledge(&receipt).await,
            Outcome::Retrying | Outcome::Failed => Err("not every object could be updated".into()),
        };
        if let Err(why) = result {
            tracing::warn!("{outlet}: a message is left to be delivered again: {why}");
            *lock(&self.last_failure) = Some(Instant::now());
        }
    }
}
