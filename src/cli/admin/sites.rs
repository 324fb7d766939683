//! `stowd admin site`: the state of a site group, and the changes to it. Each is a dry run without `--apply`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use super::output::line;
use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Show the group as this site sees it
    Status,
    /// Take in a site that has left, or whose identities clash with the group's
    Join {
        site: String,
        #[command(flatten)]
        apply: Apply,
    },
    /// Have a site leave the group, with the buckets that only it holds
    Leave {
        site: String,
        #[command(flatten)]
        apply: Apply,
    },
    /// Make this site the primary
    Promote {
        #[command(flatten)]
        apply: Apply,
    },
    /// Make this site the home of buckets that it holds
    Rehome {
        #[arg(required_unless_present = "from")]
        bucket: Option<String>,
        /// All that have their home at this site now
        #[arg(long, value_name = "SITE", conflicts_with = "bucket")]
        from: Option<String>,
        #[command(flatten)]
        apply: Apply,
    },
}

#[derive(clap::Args)]
pub struct Apply {
    /// Do it; without this, it is only shown
    #[arg(long)]
    apply: bool,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let (route, mut fields, Apply { apply }) = match command {
        Command::Status => return status(&remote.call("site/status", &json!({})).await?, format),
        Command::Join { site, apply } => ("site/join", json!({"site": site}), apply),
        Command::Leave { site, apply } => ("site/leave", json!({"site": site}), apply),
        Command::Promote { apply } => ("site/promote", json!({}), apply),
        Command::Rehome { bucket, from, apply } => ("site/rehome", json!({"bucket": bucket, "from": from}), apply),
    };
    fields["apply"] = apply.into();
    format.print(&remote.call(route, &fields).await?)?;
    if !apply && format == Format::Table {
        eprintln!("Nothing was changed. Add --apply to do this.");
    }
    Ok(())
}

fn status(status: &Value, format: Format) -> Result<()> {
    if format == Format::Json {
        return format.print(status);
    }
    format.print(&status["sites"])?;
    for text in ["problems", "notes"].iter().filter_map(|list| status[list].as_array()).flatten() {
        eprint!("{}", line(&json!({"text": text})));
    }
    Ok(())
}
