//! One trip to a target: reads the debts of some keys, delivers them, and commits what became of them.

use std::slice;

use futures_util::{StreamExt, stream};

use super::limits::{FOREIGN_CALLS, PAID_PAGES};
use super::route::{Delivery, Failure, Lane, Route};
use super::{foreign, peer};
use crate::engine::replica::{Debt, Owed};
use crate::engine::{ObjectKey, Result, Time};
use crate::limits::DEBTS_PER_KEY;

pub struct Errand {
    pub route: Route,
    pub is_foreign: bool,
    pub lane: Lane,
    pub keys: Vec<ObjectKey>,
    /// Whether any failure sets its version aside.
    pub is_last_chance: bool,
}

/// What is left of one key's debts, none of which is older than the time.
pub enum Rest {
    Nothing,
    /// It had more than one errand takes.
    More,
    Large(Time),
    /// With the failure, unless that is set aside.
    Failed(Time, Option<String>),
}

pub struct Report {
    pub rests: Vec<Rest>,
    pub last_error: Option<String>,
}

/// What has become of one key's debts so far.
#[derive(Default)]
struct Tally {
    /// Of those that are left.
    oldest: Option<Time>,
    is_large: bool,
    /// Whether some were not tried, so that no later ones may be.
    waits: bool,
    passing: Option<String>,
    /// Pages in which any was paid.
    paid_pages: usize,
    /// The last of a page that was full.
    cut_at: Option<Owed>,
}

impl Tally {
    fn rest(self) -> Rest {
        // The debts that were not read can be of any age.
        let oldest = self.oldest.map(|oldest| if self.cut_at.is_some() { Time(0) } else { oldest });
        match oldest {
            Some(oldest) if self.is_large => Rest::Large(oldest),
            _ if self.cut_at.is_some() && self.paid_pages > 0 => Rest::More,
            Some(oldest) => Rest::Failed(oldest, self.passing),
            None => Rest::Nothing,
        }
    }
}

impl Errand {
    pub async fn run(&self) -> Result<Report> {
        let (engine, link, mut last_error) = (self.route.engine(), self.route.link.id, None);
        let mut tallies: Vec<Tally> = self.keys.iter().map(|_| Tally::default()).collect();
        self.settle(&self.keys, engine.debts_of(link, &self.keys).await?, &mut tallies, &mut last_error).await?;
        // However many of a key's versions are set aside, those behind them get their turn.
        for (key, tally) in self.keys.iter().zip(&mut tallies) {
            while let Tally {
                is_large: false,
                waits: false,
                passing: None,
                paid_pages: ..PAID_PAGES,
                cut_at: Some(last),
                ..
            } = tally
            {
                let owed = vec![engine.debts_following(link, key, last).await?];
                self.settle(slice::from_ref(key), owed, slice::from_mut(tally), &mut last_error).await?;
            }
        }
        Ok(Report { rests: tallies.into_iter().map(Tally::rest).collect(), last_error })
    }

    async fn settle(
        &self,
        keys: &[ObjectKey],
        owed: Vec<Vec<Owed>>,
        tallies: &mut [Tally],
        last_error: &mut Option<String>,
    ) -> Result<()> {
        let route = &self.route;
        let debts: Vec<Vec<Debt>> =
            owed.iter().map(|owed| owed.iter().map(|owed| owed.debt.clone()).collect()).collect();
        let mut deliveries = self.deliver(keys, &debts).await.into_iter();
        let mut settlement = route.engine().settlement(&route.bucket, route.link.id);
        for ((key, owed), tally) in keys.iter().zip(owed).zip(tallies) {
            let mut has_paid = false;
            for (owed, delivery) in owed.iter().zip(&mut deliveries) {
                match delivery {
                    Delivery::Paid => {
                        has_paid = true;
                        settlement.pay(key, owed).await?;
                        route.replicator.sent.add(route, key, &owed.debt).await;
                        continue;
                    }
                    Delivery::Large => tally.is_large = self.lane == Lane::Small,
                    Delivery::Waits => tally.waits = true,
                    Delivery::Failed(Failure::Passing(reason))
                        if !self.is_last_chance && owed.debt.failure.is_none() =>
                    {
                        (*last_error, tally.passing) = (Some(reason.clone()), Some(reason));
                    }
                    Delivery::Failed(failure) => {
                        if owed.debt.failure.is_none() {
                            let (bucket, remote, version) = (&route.bucket.name, &route.link.target, owed.debt.id);
                            tracing::warn!(%bucket, remote, key = key.as_str(), %version, %failure, "cannot replicate");
                        }
                        settlement.set_aside(key, owed, &failure.to_string()).await?;
                        *last_error = Some(format!("{}: {failure}", key.as_str()));
                    }
                }
                tally.oldest = Some(tally.oldest.map_or(owed.debt.since, |oldest| oldest.min(owed.debt.since)));
            }
            tally.paid_pages += usize::from(has_paid);
            tally.cut_at = owed.get(DEBTS_PER_KEY - 1).cloned();
        }
        let witness = *route.witness.lock();
        settlement.commit(witness).await
    }

    /// One answer for each debt, in their order.
    async fn deliver(&self, keys: &[ObjectKey], debts: &[Vec<Debt>]) -> Vec<Delivery> {
        let (route, by_key) = (&self.route, keys.iter().zip(debts));
        if self.is_foreign {
            let calls = by_key
                .filter(|(_, debts)| !debts.is_empty())
                .map(|(key, debts)| foreign::deliver(route, key, debts, self.lane));
            return stream::iter(calls.collect::<Vec<_>>()).buffered(FOREIGN_CALLS).concat().await;
        }
        let items: Vec<_> = by_key.flat_map(|(key, debts)| debts.iter().map(move |debt| (key, debt))).collect();
        if self.lane == Lane::Small {
            return peer::deliver_small(route, &items).await;
        }
        let mut deliveries = Vec::new();
        for (key, debt) in items {
            deliveries.push(peer::deliver_large(route, key, debt).await.unwrap_or_else(Delivery::Failed));
        }
        deliveries
    }
}
