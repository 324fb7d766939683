//! What a power cut or damage can leave in fjall's journal.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use stowd::config::MetaEngine::Fjall;
use tempfile::TempDir;

use super::{bytes, commit, puts, value};
use crate::store::{Store, copy_tree, new_folder};

const SECTOR: usize = 512;
/// Places in a commit: in its start, and in the header of its first item.
const SEQUENCE: Range<usize> = 5..13;
const KEY_LENGTH: usize = 24;
const VALUE_LENGTHS: Range<usize> = 26..34;

/// A store that was killed after three commits, with a label that knows of none of them.
struct Killed {
    image: Arc<TempDir>,
    journal: Vec<u8>,
    /// Where each commit is in the journal.
    commits: [Range<usize>; 3],
}

fn journal_in(image: &TempDir) -> PathBuf {
    image.path().join("index/fjall/0.jnl")
}

impl Killed {
    async fn new() -> Self {
        let store = Store::new(Fjall);
        let (image, long) = (store.crash_image(), "x".repeat(3 * SECTOR));
        let written = || {
            // The file is made 64 MiB long, and ends in zeros.
            let mut journal = vec![0; 64 * SECTOR];
            File::open(store.drive.index().join("fjall/0.jnl")).unwrap().read_exact(&mut journal).unwrap();
            journal.truncate(journal.iter().rposition(|&byte| byte != 0).unwrap() + 1);
            journal
        };
        let mut commits = [0..0, 0..0, 0..0];
        let batches = [puts(&[("a", "kept")]), puts(&[("b", &long)]), puts(&[("c", &long), ("d", "short")])];
        for (place, batch) in commits.iter_mut().zip(batches) {
            let start = written().len();
            commit(&*store.meta, batch).await;
            *place = start..written().len();
        }
        fs::write(journal_in(&image), []).unwrap();
        Self { image, journal: written(), commits }
    }

    fn with(&self, journal: &[u8]) -> Arc<TempDir> {
        let copy = new_folder();
        copy_tree(self.image.path(), copy.path());
        fs::write(journal_in(&copy), journal).unwrap();
        copy
    }

    fn zeroed(&self, parts: impl IntoIterator<Item = Range<usize>>) -> Vec<u8> {
        let mut journal = [&self.journal[..], &[0; 2 * SECTOR]].concat();
        parts.into_iter().for_each(|part| journal[part].fill(0));
        journal
    }

    /// The part of a commit that is in each sector.
    fn sectors(&self, commit: usize) -> Vec<Range<usize>> {
        let Range { start, end } = self.commits[commit];
        (start / SECTOR..end.div_ceil(SECTOR)).map(|n| start.max(n * SECTOR)..end.min((n + 1) * SECTOR)).collect()
    }

    async fn assert_only_the_last_commit_is_gone(&self, journal: &[u8]) {
        let store = Store::open(&self.with(journal), Fjall).unwrap();
        commit(&*store.meta, puts(&[("e", "later")])).await;
        let store = Store::open(&store.crash_image(), Fjall).unwrap();
        assert_eq!(value(&*store.meta, "b").await.unwrap().len(), 3 * SECTOR);
        for (key, expected) in [("a", Some("kept")), ("c", None), ("d", None), ("e", Some("later"))] {
            assert_eq!(value(&*store.meta, key).await, expected.map(bytes), "{key}");
        }
    }

    fn assert_refused_untouched(&self, image: &Arc<TempDir>, commit: usize) {
        let before = fs::read(journal_in(image)).unwrap();
        let message = format!("{:#}", Store::open(image, Fjall).err().expect("the journal was accepted"));
        assert!(message.contains(&format!("0.jnl is damaged after byte {}", self.commits[commit].start)), "{message}");
        assert_eq!(fs::read(journal_in(image)).unwrap(), before);
    }
}

#[tokio::test]
async fn a_last_commit_is_dropped_whichever_of_its_sectors_missed_the_drive() {
    let killed = Killed::new().await;
    let sectors = killed.sectors(2);
    for lost in 1..1 << sectors.len() {
        let parts = sectors.iter().enumerate().filter(|(n, _)| lost >> n & 1 == 1).map(|(_, part)| part.clone());
        killed.assert_only_the_last_commit_is_gone(&killed.zeroed(parts)).await;
    }
}

