//! From the data to the index: finds the rows and files that nothing holds, and the counters that are wrong.

use std::collections::HashSet;

use super::{Check, Kind, Pages};
use crate::blobs::BlobName;
use crate::blobs::storage::{Pool, Shelf};
use crate::engine::records::{BodyId, Change, Cursor};
use crate::engine::upkeep::rows::{self, Location};
use crate::engine::{Result, collector_cursor, keys};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{BULK, Batch, Key, Read, Record};

const COUNTERS: [(u8, &str); 4] = [
    (keys::BUCKET_COUNTS, "a bucket's usage"),
    (keys::CLASS_COUNTS, "a class's usage"),
    (keys::SHARES, "the copies that share a body"),
    (rows::STORED, "a drive's usage"),
];

impl Check<'_> {
    pub(super) async fn leftovers(&mut self) -> Result<()> {
        self.pending_collection().await?;
        let (mut known, unowned) = self.locations().await?;
        for table in [keys::RESERVATIONS, rows::TRASH] {
            let mut pages = Pages::of(self.engine, table);
            while let Some(rows) = pages.next().await? {
                known.extend(rows.iter().filter_map(|row| rows::last_name_in(&row.key)));
            }
        }
        known.extend(std::mem::take(&mut self.owned));
        let mends = self.options.mends && !self.has_gaps;
        self.counters(mends).await?;
        self.bodies(mends).await?;
        if let [example, ..] = unowned[..] {
            if mends {
                self.engine.delete_blobs(&unowned).await?;
            }
            let detail = format!("{} blobs that no object has, such as {example}", unowned.len());
            self.report(Kind::Stray, "the pools", detail, mends);
        }
        let storage = &self.engine.storage;
        for pool in storage.places() {
            let is_remote = matches!(storage.pools().get(pool), Some(Pool::Remote { .. }));
            let is_left_out = is_remote && self.options.is_local;
            for shelf in storage.shelves(pool).into_iter().filter(|_| !is_left_out) {
                self.files(&shelf, &known, mends && (!is_remote || self.options.owns_remote_pools)).await?;
            }
        }
        Ok(())
    }

    /// What the collector has yet to delete is no stray.
    async fn pending_collection(&mut self) -> Result<()> {
        let (meta, mut released) = (&self.engine.meta, Vec::new());
        let cursor = meta.get(collector_cursor()).await?.map(|row| row.record::<Cursor>()).transpose()?;
        let mut position = cursor.map(|cursor| cursor.0);
        while let entries @ [.., last] = &meta.read_log(position, BACKGROUND_STEP).await?[..] {
            for entry in entries {
                match Change::from_stored(&entry.value)? {
                    Change::Released(body) => released.push(body),
                    Change::Discarded(blob) => _ = self.owned.insert(blob),
                    _ => {}
                }
            }
            position = Some(last.position);
        }
        let mut pages = Pages::of(self.engine, keys::PARKED);
        while let Some(rows) = pages.next().await? {
            released.extend(rows.iter().filter_map(|row| keys::name_in(&row.key).ok().map(BodyId)));
        }
        for body in released {
            let (holders, mut blobs) = (self.holders.entry(body).or_default(), Vec::new());
            *holders += 1;
            if *holders == 1 {
                // What a damaged one no longer names is a stray indeed.
                let _ = self.engine.blobs_of(body, &mut blobs).await;
            }
            self.owned.extend(blobs.iter().map(|blob| blob.name));
        }
        Ok(())
    }

    /// Returns the names of all pieces, and the blobs that have a location and no owner.
    async fn locations(&mut self) -> Result<(HashSet<BlobName>, Vec<BlobName>)> {
        let (mut pieces, mut unowned, mut pages) =
            (HashSet::new(), Vec::new(), Pages::of(self.engine, rows::LOCATIONS));
        while let Some(rows) = pages.next().await? {
            for row in &rows {
                let Some((_, Location { blob, placement })) = self.decoded(row) else { continue };
                unowned.extend(Some(blob.name).filter(|name| !self.owned.contains(name)));
                let size = placement.piece_size(blob.stored_size()).cast_signed();
                for piece in &placement.pieces {
                    pieces.insert(piece.name);
                    self.count(rows::stored(&placement.shelf(piece)), size);
                }
            }
        }
        Ok((pieces, unowned))
    }

    async fn counters(&mut self, mends: bool) -> Result<()> {
        let mut lacking = std::mem::take(&mut self.counts);
        let shared = self.holders.iter().filter(|(_, holders)| **holders > 1);
        lacking.extend(shared.map(|(&body, holders)| (keys::shares(body), holders - 1)));
        for (table, what) in COUNTERS {
            let [rows] = self.engine.meta.read_each([Read::Counters(vec![table])]).await?;
            for row in rows {
                *lacking.entry(row.key.to_vec()).or_default() -= row.count()?;
            }
            for (key, amount) in lacking.extract_if(.., |key, _| key[0] == table).filter(|(_, amount)| *amount != 0) {
                let subject = format!("the counter {}", hex::encode(&key));
                if mends {
                    let mut batch = Batch::freeing_space();
                    batch.add(key, amount);
                    self.engine.commit(batch).await?;
                }
                self.report(Kind::Miscounted, subject, format_args!("{what} is off by {}", -amount), mends);
            }
        }
        Ok(())
    }

    async fn bodies(&mut self, mends: bool) -> Result<()> {
        let (mut count, mut pages) = (0, Pages::of(self.engine, BULK));
        while let Some(rows) = pages.next().await? {
            let is_held = |key: &Key| keys::body_in(key).is_some_and(|id| self.holders.contains_key(&id));
            let mut batch = Batch::freeing_space();
            rows.iter().map(|row| row.key.to_vec()).filter(|key| !is_held(key)).for_each(|key| batch.delete(key));
            count += batch.writes.len();
            if mends && !batch.writes.is_empty() {
                self.engine.commit(batch).await?;
            }
        }
        if count > 0 {
            self.report(Kind::Stray, "the index", format_args!("{count} rows of bodies that no object has"), mends);
        }
        Ok(())
    }

    async fn files(&mut self, shelf: &Shelf, known: &HashSet<BlobName>, mends: bool) -> Result<()> {
        let names = self.engine.storage.names(shelf).await;
        let mut strays =
            names.inspect_err(|error| self.report(Kind::Unchecked, shelf, error, false)).unwrap_or_default();
        strays.retain(|name| !known.contains(name));
        let [example, ..] = strays[..] else { return Ok(()) };
        let mut held = 0;
        for names in strays.chunks(BACKGROUND_STEP).filter(|_| mends) {
            let mut batch = Batch::freeing_space();
            let unheld = self.engine.spare_held(shelf, names.to_vec(), &mut batch).await?;
            held += names.len() - unheld.len();
            // First, and even if it is empty, because it fails once another process has taken the store over.
            self.engine.commit(batch).await?;
            self.engine.storage.delete(shelf, unheld).await?;
        }
        let mut detail = format!("{} blobs that the index does not know, such as {example}", strays.len());
        if held > 0 {
            detail += &format!("; {held} stay for as long as a backup may need them");
        }
        self.report(Kind::Stray, shelf, detail, mends);
        Ok(())
    }
}
