//! Listings of objects, versions and uploads, in the byte order of their keys.
//!
//! A page costs the same wherever it starts, and a common prefix costs one seek however many keys it covers.

use super::keys::{self, KEY_OFFSET, Table};
use super::records::{ListedVersion, Summary, UploadRecord};
use super::{Bucket, Engine, ObjectKey, Result, UploadId, VersionId};
use crate::meta::{Key, Read, Rollup, Row, Scan, past_prefix};

pub struct ListQuery<'q> {
    pub prefix: &'q str,
    /// Empty for none.
    pub delimiter: &'q str,
    /// The page starts after this key, or after the common prefix that covers it. Empty for the first page.
    pub marker: &'q str,
    pub limit: usize,
}

pub struct Page<T> {
    pub entries: Vec<Entry<T>>,
    pub is_truncated: bool,
}

pub struct Entry<T> {
    pub key: String,
    /// `None` if the key is a common prefix.
    pub item: Option<T>,
}

impl ListQuery<'_> {
    /// The scan of one table. `within_marker` is the last row of the marker's own key that is to be left out;
    /// without it, all of them are.
    fn scan(&self, table: Table, bucket: &Bucket, within_marker: Option<Key>) -> Scan {
        let mut scan = Scan::prefix(table.prefix(bucket.id, self.prefix), self.limit + 1);
        scan.rollup = self.rollup();
        if self.marker.is_empty() {
            return scan;
        }
        let marker = table.of(bucket.id, self.marker);
        let rollup = scan.rollup.as_ref().filter(|_| self.marker.starts_with(self.prefix));
        match (rollup.and_then(|rollup| rollup.common_prefix(&marker)), within_marker) {
            (Some(common), _) => scan.from(past_prefix(common)),
            (None, Some(row)) => scan.after(&row),
            (None, None) => scan.from(past_prefix(&marker)),
        }
    }

    fn rollup(&self) -> Option<Rollup> {
        let delimiter: Vec<u8> = keys::shift(self.delimiter).collect();
        (!delimiter.is_empty()).then_some(Rollup { offset: KEY_OFFSET + self.prefix.len(), delimiter })
    }

    /// Makes a page of rows that are in the order of their keys.
    fn page<T>(&self, rows: Vec<Row>, item: impl Fn(&Row) -> Result<T>) -> Result<Page<T>> {
        let rollup = self.rollup();
        let mut entries: Vec<Entry<T>> = Vec::with_capacity(rows.len());
        for row in &rows {
            let common = rollup.as_ref().and_then(|rollup| rollup.common_prefix(&row.key));
            let key = keys::object_key(common.unwrap_or(&row.key))?;
            if common.is_some() && entries.last().is_some_and(|last| last.key == key) {
                continue;
            } else if entries.len() == self.limit {
                // AWS calls a page of no entries complete.
                return Ok(Page { entries, is_truncated: self.limit > 0 });
            }
            entries.push(Entry { key, item: common.is_none().then(|| item(row)).transpose()? });
        }
        Ok(Page { entries, is_truncated: false })
    }
}

impl Engine {
    pub async fn list_objects(&self, bucket: &Bucket, query: &ListQuery<'_>) -> Result<Page<Summary>> {
        let rows = self.meta.scan(query.scan(Table::Current, bucket, None)).await?;
        query.page(rows, |row| Ok(row.record::<ListedVersion>()?.0))
    }

    /// Each key's versions come newest first, with whether they are the current one. With `after`, the page starts
    /// inside the marker's key, behind that version, which need not exist any more.
    pub async fn list_versions(
        &self,
        bucket: &Bucket,
        query: &ListQuery<'_>,
        after: Option<VersionId>,
    ) -> Result<Page<(Summary, bool)>> {
        let stamp = match after.map(|id| (id, id.stamp())) {
            None => None,
            Some((_, Some(stamp))) => Some(Some(stamp)),
            // If such a version is gone, so is its place. Then the key starts again, which repeats but never skips.
            Some((id, None)) => {
                let found = self.find(bucket, &ObjectKey::new(query.marker.into())?, Some(id), false).await?;
                Some(found.select(Some(id)).map(|stored| stored.summary().stamp))
            }
        };
        // The current rows of the marker's key are read too: deleting the last page may have promoted a version.
        let reads = [Table::Current, Table::Markers, Table::Older].map(|table| {
            let within_marker = stamp.map(|stamp| match (table, stamp) {
                (Table::Older, Some(stamp)) => keys::older(bucket.id, query.marker, stamp),
                _ => table.prefix(bucket.id, query.marker),
            });
            let scan = query.scan(table, bucket, within_marker);
            Read::Scan(Scan { limit: scan.limit + 1, ..scan })
        });
        let mut rows: Vec<Row> = self.meta.read_each(reads).await?.into_iter().flatten().collect();
        // Without its table's letter, a current row's key is the start of the keys of its older rows.
        rows.sort_by(|a, b| a.key[1..].cmp(&b.key[1..]));
        if let (Some(Some(stamp)), Some(first)) = (stamp, rows.first())
            && first.key[1..] == Table::Current.of(bucket.id, query.marker)[1..]
            && first.record::<ListedVersion>()?.0.stamp >= stamp
        {
            rows.remove(0);
        }
        query.page(rows, |row| Ok((row.record::<ListedVersion>()?.0, row.key[0] != Table::Older as u8)))
    }

    /// Each key's uploads come oldest first.
    pub async fn list_uploads(
        &self,
        bucket: &Bucket,
        query: &ListQuery<'_>,
        after: Option<UploadId>,
    ) -> Result<Page<UploadRecord>> {
        let within_marker = after.map(|id| keys::upload_marker(bucket.id, query.marker, id));
        let rows = self.meta.scan(query.scan(Table::Uploads, bucket, within_marker)).await?;
        query.page(rows, |row| Ok(row.record()?))
    }
}
