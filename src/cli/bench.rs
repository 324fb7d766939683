//! `stowd bench`: succeeds only if the run was whole, every request passed its check, and nothing was left behind.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::value_parser;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::units;
use crate::ambient::System;
use crate::bench::{self, MAX_OBJECTS, Outcome, Plan, Proof, Target, Workload};
use crate::client::ClientArgs;

#[derive(clap::Args)]
pub struct Args {
    workload: Workload,

    /// The size of each object
    #[arg(short, long, default_value = "4KiB", value_parser = units::size)]
    size: u64,

    /// How many requests to keep in flight, each on its own connection
    #[arg(short, long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(1..))]
    connections: u16,

    /// How long to measure
    #[arg(short, long, value_name = "TIME", default_value = "10s", value_parser = units::duration)]
    duration: Duration,

    /// How many objects to write first and then read or delete [default: 1000, or 10000 to delete; fewer if they are
    /// large]. For put, how many keys to overwrite in turn [default: every key is new]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_OBJECTS))]
    objects: Option<u64>,

    /// An existing bucket to work in, under a prefix of the run's own [default: make a bucket, then remove it]
    #[arg(long, value_name = "NAME", value_parser = bucket_name)]
    bucket: Option<String>,

    /// Leave the objects in that bucket afterwards
    #[arg(long, requires = "bucket")]
    keep: bool,

    /// Put the SHA-256 of each body in its signature, instead of UNSIGNED-PAYLOAD
    #[arg(long)]
    signed_payload: bool,

    /// Send each body in chunks with a CRC32 after them, as AWS's SDKs do. Each connection holds one body in memory
    #[arg(long, conflicts_with = "signed_payload")]
    trailing_checksum: bool,

    /// Ask for SSE-S3 on every write
    #[arg(long)]
    encrypt: bool,

    /// Write each object as a multipart upload, one part after another
    #[arg(long, value_name = "SIZE", value_parser = units::size, conflicts_with = "trailing_checksum")]
    part_size: Option<u64>,

    /// For get, read this many bytes from a random place instead of the whole object
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    range: Option<u64>,

    /// For get, read each object a single time, and stop when all are read
    #[arg(long)]
    once: bool,

    /// Print "prepared" before measuring and "measured" after, on standard error, and wait for a line after each
    #[arg(long)]
    paced: bool,

    /// How long one request may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = units::duration)]
    timeout: Duration,

    /// How many threads make the load [default: half of the cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Print the results as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    server: ClientArgs,
}

pub fn run(args: Args) -> Result<()> {
    let stop = CancellationToken::new();
    let Outcome { report, cleanup } = super::run_on(runtime(&args)?, run_until_signalled(&args, &stop))?;

    let verdict = report.and_then(|report| {
        let text = if args.json { serde_json::to_string_pretty(&report)? } else { report.to_string() };
        writeln!(io::stdout(), "{text}")?;
        let errors = report.total.errors;
        ensure!(errors == 0, "{errors} requests failed, such as:\n  {}", report.error_samples.join("\n  "));
        ensure!(!stop.is_cancelled(), "interrupted, so the figures cover a shorter run");
        Ok(())
    });
    match (verdict, cleanup) {
        (Err(failure), Err(leftover)) => bail!("{failure:#}\nalso, {leftover:#}"),
        (verdict, cleanup) => verdict.and(cleanup),
    }
}

fn runtime(args: &Args) -> io::Result<Runtime> {
    let half_of_the_cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
    match args.threads.map_or_else(half_of_the_cores, NonZeroUsize::get).min(args.connections.into()) {
        0 | 1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

/// The first signal ends the run and lets it clean up; the second gives up on that.
async fn run_until_signalled(args: &Args, stop: &CancellationToken) -> Result<Outcome> {
    let client = args.server.client(args.timeout, Arc::new(System))?;
    let target = Target::new(args.bucket.clone(), &System);
    let &Args { workload, size, connections, duration, objects, encrypt, part_size, range, once, paced, keep, .. } =
        args;
    let proof = match (args.signed_payload, args.trailing_checksum) {
        (true, _) => Proof::Signature,
        (_, true) => Proof::Trailer,
        _ => Proof::Nothing,
    };
    let plan =
        Plan { workload, size, connections, duration, objects, proof, encrypt, part_size, range, once, paced, keep };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut run = std::pin::pin!(bench::run(&client, &target, plan, &System, stop.clone()));
    loop {
        tokio::select! {
            outcome = &mut run => return outcome,
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        ensure!(!stop.is_cancelled(), "interrupted twice: remove {target} yourself");
        if !keep {
            eprintln!("\nStopping and removing {target}; interrupt again to leave it.");
        }
        stop.cancel();
    }
}

/// Servers differ in what they allow, so this refuses only what would not name a bucket in a path.
fn bucket_name(text: &str) -> Result<String, &'static str> {
    let named = text.starts_with(|c: char| c.is_ascii_alphanumeric()) && !text.contains('/');
    named.then(|| text.to_owned()).ok_or("expected a bucket's name alone, without s3:// or a prefix")
}
