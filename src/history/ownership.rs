//! Keeps a rollback from making the owner's next server-side apply fail.
//!
//! The API server gives each key that a write changes to the writer, and no single write can decline that.

use serde_json::Value;

use crate::model::json::{items, text};

/// The `managedFields` to put back after a write, if anyone applies the source on the server.
///
/// They are those from before it, but the latest writer of the data gets the time of ours, which `audit` reads.
pub(super) fn handed_back(before: &Value, after: &Value) -> Option<Vec<Value>> {
    let mut entries = items(before).to_vec();
    if !entries.iter().any(|entry| entry["operation"] == "Apply" && owns_data(entry)) {
        return None;
    }
    let written = items(after).iter().map(|entry| text(&entry["time"])).max()?;
    let latest = entries.iter_mut().filter(|entry| owns_data(entry)).max_by_key(|it| text(&it["time"]).to_owned())?;
    latest["time"] = written.into();
    Some(entries)
}

fn owns_data(entry: &Value) -> bool {
    ["f:data", "f:binaryData", "f:stringData"].iter().any(|field| entry["fieldsV1"][field].is_object())
}
