//! What an operator should look at, each in a sentence that says what to do. It waits for no other site.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::HumanBytes;
use serde::Serialize;

use self::Level::{Critical, Warning};
use super::certificate::Validity;
use crate::admin::Parts;
use crate::admin::call::date;
use crate::blobs::pool::{DriveSet, DriveStatus};
use crate::blobs::storage::DATA_FOLDER;
use crate::config::Feed;
use crate::engine::{PassKind, Result};
use crate::replication::LinkStatus;

// The alert rules in `deploy/monitoring` have the same thresholds.
/// Space is low once less than this part of it is free.
const LOW_SPACE_DIVISOR: u64 = 10;
/// Longer than a restart of a target takes.
const LAG_SECONDS: u64 = 15 * 60;
/// Past this share of its limit, a backlog is about to lose its oldest events.
const BACKLOG_RATIO: f64 = 0.8;
/// The days that a certificate has left, and the part of its life, which counts if it is less. Automatic renewal comes
/// with a third left, so one that is renewed in time never gets here.
const EXPIRY: [(Level, i64, i64); 2] = [(Critical, 3, 10), (Warning, 14, 4)];
const DAY_MILLISECONDS: i64 = 86_400_000;

/// The most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Critical,
    Warning,
}

#[derive(Serialize)]
pub struct Item {
    level: Level,
    topic: &'static str,
    message: String,
}

struct Survey<'p> {
    parts: &'p Parts,
    items: Vec<Item>,
}

