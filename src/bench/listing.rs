//! The check of a listing's keys, count and order. It searches the bytes instead of parsing them, because parsing a
//! page would cost more than serving it.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use memchr::memmem::{self, Finder};

use super::keys::{DIGITS, Key, SET};

/// The most keys that S3 puts in one page.
pub const PAGE_KEYS: u64 = 1000;

/// Several times a full page, even with owners and checksums.
pub const MAX_PAGE_BYTES: usize = 8 << 20;

pub struct ListingCheck {
    key_tag: Finder<'static>,
    prefix: String,
    objects: u64,
}

impl ListingCheck {
    /// For a run under `run_prefix` that preloaded `objects` objects.
    pub fn new(run_prefix: &str, objects: u64) -> Self {
        Self { key_tag: Finder::new("<Key>"), prefix: format!("{run_prefix}{SET}"), objects }
    }

    /// The prefix to list.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Checks that `body` lists exactly the preloaded objects in `page`.
    pub fn verify(&self, body: &[u8], page: Range<u64>) -> Result<()> {
        let mut rest = body;
        for index in page.clone() {
            let Some(start) = self.key_tag.find(rest) else {
                bail!("the listing has {} keys, not {}", index - page.start, page.end - page.start);
            };
            let key = &rest[start + self.key_tag.needle().len()..];
            let Some(after) = self.skip_key(key, index) else {
                let found: Vec<u8> = key.iter().copied().take_while(|byte| *byte != b'<').take(200).collect();
                bail!("the listing has {} where {} belongs", found.escape_ascii(), Key::Preloaded(index));
            };
            rest = after;
        }
        ensure!(self.key_tag.find(rest).is_none(), "the listing has more than {} keys", page.end - page.start);
        ensure!(rest.trim_ascii_end().ends_with(b"</ListBucketResult>"), "the listing is not a whole document");

        // A full last page may be marked either way: some servers do not look ahead.
        let more = page.end < self.objects;
        if more || page.end - page.start < PAGE_KEYS {
            let flag = if more { "<IsTruncated>true<" } else { "<IsTruncated>false<" };
            ensure!(memmem::find(body, flag.as_bytes()).is_some(), "the listing's IsTruncated is not {more}");
        }
        Ok(())
    }

    /// What follows the key, if `text` starts with the key of object `index`.
    fn skip_key<'a>(&self, text: &'a [u8], index: u64) -> Option<&'a [u8]> {
        let (digits, rest) = text.strip_prefix(self.prefix.as_bytes())?.split_first_chunk::<DIGITS>()?;
        let number = digits
            .iter()
            .try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + u64::from(digit - b'0')))?;
        rest.strip_prefix(b"</Key>").filter(|_| number == index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(indexes: &[u64], truncated: bool) -> String {
        let entry = |&index| format!("<Contents><Key>run/{}</Key><Size>1</Size></Contents>", Key::Preloaded(index));
        let entries: String = indexes.iter().map(entry).collect();
        format!("<ListBucketResult><IsTruncated>{truncated}</IsTruncated>{entries}</ListBucketResult>\n")
    }

    fn verdict(body: &str, page: Range<u64>) -> Result<(), String> {
        ListingCheck::new("run/", 5).verify(body.as_bytes(), page).map_err(|error| error.to_string())
    }

    #[test]
    fn exact_pages_pass() {
        assert_eq!(verdict(&document(&[0, 1, 2], true), 0..3), Ok(()));
        assert_eq!(verdict(&document(&[3, 4], false), 3..5), Ok(()));
    }

    #[test]
    fn missing_repeated_extra_or_misplaced_key_is_caught() {
        for (indexes, message) in [
            (&[0, 2][..], "the listing has run/set/00000002 where set/00000001 belongs"),
            (&[0, 0, 1], "the listing has run/set/00000000 where set/00000001 belongs"),
            (&[1, 0, 2], "the listing has run/set/00000001 where set/00000000 belongs"),
            (&[0, 1], "the listing has 2 keys, not 3"),
            (&[0, 1, 2, 3], "the listing has more than 3 keys"),
        ] {
            assert_eq!(verdict(&document(indexes, true), 0..3), Err(message.to_owned()));
        }
    }

    #[test]
    fn altered_key_is_caught() {
        for (from, to) in [("run/", "ran/"), ("</Key>", "0</Key>"), ("0</Key>", "!</Key>")] {
            assert!(verdict(&document(&[0], true).replace(from, to), 0..1).unwrap_err().contains("belongs"));
        }
    }

    #[test]
    fn wrong_truncation_flag_is_caught() {
        assert!(verdict(&document(&[0], false), 0..1).unwrap_err().contains("IsTruncated"));
        assert!(verdict(&document(&[4], true), 4..5).unwrap_err().contains("IsTruncated"));
    }

    #[test]
    fn document_cut_anywhere_is_caught() {
        let whole = document(&[3, 4], false);
        assert!((0..whole.trim_end().len()).all(|end| verdict(&whole[..end], 3..5).is_err()));
    }
}
