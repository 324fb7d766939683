//! One trip to a target: reads the debts of some keys, delivers them, and commits what became of them.

use futures_util::{StreamExt, stream};

use super::limits::FOREIGN_CALLS;
use super::route::{Delivery, Failure, Lane, Route};
use super::{foreign, peer};
use crate::engine::replica::Debt;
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

impl Errand {
    pub async fn run(&self) -> Result<Report> {
        let (engine, route) = (self.route.engine(), &self.route);
        let owed = engine.debts_of(route.link.id, &self.keys).await?;
        let debts: Vec<Vec<Debt>> =
            owed.iter().map(|owed| owed.iter().map(|owed| owed.debt.clone()).collect()).collect();
        let mut deliveries = self.deliver(&debts).await.into_iter();
        let (mut settlement, mut rests, mut last_error) =
            (engine.settlement(&route.bucket, route.link.id), Vec::new(), None);
        for (key, owed) in self.keys.iter().zip(owed) {
            let is_cut = owed.len() == DEBTS_PER_KEY;
            let (mut oldest, mut is_large, mut passing, mut has_paid) = (None, false, None, false);
            for (owed, delivery) in owed.iter().zip(&mut deliveries) {
                match delivery {
                    Delivery::Paid => {
                        has_paid = true;
                        settlement.pay(key, owed).await?;
                        continue;
                    }
                    Delivery::Large => is_large = self.lane == Lane::Small,
                    Delivery::Waits => {}
                    Delivery::Failed(Failure::Passing(reason))
                        if !self.is_last_chance && owed.debt.failure.is_none() =>
                    {
                        last_error = Some(reason.clone());
                        passing = Some(reason);
                    }
                    Delivery::Failed(failure) => {
                        if owed.debt.failure.is_none() {
                            let (bucket, remote, version) = (&route.bucket.name, &route.link.target, owed.debt.id);
                            tracing::warn!(%bucket, remote, key = key.as_str(), %version, %failure, "cannot replicate");
                        }
                        settlement.set_aside(key, owed, &failure.to_string()).await?;
                        last_error = Some(format!("{}: {failure}", key.as_str()));
                    }
                }
                // The debts that were not read can be of any age.
                let since = if is_cut { Time(0) } else { owed.debt.since };
                oldest = Some(oldest.map_or(since, |oldest: Time| oldest.min(since)));
            }
            rests.push(match oldest {
                Some(oldest) if is_large => Rest::Large(oldest),
                _ if is_cut && has_paid => Rest::More,
                Some(oldest) => Rest::Failed(oldest, passing),
                None => Rest::Nothing,
            });
        }
        settlement.commit().await?;
        Ok(Report { rests, last_error })
    }

    /// One answer for each debt, in their order.
    async fn deliver(&self, debts: &[Vec<Debt>]) -> Vec<Delivery> {
        let (route, by_key) = (&self.route, self.keys.iter().zip(debts));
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
