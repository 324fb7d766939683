//! `Meta` on PostgreSQL, for any number of gateways. The SQL is in `migrations/`.
//!
//! A read is one statement, and so is a group of batches. No transaction waits for a gateway, so one that freezes holds
//! up no other.

mod committer;
mod connect;
mod database;
mod group;
mod lease;
mod locks;
mod log;
mod moving;
mod reads;
mod schema;
mod snapshots;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio_postgres::error::SqlState;
use uuid::Uuid;

use self::committer::Lane;
use self::database::{Database, Line, Pool};
use self::group::Prepared;
pub use self::lease::{Applicant, Member};
use self::lease::{Heart, Lease};
use self::log::Log;
pub use self::moving::{Barrier, Purpose};
use self::schema::Identity;
use super::{
    Batch, Dumped, Gateway, Key, LogEntry, LogPosition, Meta, MetaError, Outcome, Read, Row, Survey, foresight,
};
use crate::ambient::Entropy;
use crate::config::DatabaseSettings;
use crate::limits::{COMMIT_QUEUE, DATABASE_HEARTBEAT, DATABASE_INLINE_BYTES, DATABASE_LANES};

/// Between two rounds of `stowd.tidy`, and two tries to reach the database at the start.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Postgres {
    identity: Identity,
    applicant: Applicant,
    first_lease: i64,
    database: Arc<Database>,
    lines: Arc<Pool<Line>>,
    lease: Arc<Lease>,
    log: Arc<Log>,
    reads: mpsc::Sender<reads::Job>,
    /// `None` once it is closed.
    commits: Mutex<Option<(mpsc::Sender<committer::Job>, JoinHandle<()>)>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Postgres {
    /// Joins the database's store, or makes one if there is none and none is `expected`. It waits for a database that
    /// is down, but not for one that refuses the login. `on_store` hears which store it is before joining.
    pub async fn open(
        settings: &DatabaseSettings,
        expected: Option<Uuid>,
        applicant: Applicant,
        entropy: Arc<dyn Entropy>,
        on_store: impl FnOnce(Uuid) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let database = Database::new(settings)?;
        let mut line = await_primary(&database).await?;
        let lease = Arc::<Lease>::default();
        let joined = async {
            let client = line.client().context("the connection has closed")?;
            let identity = schema::prepare(client, expected, applicant.purpose, &*entropy).await?;
            on_store(identity.store)?;
            let (database, lease, entropy) = (database.clone(), lease.clone(), entropy.clone());
            let (store, length, others) = (identity.store, settings.lease, Default::default());
            let mut heart = Heart {
                database,
                lease,
                store,
                applicant: applicant.clone(),
                length,
                entropy,
                others,
                risks: Vec::new(),
            };
            heart.join(&mut line).await?;
            if let Purpose::MoveIn(origin) = applicant.purpose {
                moving::start_over(&mut line, origin).await?;
                return Ok((Identity { epoch: origin.trimmed.epoch, ..identity }, heart));
            }
            anyhow::Ok((identity, heart))
        };
        let (identity, heart) = joined.await.context("cannot use the database")?;
        database.confirm();

        let lines = Pool::new(&database, settings.connections - DATABASE_LANES - 1, |line| line);
        let lanes = Pool::new(&database, DATABASE_LANES, |line| Lane {
            line,
            id: i64::from_be_bytes(entropy.bytes()),
            serial: 0,
        });
        let log = Log::new(identity.epoch, lines.clone());
        let ((reads, read_jobs), (commits, commit_jobs)) = (mpsc::channel(COMMIT_QUEUE), mpsc::channel(COMMIT_QUEUE));
        let (first_lease, mut tasks) = (lease.id(), JoinSet::new());
        tasks.spawn(heart.run(line));
        log.refresh().await?;
        tasks.spawn(log.clone().follow());
        tasks.spawn(tidy(lines.clone(), lease.turns.subscribe()));
        tokio::spawn(reads::serve(read_jobs, lines.clone()));
        let commits = Mutex::new(Some((commits, tokio::spawn(committer::serve(commit_jobs, lanes, log.clone())))));
        Ok(Self {
            identity,
            applicant,
            first_lease,
            database,
            lines,
            lease,
            log,
            reads,
            commits,
            tasks: Mutex::new(tasks),
        })
    }

    pub fn store_id(&self) -> Uuid {
        self.identity.store
    }

    /// The same on every gateway, and different for a store that was filled from a dump of this one. A physical copy of
    /// the database has the same.
    pub fn fingerprint(&self) -> u64 {
        self.identity.fingerprint
    }

    /// Returns once other gateways can see the member's report. From then on this one can lead.
    pub async fn present(&self, member: Arc<dyn Member>) {
        self.lease.present(member).await;
    }

    /// Counts the times that this gateway has taken or lost the lead. It leads while the count is odd.
    pub fn turns(&self) -> watch::Receiver<u64> {
        self.lease.turns.subscribe()
    }

    /// Returns if the database has lost commits, after which nothing that this process remembers can be trusted.
    pub async fn failed(&self) {
        self.log.has_gone_back.cancelled().await;
    }

    /// Commits what is queued, and gives the lease back, so that another gateway takes the lead at once.
    pub async fn close(&self) {
        let committer = self.commits.lock().take().map(|(_queue, committer)| committer);
        if let Some(committer) = committer {
            let _ = committer.await;
        }
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        let leave = async {
            let statement = "DELETE FROM stowd.gateways WHERE id = $1";
            self.lines.take().await.get().ask(statement, &[&self.lease.id()]).await
        };
        // Otherwise the lease runs out.
        let _ = tokio::time::timeout(DATABASE_HEARTBEAT, leave).await;
    }
}

