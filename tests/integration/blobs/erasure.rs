//! Blobs as shards: any shape of pool, any lost drives, any range.

use std::fs;
use std::ops::Range;
use std::sync::Arc;

use stowd::blobs::erasure::{ShardReader, ShardWriter};
use stowd::blobs::pool::DriveSet;
use stowd::blobs::storage::{Placement, Written};
use stowd::blobs::{BlobError, BlobReader};

use super::NAME;
use crate::store::{Seeded, drive_set, files, new_folder};

async fn start(set: &Arc<DriveSet>) -> ShardWriter {
    ShardWriter::create(set.clone(), NAME, set.plan_blob(0, None, false).unwrap()).await.unwrap()
}

pub async fn write(set: &Arc<DriveSet>, body: &[u8], chunk: usize) -> Written {
    let mut writer = start(set).await;
    for chunk in body.chunks(chunk) {
        writer.append(chunk.to_vec().into()).await.unwrap();
    }
    writer.finish().await.unwrap()
}

async fn read(
    set: &Arc<DriveSet>,
    placement: &Placement,
    size: usize,
    range: Range<usize>,
) -> Result<Vec<u8>, BlobError> {
    let mut reader = ShardReader::new(set.clone(), placement.code.unwrap(), &placement.pieces, size as u64, false);
    Ok(reader.read_at(range.start as u64, vec![0; range.len()].into()).await?.to_vec())
}

#[tokio::test]
async fn any_range_comes_back_with_up_to_parity_drives_out_and_none_with_more() {
    let random = Seeded::new(1);
    for (drives, parity) in [(1, 0), (2, 1), (3, 1), (5, 2), (6, 2), (6, 3), (11, 4), (20, 8)] {
        for size in [1, 64 + random.below(9000), 256 * 1024, 200_000 + random.below(900_000)] {
            let (folder, body) = (new_folder(), random.body(size));
            let set = drive_set(folder.path(), drives, parity).await;
            set.amend(|_| {}).await.unwrap();
            let placement = write(&set, &body, 1000 + random.below(600_000)).await.placement.unwrap();
            let mut left = placement.pieces.clone();
            assert_eq!(left.len(), drives.min(16));
            let shard = set.online(left[0].drive).unwrap().files.size(NAME).unwrap();
            assert_eq!(shard, placement.piece_size(size as u64));

            for _ in 0..=parity {
                let start = random.below(size);
                for range in [0..size, start..start + 1 + random.below(size - start)] {
                    let found = read(&set, &placement, size, range.clone()).await.unwrap();
                    assert!(found == body[range.clone()], "{drives} drives, {size} bytes, {range:?}");
                }
                set.online(left.swap_remove(random.below(left.len())).drive).unwrap().take_out("a test".into());
            }
            // What is left may happen to hold all the bytes of a short blob.
            match read(&set, &placement, size, 0..size).await {
                Ok(found) => assert!(found == body && size < 64 * drives),
                Err(error) => assert!(matches!(error, BlobError::Unavailable(_))),
            }
        }
    }
}

#[tokio::test]
async fn a_write_needs_one_shard_more_than_a_read_and_says_which_it_lacks() {
    for failing in [1, 2] {
        let folder = new_folder();
        let set = drive_set(folder.path(), 6, 2).await;
        let mut writer = start(&set).await;
        writer.append(vec![7; 300_000].into()).await.unwrap();
        (1..=failing).for_each(|drive| fs::remove_dir_all(folder.path().join(drive.to_string())).unwrap());
        match (failing, writer.finish().await) {
            (1, Ok(written)) => assert_eq!(Vec::from_iter(written.lacking.iter().map(|piece| piece.drive)), [1]),
            (2, Err(BlobError::Unavailable(_))) => {}
            (_, result) => panic!("with {failing} failing: {:?}", result.err()),
        }
        assert!(set.online(1).is_none() && files(&folder.path().join("1")).is_empty());
    }
}

#[tokio::test]
async fn a_stripe_gets_narrower_and_keeps_its_parity_while_drives_are_out() {
    let folder = new_folder();
    let set = drive_set(folder.path(), 6, 2).await;
    (1..=2).for_each(|drive| set.online(drive).unwrap().take_out("a test".into()));
    let Written { placement, is_narrow, .. } = write(&set, b"body", 9).await;
    assert_eq!(placement.map(|placement| (placement.code.unwrap().data, placement.pieces.len())), Some((2, 4)));
    assert!(is_narrow);
    (3..=4).for_each(|drive| set.online(drive).unwrap().take_out("a test".into()));
    assert!(matches!(set.plan_blob(0, None, false), Err(BlobError::Unavailable(_))));
}
