//! Compares a bucket with its target, a page at a time, and books debts for what the target lacks.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::limits::FOREIGN_CALLS;
use super::probe::{Probe, probe};
use super::route::{Failure, Route};
use super::{Replicator, foreign, peer};
use crate::engine::replica::records::Witness;
use crate::engine::replica::{Cause, Comparison, Debt, Link};
use crate::engine::{Bucket, ObjectKey};
use crate::meta::Batch;

/// Whose versions a page goes through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Here { repairs: bool },
    There,
}

pub struct Difference {
    pub key: String,
    pub version: String,
    pub what: &'static str,
}

#[derive(Default)]
pub struct Page {
    pub compared: usize,
    /// Versions that are on their way, and so were not compared.
    pub pending: usize,
    pub differences: Vec<Difference>,
    pub next: Option<String>,
}

impl Replicator {
    pub async fn verify(self: &Arc<Self>, bucket: Bucket, link: Link, side: Side, after: &str) -> Result<Page, String> {
        let page = async {
            self.parts.remotes.refresh().await?;
            let route = Route::new(self, bucket, link)?;
            let is_foreign = match probe(&route, false).await {
                Probe::Ready { witness, .. } => witness == Witness::Foreign,
                Probe::NoBucket(failure) | Probe::Unfit(failure) => return Err(failure),
            };
            let (found, next) = match side {
                Side::Here { repairs } => return verify_own(&route, is_foreign, repairs, after).await,
                Side::There if is_foreign => foreign::only_there(&route, after).await?,
                Side::There => peer::only_there(&route, after).await?,
            };
            let differences = found.into_iter().map(|(key, version)| Difference { key, version, what: "only there" });
            Ok(Page { differences: differences.collect(), next, ..Page::default() })
        };
        page.await.map_err(|failure: Failure| failure.to_string())
    }
}

async fn verify_own(route: &Route, is_foreign: bool, repairs: bool, after: &str) -> Result<Page, Failure> {
    let (engine, link) = (route.engine(), route.link.id);
    let mut surveyed = engine.survey(&route.bucket, &route.link, after).await?;
    let mut page = Page { next: surveyed.last().map(|(key, _)| key.as_str().to_owned()), ..Page::default() };
    let keys: Vec<ObjectKey> = surveyed.iter().map(|(key, _)| key.clone()).collect();
    let owed = engine.debts_of(link, &keys).await?;
    for ((key, debts), owed) in surveyed.iter_mut().zip(owed) {
        debts.retain_mut(|debt| {
            debt.cause = if debt.cause == Cause::Deleted { Cause::Deleted } else { Cause::Repaired };
            let Some(owed) = owed.iter().find(|owed| owed.debt.stamp == debt.stamp) else { return true };
            let difference = Difference { key: key.as_str().into(), version: debt.id.to_string(), what: "set aside" };
            page.differences.extend(owed.debt.failure.as_ref().map(|_| difference));
            page.pending += usize::from(owed.debt.failure.is_none());
            false
        });
    }

    let items: Vec<(&ObjectKey, &Debt)> =
        surveyed.iter().flat_map(|(key, debts)| debts.iter().map(move |debt| (key, debt))).collect();
    let comparisons = if is_foreign {
        let calls: Vec<_> = surveyed
            .iter()
            .filter(|(_, debts)| !debts.is_empty())
            .map(|(key, debts)| foreign::compare(route, key, debts))
            .collect();
        stream::iter(calls).buffered(FOREIGN_CALLS).try_concat().await?
    } else {
        peer::compare(route, &items).await?
    };
    let (mut batch, mut repaired) = (Batch::default(), Vec::new());
    page.compared = items.len();
    for ((key, debt), comparison) in items.into_iter().zip(comparisons) {
        let what = match comparison {
            Comparison::Level => continue,
            Comparison::Missing => "missing",
            Comparison::Behind if debt.cause == Cause::Deleted => "not deleted",
            Comparison::Behind => "different",
        };
        page.differences.push(Difference { key: key.as_str().into(), version: debt.id.to_string(), what });
        if repairs {
            engine.owe(link, key, debt, &mut batch);
            // The shipper may run at another gateway.
            if route.meta().is_shared() {
                engine.log_debt(&route.bucket, key, (debt.id, debt.stamp), &mut batch);
            }
            repaired.push((key.clone(), debt.since));
        }
    }
    if !repaired.is_empty() {
        engine.commit(batch).await?;
        let post = route.replicator.posts.read().get(&link).cloned();
        post.iter().for_each(|post| repaired.drain(..).for_each(|(key, since)| post.tell(key, since)));
    }
    Ok(page)
}
