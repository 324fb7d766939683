//! Lets go of the changes that every reader of the log is done with, once they are older than the feed's retention.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Events;
use super::rows::{CURSORS, MARKS, Marks};
use crate::engine::records::Cursor;
use crate::engine::{Result, Time, Worker, collector_cursor};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, LogPosition, Scan};

const PAUSE: Duration = Duration::from_secs(2);
/// Fewer are not worth two commits, and more make one batch too large.
const CHANGES_PER_STEP: (u64, u64) = (BACKGROUND_STEP as u64, 32 * BACKGROUND_STEP as u64);

pub struct Trimmer(Arc<Events>);

impl Trimmer {
    pub fn new(events: Arc<Events>) -> Self {
        Self(events)
    }
}

#[async_trait]
impl Worker for Trimmer {
    fn name(&self) -> &'static str {
        "log trimmer"
    }

    async fn step(&mut self) -> Result<bool> {
        let (Events { meta, engine, settings, .. }, (fewest, most)) = (&*self.0, CHANGES_PER_STEP);
        let ((trimmed, head), now) = (meta.log_bounds(), engine.now());
        let cursors = meta.scan(Scan::prefix(CURSORS.into(), usize::MAX)).await?;
        // A collector with no cursor yet has everything still to read.
        let mut through =
            if cursors.iter().any(|row| row.key == collector_cursor()) { trimmed.sequence + most } else { 0 };
        for row in &cursors {
            through = through.min(row.record::<Cursor>()?.0.sequence);
        }
        // On a full drive the feed gives way, since no deletion could free its room.
        if through >= trimmed.sequence + fewest && engine.has_room() {
            let kept_from =
                Time(now.0.saturating_sub(i64::try_from(settings.retention.as_millis()).unwrap_or(i64::MAX)));
            let surplus = head.sequence.saturating_sub(settings.backlog_limit);
            let is_any_old = self.0.time_after(trimmed).await?.is_none_or(|time| time < kept_from);
            let old = if is_any_old { self.0.last_before(kept_from).await?.sequence } else { 0 };
            through = through.min(old.max(surplus));
        }
        if through < trimmed.sequence + fewest {
            return Ok(false);
        }

        let through = LogPosition { sequence: through, ..head };
        if let Some(row) = meta.get(MARKS.into()).await? {
            let last = self.0.time_after(LogPosition { sequence: through.sequence - 1, ..head }).await?.unwrap_or(now);
            let (marks, mut batch) = (row.record::<Marks>()?, Batch::freeing_space());
            batch.put(MARKS.into(), &Marks { whole_from: marks.whole_from.max(Time(last.0 + 1)), ..marks });
            engine.commit(batch).await?;
        }
        meta.trim_log(through).await?;
        Ok(true)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(PAUSE).await;
    }
}
