//! `status`: what is owed, since when, and what it waits for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::answer::Answer;
use super::text::{BAD, BOLD, PLAIN, Page, WARN, age, cell, count};
use crate::model::Time;
use crate::model::json::text;
use crate::model::record::{Record, Wait};

/// One reload that has not happened yet.
pub struct Pending {
    kind: String,
    namespace: String,
    name: String,
    sources: Vec<Value>,
    since: Option<Time>,
    reason: &'static str,
    message: String,
    until: Option<Time>,
}

/// What is known of the controller's state.
#[derive(Default)]
pub struct Report {
    /// Every record of the ledgers.
    pub records: Vec<Record>,
    /// When each ledger, as `namespace/install`, was last written.
    pub ledgers: BTreeMap<(String, String), Time>,
    /// The controller's events, if they have to stand in for the ledger.
    pub events: Option<Vec<Value>>,
}

fn kind(record: &Record) -> &str {
    record.kind.rsplit('/').next().unwrap_or_default()
}

fn of_record(record: &Record) -> Option<Pending> {
    // A debounce is not stored, so a reload that is owed without a reason waits for one.
    let unnamed = record.restart.map(|_| Wait::Restarting).or(record.is_owed().then_some(Wait::Debounce));
    let reason = record.waiting.map(|waiting| waiting.reason).or(unnamed)?;
    Some(Pending {
        kind: kind(record).into(),
        namespace: (*record.namespace).into(),
        name: (*record.name).into(),
        sources: record.owed().map(|source| json!({"kind": source.kind.name(), "name": source.name})).collect(),
        since: record.waiting.map(|waiting| waiting.since),
        reason: reason.label(),
        message: reason.about().into(),
        until: record.waiting.and_then(|waiting| waiting.until),
    })
}

/// The workloads whose newest event says that a reload waits.
fn of_events(events: &[Value]) -> Vec<Pending> {
    let mut newest: BTreeMap<[&str; 3], (_, &Value, _)> = BTreeMap::new();
    for event in events {
        let reason = match text(&event["reason"]) {
            "ReloadWaiting" => Some("waiting"),
            "ReloadThrottled" => Some(Wait::Throttled.label()),
            "ReloadHalted" => Some(Wait::Halted.label()),
            "ReloadFail" => Some(Wait::Retry.label()),
            "Reloaded" | "Resumed" => None,
            _ => continue,
        };
        // Timestamps are whole seconds, so the order of the writes breaks a tie.
        let version = text(&event["metadata"]["resourceVersion"]).parse::<u64>().ok();
        let entry = ((Time::parse(text(&event["lastTimestamp"])), version), event, reason);
        let key = ["namespace", "kind", "name"].map(|field| text(&event["involvedObject"][field]));
        newest.entry(key).and_modify(|kept| *kept = if entry.0 > kept.0 { entry } else { *kept }).or_insert(entry);
    }
    let pending = newest.into_iter().filter_map(|([namespace, kind, name], (_, event, reason))| {
        Some(Pending {
            kind: kind.into(),
            namespace: namespace.into(),
            name: name.into(),
            sources: Vec::new(),
            since: Time::parse(text(&event["firstTimestamp"])),
            reason: reason?,
            message: text(&event["message"]).into(),
            until: None,
        })
    });
    pending.collect()
}

/// `namespace` narrows it to the workloads of one.
pub fn answer(report: &Report, namespace: Option<&str>, now: Time) -> Answer {
    let is_shown = |at: &str| namespace.is_none_or(|namespace| namespace == at);
    let records: Vec<&Record> = report.records.iter().filter(|record| is_shown(&record.namespace)).collect();
    let mut pending = report.events.as_deref().map_or_else(Vec::new, of_events);
    pending.extend(records.iter().filter_map(|record| of_record(record)));
    // The oldest first.
    let order = |it: &Pending| (it.since.unwrap_or(now), format!("{}/{}/{}", it.namespace, it.kind, it.name));
    let pending: BTreeMap<_, _> =
        pending.iter().filter(|it| is_shown(&it.namespace)).map(|it| (order(it), it)).collect();

    let (mut rows, mut entries) = (Vec::new(), Vec::new());
    for it in pending.values() {
        let sources: Vec<String> =
            it.sources.iter().map(|source| format!("{}/{}", text(&source["kind"]), text(&source["name"]))).collect();
        let until = it.until.map(|until| format!(", until {until}")).unwrap_or_default();
        let is_stuck = [Wait::Halted, Wait::Retry].map(Wait::label).contains(&it.reason);
        rows.push(vec![
            cell(&it.namespace),
            cell(&it.kind),
            cell(&it.name),
            cell(&it.since.map_or("-".into(), |since| age(now - since))),
            (if is_stuck { BAD } else { WARN }, it.reason.into()),
            cell(&if sources.is_empty() { "-".into() } else { sources.join(",") }),
            cell(&format!("{}{until}", it.message)),
        ]);
        entries.push(json!({
            "kind": it.kind,
            "namespace": it.namespace,
            "name": it.name,
            "sources": it.sources,
            "since": it.since.map(|since| since.to_string()),
            "reason": it.reason,
            "message": it.message,
            "until": it.until.map(|until| until.to_string()),
        }));
    }

    let mut page = Page::default();
    page.table(&["NAMESPACE", "KIND", "NAME", "AGE", "REASON", "SOURCES", "WAITS FOR"], rows);
    page.gap();
    let scope = namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    if report.events.is_some() || !report.ledgers.is_empty() {
        page.line(BOLD, &format!("{} pending{scope}.", count(entries.len(), "reload")));
    }
    let (mut rolling, mut failed) = (Vec::new(), Vec::new());
    for record in records {
        let json = json!({"kind": kind(record), "namespace": record.namespace, "name": record.name});
        let title = format!("{} {}/{}", kind(record), record.namespace, record.name);
        if !record.failed_on.is_empty() {
            let sources: Vec<String> = record.failed_on.iter().map(|data| data.source.to_string()).collect();
            page.labelled(BAD, "failed", &format!("{title}, on the data of {}", sources.join(", ")));
            failed.push(json);
        } else if record.rolling.as_ref().is_some_and(|rolling| rolling.since.is_some()) {
            page.labelled(PLAIN, "rolling", &format!("{title} holds a slot of the budget"));
            rolling.push(json);
        }
    }
    let mut ledgers = Vec::new();
    for ((namespace, install), written) in &report.ledgers {
        page.line(
            PLAIN,
            &format!("From the ledger of {namespace}/{install}, last written {} ago.", age(now - *written)),
        );
        ledgers.push(json!({"namespace": namespace, "install": install, "writtenAt": written.to_string()}));
    }
    let from = if report.events.is_some() { "events" } else { "ledger" };
    let json = json!({"pending": entries, "rolling": rolling, "failed": failed, "from": from, "ledgers": ledgers});
    Answer { json, page, failed: false }
}
