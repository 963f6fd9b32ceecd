//! The state that outlives the process: a record for each workload, in Secrets of the controller's namespace.

pub mod format;
mod store;

pub use store::{INSTALL_LABEL, SECRET_TYPE, decode, shard_name};
pub(crate) use store::{Ledger, decode_with_extras};
