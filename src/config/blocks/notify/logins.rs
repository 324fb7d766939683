//! Reads libpq's connection strings and Go's MySQL DSNs. An error may name an option, and never quotes a value.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use super::tables::{Mysql, Postgresql};

/// Where TLS is used, the certificate and its name are verified.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Tls {
    #[default]
    Off,
    IfOffered,
    Required,
}

#[derive(Default)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub database: String,
    pub tls: Tls,
}

#[derive(Default)]
pub struct PostgresqlOptions {
    pub application_name: Option<String>,
    /// In the form of the server's command line.
    pub server_options: String,
    pub connect_timeout: Option<Duration>,
    pub ca_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

type Pairs = Vec<(String, String)>;

impl Login {
    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        match name {
            _ if value.is_empty() => {}
            "host" => {
                ensure!(!value.contains(['/', ',']), "expected one host, and not a Unix socket");
                self.host = value.trim_matches(['[', ']']).into();
            }
            "port" => self.port = value.parse().ok().context("expected a port number")?,
            "user" => self.user = value.into(),
            "password" => self.password = value.into(),
            _ => self.database = value.into(),
        }
        Ok(())
    }

    fn set_all(&mut self, values: [&str; 5]) -> Result<()> {
        let names = ["host", "port", "user", "password", "dbname"];
        names.into_iter().zip(values).try_for_each(|(name, value)| self.set(name, value))
    }
}