pub async fn gather(parts: &Parts) -> Result<Vec<Item>> {
    let mut survey = Survey { parts, items: Vec::new() };
    parts.engine.storage().drive_sets().for_each(|set| survey.drives(set));
    survey.remote_pools().await;
    survey.space().await?;
    survey.backups().await?;
    survey.damage().await?;
    survey.events().await?;
    survey.replication().await?;
    survey.sites().await?;
    survey.certificate();
    survey.logs();
    survey.items.sort_by_key(|item| item.level);
    Ok(survey.items)
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

impl Survey<'_> {
    fn add(&mut self, level: Level, topic: &'static str, wrong: impl Display, remedy: impl Display) {
        self.items.push(Item { level, topic, message: format!("{wrong}; {remedy}.") });
    }

    fn drives(&mut self, set: &DriveSet) {
        let (pool, (out, parity)) = (&set.name, set.drives_out());
        if out > 0 && out >= parity {
            let state = if out > parity { "some objects cannot be read" } else { "it cannot lose another" };
            let wrong = format!("The pool {pool} is without {}, so {state}", counted(out as u64, "drive"));
            self.add(Critical, "drives", wrong, "bring drives back or replace them now");
        }
        for DriveStatus { path, state, problem, .. } in set.status() {
            let remedy = match state {
                "offline" => "mount it again, or put in a blank one and run `stowd admin drives replace`",
                "blank" => "run `stowd admin drives add` or `replace`, or take it out of the config",
                "unusable" => "mount the right drive there, or take it out of the config",
                _ => continue,
            };
            let cause = problem.filter(|_| state != "blank").map(|why| format!(" ({why})")).unwrap_or_default();
            let wrong = format!("The drive {} of the pool {pool} is {state}{cause}", path.display());
            self.add(Warning, "drives", wrong, remedy);
        }
        if let Some(why) = self.parts.engine.why_stuck(set) {
            let wrong = format!("A drain or rebuild in the pool {pool} is stuck ({})", why.trim_end_matches('.'));
            self.add(Warning, "drives", wrong, "see `stowd admin drives`");
        }
    }

    async fn remote_pools(&mut self) {
        for (pool, _) in self.parts.engine.storage().remote_states().await.iter().filter(|(_, is_up)| !is_up) {
            let wrong = format!("The remote store of the pool {pool} is out of reach");
            self.add(Critical, "drives", wrong, "check the store and the network to it");
        }
    }

    async fn space(&mut self) -> Result<()> {
        let is_held = self.parts.engine.holds().await?.iter().any(|hold| hold.until > self.parts.engine.now());
        let held = if is_held { ". Backups keep deleted blobs: see `stowd admin backup`" } else { "" };
        for (pool, capacity) in self.parts.engine.storage().capacities() {
            let (place, remedy) = match pool {
                DATA_FOLDER => ("The data folder".into(), "delete objects or enlarge its file system"),
                _ => (format!("The pool {pool}"), "delete objects or run `stowd admin drives add`"),
            };
            let remedy = format!("{remedy}{held}");
            let (free, total) = (HumanBytes(capacity.free), HumanBytes(capacity.total));
            if capacity.is_full {
                self.add(Critical, "space", format_args!("{place} is full and takes no new objects"), remedy);
            } else if capacity.free < capacity.total / LOW_SPACE_DIVISOR {
                self.add(Warning, "space", format_args!("{place} has only {free} of {total} free"), remedy);
            }
        }
        Ok(())
    }

    async fn backups(&mut self) -> Result<()> {
        if let Some(since) = self.parts.engine.backups_missed_since().await? {
            let wrong = format!("No backup has been finished since {}", date(since));
            self.add(Warning, "backup", wrong, "see the log for the cause, and check backup.folder");
        }
        Ok(())
    }

    async fn damage(&mut self) -> Result<()> {
        let engine = &self.parts.engine;
        if let failed @ 1.. = engine.pass(PassKind::Scrub).await?.failed {
            let wrong = format!("The last scrub found {}", counted(failed, "damaged object"));
            let remedy = "see `stowd admin scrub --status`, upload again or delete what it names, and scrub again";
            self.add(Critical, "damage", wrong, remedy);
        }
        if let failed @ 1.. = engine.pass(PassKind::Heal).await?.failed {
            let wrong = format!("The last heal could not repair {}", counted(failed, "blob"));
            self.add(Warning, "damage", wrong, "bring back any drive that is out, and run `stowd admin heal` again");
        }
        Ok(())
    }

    async fn events(&mut self) -> Result<()> {
        for target in self.parts.events.status().await? {
            let (name, waiting) = (&target.name, counted(target.backlog, "event"));
            let level = if target.backlog_ratio > BACKLOG_RATIO { Critical } else { Warning };
            let is_behind = level == Critical || target.oldest_seconds > Some(LAG_SECONDS);
            let trouble = match target.state {
                "down" => Some(("is down", "see its last error in `stowd admin events`, and bring it back")),
                "not in the config" if target.backlog > 0 => {
                    Some(("has left the config", "put it back, or run `stowd admin events discard`"))
                }
                _ => is_behind.then_some(("is far behind", "make it faster, or send it fewer events")),
            };
            if let Some((state, remedy)) = trouble {
                self.add(
                    level,
                    "events",
                    format_args!("The event target {name} {state}, with {waiting} waiting"),
                    remedy,
                );
            }
            if target.dead_letters > 0 {
                let wrong = format!("The event target {name} has {}", counted(target.dead_letters, "dead letter"));
                self.add(Warning, "events", wrong, "run `stowd admin events retry` or `discard`");
            }
        }
        Ok(())
    }

    /// By target, since thousands of buckets can share one.
    async fn replication(&mut self) -> Result<()> {
        let links = self.parts.replicator.status(None).await?;
        let mut troubles: BTreeMap<_, Vec<&LinkStatus>> = BTreeMap::new();
        for link in &links {
            let trouble = match link.state {
                "down" => ("is down", "see the last error in `stowd admin replication status`, and mend the target"),
                _ if link.set_aside > 0 => ("keeps failing on some versions", "see `stowd admin replication failed`"),
                _ if link.lag > Some(LAG_SECONDS * 1000) => ("is far behind", "check the bandwidth to the target"),
                _ => continue,
            };
            troubles.entry((&link.link.target, trouble)).or_default().push(link);
        }
        for ((target, (state, remedy)), links) in troubles {
            let source = match links[..] {
                [only] => format!("the bucket {}", only.bucket.name),
                _ => format!("{} buckets", links.len()),
            };
            self.add(Warning, "replication", format_args!("Replication of {source} to {target} {state}"), remedy);
        }
        Ok(())
    }

    async fn sites(&mut self) -> Result<()> {
        self.parts.sites.refresh().await?;
        for problem in self.parts.sites.group().map(|group| group.problems()).unwrap_or_default() {
            self.add(Warning, "sites", problem.trim_end_matches('.'), "see `stowd admin site status`");
        }
        Ok(())
    }

    fn certificate(&mut self) {
        let Some(Validity { from, until }) = Validity::of(self.parts) else { return };
        let (left, life) = (until.0 - self.parts.engine.now().0, until.0 - from.0);
        let reached = EXPIRY.iter().find(|(_, days, part)| left < (days * DAY_MILLISECONDS).min(life / part));
        if let Some(&(level, ..)) = reached {
            let wrong =
                format!("The TLS certificate {} at {}", if left > 0 { "expires" } else { "expired" }, date(until));
            self.add(level, "certificate", wrong, "put a new one in tls.cert, or restart if it is self-signed");
        }
    }

    fn logs(&mut self) {
        for outbox in &self.parts.journal.outboxes {
            let name = &outbox.settings.name;
            if outbox.is_down.load(Relaxed) {
                let wrong = format!("{name} is out of reach, with a backlog of {}", outbox.waiting());
                self.add(Warning, "logs", wrong, "bring its endpoint back before the queue is full");
            }
            if let dropped @ 1.. = outbox.dropped.load(Relaxed) {
                let level = if outbox.settings.feed == Feed::Audit { Critical } else { Warning };
                let wrong = format!("{name} has lost {dropped} of its entries since the start");
                self.add(level, "logs", wrong, "find out why its endpoint was down, slow or rejecting them");
            }
        }
    }
}
