//! The one place that reads the wall clock.

use crate::model::Time;

/// The time now.
pub fn now() -> Time {
    chrono::Utc::now().into()
}
