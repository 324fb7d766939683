//! One target's bandwidth limit, which its calls share by turns.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::call::Chunks;
use super::limits::{BURST, SLICES_PER_SECOND};

pub(super) struct Throttle {
    bytes_per_second: u64,
    /// When all that has been let through is paid for.
    paid_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new(bytes_per_second: u64) -> Arc<Self> {
        Arc::new(Self { bytes_per_second: bytes_per_second.max(1), paid_until: Mutex::new(Instant::now()) })
    }

    pub fn pace(self: Arc<Self>, chunks: Chunks) -> Chunks {
        let slice = usize::try_from(self.bytes_per_second.div_ceil(SLICES_PER_SECOND)).unwrap_or(usize::MAX);
        let next = move |(throttle, mut chunks, mut rest): (Arc<Self>, Chunks, Bytes)| async move {
            while rest.is_empty() {
                match chunks.next().await? {
                    Ok(chunk) => rest = chunk,
                    Err(error) => return Some((Err(error), (throttle, chunks, rest))),
                }
            }
            let piece = rest.split_to(slice.min(rest.len()));
            let turn = throttle.reserve(piece.len(), Instant::now());
            if turn > Instant::now() {
                sleep_until(turn).await;
            }
            Some((Ok(piece), (throttle, chunks, rest)))
        };
        stream::unfold((self, chunks, Bytes::new()), next).fuse().boxed()
    }

    /// When `bytes` more may go.
    fn reserve(&self, bytes: usize, now: Instant) -> Instant {
        let cost = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        let mut paid_until = self.paid_until.lock();
        *paid_until = now.checked_sub(BURST).unwrap_or(now).max(*paid_until) + cost;
        *paid_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_follow_each_other_and_a_pause_saves_only_a_burst() {
        let (throttle, later) = (Throttle::new(1000), Instant::now() + Duration::from_secs(60));
        let turns = [500, 1500].map(|bytes| throttle.reserve(bytes, later) + BURST - later);
        assert_eq!(turns, [500, 2000].map(Duration::from_millis));
    }
}
