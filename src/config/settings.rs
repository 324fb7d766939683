//! What the server runs with: the file with its defaults filled in, its secrets read and the environment applied.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use jiff::Timestamp;

use super::address::{DOMAIN, ORIGIN, is_domain, is_origin, parse_network};
use super::blocks::logger::{LogFormat, LogLevel};
use super::blocks::provision::BucketSeed;
use super::blocks::rates::RateLimits;
use super::blocks::storage::Engine;
use super::blocks::{REGION, is_region};
use super::credential::{self, Credential};
use super::database::{self, DatabaseSettings};
use super::environment::Environment;
use super::error::ConfigError;
use super::events::{self, EventSettings};
use super::file::ConfigFile;
use super::identities::{self, Identities};
use super::loggers::{self, LoggerSettings};
use super::master_keys::{self, KmsSettings};
use super::minio;
use super::overlay::Overlay;
use super::providers::{self, LdapSettings, OpaSettings, OpenIdSettings};
use super::sites::{self, RemoteTargetSettings, SiteSettings};
use super::storage::{self, StorageSettings};

#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// HOST:PORT.
    pub address: String,
    pub admin_address: Option<String>,
    /// Whether `admin_address` leaves the APIs and the metrics on S3's port too.
    pub moves_only_console: bool,
    /// On MinIO's routes.
    pub has_public_metrics: bool,
    pub has_console: bool,
    /// These two end with the host or the port.
    pub public_url: Option<String>,
    pub console_url: Option<String>,
    /// In lower case.
    pub domains: Vec<String>,
    pub tls: Option<TlsFiles>,
    pub region: Option<String>,
    pub credential: Option<Credential>,
    /// For an embedded index, which is what the server has without a `database`.
    pub engine: MetaEngine,
    pub database: Option<DatabaseSettings>,
    pub storage: StorageSettings,
    pub events: EventSettings,
    /// The names and the documents have not been checked against S3's rules.
    pub buckets: BTreeMap<String, BucketSeed>,
    pub upload_expiry: Duration,
    pub limits: Limits,
    pub rate_limits: RateLimits,
    pub log: LogSettings,
    pub loggers: Vec<LoggerSettings>,
    pub worm: bool,
    pub root_access: bool,
    pub trusted_proxies: Vec<IpNet>,
    /// For buckets with no CORS rules of their own.
    pub allow_origins: Vec<String>,
    pub customer_keys_over_http: bool,
    pub identities: Identities,
    pub kms: KmsSettings,
    pub openid: Option<OpenIdSettings>,
    pub ldap: Option<LdapSettings>,
    pub opa: Option<OpaSettings>,
    pub remote_targets: BTreeMap<String, RemoteTargetSettings>,
    pub site: Option<SiteSettings>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetaEngine {
    Fjall,
    Sled,
}

