//! Vault's audit log, in which successful writes to a KV engine are a few entries among all the rest.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::time;
use crate::notifications::event::{Event, Reading};

/// Version 2's paths that change no data. Version 1 answers a write just as these do, so its keys cannot start so.
const HOUSEKEEPING: [&str; 3] = ["delete/", "destroy/", "metadata/"];

#[derive(Deserialize)]
struct Entry<'a> {
    r#type: String,
    time: Option<String>,
    error: Option<String>,
    request: Option<Request>,
    #[serde(borrow)]
    response: Option<Response<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    id: Option<String>,
    operation: String,
    mount_type: String,
    mount_point: String,
    path: String,
}

#[derive(Deserialize)]
struct Response<'a> {
    #[serde(borrow)]
    data: Option<Data<'a>>,
}

/// In the answer to a read these are a user's own keys, and may hold anything.
#[derive(Default, Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    version: Option<&'a RawValue>,
    #[serde(borrow)]
    http_status_code: Option<&'a RawValue>,
}

pub fn read(line: &[u8]) -> Reading {
    let Ok(entry) = serde_json::from_slice::<Entry>(line) else { return Reading::Malformed };
    let request = entry.request.unwrap_or_default();
    let data = entry.response.and_then(|response| response.data).unwrap_or_default();
    // A patch of a missing key has no `error`: only this code tells.
    let refused = data.http_status_code.is_some_and(|code| !code.get().starts_with('2'));
    if entry.r#type != "response"
        || !matches!(request.mount_type.as_str(), "kv" | "generic")
        || !matches!(request.operation.as_str(), "create" | "update" | "patch")
        || entry.error.is_some_and(|error| !error.is_empty())
        || refused
    {
        return Reading::Irrelevant;
    }

    let mount = &request.mount_point;
    let Some(path) = request.path.strip_prefix(mount) else { return Reading::Malformed };
    let versioned = data.version.is_some_and(|version| version.get().starts_with(|c: char| c.is_ascii_digit()));
    if !versioned && (path == "config" || HOUSEKEEPING.iter().any(|prefix| path.starts_with(prefix))) {
        return Reading::Irrelevant;
    }
    let key = path.strip_prefix(if versioned { "data/" } else { "undelete/" }).unwrap_or(path);
    let event = Event::new("HashicorpVault", key).map(|event| {
        let event = event.with_alias(&format!("{mount}{key}")).with_alias(&format!("{mount}data/{key}"));
        event.with_id(request.id.as_deref()).with_time(time(&entry.time))
    });
    event.into()
}
