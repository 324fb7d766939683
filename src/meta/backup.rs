//! The file that holds a backup: every row and the change log of one snapshot of an index.
//!
//! It is [`MAGIC`] and one zstd frame with a checksum. That holds records, each after its length in four big-endian
//! bytes: a [`Header`], the rows in key order, the log's entries, and an end mark.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::copy::Origin;
use super::{Dumped, LogPosition, Record, records};
use crate::blobs::drive::{FORMAT, sync};

const MAGIC: &[u8] = b"stowd backup\n";
const EXTENSION: &str = "backup";

/// Its times are in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Header {
    #[cbor(n(0), with = "minicbor::bytes")]
    store: [u8; 16],
    #[n(1)]
    format: u32,
    #[n(2)]
    trimmed: LogPosition,
    #[n(3)]
    taken: i64,
    #[n(4)]
    kept_until: i64,
}

#[derive(Encode, Decode)]
pub enum Item {
    /// A key, a link and a value.
    #[n(0)]
    Row(#[n(0)] ByteVec, #[n(1)] Option<ByteVec>, #[n(2)] ByteVec),
    #[n(1)]
    Entry(#[n(0)] ByteVec),
    #[n(2)]
    End,
}

records!(Header => 1, Item => 1);

impl Header {
    pub fn new(Origin { store, format, trimmed }: Origin, taken: Timestamp, kept_until: Timestamp) -> Self {
        let (taken, kept_until) = (taken.as_millisecond(), kept_until.as_millisecond());
        Self { store: store.into_bytes(), format, trimmed, taken, kept_until }
    }

    pub fn origin(&self) -> Origin {
        Origin { store: Uuid::from_bytes(self.store), format: self.format, trimmed: self.trimmed }
    }

    pub fn taken(&self) -> Timestamp {
        Timestamp::from_millisecond(self.taken).unwrap_or_default()
    }

    /// Until then, the store keeps the blobs that the backup needs.
    pub fn kept_until(&self) -> Timestamp {
        Timestamp::from_millisecond(self.kept_until).unwrap_or_default()
    }

    /// For a folder of backups.
    pub fn file_name(&self) -> String {
        format!("stowd-{}.{EXTENSION}", self.taken().strftime("%Y%m%dT%H%M%S%.3fZ"))
    }
}

/// Every call blocks.
pub struct Writer<W: Write>(zstd::Encoder<'static, W>);

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, header: &Header) -> io::Result<Self> {
        out.write_all(MAGIC)?;
        let mut writer = Self(zstd::Encoder::new(out, 1)?);
        writer.0.include_checksum(true)?;
        writer.put(header).map(|()| writer)
    }

    pub fn add(&mut self, dumped: Dumped) -> io::Result<()> {
        let owned = |bytes: Bytes| ByteVec::from(Vec::from(bytes));
        self.put(&match dumped {
            Dumped::Row(row) => Item::Row(owned(row.key), row.link.map(owned), owned(row.value)),
            Dumped::Entry(entry) => Item::Entry(owned(entry)),
            Dumped::Origin(_) => return Err(io::Error::other("the index has begun its dump twice")),
        })
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.put(&Item::End)?;
        self.0.finish()
    }

    fn put(&mut self, record: &impl Record) -> io::Result<()> {
        let stored = record.to_stored();
        self.0.write_all(&u32::try_from(stored.len()).map_err(io::Error::other)?.to_be_bytes())?;
        self.0.write_all(&stored)
    }
}

/// Every call blocks. What it has returned is known to be sound only once `next_item` has returned `None`.
pub struct Reader {
    pub header: Header,
    records: Records,
}

struct Records(BufReader<zstd::Decoder<'static, BufReader<File>>>);

impl Records {
    fn next<R: Record>(&mut self) -> Result<R> {
        let (mut length, mut stored) = ([0; 4], Vec::new());
        self.0.read_exact(&mut length)?;
        self.0.by_ref().take(u32::from_be_bytes(length).into()).read_to_end(&mut stored)?;
        R::from_stored(&stored).ok().context("a record cannot be read")
    }
}

const DAMAGED: &str = "the backup is damaged or cut short";

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let (shown, mut start) = (path.display(), Vec::new());
        let mut file = File::open(path).with_context(|| format!("cannot open {shown}"))?;
        (&mut file).take(MAGIC.len() as u64).read_to_end(&mut start).with_context(|| format!("cannot read {shown}"))?;
        ensure!(start == MAGIC, "{shown} is not a backup of stowd");
        let mut records = Records(BufReader::new(zstd::Decoder::new(file)?));
        let header: Header = records.next().context(DAMAGED)?;
        ensure!(header.format <= FORMAT, "{shown} is of a store of format {}; use a newer stowd", header.format);
        Ok(Self { header, records })
    }

    pub fn next_item(&mut self) -> Result<Option<Item>> {
        match self.records.next().context(DAMAGED)? {
            // Reading on has the checksum verified.
            Item::End if self.records.0.read(&mut [0]).context(DAMAGED)? > 0 => bail!(DAMAGED),
            Item::End => Ok(None),
            item => Ok(Some(item)),
        }
    }

    /// Returns how many rows there are.
    pub fn verify(mut self) -> Result<u64> {
        let mut rows = 0;
        while let Some(item) = self.next_item()? {
            rows += u64::from(matches!(item, Item::Row(..)));
        }
        Ok(rows)
    }
}

/// The files of a folder that are named as backups and begin as one, oldest first.
pub fn in_folder(folder: &Path) -> io::Result<Vec<(PathBuf, Header)>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == EXTENSION)
            && let Ok(reader) = Reader::open(&path)
        {
            found.push((path, reader.header));
        }
    }
    found.sort_by_key(|(_, header)| header.taken);
    Ok(found)
}

/// Gives a whole backup its name in the folder that it was written to, durably.
pub fn keep(file: NamedTempFile, path: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::path::absolute(path)?.parent().map_or(Ok(()), sync)
}
