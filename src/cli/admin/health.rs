//! `stowd admin status`, `traffic` and `speedtest`.

use anyhow::Result;
use clap::Subcommand;
use indicatif::HumanBytes;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Format, Remote, units};

#[derive(Subcommand)]
pub enum Command {
    /// Show the server's capacity, and whatever needs attention
    Status,
    /// Show the S3 requests of the last five minutes, at the gateway that answers
    Traffic,
    /// Measure writes, reads and deletes inside the server. It slows other requests while it runs
    Speedtest {
        /// Of each object, up to 256MiB [default: 1MiB]
        #[arg(long, value_parser = units::size)]
        size: Option<u64>,
        /// Operations at once, up to 256 [default: 16]
        #[arg(long, value_name = "NUMBER")]
        concurrency: Option<u64>,
        /// For each of the three operations, up to 15 [default: 5]
        #[arg(long)]
        seconds: Option<u64>,
    },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    match command {
        Command::Status => print_status(&remote.call("server/status", &json!({})).await?, format),
        Command::Traffic => print_traffic(&remote.call("server/traffic", &json!({})).await?, format),
        Command::Speedtest { size, concurrency, seconds } => {
            let fields = json!({"size": size, "concurrency": concurrency, "seconds": seconds});
            print_speeds(remote.call("server/speedtest", &fields).await?, format)
        }
    }
}

fn print_speeds(mut speeds: Value, format: Format) -> Result<()> {
    if format == Format::Json {
        return format.print(&speeds);
    }
    for speed in speeds["items"].as_array_mut().into_iter().flatten() {
        let bytes = speed["bytesPerSecond"].as_u64().filter(|&bytes| bytes > 0);
        speed["bytesPerSecond"] = bytes.map(|bytes| HumanBytes(bytes).to_string()).into();
    }
    format.print(&speeds["items"])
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