async fn await_primary(database: &Arc<Database>) -> anyhow::Result<Line> {
    let mut told = String::new();
    loop {
        let causes = match database.find_primary(None).await {
            Ok(line) => return Ok(line),
            Err(causes) => causes,
        };
        if causes.iter().all(is_lasting) {
            return Err(anyhow!(listed(&causes)));
        } else if told != listed(&causes) {
            told = listed(&causes);
            tracing::warn!(cause = told, "waiting for the database");
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// Whether a server has refused the login or the database's name, or TLS cannot be agreed on.
fn is_lasting(cause: &anyhow::Error) -> bool {
    cause.chain().filter_map(|cause| cause.downcast_ref::<tokio_postgres::Error>()).any(|error| match error.code() {
        Some(code) => code.code().starts_with("28") || *code == SqlState::INVALID_CATALOG_NAME,
        // The library tells its kinds of error apart by their text alone.
        None => ["TLS", "configuration", "authentication"].iter().any(|kind| error.to_string().contains(kind)),
    })
}

fn listed(causes: &[anyhow::Error]) -> String {
    causes.iter().map(|cause| format!("{cause:#}")).collect::<Vec<_>>().join("; ")
}

async fn tidy(lines: Arc<Pool<Line>>, mut turns: watch::Receiver<u64>) {
    while turns.wait_for(|turns| turns % 2 == 1).await.is_ok() {
        match lines.take().await.get().ask("SELECT stowd.tidy()", &[]).await {
            Ok(_) | Err(MetaError::Unavailable(_)) => {}
            Err(error) => tracing::error!(%error, "cannot fold the counters"),
        }
        tokio::time::sleep(PAUSE).await;
    }
}

#[async_trait]
impl Meta for Postgres {
    async fn read(&self, reads: Vec<Read>) -> Result<Vec<Vec<Row>>, MetaError> {
        if let Some(answers) = foresight::recall(&reads) {
            return Ok(answers);
        } else if !reads::are_small(&reads) {
            let mut call = reads::Call::default();
            call.add(reads);
            return call.send(self.lines.take().await.get()).await;
        }
        let (reply, answers) = oneshot::channel();
        self.reads.send(reads::Job { reads, reply }).await.map_err(|_| MetaError::Closed)?;
        answers.await.unwrap_or(Err(MetaError::Closed))
    }

    async fn commit(&self, batch: Batch) -> Result<Outcome, MetaError> {
        foresight::forget();
        let Some(batch) = Prepared::new(batch)? else { return Ok(Outcome::Conflict) };
        let queue = self.commits.lock().as_ref().map(|(queue, _)| queue.clone()).ok_or(MetaError::Closed)?;
        let (reply, outcome) = oneshot::channel();
        let job = committer::Job { batch: Box::new(batch), gateway: self.lease.id(), reply };
        queue.send(job).await.map_err(|_| MetaError::Closed)?;
        outcome.await.unwrap_or(Ok(Outcome::Unknown))
    }

    async fn read_log(&self, after: Option<LogPosition>, limit: usize) -> Result<Vec<LogEntry>, MetaError> {
        self.log.read(after, limit).await
    }

    fn log_bounds(&self) -> (LogPosition, LogPosition) {
        self.log.bounds()
    }

    async fn refresh_log(&self) -> Result<(), MetaError> {
        self.log.refresh().await
    }

    async fn wait_for_log(&self, after: Option<LogPosition>) {
        self.log.wait(after).await;
    }

    async fn trim_log(&self, through: LogPosition) -> Result<(), MetaError> {
        self.log.trim(through, self.lease.id()).await
    }

    async fn export(&self, rows: mpsc::Sender<Row>) -> Result<(), MetaError> {
        snapshots::export(&self.database.connect().await?.client, rows).await
    }

    async fn dump(&self, items: mpsc::Sender<Dumped>) -> Result<(), MetaError> {
        snapshots::dump(&self.database.connect().await?.client, self.identity, items).await
    }

    async fn survey(&self, tables: Vec<u8>, counters: Vec<Key>, rows: mpsc::Sender<Row>) -> Result<Survey, MetaError> {
        snapshots::survey(&self.database.connect().await?.client, tables, counters, rows).await
    }

    fn inline_limit(&self) -> usize {
        DATABASE_INLINE_BYTES
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_reachable(&self) -> bool {
        self.database.is_up()
    }

    async fn gateways(&self) -> Result<Vec<Gateway>, MetaError> {
        let statement = "SELECT id, name, version, leads, report, (extract(epoch FROM joined) * 1000)::bigint, \
                         (extract(epoch FROM now() - seen) * 1000)::bigint FROM stowd.gateways ORDER BY joined";
        let rows = self.lines.take().await.get().ask(statement, &[]).await?;
        let gateway = |row: &tokio_postgres::Row| {
            Ok(Gateway {
                is_this: row.try_get::<_, i64>(0)? == self.lease.id(),
                name: row.try_get(1)?,
                version: row.try_get(2)?,
                leads: row.try_get(3)?,
                report: row.try_get::<_, Vec<u8>>(4)?.into(),
                joined: jiff::Timestamp::from_millisecond(row.try_get(5)?).unwrap_or_default(),
                silence: Duration::from_millis(row.try_get::<_, i64>(6)?.try_into().unwrap_or(0)),
            })
        };
        rows.iter().map(gateway).collect()
    }
}
