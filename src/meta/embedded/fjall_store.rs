//! fjall as an embedded engine.
//!
//! A plain get in fjall can see half a batch, and so can a snapshot that is taken during one. So readers use only
//! the snapshot that the last write published when it was done.
//!
//! Flushing and compacting on demand are not part of fjall's documented interface, nor is the layout of its journal, so
//! its version is pinned.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use fjall::config::PartitioningPolicy;
use fjall::{
    AbstractTree, CompressionType, Database, Keyspace, KeyspaceCreateOptions, KvSeparationOptions, OwnedWriteBatch,
    PersistMode, Readable, Snapshot,
};
use parking_lot::Mutex;

use super::clutter::Clutter;
use super::layout::LOG_PREFIX;
use super::view::{Entries, View};
use super::{Store, Writes, journal};
use crate::blobs::drive::{Space, release_written};
use crate::blobs::frame;
use crate::limits::{KIB, MIB};
use crate::meta::{BULK, MetaError};

const CACHE_BYTES: u64 = 32 * MIB;
/// The least that fjall allows. It bounds what a start after a crash has to replay.
const JOURNAL_BYTES: u64 = 64 * MIB;
/// Nothing reads a journal back, so its pages are released in steps of this size. Reusing them is cheaper than new ones.
const RELEASE_STEP: usize = 512 * KIB;
/// A compaction rewrites a fifth of the stale files of bodies, rounded down, so four of them can stay for good.
const BODY_FILE_BYTES: u64 = 4 * MIB;
/// fjall's first worker only flushes, and spins while a compaction waits for another. A flush asks for several at once,
/// so one worker has to be left to find nothing more to do. A flush during a full compaction still makes it spin.
const WORKERS: usize = 3;
/// Written to every keyspace before a flush. fjall frees a journal only when each keyspace has a row as new as it.
const FLUSH_MARK: &[u8] = b"\0f";

pub struct FjallStore {
    path: PathBuf,
    db: Database,
    rows: Part,
    bodies: Part,
    log: Part,
    published: ArcSwap<Snapshot>,
    writing: Mutex<()>,
    written_since_tidy: AtomicBool,
    unreleased: AtomicUsize,
}

struct Part {
    keyspace: Keyspace,
    clutter: Clutter,
}

impl FjallStore {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        journal::cut_torn_end(path)?;
        let db = Database::builder(path)
            .cache_size(CACHE_BYTES)
            .max_journaling_size(JOURNAL_BYTES)
            .journal_compression(CompressionType::None)
            .worker_threads(WORKERS)
            .open()?;
        // These options are fixed when a keyspace is made.
        let part = |name, memtable_bytes, separation, worth_compacting| -> fjall::Result<Part> {
            // A table's whole filter and index would be read again for most gets, once the cache cannot hold them all.
            let in_pieces = PartitioningPolicy::new([false, true]);
            let options = KeyspaceCreateOptions::default()
                .max_memtable_size(memtable_bytes)
                .filter_block_partitioning_policy(in_pieces.clone())
                .index_block_partitioning_policy(in_pieces);
            let keyspace = db.keyspace(name, || options.with_kv_separation(separation))?;
            let deleted = usize::try_from(keyspace.tree.tombstone_count()).unwrap_or(usize::MAX);
            Ok(Part { keyspace, clutter: Clutter::new(deleted, worth_compacting) })
        };
        let separation = KvSeparationOptions::default().compression(CompressionType::None).age_cutoff(0.2);
        Ok(Self {
            rows: part("rows", 8 * MIB, None, 2000)?,
            bodies: part("bodies", 16 * MIB, Some(separation.file_target_size(BODY_FILE_BYTES)), 64)?,
            log: part("log", 2 * MIB, None, 20_000)?,
            published: ArcSwap::from_pointee(db.snapshot()),
            path: path.into(),
            db,
            writing: Mutex::default(),
            written_since_tidy: AtomicBool::new(false),
            unreleased: AtomicUsize::new(0),
        })
    }

    fn parts(&self) -> [&Part; 3] {
        [&self.rows, &self.bodies, &self.log]
    }

    fn part(&self, key: &[u8]) -> &Part {
        match key {
            [BULK, ..] => &self.bodies,
            _ if key.starts_with(LOG_PREFIX) => &self.log,
            _ => &self.rows,
        }
    }

    fn commit(&self, batch: OwnedWriteBatch) -> fjall::Result<()> {
        let _writing = self.writing.lock();
        batch.durability(Some(PersistMode::SyncData)).commit()?;
        self.published.store(Arc::new(self.db.snapshot()));
        Ok(())
    }

    fn check_alive(&self) -> fjall::Result<()> {
        self.db.persist(PersistMode::Buffer)
    }

    /// Moves everything from memory into tables. It also lets go of the files that earlier compactions replaced,
    /// which the published snapshot holds until a write follows them.
    fn flush(&self) -> fjall::Result<()> {
        let mut batch = self.db.batch();
        for part in self.parts() {
            batch.insert(&part.keyspace, FLUSH_MARK, []);
        }
        self.commit(batch)?;
        for Part { keyspace, .. } in self.parts() {
            keyspace.rotate_memtable()?;
            // fjall's own wait never ends if the flush fails.
            while keyspace.sealed_memtable_count() > 0 {
                self.check_alive()?;
                std::thread::sleep(Duration::from_millis(2));
            }
        }
        Ok(())
    }

    /// Those that a flush has asked for would wait behind a full compaction, with the first worker spinning all along.
    fn await_compactions(&self) {
        for _ in 0..100 {
            let completed = self.db.compactions_completed();
            std::thread::sleep(Duration::from_millis(5));
            if self.db.active_compactions() == 0 && self.db.compactions_completed() == completed {
                return;
            }
        }
    }

    /// Drops deleted rows, which would otherwise hold their space and slow every scan that crosses them.
    fn compact(&self, part: &Part) -> fjall::Result<()> {
        let keyspace = &part.keyspace;
        self.flush()?;
        self.await_compactions();
        keyspace.major_compact()?;
        // That pass only learns which files of bodies are stale. Each further one drops the dead files and rewrites
        // a fifth of the stale ones, and the next round goes on while that pays.
        let stale = keyspace.fragmented_blob_bytes();
        if stale > 0 {
            keyspace.major_compact()?;
            let left = keyspace.fragmented_blob_bytes();
            if left < stale && left > keyspace.disk_space() / 8 {
                part.clutter.leave_unfinished(keyspace.approximate_len());
            }
        }
        self.flush()
    }
}

