//! What ACLs mean: the canned ones, and which permission each action needs.

use super::Principal;
use crate::engine::AccountId;
use crate::engine::settings::{Acl, Grant, Grantee, Permission};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CannedAcl {
    Private,
    PublicRead,
    PublicReadWrite,
    AuthenticatedRead,
    BucketOwnerRead,
    BucketOwnerFullControl,
    LogDeliveryWrite,
}

impl CannedAcl {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "private" => Self::Private,
            "public-read" => Self::PublicRead,
            "public-read-write" => Self::PublicReadWrite,
            "authenticated-read" => Self::AuthenticatedRead,
            "bucket-owner-read" => Self::BucketOwnerRead,
            "bucket-owner-full-control" => Self::BucketOwnerFullControl,
            "log-delivery-write" => Self::LogDeliveryWrite,
            _ => return None,
        })
    }

    pub fn grants(self, owner: AccountId, bucket_owner: AccountId) -> Acl {
        let others: &[(Grantee, Permission)] = match self {
            Self::PublicRead => &[(Grantee::AllUsers, Permission::Read)],
            Self::PublicReadWrite => &[(Grantee::AllUsers, Permission::Read), (Grantee::AllUsers, Permission::Write)],
            Self::AuthenticatedRead => &[(Grantee::AuthenticatedUsers, Permission::Read)],
            Self::LogDeliveryWrite => {
                &[(Grantee::LogDelivery, Permission::Write), (Grantee::LogDelivery, Permission::ReadAcp)]
            }
            Self::BucketOwnerRead if owner != bucket_owner => &[(Grantee::Account(bucket_owner), Permission::Read)],
            Self::BucketOwnerFullControl if owner != bucket_owner => {
                &[(Grantee::Account(bucket_owner), Permission::FullControl)]
            }
            Self::Private | Self::BucketOwnerRead | Self::BucketOwnerFullControl => &[],
        };
        let grants = others.iter().copied().chain([(Grantee::Account(owner), Permission::FullControl)]);
        Acl(grants.map(|(grantee, permission)| Grant { grantee, permission }).collect())
    }
}

/// The permission on a bucket that covers an action on it, or on a key in it.
pub(super) fn needed_on_bucket(action: &str, is_new_object: bool) -> Option<Permission> {
    match action {
        "s3:ListBucket" | "s3:ListBucketVersions" | "s3:ListBucketMultipartUploads" => Some(Permission::Read),
        "s3:PutObject" | "s3:DeleteObject" | "s3:AbortMultipartUpload" | "s3:ListMultipartUploadParts" => {
            Some(Permission::Write)
        }
        "s3:PutObjectAcl" | "s3:PutObjectTagging" if is_new_object => Some(Permission::Write),
        "s3:GetBucketAcl" => Some(Permission::ReadAcp),
        "s3:PutBucketAcl" => Some(Permission::WriteAcp),
        _ => None,
    }
}

pub(super) fn needed_on_object(action: &str) -> Option<Permission> {
    match action {
        "s3:GetObject" | "s3:GetObjectVersion" => Some(Permission::Read),
        "s3:GetObjectAcl" | "s3:GetObjectVersionAcl" => Some(Permission::ReadAcp),
        "s3:PutObjectAcl" | "s3:PutObjectVersionAcl" => Some(Permission::WriteAcp),
        _ => None,
    }
}

/// The grantees through which the ACL gives the principal a permission.
pub(super) fn grantees<'a>(
    acl: &'a Acl,
    principal: &'a Principal,
    needed: Permission,
) -> impl Iterator<Item = Grantee> + 'a {
    let covers = move |grant: &&Grant| grant.permission == needed || grant.permission == Permission::FullControl;
    acl.0.iter().filter(covers).map(|grant| grant.grantee).filter(|grantee| match *grantee {
        Grantee::AllUsers => true,
        Grantee::AuthenticatedUsers => principal.account.is_some(),
        Grantee::Account(account) => principal.account == Some(account),
        Grantee::LogDelivery => false,
    })
}
