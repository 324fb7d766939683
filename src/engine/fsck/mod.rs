//! Checks a store that nothing else is using: that all which the index names is whole, and that it names all that is
//! stored. Mending never removes a version, and deletes no bytes while a row that may name them is unreadable.

mod contents;
mod leftovers;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::records::BodyId;
use super::{Engine, Result};
use crate::blobs::BlobName;
use crate::meta::{Key, Record, Row, Scan};

/// Rows of bodies are large.
const ROWS_PER_SCAN: usize = 256;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub mends: bool,
    /// Whether remote pools are neither read nor listed.
    pub is_local: bool,
    /// Whether it is known that no other store has blobs under the prefixes of the remote pools.
    pub owns_remote_pools: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A version, a part or a row cannot be read.
    Damaged,
    /// A version or a part can be read, but only through parity.
    Degraded,
    Miscounted,
    /// Bytes or rows that nothing refers to.
    Stray,
    /// A drive or a pool could not be searched for strays.
    Unchecked,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub subject: String,
    pub detail: String,
    #[serde(rename = "mended")]
    pub is_mended: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Checked {
    pub versions: u64,
    pub bytes: u64,
}

pub trait Observer {
    fn found(&mut self, finding: Finding);

    fn reached(&mut self, _checked: Checked) {}
}

impl Observer for Vec<Finding> {
    fn found(&mut self, finding: Finding) {
        self.push(finding);
    }
}

struct Check<'c> {
    engine: &'c Arc<Engine>,
    options: Options,
    observer: &'c mut dyn Observer,
    checked: Checked,
    /// How many versions and pending releases hold each body.
    holders: HashMap<BodyId, i64>,
    /// The blobs of manifests and parts.
    owned: HashSet<BlobName>,
    /// What the counters should stand at.
    counts: BTreeMap<Key, i64>,
    /// Whether a row that names bodies or blobs was lost.
    has_gaps: bool,
}

impl Engine {
    /// No worker may be running.
    pub async fn fsck(self: &Arc<Self>, options: Options, observer: &mut dyn Observer) -> Result<Checked> {
        let (checked, holders, owned, counts) = Default::default();
        let mut check = Check { engine: self, options, observer, checked, holders, owned, counts, has_gaps: false };
        check.versions().await?;
        check.parts().await?;
        check.leftovers().await?;
        Ok(check.checked)
    }
}

/// The rows of one table.
struct Pages<'p>(&'p Engine, Scan);

impl<'p> Pages<'p> {
    fn of(engine: &'p Engine, table: u8) -> Self {
        Self(engine, Scan::prefix(vec![table], ROWS_PER_SCAN))
    }

    async fn next(&mut self) -> Result<Option<Vec<Row>>> {
        let rows = self.0.meta.scan(self.1.clone()).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        self.1 = self.1.clone().after(&last.key);
        Ok(Some(rows))
    }
}

impl Check<'_> {
    fn report(&mut self, kind: Kind, subject: impl ToString, detail: impl ToString, is_mended: bool) {
        self.observer.found(Finding { kind, subject: subject.to_string(), detail: detail.to_string(), is_mended });
    }

    fn decoded<'r, R: Record>(&mut self, row: &'r Row) -> Option<(&'r Row, R)> {
        let report = |error| {
            self.has_gaps = true;
            self.report(Kind::Damaged, format_args!("the row {}", hex::encode(&row.key)), error, false);
        };
        row.record().map(|record| (row, record)).map_err(report).ok()
    }

    fn count(&mut self, counter: Key, amount: i64) {
        *self.counts.entry(counter).or_default() += amount;
    }
}
