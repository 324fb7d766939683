//! Long reads in one transaction, which holds up no commit, and ends with its client's connection.

use futures_util::TryStreamExt;
use tokio::sync::mpsc;
use tokio_postgres::Client;

use super::reads;
use super::schema::Identity;
use crate::meta::copy::Origin;
use crate::meta::{Dumped, Key, LogPosition, MetaError, Row, Survey};

const LOG_BYTES: &str = "SELECT (
    SELECT coalesce(sum(length(e.entry)), 0) FROM stowd.log g, unnest(g.entries) WITH ORDINALITY e (entry, place)
    WHERE g.last - cardinality(g.entries) + e.place > (SELECT log_trimmed FROM stowd.store)
) + (SELECT coalesce(sum(length(entry)), 0) FROM stowd.pending, unnest(entries) entry)";

const BEGIN: &str = "SET statement_timeout = 0; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

const ROWS: &str = "WITH counted AS (SELECT DISTINCT key FROM stowd.deltas)
    (SELECT * FROM stowd.rows WHERE key <> ALL (ARRAY(SELECT key FROM counted)) ORDER BY key) UNION ALL
    (SELECT key, 0, NULL, int8send(total) FROM counted, stowd.counter(key) total WHERE total <> 0 ORDER BY key)
    ORDER BY key";

/// The entries that have a position, and then those that wait for one.
const ENTRIES: [&str; 2] = [
    "SELECT e.entry FROM stowd.log g, unnest(g.entries) WITH ORDINALITY e (entry, place)
    WHERE g.last - cardinality(g.entries) + e.place > (SELECT log_trimmed FROM stowd.store) ORDER BY g.last, e.place",
    "SELECT e.entry FROM stowd.pending p, unnest(p.entries) WITH ORDINALITY e (entry, place) ORDER BY p.id, e.place",
];

async fn send_all<T>(
    client: &Client,
    (statement, values): (&str, &[Key]),
    items: &mpsc::Sender<T>,
    item: impl Fn(&tokio_postgres::Row) -> Result<T, MetaError>,
) -> Result<(), MetaError> {
    let mut found = std::pin::pin!(client.query_raw(statement, values.to_vec()).await?);
    while let Some(row) = found.try_next().await? {
        items.send(item(&row)?).await.map_err(|_| MetaError::unread())?;
    }
    Ok(())
}

pub async fn export(client: &Client, rows: mpsc::Sender<Row>) -> Result<(), MetaError> {
    client.batch_execute(BEGIN).await?;
    send_all(client, (ROWS, &[]), &rows, reads::row).await
}

pub async fn dump(client: &Client, identity: Identity, items: mpsc::Sender<Dumped>) -> Result<(), MetaError> {
    client.batch_execute(BEGIN).await?;
    let origin = |row: &tokio_postgres::Row| {
        let trimmed = LogPosition { epoch: identity.epoch, sequence: row.try_get::<_, i64>(1)?.cast_unsigned() };
        Ok(Dumped::Origin(Origin { store: identity.store, format: row.try_get::<_, i32>(0)?.cast_unsigned(), trimmed }))
    };
    send_all(client, ("SELECT format, log_trimmed FROM stowd.store", &[]), &items, origin).await?;
    send_all(client, (ROWS, &[]), &items, |row| reads::row(row).map(Dumped::Row)).await?;
    for statement in ENTRIES {
        send_all(client, (statement, &[]), &items, |row| Ok(Dumped::Entry(row.try_get::<_, Vec<u8>>(0)?.into())))
            .await?;
    }
    Ok(())
}

pub async fn survey(
    client: &Client,
    tables: Vec<u8>,
    counters: Vec<Key>,
    rows: mpsc::Sender<Row>,
) -> Result<Survey, MetaError> {
    client.batch_execute(BEGIN).await?;
    for table in tables {
        let statement = "SELECT * FROM stowd.rows WHERE key >= $1 AND key < $2";
        send_all(client, (statement, &[vec![table], vec![table + 1]]), &rows, reads::row).await?;
    }
    let mut counts = Vec::new();
    for counter in counters {
        counts.push(client.query_one("SELECT stowd.counter($1)", &[&counter]).await?.try_get(0)?);
    }
    Ok(Survey { counts, log_bytes: client.query_one(LOG_BYTES, &[]).await?.try_get(0)? })
}
