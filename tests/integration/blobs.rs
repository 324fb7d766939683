//! The contract that every store of blobs keeps.

use stowd::blobs::{BlobError, BlobName, Blobs, BufferPool};

use crate::store::Seeded;

macro_rules! contract {
    ($($test:ident),* $(,)?) => {
        mod drive {
            $(#[tokio::test]
            async fn $test() {
                let folder = crate::store::new_folder();
                super::$test(&stowd::blobs::drive::Drive::open(folder.path()).unwrap().blobs()).await;
            })*
        }
    };
}

contract!(
    any_range_of_what_was_appended_comes_back,
    a_read_past_the_end_is_an_error,
    a_blob_that_was_never_made_is_missing,
    a_name_in_use_cannot_be_written_again,
    deletion_takes_only_the_named_blobs_and_can_be_repeated,
    an_unfinished_blob_can_be_deleted_under_its_writer,
    buffers_go_back_to_their_pool,
    more_than_there_is_room_for_is_refused_early,
);

const NAME: BlobName = BlobName { run: 1, serial: 0 };

async fn write(blobs: &dyn Blobs, name: BlobName, body: &[u8]) -> Result<(), BlobError> {
    let mut writer = blobs.create(name).await?;
    for chunk in body.chunks(700_001) {
        writer.append(chunk.to_vec().into()).await?;
    }
    writer.finish().await
}

async fn read(blobs: &dyn Blobs, name: BlobName, offset: usize, length: usize) -> Result<Vec<u8>, BlobError> {
    Ok(blobs.open(name, 0).await?.read_at(offset as u64, vec![0; length].into()).await?.to_vec())
}

async fn is_missing(blobs: &dyn Blobs, name: BlobName) -> bool {
    matches!(blobs.open(name, 0).await, Err(BlobError::Missing(missing)) if missing == name)
}

async fn any_range_of_what_was_appended_comes_back(blobs: &dyn Blobs) {
    let body = Seeded::new(1).body(5_000_000);
    write(blobs, NAME, &body).await.unwrap();
    for range in [0..body.len(), 0..1, 700_000..700_002, 2_000_000..4_500_000, body.len() - 1..body.len(), 9..9] {
        assert!(read(blobs, NAME, range.start, range.len()).await.unwrap() == body[range.clone()], "{range:?}");
    }
}

async fn a_read_past_the_end_is_an_error(blobs: &dyn Blobs) {
    write(blobs, NAME, b"short").await.unwrap();
    for (offset, length) in [(0, 6), (5, 1), (99, 1)] {
        assert!(matches!(read(blobs, NAME, offset, length).await, Err(BlobError::Io { name: NAME, .. })));
    }
}

async fn a_blob_that_was_never_made_is_missing(blobs: &dyn Blobs) {
    assert!(is_missing(blobs, NAME).await);
}

async fn a_name_in_use_cannot_be_written_again(blobs: &dyn Blobs) {
    write(blobs, NAME, b"first").await.unwrap();
    assert!(write(blobs, NAME, b"later").await.is_err());
    assert_eq!(read(blobs, NAME, 0, 5).await.unwrap(), b"first");
}

async fn deletion_takes_only_the_named_blobs_and_can_be_repeated(blobs: &dyn Blobs) {
    let [a, b, kept, never] = [(1, 0x11), (2, 999), (0x11, 1), (77, 0)].map(|(run, serial)| BlobName { run, serial });
    for name in [a, b, kept] {
        write(blobs, name, b"body").await.unwrap();
    }
    for names in [vec![never, a, b], vec![a, a], vec![]] {
        blobs.delete(names).await.unwrap();
        assert!(is_missing(blobs, a).await && is_missing(blobs, b).await);
    }
    assert_eq!(read(blobs, kept, 0, 4).await.unwrap(), b"body");
}

async fn an_unfinished_blob_can_be_deleted_under_its_writer(blobs: &dyn Blobs) {
    let mut writer = blobs.create(NAME).await.unwrap();
    writer.append(vec![1; 100].into()).await.unwrap();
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
