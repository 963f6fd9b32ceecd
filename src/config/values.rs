//! The kinds of value that flags take.

use std::fmt;
use std::str::FromStr;

use tracing::level_filters::LevelFilter;

use crate::model::annotation;
use crate::model::scope::{is_qualified_name, is_subdomain, unquote};

/// Charts render an unset value as an empty one, which is false.
pub(super) fn boolean(text: &str) -> Result<bool, &'static str> {
    let text = unquote(text);
    annotation::boolean(text).or(text.is_empty().then_some(false)).ok_or("expected true or false")
}

pub(super) fn annotation_name(text: &str) -> Result<String, &'static str> {
    let name = unquote(text);
    is_qualified_name(name).then(|| name.into()).ok_or("expected an annotation key such as example.com/reload")
}

pub(super) fn object_name(text: &str) -> Result<String, &'static str> {
    // Room is left for the suffix of a ledger's shard.
    let fits = is_subdomain(text) && text.len() <= 240;
    fits.then(|| text.into()).ok_or("expected a name of lower-case letters, digits, dashes and dots")
}

/// The entries of a flag that takes commas and repeats.
pub(super) fn list(values: &[String]) -> impl Iterator<Item = &str> {
    values.iter().flat_map(|value| value.split(',')).map(unquote).filter(|entry| !entry.is_empty())
}

/// True, false, or left to detection.
#[derive(Clone, Copy)]
pub(super) struct Tristate(pub Option<bool>);

impl FromStr for Tristate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match unquote(text).to_ascii_lowercase().as_str() {
            "" | "auto" => Ok(Self(None)),
            other => boolean(other).map(|on| Self(Some(on))).map_err(|_| "expected true, false or auto"),
        }
    }
}

/// Where to listen: `host:port`, `[v6]:port`, or `:port` for every interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// Empty for every interface.
    pub host: String,
    /// The port.
    pub port: u16,
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let (host, port) = unquote(text).rsplit_once(':')?;
            Some(Self { host: host.trim_matches(['[', ']']).into(), port: port.parse().ok()? })
        };
        read().ok_or("expected :PORT or HOST:PORT")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// `--log-format`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    /// One line of text for each message.
    Text,
    /// One JSON object for each message.
    Json,
}

impl FromStr for LogFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match unquote(text).to_ascii_lowercase().as_str() {
            "" | "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err("expected text or json"),
        }
    }
}

/// `--log-level`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLevel(pub LevelFilter);

impl FromStr for LogLevel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(match unquote(text).to_ascii_lowercase().as_str() {
            "trace" => LevelFilter::TRACE,
            "debug" => LevelFilter::DEBUG,
            "info" | "" => LevelFilter::INFO,
            "warning" | "warn" => LevelFilter::WARN,
            "error" => LevelFilter::ERROR,
            // Why the process ends is printed at every level.
            "fatal" | "panic" => LevelFilter::OFF,
            _ => return Err("expected trace, debug, info, warning, error, fatal or panic"),
        }))
    }
}
