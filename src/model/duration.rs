//! Durations as users write them.

use std::time::Duration;

/// Reads a Go duration (`1h30m`, `1.5h`), or else one of humantime's (`1d`, `5 min`).
pub fn parse(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let read = match text.parse::<kube::core::Duration>() {
        // The Go reader takes a lone sign, or nothing at all, for zero.
        Ok(go) => (!go.is_negative() && text.contains(|c: char| c.is_ascii_digit())).then(|| go.into()),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    read.ok_or_else(|| "expected a duration such as 30s, 5m or 1h30m".into())
}
