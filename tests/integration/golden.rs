//! Pins what is stored, against the files in `tests/golden`. Stores in the field hold these bytes, so a line may be
//! added but never changed. A failure shows the line that the present code would write.

mod adoption;
mod backups;
mod events;
mod pools;
mod quotas;
mod replication;
mod reports;
mod tiering;

use std::fmt::Debug;

use stowd::blobs::BlobName;
use stowd::blobs::frame::{Cipher, Framing, PAYLOAD, Run, Salt};
use stowd::engine::records::*;
use stowd::engine::settings::*;
use stowd::engine::{
    AccountId, Algorithm, Attributes, BucketId, BucketName, Checksum, ChecksumType, ETag, Header, PartNumber, Stamp,
    Tags, Time, UploadId, VersionId,
};
use stowd::kms::{DataKey, WrappingKey};
use stowd::meta::{LogPosition, MetaError, Record};

use crate::store::{Rig, Seeded, export, key};

/// Lines of a name and then bytes in hex.
struct Golden {
    pinned: &'static str,
    written: Vec<String>,
}

impl Golden {
    fn new(pinned: &'static str) -> Self {
        Self { pinned, written: Vec::new() }
    }

    /// Notes the bytes that are written now, and returns those that are pinned.
    fn line(&mut self, name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
        self.written.push(format!("{name} {}", hex::encode(bytes)).trim_end().into());
        self.pinned.lines().find_map(|line| hex::decode(line.strip_prefix(name)?.strip_prefix(' ')?).ok())
    }

    fn record<R: Record + PartialEq + Debug>(&mut self, name: &str, record: R) {
        if let Some(pinned) = self.line(name, &record.to_stored()) {
            assert_eq!(R::from_stored(&pinned).unwrap(), record, "{name}");
        }
    }

    fn assert_unchanged(self) {
        assert!(self.pinned.lines().eq(&self.written), "the code now writes:\n{}\n", self.written.join("\n"));
    }
}

const NAME: BlobName = BlobName { run: 0x0102_0304_0506_0708, serial: 9 };
const BLOB: Blob = Blob { name: NAME, salt: Salt([0x5a; 16]), size: 70_000, cipher: None, compression: None };
const BUCKET: BucketId = BucketId(0x1112_1314_1516_1718);
const STAMP: Stamp = Stamp { tick: 1_700_000_000_000_001, site: 2 };
const TIME: Time = Time(1_700_000_000_123);
const UPLOAD: UploadId = UploadId([0x77; 16]);
const OWNER: AccountId = AccountId(3);

fn tags() -> Tags {
    Tags::new(vec![("colour".into(), "grün".into()), ("empty".into(), String::new())], 10).unwrap()
}

fn attributes() -> Attributes {
    Attributes {
        headers: vec![Header { name: "content-type".into(), value: b"text/\xff".into() }],
        tags: tags(),
        ..Attributes::default()
    }
}

fn checksum(algorithm: Algorithm, parts: Option<u16>) -> Checksum {
    Checksum { algorithm, digest: vec![0xc1, 0xc2, 0xc3, 0xc4], parts }
}

fn marker() -> Summary {
    Summary {
        id: VersionId::Null,
        stamp: STAMP,
        modified: TIME,
        owner: OWNER,
        size: 0,
        etag: None,
        checksum: None,
        class: StorageClass::Standard,
        restored_until: None,
    }
}

fn summary(parts: Option<u16>) -> Summary {
    let (etag, checksum) = (Some(ETag { md5: [0xe7; 16], parts }), Some(checksum(Algorithm::Crc32, parts)));
    Summary { id: VersionId::from_stamp(STAMP), size: 70_000, etag, checksum, ..marker() }
}

fn digest() -> PartDigest {
    PartDigest {
        number: PartNumber::parse("10000").unwrap(),
        md5: [0xd5; 16],
        checksum: checksum(Algorithm::Crc32c, None),
    }
}

