//! Bytes in and out.

use std::fs;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use md5::{Digest, Md5};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use stowd::blobs::frame::PAYLOAD;
use stowd::config::MetaEngine;
use stowd::engine::{ETag, Error};
use stowd::limits::{BUFFER_PATIENCE, FRAMES_PER_BUFFER, POOLED_BUFFERS};

use super::large;
use crate::store::{Rig, Seeded, eventually, for_all, key, runtime, whole};

/// What a client does before it sends a chunk.
const STRIDE: usize = PAYLOAD + 8;

#[derive(Clone, Copy, Debug)]
enum Pause {
    None,
    Brief,
    PastPatience,
}

/// Up to about `frames` frames, and most often within a byte of a frame's end.
fn length(frames: usize) -> impl Strategy<Value = usize> {
    prop_oneof![
        3 => (0..=frames, 0..3usize).prop_map(|(frames, off)| (frames * PAYLOAD + off).saturating_sub(1)),
        1 => 0..frames * PAYLOAD,
    ]
}

#[test]
fn any_chunking_of_an_upload_and_any_range_of_a_download_give_the_right_bytes() {
    let runtime = runtime();
    let rig = runtime.block_on(Rig::new());
    let pause = || prop_oneof![2 => Just(Pause::None), 2 => Just(Pause::Brief), 1 => Just(Pause::PastPatience)];
    let chunks = vec((prop_oneof![3 => length(2), 1 => length(FRAMES_PER_BUFFER + 1)], pause()), 0..7);
    for_all(96, (chunks, vec(any::<[Index; 2]>(), 4)), |(chunks, ranges)| {
        let body = Seeded::new(1).body(chunks.iter().map(|chunk| chunk.0).sum());
        let mut rest = body.clone();
        let source = stream::iter(chunks).map(|(length, pause)| (rest.split_to(length), pause));
        let source = source.then(async |(chunk, pause)| {
            match pause {
                Pause::None => {}
                Pause::Brief => tokio::task::yield_now().await,
                Pause::PastPatience => tokio::time::sleep(BUFFER_PATIENCE * 5 / 4).await,
            }
            Ok(chunk)
        });
        runtime.block_on(async {
            let written = rig.commit("key", rig.stage(source).await.unwrap()).await.unwrap();
            assert_eq!(written.etag, Some(ETag::single(Md5::digest(&body).into())));
            assert!(rig.get("key").await.unwrap() == body);

            let anywhere = ranges.iter().map(|ends| ends.map(|end| end.index(body.len() + 1)));
            let at_frames = anywhere.clone().map(|ends| ends.map(|end| end - end % PAYLOAD));
            for range in anywhere.chain(at_frames).map(|[a, b]| a.min(b)..a.max(b)) {
                let read = rig.read("key", None, Some(range.start as u64..range.end as u64)).await.unwrap();
                assert!(read == body[range.clone()], "{range:?}");
            }
        });
    });
}

#[tokio::test]
async fn bodies_at_each_edge_of_a_frame_and_a_buffer_come_back_on_both_engines() {
    for engine in [MetaEngine::Fjall, MetaEngine::Sled] {
        let rig = Rig::on(engine).await;
        for size in [1, PAYLOAD, FRAMES_PER_BUFFER * PAYLOAD].into_iter().flat_map(|edge| edge - 1..=edge + 1) {
            let body = rig.entropy.body(size);
            rig.put("key", &body).await;
            assert!(rig.get("key").await == Some(body), "{size} bytes on {engine:?}");
        }
    }
}

#[tokio::test]
async fn stalled_uploads_hold_no_pooled_buffer() {
    const STALLED: usize = 2 * POOLED_BUFFERS;
    let rig = Rig::new().await;
    let start = rig.entropy.body(PAYLOAD + 100);
    let stalled = join_all((0..STALLED).map(|_| rig.stage(whole(&start).chain(stream::pending()))));
    let others = async {
        // Each needed a buffer for its first frame, and there are only half as many buffers.
        let started = || rig.blobs().iter().filter(|blob| blob.metadata().unwrap().len() == STRIDE as u64).count();
        eventually("every stalled upload has written a frame", || started() == STALLED).await;
        rig.put("key", &large(1)).await;
    };
    tokio::select! {
        _ = stalled => panic!("bodies without an end were staged"),
        () = others => assert!(rig.get("key").await == Some(large(1))),
    }
}

#[tokio::test]
async fn stalled_downloads_block_nobody() {
    let rig = Rig::new().await;
    rig.put("key", &large(1)).await;
    let object = rig.engine.open_object(&rig.bucket().await, &key("key"), None).await.unwrap();
    let _stalled = join_all((0..POOLED_BUFFERS).map(|_| rig.engine.read(&object, 0..150_000))).await;
    assert!(rig.get("key").await == Some(large(1)));
}

#[tokio::test]
async fn a_damaged_shortened_or_missing_blob_is_an_error_and_never_wrong_bytes() {
    let rig = Rig::new().await;
    rig.put("key", &large(1)).await;
    let blob = rig.blobs().remove(0);
    let intact = fs::read(&blob).unwrap();
    let mut flipped = intact.clone();
    flipped[STRIDE + 5] ^= 1;

    for contents in [&flipped[..], &intact[..2 * STRIDE]] {
        fs::write(&blob, contents).unwrap();
        assert!(matches!(rig.read("key", None, None).await, Err(Error::Internal(_))));
        assert!(rig.read("key", None, Some(0..PAYLOAD as u64)).await.unwrap() == large(1)[..PAYLOAD]);
    }
    fs::remove_file(blob).unwrap();
    assert!(matches!(rig.read("key", None, None).await, Err(Error::Internal(_))));
}
