//! `stowd migrate`: moves a stopped store's index between fjall, sled and PostgreSQL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount, ProgressBar};

use crate::ambient::System;
use crate::config::{self, Environment, LogSettings, MetaEngine};
use crate::meta::copy::Progress;
use crate::server::migration::{Migrated, Migration, Stage, Target};
use crate::telemetry;

#[derive(clap::Args)]
pub struct Args {
    /// The config that the store is served with now
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The store's folder
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,

    /// fjall, sled, or the new config file, whose `metadata` says where the index goes
    #[arg(long, value_name = "ENGINE|FILE")]
    to: String,

    /// Do it; without this, it only says what would move
    #[arg(long)]
    apply: bool,
}

pub fn run(args: Args) -> Result<()> {
    let environment = Environment::of_server()?;
    let settings = config::load(args.config.as_deref(), &environment)?.settings;
    telemetry::log::start(LogSettings { level: tracing::Level::WARN, ..settings.log }, &[]);
    let target = match MetaEngine::named(&args.to) {
        Some(engine) => Target::Embedded(engine),
        None => {
            ensure!(
                args.to != "postgres" && !args.to.contains("://"),
                "give --to the new config file, which has the database's URL"
            );
            let new = config::load(Some(Path::new(&args.to)), &environment)?.settings;
            new.database.map_or(Target::Embedded(new.engine), Target::Postgres)
        }
    };
    let (engine, bar) = (target.name(), ProgressBar::new_spinner());
    let place = match &target {
        Target::Embedded(_) => format!("{engine} in {}", std::path::absolute(&args.data)?.display()),
        Target::Postgres(_) => engine.into(),
    };
    let on_progress = &|stage, progress| {
        let doing = match stage {
            Stage::Counting => "Counting",
            Stage::Copying => "Copying",
            Stage::Verifying => "Verifying",
        };
        bar.set_message(format!("{doing}: {}", amount(progress)));
    };
    let (clock, entropy) = (Arc::new(System), Arc::new(System));
    let migration = Migration { settings, target, applies: args.apply, on_progress, clock, entropy };
    let runtime = tokio::runtime::Runtime::new()?;
    let migrated = runtime.block_on(migration.run(&args.data));
    runtime.shutdown_background();
    bar.finish_and_clear();

    let Migrated { copied, leftovers } = migrated?;
    match (copied, args.apply) {
        (Some(counted), false) => println!("{} would move to {place}. Add --apply to move them.", amount(counted)),
        (Some(copied), true) => {
            println!(
                "Moved {} to {place}, and verified them. This run made {} writes.",
                amount(copied),
                HumanCount(copied.differences)
            );
            println!("From now on, start stowd with metadata.engine set to \"{engine}\".");
        }
        (None, false) => {
            println!("The index is on {engine}. If its migration was cut short, add --apply to finish it.")
        }
        (None, true) => println!("The index is on {engine}."),
    }
    leftovers.iter().for_each(|folder| println!("The old index in {} can be deleted.", folder.display()));
    Ok(())
}

fn amount(Progress { rows, bytes, log_entries, .. }: Progress) -> String {
    format!("{} rows ({}) and {} log entries", HumanCount(rows), HumanBytes(bytes), HumanCount(log_entries))
}