#[test]
fn buckets_versions_and_bodies_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../golden/objects.txt"));
    for versioning in [Versioning::Never, Versioning::Enabled, Versioning::Suspended] {
        let bare = BucketRecord { id: BUCKET, owner: OWNER, created: TIME, versioning, ..BucketRecord::default() };
        golden.record(&format!("bucket-{versioning:?}"), bare.clone());
        golden.record(
            &format!("bucket-{versioning:?}-full"),
            BucketRecord { region: Some("eu-west-3".into()), tags: tags(), ..bare },
        );
    }

    let bare = Version::new(marker(), Body::Empty, Attributes::default(), None);
    golden.record("version-marker", bare.clone());
    golden
        .record("version-inline", Version { summary: summary(None), body: Body::Inline(BodyId(NAME)), ..bare.clone() });
    let full = Version {
        summary: summary(Some(2)),
        body: Body::Manifest(BodyId(NAME)),
        attributes: attributes(),
        tags_stamp: Some(Stamp { site: 4, ..STAMP }),
        upload: Some(UPLOAD),
        ..bare
    };
    assert_eq!(ListedVersion::from_stored(&full.to_stored()).unwrap().0, full.summary);
    golden.record("version-full", full);

    golden.record("inline-body", InlineBody { salt: BLOB.salt, frame: b"frame".into(), cipher: None, codec: None });
    let page = |part| ManifestPage(vec![Extent { blob: BLOB, part }]);
    golden.record("manifest", Manifest { first_page: page(None), more_pages: Vec::new() });
    let more_pages = vec![PageStart { offset: 1 << 33, index: 256 }];
    golden.record("manifest-paged", Manifest { first_page: page(Some(digest())), more_pages });
    golden.record("manifest-page", page(Some(digest())));
    golden.assert_unchanged();
}

#[test]
fn uploads_and_parts_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../golden/uploads.txt"));
    let upload = |attributes, checksum| UploadRecord {
        provenance: None,
        id: UPLOAD,
        owner: OWNER,
        initiated: TIME,
        attributes,
        checksum,
        initiator: None,
        conditions: None,
        class: StorageClass::Standard,
    };
    golden.record("upload", upload(attributes(), None));
    for algorithm in Algorithm::ALL {
        for kind in [ChecksumType::FullObject, ChecksumType::Composite] {
            golden.record(
                &format!("upload-{algorithm:?}-{kind:?}"),
                upload(Attributes::default(), Some((algorithm, kind))),
            );
        }
    }
    let part = |sent_checksum| Part { blob: BLOB, digest: digest(), modified: TIME, sent_checksum };
    golden.record("part", part(None));
    golden.record("part-full", part(Some(checksum(Algorithm::Crc32, None))));
    golden.assert_unchanged();
}

