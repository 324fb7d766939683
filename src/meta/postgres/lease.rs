//! A gateway's lease: joining, the heartbeat, ending the leases of the silent, and the lead.
//!
//! No clocks are compared. A gateway is evicted by another that has watched it stay silent for its whole lease while
//! the database answered, so an outage of the database evicts nobody. Commits name the lease, which fences them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use uuid::Uuid;

use super::database::{Database, Line};
use super::{Barrier, Purpose, schema};
use crate::ambient::Entropy;
use crate::limits::DATABASE_HEARTBEAT;

const BEATS_PER_LEASE: u32 = 10;
/// Between two searches for the primary.
const RETRY: Duration = Duration::from_millis(250);
const LATE: &str = "it did not answer in time";

/// Who wants to use the store.
#[derive(Clone, Default)]
pub struct Applicant {
    pub name: String,
    /// Stays with the data folder when it is moved or copied.
    pub folder: i64,
    /// Names the data folder whose lock this process holds, and no copy of it.
    pub locked_folder: i64,
    /// Whether the data folder has blobs, or will get some.
    pub has_blobs: bool,
    /// Whether it has any local storage, which other gateways could not reach.
    pub is_alone: bool,
    /// Whether to go on without the data folder that had the blobs.
    pub accepts_lost_home: bool,
    pub purpose: Purpose,
}

/// The part of a gateway that others have to know about.
pub trait Member: Send + Sync {
    /// Published with every heartbeat.
    fn report(&self) -> Bytes;

    /// The lease has run out, so others may have cleaned up after this gateway. It is about to join again.
    fn lapse(&self);
}

/// What the heartbeat shares with the rest of the process.
#[derive(Default)]
pub struct Lease {
    id: AtomicI64,
    /// Until there is one, the gateway has nothing to report and does not lead.
    member: Mutex<Option<Arc<dyn Member>>>,
    on_member: Notify,
    /// Whether the member's report has been published.
    is_heard: watch::Sender<bool>,
    /// Counts the times that this gateway has taken or lost the lead. It leads while this is odd.
    pub turns: watch::Sender<u64>,
}

impl Lease {
    pub fn id(&self) -> i64 {
        self.id.load(Ordering::Acquire)
    }

    /// Returns once other gateways can see the member's report.
    pub async fn present(&self, member: Arc<dyn Member>) {
        *self.member.lock() = Some(member);
        self.on_member.notify_one();
        let _ = self.is_heard.subscribe().wait_for(|&is_heard| is_heard).await;
    }

    fn set_lead(&self, leads: bool) {
        self.turns.send_if_modified(|turns| {
            let changes = (*turns % 2 == 1) != leads;
            *turns += u64::from(changes);
            changes
        });
    }
}

pub struct Heart {
    pub database: Arc<Database>,
    pub lease: Arc<Lease>,
    pub store: Uuid,
    pub applicant: Applicant,
    pub length: Duration,
    pub entropy: Arc<dyn Entropy>,
    /// Of each other gateway, its count of beats and how long that has been seen to stand still.
    pub others: HashMap<i64, (i64, Duration)>,
    /// Those that have been warned of.
    pub risks: Vec<&'static str>,
}

/// What one beat found.
#[derive(Default)]
struct Pulse {
    is_member: bool,
    leads: bool,
    /// A gateway that has beaten since the last look.
    alive: Option<String>,
}

impl Heart {
    fn interval(&self) -> Duration {
        (self.length / BEATS_PER_LEASE).min(Duration::from_secs(1))
    }

    fn report(&self) -> Option<Bytes> {
        let member = self.lease.member.lock().clone();
        member.map(|member| member.report())
    }

    /// Waits for up to a lease if another gateway is in the way, in case that one is dead.
    pub async fn join(&mut self, line: &mut Line) -> Result<()> {
        let Applicant { name, folder, locked_folder, has_blobs, is_alone, accepts_lost_home, purpose } =
            self.applicant.clone();
        let (is_alone, passes) = (is_alone || purpose.needs_solitude(), purpose.passes().map(Barrier::name));
        let may_take_home = accepts_lost_home || matches!(purpose, Purpose::MoveIn(_));
        let (id, length) = (i64::from_be_bytes(self.entropy.bytes()), i64::try_from(self.length.as_millis())?);
        self.others.clear();
        loop {
            let (store, report) = (self.store, self.report().unwrap_or_default());
            #[rustfmt::skip]
            let answer = line.ask_one("SELECT stowd.join($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)", &[
                &&store.as_bytes()[..], &id, &folder, &locked_folder, &name, &env!("CARGO_PKG_VERSION"),
                &has_blobs, &is_alone, &may_take_home, &length, &&report[..], &passes,
            ]).await?;
            match answer.try_get(0)? {
                None => break,
                Some("foreign") => bail!("it no longer holds store {store}"),
                Some("home") => bail!(
                    "the store has objects in the data folder of another gateway, and local drives serve one \
                     gateway only. To run several, give that one a remote pools.default, drain its data folder, and \
                     restart it. If that folder is gone for good, start with --accept-lost-drives"
                ),
                Some("claimed") => {
                    bail!("another run of stowd migrate has claimed it, and this data folder is not that run's")
                }
                Some("company") => {}
                Some(barrier) => bail!(Barrier::explain(barrier)),
            }
            if let Some(other) = self.beat(line, self.interval()).await?.alive {
                ensure!(!purpose.needs_solitude(), "{other} is using it; stop all gateways first");
                // A gateway is named by its host and port, and a command by itself.
                ensure!(!other.starts_with("stowd "), "{other} is using it");
                bail!(
                    "the gateway {other} is running, and local drives serve one gateway only. To run several, make \
                     pools.default and every other pool remote on all of them"
                );
            }
            sleep(self.interval()).await;
        }
        self.lease.id.store(id, Ordering::Release);
        Ok(())
    }

