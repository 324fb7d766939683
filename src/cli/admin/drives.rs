//! `stowd admin drives`, `drain` and `usage`. The server does the moving, so a command that waits can be stopped.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Subcommand;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::{Format, Remote};

pub const POLL: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub enum Command {
    /// List the drives of all pools, add one, or replace one
    Drives {
        #[command(subcommand)]
        change: Option<Change>,
    },
    /// Move all that a drive holds to the others, and take it out of its pool
    Drain {
        /// Its path on the server, or its number
        drive: String,
        #[command(flatten)]
        pool: InPool,
        /// Do it; without this, it only says what would move
        #[arg(long)]
        apply: bool,
        /// Show progress until the drive has left
        #[arg(long, requires = "apply")]
        wait: bool,
        /// Keep the drive after all
        #[arg(long, conflicts_with = "apply")]
        cancel: bool,
    },
    /// Show what each storage class and each pool holds, and how much of it is old versions, uploads and the log
    Usage {
        /// Count them anew from the index, after an older release has written to it
        #[arg(long)]
        recount: bool,
    },
    /// List the gateways that share the store, and show which one leads
    Gateways,
}

#[derive(Subcommand)]
pub enum Change {
    /// The same as no subcommand
    List,
    /// Make a pool larger by a blank drive
    Add {
        /// On the server
        path: String,
        #[command(flatten)]
        pool: InPool,
    },
    /// Put a blank drive in the place of one that is out, and rebuild it in the background
    Replace {
        /// Of the blank drive, on the server
        path: String,
        /// The path or number of the drive that is out [default: the one that was at PATH, or the only one]
        #[arg(long, value_name = "DRIVE")]
        old: Option<String>,
        #[command(flatten)]
        pool: InPool,
        /// Show progress until the rebuild is done
        #[arg(long)]
        wait: bool,
    },
}

#[derive(clap::Args)]
pub struct InPool {
    /// Needed only if several pools have drives
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let note = |text: &str| (format == Format::Table).then(|| eprintln!("{text}"));
    match command {
        Command::Drives { change: None | Some(Change::List) } => {
            let drives = remote.call("drive/list", &json!({})).await?;
            if drives == json!([]) {
                note("The config has no pool of drives.");
            }
            format.print(&drives)?;
        }
        Command::Drives { change: Some(Change::Add { path, pool: InPool { pool } }) } => {
            let added = remote.call("drive/add", &json!({"path": path, "pool": pool})).await?;
            format.print(&added)?;
            remind_of_config(&added, format);
            note("New objects use it now. To spread the old ones over it too, run: stowd admin heal --restripe");
        }
        Command::Drives { change: Some(Change::Replace { path, old, pool: InPool { pool }, wait }) } => {
            let replaced = remote.call("drive/replace", &json!({"path": path, "old": old, "pool": pool})).await?;
            format.print(&replaced)?;
            remind_of_config(&replaced, format);
            if wait {
                until_gone(remote, &replaced["pool"], &replaced["replaces"]).await?;
            } else {
                note("The rebuild is done when the old drive is gone from: stowd admin drives");
            }
        }
        Command::Drain { drive, pool: InPool { pool }, apply, wait, cancel } => {
            let fields = json!({"drive": drive, "pool": pool, "apply": apply, "cancel": cancel});
            let drained = remote.call("drive/drain", &fields).await?;
            format.print(&drained)?;
            if wait {
                until_gone(remote, &drained["pool"], &drained["drive"]).await?;
                note("The drive has left its pool. Take it out of the config.");
            } else if apply {
                note("The drive can be removed once it has no number in: stowd admin drives");
            } else if !cancel {
                note("Nothing was changed. Add --apply to drain the drive.");
            }
        }
        Command::Gateways => {
            let gateways = remote.call("gateway/list", &json!({})).await?;
            if gateways == json!([]) {
                note("The server has an index of its own, which no gateway shares.");
            }
            format.print(&gateways)?;
        }
        Command::Usage { recount } => {
            let usage = remote.call(if recount { "usage/recount" } else { "usage/show" }, &json!({})).await?;
            match format {
                Format::Json => format.print(&usage)?,
                Format::Table => format.print_all(&[&usage["classes"], &usage["pools"], &usage["held"]])?,
            }
            if usage["held"][0].get("count") == Some(&Value::Null) {
                note("The index is still being counted. That starts once no gateway runs an older release.");
            }
        }
    }
    Ok(())
}

fn remind_of_config(answer: &Value, format: Format) {
    if format == Format::Table && answer["isInConfig"] == false {
        eprintln!("The pool remembers this path. List it in the config too, so that a start can find the pool by it.");
    }
}

pub fn bar(total: u64) -> Result<ProgressBar> {
    Ok(ProgressBar::new(total)
        .with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left {msg}")?))
}

async fn until_gone(remote: &mut Remote, pool: &Value, number: &Value) -> Result<()> {
    let progress = bar(0)?;
    loop {
        let drives = remote.call("drive/list", &json!({})).await?;
        let mut all = drives.as_array().into_iter().flatten();
        let Some(drive) = all.find(|drive| drive["pool"] == *pool && drive["drive"] == *number) else { break };
        let problem = drive["problem"].as_str().unwrap_or_default().replace(char::is_control, " ");
        match drive["state"].as_str() {
            Some("draining" | "replaced") => {}
            Some("stuck") => bail!("{problem}. The server keeps trying"),
            _ => bail!("the drain was cancelled"),
        }
        let left = drive["storedBytes"].as_u64().unwrap_or(0);
        let total = progress.length().unwrap_or(0).max(left);
        progress.set_length(total);
        progress.set_position(total - left);
        progress.set_message(problem);
        tokio::time::sleep(POLL).await;
    }
    progress.finish_and_clear();
    Ok(())
}