#[test]
fn access_lock_encryption_lifecycle_and_browser_settings_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../golden/settings.txt"));
    let text = |text: &str| Some(text.to_owned());
    let grantees = [
        Grantee::Account(OWNER),
        Grantee::AllUsers,
        Grantee::AuthenticatedUsers,
        Grantee::LogDelivery,
        Grantee::AllUsers,
    ];
    let permissions =
        [Permission::Read, Permission::Write, Permission::ReadAcp, Permission::WriteAcp, Permission::FullControl];
    let acl = Some(Acl(grantees
        .into_iter()
        .zip(permissions)
        .map(|(grantee, permission)| Grant { grantee, permission })
        .collect()));
    let redirect = Redirect {
        protocol: text("https"),
        host: text("h"),
        status: Some(302),
        new_prefix: text("p"),
        new_key: text("k"),
    };
    let rule = |form, expiration| Rule {
        id: "id".into(),
        is_enabled: true,
        filter: Filter { form, prefix: text("p"), tags: tags(), larger_than: Some(1), smaller_than: Some(2) },
        expiration: Some(expiration),
        noncurrent: Some(NoncurrentExpiration { days: 3, keep: Some(4) }),
        abort_uploads_after_days: Some(5),
        transitions: None,
    };
    let rules = vec![
        rule(FilterForm::Bare, Expiration::Days(6)),
        rule(FilterForm::Single, Expiration::Date(TIME)),
        rule(FilterForm::And, Expiration::LoneMarkers(true)),
    ];
    let [origins, methods, headers, exposed_headers] = ["o", "m", "h", "e"].map(|entry| vec![entry.to_owned()]);
    let bucket = BucketRecord {
        acl: acl.clone(),
        policy: text("{}"),
        public_access_block: Some(PublicAccessBlock {
            ignore_public_acls: true,
            block_public_policy: true,
            ..Default::default()
        }),
        lifecycle: Some(Lifecycle { rules, transition_minimum: text("m") }),
        cors: Some(vec![CorsRule { id: text("i"), origins, methods, headers, exposed_headers, max_age: Some(7) }]),
        notifications: None,
        website: Some(Website {
            index: text("i"),
            error: text("e"),
            rules: vec![RoutingRule { if_prefix: text("p"), if_status: Some(404), redirect: redirect.clone() }],
            redirect_all: Some(redirect),
        }),
        ..BucketRecord::default()
    };
    golden.record("bucket", bucket);

    for (ownership, method, mode, period) in [
        (Ownership::ObjectWriter, Method::S3, Mode::Governance, Period::Days(8)),
        (Ownership::BucketOwnerPreferred, Method::Kms, Mode::Compliance, Period::Years(9)),
        (Ownership::BucketOwnerEnforced, Method::Customer, Mode::Compliance, Period::Days(1)),
    ] {
        let encryption = DefaultEncryption {
            method: Some(method),
            key_id: text("k"),
            bucket_key: Some(true),
            blocks_customer_keys: Some(false),
        };
        let (ownership, lock) = (Some(ownership), Some(LockConfig { default: Some((mode, period)) }));
        golden.record(
            &format!("bucket-{method:?}"),
            BucketRecord { ownership, lock, encryption: Some(encryption), ..BucketRecord::default() },
        );

        let envelope =
            Envelope { method, key_id: text("k"), sealed: vec![0x5e; 4], context: text("c"), bucket_key: true };
        let retention = Some(Retention { mode, until: TIME });
        let attributes = Attributes {
            acl: acl.clone(),
            retention,
            legal_hold: Some(true),
            encryption: Some(envelope),
            ..attributes()
        };
        let [acl_stamp, retention_stamp, hold_stamp] = [5, 6, 7].map(|site| Some(Stamp { site, ..STAMP }));
        let version =
            Version { acl_stamp, retention_stamp, hold_stamp, ..Version::new(marker(), Body::Empty, attributes, None) };
        golden.record(&format!("version-{method:?}"), version);
    }

    let cipher = Some(Cipher::Aes256Gcm);
    golden.record("inline-body", InlineBody { salt: BLOB.salt, frame: b"frame".into(), cipher, codec: None });
    golden.record("manifest-page", ManifestPage(vec![Extent { blob: Blob { cipher, ..BLOB }, part: None }]));
    let (initiator, conditions, attributes) = (Some(AccountId(4)), Some(attributes().headers), Attributes::default());
    golden.record(
        "upload",
        UploadRecord {
            id: UPLOAD,
            owner: OWNER,
            initiated: TIME,
            attributes,
            checksum: None,
            initiator,
            conditions,
            class: StorageClass::Standard,
            provenance: None,
        },
    );
    golden.record("visit", Visit { bucket: BUCKET, name: BucketName::new("bucket").unwrap(), key: "é".into() });
    golden.assert_unchanged();
}

#[test]
fn log_entries_and_cursors_keep_their_bytes() {
    use Event::*;

    let mut golden = Golden::new(include_str!("../golden/log.txt"));
    let name = || BucketName::new("bucket").unwrap();
    for event in [
        Put,
        Copied,
        Completed,
        MarkerCreated,
        Deleted,
        Tagged,
        Untagged,
        Posted,
        AclSet,
        RetentionSet,
        LegalHoldSet,
        Rewrapped,
        Expired,
        ExpiryMarkerCreated,
    ] {
        let change = ObjectChange {
            event,
            bucket: BUCKET,
            bucket_name: name(),
            key: key("é\0"),
            version: marker(),
            time: TIME,
            detail: None,
            owes: None,
        };
        golden.record(&format!("object-{event:?}"), Change::Object(change));
    }
    golden.record("released", Change::Released(BodyId(NAME)));
    golden.record("discarded", Change::Discarded(NAME));
    golden.record("upload-ended", Change::UploadEnded(UPLOAD));
    golden.record("bucket-written", Change::BucketWritten(BUCKET, name()));
    golden.record("bucket-deleted", Change::BucketDeleted(BUCKET, name()));
    golden.record("cursor", Cursor(LogPosition { epoch: u64::MAX, sequence: 300 }));
    golden.assert_unchanged();
}

