//! `stowd admin events` and `changes`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::{Value, json};

use super::output::line;
use super::{Format, Remote};

const WAIT_SECONDS: u64 = 5;
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Command {
    /// Show each notification target's state and backlog, test one, or see to its dead letters
    Events {
        #[command(subcommand)]
        action: Option<Action>,
    },
    /// Print a bucket's changes in order, one a line, each with the cursor to go on from
    Changes {
        bucket: String,
        /// A cursor, a time such as 2030-01-31T12:00:00Z, oldest or now
        #[arg(long, value_name = "CURSOR|TIME", default_value = "oldest")]
        since: String,
        /// Wait for more, also across restarts of the server
        #[arg(long)]
        follow: bool,
    },
}

/// A TARGET is its ARN, or the ID:KIND that the ARN ends in.
#[derive(Subcommand)]
pub enum Action {
    /// The same as no subcommand
    List,
    /// Send a test event, and wait for the target to acknowledge it
    Test { target: String },
    /// List the events that the target has rejected for good
    Dead { target: String },
    /// Send the dead letters again
    Retry { target: String },
    /// Drop the dead letters
    Discard {
        target: String,
        /// Drop the events that wait instead
        #[arg(long)]
        backlog: bool,
        /// Do it; without this, nothing is dropped
        #[arg(long)]
        apply: bool,
    },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let action = match command {
        Command::Changes { bucket, since, follow } => return changes(remote, format, bucket, since, follow).await,
        Command::Events { action } => action.unwrap_or(Action::List),
    };
    let count = |page: &Value, name: &str| page[name].as_u64().unwrap_or(0);
    match action {
        Action::List => format.print(&remote.call("event/list", &json!({})).await?),
        Action::Test { target } => format.print(&remote.call("event/test", &json!({"target": target})).await?),
        Action::Dead { target } => format.print(&remote.collect("event/dead", json!({"target": target})).await?.into()),
        Action::Retry { target } => {
            let (mut delivered, mut rejected) = (0, 0);
            let add = |page: &Value| {
                (delivered, rejected) = (delivered + count(page, "delivered"), rejected + count(page, "rejected"))
            };
            remote.walk("event/retry", json!({"target": target}), add).await?;
            format.print(&json!({"delivered": delivered, "rejected": rejected}))?;
            ensure!(rejected == 0, "{rejected} events were rejected again");
            Ok(())
        }
        Action::Discard { target, backlog, apply } => {
            let all = remote.call("event/list", &json!({})).await?;
            let name = target.splitn(5, ':').nth(4).unwrap_or(&target);
            let is_meant = |row: &&Value| row["arn"].as_str().and_then(|arn| arn.splitn(5, ':').nth(4)) == Some(name);
            let status = all.as_array().into_iter().flatten().find(is_meant);
            let events = status.map(|status| count(status, if backlog { "backlog" } else { "deadLetters" }));
            ensure!(events.is_some(), "there is no notification target {target}");
            if apply {
                remote.walk("event/discard", json!({"target": name, "backlog": backlog}), |_| {}).await?;
            } else if format == Format::Table {
                eprintln!("Nothing was changed. Add --apply to drop these events for good.");
            }
            format.print(&json!({"events": events, "applied": apply}))
        }
    }
}

async fn changes(remote: &mut Remote, format: Format, bucket: String, since: String, follow: bool) -> Result<()> {
    // The first call does not wait, so that `now` becomes a cursor before anything can be missed.
    let (mut fields, mut has_cursor, mut is_cut_off) = (json!({"bucket": bucket, "since": since}), false, false);
    loop {
        let page = match remote.call("change/list", &fields).await {
            Err(error) if follow && has_cursor && Remote::is_passing(&error) => {
                if !std::mem::replace(&mut is_cut_off, true) {
                    eprintln!("warning: {error:#}; trying again");
                }
                tokio::time::sleep(RECONNECT_PAUSE).await;
                continue;
            }
            page => page?,
        };
        let show = |item: &Value| if format == Format::Json { format!("{item}\n") } else { line(item) };
        match io::stdout()
            .write_all(page["items"].as_array().into_iter().flatten().map(show).collect::<String>().as_bytes())
        {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            result => result?,
        }
        if !follow && page["more"] == false {
            eprintln!("To go on from here, use --since {}", page["cursor"].as_str().unwrap_or_default());
            return Ok(());
        }
        (fields["since"], fields["waitSeconds"]) =
            (page["cursor"].clone(), if follow { WAIT_SECONDS } else { 0 }.into());
        (has_cursor, is_cut_off) = (true, false);
    }
}
