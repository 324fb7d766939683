//! Replication to an S3 server of another maker, one way.

use super::route::{Delivery, Failure, Lane, Route};
use crate::engine::ObjectKey;
use crate::engine::replica::{Comparison, Debt};

/// Pays one key's debts, which come oldest version first, and answers each. No two calls have the same key at once.
///
/// A debt only names a version: `Engine::subject` has what that is now, `Link::rule_for` its rule (if it still has
/// one), and `Engine::survey` all of a key. A debt can be delivered twice. With `Cause::Surveyed` or `Cause::Repaired`
/// the copy row may be stale, since the target may have come back empty. The engine deletes a version's copy row when
/// it destroys the version without a debt; with a `Cause::Deleted` debt that is done here.
pub async fn deliver(_route: &Route, _key: &ObjectKey, debts: &[Debt], _lane: Lane) -> Vec<Delivery> {
    vec![Delivery::Failed(Failure::Lasting("not implemented".into())); debts.len()]
}

/// Whether the target has lost what it was sent, which starts a walk through the bucket. It is asked about once a
/// second and before any delivery after an outage, once the bucket is known to exist with versioning. It must say so
/// until the walk has begun, which `forget_copies` announces.
pub async fn has_lost_copies(_route: &Route) -> Result<bool, Failure> {
    Ok(false)
}

/// Called once the walk that `has_lost_copies` has asked for is stored.
pub async fn forget_copies(_route: &Route) -> Result<(), Failure> {
    Ok(())
}

/// How the target stands to each of a key's versions or deletions, as `Engine::survey` gives them.
pub async fn compare(_route: &Route, _key: &ObjectKey, _debts: &[Debt]) -> Result<Vec<Comparison>, Failure> {
    Err(Failure::Lasting("not implemented".into()))
}

/// The keys and ids of one page of the target's versions that are no copy of one here, and where to go on.
pub async fn only_there(_route: &Route, _after: &str) -> Result<(Vec<(String, String)>, Option<String>), Failure> {
    Err(Failure::Lasting("not implemented".into()))
}
