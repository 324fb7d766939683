//! `stowd admin pool`. A drain runs in the server, so a command that waits for it can be stopped.

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::json;

use super::drives::{POLL, bar};
use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Move all that a pool holds to another, while the server serves
    Drain {
        /// Its name in the config
        #[arg(required_unless_present = "data_folder")]
        pool: Option<String>,
        /// Drain the server's data folder instead of a pool
        #[arg(long, conflicts_with = "pool")]
        data_folder: bool,
        /// The pool that takes it all
        #[arg(long, value_name = "POOL")]
        to: String,
        /// Do it; without this, it only says what would move
        #[arg(long)]
        apply: bool,
        /// Show progress until the drain ends, and fail if anything is left
        #[arg(long, requires = "apply")]
        wait: bool,
    },
    /// Show the drain that is running, or the last one
    Status {
        /// Show progress until the drain ends, and fail if anything is left
        #[arg(long)]
        wait: bool,
    },
    /// End the drain that is running; what it has moved stays where it is now
    Stop,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    match command {
        Command::Drain { pool, data_folder, to, apply, wait } => {
            let fields = json!({"pool": pool, "dataFolder": data_folder, "to": to, "apply": apply});
            let plan = remote.call("pool/drain", &fields).await?;
            if wait {
                return follow(remote, format).await;
            }
            match (format, apply) {
                (Format::Json, _) => {}
                (_, true) => {
                    eprintln!("It goes on in the background. To follow it, run: stowd admin pool status --wait")
                }
                (_, false) => eprintln!("Nothing was changed. Add --apply to drain it."),
            }
            format.print(&plan)
        }
        Command::Status { wait: true } => follow(remote, format).await,
        Command::Status { wait: false } => format.print(&remote.call("pool/status", &json!({})).await?),
        Command::Stop => format.print(&remote.call("pool/stop", &json!({})).await?),
    }
}

async fn follow(remote: &mut Remote, format: Format) -> Result<()> {
    let progress = bar(0)?;
    let drain = loop {
        let drain = remote.call("pool/status", &json!({})).await?;
        if drain["state"] != "running" {
            break drain;
        }
        let [moved, left] = ["bytes", "storedBytes"].map(|field| drain[field].as_u64().unwrap_or(0));
        progress.set_length(moved + left);
        progress.set_position(moved);
        tokio::time::sleep(POLL).await;
    };
    progress.finish_and_clear();
    format.print(&drain)?;
    ensure!(drain["state"] != "stopped", "the drain was stopped");
    ensure!(drain["failed"] == 0, "{} blobs could not be moved; the server's log says why", drain["failed"]);
    let is_empty = drain["storedBytes"].as_u64().unwrap_or(0) == 0;
    ensure!(is_empty, "something still writes to the pool; restart every gateway with the new config, and drain again");
    Ok(())
}
