//! What all bodies under way may hold together, so that the server's memory does not grow with its connections.

use std::sync::Arc;
use std::time::Duration;

use http::header::RETRY_AFTER;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Code, Result};
use crate::limits::{CONNECTION_BUFFER_BYTES, SMALL_BODY_BYTES, STRANGERS_TRANSFERS, TRANSFER_BYTES};

pub struct Allowance {
    /// How long a body may make no progress.
    pub(super) stall_timeout: Duration,
    transfers: Room,
    /// Apart, so that strangers cannot crowd out users.
    strangers_documents: Room,
}

#[derive(Clone, Copy)]
pub(super) enum Sender {
    /// Anonymous, or not yet authenticated.
    Stranger,
    User,
}

/// Given back when it is dropped.
pub(super) type Share = OwnedSemaphorePermit;

/// It is counted in transfers.
struct Room {
    size: usize,
    free: Arc<Semaphore>,
    holds: &'static str,
}

impl Room {
    fn new(size: usize, holds: &'static str) -> Self {
        Self { size, free: Arc::new(Semaphore::new(size.min(Semaphore::MAX_PERMITS))), holds }
    }

    fn take(&self, count: usize) -> Result<Share> {
        self.free.clone().try_acquire_many_owned(count.try_into().unwrap_or(u32::MAX)).map_err(|_| {
            let why = format!("The server has reached its limit of {} {}.", self.size, self.holds);
            Code::SlowDown.saying(why).header(RETRY_AFTER, 1)
        })
    }

    /// Grows `held` to `count`, or to the whole room.
    fn cover(&self, held: &mut Option<Share>, count: usize) -> Result<()> {
        match (count.min(self.size).saturating_sub(held.as_ref().map_or(0, Share::num_permits)), held) {
            (0, _) => {}
            (missing, Some(share)) => share.merge(self.take(missing)?),
            (missing, none) => *none = Some(self.take(missing)?),
        }
        Ok(())
    }
}

impl Allowance {
    pub fn new(stall_timeout: Duration, most_transfers: usize) -> Arc<Self> {
        let transfers = Room::new(most_transfers, "uploads and downloads");
        let strangers_documents =
            Room::new(STRANGERS_TRANSFERS, "large requests from senders that it does not know yet");
        Arc::new(Self { stall_timeout, transfers, strangers_documents })
    }

    /// An upload or a download is streamed, so it is one transfer once it is known to have more than a few bytes.
    pub(super) fn cover_transfer(&self, held: &mut Option<Share>, size: u64) -> Result<()> {
        self.transfers.cover(held, (size > SMALL_BODY_BYTES as u64).into())
    }

    /// A document is held whole, beside the buffers that it came through.
    pub(super) fn cover_document(&self, held: &mut Option<Share>, sender: Sender, size: usize) -> Result<()> {
        let count =
            if size > SMALL_BODY_BYTES { (size + 2 * CONNECTION_BUFFER_BYTES).div_ceil(TRANSFER_BYTES) } else { 0 };
        match sender {
            Sender::Stranger => self.strangers_documents.cover(held, count),
            Sender::User => self.transfers.cover(held, count),
        }
    }
}
