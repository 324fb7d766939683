//! `stowd migrate`: gives a stopped store the newest format, or moves its index between fjall, sled and PostgreSQL.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount, ProgressBar};

use super::block_on;
use super::stopped::StoppedStore;
use crate::ambient::System;
use crate::blobs::drive::FORMAT;
use crate::config::{self, Environment, MetaEngine, Settings};
use crate::meta::copy::Progress;
use crate::server::migration::{self, Migrated, Migration, Stage, Target};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoppedStore,

    /// fjall, sled, or the new config file, whose `metadata` says where the index goes; without this, the store
    /// gets the newest format
    #[arg(long, value_name = "ENGINE|FILE")]
    to: Option<String>,

    /// Do it; without this, it only says what would change
    #[arg(long)]
    apply: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (settings, data) = (args.store.settings()?, &args.store.data);
    let Some(to) = &args.to else { return raise_format(data, &settings, args.apply) };
    let target = match MetaEngine::named(to) {
        Some(engine) => Target::Embedded(engine),
        None => {
            ensure!(
                to != "postgres" && !to.contains("://"),
                "give --to the new config file, which has the database's URL"
            );
            let new = config::load(Some(Path::new(to)), &Environment::of_server()?)?.settings;
            new.database.map_or(Target::Embedded(new.engine), Target::Postgres)
        }
    };
    let (engine, bar) = (target.name(), ProgressBar::new_spinner());
    let place = match &target {
        Target::Embedded(_) => format!("{engine} in {}", std::path::absolute(data)?.display()),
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
    let migrated = block_on(migration.run(data));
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

fn raise_format(data: &Path, settings: &Settings, applies: bool) -> Result<()> {
    match migration::raise_format(data, settings, applies)? {
        FORMAT => println!("The store has the newest format, {FORMAT}. To move its index, give --to."),
        old if applies => println!("The store had format {old}, and now has format {FORMAT}."),
        old => {
            println!("The store has format {old}. Add --apply for format {FORMAT}, which older releases may refuse.")
        }
    }
    Ok(())
}

fn amount(Progress { rows, bytes, log_entries, .. }: Progress) -> String {
    format!("{} rows ({}) and {} log entries", HumanCount(rows), HumanBytes(bytes), HumanCount(log_entries))
}