#[test]
fn a_record_that_is_of_an_unknown_version_or_cut_short_is_an_error() {
    let stored = Change::Discarded(NAME).to_stored();
    let newer = [&[Change::VERSION + 1], &stored[1..]].concat();
    for bytes in (0..stored.len()).map(|length| &stored[..length]).chain([&newer[..]]) {
        assert!(matches!(Change::from_stored(bytes), Err(MetaError::Damaged(_))), "{bytes:?}");
    }
}

#[test]
fn frames_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../golden/frames.txt"));
    let key = DataKey::generate(&Seeded::new(1));
    let wrapping = WrappingKey::new(&[0x6b; 32]);
    if let Some(pinned) = golden.line("sealed-key", &wrapping.seal(&key, &Seeded::new(2))) {
        assert!(wrapping.open(&pinned) == Some(key.clone()));
    }
    // The blob of two frames is pinned from the end of its first payload, which is all zeros.
    for (name, zeros, tail, key) in [
        ("empty", 0, &b""[..], None),
        ("short", 0, b"stowd", None),
        ("two-frames", PAYLOAD, b"stowd", None),
        ("encrypted", 0, b"stowd", Some(&key)),
    ] {
        let framing = Framing::new(BLOB.salt, key);
        let mut frames = [&vec![0; zeros / PAYLOAD * framing.stride()], tail, &vec![0; framing.overhead()]].concat();
        framing.seal(Run::WHOLE, &mut frames, |_| {});
        if let Some(pinned) = golden.line(name, &frames[zeros..]) {
            let mut frames = [vec![0; zeros], pinned].concat();
            let length = framing.open(Run::WHOLE, &mut frames).unwrap();
            assert!(frames[..length] == [&vec![0; zeros], tail].concat(), "{name}");
        }
    }
    golden.assert_unchanged();
}

#[tokio::test]
async fn rows_keep_their_keys_and_links_and_blobs_their_paths() {
    let mut rig = Rig::new().await;
    rig.put("é\0/key", b"null version").await;
    rig.clock.tick();
    rig.put("shared", &[1; PAYLOAD + 1]).await;
    rig.clock.tick();
    rig.copy("shared", "copy").await;
    rig.clock.tick();
    rig.put("parked", &[2; PAYLOAD + 1]).await;
    let _download = rig.engine.open_object(&rig.bucket().await, &key("parked"), None).await.unwrap();
    rig.delete("parked", None).await;
    rig.set_versioning(Versioning::Enabled).await;
    rig.clock.tick();
    rig.put("é\0/key", b"").await;
    rig.clock.tick();
    rig.delete("é\0/key", None).await;
    rig.put_part("upload", rig.start_upload("upload").await, 258, b"part").await.unwrap();
    rig.collect().await;

    let mut golden = Golden::new(include_str!("../golden/rows.txt"));
    let mut rows = export(&*rig.meta).await;
    rows.dedup_by(|a, b| a.key[0] == b'r' && b.key[0] == b'r');
    for row in rows {
        let link = row.link.map_or("-".into(), hex::encode);
        // A cursor holds the store's epoch, which is random.
        let value = if row.key[0] == b'k' { &[] } else { &row.value[..] };
        golden.line(&format!("{} {} {link}", char::from(row.key[0]), hex::encode(&row.key[1..])), value);
    }
    let mut blobs = rig.blobs();
    blobs.sort();
    for blob in blobs {
        let path = blob.strip_prefix(blob.ancestors().nth(3).unwrap()).unwrap().display().to_string();
        golden.line(&path, std::fs::read(blob).unwrap().last_chunk::<8>().unwrap());
    }
    golden.assert_unchanged();
}
