//! Makes one connection to one of the database's servers, which must take writes.

use anyhow::{Context, Result, ensure};
use tokio_postgres::Client;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::config::{DatabaseServer, DatabaseSettings};
use crate::limits::DATABASE_CONNECT;
use crate::outbound;

/// Commits rely on the isolation level. Every statement is meant to walk an index, whatever the statistics of a table
/// that is filled and emptied all the time say, and to be planned once.
const SESSION: &str = "SET default_transaction_isolation = 'read committed'; SET statement_timeout = '60s';
    SET idle_in_transaction_session_timeout = '60s'; SET plan_cache_mode = force_generic_plan; SET jit = off;
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET max_parallel_workers_per_gather = 0";

/// Dropping it closes the socket.
pub struct Connection {
    pub client: Client,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

pub fn tls(settings: &DatabaseSettings) -> Result<MakeRustlsConnect> {
    let roots = outbound::trusted_roots(settings.ca_file.as_deref())?;
    let mut config = match &settings.client_identity {
        Some((cert, key)) => outbound::tls_config_as(roots, cert, key)?,
        None => outbound::tls_config(roots)?,
    };
    if !settings.verifies {
        // With `sslmode=prefer`, whoever could forge a certificate could as well refuse TLS.
        config = outbound::unverified(config);
    }
    Ok(MakeRustlsConnect::new(config))
}

pub async fn connect(server: &DatabaseServer, tls: MakeRustlsConnect, store: Option<Uuid>) -> Result<Connection> {
    let connecting = async {
        let (client, driver) = server.login.connect(tls).await?;
        let connection = Connection { client, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) };
        connection.client.batch_execute(SESSION).await?;
        let mode = connection.client.query_typed_one("SHOW transaction_read_only", &[]).await?;
        ensure!(mode.try_get::<_, &str>(0)? == "off", "it is a standby, or read-only");
        if let Some(store) = store {
            let id = connection.client.query_typed_one("SELECT id FROM stowd.store", &[]).await?;
            ensure!(id.try_get::<_, &[u8]>(0)? == store.as_bytes(), "it holds another store");
        }
        Ok(connection)
    };
    let patience = server.login.get_connect_timeout().copied().unwrap_or(DATABASE_CONNECT);
    let connected = tokio::time::timeout(patience, connecting).await.ok().context("it did not answer in time");
    connected.flatten().with_context(|| format!("cannot connect to {}", server.name))
}
