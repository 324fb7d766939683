//! `stowd admin replication`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Subcommand;
use indicatif::ProgressBar;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Format, Remote};
use crate::cli::units;

const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(20), Duration::from_millis(500));

/// A TARGET is a remote target's name, and after a colon the bucket there if that has another name.
#[derive(Subcommand)]
pub enum Command {
    /// Replicate a bucket with its existing objects and delete markers, and turn its versioning on
    Add {
        bucket: String,
        #[arg(long, value_name = "TARGET[:BUCKET]")]
        to: String,
        /// Only the keys that start with this
        #[arg(long)]
        prefix: Option<String>,
        /// Also delete a version at the target when it is deleted for good here
        #[arg(long)]
        deletes: bool,
    },
    /// Remove the rules for one target, and drop what it has not got yet
    Remove {
        bucket: String,
        #[arg(long, value_name = "TARGET[:BUCKET]")]
        to: String,
        /// Do it; without this, nothing is changed
        #[arg(long)]
        apply: bool,
    },
    /// Show each bucket and target with its watermark: everything that was written before then is there
    Status { bucket: Option<String> },
    /// Wait until all that has been written so far is at the targets
    Wait {
        #[command(flatten)]
        links: Links,
        /// Give up after this long
        #[arg(long, value_name = "TIME", value_parser = units::duration)]
        within: Option<Duration>,
    },
    /// List the versions that are set aside because they keep failing
    Failed {
        #[command(flatten)]
        links: Links,
    },
    /// Compare both sides, and fail if a target lacks anything
    Verify {
        #[command(flatten)]
        links: Links,
        /// Send what is missing or different again; nothing that is only at the target is deleted
        #[arg(long)]
        apply: bool,
    },
}

#[derive(clap::Args)]
pub struct Links {
    /// Without one, every bucket that is replicated
    bucket: Option<String>,
    /// Only this target
    #[arg(long, value_name = "TARGET[:BUCKET]")]
    to: Option<String>,
}

impl Links {
    /// The server's time, and the status of each link that has an enabled rule or a backlog.
    async fn status(&self, remote: &mut Remote, hurry: bool) -> Result<(Value, Vec<Value>)> {
        let mut answer = remote.call("replication/status", &json!({"bucket": self.bucket, "hurry": hurry})).await?;
        let is_meant = |link: &&Value| {
            let target = link["target"].as_str().unwrap_or_default();
            link["state"] != "disabled"
                && self.to.as_deref().is_none_or(|to| to == target || target.split(':').next() == Some(to))
        };
        let links: Vec<Value> = answer["items"].as_array().into_iter().flatten().filter(is_meant).cloned().collect();
        if links.is_empty() {
            let to = self.to.as_ref().map(|to| format!(" to {to}")).unwrap_or_default();
            bail!(
                "this site replicates {}{to}",
                self.bucket.as_ref().map_or("no bucket".into(), |it| format!("nothing of {it}"))
            );
        }
        Ok((answer["now"].take(), links))
    }
}

fn name_of(link: &Value) -> Value {
    json!({"bucket": link["bucket"], "target": link["target"]})
}

/// The items of a page, each with its link's name before its own fields.
fn items_of(link: &Value, page: &Value) -> Vec<Value> {
    let named = |item: &Value| {
        [name_of(link), item.clone()]
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    };
    page["items"].as_array().into_iter().flatten().map(named).collect()
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    match command {
        Command::Add { bucket, to, prefix, deletes } => {
            let fields = json!({"bucket": bucket, "target": to, "prefix": prefix, "deletes": deletes});
            format.print(&remote.call("replication/add", &fields).await?)
        }
        Command::Remove { bucket, to, apply } => {
            let answer =
                remote.call("replication/remove", &json!({"bucket": bucket, "target": to, "apply": apply})).await?;
            if !apply && format == Format::Table {
                eprintln!("Nothing was changed. Add --apply to remove these rules and drop their backlog.");
            }
            format.print(&answer)
        }
        Command::Status { bucket } => {
            format.print(&remote.call("replication/status", &json!({"bucket": bucket})).await?["items"])
        }
        Command::Wait { links, within } => wait(remote, format, &links, within).await,
        Command::Failed { links } => {
            let mut items = Vec::new();
            for link in links.status(remote, false).await?.1.iter().filter(|link| link["setAside"] != 0) {
                remote.walk("replication/failed", name_of(link), |page| items.extend(items_of(link, page))).await?;
            }
            format.print(&items.into())
        }
        Command::Verify { links, apply } => verify(remote, format, &links, apply).await,
    }
}

async fn wait(remote: &mut Remote, format: Format, links: &Links, within: Option<Duration>) -> Result<()> {
    let (began, progress, mut pause) = (Instant::now(), ProgressBar::new_spinner(), POLL_PAUSES.0);
    let (now, _) = links.status(remote, true).await?;
    loop {
        sleep(pause).await;
        pause = POLL_PAUSES.1.min(pause + POLL_PAUSES.0);
        let is_late = within.is_some_and(|within| began.elapsed() >= within);
        let all = match links.status(remote, true).await {
            Err(error) if Remote::is_passing(&error) && !is_late => continue,
            status => status?.1,
        };
        // These times have one length, so they sort as text.
        let behind: Vec<_> = all.iter().filter(|link| link["watermark"].as_str() <= now.as_str()).collect();
        if behind.is_empty() || is_late {
            progress.finish_and_clear();
            let count = behind.len();
            format.print(&all.into())?;
            ensure!(count == 0, "gave up: {count} of the targets are still behind");
            return Ok(());
        }
        let sum = |name: &str| behind.iter().filter_map(|link| link[name].as_u64()).sum::<u64>();
        let down = behind.iter().filter(|link| link["state"] == "down").count();
        progress.set_message(format!(
            "{} changes wait, {} are set aside, {down} targets are down",
            sum("backlog"),
            sum("setAside")
        ));
        progress.tick();
    }
}

async fn verify(remote: &mut Remote, format: Format, links: &Links, apply: bool) -> Result<()> {
    let (mut items, mut compared, mut pending, progress) = (Vec::new(), 0, 0, ProgressBar::new_spinner());
    for link in links.status(remote, false).await?.1 {
        let mut take = |page: &Value| {
            compared += page["compared"].as_u64().unwrap_or(0);
            pending += page["pending"].as_u64().unwrap_or(0);
            items.extend(items_of(&link, page));
            progress.set_message(format!("{compared} versions compared, {} differences", items.len()));
            progress.tick();
        };
        remote.walk(if apply { "replication/repair" } else { "replication/verify" }, name_of(&link), &mut take).await?;
        let mut there = name_of(&link);
        there["there"] = true.into();
        remote.walk("replication/verify", there, &mut take).await?;
    }
    progress.finish_and_clear();
    let count = |what: &str| items.iter().filter(|item| item["difference"] == what).count();
    let (only_there, set_aside) = (count("only there"), count("set aside"));
    let lacking = items.len() - only_there - set_aside;
    format.print(&items.into())?;
    if format == Format::Table {
        eprintln!(
            "{compared} versions compared, {pending} on their way, {lacking} missing or different, {only_there} only there."
        );
    }
    if apply && lacking > 0 && format == Format::Table {
        eprintln!("They are being sent again. `stowd admin replication wait` tells when they have arrived.");
    }
    ensure!(apply || lacking == 0, "{lacking} versions are missing or different; add --apply to send them again");
    ensure!(set_aside == 0, "{set_aside} versions are set aside; `stowd admin replication failed` says why");
    Ok(())
}
