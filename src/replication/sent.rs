//! Counts the versions that this process has sent, or found at the target, for `mc replicate status`.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::route::Route;
use crate::engine::ObjectKey;
use crate::engine::replica::records::Cause;
use crate::engine::replica::{Debt, LinkId};
use crate::remotes::arn;

/// Versions, and their bytes.
#[derive(Default)]
pub struct Sent(Mutex<BTreeMap<LinkId, (u64, u64)>>);

impl Sent {
    pub fn of(&self, link: LinkId) -> (u64, u64) {
        self.0.lock().get(&link).copied().unwrap_or_default()
    }

    /// The size takes a read, so only the targets that `mc` has added pay for it.
    pub(super) async fn add(&self, route: &Route, key: &ObjectKey, debt: &Debt) {
        if debt.cause != Cause::Changed
            && arn::is_from_mc(&route.link.target)
            && let Ok(object) = route.engine().look_at_object(&route.bucket, key, Some(debt.id)).await
        {
            let mut links = self.0.lock();
            let (versions, bytes) = links.entry(route.link.id).or_default();
            (*versions, *bytes) = (*versions + 1, *bytes + object.version().summary.size);
        }
    }
}
