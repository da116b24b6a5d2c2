//! What a write does when its object has changed since it was seen.

use crate::cluster::{ApiError, ApiErrorKind, Guard};
use crate::object::Object;

/// After this many conflicts an object counts as ever changing, and only its UID guards the write.
pub(super) const CONFLICTS_TOLERATED: usize = 3;

pub(super) fn guard_for(live: &Object, conflicts: usize) -> Guard<'_> {
    if conflicts < CONFLICTS_TOLERATED { Guard::Unchanged(live) } else { Guard::Same(live) }
}

/// Whether the write failed because the object is no longer as it was seen. Another UID shows as an invalid change.
pub(super) fn is_stale(error: &ApiError) -> bool {
    matches!(error.kind, ApiErrorKind::Conflict | ApiErrorKind::NotFound)
        || (error.is(ApiErrorKind::Invalid) && error.message.contains("metadata.uid"))
}
