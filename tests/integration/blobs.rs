//! The contract that every store of blobs keeps.

mod cache;
pub mod erasure;
mod mock;
mod remote;

use std::ops::Range;

use stowd::blobs::{BlobError, BlobName, Blobs, BufferPool};

use crate::store::Seeded;

/// `open` gives what must outlive the store, and the store.
macro_rules! contract {
    ($store:ident, $open:expr $(, $own:ident)* $(,)?) => {
        contract!(@ $store, $open,
            any_range_of_what_was_appended_comes_back,
            an_empty_blob_can_be_made,
            a_blob_can_be_put_whole,
            a_read_past_the_end_is_an_error,
            a_blob_that_was_never_made_is_missing,
            deletion_takes_only_the_named_blobs_and_can_be_repeated,
            an_unfinished_blob_can_be_deleted_under_its_writer,
            buffers_go_back_to_their_pool
            $(, $own)*
        );
    };
    (@ $store:ident, $open:expr, $($test:ident),*) => {
        mod $store {
            $(#[tokio::test]
            async fn $test() {
                let (_kept, blobs) = $open;
                super::$test(&*blobs).await;
            })*
        }
    };
}

contract!(
    drive,
    {
        let folder = crate::store::new_folder();
        let drive = stowd::blobs::drive::Drive::open(folder.path()).unwrap();
        drive.make_folders().unwrap();
        let blobs = Box::new(drive.blobs());
        ((drive, folder), blobs)
    },
    a_name_in_use_cannot_be_written_again,
    more_than_there_is_room_for_is_refused_early,
);
contract!(remote_store, super::remote::in_stowd());
contract!(cached_remote_store, super::cache::around_stowd());

const NAME: BlobName = BlobName { run: 1, serial: 0 };
const MIB: usize = 1 << 20;
/// The size of the objects that a blob is cut into in a remote store.
const OBJECT: usize = 8 * MIB;

async fn write(blobs: &dyn Blobs, name: BlobName, body: &[u8]) -> Result<(), BlobError> {
    let mut writer = blobs.create(name).await?;
    for chunk in body.chunks(700_001) {
        writer.append(chunk.to_vec().into()).await?;
    }
    writer.finish().await
}

/// Reads a range of a blob that has `size` bytes as the engine does: announced, and a piece at a time.
async fn read(blobs: &dyn Blobs, name: BlobName, size: usize, range: Range<usize>) -> Result<Vec<u8>, BlobError> {
    let (mut reader, mut bytes) = (blobs.open(name, size as u64).await?, Vec::new());
    reader.will_read(range.start as u64..range.end as u64);
    loop {
        let piece = vec![0; (range.len() - bytes.len()).min(524_352)];
        bytes.extend_from_slice(&reader.read_at((range.start + bytes.len()) as u64, piece.into()).await?);
        if bytes.len() == range.len() {
            return Ok(bytes);
        }
    }
}

async fn is_missing(blobs: &dyn Blobs, name: BlobName) -> bool {
    matches!(read(blobs, name, 4, 0..4).await, Err(BlobError::Missing(missing)) if missing == name)
}

async fn any_range_of_what_was_appended_comes_back(blobs: &dyn Blobs) {
    let size = OBJECT + 1_000_000;
    let body = Seeded::new(1).body(size);
    write(blobs, NAME, &body).await.unwrap();
    for range in [0..1, OBJECT - 1..OBJECT + 1, 2_000_000..4_500_000, 0..size, 700_000..700_002, size - 1..size, 9..9] {
        assert!(read(blobs, NAME, size, range.clone()).await.unwrap() == body[range.clone()], "{range:?}");
    }
    let mut reader = blobs.open(NAME, size as u64).await.unwrap();
    reader.will_read(0..size as u64);
    for offset in [5, OBJECT, 6, 3_000_000] {
        assert_eq!(*reader.read_at(offset as u64, vec![0; 9].into()).await.unwrap(), body[offset..offset + 9]);
    }
}

async fn an_empty_blob_can_be_made(blobs: &dyn Blobs) {
    write(blobs, NAME, b"").await.unwrap();
    assert!(read(blobs, NAME, 0, 0..0).await.unwrap().is_empty());
}

async fn a_blob_can_be_put_whole(blobs: &dyn Blobs) {
    let (pool, body) = (BufferPool::new(1, 200_000), Seeded::new(2).body(200_000));
    let mut buffer = pool.take().await;
    buffer.copy_from_slice(&body);
    blobs.put(NAME, buffer).await.unwrap();
    assert_eq!(pool.available(), 1);
    assert!(read(blobs, NAME, body.len(), 0..body.len()).await.unwrap() == body);
}

async fn a_read_past_the_end_is_an_error(blobs: &dyn Blobs) {
    write(blobs, NAME, b"short").await.unwrap();
    // With the larger sizes, the blob has lost its end.
    for (size, range) in [(5, 0..6), (5, 5..6), (5, 99..100), (9, 0..9), (9, 7..8)] {
        assert!(matches!(read(blobs, NAME, size, range).await, Err(BlobError::Io { name: NAME, .. })));
    }
}

async fn a_blob_that_was_never_made_is_missing(blobs: &dyn Blobs) {
    assert!(is_missing(blobs, NAME).await);
}

async fn a_name_in_use_cannot_be_written_again(blobs: &dyn Blobs) {
    write(blobs, NAME, b"first").await.unwrap();
    assert!(write(blobs, NAME, b"later").await.is_err());
    assert!(blobs.put(NAME, b"later".to_vec().into()).await.is_err());
    assert_eq!(read(blobs, NAME, 5, 0..5).await.unwrap(), b"first");
}

async fn deletion_takes_only_the_named_blobs_and_can_be_repeated(blobs: &dyn Blobs) {
    let [a, b, kept, never] = [(1, 0x11), (2, 999), (0x11, 1), (77, 0)].map(|(run, serial)| BlobName { run, serial });
    for name in [a, b, kept] {
        write(blobs, name, b"body").await.unwrap();
        assert!(!is_missing(blobs, name).await);
    }
    let mut listed = blobs.names().await.unwrap();
    listed.sort();
    assert_eq!(listed, [a, b, kept]);
    for names in [vec![never, a, b], vec![a, a], vec![]] {
        blobs.delete(names).await.unwrap();
        assert!(is_missing(blobs, a).await && is_missing(blobs, b).await);
    }
    assert_eq!(blobs.names().await.unwrap(), [kept]);
    assert_eq!(read(blobs, kept, 4, 0..4).await.unwrap(), b"body");
}

async fn an_unfinished_blob_can_be_deleted_under_its_writer(blobs: &dyn Blobs) {
    let mut writer = blobs.create(NAME).await.unwrap();
    writer.append(vec![1; OBJECT + 100].into()).await.unwrap();
    blobs.delete(vec![NAME]).await.unwrap();
    drop(writer);
    assert!(is_missing(blobs, NAME).await);
}

async fn buffers_go_back_to_their_pool(blobs: &dyn Blobs) {
    let pool = BufferPool::new(1, 100);
    let mut writer = blobs.create(NAME).await.unwrap();
    writer.append(pool.take().await).await.unwrap();
    writer.finish().await.unwrap();
    assert!(blobs.open(NAME, 100).await.unwrap().read_at(1, pool.try_take().unwrap()).await.is_err());
    assert_eq!(pool.available(), 1);
}

async fn more_than_there_is_room_for_is_refused_early(blobs: &dyn Blobs) {
    assert!(blobs.check_room(1).is_ok());
    assert!(matches!(blobs.check_room(u64::MAX), Err(BlobError::Full)));
}
