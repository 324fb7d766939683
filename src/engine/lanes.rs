//! Gathers the buffers of concurrent uploads, so that one thread computes their MD5s side by side.
//!
//! Nothing waits for company. A buffer gets a thread of its own while one is free, and otherwise joins the others at
//! their next frame.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use md5_lanes::{LANES, Md5};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Error, Result};
use crate::blobs::Buffer;
use crate::blobs::frame::PAYLOAD;

pub(super) struct Lanes(Mutex<Waiting>);

struct Waiting {
    jobs: VecDeque<Job>,
    free_threads: usize,
}

struct Job {
    md5: Md5,
    buffer: Buffer,
    overhead: usize,
    /// Where the next payload starts.
    next: usize,
    reply: oneshot::Sender<(Md5, Buffer)>,
}

impl Lanes {
    /// It takes up to half of the cores. Receiving and writing what those can hash keeps the rest busy.
    pub fn new() -> Arc<Self> {
        let free_threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        Arc::new(Self(Mutex::new(Waiting { jobs: VecDeque::new(), free_threads })))
    }

    /// Adds the buffer's payloads to `md5`. Each is followed by `overhead` bytes of room.
    pub async fn hash(self: &Arc<Self>, md5: Md5, buffer: Buffer, overhead: usize) -> Result<(Md5, Buffer)> {
        if buffer.is_empty() {
            return Ok((md5, buffer));
        }
        let (reply, hashed) = oneshot::channel();
        self.submit(Job { md5, buffer, overhead, next: 0, reply });
        hashed.await.map_err(|_| Error::Internal("the hashing of an upload was given up".into()))
    }

    fn submit(self: &Arc<Self>, job: Job) {
        let mut waiting = self.0.lock();
        if waiting.free_threads == 0 {
            return waiting.jobs.push_back(job);
        }
        waiting.free_threads -= 1;
        drop(waiting);
        let lanes = self.clone();
        tokio::task::spawn_blocking(move || lanes.work(vec![job]));
    }

    fn work(&self, mut jobs: Vec<Job>) {
        while self.fill(&mut jobs) {
            let step = AssertUnwindSafe(|| md5_lanes::update_all(jobs.iter_mut().map(Job::next_payload).collect()));
            // A panic fails these uploads, and must not cost all later ones their thread.
            if catch_unwind(step).is_err() {
                jobs.clear();
            }
            for Job { md5, buffer, reply, .. } in jobs.extract_if(.., |job| job.next == job.buffer.len()) {
                let _ = reply.send((md5, buffer));
            }
        }
    }

    /// Returns whether there is work. If not, the thread counts as free.
    fn fill(&self, jobs: &mut Vec<Job>) -> bool {
        let mut waiting = self.0.lock();
        let count = waiting.jobs.len().min(LANES - jobs.len());
        jobs.extend(waiting.jobs.drain(..count));
        waiting.free_threads += usize::from(jobs.is_empty());
        !jobs.is_empty()
    }
}

impl Job {
    fn next_payload(&mut self) -> (&mut Md5, &[u8]) {
        let start = self.next;
        self.next = self.buffer.len().min(start + PAYLOAD + self.overhead);
        (&mut self.md5, &self.buffer[start..self.next - self.overhead])
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use md5::Digest;

    use super::*;

    #[tokio::test]
    async fn more_uploads_than_lanes_each_get_their_own_md5() {
        let lanes = Arc::new(Lanes(Mutex::new(Waiting { jobs: VecDeque::new(), free_threads: 1 })));
        let uploads = (0..20u8).map(async |number| {
            let (length, overhead) = (usize::from(number) * PAYLOAD / 4 + usize::from(number % 3), usize::from(number));
            let (content, mut md5) = ((0..=number).cycle().take(length).collect::<Vec<u8>>(), Md5::default());
            for piece in content.chunks(2 * PAYLOAD) {
                let frames = piece.chunks(PAYLOAD).map(|payload| [payload, &vec![0xff; overhead]].concat());
                (md5, _) = lanes.hash(md5, frames.collect::<Vec<_>>().concat().into(), overhead).await.unwrap();
            }
            assert_eq!(md5.finish(), *md5::Md5::digest(content), "upload {number}");
        });
        join_all(uploads).await;
    }
}
