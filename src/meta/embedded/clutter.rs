//! Decides when the deleted rows of a keyspace are worth a full compaction, which rewrites all of it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// What a scan may take to start, and for each row that it yields, on a drive that has to be read.
const SCAN_ALLOWANCE: (Duration, Duration) = (Duration::from_millis(10), Duration::from_micros(10));
/// A compaction takes about this many microseconds, and one more for each row.
const COMPACTION_MICROS: usize = 200_000;
/// A full compaction holds up all others, so after one, slow scans wait this many times as long for the next.
const RESPITE: u32 = 10;

pub struct Clutter {
    deleted: AtomicUsize,
    /// What scans have taken beyond their allowance. They step over each deleted row, and do not tell how many.
    lost_micros: AtomicUsize,
    respite_until: Mutex<Instant>,
    /// Fewer deletions than this are not worth a compaction, unless the drive is full.
    least: usize,
}

/// Times a scan until it is dropped.
pub struct Meter<'c> {
    clutter: &'c Clutter,
    allowed_until: Instant,
}

impl Clutter {
    pub fn new(deleted: usize, least: usize) -> Self {
        Self { deleted: deleted.into(), lost_micros: 0.into(), respite_until: Instant::now().into(), least }
    }

    pub fn count_deletion(&self) {
        self.deleted.fetch_add(1, Relaxed);
    }

    /// Deletions that arrive during the compaction count toward the next. Scans do not, since they still meet the old ones.
    pub fn clear<T>(&self, compact: impl FnOnce() -> T) -> T {
        self.deleted.store(0, Relaxed);
        let (began, outcome) = (Instant::now(), compact());
        self.lost_micros.store(0, Relaxed);
        *self.respite_until.lock() = Instant::now() + began.elapsed() * RESPITE;
        outcome
    }

    /// Enough to slow a scan down by more than its allowance.
    fn has_many(&self) -> bool {
        self.deleted.load(Relaxed) >= self.least * 16
    }

    /// Asks for another compaction when the store is quiet.
    pub fn leave_unfinished(&self, rows: usize) {
        self.deleted.fetch_add(rows.max(self.least), Relaxed);
    }

    pub fn meter(&self) -> Meter<'_> {
        Meter { clutter: self, allowed_until: Instant::now() + SCAN_ALLOWANCE.0 }
    }

    /// Once a share of the rows is gone, or scans have lost as much time as the compaction will take.
    pub fn is_due(&self, rows: usize, is_quiet: bool, is_full: bool) -> bool {
        let deleted = self.deleted.load(Relaxed);
        let slows_scans = self.lost_micros.load(Relaxed) >= COMPACTION_MICROS + rows;
        (slows_scans && Instant::now() >= *self.respite_until.lock())
            || match (is_quiet, is_full) {
                (true, true) => deleted > rows / 100,
                (true, false) => deleted >= self.least.max(rows / 16),
                (false, _) => self.has_many() && deleted >= rows / 3,
            }
    }
}

impl Meter<'_> {
    pub fn count_row(&mut self) {
        self.allowed_until += SCAN_ALLOWANCE.1;
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Ok(lost @ 1..) = usize::try_from(self.allowed_until.elapsed().as_micros())
            && self.clutter.has_many()
        {
            self.clutter.lost_micros.fetch_add(lost, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lose_a_second(clutter: &Clutter) {
        drop(Meter { clutter, allowed_until: Instant::now() - Duration::from_secs(1) });
    }

    #[test]
    fn slow_scans_bring_a_compaction_forward_once_they_have_cost_as_much() {
        let (clutter, rows) = (Clutter::new(100_000, 2000), 50_000_000);
        (0..40).for_each(|_| lose_a_second(&clutter));
        assert!(!clutter.is_due(rows, true, false));
        (0..11).for_each(|_| lose_a_second(&clutter));
        assert!(clutter.is_due(rows, false, false));

        // Without deleted rows to blame, a compaction would not help.
        clutter.clear(|| ());
        (0..100).for_each(|_| lose_a_second(&clutter));
        (0..100_000).for_each(|_| clutter.count_deletion());
        assert!(!clutter.is_due(rows, true, false));

        clutter.clear(|| {
            (0..100_000).for_each(|_| clutter.count_deletion());
            (0..100).for_each(|_| lose_a_second(&clutter));
        });
        assert_eq!(clutter.lost_micros.load(Relaxed), 0);
    }
}
