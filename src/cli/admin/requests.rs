//! `stowd admin explain` and `trace`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use super::drives::POLL;
use super::{Format, Remote, output};

#[derive(Subcommand)]
pub enum Command {
    /// Say who made a recent request, what allowed or refused it, and where its time went
    Explain {
        /// From the response's x-amz-request-id, or from `trace`
        request_id: String,
    },
    /// List the requests that the server has lately served
    Trace {
        /// Only those that failed or took a second or more
        #[arg(long)]
        notable: bool,
        /// Print each new request on a line, until interrupted
        #[arg(long)]
        follow: bool,
    },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    match command {
        Command::Explain { request_id } => {
            let mut request = remote.call("request/explain", &json!({"id": request_id})).await?;
            let Some(fields) = request.as_object_mut().filter(|_| format == Format::Table) else {
                return format.print(&request);
            };
            let [access, stages] = ["access", "stages"].map(|name| fields.shift_remove(name).unwrap_or_default());
            let stages = stages.as_object().into_iter().flatten().map(|(name, ms)| json!({"stage": name, "ms": ms}));
            format.print_all(&[&request, &access, &stages.collect()])
        }
        Command::Trace { notable, follow } => {
            let mut page = remote.call("request/list", &json!({"notable": notable})).await?;
            if !follow {
                return format.print(&page["items"]);
            }
            loop {
                tokio::time::sleep(POLL).await;
                page = remote.call("request/list", &json!({"notable": notable, "since": page["last"]})).await?;
                let line = |item: &Value| if format == Format::Json { format!("{item}\n") } else { output::line(item) };
                let lines: String = page["items"].as_array().into_iter().flatten().map(line).collect();
                // A reader such as `head` has seen all that it wants.
                if io::stdout().write_all(lines.as_bytes()).is_err() {
                    return Ok(());
                }
            }
        }
    }
}