impl Postgresql {
    /// As in MinIO, the separate keys win over the string, and TLS is required unless it says otherwise.
    pub fn login(&self) -> Result<(Login, PostgresqlOptions)> {
        let mut login = Login { host: "localhost".into(), port: 5432, tls: Tls::Required, ..Login::default() };
        let mut options = PostgresqlOptions::default();
        let text = self.connection_string.expose().trim();
        let pairs = match text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://")) {
            Some(rest) => url_pairs(rest, &mut login)?,
            None => keyword_pairs(text).context("expected KEY=VALUE pairs or a postgres:// URL")?,
        };
        for (name, value) in pairs {
            match (name.as_str(), value.as_str()) {
                ("host" | "port" | "user" | "password" | "dbname", _) => login.set(&name, &value)?,
                ("sslmode", "disable") => login.tls = Tls::Off,
                ("sslmode", "prefer") => login.tls = Tls::IfOffered,
                ("sslmode", "require" | "verify-ca" | "verify-full") => login.tls = Tls::Required,
                ("sslmode", _) => {
                    bail!(r#"expected "sslmode" to be disable, prefer, require, verify-ca or verify-full"#)
                }
                ("sslrootcert", "system") => options.ca_file = None,
                ("sslrootcert", _) => options.ca_file = Some(value.into()),
                ("sslcert", _) => options.client_cert = Some(value.into()),
                ("sslkey", _) => options.client_key = Some(value.into()),
                ("application_name", _) => options.application_name = Some(value),
                ("options", _) => options.server_options += &format!(" {value}"),
                ("search_path", _) => {
                    let path = value.replace('\\', r"\\").replace(' ', r"\ ");
                    options.server_options += &format!(" -c search_path={path}");
                }
                ("connect_timeout", _) => {
                    let seconds = value.parse().ok().context(r#"expected "connect_timeout" in whole seconds"#)?;
                    options.connect_timeout = (seconds > 0).then(|| Duration::from_secs(seconds));
                }
                _ => bail!("the option {name:?} is not supported"),
            }
        }
        let paired = options.client_cert.is_some() == options.client_key.is_some();
        ensure!(paired, r#"expected both "sslcert" and "sslkey", or neither"#);
        let has_files = !(self.ca_file.is_empty() && self.client_cert.is_empty());
        ensure!(login.tls != Tls::Off || !has_files, r#""caFile" and "clientCert" need TLS, which "sslmode" disables"#);
        login.set_all([&self.host, &self.port, &self.user, self.password.expose(), &self.database])?;
        Ok((login, options))
    }
}

impl Mysql {
    /// As in MinIO, the DSN wins over the separate keys. A file for TLS turns TLS on.
    pub fn login(&self) -> Result<Login> {
        const FORM: &str = "expected USER:PASSWORD@tcp(HOST:PORT)/DATABASE";
        let has_files = !(self.ca_file.is_empty() && self.client_cert.is_empty());
        let tls = if has_files { Tls::Required } else { Tls::Off };
        let mut login = Login { host: "localhost".into(), port: 3306, tls, ..Login::default() };
        login.set_all([&self.host, &self.port, &self.user, self.password.expose(), &self.database])?;
        let text = self.dsn_string.expose().trim();
        if text.is_empty() {
            return Ok(login);
        }
        // The password is not escaped, so it is the last of each separator that counts.
        let (front, back) = text.rsplit_once('/').context(FORM)?;
        let (account, network) = front.rsplit_once('@').unwrap_or(("", front));
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        ensure!(!network.starts_with("unix"), r#"the protocol "unix" is not supported"#);
        let address = match network {
            "" | "tcp" => "",
            _ => network.strip_prefix("tcp(").and_then(|rest| rest.strip_suffix(')')).context(FORM)?,
        };
        let (host, port) = split_address(address);
        let (database, query) = back.split_once('?').unwrap_or((back, ""));
        login.set_all([host, port, user, password, &decode(database)?])?;
        for (name, value) in query_pairs(query)? {
            match (name.as_str(), value.as_str()) {
                ("tls", "true" | "1") => login.tls = Tls::Required,
                ("tls", "false" | "0") => ensure!(!has_files, r#""caFile" and "clientCert" need "tls" to be true"#),
                ("tls", _) => bail!(r#"expected "tls" to be true or false: certificates are always verified"#),
                // These ask for what is done anyway, or are about reading.
                ("charset", "utf8mb4" | "utf8mb4,utf8") | ("loc", "UTC") | ("parseTime", _) => {}
                ("allowNativePasswords", "true") => {}
                _ => bail!("the option {name:?} is not supported as it is set"),
            }
        }
        Ok(login)
    }
}

fn split_address(address: &str) -> (&str, &str) {
    address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""))
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().ok().context("expected escapes that spell UTF-8")?.into_owned())
}

fn query_pairs(query: &str) -> Result<Pairs> {
    // With an @ here, what looks like an option's name may be a piece of the password.
    ensure!(!query.contains('@'), "expected each @ among the options, and each ? in a password, to be escaped");
    Ok(form_urlencoded::parse(query.as_bytes()).into_owned().collect())
}

/// Takes what follows the scheme.
fn url_pairs(text: &str, login: &mut Login) -> Result<Pairs> {
    let (front, query) = text.split_once('?').unwrap_or((text, ""));
    let pairs = query_pairs(query)?;
    let (account, place) = front.rsplit_once('@').unwrap_or(("", front));
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let (address, database) = place.split_once('/').unwrap_or((place, ""));
    let (host, port) = split_address(address);
    login.set_all([&decode(host)?, port, &decode(user)?, &decode(password)?, &decode(database)?])?;
    Ok(pairs)
}

fn keyword_pairs(mut text: &str) -> Option<Pairs> {
    let mut pairs = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=')?;
        let (name, rest) = (name.trim_end(), rest.trim_start());
        if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_') {
            return None;
        }
        let quoted = rest.strip_prefix('\'');
        let (mut letters, mut value) = (quoted.unwrap_or(rest).chars(), String::new());
        loop {
            match (letters.next(), quoted.is_some()) {
                (None, true) => return None,
                (None, false) | (Some('\''), true) => break,
                (Some(letter), false) if letter.is_whitespace() => break,
                (Some('\\'), _) => value.push(letters.next()?),
                (Some(letter), _) => value.push(letter),
            }
        }
        pairs.push((name.to_owned(), value));
        text = letters.as_str().trim_start();
    }
    Some(pairs)
}

/// The parts of `TABLE` or `SCHEMA.TABLE`, each in `quote`. `fold` is applied to a part that was written without.
pub fn quoted_table(name: &str, quote: char, fold: fn(&str) -> String) -> Option<String> {
    let mut inside = false;
    let parts = name.split(|letter| {
        inside ^= letter == quote;
        letter == '.' && !inside
    });
    let quoted = parts.map(|part| {
        let text = match part.strip_prefix(quote) {
            Some(rest) => rest.strip_suffix(quote)?.to_owned(),
            None => fold(part),
        };
        let is_sound = !text.is_empty() && !text.replace(&format!("{quote}{quote}"), "").contains([quote, '\0']);
        is_sound.then(|| format!("{quote}{text}{quote}"))
    });
    quoted.collect::<Option<Vec<_>>>().filter(|parts| parts.len() <= 2).map(|parts| parts.join("."))
}
