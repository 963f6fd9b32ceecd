//! A seeded simulator over the real engine.
//!
//! A failure prints its seed. `SEED=n` replays that schedule step by step, and `SCHEDULES=n` runs more of them.

mod cluster;
mod schedules;
mod server;
mod stories;
mod users;
mod world;

use std::sync::LazyLock;

static REPLAYING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SEED").is_some());
