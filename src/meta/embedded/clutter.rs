//! Decides when the deleted rows of a keyspace are worth a full compaction, which rewrites all of it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// What a scan may take to start, and for each row that it yields, on a drive that has to be read.
const SCAN_ALLOWANCE: (Duration, Duration) = (Duration::from_millis(10), Duration::from_micros(10));
/// A compaction takes about this many microseconds, and one more for each row.
const COMPACTION_MICROS: usize = 200_000;

pub struct Clutter {
    deleted: AtomicUsize,
    /// What scans have taken beyond their allowance. They step over each deleted row, and do not tell how many.
    lost_micros: AtomicUsize,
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
        Self { deleted: deleted.into(), lost_micros: 0.into(), least }
    }

    pub fn count_deletion(&self) {
        self.deleted.fetch_add(1, Relaxed);
    }

    pub fn clear(&self) {
        self.deleted.store(0, Relaxed);
        self.lost_micros.store(0, Relaxed);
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
        let (deleted, many) = (self.deleted.load(Relaxed), self.least * 16);
        let slows_scans = deleted >= many && self.lost_micros.load(Relaxed) >= COMPACTION_MICROS + rows;
        slows_scans
            || match (is_quiet, is_full) {
                (true, true) => deleted > rows / 100,
                (true, false) => deleted >= self.least.max(rows / 16),
                (false, _) => deleted >= many.max(rows / 3),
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
        if let Ok(lost @ 1..) = usize::try_from(self.allowed_until.elapsed().as_micros()) {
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
        clutter.clear();
        (0..100).for_each(|_| lose_a_second(&clutter));
        assert!(!clutter.is_due(rows, true, false));
    }
}
