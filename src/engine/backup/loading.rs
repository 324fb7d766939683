//! Fills an index from a backup.

use anyhow::{Result, ensure};
use bytes::Bytes;
use minicbor::bytes::ByteVec;

use super::Hold;
use crate::engine::records::Cursor;
use crate::engine::upkeep::rows;
use crate::engine::{Time, keys};
use crate::limits::{BACKGROUND_STEP, GROUP_BYTES};
use crate::meta::backup::{Item, Reader};
use crate::meta::{Batch, LogPosition, Meta, Outcome, Record, copy};

/// The index must be open as a copy of the backup's origin, in an epoch of its own. This blocks while it reads the file.
///
/// The backup's hold then lasts until `needed_until`, for later backups that the new index knows nothing of.
pub async fn load_backup(
    mut backup: Reader,
    needed_until: Time,
    meta: &(dyn Meta + 'static),
    on_row: &dyn Fn(),
) -> Result<()> {
    copy::clear(meta).await?;
    let (epoch, shared) = (meta.log_bounds().0.epoch, |bytes: ByteVec| Bytes::from(Vec::from(bytes)));
    let (mut batch, mut bytes) = (Batch::default(), 0);
    while let Some(item) = backup.next_item()? {
        match item {
            Item::Row(key, link, value) => {
                on_row();
                bytes += value.len();
                match key.first().copied() {
                    // The store has gone on to use these names, for blobs that a later backup may need.
                    Some(keys::RESERVATIONS) => {}
                    Some(keys::CURSORS) => {
                        let Cursor(position) = Cursor::from_stored(&value)?;
                        batch.put(key.into(), &Cursor(LogPosition { epoch, ..position }));
                    }
                    Some(keys::HOLDS) => {
                        let mut hold = Hold::from_stored(&value)?;
                        if hold.taken == backup.header.taken().into() {
                            (hold.until, hold.first_unneeded) = (hold.until.max(needed_until), Hold::RESTORED);
                        }
                        batch.put(key.into(), &hold);
                    }
                    Some(rows::TRASH) => batch.put_raw(rows::put_off(key.into(), needed_until), None, Bytes::new()),
                    _ => batch.put_raw(key.into(), link.map(shared), shared(value)),
                }
            }
            Item::Entry(entry) => batch.log.push(shared(entry)),
            Item::End => {}
        }
        if batch.writes.len() + batch.log.len() >= BACKGROUND_STEP || bytes >= GROUP_BYTES {
            commit(meta, std::mem::take(&mut batch)).await?;
            bytes = 0;
        }
    }
    commit(meta, batch).await
}

async fn commit(meta: &dyn Meta, batch: Batch) -> Result<()> {
    ensure!(matches!(meta.commit(batch).await?, Outcome::Committed(_)), "the index did not confirm a write");
    Ok(())
}
