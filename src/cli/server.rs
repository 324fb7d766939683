//! `stowd server`: `serve`, with MinIO's command line and defaults.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};
use twox_hash::XxHash3_64;

use super::serve::{self, Greeting, Start};
use crate::config::{self, Environment, ServerCommand, Source};

#[derive(clap::Args)]
pub struct Args {
    /// One folder for the store, or the drives of an erasure-coded pool, as in /mnt/disk{1...4} [env: MINIO_VOLUMES]
    #[arg(value_name = "DIR")]
    folders: Vec<String>,

    /// Where to listen [default: :9000, which is every interface] [env: MINIO_ADDRESS]
    #[arg(long, value_name = "HOST:PORT", value_parser = config::parse_address)]
    address: Option<String>,

    /// A port of its own for the console [env: MINIO_CONSOLE_ADDRESS]
    #[arg(long, value_name = "HOST:PORT", value_parser = config::parse_address)]
    console_address: Option<String>,

    /// Serve TLS if this folder has public.crt and private.key [default: ~/.minio/certs]
    #[arg(long, short = 'S', value_name = "DIR")]
    certs_dir: Option<PathBuf>,

    /// A JSON config file, of any version from 2 to 34
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// With several drives, the folder for the server's own files [default: one in ~/.stowd]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// Do not print how to connect
    #[arg(long)]
    quiet: bool,

    /// Log as JSON, and print nothing else
    #[arg(long)]
    json: bool,

    /// Print no credentials
    #[arg(long)]
    anonymous: bool,

    /// Start although more drives are gone for good than there is parity, to save what is left
    #[arg(long)]
    accept_lost_drives: bool,
}

pub fn run(args: Args) -> Result<()> {
    let env = Environment::of_server()?;
    let mut command = ServerCommand::new(&args.folders, &env)?;
    (command.console_address, command.certs_dir, command.logs_json) = (args.console_address, args.certs_dir, args.json);
    ensure!(args.data.is_none() || command.folders.len() > 1, "--data is for several drives; one DIR holds everything");
    let mut passing = None;
    let data = match args.data.or_else(|| data_folder(&command.folders)) {
        Some(data) => data,
        // A service's user often has no home. The drives have copies of all that matters.
        None => {
            passing.insert(tempfile::tempdir().context("cannot make a data folder; give --data")?).path().join("data")
        }
    };
    let greeting = match (args.quiet || args.json, args.anonymous) {
        (true, _) => Greeting::None,
        (_, true) => Greeting::WithoutCredentials,
        _ => Greeting::Whole,
    };
    let source = Source { file: args.config, env, address: args.address, buckets: Vec::new(), command: Some(command) };
    serve::start(Start { source, data, is_self_signed: false, accepts_lost_drives: args.accept_lost_drives, greeting })
}

/// A pool's is named after its first drive, so that it stays the same when drives are added.
fn data_folder(folders: &[PathBuf]) -> Option<PathBuf> {
    let [first, _, ..] = folders else { return folders.first().cloned() };
    let is_fit = |home: &Path| access(home, Access::WRITE_OK).is_ok() && !folders.iter().any(|it| home.starts_with(it));
    let name = XxHash3_64::oneshot(first.as_os_str().as_encoded_bytes());
    std::env::home_dir().filter(|home| is_fit(home)).map(|home| home.join(format!(".stowd/{name:016x}")))
}
