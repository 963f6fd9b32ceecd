//! The pure core through its public API: tables and seeded properties.

mod fixtures;
mod flags;
mod fuzz;
mod ledger;
mod limits;
mod outputs;
mod patches;
mod policy;
mod reading;
mod restart;
mod window;
