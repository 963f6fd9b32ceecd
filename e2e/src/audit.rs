//! The API server's audit log, which shows what a service account asked for.

use std::path::Path;

use serde_json::{Value, json};

use crate::objects::Object;
use crate::process::read_text;

/// One request for a resource. Discovery and health checks are left out.
#[derive(Clone, Debug)]
pub struct Call {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// The plural, with its subresource if any: `deployments`, `pods/eviction`.
    pub resource: String,
    /// Empty for a cluster-wide call.
    pub namespace: String,
    /// Empty for a collection.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The HTTP status of the reply.
    pub status: u64,
    /// The client's `User-Agent`.
    pub user_agent: String,
}

impl Call {
    /// Whether it is a `get` or a `list`.
    pub fn is_read(&self) -> bool {
        matches!(self.verb.as_str(), "get" | "list")
    }

    /// Whether it tried to change something.
    pub fn is_write(&self) -> bool {
        !self.is_read() && self.verb != "watch"
    }
}

pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    })
}

pub(crate) fn calls(log: &Path, account_namespace: &str) -> Vec<Call> {
    let user = format!("\"system:serviceaccount:{account_namespace}:");
    let text = read_text(log);
    // The last line may be half written.
    let entries = text.lines().filter(|line| line.contains(&user)).filter_map(|line| serde_json::from_str(line).ok());
    entries.filter_map(|entry| call(&entry)).collect()
}

fn call(entry: &Value) -> Option<Call> {
    let (verb, object) = (entry.text("/verb"), entry.get("objectRef")?);
    // A watch is logged twice, and counts from when it opens.
    let stage = if verb == "watch" { "ResponseStarted" } else { "ResponseComplete" };
    (entry["stage"] == stage).then(|| Call {
        verb: verb.into(),
        resource: format!("{}/{}", object.text("/resource"), object.text("/subresource")).trim_end_matches('/').into(),
        namespace: object.text("/namespace").into(),
        name: object.text("/name").into(),
        uri: entry.text("/requestURI").into(),
        status: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
        user_agent: entry.text("/userAgent").into(),
    })
}
