//! The command line, with one file for each subcommand.

mod admin;
mod bench;
mod config;
mod health;
mod migrate;
mod serve;
mod units;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// An S3-compatible, region-aware object-storage gateway
#[derive(Parser)]
#[command(name = "stowd", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Args),
    /// Manage a running server's identities, and preview or rewrap its objects
    Admin(admin::Args),
    /// Measure any S3 server, checking everything that it returns
    Bench(bench::Args),
    /// Ask a running server whether it is ready
    Health(health::Args),
    /// Move a stopped store's index to fjall, sled or PostgreSQL
    Migrate(migrate::Args),
    /// Check, migrate or describe config files
    #[command(subcommand)]
    Config(config::Command),
}

pub fn main() -> ExitCode {
    let result: anyhow::Result<()> = match Cli::parse().command {
        Command::Serve(args) => serve::run(args),
        Command::Admin(args) => admin::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Health(args) => health::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Config(command) => config::run(command),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
