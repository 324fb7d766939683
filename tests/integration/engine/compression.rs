//! Compressed bodies: what comes back, what is read for it, and what damage does.

use std::fs;
use std::ops::Range;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use md5::{Digest, Md5};
use stowd::blobs::frame::PAYLOAD;
use stowd::engine::settings::StorageClass::{Glacier, StandardIa};
use stowd::engine::{ETag, Error, NewObject, Result};
use stowd::limits::{BUFFER_PATIENCE, FRAMES_PER_BUFFER};

use crate::store::{Rig, Seeded, key};

/// Of every three frames, one shrinks to half, one to almost nothing, and one not at all.
fn mixed(size: usize) -> Vec<u8> {
    let mut body = Seeded::new(1).body(size).to_vec();
    for (number, frame) in body.chunks_mut(PAYLOAD).enumerate() {
        frame.iter_mut().for_each(|byte| *byte &= [0x0f, 0, 0xff][number % 3]);
    }
    body
}

async fn read(rig: &Rig, name: &str, range: &Range<usize>) -> Result<Vec<u8>> {
    rig.read(name, None, Some(range.start as u64..range.end as u64)).await
}

/// Copies the stored bytes of `a.txt` to another pool, which verifies all of them.
async fn copy_as_stored(rig: &Rig) -> Result<Vec<u8>> {
    let source = rig.engine.open_object(&rig.bucket().await, &key("a.txt"), None).await?;
    rig.engine.copy_object(source, NewObject { class: StandardIa, ..rig.target("copy").await }, None, None).await?;
    rig.read("copy", None, None).await
}

#[tokio::test]
async fn bodies_and_ranges_at_each_edge_of_a_frame_and_a_buffer_come_back() {
    let rig = Rig::tiered().await;
    let edges = [1, PAYLOAD, 3 * PAYLOAD, FRAMES_PER_BUFFER * PAYLOAD, 20 * PAYLOAD];
    let edges: Vec<_> = edges.into_iter().flat_map(|edge| edge - 1..=edge + 1).collect();
    let longest = mixed(21 * PAYLOAD);
    for body in edges.iter().map(|&size| &longest[..size]) {
        let written = rig.put("a.txt", body).await;
        assert_eq!((written.size, written.etag), (body.len() as u64, Some(ETag::single(Md5::digest(body).into()))));
        assert!(copy_as_stored(&rig).await.unwrap() == body);
        let ranges = edges.iter().flat_map(|&start| edges.iter().map(move |&end| start..end));
        for range in ranges.filter(|range| range.start < range.end && range.end <= body.len()) {
            assert!(read(&rig, "a.txt", &range).await.unwrap() == body[range.clone()], "{range:?} of {}", body.len());
        }
    }
}

#[tokio::test]
async fn a_slow_upload_and_an_empty_part_come_back() {
    let (rig, body) = (Rig::tiered().await, mixed(5 * PAYLOAD));
    let chunks = stream::iter(body.chunks(PAYLOAD + 999)).then(async |chunk| {
        tokio::time::sleep(BUFFER_PATIENCE * 5 / 4).await;
        Ok(Bytes::copy_from_slice(chunk))
    });
    rig.put_stream(Glacier, "a.txt", chunks).await;
    assert!(rig.get("a.txt").await.unwrap() == body);

    let id = rig.start_upload("a.txt").await;
    rig.complete("a.txt", id, &[&rig.put_part("a.txt", id, 1, b"").await.unwrap()]).await.unwrap();
    assert_eq!(copy_as_stored(&rig).await.unwrap(), b"");
}

#[tokio::test]
async fn a_whole_read_is_one_pass_and_a_range_reads_its_frames_and_their_pages_of_the_table() {
    let rig = Rig::tiered().await;
    let frame = |number: u32| Bytes::from([&number.to_be_bytes()[..], &[0; PAYLOAD - 4]].concat());
    rig.put_stream(Glacier, "long.txt", stream::iter((0..1030).map(frame).map(Ok))).await;
    assert_eq!(read(&rig, "long.txt", &(1024 * PAYLOAD - 1..1024 * PAYLOAD + 4)).await.unwrap(), [0, 0, 0, 4, 0]);
    let lengths: Vec<_> = rig.cold.state().reads.drain(..).map(Iterator::count).collect();
    assert!(matches!(lengths[..], [2064, 28, ..100]), "{lengths:?}");

    let body = mixed(20 * PAYLOAD);
    rig.put_in(Glacier, "a.txt", &body).await;
    rig.cold.state().announced.clear();
    assert!(rig.get("a.txt").await.unwrap() == body);
    let state = rig.cold.state();
    let [announced] = &state.announced[..] else { panic!("{:?}", state.announced) };
    assert_eq!(state.reads.iter().try_fold(0, |at, read| (read.start == at).then_some(read.end)), Some(announced.end));
    assert!(announced.end < body.len() as u64 / 2);
}

#[tokio::test]
async fn any_damaged_byte_or_lost_end_is_an_error_and_never_wrong_bytes() {
    let (rig, body) = (Rig::tiered().await, b"stowd".repeat(PAYLOAD / 2));
    rig.put("a.txt", &body).await;
    let blob = rig.blobs().remove(0);
    let intact = fs::read(&blob).unwrap();
    let table = intact.len() - (8 + 3 * 2 + 8);
    for at in 0..intact.len() {
        let mut flipped = intact.clone();
        flipped[at] ^= 1 << (at % 8);
        for contents in [&flipped[..], &intact[..at]] {
            fs::write(&blob, contents).unwrap();
            assert!(matches!(copy_as_stored(&rig).await, Err(Error::Internal(_))), "byte {at}");
            let whole = rig.read("a.txt", None, None).await.ok();
            assert!(whole.as_ref() == (at >= table).then_some(&body), "byte {at}");
            let range = read(&rig, "a.txt", &(PAYLOAD..PAYLOAD + 9)).await;
            assert!(range.ok().is_none_or(|range| at < table && range == body[PAYLOAD..][..9]), "byte {at}");
        }
    }
}

#[tokio::test]
async fn rot_that_a_second_read_cures_is_cured_also_in_a_frame_that_two_reads_share() {
    let (rig, body) = (Rig::tiered().await, mixed(9 * PAYLOAD));
    rig.put_in(Glacier, "a.txt", &body).await;
    let stored = rig.blobs()[0].metadata().unwrap().len();
    for at in (0..stored).step_by(9973).chain([1, stored - 1]) {
        rig.cold.state().rot = Some(at);
        assert!(rig.get("a.txt").await.unwrap() == body && copy_as_stored(&rig).await.unwrap() == body, "byte {at}");
    }
}
