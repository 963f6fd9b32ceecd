//! The parsers of everything that arrives from outside. They are pure, and accept any bytes without a panic.
//!
//! They read into narrow structs and skip the rest, so that a large message costs no more memory than its own size.

pub mod aws;
pub mod azure;
pub mod google;
pub mod lines;
pub mod payload;
pub mod vault;

mod json;
