//! The bytes of one object while a client delivers them.
//!
//! A client may stall at any point, so nobody waits for this memory: what does not fit goes to a nameless file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use object_store::PutPayload;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

/// What all the spools of a pool share.
pub struct Room {
    /// One permit for each byte.
    memory: Arc<Semaphore>,
    folder: Arc<Path>,
}

impl Room {
    pub fn new(bytes: usize, folder: PathBuf) -> Self {
        Self { memory: Arc::new(Semaphore::new(bytes)), folder: folder.into() }
    }
}

#[derive(Default)]
pub struct Spool {
    held: Vec<(Bytes, OwnedSemaphorePermit)>,
    /// What follows the held bytes, and its length.
    spilled: Option<(File, usize)>,
    pub len: usize,
}

impl Spool {
    pub async fn push(&mut self, bytes: Vec<u8>, room: &Room) -> io::Result<()> {
        self.len += bytes.len();
        let count = u32::try_from(bytes.len()).ok().filter(|_| self.spilled.is_none());
        if let Some(permit) = count.and_then(|count| room.memory.clone().try_acquire_many_owned(count).ok()) {
            self.held.push((bytes.into(), permit));
            return Ok(());
        }
        let (spilled, folder) = (self.spilled.take(), room.folder.clone());
        let written = spawn_blocking(move || {
            let (mut file, length) = match spilled {
                Some(spilled) => spilled,
                None => (tempfile::tempfile_in(folder)?, 0),
            };
            file.write_all(&bytes).map(|()| (file, length + bytes.len()))
        });
        self.spilled = Some(written.await??);
        Ok(())
    }

    /// Gives the room back. The caller answers for the memory from here on.
    pub async fn load(self) -> io::Result<PutPayload> {
        let mut pieces: Vec<_> = self.held.into_iter().map(|(bytes, _)| bytes).collect();
        if let Some((file, length)) = self.spilled {
            let read = spawn_blocking(move || {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, 0).map(|()| bytes)
            });
            pieces.push(read.await??.into());
        }
        Ok(pieces.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bytes_keep_their_order_when_memory_runs_out_and_comes_back() {
        let folder = tempfile::tempdir().unwrap();
        let room = Room::new(6, folder.path().into());
        let (mut stalled, mut spool) = (Spool::default(), Spool::default());
        stalled.push(b"wait".into(), &room).await.unwrap();
        spool.push(b"ab".into(), &room).await.unwrap();
        spool.push(b"cd".into(), &room).await.unwrap();
        drop(stalled);
        spool.push(b"ef".into(), &room).await.unwrap();
        assert_eq!(room.memory.available_permits(), 4);
        assert_eq!(Bytes::from(spool.load().await.unwrap()), "abcdef");
        assert_eq!(room.memory.available_permits(), 6);
    }
}
