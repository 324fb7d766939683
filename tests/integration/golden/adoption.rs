//! Pins what a version from another maker's server has.

use super::*;

#[test]
fn an_adopted_version_and_its_upload_keep_their_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/adoption.txt"));
    let etag = Some(ETag { md5: [7; 16], parts: Some(2) });
    let bare = Version::new(summary(None), Body::Empty, Attributes::default(), None);
    golden.record("version", Version { adopted: Some(Adopted { own_etag: etag }), ..bare });
    let provenance = Some(Provenance { id: VersionId::Uuid([9; 16]), modified: TIME, tick: 5, etag, is_replica: true });
    let (attributes, checksum, initiator, conditions, class) = Default::default();
    let (id, owner, initiated) = (UPLOAD, OWNER, TIME);
    golden.record(
        "upload",
        UploadRecord { id, owner, initiated, attributes, checksum, initiator, conditions, class, provenance },
    );
    golden.assert_unchanged();
}