    /// `watched` is the time since the last beat for which the database is known to have been there.
    async fn beat(&mut self, line: &mut Line, watched: Duration) -> Result<Pulse> {
        let (own, report) = (self.lease.id(), self.report());
        let values = (report.as_deref().unwrap_or_default(), report.is_some());
        let rows = line.ask("SELECT * FROM stowd.beat($1, $2, $3)", &[&own, &values.0, &values.1]).await?;
        let (mut pulse, before) = (Pulse::default(), std::mem::take(&mut self.others));
        let (mut silent, mut counts) = (Vec::new(), Vec::new());
        for row in rows {
            let (id, name, beats): (i64, String, i64) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            if id == own {
                (pulse.is_member, pulse.leads) = (true, row.try_get(4)?);
                self.lease.is_heard.send_replace(report.is_some());
                continue;
            }
            let silence = match before.get(&id) {
                Some(&(seen, silence)) if seen == beats => silence + watched,
                known => {
                    pulse.alive = pulse.alive.or(known.map(|_| name.clone()));
                    Duration::ZERO
                }
            };
            self.others.insert(id, (beats, silence));
            if silence.as_millis() >= row.try_get::<_, i64>(3)?.cast_unsigned().into() {
                tracing::warn!(gateway = name, "a gateway has been silent for its whole lease, which ends now");
                silent.push(id);
                counts.push(beats);
            }
        }
        if !silent.is_empty() {
            line.ask("SELECT stowd.evict($1, $2)", &[&silent, &counts]).await?;
        }
        Ok(pulse)
    }

    /// Beats for as long as the database answers, and returns why it stopped.
    async fn beat_on(&mut self, mut line: Line, renewed: &mut Instant) -> Result<std::convert::Infallible> {
        let mut last: Option<Instant> = None;
        self.others.clear();
        let greet = async {
            // A beat that was given up would otherwise queue behind one that waits for a standby, and keep its connection.
            line.ask("SELECT set_config('lock_timeout', $1, false)", &[&DATABASE_HEARTBEAT.as_millis().to_string()])
                .await?;
            schema::risks(&mut line).await
        };
        let risks = timeout(DATABASE_HEARTBEAT, greet).await.ok().context(LATE)??;
        for risk in risks.iter().filter(|risk| !self.risks.contains(risk)) {
            tracing::warn!("the database gives up durability: {risk}");
        }
        self.risks = risks;
        loop {
            let (started, interval) = (Instant::now(), self.interval());
            let watched = last.replace(started).map_or(Duration::ZERO, |last| (started - last).min(2 * interval));
            let lease = self.lease.clone();
            let pulse =
                until_lapse(&lease, *renewed + self.length, timeout(DATABASE_HEARTBEAT, self.beat(&mut line, watched)));
            let pulse = pulse.await.ok().context(LATE)??;
            *renewed = started;
            lease.set_lead(pulse.leads);
            if !pulse.is_member {
                tracing::warn!("this gateway's lease has run out; joining again");
                lease.member.lock().iter().for_each(|member| member.lapse());
                self.join(&mut line).await?;
            }
            if self.database.confirm() {
                tracing::info!("the database is back");
            }
            let _ = timeout(interval, lease.on_member.notified()).await;
        }
    }

    pub async fn run(mut self, mut line: Line) {
        let (mut renewed, lease, mut told) = (Instant::now(), self.lease.clone(), String::new());
        loop {
            let Err(cause) = self.beat_on(line, &mut renewed).await;
            let cause = format!("{cause:#}");
            if self.database.is_up() || told != cause {
                tracing::error!(cause, "lost the database; requests get 503 until it is back");
            }
            told = cause;
            self.database.lose_primary();
            line = until_lapse(&lease, renewed + self.length, async {
                sleep(RETRY).await;
                loop {
                    match self.database.find_primary(Some(self.store)).await {
                        Ok(line) => return line,
                        Err(causes) => tracing::debug!(cause = super::listed(&causes), "the database is still out"),
                    }
                    sleep(RETRY).await;
                }
            })
            .await;
        }
    }
}

/// Gives up the lead if `work` is not done by the time that others may have taken it.
async fn until_lapse<T>(lease: &Lease, lapse: Instant, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if Instant::now() < lapse
        && let Ok(done) = timeout_at(lapse, &mut work).await
    {
        return done;
    }
    lease.set_lead(false);
    work.await
}
