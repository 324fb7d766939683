//! The command line, with one file for each subcommand.

mod admin;
mod backup;
mod bench;
mod config;
mod fsck;
mod health;
mod import;
mod migrate;
mod restore;
mod serve;
mod server;
mod stopped;
mod units;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::Runtime;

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
    /// Run the server with MinIO's command line, on all interfaces
    Server(server::Args),
    /// Manage a running server
    Admin(admin::Args),
    /// Copy the buckets of MinIO or any S3 server into a running stowd, and the users of MinIO
    Import(import::Args),
    /// Measure any S3 server, checking everything that it returns
    Bench(bench::Args),
    /// Ask a running server whether it is ready
    Health(health::Args),
    /// Copy a running server's index, and have the server keep the blobs that the copy needs
    Backup(backup::Args),
    /// Make a backup the index of a stopped store
    Restore(restore::Args),
    /// Check a stopped store's index against its data
    Fsck(fsck::Args),
    /// Give a stopped store the newest format, or move its index to fjall, sled or PostgreSQL
    Migrate(migrate::Args),
    /// Check, migrate or describe config files
    #[command(subcommand)]
    Config(config::Command),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    run_on(Runtime::new()?, work)
}

/// It does not wait for what the work leaves behind, such as a name look-up that hangs.
fn run_on<T>(runtime: Runtime, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

pub fn main() -> ExitCode {
    let result: anyhow::Result<()> = match Cli::parse().command {
        Command::Serve(args) => serve::run(args),
        Command::Server(args) => server::run(args),
        Command::Admin(args) => admin::run(args),
        Command::Import(args) => import::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Health(args) => health::run(args),
        Command::Backup(args) => backup::run(args),
        Command::Restore(args) => restore::run(args),
        Command::Fsck(args) => fsck::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Config(command) => config::run(command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "stowd", &mut script);
            std::io::stdout().write_all(&script).map_err(Into::into)
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
