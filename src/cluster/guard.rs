//! The right to write, which the election grants and every write checks.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::time::Instant;

/// It expires by itself, so a leader that was frozen finds it gone before its first write.
#[derive(Clone, Default)]
pub(crate) struct LeaseGuard(Arc<Mutex<Option<Instant>>>);

impl LeaseGuard {
    /// When it expires. `None` if it is not held.
    pub(super) fn expiry(&self) -> Option<Instant> {
        let expiry = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        expiry.filter(|expiry| Instant::now() < *expiry)
    }

    pub(super) fn set_expiry(&self, expiry: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = expiry;
    }

    pub fn is_held(&self) -> bool {
        self.expiry().is_some()
    }
}
