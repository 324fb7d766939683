//! Reads whole tables, counters and the size of the log in one transaction, which holds up no commit.

use futures_util::TryStreamExt;
use tokio::sync::mpsc;
use tokio_postgres::Client;

use super::reads;
use crate::meta::{Key, MetaError, Row, Survey};

const LOG_BYTES: &str = "SELECT (
    SELECT coalesce(sum(length(e.entry)), 0) FROM stowd.log g, unnest(g.entries) WITH ORDINALITY e (entry, place)
    WHERE g.last - cardinality(g.entries) + e.place > (SELECT log_trimmed FROM stowd.store)
) + (SELECT coalesce(sum(length(entry)), 0) FROM stowd.pending, unnest(entries) entry)";

/// The transaction ends with the client's connection.
pub async fn take(
    client: &Client,
    tables: Vec<u8>,
    counters: Vec<Key>,
    rows: mpsc::Sender<Row>,
) -> Result<Survey, MetaError> {
    client.batch_execute("SET statement_timeout = 0; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
    for table in tables {
        let statement = "SELECT * FROM stowd.rows WHERE key >= $1 AND key < $2";
        let mut found = std::pin::pin!(client.query_raw(statement, [vec![table], vec![table + 1]]).await?);
        while let Some(row) = found.try_next().await? {
            rows.send(reads::row(&row)?).await.map_err(MetaError::failed)?;
        }
    }
    let mut counts = Vec::new();
    for counter in counters {
        counts.push(client.query_one("SELECT stowd.counter($1)", &[&counter]).await?.try_get(0)?);
    }
    Ok(Survey { counts, log_bytes: client.query_one(LOG_BYTES, &[]).await?.try_get(0)? })
}
