//! What the controller shows of itself: logs, metrics, health, and messages to other systems.

mod alerts;
pub mod log;
mod message;
mod metrics;
mod outbound;
mod routes;

pub(crate) use alerts::Alerts;
pub(crate) use message::News;
pub use message::{Alert, Message};
pub(crate) use metrics::Metrics;
pub(crate) use outbound::{Endpoint, root_cause};
pub(crate) use routes::{Probe, Question, serve};