impl MetaEngine {
    pub const ALL: [Self; 2] = [Self::Fjall, Self::Sled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Fjall => "fjall",
            Self::Sled => "sled",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|engine| engine.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_connections: usize,
    pub max_transfers: Option<usize>,
    pub header_timeout: Duration,
    pub idle_timeout: Duration,
    pub stall_timeout: Duration,
    pub shutdown_grace: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogSettings {
    pub enabled: bool,
    pub json: bool,
    pub level: tracing::Level,
}

pub fn resolve(file: &ConfigFile, env: &Environment, now: Timestamp) -> Result<Loaded, ConfigError> {
    let config = &file.config;
    let (limits, console) = (&config.limits, &config.logger.console);
    let mut warnings = file.warnings.clone();
    let overlay = Overlay { file, env };
    let settings = Settings {
        address: config.address.as_ref().map_or("127.0.0.1:9000", |address| &address.0).to_owned(),
        admin_address: config.admin_address.as_ref().map(|address| address.0.clone()),
        moves_only_console: false,
        has_public_metrics: minio::has_public_metrics(env, &mut warnings)?,
        has_console: env.switch("MINIO_BROWSER")?.unwrap_or(config.console != Some(false)),
        public_url: origin(&config.public_url, env, "MINIO_SERVER_URL")?,
        console_url: origin(&config.console_url, env, "MINIO_BROWSER_REDIRECT_URL")?,
        domains: domains(file, env)?,
        tls: tls_files(file, &mut warnings),
        region: region(file, env)?,
        credential: credential::resolve(file, env, now)?,
        engine: if config.metadata.engine == Engine::Sled { MetaEngine::Sled } else { MetaEngine::Fjall },
        database: database::resolve(overlay)?,
        storage: storage::resolve(overlay, &mut warnings)?,
        events: events::resolve(overlay)?,
        buckets: buckets(file, env)?,
        upload_expiry: config.uploads.expire_after.0,
        worm: env.switch("MINIO_WORM")?.unwrap_or(config.worm.0),
        root_access: env.switch("MINIO_API_ROOT_ACCESS")?.unwrap_or(config.root_access != Some(false)),
        trusted_proxies: config.trusted_proxies.iter().filter_map(|text| parse_network(text)).collect(),
        allow_origins: allow_origins(file, env)?,
        customer_keys_over_http: config.sse.customer_keys_over_http,
        identities: identities::resolve(file, env)?,
        kms: master_keys::resolve(overlay, &mut warnings)?,
        openid: providers::openid(overlay, &mut warnings)?,
        ldap: providers::ldap(overlay, &mut warnings)?,
        opa: providers::opa(overlay)?,
        remote_targets: sites::remote_targets(overlay)?,
        site: sites::site(&config.site),
        limits: Limits {
            max_connections: limits.max_connections,
            max_transfers: limits.max_transfers,
            header_timeout: limits.header_timeout.0,
            idle_timeout: limits.idle_timeout.0,
            stall_timeout: limits.stall_timeout.0,
            shutdown_grace: limits.shutdown_grace.0,
        },
        rate_limits: config.rate_limits.clone(),
        loggers: loggers::resolve(overlay)?,
        log: LogSettings {
            enabled: console.enabled,
            json: console.format == LogFormat::Json,
            level: match console.level {
                LogLevel::Error => tracing::Level::ERROR,
                LogLevel::Warn => tracing::Level::WARN,
                LogLevel::Info => tracing::Level::INFO,
                LogLevel::Debug => tracing::Level::DEBUG,
            },
        },
    };
    Ok(Loaded { settings, warnings })
}

fn origin(in_file: &str, env: &Environment, variable: &str) -> Result<Option<String>, ConfigError> {
    match env.get(variable)?.unwrap_or(in_file).to_ascii_lowercase().as_str() {
        "" => Ok(None),
        url if is_origin(url) => Ok(Some(url.trim_end_matches('/').to_owned())),
        _ => Err(ConfigError::in_variable(variable, &format!("expected {ORIGIN}"))),
    }
}

fn domains(file: &ConfigFile, env: &Environment) -> Result<Vec<String>, ConfigError> {
    let mut domains = env.list("MINIO_DOMAIN")?;
    if !domains.iter().copied().all(is_domain) {
        return Err(ConfigError::in_variable("MINIO_DOMAIN", &format!("expected {DOMAIN}")));
    }
    if domains.is_empty() {
        domains.extend(file.config.domains.iter().map(String::as_str));
    }
    Ok(domains.iter().map(|domain| domain.trim_end_matches('.').to_ascii_lowercase()).collect())
}

fn allow_origins(file: &ConfigFile, env: &Environment) -> Result<Vec<String>, ConfigError> {
    const NAME: &str = "MINIO_API_CORS_ALLOW_ORIGIN";
    match env.list(NAME)? {
        origins if origins.is_empty() => Ok(file.config.cors.allow_origins.clone()),
        origins if origins.iter().all(|it| *it == "*" || is_origin(it)) => {
            Ok(origins.into_iter().map(Into::into).collect())
        }
        _ => Err(ConfigError::in_variable(NAME, &format!("expected * or {ORIGIN}"))),
    }
}

/// A missing file is only a warning, so that a config can be checked before its certificate is issued.
fn tls_files(file: &ConfigFile, warnings: &mut Vec<String>) -> Option<TlsFiles> {
    let tls = file.config.tls.as_ref()?;
    let mut locate = |key: &str, path: &str| {
        let path = file.folder().join(path);
        let found = file.check(|root| {
            if let Err(error) = path.metadata() {
                root.key("tls").key(key).report(format!("cannot read {}: {error}", path.display()));
            }
        });
        warnings.extend(found.err().map(|warning| warning.to_string()));
        path
    };
    Some(TlsFiles { cert: locate("cert", &tls.cert), key: locate("key", &tls.key) })
}

fn region(file: &ConfigFile, env: &Environment) -> Result<Option<String>, ConfigError> {
    match env.first(&["STOWD_REGION", "MINIO_SITE_REGION", "MINIO_REGION_NAME", "MINIO_REGION"])? {
        Some((_, region)) if is_region(region) => Ok(Some(region.to_owned())),
        Some((name, _)) => Err(ConfigError::in_variable(name, &format!("expected {REGION}"))),
        None => Ok(Some(file.config.region.clone()).filter(|region| !region.is_empty())),
    }
}

fn buckets(file: &ConfigFile, env: &Environment) -> Result<BTreeMap<String, BucketSeed>, ConfigError> {
    let mut buckets = file.config.provision.buckets.clone();
    for name in env.list("STOWD_BUCKETS")? {
        buckets.entry(name.to_owned()).or_default();
    }
    minio::buckets::add(env, &mut buckets)?;
    Ok(buckets)
}
