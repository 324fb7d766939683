//! Pins what storage classes, transitions, restores and compression store.

use stowd::blobs::frame::compressed::{self, Codec, Compression, Layout, Packer};
use stowd::engine::{LifecycleWorker, Worker};

use super::*;

const ZSTD: Codec = Codec::Zstd;

#[tokio::test]
async fn classes_transitions_and_compression_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/tiering.txt"));
    let (glacier, name) = (StorageClass::Glacier, || BucketName::new("bucket").unwrap());
    for &class in StorageClass::ALL {
        golden.record(
            class.name(),
            Version::new(Summary { class, ..marker() }, Body::Empty, Attributes::default(), None),
        );
    }
    for (event, class) in [(Event::Transitioned, StorageClass::Standard), (Event::Restored, glacier)] {
        let version = Summary { class, restored_until: Some(TIME), ..summary(None) };
        let change = ObjectChange {
            event,
            bucket: BUCKET,
            bucket_name: name(),
            key: key("k"),
            version,
            time: TIME,
            detail: None,
            owes: None,
        };
        golden.record(&format!("object-{event:?}"), Change::Object(change));
    }
    let (attributes, class) = (Attributes::default(), glacier);
    let (checksum, initiator, conditions) = (None, None, None);
    let upload = UploadRecord {
        id: UPLOAD,
        owner: OWNER,
        initiated: TIME,
        attributes,
        checksum,
        initiator,
        conditions,
        class,
        provenance: None,
    };
    golden.record("upload", upload);
    let blob = Blob { compression: Some(Compression { codec: ZSTD, frame_bytes: 999 }), ..BLOB };
    golden.record("manifest-page", ManifestPage(vec![Extent { blob, part: None }]));
    golden
        .record("inline-body", InlineBody { salt: BLOB.salt, frame: b"frame".into(), cipher: None, codec: Some(ZSTD) });

    let whens = [When::Days(1), When::Date(TIME), When::Noncurrent { days: 2, keep: Some(3) }];
    let rule = Rule {
        id: "id".into(),
        is_enabled: true,
        filter: Filter {
            form: FilterForm::Single,
            prefix: None,
            tags: Tags::default(),
            larger_than: Some(0),
            smaller_than: None,
        },
        expiration: None,
        noncurrent: None,
        abort_uploads_after_days: None,
        transitions: Some(whens.map(|when| Transition { when, class }).into()),
    };
    let lifecycle = Some(Lifecycle { rules: vec![rule], transition_minimum: None });
    golden.record("bucket", BucketRecord { lifecycle: lifecycle.clone(), ..BucketRecord::default() });

    let rig = Rig::tiered().await;
    rig.put_in(StorageClass::StandardIa, "é", b"body").await;
    rig.configure(|bucket| bucket.lifecycle.clone_from(&lifecycle)).await;
    rig.clock.shift(1);
    LifecycleWorker::new(rig.engine.clone()).step().await.unwrap();
    for row in export(&*rig.meta).await.iter().filter(|row| b"fy".contains(&row.key[0])) {
        golden.line(&format!("{} {}", char::from(row.key[0]), hex::encode(&row.key[1..])), &row.value);
    }
    golden.assert_unchanged();
}

/// Another release of zstd may write other bytes, so the pinned blob is only read.
#[test]
fn a_compressed_blob_of_today_is_read() {
    let pinned = hex::decode(include_str!("../../golden/compressed.txt").trim()).unwrap();
    let original = [&[b'z'; PAYLOAD][..], b"raw"].concat();
    let (frames, table) = pinned.split_at(pinned.len() - 20);
    let layout = Layout { salt: BLOB.salt, size: original.len() as u64, frame_bytes: frames.len() as u64 };
    let mut payloads = vec![0; original.len()];
    assert_eq!(layout.check(0, frames), Ok((2, frames.len())));
    assert_eq!(layout.unpack(0, frames, &mut payloads), Ok((frames.len(), original.len())));
    assert!(payloads == original && layout.stored_size() == pinned.len() as u64);
    assert_eq!(layout.locate(1, table), Ok(layout.frame_bytes - 3 - compressed::OVERHEAD as u64..layout.frame_bytes));
    let mut packer = Packer::new(BLOB.salt);
    packer.note(frames);
    assert_eq!(packer.finish().1, table);
}
