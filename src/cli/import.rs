//! `stowd import`. It can be stopped and run again at any point.

use std::cell::Cell;
use std::env;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_credential_types::Credentials;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::{Value, json};

use super::admin::Format;
use super::units;
use crate::ambient::System;
use crate::client::{Client, ClientArgs, DEFAULT_REGION, Endpoint};
use crate::minio::import::{Import, Options, Progress};

#[derive(clap::Args)]
pub struct Args {
    /// The server to read, such as https://minio.example.net:9000. Its key pair is read from STOWD_SOURCE_ACCESS_KEY
    /// and STOWD_SOURCE_SECRET_KEY
    source: String,

    /// Do it; without this, it only shows the plan
    #[arg(long)]
    apply: bool,

    /// Only compare the two servers, and change nothing
    #[arg(long, conflicts_with = "apply")]
    verify: bool,

    /// Take only this bucket; it can be given several times [default: all]
    #[arg(long, value_name = "NAME")]
    bucket: Vec<String>,

    /// Leave out users, groups, policies and keys
    #[arg(long)]
    skip_identities: bool,

    /// Delete the versions that came from the source, and that it no longer has
    #[arg(long)]
    prune: bool,

    /// Have the verification read every version from both servers
    #[arg(long)]
    compare_bytes: bool,

    /// How many keys to work on at once
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..=1024))]
    parallel: u16,

    /// The region to sign for at the source; it may correct it
    #[arg(long, value_name = "REGION", default_value = DEFAULT_REGION)]
    source_region: String,

    /// PEM certificates to trust for the source instead of the system's
    #[arg(long, value_name = "FILE")]
    source_ca_bundle: Option<PathBuf>,

    /// How long a server may be silent
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = units::duration)]
    timeout: Duration,

    /// Print one JSON object at the end instead of tables
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: ClientArgs,
}

/// Counts bytes if there are any to send, and otherwise versions.
struct Bar {
    bar: ProgressBar,
    counts_bytes: bool,
    versions: Cell<u64>,
    of: Option<u64>,
}

impl Bar {
    fn new(step: &'static str, versions: Option<u64>, bytes: u64) -> Result<Self> {
        let (length, template) = match versions {
            None => (None, "{spinner} {prefix}: {msg}"),
            Some(_) if bytes > 0 => (Some(bytes), "{prefix} {wide_bar} {msg}, {bytes} at {bytes_per_sec}, {eta} left"),
            Some(_) => (versions, "{prefix} {wide_bar} {msg}, {eta} left"),
        };
        let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(ProgressStyle::with_template(template)?).with_prefix(step);
        Ok(Self { bar, counts_bytes: bytes > 0, versions: Cell::new(0), of: versions })
    }
}

impl Progress for Bar {
    fn advance(&self, versions: u64, bytes: u64) {
        if versions > 0 {
            self.versions.update(|done| done + versions);
            let of = self.of.map(|all| format!(" of {}", HumanCount(all))).unwrap_or_default();
            self.bar.set_message(format!("{}{of} versions", HumanCount(self.versions.get())));
        }
        self.bar.inc(if self.counts_bytes { bytes } else { versions });
    }
}

pub fn run(args: Args) -> Result<()> {
    let variable = |name| env::var(name).ok().filter(|value: &String| !value.is_empty());
    let pair = variable("STOWD_SOURCE_ACCESS_KEY").zip(variable("STOWD_SOURCE_SECRET_KEY"));
    let (id, secret) =
        pair.context("set STOWD_SOURCE_ACCESS_KEY and STOWD_SOURCE_SECRET_KEY to the source's key pair")?;
    let key = Credentials::new(&id, secret, variable("STOWD_SOURCE_SESSION_TOKEN"), None, "environment");
    let endpoint = Endpoint::new(&args.source, args.source_ca_bundle.as_deref()).context("the source")?;
    let source = Client::new(endpoint, Some(key), &args.source_region, args.timeout, Arc::new(System));
    let target = args.target.client(args.timeout, Arc::new(System))?;
    let options = Options {
        parallel: args.parallel.into(),
        prunes: args.prune,
        compares_bytes: args.compare_bytes,
        excuses_newer: args.apply,
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    super::run_on(runtime, async {
        let import = Import::open(source, target, &args.bucket, options).await?;
        let mut output = Output { is_json: args.json, all: json!({}) };
        let stepped = steps(&import, &args, &id, &mut output).await;
        let remarks = import.report.into_remarks();
        output.section("notCarried", "Not carried", json!(remarks))?;
        if args.json {
            Format::Json.print(&output.all)?;
        }
        stepped.context("the import has stopped; run it again, which skips what is done")?;
        let failures = remarks.iter().filter(|remark| remark.is_failure).count();
        ensure!(failures == 0, "{failures} of these are missing or different at the target");
        Ok(())
    })
}

/// Tables are printed as they become known.
struct Output {
    is_json: bool,
    all: Value,
}

impl Output {
    fn section(&mut self, name: &str, title: &str, content: Value) -> Result<()> {
        if !self.is_json && content != json!([]) {
            eprintln!("\n{title}:");
            Format::Table.print(&content)?;
        }
        self.all[name] = content;
        Ok(())
    }
}

fn rows(buckets: &[String], counts: &[impl Serialize]) -> Value {
    let row = |(bucket, counts)| {
        let fields = json!(counts).as_object().cloned().unwrap_or_default();
        [("bucket".to_owned(), json!(bucket))].into_iter().chain(fields).collect::<Value>()
    };
    buckets.iter().zip(counts).map(row).collect()
}

async fn steps(import: &Import, args: &Args, source_key: &str, output: &mut Output) -> Result<()> {
    let (mut plans, bar) = (Vec::new(), Bar::new("Listing", None, 0)?);
    for bucket in &import.buckets {
        plans.push(import.plan(bucket, &bar).await?);
    }
    drop(bar);
    output.section("plan", "Plan", rows(&import.buckets, &plans))?;
    if !(args.skip_identities || args.verify)
        && let Some(counts) = import.carry_identities(source_key, args.apply).await?
    {
        output.section("identities", "Identities", counts)?;
    }
    let versions = Some(plans.iter().map(|plan| plan.versions).sum());
    if args.apply {
        let bar = Bar::new("Copying", versions, plans.iter().map(|plan| plan.transfer_bytes).sum())?;
        for bucket in &import.buckets {
            import.carry(bucket, &bar).await?;
        }
    } else if !args.verify {
        eprintln!("\nNothing was changed. Add --apply to import it.");
        return Ok(());
    }
    let (mut tallies, bar) = (Vec::new(), Bar::new("Verifying", versions, 0)?);
    for bucket in &import.buckets {
        tallies.push(import.verify(bucket, &bar).await?);
    }
    drop(bar);
    output.section("verification", "Verification", rows(&import.buckets, &tallies))
}
