//! `stowd admin quota`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{Format, Remote};
use crate::cli::units;

#[derive(Subcommand)]
pub enum Command {
    /// Show what every bucket holds, and its quota
    List,
    /// Show what a bucket holds, and its quota
    Show { bucket: String },
    /// Replace a bucket's quota; what it holds already stays
    #[command(group(clap::ArgGroup::new("limit").required(true).multiple(true)))]
    Set {
        bucket: String,
        /// The most that all its versions may take, such as 500GiB
        #[arg(long, group = "limit", value_name = "SIZE", value_parser = units::size)]
        bytes: Option<u64>,
        /// The most versions that it may have, without delete markers
        #[arg(long, group = "limit", value_name = "N")]
        objects: Option<u64>,
    },
    /// Lift a bucket's quota
    Remove { bucket: String },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let answer = match command {
        Command::List => remote.collect("quota/list", json!({})).await?.into(),
        Command::Show { bucket } => remote.call("quota/show", &json!({"bucket": bucket})).await?,
        Command::Set { bucket, bytes, objects } => {
            remote.call("quota/set", &json!({"bucket": bucket, "bytes": bytes, "objects": objects})).await?
        }
        Command::Remove { bucket } => remote.call("quota/set", &json!({"bucket": bucket})).await?,
    };
    format.print(&answer)
}
