//! A seeded simulator over the real engine.
//!
//! `cluster` is the model, `world` runs engines against it, `server` answers their calls, and `checks` watches all
//! that they do and say. `schedules` are random, and `stories` are scripted.
//!
//! A failure prints its seed. `SEED=n` replays that schedule step by step, and `SCHEDULES=n` runs more of them.

mod checks;
mod cluster;
mod queries;
mod schedules;
mod server;
mod stories;
mod users;
mod world;

use std::sync::LazyLock;

static REPLAYING: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SEED").is_some());
