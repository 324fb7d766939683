//! The receivers of the log, the audit log and traces, from the `logger` block and MinIO's variables.

use std::collections::{BTreeMap, BTreeSet};

use super::blocks::logger::{HttpLogger, Traces};
use super::error::ConfigError;
use super::overlay::Overlay;
use super::secret::Secret;

#[derive(Clone, Debug)]
pub struct LoggerSettings {
    /// Its key in the file, such as `logger.audit.main`.
    pub name: String,
    pub feed: Feed,
    pub endpoint: Secret,
    pub headers: Vec<(String, Secret)>,
}

/// What a logger is sent.
#[derive(Clone, Debug, PartialEq)]
pub enum Feed {
    Log,
    Audit,
    Traces { service: String, sample_ratio: f64 },
}

pub fn resolve(overlay: Overlay) -> Result<Vec<LoggerSettings>, ConfigError> {
    let block = &overlay.file.config.logger;
    let mut loggers = of_kind(overlay, "http", &block.http, ["MINIO_LOGGER_HTTP", "MINIO_LOGGER_WEBHOOK"])?;
    loggers.extend(of_kind(overlay, "audit", &block.audit, ["MINIO_AUDIT_LOGGER_HTTP", "MINIO_AUDIT_WEBHOOK"])?);
    loggers.extend(block.traces.enabled.then(|| traces(overlay, &block.traces)).transpose()?);
    Ok(loggers)
}

fn traces(overlay: Overlay, block: &Traces) -> Result<LoggerSettings, ConfigError> {
    let mut headers = Vec::new();
    for (name, written) in &block.headers {
        let key = format!("logger.traces.headers.{name}");
        let field = overlay.secret(&key, written, &[])?;
        field.required()?;
        headers.extend(field.header()?.map(|value| (name.clone(), value)));
    }
    Ok(LoggerSettings {
        name: "logger.traces".into(),
        feed: Feed::Traces { service: block.service_name.clone(), sample_ratio: block.sample_ratio },
        endpoint: overlay.secret("logger.traces.endpoint", &block.endpoint, &[])?.http_url()?,
        headers,
    })
}

/// An endpoint in a variable of the `old` family switches its logger on too.
fn of_kind(
    overlay: Overlay,
    kind: &str,
    in_file: &BTreeMap<String, HttpLogger>,
    [old, new]: [&str; 2],
) -> Result<Vec<LoggerSettings>, ConfigError> {
    let (env, patterns) = (overlay.env, [format!("{old}_ENDPOINT[_id]"), format!("{new}_ENABLE[_id]")]);
    let named = patterns.iter().flat_map(|pattern| env.matching(pattern)).map(|(_, id)| id);
    let (absent, mut loggers) = (HttpLogger::default(), Vec::new());
    for id in in_file.keys().map(String::as_str).chain(named).collect::<BTreeSet<_>>() {
        let variable = |stem: &str, name: &str| [stem, "_", name, if id.is_empty() { "" } else { "_" }, id].concat();
        let (current, former) = (variable(new, "ENDPOINT"), variable(old, "ENDPOINT"));
        let written = in_file.get(id).unwrap_or(&absent);
        if !env.switch(&variable(new, "ENABLE"))?.unwrap_or(written.enabled || env.get(&former)?.is_some()) {
            continue;
        }
        let name = format!("logger.{kind}.{}", if id.is_empty() { "_" } else { id });
        let (key, token) = (format!("{name}.endpoint"), variable(new, "AUTH_TOKEN"));
        let endpoint = overlay.secret(&key, &written.endpoint, &[&current, &former])?.http_url()?;
        let authorization = overlay.text(&key, "", &[&token])?.header()?;
        let headers = Vec::from_iter(authorization.map(|value| ("authorization".into(), value)));
        let feed = if kind == "audit" { Feed::Audit } else { Feed::Log };
        loggers.push(LoggerSettings { name, feed, endpoint, headers });
    }
    Ok(loggers)
}
