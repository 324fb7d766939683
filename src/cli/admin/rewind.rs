//! `stowd admin rewind`. It can be stopped and run again at any point.

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Format, Remote, inputs};

#[derive(clap::Args)]
pub struct Args {
    bucket: String,
    /// Such as 2030-01-31T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = inputs::moment)]
    to: Timestamp,
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<String>,
    /// Do it; without this, it only lists what would change
    #[arg(long)]
    apply: bool,
}

pub async fn run(Args { bucket, to, prefix, apply }: Args, remote: &mut Remote, format: Format) -> Result<()> {
    let (progress, mut plan) = (ProgressBar::new_spinner(), Vec::new());
    let (mut keys, mut restored, mut hidden) = (0, 0, 0);
    let take = |page: &Value| {
        keys += page["seen"].as_u64().unwrap_or(0);
        for item in page["items"].as_array().into_iter().flatten() {
            *if item["action"] == "restore" { &mut restored } else { &mut hidden } += 1u64;
            plan.extend((!apply).then(|| item.clone()));
        }
        progress.set_message(format!("{keys} keys, {restored} to restore, {hidden} to hide"));
    };
    let fields = json!({"bucket": bucket, "prefix": prefix, "to": to, "apply": apply});
    let walked = remote.walk("bucket/rewind", fields, take).await;
    progress.finish_and_clear();
    if apply {
        walked.context("the rewind has stopped; mend the cause and run it again, which skips what is done")?;
        return format.print(&json!({"bucket": bucket, "keys": keys, "restored": restored, "hidden": hidden}));
    }
    walked?;
    format.print(&plan.into())?;
    if format == Format::Table {
        eprintln!(
            "Of {keys} keys, {restored} would get an old version back, and {hidden} a delete marker. Add --apply to do it."
        );
    }
    Ok(())
}
