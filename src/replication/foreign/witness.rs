//! Notices a target that has come back empty, by asking it for a few of the twins that it has had longest.

use super::courier::Courier;
use super::records::{Loss, twin_in};
use crate::engine::{Error, Time};
use crate::meta::{Batch, Read, Scan};
use crate::replication::route::{Failure, Route};

/// The witnesses are chosen among this many rows, which are read once a second.
const ROWS: usize = 64;
/// Most of them must be missing, so that one version which somebody has removed there does not start a walk.
const WITNESSES: usize = 5;

/// Whether the target has lost what it was sent. It says so until `forget_copies`.
pub async fn has_lost_copies(route: &Route) -> Result<bool, Failure> {
    let (link, prefix) = (route.link.id, route.link.id.copy_rows());
    let reads = [Read::Get(prefix.clone()), Read::Scan(Scan::prefix(prefix, ROWS))];
    let [loss, rows] = route.meta().read_each(reads).await?;
    let Loss(noticed) = loss.first().map_or(Ok(Loss(Time(i64::MIN))), |row| row.record())?;
    let mut twins: Vec<_> = rows.iter().filter_map(|row| twin_in(link, row)).collect();
    twins.retain(|twin| twin.seen > noticed && twin.id.is_some() && !twin.is_displaced);
    twins.sort_by_key(|twin| (twin.is_marker, twin.seen));
    twins.truncate(WITNESSES);
    let mut missing = 0;
    for twin in &twins {
        match (Courier { route, key: &twin.key }).has(twin).await {
            Ok(false) => missing += 1,
            Ok(true) if missing == 0 => return Ok(false),
            // A key that may only write can still replicate.
            Ok(true) | Err(Failure::Lasting(_)) => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(missing * 2 > twins.len())
}

/// Called once the walk that `has_lost_copies` has asked for is stored. The rows stay for the walk to check, since
/// those that still hold are the only way to the target's versions.
pub async fn forget_copies(route: &Route) -> Result<(), Failure> {
    let mut batch = Batch::freeing_space();
    batch.put(route.link.id.copy_rows(), &Loss(route.engine().now()));
    Ok(route.engine().commit(batch).await?.then_some(()).ok_or(Error::Contended)?)
}
