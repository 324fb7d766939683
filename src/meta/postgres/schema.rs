//! Makes the schema in a database that has none, and looks at the settings that durability rests on.

use anyhow::{Context, Result, ensure};
use tokio_postgres::{Client, GenericClient};
use uuid::Uuid;

use super::database::Line;
use super::{Barrier, Purpose};
use crate::ambient::Entropy;
use crate::blobs::drive::FORMAT;

/// The schema's version is the number of these that it has had.
const MIGRATIONS: [&str; 4] = [
    include_str!("../../../migrations/0001_tables.sql"),
    include_str!("../../../migrations/0002_reads.sql"),
    include_str!("../../../migrations/0003_commits.sql"),
    include_str!("../../../migrations/0004_gateways.sql"),
];
const OLDEST_SERVER: i32 = 14;

/// What does not change while a store is open.
#[derive(Clone, Copy)]
pub struct Identity {
    pub store: Uuid,
    pub epoch: u64,
    /// Differs in a database that was filled from a dump of this one.
    pub fingerprint: u64,
}

async fn version(client: &impl GenericClient) -> Result<usize> {
    let exists = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'stowd' AND tablename = 'migrations')";
    if !client.query_one(exists, &[]).await?.try_get::<_, bool>(0)? {
        return Ok(0);
    }
    let version: i32 = client.query_one("SELECT max(version) FROM stowd.migrations", &[]).await?.try_get(0)?;
    let (version, known) = (usize::try_from(version)?, MIGRATIONS.len());
    ensure!(version <= known, "its schema has version {version}, and this stowd knows {known}; use a newer stowd");
    // All of them were released together.
    ensure!(version == known, "its schema is damaged: stowd.migrations ends at {version} of {known}");
    Ok(version)
}

/// A database with no store gets a new one, unless a certain one is `expected`.
pub async fn prepare(
    client: &mut Client,
    expected: Option<Uuid>,
    purpose: Purpose,
    entropy: &dyn Entropy,
) -> Result<Identity> {
    let server = client.query_one("SELECT current_setting('server_version_num')::integer / 10000", &[]).await?;
    let server: i32 = server.try_get(0)?;
    ensure!(server >= OLDEST_SERVER, "it is PostgreSQL {server}, and stowd needs {OLDEST_SERVER} or later");
    let found = version(client).await?;
    if let Some(expected) = expected {
        ensure!(
            found > 0,
            "it holds no store, but the data folder belongs to store {expected}; correct metadata.url, or give \
             --data an empty folder to make a new store"
        );
    }
    ensure!(
        found > 0 || !matches!(purpose, Purpose::MoveOut | Purpose::Check),
        "it holds no store; correct metadata.url"
    );
    let arriving = if let Purpose::MoveIn(origin) = purpose { Some(origin.store) } else { None };
    if found == 0 {
        create(client, arriving, entropy).await.context("cannot set up the schema stowd")?;
    }
    if let Some(store) = arriving {
        // A store can come back to the database that it has left.
        let claim = "UPDATE stowd.store SET barrier = $1 WHERE id = $2 AND barrier IS NOT NULL";
        let claimed = client.execute(claim, &[&Barrier::MovingIn.name(), &&store.as_bytes()[..]]).await?;
        ensure!(claimed == 1, "it holds a store already; use an empty database");
    }

    let state = "SELECT id, format, epoch, (SELECT oid FROM pg_database WHERE datname = current_database()), \
                 (SELECT system_identifier FROM pg_control_system()) FROM stowd.store";
    let state = client.query_one(state, &[]).await?;
    let (store, format) = (Uuid::from_slice(state.try_get(0)?)?, state.try_get::<_, i32>(1)?.cast_unsigned());
    ensure!(format <= FORMAT, "it holds a store of format {format}; use a newer stowd");
    if let Some(expected) = expected {
        ensure!(
            store == expected,
            "it holds store {store}, but the data folder belongs to store {expected}; correct metadata.url or --data"
        );
    }
    let (epoch, database) = (state.try_get::<_, i64>(2)?.cast_unsigned(), state.try_get::<_, u32>(3)?);
    let cluster = state.try_get::<_, i64>(4)?.cast_unsigned();
    Ok(Identity { store, epoch, fingerprint: cluster.rotate_left(32) ^ u64::from(database) })
}

async fn create(client: &mut Client, arriving: Option<Uuid>, entropy: &dyn Entropy) -> Result<()> {
    let transaction = client.transaction().await?;
    transaction.batch_execute("SELECT pg_advisory_xact_lock(1937010551, 1)").await?;
    if version(&transaction).await? > 0 {
        // Another gateway was first.
        return Ok(());
    }
    // A role that was given the schema may lack the right to make one, even with IF NOT EXISTS.
    let start = "DO $$ BEGIN
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'stowd') THEN CREATE SCHEMA stowd; END IF; END $$;
        CREATE TABLE stowd.migrations (version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())";
    transaction.batch_execute(start).await?;
    for (version, text) in (1i32..).zip(MIGRATIONS) {
        transaction.batch_execute(text).await?;
        transaction.execute("INSERT INTO stowd.migrations VALUES ($1)", &[&version]).await?;
    }
    let id = arriving.unwrap_or_else(|| uuid::Builder::from_random_bytes(entropy.bytes()).into_uuid());
    let barrier = arriving.map(|_| Barrier::MovingIn.name());
    let (format, epoch) = (FORMAT.cast_signed(), i64::from_be_bytes(entropy.bytes()));
    let insert = "INSERT INTO stowd.store (id, format, epoch, barrier) VALUES ($1, $2, $3, $4)";
    transaction.execute(insert, &[&&id.as_bytes()[..], &format, &epoch, &barrier]).await?;
    Ok(transaction.commit().await?)
}

/// The ways in which this server can lose a write that it has acknowledged.
pub async fn risks(line: &mut Line) -> Result<Vec<&'static str>> {
    let settings = "SELECT current_setting('fsync') = 'off', current_setting('full_page_writes') = 'off',
        current_setting('synchronous_commit') = 'off',
        EXISTS (SELECT FROM pg_stat_replication) AND (current_setting('synchronous_standby_names') = ''
            OR current_setting('synchronous_commit') IN ('local', 'remote_write'))";
    let risks = [
        "fsync is off, so a power cut can destroy the index",
        "full_page_writes is off, so a power cut can damage the index",
        "synchronous_commit is off, so a crash loses acknowledged writes",
        "no standby has to sync a commit, so a failover can lose acknowledged writes; see synchronous_standby_names \
         and synchronous_commit",
    ];
    let settings = line.ask_one(settings, &[]).await?;
    let mut taken = Vec::new();
    for (column, risk) in risks.into_iter().enumerate() {
        taken.extend(settings.try_get::<_, bool>(column)?.then_some(risk));
    }
    Ok(taken)
}