impl Store for FjallStore {
    fn view(&self) -> Box<dyn View + '_> {
        Box::new(FjallView { store: self, snapshot: self.published.load() })
    }

    fn apply(&self, writes: Writes) -> Result<(), MetaError> {
        let mut batch = OwnedWriteBatch::with_capacity(self.db.clone(), writes.len());
        let mut bytes = self.unreleased.load(Relaxed);
        for (key, value) in writes {
            let part = self.part(&key);
            bytes += key.len() + value.as_ref().map_or(0, Bytes::len);
            match value {
                Some(value) => batch.insert(&part.keyspace, key, value),
                None => {
                    part.clutter.count_deletion();
                    batch.remove(&part.keyspace, key);
                }
            }
        }
        self.written_since_tidy.store(true, Relaxed);
        self.commit(batch).map_err(MetaError::failed)?;
        self.unreleased.store(bytes % RELEASE_STEP, Relaxed);
        if bytes >= RELEASE_STEP {
            journal::files(&self.path).into_iter().flatten().last().inspect(|journal| release_written(journal));
        }
        Ok(())
    }

    fn views_wait(&self) -> bool {
        false
    }

    fn inline_limit(&self) -> usize {
        frame::PAYLOAD
    }

    fn headroom(&self) -> u64 {
        self.db.write_buffer_size() + self.parts().iter().map(|part| part.keyspace.disk_space()).sum::<u64>() / 8
    }

    fn tidy(&self, space: &Space) -> Result<(), MetaError> {
        let is_quiet = !self.written_since_tidy.swap(false, Relaxed);
        let is_full = !space.has_room(0).map_err(MetaError::failed)?;
        let free = space.free().map_err(MetaError::failed)?;
        let is_due = |Part { keyspace, clutter }: &&Part| {
            let fits = keyspace.is_kv_separated() || keyspace.disk_space() < free;
            fits && clutter.is_due(keyspace.approximate_len(), is_quiet, is_full)
        };
        let mut result =
            self.parts().into_iter().filter(is_due).try_for_each(|part| part.clutter.clear(|| self.compact(part)));
        if result.is_ok() && self.db.journal_count() > if is_quiet { 1 } else { 3 } {
            result = self.flush();
        }
        if let Err(error) = result {
            tracing::warn!(%error, "cannot compact the index");
        }
        self.check_alive().map_err(MetaError::failed)
    }

    /// Empties the journals once the tables hold all that they do. Damage in a journal stops the whole index from
    /// opening, while damage in a table costs only the rows that it hits.
    fn close(&self) -> Result<(), MetaError> {
        self.flush().map_err(MetaError::failed)?;
        let empty = |journal: &PathBuf| match File::options().write(true).truncate(true).open(journal) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            file => file?.sync_all(),
        };
        journal::files(&self.path).and_then(|journals| journals.iter().try_for_each(empty)).map_err(MetaError::failed)
    }
}

struct FjallView<'s> {
    store: &'s FjallStore,
    snapshot: arc_swap::Guard<Arc<Snapshot>>,
}

impl View for FjallView<'_> {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, MetaError> {
        let value = self.snapshot.get(&self.store.part(key).keyspace, key);
        Ok(value.map_err(MetaError::failed)?.map(Bytes::from))
    }

    fn range(&self, start: &[u8], end: &[u8]) -> Entries<'_> {
        let Part { keyspace, clutter } = self.store.part(start);
        let mut meter = clutter.meter();
        Box::new(self.snapshot.range(keyspace, start..end).map(move |guard| {
            meter.count_row();
            let (key, value) = guard.into_inner().map_err(MetaError::failed)?;
            Ok((key.into(), value.into()))
        }))
    }
}
