//! The parsers of everything that arrives from outside. They are pure, and accept any bytes without a panic.
//!
//! They read into narrow structs and skip the rest, so that a large message costs no more memory than its own size.

pub mod aws;
pub mod azure;
pub mod google;
pub mod lines;
pub mod payload;
pub mod vault;

use jiff::Timestamp;

/// An RFC 3339 time, if the field holds one.
fn time(field: &Option<String>) -> Option<Timestamp> {
    field.as_ref()?.parse().ok()
}
