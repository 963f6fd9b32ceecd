//! The subcommands against a cluster, and the controller beside the tools that also write workloads.

mod crossplane;
mod gitops;
mod questions;
mod status;

use e2e::Sandbox;
use e2e::objects::*;

/// The JSON answer to a command line, whose words are separated by spaces, in the sandbox's namespace.
#[track_caller]
fn ask(s: &Sandbox, line: &str) -> Value {
    let words: Vec<&str> = line.split(' ').chain(["-n", &s.ns, "-o", "json"]).collect();
    serde_json::from_str(&s.cli(&words).success()).unwrap()
}

/// One field of each entry of a list.
fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    items(list).iter().map(|entry| entry[field].as_str().unwrap()).collect()
}
