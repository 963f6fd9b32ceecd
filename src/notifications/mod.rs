//! Serves the External Secrets `Config` CRD: a vault's notification refreshes or restarts what uses the secret.
//!
//! ```text
//! sources ──formats──▶ queue (one for each Config) ──▶ listing ──▶ delivery: admit, write, wait
//!    ▲                                                                 │
//!    └───────────────────────── acknowledgement ◀──────────────────────┘
//! ```
//!
//! `formats`, `event`, `plan` and the strategies in `destinations` are pure. The core never imports this module, which
//! uses the core's API client, watches, event queue and listener.

pub mod crd;
pub mod destinations;
pub mod event;
pub mod formats;
pub mod plan;
pub mod queue;
pub mod sources;

mod active;
mod context;
mod flags;
mod kind;
mod leader;
mod metrics;
mod status;
mod supervisor;
mod util;
mod validation;

pub use self::flags::Flags;
pub use self::leader::run;
