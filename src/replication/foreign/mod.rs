//! Replication to an S3 server of another maker, one way.
//!
//! Such a target numbers and orders versions by itself. So a key's versions go one at a time, oldest first; the id that
//! each gets is stored; and when one has to go after a newer one, the newer ones go again.

mod attributes;
mod comparing;
mod courier;
mod place;
mod records;
mod removing;
mod sending;
mod upload;
mod witness;

use std::collections::BTreeMap;

pub use self::comparing::{compare, only_there};
use self::courier::{Courier, Step};
pub use self::witness::{forget_copies, has_lost_copies};
use super::route::{Delivery, Failure, Lane, Route};
use crate::engine::replica::Debt;
use crate::engine::{ObjectKey, Stamp};

/// Pays one key's debts, which come oldest version first, and answers each. No two calls have the same key at once.
/// A debt can be delivered twice.
pub async fn deliver(route: &Route, key: &ObjectKey, debts: &[Debt], lane: Lane) -> Vec<Delivery> {
    let (courier, mut deliveries) = (Courier { route, key }, vec![Delivery::Waits; debts.len()]);
    let Some(first) = debts.first() else { return deliveries };
    let newer = match courier.ledger().twins_from(first.stamp).await {
        Ok(newer) => newer,
        Err(error) => return vec![Delivery::Failed(error.into()); debts.len()],
    };
    // Twins that are owed nothing are visited too, since they may have to go again.
    let mut stamps: BTreeMap<Stamp, bool> = newer.iter().map(|twin| (twin.stamp, twin.is_displaced)).collect();
    stamps.extend(debts.iter().map(|debt| (debt.stamp, true)));
    let (mut has_sent, mut done) = (false, 0);
    for (stamp, is_due) in stamps {
        if !is_due && !has_sent {
            continue;
        }
        let end = debts.partition_point(|debt| debt.stamp <= stamp);
        let own = std::mem::replace(&mut done, end)..end;
        // A twin with no debt of its own keeps the debt before it open, which brings the next delivery back to it.
        let concerned = own.start.min(end - 1)..end;
        match courier.settle(stamp, &debts[own.clone()], lane).await {
            Ok(Step::Large) => {
                deliveries[concerned.start..].fill(Delivery::Large);
                break;
            }
            Ok(step) => {
                has_sent |= step == Step::Placed;
                deliveries[own].fill(Delivery::Paid);
            }
            Err(failure) => {
                let is_set_aside = debts[concerned.clone()].iter().any(|debt| debt.failure.is_some());
                let holds_up = matches!(failure, Failure::Passing(_)) && !is_set_aside;
                deliveries[concerned].fill(Delivery::Failed(failure));
                if holds_up {
                    break;
                }
            }
        }
    }
    deliveries
}
