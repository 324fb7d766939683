//! `stowd admin heal` and `scrub`. A pass runs in the server, so a command that waits for it can be stopped.

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use super::drives::{POLL, bar};
use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Look for every shard's file, and rebuild those that are missing
    Heal {
        /// Also rewrite objects that would get more drives or more parity today
        #[arg(long, conflicts_with_all = ["status", "stop"])]
        restripe: bool,
        #[command(flatten)]
        control: Control,
    },
    /// Read and verify everything, repair what parity can, and name the objects that it cannot
    Scrub {
        /// Leave out remote pools
        #[arg(long, conflicts_with_all = ["status", "stop"])]
        local: bool,
        #[command(flatten)]
        control: Control,
    },
}

#[derive(clap::Args)]
pub struct Control {
    /// Show progress until the pass ends, and fail if anything could not be repaired
    #[arg(long)]
    wait: bool,
    /// Only show the pass that is running, or the last one
    #[arg(long)]
    status: bool,
    /// End the pass that is running
    #[arg(long, conflicts_with_all = ["status", "wait"])]
    stop: bool,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let (name, fields, control) = match command {
        Command::Heal { restripe, control } => ("heal", json!({"restripe": restripe}), control),
        Command::Scrub { local, control } => ("scrub", json!({"local": local}), control),
    };
    let status = format!("{name}/status");
    let mut pass = match control {
        Control { status: true, .. } => remote.call(&status, &json!({})).await?,
        Control { stop: true, .. } => remote.call(&format!("{name}/stop"), &json!({})).await?,
        Control { .. } => remote.call(&format!("{name}/start"), &fields).await?,
    };
    if control.wait {
        let progress = bar(total_bytes(remote, name).await)?;
        while pass["state"] == "running" {
            progress.set_position(pass["bytes"].as_u64().unwrap_or(0));
            tokio::time::sleep(POLL).await;
            pass = remote.call(&status, &json!({})).await?;
        }
        progress.finish_and_clear();
    }

    let has_failures = pass["failed"] != 0;
    let damaged =
        if name == "scrub" && has_failures { remote.collect("scrub/damaged", json!({})).await? } else { Vec::new() };
    match format {
        Format::Json if name == "scrub" => {
            pass["damaged"] = damaged.into();
            format.print(&pass)?;
        }
        Format::Table if !damaged.is_empty() => format.print_all(&[&pass, &damaged.into()])?,
        _ => format.print(&pass)?,
    }
    if format == Format::Table && pass["state"] == "running" {
        eprintln!("It goes on in the background. To follow it, run: stowd admin {name} --status --wait");
    }
    let advice =
        if name == "scrub" { "objects are damaged" } else { "blobs cannot be repaired; a scrub names their objects" };
    ensure!(!(control.wait && has_failures), "{} {advice}", pass["failed"]);
    ensure!(!(control.wait && pass["state"] == "stopped"), "the {name} was stopped");
    Ok(())
}

/// For the bar alone, so a caller who may not see the usage goes without.
async fn total_bytes(remote: &mut Remote, name: &str) -> u64 {
    let (route, field) = if name == "scrub" { ("usage/show", "bytes") } else { ("drive/list", "storedBytes") };
    let answer = remote.call(route, &json!({})).await.unwrap_or_default();
    let rows = answer.get("classes").unwrap_or(&answer).as_array().into_iter().flatten();
    rows.filter_map(|row: &Value| row[field].as_u64()).sum()
}
