//! Counts what clients ask for, so that work which can wait leaves the cores to a busy server's readers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// A step rests up to this many times as long as it took, so the work keeps about a ninth of its speed.
const REST: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(10);
/// Fewer reads leave most of a core free.
const BUSY_READS_PER_SECOND: f64 = 2000.0;

#[derive(Default)]
pub(super) struct Demand {
    reads: AtomicU64,
    writes: AtomicU64,
}

#[derive(Clone, Copy)]
pub(super) struct Mark {
    time: Instant,
    reads: u64,
    writes: u64,
}

impl Demand {
    pub fn count_read(&self) {
        self.reads.fetch_add(1, Relaxed);
    }

    pub fn count_write(&self) {
        self.writes.fetch_add(1, Relaxed);
    }

    pub fn mark(&self) -> Mark {
        Mark { time: Instant::now(), reads: self.reads.load(Relaxed), writes: self.writes.load(Relaxed) }
    }

    /// Rests after a step through so many `keys`, for as long as reads keep the server busy. Writes make more work, so
    /// a quarter as many of them end the rest. Returns whether it lasted its full time.
    pub async fn give_way(&self, began: Mark, keys: usize) -> bool {
        let (until, mut last) = (Instant::now() + LONGEST_REST.min(began.time.elapsed() * REST), began);
        loop {
            let now = self.mark();
            let (reads, seconds) = (now.reads - last.reads, (now.time - last.time).as_secs_f64());
            if reads as f64 <= BUSY_READS_PER_SECOND * seconds || 4 * (now.writes - began.writes) >= keys as u64 {
                return false;
            } else if now.time >= until {
                return true;
            }
            last = now;
            sleep(GLANCE).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After a step of 20 ms through 400 keys, with so many reads and writes in each millisecond until `quiet_at`.
    async fn rest_in_ms(reads: usize, writes: usize, quiet_at: u64) -> (u128, bool) {
        let demand = Demand::default();
        let clients = async {
            for _ in 0..quiet_at {
                (0..reads).for_each(|_| demand.count_read());
                (0..writes).for_each(|_| demand.count_write());
                sleep(Duration::from_millis(1)).await;
            }
        };
        let work = async {
            let began = demand.mark();
            sleep(Duration::from_millis(20)).await;
            let is_full = demand.give_way(began, 400).await;
            (began.time.elapsed().as_millis() - 20, is_full)
        };
        tokio::join!(biased; work, clients).0
    }

    #[tokio::test(start_paused = true)]
    async fn work_rests_only_while_reads_are_many_and_writes_are_few() {
        assert_eq!(rest_in_ms(1, 0, 1000).await, (0, false));
        assert_eq!(rest_in_ms(10, 0, 1000).await, (160, true));
        assert_eq!(rest_in_ms(10, 0, 45).await, (40, false));
        assert_eq!(rest_in_ms(10, 3, 1000).await, (20, false));
        assert_eq!(rest_in_ms(10, 6, 1000).await, (0, false));
    }
}
