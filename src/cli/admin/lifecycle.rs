//! `stowd admin lifecycle`: shows what rules would remove or move, and changes nothing.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Format, Remote, inputs};

#[derive(Subcommand)]
pub enum Command {
    /// List what is due in a bucket, now or at a later time
    Preview {
        bucket: String,
        /// Rules to try instead of the bucket's own, as aws-cli's JSON or S3's XML; - is standard input
        #[arg(long, value_name = "FILE")]
        rules: Option<PathBuf>,
        /// Look at this time instead of now
        #[arg(long, value_name = "TIME", value_parser = inputs::moment)]
        at: Option<Timestamp>,
        /// Look this far ahead, such as 30d
        #[arg(long = "in", value_name = "SPAN", value_parser = inputs::from_now, conflicts_with = "at")]
        ahead: Option<Timestamp>,
    },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let Command::Preview { bucket, rules, at, ahead } = command;
    let rules = rules.as_deref().map(inputs::read).transpose()?;
    let items =
        remote.collect("lifecycle/preview", json!({"bucket": bucket, "rules": rules, "at": at.or(ahead)})).await?;
    let (due, protected) = (items.len(), items.iter().filter(|item| item["protected"] == true).count());
    format.print(&Value::Array(items))?;
    if format == Format::Table {
        eprintln!("{due} due, of which {protected} protected and kept. Nothing was changed.");
    }
    Ok(())
}
