//! `stowd admin status` and `traffic`.

use anyhow::Result;
use clap::Subcommand;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Show the server's capacity, and whatever needs attention
    Status,
    /// Show the S3 requests of the last five minutes, at the gateway that answers
    Traffic,
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    match command {
        Command::Status => print_status(&remote.call("server/status", &json!({})).await?, format),
        Command::Traffic => print_traffic(&remote.call("server/traffic", &json!({})).await?, format),
    }
}

fn print_status(status: &Value, format: Format) -> Result<()> {
    if format == Format::Json {
        return format.print(status);
    }
    let (capacity, attention) = (&status["capacity"], &status["attention"]);
    let mut facts = json!({
        "name": status["name"], "version": status["version"], "started": status["started"],
        "totalBytes": capacity["totalBytes"], "freeBytes": capacity["freeBytes"],
        "certificateExpires": status["certificateExpires"],
    });
    if *attention != json!([]) {
        return format.print_all(&[&facts, attention]);
    }
    facts["needsAttention"] = "nothing".into();
    format.print(&facts)
}

/// The table leaves out the steps in which nothing happened.
fn print_traffic(traffic: &Value, format: Format) -> Result<()> {
    if format == Format::Json {
        return format.print(traffic);
    }
    let mut steps = traffic["seconds"].as_array().cloned().unwrap_or_default();
    steps.retain(|step| step["requests"] != 0);
    for step in &mut steps {
        step["time"] = Timestamp::from_second(step["time"].as_i64().unwrap_or(0))?.to_string().into();
    }
    if steps.is_empty() {
        eprintln!("There was no S3 request in the last five minutes.");
    }
    format.print(&steps.into())
}
