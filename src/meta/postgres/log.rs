//! The change log on PostgreSQL, and what this gateway has seen of its two ends.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;
use tokio_util::sync::CancellationToken;

use super::database::{Line, Pool};
use crate::meta::{LOG_BYTES, LogEntry, LogPosition, MetaError};

/// How soon the entries of other gateways are noticed.
const POLL: Duration = Duration::from_millis(100);
/// Numbering entries costs a sync, so it waits for a few.
const PAUSE: Duration = Duration::from_millis(20);

pub struct Log {
    epoch: u64,
    lines: Arc<Pool<Line>>,
    /// The last entry that was let go, and the last that has a position.
    ends: watch::Sender<(u64, u64)>,
    on_entry: Notify,
    /// Set when the database turns out to have lost commits.
    pub has_gone_back: CancellationToken,
}

impl Log {
    pub fn new(epoch: u64, lines: Arc<Pool<Line>>) -> Arc<Self> {
        let (ends, on_entry, has_gone_back) = Default::default();
        Arc::new(Self { epoch, lines, ends, on_entry, has_gone_back })
    }

    pub fn bounds(&self) -> (LogPosition, LogPosition) {
        let (trimmed, head) = *self.ends.borrow();
        (self.at(trimmed), self.at(head))
    }

    fn at(&self, sequence: u64) -> LogPosition {
        LogPosition { epoch: self.epoch, sequence }
    }

    fn sequence(&self, position: Option<LogPosition>) -> Result<u64, MetaError> {
        match position {
            Some(position) if position.epoch != self.epoch => Err(MetaError::ForeignEpoch),
            _ => Ok(position.map_or(0, |position| position.sequence).max(self.ends.borrow().0)),
        }
    }

    /// Takes the ends from the first two columns, and returns them.
    fn note(&self, answer: &Row) -> Result<(u64, u64), MetaError> {
        let column = |at| answer.try_get::<_, i64>(at).map(i64::cast_unsigned);
        let (trimmed, head) = (column(0)?, column(1)?);
        self.ends.send_if_modified(|ends| {
            let newest = (ends.0.max(trimmed), ends.1.max(head));
            std::mem::replace(ends, newest) != newest
        });
        Ok((trimmed, head))
    }

    pub async fn refresh(&self) -> Result<(), MetaError> {
        let seen = self.ends.borrow().1;
        let answer = self.lines.take().await.get().ask_one("SELECT * FROM stowd.advance_log()", &[]).await?;
        if self.note(&answer)?.1 < seen && !self.has_gone_back.is_cancelled() {
            tracing::error!("the database has lost commits, by a restore or a failover to a standby that was behind");
            self.has_gone_back.cancel();
        }
        Ok(())
    }

    pub async fn read(&self, after: Option<LogPosition>, limit: usize) -> Result<Vec<LogEntry>, MetaError> {
        let (after, limit) = (self.sequence(after)?, i64::from(u32::try_from(limit).unwrap_or(u32::MAX)));
        if self.ends.borrow().1 < after.saturating_add_signed(limit) {
            self.refresh().await?;
        }
        if self.ends.borrow().1 <= after {
            return Ok(Vec::new());
        }
        let statement = "SELECT * FROM stowd.read_log($1, $2)";
        let answer = self.lines.take().await.get().ask_one(statement, &[&after.cast_signed(), &limit]).await?;
        let (first, page) = (after.max(self.note(&answer)?.0) + 1, answer.try_get::<_, Vec<Vec<u8>>>(2)?);
        Ok((first..).zip(page).map(|(at, value)| LogEntry { position: self.at(at), value: value.into() }).collect())
    }

    pub async fn wait(&self, after: Option<LogPosition>) {
        let Ok(after) = self.sequence(after) else { return };
        let _ = self.ends.subscribe().wait_for(|&(_, head)| head > after).await;
    }

    pub async fn trim(&self, through: LogPosition, gateway: i64) -> Result<(), MetaError> {
        let through = self.sequence(Some(through))?.cast_signed();
        let statement = "WITH cut AS (
                SELECT log_trimmed AS since, greatest(log_trimmed, least($1, log_head)) AS through FROM stowd.store
                WHERE EXISTS (SELECT FROM stowd.gateways WHERE id = $2) FOR UPDATE
            ), freed AS (
                INSERT INTO stowd.deltas SELECT $3::bytea, -sum(length(e.entry))
                FROM cut, stowd.log g, unnest(g.entries) WITH ORDINALITY e (entry, place)
                WHERE g.last > (SELECT since FROM cut)
                    AND g.last <= (SELECT min(last) FROM stowd.log WHERE last >= (SELECT through FROM cut))
                    AND g.last - cardinality(g.entries) + e.place BETWEEN since + 1 AND through
                HAVING count(*) > 0
            )
            UPDATE stowd.store SET log_trimmed = through FROM cut RETURNING log_trimmed, log_head";
        let answer = self.lines.take().await.get().ask(statement, &[&through, &gateway, &LOG_BYTES]).await?;
        answer.iter().try_for_each(|ends| self.note(ends).map(drop))
    }

    /// Says that this gateway has committed entries.
    pub fn hurry(&self) {
        if self.ends.receiver_count() > 0 {
            self.on_entry.notify_one();
        }
    }

    pub async fn follow(self: Arc<Self>) {
        loop {
            // The heartbeat reports an outage.
            let _ = self.refresh().await;
            sleep(PAUSE).await;
            let _ = timeout(POLL - PAUSE, self.on_entry.notified()).await;
        }
    }
}
