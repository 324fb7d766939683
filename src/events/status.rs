//! How each target is doing, for the log, the admin API and the metrics.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Events;
use super::rows::{self, Letter, Report};
use crate::config::TargetSettings;
use crate::engine::{Result, Time, backlog_key};
use crate::meta::{Read, Row};
use crate::telemetry::write_family;

/// How often a warning that still holds is repeated.
const REMINDER: Duration = Duration::from_secs(60);
/// The warnings start at this share of the limit.
const WARNING_DIVISOR: u64 = 10;

pub(super) struct Target {
    pub name: String,
    /// `None` if it has left the config.
    pub settings: Option<TargetSettings>,
    pub discarded_through: AtomicU64,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    report: Report,
    /// When it was last said that the backlog is long, that it has overflowed, that events are lost or rejected.
    warned: [Option<Instant>; 4],
}

pub struct TargetStatus {
    pub name: String,
    pub state: &'static str,
    pub backlog: u64,
    /// The changes that the log keeps for it, which is what the limit counts.
    pub held_changes: u64,
    /// Those as a share of the limit.
    pub backlog_ratio: f64,
    pub oldest_seconds: Option<u64>,
    pub dead_letters: u64,
    pub lost: u64,
    pub missed_reads: u64,
    pub last_error: Option<(Time, String)>,
}

impl Health {
    fn is_due(&mut self, warning: usize) -> bool {
        let is_due = self.warned[warning].is_none_or(|at| at.elapsed() >= REMINDER);
        self.warned[warning] = if is_due { Some(Instant::now()) } else { self.warned[warning] };
        is_due
    }
}

impl Target {
    pub fn new(name: String, settings: Option<TargetSettings>) -> Arc<Self> {
        Arc::new(Self { name, settings, discarded_through: 0.into(), health: Mutex::default() })
    }

    pub fn report(&self) -> Report {
        self.health.lock().report.clone()
    }

    /// Goes on from the last leader's report.
    pub fn take_over(&self, report: Report) {
        self.health.lock().report = report;
    }

    pub fn note_outcome(&self, failure: Option<String>, now: Time) {
        let mut health = self.health.lock();
        match (health.report.is_up.replace(failure.is_none()), &failure) {
            (None | Some(true), Some(error)) => {
                tracing::warn!(queue = self.name, error, "events wait for their target")
            }
            (Some(false), None) => tracing::info!(queue = self.name, "events are delivered again"),
            _ => {}
        }
        health.report.last_error = failure.map(|error| (now, error)).or(health.report.last_error.take());
    }

    pub fn note_rejection(&self, reason: &str, now: Time) {
        let mut health = self.health.lock();
        health.report.last_error = Some((now, reason.into()));
        if health.is_due(3) {
            tracing::warn!(queue = self.name, reason, "a target rejects events, which become dead letters");
        }
    }

    pub fn note_overflow(&self, is_lost: bool) {
        if self.health.lock().is_due(1 + usize::from(is_lost)) {
            let fate =
                if is_lost { "are lost, since its list of dead letters is full too" } else { "become dead letters" };
            tracing::error!(queue = self.name, "a target has reached events.backlogLimit; its oldest events {fate}");
        }
    }

    pub fn note_oldest(&self, letter: Option<&Letter>, events: &Events) {
        let mut health = self.health.lock();
        health.report.oldest = letter.map(|letter| (letter.change.time, letter.sequence));
        let (held, limit) = (events.held_for(health.report.oldest), events.settings.backlog_limit);
        if held > limit / WARNING_DIVISOR && health.is_due(0) {
            tracing::warn!(queue = self.name, held, limit, "a target's backlog is growing toward events.backlogLimit");
        }
    }

    pub fn note_missed_reads(&self, count: u64) {
        if count > 0 {
            self.health.lock().report.missed_reads += count;
        }
    }
}

impl Events {
    /// For reads that were dropped before it was known which targets they are for.
    pub(super) fn note_missed_reads(&self, count: u64) {
        self.targets.lock().values().for_each(|target| target.note_missed_reads(count));
    }

    fn held_for(&self, oldest: Option<(Time, u64)>) -> u64 {
        oldest.map_or(0, |(_, sequence)| (self.meta.log_bounds().1.sequence + 1).saturating_sub(sequence))
    }

    /// A target that has left the config is shown while anything waits for it.
    pub async fn status(&self) -> Result<Vec<TargetStatus>> {
        let mut all = Vec::new();
        self.meta.refresh_log().await?;
        for target in self.all_targets().await? {
            let Target { name, settings, .. } = &*target;
            let [backlog, dead, lost] =
                [backlog_key(name), rows::dead_count(name), rows::lost_count(name)].map(Read::Counter);
            let [published, counts @ ..] =
                self.meta.read_each([Read::Get(rows::report(name)), backlog, dead, lost]).await?;
            let counts = counts.map(|rows| rows.first().map_or(Ok(0), Row::count));
            let [backlog, dead_letters, lost] = counts.map(|count| count.map(|count| count.max(0).cast_unsigned()));
            let report = match self.meta.is_shared() {
                true => published.first().map(Row::record).transpose()?.unwrap_or_default(),
                false => target.report(),
            };
            let (backlog, dead_letters) = (backlog?, dead_letters?);
            let state = match (settings, report.is_up) {
                (None, _) if backlog + dead_letters == 0 => continue,
                (None, _) => "not in the config",
                (_, None) => "unused",
                (_, Some(true)) => "up",
                (_, Some(false)) => "down",
            };
            let age = |(time, _): (Time, u64)| (self.engine.now().0 - time.0).max(0).cast_unsigned() / 1000;
            all.push(TargetStatus {
                name: name.clone(),
                state,
                backlog,
                held_changes: self.held_for(report.oldest),
                backlog_ratio: self.held_for(report.oldest) as f64 / self.settings.backlog_limit as f64,
                oldest_seconds: report.oldest.map(age),
                dead_letters,
                lost: lost?,
                missed_reads: report.missed_reads,
                last_error: report.last_error,
            });
        }
        Ok(all)
    }

    /// In Prometheus's text format.
    pub async fn metrics(&self) -> Result<String> {
        type Family = (&'static str, &'static str, &'static str, fn(&TargetStatus) -> f64);
        const FAMILIES: [Family; 7] = [
            ("target_up", "gauge", "0 if the last delivery failed.", |it| {
                f64::from(matches!(it.state, "up" | "unused"))
            }),
            ("backlog", "gauge", "Events that wait for the target.", |it| it.backlog as f64),
            ("backlog_ratio", "gauge", "The share of events.backlogLimit in use.", |it| it.backlog_ratio),
            ("oldest_age_seconds", "gauge", "The age of the first event that waits.", |it| {
                it.oldest_seconds.unwrap_or(0) as f64
            }),
            ("dead_letters", "gauge", "Events that wait for an operator.", |it| it.dead_letters as f64),
            ("lost_total", "counter", "Events that were dropped at the limit.", |it| it.lost as f64),
            ("reads_missed_total", "counter", "Read events that may have been dropped.", |it| it.missed_reads as f64),
        ];
        let (targets, mut text) = (self.status().await?, String::new());
        for (name, kind, help, value) in FAMILIES {
            // An id has no control characters, and JSON escapes the rest as this format does.
            let label = |target: &TargetStatus| format!("target={}", serde_json::Value::from(&target.name[..]));
            let samples = targets.iter().map(|target| (label(target), value(target)));
            write_family(&mut text, (&format!("stowd_events_{name}"), kind, help), samples);
        }
        Ok(text)
    }
}