#[tokio::test]
async fn a_last_commit_is_dropped_wherever_in_a_header_it_ends() {
    let killed = Killed::new().await;
    let Range { start, end } = killed.commits[2];
    for cut in (start + 1..start + 40).step_by(3).chain([end - 5, end - 1]) {
        killed.assert_only_the_last_commit_is_gone(&killed.zeroed(Some(cut..end))).await;
        killed.assert_only_the_last_commit_is_gone(&killed.journal[..cut]).await;
    }
}

#[tokio::test]
async fn a_journal_inside_a_torn_value_is_no_later_commit() {
    let killed = Killed::new().await;
    let (Range { start, end }, inner) = (killed.commits[2].clone(), &killed.journal[killed.commits[0].clone()]);
    let (at, cut) = (start + SECTOR, start + 2 * SECTOR);
    let holding_it = |lost| {
        let mut journal = killed.zeroed([lost]);
        journal[at..][..inner.len()].copy_from_slice(inner);
        journal
    };
    killed.assert_only_the_last_commit_is_gone(&holding_it(killed.sectors(2).remove(0))).await;

    // In a commit that only stops short, not even one that claims to be newer.
    let mut journal = holding_it(cut..end);
    journal[at..][SEQUENCE].fill(0x7f);
    killed.assert_only_the_last_commit_is_gone(&journal).await;

    // Nor in one that has lost a sector of a value, and so has all its headers.
    let gap = killed.sectors(2).into_iter().find(|sector| sector.start > start + SECTOR / 2).unwrap();
    let (mut journal, at) = (killed.zeroed([gap.clone()]), gap.end);
    journal[at..][..inner.len()].copy_from_slice(inner);
    journal[at..][SEQUENCE].fill(0x7f);
    killed.assert_only_the_last_commit_is_gone(&journal).await;
}

#[tokio::test]
async fn sequence_numbers_that_do_not_rise_are_refused_untouched() {
    let killed = Killed::new().await;
    for (byte, refused) in [(0, 1), (0x7f, 2)] {
        let mut journal = killed.zeroed([]);
        journal[killed.commits[1].start..][SEQUENCE].fill(byte);
        killed.assert_refused_untouched(&killed.with(&journal), refused);
    }
}

#[tokio::test]
async fn a_lost_sector_before_a_later_commit_is_refused_untouched() {
    let killed = Killed::new().await;
    for part in killed.sectors(1) {
        killed.assert_refused_untouched(&killed.with(&killed.zeroed([part])), 1);
    }
}

#[tokio::test]
async fn a_flipped_bit_is_not_taken_for_a_power_cut() {
    let killed = Killed::new().await;
    // The start's tag and count, the item's tag, its lengths of key and value, the value, and the end's tag and trailer.
    let fields = [0, 1, 13, KEY_LENGTH, VALUE_LENGTHS.start, VALUE_LENGTHS.end - 1, SECTOR];
    for (commit, place) in killed.commits.iter().enumerate().skip(1) {
        for offset in fields.map(|field| place.start + field).into_iter().chain([place.end - 13, place.end - 1]) {
            let mut journal = killed.zeroed([]);
            journal[offset] ^= 0x10;
            killed.assert_refused_untouched(&killed.with(&journal), commit);
        }
    }
}

#[tokio::test]
async fn lengths_that_reach_past_later_commits_are_refused_untouched() {
    let killed = Killed::new().await;
    let mut journal = killed.zeroed([]);
    journal[killed.commits[1].start..][VALUE_LENGTHS].fill(0xff);
    killed.assert_refused_untouched(&killed.with(&journal), 1);
}

#[tokio::test]
async fn an_older_journal_can_be_torn_only_if_nothing_was_written_after_it() {
    let killed = Killed::new().await;
    let followed_by = |newer: &[u8]| {
        let image = killed.with(&killed.zeroed([killed.sectors(2).remove(1)]));
        fs::write(journal_in(&image).with_file_name("1.jnl"), newer).unwrap();
        image
    };
    killed.assert_refused_untouched(&followed_by(&killed.journal[killed.commits[2].clone()]), 2);

    let store = Store::open(&followed_by(&[0; SECTOR]), Fjall).unwrap();
    assert_eq!((value(&*store.meta, "a").await, value(&*store.meta, "d").await), (Some(bytes("kept")), None));
}
