//! `stowd config`: checks a file, migrates it, or prints the schema. Warnings go to standard error.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Subcommand;

use crate::ambient::System;
use crate::config::{self, Environment, Migration, Settings};
use crate::{iam, server};

#[derive(Subcommand)]
pub enum Command {
    /// Check a config file, with the current environment applied as `serve` would
    Check { file: PathBuf },
    /// Print a config file as the current version
    Migrate {
        file: PathBuf,
        /// Replace the file instead, and keep the old one beside it as FILE.vN.bak
        #[arg(long)]
        write: bool,
    },
    /// Print the JSON Schema of the current version
    Schema,
}

pub fn run(command: Command) -> anyhow::Result<()> {
    let output = match command {
        Command::Check { file } => {
            let loaded = config::load(Some(&file), &Environment::of_server()?)?;
            warn(&loaded.warnings);
            check_buckets(&loaded.settings)?;
            iam::check_identities(&loaded.settings, &System, &System)?;
            format!("{} is valid\n", file.display())
        }
        Command::Migrate { file, write } => migrate(&file, write)?,
        Command::Schema => config::schema(),
    };
    match io::stdout().write_all(output.as_bytes()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Only the store knows the targets that were added by command.
fn check_buckets(settings: &Settings) -> anyhow::Result<()> {
    let is_known = |target: &String| {
        settings.remote_targets.contains_key(target) || settings.site.iter().any(|site| site.name == *target)
    };
    for bucket in server::declared_buckets(settings, &System)? {
        for target in bucket.targets.iter().filter(|target| !is_known(target)) {
            let why = format_args!("{target} is not in remoteTargets, so `stowd admin target add` must have added it");
            warn(&[bucket.fault("replication", why).to_string()]);
        }
    }
    Ok(())
}

fn migrate(file: &Path, write: bool) -> anyhow::Result<String> {
    let migration = Migration::read(file)?;
    warn(migration.warnings());
    if !write {
        return Ok(migration.document());
    }
    let file = file.display();
    Ok(match migration.write().with_context(|| format!("cannot replace {file}"))? {
        Some(backup) => format!("{file} is migrated; the old file is {}\n", backup.display()),
        None => format!("{file} is already the current version\n"),
    })
}

fn warn(warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}
