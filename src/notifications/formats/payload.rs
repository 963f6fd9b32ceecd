//! `identifierPathOnPayload`: the part of GJSON's path syntax that picks strings out of a JSON value.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::notifications::event::is_identifier;
use crate::notifications::queue::CAPACITY;

const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct PayloadPath(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    /// An object's key, or if it is a number, also a list's index.
    Key(String),
    Every,
}

impl PayloadPath {
    pub const DEFAULT: &str = "0.data.ObjectName";

    pub fn parse(text: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        let mut chars = text.chars().peekable();
        loop {
            let every = chars.next_if_eq(&'#').is_some();
            let mut key = String::new();
            while let Some(c) = chars.next_if(|c| *c != '.') {
                let special = matches!(c, '*' | '?' | '|') || (key.is_empty() && matches!(c, '@' | '!' | '[' | '{'));
                if every || special {
                    return Err(format!("{text:?} uses GJSON syntax other than keys, indexes, # and \\"));
                }
                key.push(if c == '\\' { chars.next().ok_or(format!("{text:?} ends in a backslash"))? } else { c });
            }
            if !every && key.is_empty() {
                return Err(format!("{text:?} has an empty step"));
            }
            steps.push(if every { Step::Every } else { Step::Key(key) });
            if steps.len() > MAX_STEPS {
                return Err(format!("a path has at most {MAX_STEPS} steps"));
            }
            if chars.next().is_none() {
                return Ok(Self(steps));
            }
        }
    }

    /// The distinct identifiers at this path, in order. It stops at one more than a queue can take.
    /// An error is fit to send back.
    pub fn identifiers(&self, json: &[u8]) -> Result<Vec<String>, &'static str> {
        let mut values: Vec<&RawValue> = vec![serde_json::from_slice(json).map_err(|_| "the body is not JSON")?];
        for step in &self.0 {
            values = values.into_iter().flat_map(|value| step.take(value.get())).collect();
        }
        let mut seen = std::collections::HashSet::new();
        let strings = values.iter().filter(|value| value.get().starts_with('"'));
        let found: Vec<String> = strings
            .filter_map(|value| serde_json::from_str::<String>(value.get()).ok())
            .filter(|text| is_identifier(text) && seen.insert(text.clone()))
            .take(CAPACITY + 1)
            .collect();
        if found.is_empty() {
            return Err("identifierPathOnPayload leads to no string of 1 to 2048 bytes without control characters");
        }
        Ok(found)
    }
}

impl Step {
    fn take<'a>(&self, json: &'a str) -> Vec<&'a RawValue> {
        let list = || serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
        let one = match (self, json.as_bytes().first()) {
            (Self::Every, Some(b'[')) => return list(),
            (Self::Key(key), Some(b'[')) => key.parse().ok().and_then(|index: usize| list().get(index).copied()),
            (Self::Key(key), Some(b'{')) => {
                serde_json::from_str::<BTreeMap<String, &RawValue>>(json).ok().and_then(|mut map| map.remove(key))
            }
            _ => None,
        };
        one.into_iter().collect()
    }
}
