//! Delivers one target's events: at least once, in order for each object, and many objects at a time.
//!
//! It holds a few pages of the log at most, however long the backlog is. The cursor passes an event only when the target has
//! acknowledged it, or in the commit that makes it a dead letter or counts it as lost.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::Events;
use super::link::{Link, wave};
use super::office::POLL;
use super::reads::Reads;
use super::rows::{self, Letter, Report};
use super::status::Target;
use super::targets::Verdict;
use crate::engine::records::{Change, Cursor};
use crate::engine::{Error, Result, Worker, backlog_key, commit};
use crate::limits::{BACKGROUND_STEP, DEAD_LETTERS, EVENT_SEND, EVENTS_PER_WAVE, HELD_EVENTS};
use crate::meta::{Batch, LogPosition, Record, Revision, Row};

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// A target that is back hears within this, and the time to connect.
const LONGEST_RETRY: Duration = Duration::from_secs(1);
/// Lets changes gather, so that one wave and one commit serve many.
const PAUSE: Duration = Duration::from_millis(10);
/// About how much is sent again after a crash.
const SAVE_INTERVAL: Duration = Duration::from_millis(250);
/// Changes that owe the target nothing are cheap to pass again after a restart.
const UNSAVED_CHANGES: u64 = 8 * BACKGROUND_STEP as u64;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Waiting,
    Delivered,
    Dead,
    Lost,
}

pub struct Courier {
    events: Arc<Events>,
    target: Arc<Target>,
    link: Link,
    /// The cursor's row. `None` until it is read, and after any failure of the index.
    saved: Option<(Revision, LogPosition, Instant)>,
    /// The last change that has been read.
    position: LogPosition,
    letters: VecDeque<(Letter, Fate)>,
    dead_letters: u64,
    reads: Reads,
    /// Until then read events are dropped, because the last ones failed.
    next_reads: Instant,
    /// Set while the target takes nothing.
    retry: Option<Duration>,
    /// It grows while the target keeps up, so that a slow one never gets more than it can take in time.
    wave_size: usize,
    /// Counts waves that failed whole, so that each try is with another object.
    tries: usize,
    /// On a shared index, the report that the other gateways see, and since when.
    published: Option<(Report, Instant)>,
}

impl Courier {
    pub(super) fn new(events: Arc<Events>, target: Arc<Target>) -> Self {
        Self {
            link: Link::new(target.settings.clone()),
            saved: None,
            position: events.meta.log_bounds().0,
            letters: VecDeque::new(),
            dead_letters: 0,
            reads: Reads::new(target.clone(), events.reads()),
            next_reads: Instant::now(),
            retry: None,
            wave_size: 1,
            tries: 0,
            published: None,
            events,
            target,
        }
    }

    /// Reads what the last leader and the other gateways have left in a shared index.
    async fn catch_up(&mut self) -> Result<()> {
        let (meta, name) = (&self.events.meta, &self.target.name);
        if self.published.is_none() {
            meta.refresh_log().await?;
            let report: Report =
                meta.get(rows::report(name)).await?.as_ref().map(Row::record).transpose()?.unwrap_or_default();
            self.target.take_over(report.clone());
            self.reads.expect_latecomers(self.position.sequence);
            self.published = Some((report, Instant::now()));
        }
        let discarded = meta.get(rows::discarded(name)).await?.as_ref().map(Row::record::<Cursor>).transpose()?;
        let discarded = discarded.filter(|Cursor(through)| through.epoch == self.position.epoch);
        self.target.discarded_through.store(discarded.map_or(0, |Cursor(through)| through.sequence), Relaxed);
        Ok(())
    }

    /// Commits the batch, with the report if the index is shared.
    async fn commit(&mut self, mut batch: Batch) -> Result<Revision> {
        let report = self.published.as_ref().map(|_| self.target.report());
        report.iter().for_each(|report| batch.put(rows::report(&self.target.name), report));
        let revision = commit(&*self.events.meta, batch).await?.ok_or(Error::Contended)?;
        self.published = report.map(|report| (report, Instant::now()));
        Ok(revision)
    }

    /// For news that no move of the cursor has carried.
    async fn publish(&mut self) -> Result<()> {
        let is_stale =
            |(report, at): &(Report, Instant)| at.elapsed() >= SAVE_INTERVAL && *report != self.target.report();
        if self.published.as_ref().is_some_and(is_stale) {
            self.commit(Batch::freeing_space()).await?;
        }
        Ok(())
    }

