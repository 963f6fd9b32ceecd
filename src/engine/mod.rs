//! The controller's decisions: `(state, input, now) -> commands`.
//!
//! The engine compares state and does not react to events: for each workload it knows the data that the pods
//! were started with, and a reload is due while that differs from the data now. It does no I/O and reads no
//! clock, so a simulator can drive it through any schedule. It imports only [`model`](crate::model).
//!
//! Imports point one way: `state` to `intake` to `reload` to `drift` to `view`. `reload` also uses `scheduler`.

mod census;
mod drift;
pub(crate) mod history;
mod intake;
mod message;
mod notice;
mod outbox;
mod reload;
pub mod restart;
mod scheduler;
mod state;
mod view;

pub use census::Census;
pub use history::{HistoryAnswer, HistoryCall};
pub use message::*;
pub use notice::{Notice, Reason, Subject, name_sources};
pub use reload::gates::GATES;
pub(crate) use reload::gates::{Closed, own_gates};
pub(crate) use reload::outcome::Progress;
pub use scheduler::{HUNG_FACTOR, MAX_IN_FLIGHT};
pub use state::Engine;
pub use view::feeds;
