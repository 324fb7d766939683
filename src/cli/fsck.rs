//! `stowd fsck`: checks a stopped store's index against its data, in both directions.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::{HumanBytes, HumanCount, ProgressBar};
use serde_json::json;

use super::block_on;
use super::stopped::StoppedStore;
use crate::ambient::System;
use crate::engine::fsck::{Checked, Finding, Kind, Observer, Options};
use crate::server;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoppedStore,

    /// Rebuild shards, correct counters and delete strays; without this, it only reports
    #[arg(long)]
    apply: bool,

    /// Neither read nor list remote pools, which can cost money
    #[arg(long)]
    local: bool,

    /// Delete strays in remote pools too, because no other store or copy of this one uses their prefixes
    #[arg(long, requires = "apply", conflicts_with = "local")]
    exclusive: bool,

    /// Print a line of JSON for each finding
    #[arg(long)]
    json: bool,
}

struct Printer {
    bar: ProgressBar,
    is_json: bool,
    mended: u64,
    /// Those that were not mended.
    damaged: u64,
    others: u64,
}

fn amount(Checked { versions, bytes }: Checked) -> String {
    format!("{} versions ({})", HumanCount(versions), HumanBytes(bytes))
}

impl Observer for Printer {
    fn found(&mut self, finding: Finding) {
        *match finding.kind {
            _ if finding.is_mended => &mut self.mended,
            Kind::Damaged => &mut self.damaged,
            _ => &mut self.others,
        } += 1;
        let Finding { kind, subject, detail, is_mended } = &finding;
        let (kind, outcome) = (format!("{kind:?}").to_lowercase(), if *is_mended { " (mended)" } else { "" });
        let text = format!("{kind}: {subject}: {detail}{outcome}").replace(char::is_control, "\u{fffd}");
        let line = if self.is_json { json!(finding).to_string() } else { text };
        // A reader such as `head` has seen all that it wants.
        let _ = self.bar.suspend(|| writeln!(io::stdout(), "{line}"));
    }

    fn reached(&mut self, checked: Checked) {
        self.bar.set_message(amount(checked));
    }
}

pub fn run(args: Args) -> Result<()> {
    let (settings, system) = (args.store.settings()?, Arc::new(System));
    let options = Options { mends: args.apply, is_local: args.local, owns_remote_pools: args.exclusive };
    let mut printer = Printer { bar: ProgressBar::new_spinner(), is_json: args.json, mended: 0, damaged: 0, others: 0 };
    let checked = block_on(server::fsck(&args.store.data, &settings, options, &mut printer, system.clone(), system));
    let Printer { bar, mended, damaged, others, .. } = printer;
    bar.finish_and_clear();
    let checked = amount(checked?);
    if !args.json {
        let _ = writeln!(io::stdout(), "Checked {checked}: {damaged} damaged, {others} other faults, {mended} mended.");
    }
    ensure!(damaged == 0, "the store is damaged; upload again or delete what is named, or restore a backup");
    let advice = match args.apply {
        false => "add --apply to mend it",
        true => "bring back what is out of reach, and add --exclusive for strays in remote pools",
    };
    ensure!(others == 0, "all can be read, but the store is not in order; {advice}");
    Ok(())
}
