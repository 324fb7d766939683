//! The way to the database: which of its servers is the primary, and pooled lines to that one.
//!
//! Only the lease's heartbeat looks for the primary. Until it has found one and renewed the lease there, every
//! other call fails at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::anyhow;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use uuid::Uuid;

use super::connect::{self, Connection};
use crate::config::{DatabaseServer, DatabaseSettings};
use crate::limits::DATABASE_CALL;
use crate::meta::MetaError;

pub type Values<'v> = &'v [&'v (dyn ToSql + Sync)];

pub struct Database {
    servers: Vec<DatabaseServer>,
    tls: MakeRustlsConnect,
    primary: watch::Sender<Primary>,
    is_confirmed: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Primary {
    server: usize,
    /// Counts the times that it was found. A connection from an earlier time may lead to a deposed server.
    finding: u64,
    is_up: bool,
}

/// A call that gave no answer.
pub struct Failure {
    pub error: MetaError,
    /// Whether the statement may have been committed all the same.
    pub is_in_doubt: bool,
}

impl Failure {
    fn unsent(cause: impl std::fmt::Display) -> Self {
        Self { error: MetaError::Unavailable(format!("{cause:#}")), is_in_doubt: false }
    }

    fn unanswered(cause: impl std::fmt::Display) -> Self {
        Self { is_in_doubt: true, ..Self::unsent(cause) }
    }

    pub fn may_pass(&self) -> bool {
        matches!(self.error, MetaError::Unavailable(_))
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // Only an error that leaves the connection open says that its transaction was rolled back.
        let Some(refusal) = error.as_db_error().filter(|it| it.parsed_severity() == Some(Severity::Error)) else {
            return Self::unanswered(anyhow!(error));
        };
        let (code, said) = (refusal.code(), format!("{}: {}", refusal.code().code(), refusal.message()));
        let error = match code.code().get(..2) {
            _ if *code == SqlState::DISK_FULL => MetaError::Full,
            // Connections, read-only servers, deadlocks, resources, locks, and timeouts or shutdowns.
            Some("08" | "25" | "40" | "53" | "55" | "57") => MetaError::Unavailable(said),
            _ => MetaError::Failed(Box::<dyn std::error::Error + Send + Sync>::from(said).into()),
        };
        Self { error, is_in_doubt: false }
    }
}

impl From<Failure> for MetaError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<tokio_postgres::Error> for MetaError {
    fn from(error: tokio_postgres::Error) -> Self {
        Failure::from(error).error
    }
}

impl Database {
    pub fn new(settings: &DatabaseSettings) -> anyhow::Result<Arc<Self>> {
        let primary = watch::Sender::new(Primary { server: 0, finding: 0, is_up: false });
        Ok(Arc::new(Self {
            servers: settings.servers.clone(),
            tls: connect::tls(settings)?,
            primary,
            is_confirmed: false.into(),
        }))
    }

    pub fn is_up(&self) -> bool {
        self.is_confirmed.load(Ordering::Acquire)
    }

    /// The primary takes commits, and this gateway has a lease. Returns whether that is news.
    pub fn confirm(&self) -> bool {
        !self.is_confirmed.swap(true, Ordering::AcqRel)
    }

    /// Tries each server, from the one that was the primary. If a `store` is named, only one that holds it will do.
    pub async fn find_primary(self: &Arc<Self>, store: Option<Uuid>) -> Result<Line, Vec<anyhow::Error>> {
        let (Primary { server: first, finding, .. }, mut causes) = (*self.primary.borrow(), Vec::new());
        for server in (0..self.servers.len()).map(|step| (first + step) % self.servers.len()) {
            match connect::connect(&self.servers[server], self.tls.clone(), store).await {
                Ok(connection) => {
                    let primary = Primary { server, finding: finding + 1, is_up: true };
                    self.primary.send_replace(primary);
                    return Ok(Line {
                        open: Some(Open::new(connection, primary)),
                        database: self.clone(),
                        is_scout: true,
                    });
                }
                Err(cause) => causes.push(cause),
            }
        }
        Err(causes)
    }

    /// Ends the calls under way. The next search starts at another server, since a deposed primary may still take
    /// connections, and then wait for ever for its standby.
    pub fn lose_primary(&self) {
        self.is_confirmed.store(false, Ordering::Release);
        self.primary.send_modify(|primary| {
            primary.server = (primary.server + usize::from(primary.is_up)) % self.servers.len();
            primary.is_up = false;
        });
    }

    /// A connection of its own, for work that is not one short statement.
    pub async fn connect(&self) -> Result<Connection, Failure> {
        let server = &self.servers[self.primary.borrow().server];
        connect::connect(server, self.tls.clone(), None).await.map_err(Failure::unsent)
    }
}

struct Open {
    connection: Connection,
    primary: Primary,
    statements: HashMap<&'static str, Statement>,
}

impl Open {
    fn new(connection: Connection, primary: Primary) -> Self {
        Self { connection, primary, statements: HashMap::new() }
    }
}

/// One connection, which is made when it is needed.
pub struct Line {
    database: Arc<Database>,
    open: Option<Open>,
    /// Whether it is the one that found the primary, and is to confirm it.
    is_scout: bool,
}

impl Line {
    pub fn client(&mut self) -> Option<&mut tokio_postgres::Client> {
        self.open.as_mut().map(|open| &mut open.connection.client)
    }

    /// One statement, in a transaction of its own and one round trip. So a gateway that freezes holds no lock.
    pub async fn call(&mut self, statement: &'static str, values: Values<'_>) -> Result<Vec<Row>, Failure> {
        let mut changes = self.database.primary.subscribe();
        let primary = *changes.borrow_and_update();
        if !primary.is_up || !(self.is_scout || self.database.is_up()) {
            return Err(Failure::unsent("no server of the database takes this gateway's commits"));
        }
        self.open.take_if(|open| open.primary != primary || open.connection.client.is_closed());
        let Open { connection: Connection { client, .. }, statements, .. } = match &mut self.open {
            Some(open) => open,
            closed => {
                let connected = self.database.connect().await;
                closed.insert(Open::new(connected.inspect_err(|failure| tracing::warn!("{}", failure.error))?, primary))
            }
        };
        let answer = async {
            if !statements.contains_key(statement) {
                statements.insert(statement, client.prepare(statement).await?);
            }
            Ok(client.query(&statements[statement], values).await?)
        };
        let answer = tokio::select! {
            answer = answer => answer,
            () = tokio::time::sleep(DATABASE_CALL) => Err(Failure::unanswered("it did not answer in time")),
            _ = changes.changed() => Err(Failure::unanswered("the primary was lost")),
        };
        if let Some(failure) = answer.as_ref().err().filter(|failure| failure.may_pass()) {
            tracing::warn!("{}", failure.error);
            self.open = None;
        }
        answer
    }

    /// For a statement that can be repeated. A connection may have broken unnoticed while it was idle.
    pub async fn ask(&mut self, statement: &'static str, values: Values<'_>) -> Result<Vec<Row>, MetaError> {
        let started = tokio::time::Instant::now();
        match self.call(statement, values).await {
            Err(failure) if failure.is_in_doubt && started.elapsed() < DATABASE_CALL => {
                Ok(self.call(statement, values).await?)
            }
            answer => Ok(answer?),
        }
    }

    pub async fn ask_one(&mut self, statement: &'static str, values: Values<'_>) -> Result<Row, MetaError> {
        self.ask(statement, values).await?.pop().ok_or_else(|| MetaError::Damaged("it has no state".into()))
    }
}

/// Hands out the item that was used last, so that a quiet gateway keeps few connections.
pub struct Pool<T> {
    idle: Arc<Mutex<Vec<T>>>,
    permits: Arc<Semaphore>,
}

pub struct Lent<T> {
    item: Option<T>,
    idle: Arc<Mutex<Vec<T>>>,
    _permit: OwnedSemaphorePermit,
}

impl<T> Pool<T> {
    pub fn new(database: &Arc<Database>, size: usize, make: impl FnMut(Line) -> T) -> Arc<Self> {
        let items =
            (0..size).map(|_| Line { database: database.clone(), open: None, is_scout: false }).map(make).collect();
        Arc::new(Self { idle: Arc::new(Mutex::new(items)), permits: Arc::new(Semaphore::new(size)) })
    }

    pub async fn take(&self) -> Lent<T> {
        let permit = self.permits.clone().acquire_owned().await.expect("the semaphore is never closed");
        Lent { item: self.idle.lock().pop(), idle: self.idle.clone(), _permit: permit }
    }
}

impl<T> Lent<T> {
    pub fn get(&mut self) -> &mut T {
        self.item.as_mut().expect("there is an item for each permit")
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        self.idle.lock().extend(self.item.take());
    }
}
