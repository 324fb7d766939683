//! `stowd admin object`. S3 authorizes each command, as it would the same from any client.

use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;

use super::{Format, Remote};
use crate::cli::units;

#[derive(Subcommand)]
pub enum Command {
    /// List a folder of a bucket
    List {
        bucket: String,
        prefix: Option<String>,
        /// Go into its folders too
        #[arg(long)]
        recursive: bool,
        /// With older versions and delete markers
        #[arg(long)]
        versions: bool,
    },
    /// Show an object's size, type, encryption, lock and metadata
    Show(Version),
    /// Delete an object, or destroy one version
    Remove(Version),
    /// Make a copy of an older version the current one
    Revert { bucket: String, key: String, version_id: String },
    /// Make an archived object readable
    Restore {
        #[command(flatten)]
        version: Version,
        /// For how long
        #[arg(long, default_value_t = 1)]
        days: u32,
    },
    /// Print a link with which anyone can download an object
    Share {
        #[command(flatten)]
        version: Version,
        /// How long it works, up to 168h
        #[arg(long = "for", value_name = "TIME", default_value = "1h", value_parser = units::duration)]
        lifetime: Duration,
    },
    /// List an object's tags
    Tags(Version),
    /// Set one tag
    Tag {
        #[command(flatten)]
        version: Version,
        name: String,
        value: String,
    },
    /// Remove one tag
    Untag {
        #[command(flatten)]
        version: Version,
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Version {
    bucket: String,
    key: String,
    /// [default: the current version]
    #[arg(long, value_name = "ID")]
    version_id: Option<String>,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let (verb, Version { bucket, key, version_id }, mut fields) = match command {
        Command::List { bucket, prefix, recursive, versions } => {
            let fields = json!({"bucket": bucket, "prefix": prefix, "recursive": recursive, "versions": versions});
            return format.print(&remote.collect("object/list", fields).await?.into());
        }
        Command::Show(version) => ("show", version, json!({})),
        Command::Remove(version) => ("remove", version, json!({})),
        Command::Revert { bucket, key, version_id } => {
            ("revert", Version { bucket, key, version_id: Some(version_id) }, json!({}))
        }
        Command::Restore { version, days } => ("restore", version, json!({"days": days})),
        Command::Share { version, lifetime } => ("share", version, json!({"seconds": lifetime.as_secs()})),
        Command::Tags(version) => ("tags", version, json!({})),
        Command::Tag { version, name, value } => ("tag", version, json!({"name": name, "value": value})),
        Command::Untag { version, name } => ("untag", version, json!({"name": name})),
    };
    (fields["bucket"], fields["key"], fields["versionId"]) = (bucket.into(), key.into(), version_id.into());
    format.print(&remote.call(&format!("object/{verb}"), &fields).await?)
}
