//! One transaction for each wave, whose commit acknowledges it. A value that does not fit is rejected, never cut.
//!
//! The tables of MinIO's older releases work too, and so does MariaDB.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, Error, OptsBuilder, SslOpts};

use super::Message;
use super::tables::{Batches, Table, Written};
use crate::config::TargetSettings;
use crate::config::blocks::notify::logins::Tls;
use crate::config::blocks::notify::tables::{Format, Mysql};
use crate::outbound;

const UNKNOWN_COLUMN: u16 = 1054;
const BAD_SYNTAX: u16 = 1064;
const NO_SUCH_TABLE: u16 = 1146;
/// A duplicate, a character that the column cannot hold, a value too long, a foreign key, bad JSON, and a failed check
/// in MySQL and in MariaDB.
const ABOUT_A_ROW: [u16; 8] = [1062, 1366, 1406, 1451, 1452, 3140, 3819, 4025];
/// Keeps a statement under the smallest default of `max_allowed_packet`, 4 MiB.
const STATEMENT_ROWS: usize = 32;
/// A dropped connection waits for the answer that is due before it closes. This ends the wait if the host is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);

pub struct Session {
    connection: Conn,
    format: Format,
    table: String,
    /// Older tables have the key itself as their primary key.
    has_hash: bool,
}

pub async fn connect(block: &Mysql, settings: &TargetSettings) -> Result<Batches<Session>> {
    let table = block.quoted_table().context("its table has no valid name")?;
    let login = block.login()?;
    let addresses = outbound::resolve(&login.host, login.port).await?;
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    let options = OptsBuilder::default()
        .ip_or_hostname(login.host)
        .tcp_port(login.port)
        .resolved_ips(Some(addresses.iter().map(|address| address.ip()).collect::<Vec<_>>()))
        .prefer_socket(false)
        .tcp_keepalive(Some(KEEPALIVE))
        .user(given(login.user))
        .pass(given(login.password))
        .db_name(given(login.database))
        .ssl_opts((login.tls != Tls::Off).then(|| tls(settings)).transpose()?)
        .init(vec!["SET NAMES utf8mb4", "SET SESSION sql_mode = 'STRICT_ALL_TABLES'"]);
    let connection = Conn::new(options).await.map_err(shown)?;
    Ok(Batches(Session { connection, format: block.format, table, has_hash: true }))
}

/// The library builds its own TLS configuration, so it gets the files' contents.
fn tls(settings: &TargetSettings) -> Result<SslOpts> {
    let roots = outbound::trusted_certificates(settings.ca_file.as_deref())?;
    let identity = settings.client_identity.clone().map(|(cert, key)| ClientIdentity::new(cert.into(), key.into()));
    Ok(SslOpts::default()
        .with_disable_built_in_roots(true)
        .with_root_certs(roots.iter().map(|root| root.to_vec().into()).collect())
        .with_client_identity(identity))
}

/// Each of the library's errors repeats its cause, and some print a whole packet.
fn shown(error: Error) -> anyhow::Error {
    match error {
        Error::Server(error) => anyhow!("it answered {}: {}", error.code, error.message),
        Error::Driver(mysql_async::DriverError::UnexpectedPacket { .. }) => {
            anyhow!("its answer is not of the expected form")
        }
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}

fn code(result: &Result<(), Error>) -> Option<u16> {
    if let Err(Error::Server(error)) = result { Some(error.code) } else { None }
}

impl Session {
    async fn commit(&mut self, messages: &[Message]) -> Result<(), Error> {
        self.connection.query_drop("START TRANSACTION").await?;
        let result = self.apply(messages).await;
        let ended = self.connection.query_drop(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }).await;
        result.and(ended)
    }

    async fn apply(&mut self, messages: &[Message]) -> Result<(), Error> {
        let (table, is_log) = (&self.table, self.format == Format::Access);
        let (removed, kept): (Vec<_>, Vec<_>) = messages.iter().partition(|message| message.removes && !is_log);
        for rows in removed.chunks(STATEMENT_ROWS) {
            let (column, mark) = if self.has_hash { ("key_hash", "SHA2(?, 256)") } else { ("key_name", "?") };
            let delete = format!("DELETE FROM {table} WHERE {column} IN ({})", vec![mark; rows.len()].join(", "));
            let paths: Vec<_> = rows.iter().map(|message| message.path.clone()).collect();
            self.connection.exec_drop(delete, paths).await?;
        }
        for rows in kept.chunks(STATEMENT_ROWS) {
            let marks = vec!["(?, ?)"; rows.len()].join(", ");
            let insert = match is_log {
                true => format!("INSERT INTO {table} (event_time, event_data) VALUES {marks}"),
                false => format!(
                    "INSERT INTO {table} (key_name, value) VALUES {marks} ON DUPLICATE KEY UPDATE value = VALUES(value)"
                ),
            };
            let mut values = Vec::new();
            for message @ Message { time, path, .. } in rows {
                values.push(if is_log { time.strftime("%F %T%.3f").to_string() } else { path.clone() });
                values.push(message.document().to_string());
            }
            self.connection.exec_drop(insert, values).await?;
        }
        Ok(())
    }

    async fn create(&mut self) -> Result<(), Error> {
        let statement = |columns: &str| {
            let options = "CHARACTER SET = utf8mb4 COLLATE = utf8mb4_bin ROW_FORMAT = DYNAMIC";
            format!("CREATE TABLE IF NOT EXISTS {} ({columns}) {options}", self.table)
        };
        if self.format == Format::Access {
            return self.connection.query_drop(statement("event_time DATETIME NOT NULL, event_data JSON")).await;
        }
        let keyed = |constraint: &str| {
            let hash = "key_hash CHAR(64) GENERATED ALWAYS AS (SHA2(key_name, 256)) STORED";
            statement(&format!("key_name VARCHAR(3072) NOT NULL, {hash} {constraint}, value JSON"))
        };
        let created = self.connection.query_drop(keyed("NOT NULL PRIMARY KEY")).await;
        // MariaDB allows no primary key on a generated column.
        if code(&created) == Some(BAD_SYNTAX) { self.connection.query_drop(keyed("UNIQUE KEY")).await } else { created }
    }
}

#[async_trait]
impl Table for Session {
    async fn write(&mut self, messages: &[Message]) -> Result<Written> {
        let mut result = self.commit(messages).await;
        match code(&result) {
            // Only now, so that a user who may not create tables can fill one that exists.
            Some(NO_SUCH_TABLE) => {
                self.create().await.map_err(shown)?;
                result = self.commit(messages).await;
            }
            Some(UNKNOWN_COLUMN) if self.has_hash => {
                self.has_hash = false;
                result = self.commit(messages).await;
            }
            _ => {}
        }
        match result {
            Ok(()) => Ok(Written::All),
            Err(Error::Server(error)) if ABOUT_A_ROW.contains(&error.code) => {
                Ok(Written::Refused(shown(Error::Server(error)).to_string()))
            }
            Err(error) => Err(shown(error)),
        }
    }
}
