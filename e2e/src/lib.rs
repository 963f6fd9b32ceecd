//! Runs the real `reloader` binary against a real control plane on loopback, without root or Docker.
//!
//! Everything blocks, objects are [`serde_json::Value`]s, and whatever goes wrong panics with its reason, which is
//! what a test wants. Most tests need only a [`Sandbox`]:
//!
//! ```no_run
//! use e2e::objects::*;
//! use e2e::Sandbox;
//!
//! let s = Sandbox::new(); // a namespace of its own in the test binary's shared cluster
//! s.add([configmap("settings"), deployment("web").auto().using(env_from(CONFIGMAP, "settings"))]);
//! let controller = s.start(&["--debounce=200ms"]);
//! s.change(CONFIGMAP, "settings");
//! s.expect(&[("web", 1)]); // exactly one rollout
//! s.fresh("web"); // and every pod has read the new value
//! assert!(controller.log().contains("settings"));
//! ```
//!
//! | Need | Use |
//! |---|---|
//! | Any API call | [`Api`], as [`Sandbox::api`] |
//! | A cluster to disturb, or one with no controllers | [`Cluster::start`], [`Cluster::bare`], [`Sandbox::on`] |
//! | Other rights for the controller | [`Sandbox::with_rules`], [`Cluster::login`], [`Launch::kubeconfig`] |
//! | What the controller asked of the API server | [`Sandbox::calls`] |
//! | A subcommand, kubectl, or another program | [`Sandbox::cli`], [`Cluster::kubectl`], [`tool`], [`run`] |
//! | A server of your own | [`Process`], [`free_port`], [`ScratchDir`], [`Listener`] |
//! | To delay, refuse or lose the controller's requests | [`Proxy`] |
//! | To cut or silence its connections, or a forward proxy | [`Relay`] |
//! | To wait | [`until`], [`until_within`] |

#![warn(missing_docs)]

mod api;
mod audit;
mod cluster;
mod controller;
mod history;
pub mod http;
mod kubelet;
mod listener;
pub mod objects;
mod port;
mod process;
mod proxy;
mod relay;
pub mod releases;
mod sandbox;
mod tools;
mod wait;

pub use api::{Api, ApiError};
pub use audit::Call;
pub use cluster::Cluster;
pub use controller::{Controller, Launch, reloader_bin};
pub use history::History;
pub use kubelet::{CRASH, Kubelet, LAST_WORDS, UNREADY, is_ready};
pub use listener::Listener;
pub use port::free_port;
pub use process::{Output, Process, ScratchDir, run, run_with_input};
pub use proxy::Proxy;
pub use relay::{Handshake, Relay};
pub use sandbox::Sandbox;
pub use tools::{kubectl_bin, target_dir, tool, workspace_dir};
pub use wait::{Outcome, until, until_within};
