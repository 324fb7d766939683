//! `stowd admin`: the admin API from a terminal. No secret is ever an argument, where other users could see it.

mod backups;
mod buckets;
mod config;
mod drives;
mod events;
mod health;
mod identities;
mod inputs;
mod kms;
mod lifecycle;
mod objects;
mod output;
mod passes;
mod pools;
mod quotas;
mod remote;
mod replication;
mod requests;
mod rewind;
mod sites;
mod targets;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;

pub(super) use self::output::Format;
use self::remote::Remote;
use super::units;
use crate::ambient::System;
use crate::client::ClientArgs;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// Print JSON instead of a table
    #[arg(long, global = true)]
    json: bool,

    /// How long to wait for each answer
    #[arg(long, global = true, value_name = "TIME", default_value = "60s", value_parser = units::duration)]
    timeout: Duration,

    #[command(flatten)]
    server: ClientArgs,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Identities(identities::Command),
    /// Make and remove buckets, and see and change their settings
    #[command(subcommand)]
    Bucket(buckets::Command),
    /// List, share, tag, bring back and delete objects
    #[command(subcommand)]
    Object(objects::Command),
    /// See what lifecycle rules would remove
    #[command(subcommand)]
    Lifecycle(lifecycle::Command),
    /// Put a versioned bucket back as it was, by adding versions and destroying none
    Rewind(rewind::Args),
    /// Limit what a bucket may hold
    #[command(subcommand)]
    Quota(quotas::Command),
    #[command(flatten)]
    Requests(requests::Command),
    /// Move objects between master keys
    #[command(subcommand)]
    Kms(kms::Command),
    #[command(flatten)]
    Drives(drives::Command),
    #[command(flatten)]
    Passes(passes::Command),
    /// See and end what backups hold; `stowd backup` takes one
    #[command(subcommand)]
    Backup(backups::Command),
    /// Empty a pool into another
    #[command(subcommand)]
    Pool(pools::Command),
    #[command(flatten)]
    Events(events::Command),
    /// Add, test and remove the servers that buckets can be replicated to
    #[command(subcommand)]
    Target(targets::Command),
    /// Replicate buckets, and see and prove how far each target has come
    #[command(subcommand)]
    Replication(replication::Command),
    /// See and change the group of sites
    #[command(subcommand)]
    Site(sites::Command),
    /// See the running config, and reload it
    #[command(subcommand)]
    Config(config::Command),
    #[command(flatten)]
    Health(health::Command),
}

pub fn run(args: Args) -> Result<()> {
    let client = args.server.client(args.timeout, Arc::new(System))?;
    let format = if args.json { Format::Json } else { Format::Table };
    super::block_on(async {
        let remote = &mut Remote::new(client.connection());
        match args.command {
            Command::Identities(command) => identities::run(command, remote, format).await,
            Command::Bucket(command) => buckets::run(command, remote, format).await,
            Command::Object(command) => objects::run(command, remote, format).await,
            Command::Lifecycle(command) => lifecycle::run(command, remote, format).await,
            Command::Rewind(args) => rewind::run(args, remote, format).await,
            Command::Quota(command) => quotas::run(command, remote, format).await,
            Command::Requests(command) => requests::run(command, remote, format).await,
            Command::Drives(command) => drives::run(command, remote, format).await,
            Command::Passes(command) => passes::run(command, remote, format).await,
            Command::Backup(command) => backups::run(command, remote, format).await,
            Command::Pool(command) => pools::run(command, remote, format).await,
            Command::Events(command) => events::run(command, remote, format).await,
            Command::Target(command) => targets::run(command, remote, format).await,
            Command::Replication(command) => replication::run(command, remote, format).await,
            Command::Site(command) => sites::run(command, remote, format).await,
            Command::Config(command) => config::run(command, remote, format).await,
            Command::Health(command) => health::run(command, remote, format).await,
            Command::Kms(command) => kms::run(command, remote, format).await,
        }
    })
}
