//! `stowd admin target`.

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::{Format, Remote, inputs};
use crate::cli::units;

#[derive(Subcommand)]
pub enum Command {
    /// Test another S3 server, and store it as a target if nothing is wrong
    Add(Box<NewTarget>),
    /// Show each target's state, and the last failure of its health check
    List,
    /// Test a target, and name what is wrong with it
    Test {
        name: String,
        #[command(flatten)]
        expected: Expected,
    },
    /// Remove a target that was added by command, and that nothing uses
    Remove { name: String },
}

#[derive(Args)]
pub struct Expected {
    /// A bucket at the target, which must be versioned and writable
    #[arg(long, value_name = "NAME")]
    bucket: Option<String>,
    /// The bucket must also have Object Lock
    #[arg(long, requires = "bucket")]
    lock: bool,
}

#[derive(Args)]
pub struct NewTarget {
    name: String,
    /// The target, such as https://tokyo.example.net
    #[arg(long, value_name = "URL")]
    endpoint: String,
    // With the id of the general flag, it takes that one's place in this command.
    /// The target's region [default: the one that it names]
    #[arg(long)]
    region: Option<String>,
    /// An access key of the target
    #[arg(long, value_name = "ID")]
    access_key: String,
    /// A file that holds its secret key; - is standard input
    #[arg(long, value_name = "FILE", default_value = "-")]
    secret_file: PathBuf,
    /// PEM certificates on the server, to trust instead of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A PEM certificate on the server, to show to the target
    #[arg(long, value_name = "FILE", requires = "client_key")]
    client_cert: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// The bytes a second that replication may send, such as 10MiB
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    bandwidth: Option<u64>,
    /// The time between health checks [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    health_interval: Option<Duration>,
    #[command(flatten)]
    expected: Expected,
    /// Take the place of a target that was added under this name
    #[arg(long)]
    replace: bool,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let (route, fields) = match command {
        Command::List => ("target/list", json!({})),
        Command::Remove { name } => ("target/remove", json!({"name": name})),
        Command::Test { name, expected } => {
            ("target/test", json!({"name": name, "bucket": expected.bucket, "lock": expected.lock}))
        }
        Command::Add(new) => {
            let secret = inputs::read(&new.secret_file)?;
            let file = |path: Option<&Path>| {
                path.map(path::absolute).transpose().map(|it| it.map(|it| it.display().to_string()))
            };
            let fields = json!({
                "name": new.name, "endpoint": new.endpoint, "region": new.region, "accessKey": new.access_key,
                "secretKey": secret.trim_end_matches(['\r', '\n']), "caFile": file(new.ca_file.as_deref())?,
                "clientCert": file(new.client_cert.as_deref())?, "clientKey": file(new.client_key.as_deref())?,
                "bandwidth": new.bandwidth, "healthIntervalMs": new.health_interval.map(|it| it.as_millis().to_string()),
                "bucket": new.expected.bucket, "lock": new.expected.lock, "replace": new.replace,
            });
            ("target/add", fields)
        }
    };
    format.print(&remote.call(route, &fields).await?)
}
