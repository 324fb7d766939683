//! One transaction for each wave, whose commit acknowledges it. Distinct objects get distinct rows, NUL or not.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::{DbError, SqlState};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Config, Error};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::Message;
use super::tables::{Batches, Table, Written, dial};
use crate::config::TargetSettings;
use crate::config::blocks::notify::logins::Tls;
use crate::config::blocks::notify::tables::{Format, Postgresql};
use crate::limits::EVENT_CONNECT;

pub struct Session {
    client: Client,
    format: Format,
    table: String,
    _driver: AbortOnDropHandle<Result<(), Error>>,
}

pub async fn connect(block: &Postgresql, settings: &TargetSettings) -> Result<Batches<Session>> {
    let table = block.quoted_table().context("its table has no valid name")?;
    let (login, options) = block.login()?;
    let mut config = Config::new();
    config.application_name(options.application_name.as_deref().unwrap_or("stowd")).ssl_mode(match login.tls {
        Tls::Off => SslMode::Disable,
        Tls::IfOffered => SslMode::Prefer,
        Tls::Required => SslMode::Require,
    });
    if !login.user.is_empty() {
        config.user(&login.user);
    }
    if !login.password.is_empty() {
        config.password(&login.password);
    }
    if !login.database.is_empty() {
        config.dbname(&login.database);
    }
    if !options.server_options.is_empty() {
        config.options(&options.server_options);
    }
    let mut settings = settings.clone();
    settings.ca_file = settings.ca_file.or(options.ca_file);
    settings.client_identity = settings.client_identity.or(options.client_cert.zip(options.client_key));
    let mut tls = MakeRustlsConnect::new(super::tls(&settings)?);
    let tls = MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls, &login.host)?;
    let connecting = async { config.connect_raw(dial(&login.host, login.port).await?, tls).await.map_err(shown) };
    let connected = timeout(options.connect_timeout.unwrap_or(EVENT_CONNECT), connecting).await;
    let (client, driver) = connected.ok().context("it did not accept a connection in time")??;
    Ok(Batches(Session { client, format: block.format, table, _driver: AbortOnDropHandle::new(tokio::spawn(driver)) }))
}

/// Leaves out the server's detail, which repeats the row.
fn shown(error: Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(error) => anyhow!("it answered {}: {}", error.code().code(), error.message()),
        None => error.into(),
    }
}

/// Bad data, a size limit or a named constraint. A missing value or partition is the table's fault, and has no name.
fn is_about_a_row(error: &DbError) -> bool {
    match error.code().code().get(..2) {
        Some("22") => true,
        Some("23") => error.constraint().is_some() && *error.code() != SqlState::NOT_NULL_VIOLATION,
        Some("54") => error.constraint().is_some() || error.message().starts_with("index row"),
        _ => false,
    }
}

/// Text cannot hold NUL. An escaped path also has its first slash escaped, so that it is no other object's path.
fn row_key(path: &str) -> String {
    match path.contains('\0') {
        true => path.replace('%', "%25").replace('\0', "%00").replacen('/', "%2F", 1),
        false => path.to_owned(),
    }
}

/// Nor can JSONB. The record's key is form-encoded, so it loses nothing here.
fn without_nul(value: Value) -> Value {
    let clean = |text: String| text.replace('\0', "\u{fffd}");
    match value {
        Value::String(text) => clean(text).into(),
        Value::Array(items) => items.into_iter().map(without_nul).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (clean(name), without_nul(value))).collect(),
        other => other,
    }
}

impl Session {
    /// No statement is named, so a pooler may stand in between.
    async fn commit(&mut self, messages: &[Message]) -> Result<(), Error> {
        let (table, is_log) = (&self.table, self.format == Format::Access);
        let (mut removed, mut heads, mut documents) = (Vec::new(), Vec::new(), Vec::new());
        for message in messages {
            if message.removes && !is_log {
                removed.push(row_key(&message.path));
            } else {
                heads.push(if is_log { format!("{:.3}", message.time) } else { row_key(&message.path) });
                documents.push(without_nul(message.document()).to_string());
            }
        }
        let transaction = self.client.transaction().await?;
        if !removed.is_empty() {
            let delete = format!("DELETE FROM {table} WHERE key = ANY($1)");
            transaction.query_typed(&delete, &[(&removed, Type::TEXT_ARRAY)]).await?;
        }
        if !heads.is_empty() {
            let rows = "document::jsonb FROM unnest($1, $2) AS wave (head, document)";
            let insert = match is_log {
                true => format!("INSERT INTO {table} (event_time, event_data) SELECT head::timestamptz, {rows}"),
                false => format!(
                    "INSERT INTO {table} (key, value) SELECT head, {rows} \
                     ON CONFLICT (key) DO UPDATE SET value = EXCLUDED.value"
                ),
            };
            transaction.query_typed(&insert, &[(&heads, Type::TEXT_ARRAY), (&documents, Type::TEXT_ARRAY)]).await?;
        }
        transaction.commit().await
    }

    async fn create(&self) -> Result<(), Error> {
        let columns = match self.format {
            Format::Namespace => "key VARCHAR PRIMARY KEY, value JSONB",
            Format::Access => "event_time TIMESTAMP WITH TIME ZONE NOT NULL, event_data JSONB",
        };
        self.client.batch_execute(&format!("CREATE TABLE IF NOT EXISTS {} ({columns})", self.table)).await
    }
}

#[async_trait]
impl Table for Session {
    async fn write(&mut self, messages: &[Message]) -> Result<Written> {
        let mut result = self.commit(messages).await;
        // Only now, so that a user who may not create tables can fill one that exists.
        if result.as_ref().is_err_and(|error| error.code() == Some(&SqlState::UNDEFINED_TABLE)) {
            self.create().await.map_err(shown)?;
            result = self.commit(messages).await;
        }
        match result {
            Ok(()) => Ok(Written::All),
            Err(error) if error.as_db_error().is_some_and(is_about_a_row) => {
                Ok(Written::Refused(shown(error).to_string()))
            }
            Err(error) => Err(shown(error)),
        }
    }
}
