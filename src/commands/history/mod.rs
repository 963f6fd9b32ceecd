//! `history` and `rollback`: a source's stored versions, read with the user's own rights.

mod list;
mod rollback;
mod versions;

pub(super) use self::list::run as list;
pub(super) use self::rollback::run as rollback;
