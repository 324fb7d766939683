//! `stowd serve`: runs the server, and prints the lines that connect a client to it.

use std::fmt::Write as _;
use std::io::Write as _;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::ambient::System;
use crate::config::{self, Environment, Loaded, PoolSettings, Settings, Source};
use crate::limits::{BLOCKING_THREADS, THREADS_PER_DRIVE};
use crate::server::{Launch, Origin, Server, Stopped};
use crate::telemetry;

/// Keeps a drive that fails at once from making the server spin.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// A config file, of any version from 2 to 34
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The folder that holds the store; it is made if need be
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,

    /// Where to listen [default: 127.0.0.1:9000]
    #[arg(long, value_name = "HOST:PORT", value_parser = config::parse_address)]
    address: Option<String>,

    /// A bucket that exists before the server is ready; can be repeated
    #[arg(long = "bucket", value_name = "NAME")]
    buckets: Vec<String>,

    /// Serve TLS without a certificate of your own
    #[arg(long, value_name = "MODE")]
    tls: Option<TlsMode>,

    /// Start although more drives of a pool are gone for good than it has parity, to save what is left
    #[arg(long)]
    accept_lost_drives: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TlsMode {
    /// Make a certificate authority in the data folder, for a trial
    SelfSigned,
}

/// What is printed on standard output once the server is ready.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Greeting {
    Whole,
    WithoutCredentials,
    None,
}

pub struct Start {
    pub source: Source,
    pub data: PathBuf,
    pub is_self_signed: bool,
    pub accepts_lost_drives: bool,
    pub greeting: Greeting,
}

pub fn run(args: Args) -> Result<()> {
    let Args { config: file, data, address, buckets, tls, accept_lost_drives: accepts_lost_drives } = args;
    let source = Source { file, env: Environment::of_server()?, address, buckets, command: None };
    start(Start { source, data, is_self_signed: tls.is_some(), accepts_lost_drives, greeting: Greeting::Whole })
}

pub fn start(Start { source, data, is_self_signed, accepts_lost_drives, greeting }: Start) -> Result<()> {
    let (Loaded { mut settings, warnings }, outline) = source.load(&System)?;
    settings.storage.accepts_lost_drives = accepts_lost_drives;
    let journal = telemetry::Journal::new(&settings.loggers);
    let launch = Launch { source, outline, log: telemetry::log::start(settings.log, &journal.outboxes) };
    // For the clients of queues that make their own TLS settings. Their features leave rustls no single default.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));

    let drives = |pool: &PoolSettings| if let PoolSettings::Drives(paths) = pool { paths.len() } else { 0 };
    // Each drive has a share of its own, so one that hangs leaves the others theirs. Threads start only when needed.
    let threads = BLOCKING_THREADS + THREADS_PER_DRIVE * settings.storage.pools.values().map(drives).sum::<usize>();
    let runtime = tokio::runtime::Builder::new_multi_thread().max_blocking_threads(threads).enable_all().build()?;
    let stopped = runtime.block_on(async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut hangup = signal(SignalKind::hangup())?;
        let (shown, system) = (settings.clone(), Arc::new(System));
        let server = Server::start(settings, launch, &data, is_self_signed, journal, system.clone(), system);
        let server = server.await?;
        let config = server.config.clone();
        let reloads = async move {
            while hangup.recv().await.is_some() {
                // The log has the outcome.
                let _ = config.clone().reload(false).await;
            }
        };
        tracing::info!(address = %server.address, data = %data.display(), version = env!("CARGO_PKG_VERSION"), "ready");
        if let (Origin::Generated(file), false) = (&server.credential_origin, greeting == Greeting::Whole) {
            tracing::info!(file = %file.display(), "no root credential was given, so one was generated");
        }
        if greeting != Greeting::None {
            // A closed standard output is no reason to stop serving.
            let _ = std::io::stdout().write_all(instructions(&server, &shown, greeting).as_bytes());
        }
        let shutdown = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                () = reloads => {}
            }
        };
        anyhow::Ok(server.run(shutdown).await)
    })?;
    runtime.shutdown_background();

    if stopped == Stopped::IndexFailed {
        tracing::error!("the index has failed; starting again to recover it");
        std::thread::sleep(RESTART_PAUSE);
        let error = std::process::Command::new(std::env::current_exe()?).args(std::env::args_os().skip(1)).exec();
        return Err(error).context("cannot start again");
    }
    Ok(())
}

/// Every line is a comment or a command, so that the whole can be pasted. A secret is shown only when it is made.
fn instructions(server: &Server, settings: &Settings, greeting: Greeting) -> String {
    let url = |mut address: SocketAddr| {
        if address.ip().is_unspecified() {
            address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
        }
        format!("http{}://{address}", if server.is_tls { "s" } else { "" })
    };
    let endpoint = url(server.address);
    let quote = |text: &str| shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into);

    let mut text = format!("# stowd is ready at {endpoint}. To connect, paste this into a shell:\n");
    let admin = server.admin_address.map(url);
    admin
        .iter()
        .filter(|_| !settings.moves_only_console)
        .for_each(|url| _ = writeln!(text, "# `stowd admin` and IAM take {url} as their endpoint."));
    if settings.has_console {
        let urls = [settings.console_url.as_ref(), admin.as_ref(), settings.public_url.as_ref()];
        let _ = writeln!(
            text,
            "# The console is at {}/_stowd/console/",
            urls.into_iter().flatten().next().unwrap_or(&endpoint)
        );
    }
    let mut export = |name: &str, value: &str| _ = writeln!(text, "export {name}={value}");
    export("AWS_ENDPOINT_URL", &quote(&endpoint));
    export("AWS_DEFAULT_REGION", &quote(settings.region.as_deref().unwrap_or("us-east-1")));
    if let Some(file) = &server.ca_file {
        export("AWS_CA_BUNDLE", &quote(&file.to_string_lossy()));
    }
    if !settings.root_access {
        return text + "# Root access is off. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to a user's key.\n";
    } else if greeting == Greeting::WithoutCredentials {
        return text + "# Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.\n";
    }
    export("AWS_ACCESS_KEY_ID", &quote(&server.credential.access_key));
    text += &match &server.credential_origin {
        Origin::Generated(file) => {
            let secret = server.credential.secret_key.expose();
            format!("export AWS_SECRET_ACCESS_KEY={secret}\n# This credential is kept in {}\n", file.display())
        }
        Origin::Stored(file) => format!("export $(grep AWS_SECRET_ACCESS_KEY {})\n", quote(&file.to_string_lossy())),
        Origin::Given => "# Set AWS_SECRET_ACCESS_KEY to the secret key that you gave the server.\n".into(),
    };
    text + "# Then try: aws s3 mb s3://hello && aws s3 ls\n"
}
