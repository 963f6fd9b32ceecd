//! Restarts a workload when a ConfigMap or Secret that it uses changes.

pub mod config;
pub mod host;
pub mod model;