    async fn read_page(&mut self) -> Result<()> {
        let meta = &self.events.meta;
        // Read in this order, a count of none covers every change up to the head.
        let head = meta.log_bounds().1;
        if meta.counter(backlog_key(&self.target.name)).await? <= 0 {
            // Going back would count events as delivered twice, and the count would then hide others.
            self.position.sequence = self.position.sequence.max(head.sequence);
            return Ok(());
        }
        for entry in meta.read_log(Some(self.position), BACKGROUND_STEP).await? {
            if let Change::Object(change) = Change::from_stored(&entry.value)? {
                let letters = Letter::all_for(&self.target.name, &change, entry.position.sequence);
                self.letters.extend(letters.into_iter().map(|letter| (letter, Fate::Waiting)));
            }
            self.position = entry.position;
        }
        Ok(())
    }

    /// Gives up the events that an operator has discarded, and those that hold back more of the log than is allowed.
    fn give_up_old(&mut self) {
        let (limit, discarded) = (self.events.settings.backlog_limit, self.target.discarded_through.load(Relaxed));
        let overdue = self.events.meta.log_bounds().1.sequence.saturating_sub(limit);
        for (letter, fate) in self.letters.iter_mut().filter(|(_, fate)| *fate == Fate::Waiting) {
            if letter.sequence <= discarded {
                *fate = Fate::Delivered;
            } else if letter.sequence <= overdue {
                letter.reason = Some(format!("it was still waiting {limit} changes later"));
                *fate = if self.dead_letters < DEAD_LETTERS { Fate::Dead } else { Fate::Lost };
                self.dead_letters += u64::from(*fate == Fate::Dead);
                self.target.note_overflow(*fate == Fate::Lost);
            }
        }
    }

    /// Returns whether to go on at once.
    async fn send_wave(&mut self) -> bool {
        let waiting = self.letters.iter().enumerate().filter(|(_, (_, fate))| *fate == Fate::Waiting);
        let mut places = wave(waiting.map(|(place, (letter, _))| (place, letter)), EVENTS_PER_WAVE);
        if places.is_empty() {
            self.retry = None;
            return true;
        }
        let turn = self.tries % places.len();
        places.rotate_left(turn);
        places.truncate(self.wave_size);
        let letters: Vec<&Letter> = places.iter().map(|&place| &self.letters[place].0).collect();
        self.reads.drop_overtaken(&letters);
        let (started, count) = (Instant::now(), places.len());
        let (verdicts, mut failure, mut is_up) = (self.link.send(&self.events, &letters).await, None, false);
        for (place, verdict) in places.into_iter().zip(verdicts) {
            let (letter, fate) = &mut self.letters[place];
            match verdict {
                Verdict::Acknowledged => *fate = Fate::Delivered,
                Verdict::Rejected(reason) if self.dead_letters < DEAD_LETTERS => {
                    self.target.note_rejection(&reason, self.events.engine.now());
                    (letter.reason, *fate, self.dead_letters) = (Some(reason), Fate::Dead, self.dead_letters + 1);
                }
                Verdict::Rejected(reason) => failure = Some(format!("{reason}, and its list of dead letters is full")),
                Verdict::Failed(reason) => failure = Some(reason),
            }
            is_up |= *fate != Fate::Waiting;
        }
        self.wave_size = match started.elapsed() {
            _ if !is_up => 1,
            time if time > EVENT_SEND / 4 => self.wave_size.div_ceil(2),
            _ if count == self.wave_size => EVENTS_PER_WAVE.min(2 * count),
            _ => self.wave_size,
        };
        self.tries += usize::from(!is_up);
        self.retry = (!is_up).then(|| self.retry.map_or(FIRST_RETRY, |retry| LONGEST_RETRY.min(2 * retry)));
        self.target.note_outcome(failure, self.events.engine.now());
        is_up
    }

    /// Read events get one wave for each wave of writes, one try, and none while the target fails.
    async fn send_reads(&mut self) {
        let waiting = self.letters.iter().filter(|(_, fate)| *fate == Fate::Waiting);
        let letters =
            self.reads.take_wave(self.position.sequence, &waiting.map(|(letter, _)| letter).collect::<Vec<_>>());
        if self.retry.is_some() || Instant::now() < self.next_reads {
            self.reads.retain(0);
            return self.target.note_missed_reads(letters.len() as u64);
        } else if letters.is_empty() {
            return;
        }
        let mut failure = None;
        for verdict in self.link.send(&self.events, &letters.iter().collect::<Vec<_>>()).await {
            self.target.note_missed_reads((verdict != Verdict::Acknowledged).into());
            if let Verdict::Failed(reason) = verdict {
                (failure, self.next_reads) = (Some(reason), Instant::now() + LONGEST_RETRY);
            }
        }
        self.target.note_outcome(failure, self.events.engine.now());
    }

