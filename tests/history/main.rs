//! History and rollback in a simulation. `HISTORY_SEEDS=5000` runs more schedules, and a failure names its seed.

mod app;
mod schedules;
mod server;
mod stories;
mod world;
