//! Pins a bucket's quota.

use super::*;

#[test]
fn a_quota_keeps_its_bytes() {
    let mut golden = Golden::new(include_str!("../../golden/quotas.txt"));
    let quota = Some(Quota { bytes: Some(300), objects: Some(2) });
    golden.record("bucket", BucketRecord { quota, ..BucketRecord::default() });
    golden.assert_unchanged();
}