    /// Moves the cursor past the letters at the front whose fate is settled.
    async fn save(
        &mut self,
        (revision, saved, at): (Revision, LogPosition, Instant),
    ) -> Result<(Revision, LogPosition, Instant)> {
        let first_waiting = self.letters.iter().find(|(_, fate)| *fate == Fate::Waiting).map(|(letter, _)| letter);
        self.target.note_oldest(first_waiting, &self.events);
        let through = LogPosition {
            sequence: first_waiting.map_or(self.position.sequence, |letter| letter.sequence - 1),
            ..saved
        };
        let settled = self.letters.partition_point(|(letter, _)| letter.sequence <= through.sequence);
        let is_due = first_waiting.is_none() || self.retry.is_some() || at.elapsed() >= SAVE_INTERVAL;
        if !(settled > 0 && is_due) && through.sequence < saved.sequence + UNSAVED_CHANGES {
            return Ok((revision, saved, at));
        }

        let (name, mut batch) = (&self.target.name, Batch::freeing_space());
        let count =
            |meant: Fate| self.letters.range(..settled).filter(|(_, fate)| *fate == meant).map(|_| 1).sum::<i64>();
        let (dead, lost) = (count(Fate::Dead), count(Fate::Lost));
        batch.add(backlog_key(name), -(count(Fate::Delivered) + dead + lost));
        batch.add(rows::dead_count(name), dead);
        batch.add(rows::lost_count(name), lost);
        for (letter, _) in self.letters.drain(..settled).filter(|(_, fate)| *fate == Fate::Dead) {
            batch.put(rows::dead_letter(name, &letter), &letter);
        }
        batch.check(rows::cursor(name), Some(revision));
        batch.put(rows::cursor(name), &Cursor(through));
        Ok((self.commit(batch).await?, through, Instant::now()))
    }
}

#[async_trait]
impl Worker for Courier {
    fn name(&self) -> &'static str {
        "events"
    }

    async fn step(&mut self) -> Result<bool> {
        let (meta, name) = (self.events.meta.clone(), &self.target.name.clone());
        let saved = match self.saved.take() {
            Some(saved) => saved,
            None => {
                let row = meta
                    .get(rows::cursor(name))
                    .await?
                    .ok_or_else(|| Error::Internal(format!("{name} has no cursor")))?;
                (self.position, self.letters) = (row.record::<Cursor>()?.0, VecDeque::new());
                (row.revision, self.position, Instant::now())
            }
        };
        if meta.is_shared() {
            self.catch_up().await?;
        }
        if self.letters.is_empty() || self.dead_letters >= DEAD_LETTERS {
            let unsaved = self.letters.iter().filter(|(_, fate)| *fate == Fate::Dead).count() as u64;
            self.dead_letters = meta.counter(rows::dead_count(name)).await?.max(0).cast_unsigned() + unsaved;
        }
        // Reading ahead lets other objects get past an event that keeps failing.
        if self.letters.is_empty() || (self.retry.is_some() && self.letters.len() < HELD_EVENTS) {
            self.read_page().await?;
            self.target.note_oldest(self.letters.front().map(|(letter, _)| letter), &self.events);
        }
        self.publish().await?;
        self.give_up_old();
        self.send_reads().await;
        let can_go_on = self.send_wave().await;
        self.saved = Some(self.save(saved).await?);
        let is_far_behind = meta.log_bounds().1.sequence > self.position.sequence + EVENTS_PER_WAVE as u64;
        Ok(can_go_on && (is_far_behind || !self.letters.is_empty() || !self.reads.is_empty()))
    }

    async fn wait(&mut self) {
        if let Some(retry) = self.retry {
            return sleep(retry).await;
        }
        tokio::select! {
            () = self.events.meta.wait_for_log(Some(self.position)) => {}
            () = self.reads.arrival() => {}
            () = sleep(POLL), if self.published.is_some() => {}
        }
        sleep(PAUSE).await;
    }
}
