//! How to reach PostgreSQL, from `metadata`. An error may name an option of the URL, and never quotes a value.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode, TargetSessionAttrs};

use super::blocks::storage::Engine;
use super::error::ConfigError;
use super::overlay::Overlay;

const CONNECTIONS: usize = 10;
const LEASE: Duration = Duration::from_secs(10);
/// With these, a connection to a machine that has vanished is given up within a minute even while it is idle.
const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct DatabaseSettings {
    /// The primary is one of them.
    pub servers: Vec<DatabaseServer>,
    /// Whether a server's certificate and name are checked.
    pub verifies: bool,
    pub ca_file: Option<PathBuf>,
    pub client_identity: Option<(PathBuf, PathBuf)>,
    pub connections: usize,
    pub lease: Duration,
}

#[derive(Clone, Debug)]
pub struct DatabaseServer {
    /// HOST:PORT, for messages.
    pub name: String,
    pub login: Config,
}

pub fn resolve(overlay: Overlay) -> Result<Option<DatabaseSettings>, ConfigError> {
    let block = &overlay.file.config.metadata;
    if block.engine != Engine::Postgres {
        return Ok(None);
    }
    let url = overlay.secret("metadata.url", &block.url, &[])?;
    let mut settings =
        DatabaseSettings::from_url(url.as_str().trim()).map_err(|error| url.error(&format!("{error:#}")))?;
    let files = settings.client_identity.iter_mut().flat_map(|(cert, key)| [cert, key]).chain(&mut settings.ca_file);
    files.for_each(|file| *file = overlay.file.folder().join(&file));
    settings.connections = block.connections.unwrap_or(CONNECTIONS);
    settings.lease = block.lease.map_or(LEASE, |lease| lease.0);
    Ok(Some(settings))
}

impl DatabaseSettings {
    /// Reads a URL as libpq does, but `sslmode=require` verifies the server too.
    pub fn from_url(url: &str) -> Result<Self> {
        let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
        ensure!(is_url, "expected a URL that starts with postgres://");
        ensure!(url.matches('@').count() <= 1, "expected each @ but the one after the login to be written as %40");
        let after_login = url.find('@').unwrap_or(0);
        let (front, query) = url[after_login..].find('?').map_or((url, "?"), |at| url.split_at(after_login + at));

        let (mut mode, mut ca_file, mut cert, mut key, mut rest) = (None, None, None, None, Vec::new());
        for pair in query[1..].split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').context("expected options of the form NAME=VALUE")?;
            let value = percent_decode_str(value).decode_utf8_lossy();
            match (name, &*value) {
                ("sslmode", "disable") => mode = Some(SslMode::Disable),
                ("sslmode", "prefer") => mode = Some(SslMode::Prefer),
                ("sslmode", "require" | "verify-ca" | "verify-full") => mode = Some(SslMode::Require),
                ("sslmode", _) => bail!("expected sslmode to be disable, prefer, require, verify-ca or verify-full"),
                ("sslrootcert", "system") => mode = mode.or(Some(SslMode::Require)),
                ("sslrootcert", path) => ca_file = Some(PathBuf::from(path)),
                ("sslcert", path) => cert = Some(PathBuf::from(path)),
                ("sslkey", path) => key = Some(PathBuf::from(path)),
                ("target_session_attrs", "primary") => {}
                _ if name == "hostaddr" || name.starts_with("keepalives") || name == "tcp_user_timeout" => {
                    bail!("the option {name} is not supported")
                }
                _ => rest.push(pair),
            }
        }
        ensure!(cert.is_some() == key.is_some(), "expected both sslcert and sslkey, or neither");
        let given: Config = format!("{front}?{}", rest.join("&")).parse()?;
        ensure!(
            given.get_user().is_some_and(|user| !user.is_empty()),
            "expected a user, as in postgres://USER@HOST/DATABASE"
        );
        ensure!(
            given.get_target_session_attrs() != TargetSessionAttrs::ReadOnly
                && given.get_load_balance_hosts() == LoadBalanceHosts::Disable,
            "target_session_attrs and load_balance_hosts cannot choose another server than the primary"
        );
        // Whoever names an authority wants it used.
        let mode = mode.unwrap_or(if ca_file.is_some() { SslMode::Require } else { SslMode::Prefer });
        Ok(Self {
            servers: servers(&given, mode)?,
            verifies: mode == SslMode::Require || ca_file.is_some(),
            ca_file,
            client_identity: cert.zip(key),
            connections: CONNECTIONS,
            lease: LEASE,
        })
    }
}

fn servers(given: &Config, mode: SslMode) -> Result<Vec<DatabaseServer>> {
    let mut shared = Config::new();
    shared.ssl_mode(mode).ssl_negotiation(given.get_ssl_negotiation()).channel_binding(given.get_channel_binding());
    shared.application_name(given.get_application_name().unwrap_or("stowd"));
    shared.keepalives_idle(KEEPALIVE).keepalives_interval(KEEPALIVE).keepalives_retries(3);
    given.get_user().map(|user| shared.user(user));
    given.get_password().map(|password| shared.password(password));
    given.get_dbname().map(|name| shared.dbname(name));
    given.get_options().map(|options| shared.options(options));
    given.get_connect_timeout().map(|&timeout| shared.connect_timeout(timeout));

    let (hosts, ports) = (given.get_hosts(), given.get_ports());
    ensure!(!hosts.is_empty(), "expected a host, as in postgres://USER@HOST/DATABASE");
    let server = |(at, host): (usize, &Host)| {
        // A port among the options is one more in the list, and holds for every host.
        let port = if ports.len() == hosts.len() { ports.get(at) } else { ports.last() }.map_or(5432, |&port| port);
        let mut login = shared.clone();
        let name = match host {
            Host::Tcp(name) => (login.host(name), format!("{name}:{port}")).1,
            Host::Unix(folder) => (login.host_path(folder).ssl_mode(SslMode::Disable), folder.display().to_string()).1,
        };
        login.port(port);
        DatabaseServer { name, login }
    };
    Ok(hosts.iter().enumerate().map(server).collect())
}
