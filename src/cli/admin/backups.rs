//! `stowd admin backup`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Show the backups that keep deleted blobs from being collected
    List,
    /// Stop keeping blobs for a backup; restoring it then loses what was deleted or replaced since
    Release { id: String },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    format.print(&match command {
        Command::List => remote.call("backup/list", &json!({})).await?,
        Command::Release { id } => remote.call("backup/release", &json!({"id": id})).await?,
    })
}
