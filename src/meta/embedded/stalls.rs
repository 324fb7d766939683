//! Tells whether small reads of the index have lately waited for the drive, which no engine says beforehand.
//!
//! From memory they cost less than a hand-off to another thread. From the drive they would hold up every request on theirs.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// Several times what the largest inline body takes from the page cache.
const SLOW: Duration = Duration::from_micros(150);
/// The score rises while over one read in nine is slow. A thread loses its core during far fewer.
const PENALTY: u32 = 8;
const STALLING: u32 = 8 * PENALTY;

#[derive(Default)]
pub struct Stalls {
    score: AtomicU32,
}

impl Stalls {
    pub fn are_common(&self) -> bool {
        self.score.load(Relaxed) > STALLING
    }

    pub fn time<T>(&self, read: impl FnOnce() -> T) -> T {
        let (began, answer) = (Instant::now(), read());
        self.note(began.elapsed());
        answer
    }

    fn note(&self, took: Duration) {
        let next =
            |score: u32| if took > SLOW { Some((score + PENALTY).min(2 * STALLING)) } else { score.checked_sub(1) };
        let _ = self.score.fetch_update(Relaxed, Relaxed, next);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether stalls are common after each read, if one in `period` is slow.
    fn verdicts(stalls: &Stalls, period: usize) -> Vec<bool> {
        let verdict = |read: usize| {
            stalls.note(if read.is_multiple_of(period) { Duration::from_secs(1) } else { Duration::ZERO });
            stalls.are_common()
        };
        (1..=1000).map(verdict).collect()
    }

    #[test]
    fn only_a_large_share_of_slow_reads_counts_and_it_is_soon_forgotten() {
        let stalls = Stalls::default();
        assert!(!verdicts(&stalls, 20).contains(&true));
        assert!(!verdicts(&stalls, 1)[10..].contains(&false));
        assert!(!verdicts(&stalls, 5).contains(&false));
        assert!(!verdicts(&stalls, 2000)[70..].contains(&true));
    }
}
