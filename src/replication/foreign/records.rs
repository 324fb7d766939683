//! What is remembered about a target that keeps no version ids or stamps of ours.
//!
//! | Key | Row |
//! |---|---|
//! | What all the link's copy rows start with | A [`Loss`] |
//! | A version's copy row | A [`Twin`] |
//! | The same, and a zero byte | An [`Attempt`]. The engine leaves it when the version goes, so its upload can be ended |

use minicbor::{Decode, Encode};

use crate::engine::replica::LinkId;
use crate::engine::{ETag, Error, ObjectKey, Result, Stamp, Time, commit};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, Key, Meta, Read, Row, Scan, past_prefix, records};

/// A version that the target has.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Twin {
    #[n(0)]
    pub key: ObjectKey,
    #[n(1)]
    pub stamp: Stamp,
    /// The target's. Some give none to a key that ends in a slash, or to a marker that hides nothing.
    #[n(2)]
    pub id: Option<String>,
    #[n(3)]
    pub is_marker: bool,
    /// An older version has been sent since, so this one must be sent again to lie above it.
    #[n(4)]
    pub is_displaced: bool,
    /// When it was sent, or last found by a walk.
    #[n(5)]
    pub seen: Time,
}

/// When the target was last found to have lost its twins.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Loss(#[n(0)] pub Time);

/// Written before a version is sent, so that a retry knows to look for it first.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Attempt {
    /// `None` for a delete marker.
    #[n(0)]
    pub etag: Option<ETag>,
    #[n(1)]
    pub upload: Option<String>,
    /// Nothing was sent, since the target changes the key. Kept only where trying that again would leave more behind.
    #[n(2)]
    pub is_misnamed: bool,
}

records!(Twin => 1, Attempt => 1, Loss => 1);

const FIRST: Stamp = Stamp { tick: 0, site: 0 };
const LAST: Stamp = Stamp { tick: u64::MAX, site: u32::MAX };

/// The rows of one key on one link. Only one delivery works on them at a time, so its commits need no checks.
pub struct Ledger<'l> {
    pub meta: &'l (dyn Meta + 'static),
    pub link: LinkId,
    pub key: &'l ObjectKey,
}

impl Ledger<'_> {
    pub fn twin_row(&self, stamp: Stamp) -> Key {
        self.link.copy_row(self.key, stamp)
    }

    pub fn attempt_row(&self, stamp: Stamp) -> Key {
        [self.twin_row(stamp), vec![0]].concat()
    }

    pub async fn read(&self, stamp: Stamp) -> Result<(Option<Twin>, Option<Attempt>)> {
        let [twin, attempt] =
            self.meta.read_each([self.twin_row(stamp), self.attempt_row(stamp)].map(Read::Get)).await?;
        Ok((twin.first().map(Row::record).transpose()?, attempt.first().map(Row::record).transpose()?))
    }

    /// Oldest first.
    pub async fn twins(&self) -> Result<Vec<Twin>> {
        self.twins_from(FIRST).await
    }

    pub async fn twins_after(&self, stamp: Stamp) -> Result<Vec<Twin>> {
        Ok(self.twins_from(stamp).await?.into_iter().filter(|twin| twin.stamp > stamp).collect())
    }

    pub async fn twins_from(&self, stamp: Stamp) -> Result<Vec<Twin>> {
        let (start, end) = (self.twin_row(stamp), past_prefix(&self.twin_row(LAST)));
        let (mut scan, mut twins) = (Scan { start, end, limit: BACKGROUND_STEP, rollup: None }, Vec::new());
        loop {
            let rows = self.meta.scan(scan.clone()).await?;
            twins.extend(rows.iter().filter_map(|row| twin_in(self.link, row)));
            let Some(last) = rows.last().filter(|_| rows.len() == scan.limit) else { return Ok(twins) };
            scan = scan.after(&last.key);
        }
    }

    /// Whether the target's version with this id is known as the twin of one of ours.
    pub async fn claims(&self, id: &str) -> Result<bool> {
        Ok(self.twins().await?.iter().any(|twin| twin.id.as_deref() == Some(id)))
    }

    pub async fn change(&self, change: impl FnOnce(&mut Batch)) -> Result<()> {
        // As with paying a debt, a full drive must not stop what lets lifecycle rules free it.
        let mut batch = Batch::freeing_space();
        change(&mut batch);
        commit(self.meta, batch).await?.map(drop).ok_or(Error::OutcomeUnknown)
    }
}

/// `None` for a row of another kind.
pub fn twin_in(link: LinkId, row: &Row) -> Option<Twin> {
    row.record::<Twin>().ok().filter(|twin| row.key == link.copy_row(&twin.key, twin.stamp))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meta::Record;

    /// Stores in the field hold these bytes, so a line may be added but never changed.
    const PINNED: &str = include_str!("../../../tests/golden/foreign.txt");

    fn line<R: Record + PartialEq + std::fmt::Debug>(name: &str, record: R) -> String {
        assert_eq!(R::from_stored(&record.to_stored()).unwrap(), record);
        format!("{name} {}\n", hex::encode(record.to_stored()))
    }

    #[test]
    fn records_are_stored_as_they_always_were() {
        let (key, seen) = (ObjectKey::new("key".into()).unwrap(), Time(1_700_000_000_123));
        let stamp = Stamp { tick: 1_700_000_000_000_001, site: 2 };
        let twin = Twin { key, stamp, id: Some("theirs".into()), is_marker: false, is_displaced: true, seen };
        let attempt = Attempt {
            etag: Some(ETag { md5: [0x5a; 16], parts: Some(3) }),
            upload: Some("upload".into()),
            is_misnamed: false,
        };
        assert_eq!([line("twin", twin), line("attempt", attempt), line("loss", Loss(seen))].concat(), PINNED);
    }
}
