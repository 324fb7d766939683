//! `stowd admin bucket`. S3 authorizes each command, as it would the same from any client.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use clap::builder::PossibleValuesParser;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::{Format, Remote, inputs};
use crate::admin::deputy::setting_names;

#[derive(Subcommand)]
pub enum Command {
    /// List the account's buckets
    List,
    /// Make a bucket
    Add {
        bucket: String,
        /// Where it lives [default: the server's region]
        #[arg(long = "in", value_name = "REGION")]
        location: Option<String>,
        /// Keep versions
        #[arg(long)]
        versioning: bool,
        /// Switch Object Lock on, which keeps versions for good
        #[arg(long)]
        lock: bool,
    },
    /// Remove an empty bucket
    Remove { bucket: String },
    /// Delete the objects of a bucket, or those under a prefix
    Empty {
        bucket: String,
        /// Only keys that start with this
        #[arg(long)]
        prefix: Option<String>,
        /// Destroy every version, which cannot be undone
        #[arg(long)]
        versions: bool,
        /// Do it; without this, it only counts
        #[arg(long)]
        apply: bool,
    },
    /// Print a setting, as the JSON that aws s3api takes
    Show(Setting),
    /// Replace a setting; - is standard input
    Set {
        #[command(flatten)]
        setting: Setting,
        file: PathBuf,
    },
    /// Remove a setting
    Unset(Setting),
}

#[derive(clap::Args, serde::Serialize)]
pub struct Setting {
    bucket: String,
    #[arg(value_parser = PossibleValuesParser::new(setting_names()))]
    setting: String,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let answer = match command {
        Command::List => remote.collect("bucket/list", json!({})).await?.into(),
        Command::Add { bucket, location, versioning, lock } => {
            let fields = json!({"bucket": bucket, "region": location, "versioning": versioning, "lock": lock});
            remote.call("bucket/add", &fields).await?
        }
        Command::Remove { bucket } => remote.call("bucket/remove", &json!({"bucket": bucket})).await?,
        Command::Empty { bucket, prefix, versions, apply } => {
            empty(json!({"bucket": bucket, "prefix": prefix, "versions": versions, "apply": apply}), remote).await?
        }
        Command::Show(setting) => {
            return Format::Json.print(&remote.call("setting/show", &json!(setting)).await?["document"]);
        }
        Command::Set { setting, file } => {
            let mut fields = json!(setting);
            fields["document"] = inputs::read(&file)?.into();
            remote.call("setting/set", &fields).await?
        }
        Command::Unset(setting) => remote.call("setting/remove", &json!(setting)).await?,
    };
    format.print(&answer)?;
    if answer["applied"] == false && format == Format::Table {
        eprintln!("Nothing was deleted. Add --apply to do it.");
    }
    Ok(())
}

async fn empty(fields: Value, remote: &mut Remote) -> Result<Value> {
    let (progress, applied, mut count, mut bytes) = (ProgressBar::new_spinner(), fields["apply"].clone(), 0, 0);
    let take = |page: &Value| {
        count += page["count"].as_u64().unwrap_or(0);
        bytes += page["bytes"].as_u64().unwrap_or(0);
        progress.set_message(count.to_string());
    };
    let walked = remote.walk("bucket/empty", fields, take).await;
    progress.finish_and_clear();
    walked.with_context(|| format!("stopped after {count} or more"))?;
    Ok(json!({"count": count, "bytes": bytes, "applied": applied}))
}
