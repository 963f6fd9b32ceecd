//! Which pod a restart evicts next.

use reloader::engine::restart::{Step, next_step};
use reloader::model::pod::Pod;
use reloader::model::record::Restart;
use reloader::model::{Family, Time};
use serde_json::json;

use crate::fixtures::{object, read};

/// Each word is a pod: old or new; then ready, just ready, unready, leaving or stuck.
fn step(pods: &str, now: i64) -> String {
    let pod = |(number, word): (usize, &str)| Pod {
        name: number.to_string().into(),
        uid: "u".into(),
        created: Time(if word.starts_with('o') { 0 } else { 100_000 }),
        ready_since: [('r', 0), ('j', now)]
            .into_iter()
            .find(|(state, _)| word.ends_with(*state))
            .map(|(_, at)| Time(at)),
        leaves_at: [('l', now), ('s', now - 60_000)]
            .into_iter()
            .find(|(state, _)| word.ends_with(*state))
            .map(|(_, at)| Time(at)),
    };
    let pods: Vec<Pod> = pods.split_whitespace().enumerate().map(pod).collect();
    let mut object = object(json!({}));
    object["spec"]["minReadySeconds"] = 5.into();
    match next_step(&read(Family::StatefulSet, &object), Restart { cutoff: Time(100_000), pods: 0 }, &pods, Time(now)) {
        Step::Evict(pod) => format!("evict {}", pod.name),
        other => format!("{other:?}"),
    }
}

#[test]
fn one_pod_at_a_time_and_unready_ones_first() {
    for (pods, expected) in [
        ("or or", "evict 1"),
        ("ou or", "evict 0"),
        ("ou nu", "evict 0"),
        ("or", "Wait"),
        ("or nu", "Wait"),
        ("or nj", "Wait"),
        ("or nr", "evict 0"),
        ("or nr ol", "Wait"),
        ("or nr os", "evict 0"),
        ("nr nu", "Done { whole: false }"),
        ("nr nr ol", "Done { whole: true }"),
    ] {
        assert_eq!(step(pods, 200_000), expected, "{pods}");
    }
    assert_eq!(step("or or", 99_000), "Wait", "a pod made before the cutoff would count as stale");
}
