//! `stowd admin kms`: rewraps objects' data keys. It can be stopped and run again at any point.

use anyhow::{Context, Result};
use clap::Subcommand;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Wrap data keys under another master key, or under the newest version of their own
    Rewrap {
        /// [default: every bucket]
        #[arg(value_name = "BUCKET")]
        buckets: Vec<String>,
        /// Only objects under this master key
        #[arg(long, value_name = "KEY")]
        from: Option<String>,
        /// The master key to move them to [default: each object's own]
        #[arg(long, value_name = "KEY")]
        to: Option<String>,
        /// Do it; without this, objects are only counted
        #[arg(long)]
        apply: bool,
    },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let Command::Rewrap { mut buckets, from, to, apply } = command;
    if buckets.is_empty() {
        buckets =
            remote.collect("kms/buckets", json!({})).await?.iter().filter_map(Value::as_str).map(Into::into).collect();
    }
    let (progress, mut rows) = (ProgressBar::new_spinner(), Vec::new());
    for bucket in buckets {
        let (mut seen, mut matched) = (0, 0);
        let count = |page: &Value| {
            seen += page["seen"].as_u64().unwrap_or(0);
            matched += page["matched"].as_u64().unwrap_or(0);
            progress.set_message(format!("{bucket}: {seen} versions"));
        };
        let fields = json!({"bucket": bucket, "from": from, "to": to, "apply": apply});
        remote.walk("kms/rewrap", fields, count).await.with_context(|| format!("bucket {bucket}"))?;
        rows.push(json!({"bucket": bucket, "versions": seen, "matched": matched, "applied": apply}));
    }
    progress.finish_and_clear();
    format.print(&Value::Array(rows))?;
    if !apply && format == Format::Table {
        eprintln!("Nothing was changed. Add --apply to rewrap what matched.");
    }
    Ok(())
}
