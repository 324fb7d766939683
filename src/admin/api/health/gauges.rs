//! The metrics of the server itself: its drives, space, contents and certificate. The config bounds every label.

use super::certificate::Validity;
use crate::admin::Parts;
use crate::blobs::pool::{DriveSet, DriveStatus};
use crate::blobs::storage::{Capacity, DATA_FOLDER};
use crate::engine::{Engine, Held, PassKind, Result, Time};
use crate::telemetry::{label, write_family};

#[derive(Default)]
struct Gauges(String);

/// In Prometheus's text format.
pub async fn render(parts: &Parts) -> Result<String> {
    let (engine, mut gauges) = (&*parts.engine, Gauges::default());
    gauges.add("build_info", "Always 1.", [(label("version", env!("CARGO_PKG_VERSION")), 1)]);
    gauges.add_time("start_time_seconds", "When the process started.", Some(engine.started()));
    let (from, until) = Validity::of(parts).map(|it| (it.from, it.until)).unzip();
    gauges.add_time("certificate_start_time_seconds", "When the TLS certificate became valid.", from);
    gauges.add_time("certificate_expiry_time_seconds", "When it expires.", until);
    gauges.space(engine);
    gauges.drives(engine);
    let remotes = engine.storage().remote_states().await.into_iter();
    let help = "0 if the remote store is out of reach.";
    gauges.add("remote_pool_up", help, remotes.map(|(pool, is_up)| (label("pool", pool), is_up.into())));
    gauges.contents(engine).await?;
    Ok(gauges.0)
}

impl Gauges {
    fn add(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) {
        write_family(&mut self.0, (&format!("stowd_{name}"), "gauge", help), samples);
    }

    fn add_time(&mut self, name: &str, help: &str, time: Option<Time>) {
        self.add(name, help, time.map(|time| (String::new(), time.0.max(0).cast_unsigned() / 1000)));
    }

    fn space(&mut self, engine: &Engine) {
        let capacities = engine.storage().capacities();
        let each = |value: fn(&Capacity) -> u64| {
            let name = |pool| label("pool", if pool == DATA_FOLDER { "data folder" } else { pool });
            capacities.iter().map(move |(&pool, capacity)| (name(pool), value(capacity)))
        };
        self.add("capacity_bytes", "The size of the pool's file systems.", each(|it| it.total));
        self.add("capacity_free_bytes", "What is free on them.", each(|it| it.free));
        self.add("capacity_exhausted", "1 if new objects are refused.", each(|it| it.is_full.into()));
    }

    fn drives(&mut self, engine: &Engine) {
        let sets: Vec<_> = engine.storage().drive_sets().collect();
        let each =
            |value: fn(&DriveSet) -> usize| sets.iter().map(move |set| (label("pool", &set.name), value(set) as u64));
        self.add("pool_drives_out", "Drives that the pool is without.", each(|set| set.drives_out().0));
        self.add("pool_parity", "How many it can be without.", each(|set| set.drives_out().1));

        let mut drives = Vec::new();
        for set in &sets {
            // One that was replaced is not expected back, and can have the path of its successor.
            for drive in set.status().into_iter().filter(|drive| drive.number.is_some() && drive.state != "replaced") {
                let labels = [
                    label("pool", &set.name),
                    label("drive", &drive.number.unwrap_or(0).to_string()),
                    label("path", &drive.path.to_string_lossy()),
                ];
                drives.push((labels.join(","), drive));
            }
        }
        let each = |value: fn(&DriveStatus) -> Option<u64>| {
            drives.iter().filter_map(move |(labels, drive)| Some((labels.clone(), value(drive)?)))
        };
        self.add("drive_up", "0 if the drive is out.", each(|it| Some(it.space.is_some().into())));
        self.add("drive_capacity_bytes", "The size of its file system.", each(|it| Some(it.space?.total)));
        self.add("drive_free_bytes", "What is free on it.", each(|it| Some(it.space?.free)));
    }

    async fn contents(&mut self, engine: &Engine) -> Result<()> {
        let held = engine.held().await?;
        let each = |value: fn(&Held) -> Option<u64>| {
            held.iter().filter_map(move |it| Some((label("kind", it.kind), value(it)?)))
        };
        self.add(
            "held_items",
            "Objects, older versions, markers, uploads and entries of the log.",
            each(|it| it.count),
        );
        self.add("held_bytes", "Their bytes, before compression and parity.", each(|it| it.bytes));
        self.add_time("backup_time_seconds", "When the last finished backup began.", engine.last_backup().await?);
        let is_overdue = engine.backups_missed_since().await?.is_some();
        self.add("backup_overdue", "1 if the schedule has missed two backups.", [(String::new(), is_overdue.into())]);
        let (scrub, heal) = (engine.pass(PassKind::Scrub).await?, engine.pass(PassKind::Heal).await?);
        self.add("scrub_damaged_objects", "What the last scrub found.", [(String::new(), scrub.failed)]);
        self.add("heal_failed_blobs", "What the last heal could not repair.", [(String::new(), heal.failed)]);
        Ok(())
    }
}
