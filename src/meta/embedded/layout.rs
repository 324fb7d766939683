//! How rows, the log and the committer's state lie in an embedded engine.
//!
//! | Key | Value |
//! |---|---|
//! | `00 's'` | [`State`] |
//! | `00 'l'`, the sequence of the group's last entry | All log entries of one group |
//! | `00 'g'` | In a mirror, the keys that the last group wrote, for a mirror that a crash left without it |
//! | Any other | Revision (8 bytes), length of the link (2 bytes), link, value |

use bytes::{Buf, BufMut, Bytes};
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};

use super::view::View;
use crate::meta::{Key, MetaError, Record, Revision, Row, records};

pub const STATE_KEY: &[u8] = b"\0s";
pub const LAST_KEYS: &[u8] = b"\0g";
pub const LOG_PREFIX: &[u8] = b"\0l";

/// Written with every group.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct State {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub store: [u8; 16],
    #[n(1)]
    pub format: u32,
    #[n(2)]
    pub epoch: u64,
    #[n(3)]
    pub group: u64,
    #[n(4)]
    pub revision: u64,
    #[n(5)]
    pub log_head: u64,
    #[n(6)]
    pub log_trimmed: u64,
    /// A release that does not keep the counters under `COUNTED` drops this field with its first commit.
    #[n(7)]
    pub keeps_counts: Option<bool>,
}

records!(State => 1);

#[derive(Default, Encode, Decode)]
#[cbor(transparent)]
pub struct LogGroup(#[n(0)] pub Vec<ByteVec>);

impl Record for LogGroup {
    const VERSION: u8 = 1;

    fn size_hint(&self) -> usize {
        self.0.iter().map(|entry| entry.len() + 3).sum::<usize>() + 3
    }
}

pub fn state(view: &dyn View) -> Result<State, MetaError> {
    State::from_stored(&view.get(STATE_KEY)?.ok_or_else(|| MetaError::Damaged("it has no state".into()))?)
}

pub fn log_key(sequence: u64) -> Key {
    [LOG_PREFIX, &sequence.to_be_bytes()].concat()
}

/// The entries of one group, with their sequences.
pub fn log_entries(key: &[u8], value: &[u8]) -> Result<impl Iterator<Item = (u64, Bytes)> + use<>, MetaError> {
    let LogGroup(entries) = LogGroup::from_stored(value)?;
    let last = key.last_chunk().copied().map(u64::from_be_bytes);
    let before = last.and_then(|last| last.checked_sub(entries.len() as u64));
    let before = before.ok_or_else(|| MetaError::Damaged("a log row has a wrong key".into()))?;
    Ok((before + 1..).zip(entries.into_iter().map(|entry| Vec::from(entry).into())))
}

/// Of the entries after the sequence `after`, up to and including `through`.
pub fn log_bytes(view: &dyn View, after: u64, through: u64) -> Result<i64, MetaError> {
    let mut bytes = 0;
    for row in view.range(&log_key(after + 1), &log_key(u64::MAX)) {
        let (key, value) = row?;
        for (sequence, entry) in log_entries(&key, &value)?.filter(|&(sequence, _)| sequence > after) {
            if sequence > through {
                return Ok(bytes);
            }
            bytes += (entry.len() as u64).cast_signed();
        }
    }
    Ok(bytes)
}

pub fn stored_row(revision: Revision, link: Option<&[u8]>, value: &[u8]) -> Bytes {
    let link = link.unwrap_or_default();
    let mut stored = Vec::with_capacity(10 + link.len() + value.len());
    stored.put_u64(revision.0);
    stored.put_u16(u16::try_from(link.len()).expect("a key is far shorter than 64 KiB"));
    stored.put_slice(link);
    stored.put_slice(value);
    stored.into()
}

pub fn row(key: Bytes, mut stored: Bytes) -> Result<Row, MetaError> {
    match (stored.try_get_u64(), stored.try_get_u16().map(usize::from)) {
        (Ok(revision), Ok(link)) if link <= stored.len() => Ok(Row {
            key,
            revision: Revision(revision),
            link: (link > 0).then(|| stored.split_to(link)),
            value: stored,
        }),
        _ => Err(MetaError::Damaged("a row is cut short".into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_state_keeps_its_bytes() {
        let state = State {
            store: [0xab; 16],
            format: 1,
            epoch: 2,
            group: 3,
            revision: 4,
            log_head: 300,
            log_trimmed: 6,
            keeps_counts: None,
        };
        let pinned = [&b"\x01\x87\x50"[..], &[0xab; 16], b"\x01\x02\x03\x04\x19\x01\x2c\x06"].concat();
        assert_eq!((STATE_KEY, &state.to_stored()[..]), (&b"\0s"[..], &pinned[..]));
        assert_eq!(State::from_stored(&pinned).unwrap().to_stored(), pinned);
        let counting = State { keeps_counts: Some(true), ..state };
        assert_eq!(counting.to_stored(), [b"\x01\x88", &pinned[2..], b"\xf5"].concat());
    }

    #[test]
    fn a_log_group_keeps_its_bytes() {
        let (key, value) = (b"\0l\0\0\0\0\0\0\x01\x02", b"\x01\x82\x41a\x42bc");
        assert_eq!(log_key(258), key);
        assert_eq!(LogGroup(vec![b"a".to_vec().into(), b"bc".to_vec().into()]).to_stored(), value[..]);
        assert!(log_entries(key, value).unwrap().eq([(257, "a".into()), (258, "bc".into())]));
    }

    #[test]
    fn a_row_keeps_its_bytes() {
        for (link, pinned) in
            [(None, "\0\0\0\0\0\0\x01\x02\0\0value"), (Some("to"), "\0\0\0\0\0\0\x01\x02\0\x02tovalue")]
        {
            assert_eq!(stored_row(Revision(258), link.map(str::as_bytes), b"value"), pinned);
            let expected =
                Row { key: "key".into(), revision: Revision(258), link: link.map(Bytes::from), value: "value".into() };
            assert_eq!(row("key".into(), pinned.into()).unwrap(), expected);
            assert!(row("key".into(), pinned[..pinned.len() - 6].into()).is_err());
        }
    }
}
