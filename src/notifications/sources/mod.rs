//! Where events come from. Each source is checked once, then runs until its Config changes, and starts again by
//! itself when it fails.

pub mod aws_auth;

mod broker;
mod cloud;
mod credential;
mod event_grid;
mod google_auth;
mod http;
mod kubernetes;
mod listener;
mod pubsub;
mod remote;
mod socket;
mod sqs;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use super::crd::{self, SourceType};
use super::event::{Event, Reading};
use super::formats::payload::PayloadPath;
use super::plan::Guards;
use super::queue::Retry;
use super::status::Health;
use super::{Context, Served};

const MOCK_IDENTIFIER: &str = "aws://secret/arn:aws:secretsmanager:us-east-1:123456789012:secret:mysecret";

pub struct Source(Box<Kind>);

enum Kind {
    Sqs(sqs::Settings),
    PubSub(pubsub::Settings),
    Http(listener::Address, http::Endpoint),
    Socket(listener::Address, socket::Format),
    Kubernetes(kubernetes::Settings),
    Mock(Duration),
}

impl Source {
    pub(super) fn new(spec: &crd::Source, guards: Guards) -> Result<Self, String> {
        let address = |host: &str, port: i32| listener::Address::new("port", host, port, guards);
        let kind = match spec.r#type {
            SourceType::AwsSqs => {
                block("awsSqs", &spec.aws_sqs, |spec| sqs::Settings::new(spec, guards).map(Kind::Sqs))
            }
            SourceType::GooglePubSub => block("googlePubSub", &spec.google_pub_sub, |spec| {
                pubsub::Settings::new(spec, guards).map(Kind::PubSub)
            }),
            SourceType::AzureEventGrid => block("azureEventGrid", &spec.azure_event_grid, |spec| {
                let endpoint = http::Endpoint::EventGrid(event_grid::EventGrid::new(spec, guards)?);
                Ok(Kind::Http(address(&spec.host, spec.port)?, endpoint))
            }),
            SourceType::Webhook => block("webhook", &spec.webhook, |spec| {
                let address = listener::Address::parse(crd::given(&spec.address).unwrap_or(":8090"), guards)?;
                Ok(Kind::Http(address, http::Endpoint::Webhook(webhook::Webhook::new(spec, guards)?)))
            }),
            SourceType::HashicorpVault => block("hashicorpVault", &spec.hashicorp_vault, |spec| {
                Ok(Kind::Socket(address(&spec.host, spec.port)?, socket::Format::Vault))
            }),
            SourceType::TCPSocket => block("tcpSocket", &spec.tcp_socket, |spec| {
                let format = socket::Format::Json(payload_path(&spec.identifier_path_on_payload)?);
                Ok(Kind::Socket(address(&spec.host, spec.port)?, format))
            }),
            SourceType::KubernetesSecret => block("kubernetesSecret", &spec.kubernetes_secret, |spec| {
                kubernetes::Settings::new(spec, true, guards).map(Kind::Kubernetes)
            }),
            SourceType::KubernetesConfigMap => block("kubernetesConfigMap", &spec.kubernetes_config_map, |spec| {
                kubernetes::Settings::new(spec, false, guards).map(Kind::Kubernetes)
            }),
            SourceType::Mock => block("mock", &spec.mock, |spec| {
                let delay = spec.emit_interval.try_into().map_err(|_| "emitInterval: must not be negative")?;
                Ok(Kind::Mock(Duration::from_millis(delay)))
            }),
        };
        Ok(Self(Box::new(kind?)))
    }

    pub(super) async fn run(self, outlet: Outlet) {
        match *self.0 {
            Kind::Sqs(settings) => broker::run(&sqs::Sqs::new(settings, outlet.clone()), &outlet).await,
            Kind::PubSub(settings) => broker::run(&pubsub::PubSub::new(settings, outlet.clone()), &outlet).await,
            Kind::Http(address, endpoint) => http::run(&address, &endpoint, &outlet).await,
            Kind::Socket(address, format) => socket::run(&address, &format, &outlet).await,
            Kind::Kubernetes(settings) => kubernetes::run(&settings, &outlet).await,
            Kind::Mock(delay) => {
                outlet.set(Health::Listening);
                tokio::time::sleep(delay).await;
                if let Some(event) = Event::new("aws-secretsmanager", MOCK_IDENTIFIER) {
                    outlet.send(event.with_time("2024-09-19T12:00:00Z".parse().ok())).await;
                }
            }
        }
    }
}

fn block<T>(name: &str, spec: &Option<T>, check: impl FnOnce(&T) -> Result<Kind, String>) -> Result<Kind, String> {
    let spec = spec.as_ref().ok_or_else(|| format!("{name} is missing, and the type needs it"))?;
    check(spec).map_err(|why| format!("{name}.{why}"))
}

fn payload_path(field: &Option<String>) -> Result<PayloadPath, String> {
    PayloadPath::parse(crd::given(field).unwrap_or(PayloadPath::DEFAULT))
        .map_err(|why| format!("identifierPathOnPayload: {why}"))
}

/// A source's way to its own Config: the queue, the status and the counters.
#[derive(Clone)]
pub(super) struct Outlet {
    pub served: Arc<Served>,
    pub index: usize,
    pub kind: SourceType,
}

impl Outlet {
    fn context(&self) -> &Context {
        &self.served.context
    }

    fn set(&self, health: Health) {
        let changed = self.served.report.update(|state| {
            if let Some((_, current)) = state.sources.get_mut(self.index) {
                *current = health.clone();
            }
        });
        match health {
            Health::Listening if changed => tracing::info!("{self} listens"),
            Health::Refusing(why) | Health::Failed(why) if changed => tracing::warn!("{self}: {why}"),
            _ => {}
        }
    }

    fn count(&self, result: &'static str) {
        self.context().metrics.message(self.kind, result);
    }

    /// The event in a message. A message without one is counted, and never logged: it may hold anything.
    fn sift(&self, reading: Reading) -> Option<Event> {
        match reading {
            Reading::Change(event) => return Some(event),
            Reading::Irrelevant => self.count("ignored"),
            Reading::Malformed => {
                tracing::debug!("{self}: skipped a message that cannot be read");
                self.count("malformed");
            }
        }
        None
    }

    /// Queues an event whose sender will not repeat it, waiting for room if need be.
    async fn send(&self, event: Event) {
        self.served.queue.push(event, Retry::PERSISTENT).await;
        self.count("accepted");
    }
}

impl std::fmt::Display for Outlet {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Config {}: source {} ({})", self.served.name, self.index, self.kind.name())
    }
}
