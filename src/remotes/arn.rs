//! The ARN of a bucket at a remote target. `mc` can edit only those in MinIO's form, so its targets have that.

pub const START: &str = "arn:stowd:replication::";
const MINIO_START: &str = "arn:minio:replication:";
const MC_PREFIX: &str = "mc-";
const MC_BYTES: usize = 8;

/// The name of a target that `mc` adds.
pub fn mc_name(digest: &[u8; 32]) -> String {
    format!("{MC_PREFIX}{}", hex::encode(&digest[..MC_BYTES]))
}

pub fn is_from_mc(target: &str) -> bool {
    target.strip_prefix(MC_PREFIX).and_then(|digits| hex::decode(digits).ok()).is_some_and(|it| it.len() == MC_BYTES)
}

pub fn of(target: &str, bucket: &str) -> String {
    if is_from_mc(target) { format!("{MINIO_START}:{target}:{bucket}") } else { format!("{START}{target}:{bucket}") }
}

/// The target and the bucket. MinIO's form may have a region before them.
pub fn parse(arn: &str) -> Option<(&str, &str)> {
    let of_minio = || Some(arn.strip_prefix(MINIO_START)?.split_once(':')?.1);
    arn.strip_prefix(START).or_else(of_minio)?.split_once(':')
}
