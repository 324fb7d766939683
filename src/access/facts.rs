//! The condition keys. Each comes from this fixed list, and never from copying a request's headers.

use std::net::IpAddr;

use jiff::Timestamp;

/// Gives the values of condition keys.
pub trait Facts: Sync {
    /// `key` is in lower case up to its first slash. `None` if the request has no such key.
    fn get(&self, key: &str) -> Option<Vec<String>>;
}

pub struct NoFacts;

impl Facts for NoFacts {
    fn get(&self, _: &str) -> Option<Vec<String>> {
        None
    }
}

impl<F: Fn(&str) -> Option<Vec<String>> + Sync> Facts for F {
    fn get(&self, key: &str) -> Option<Vec<String>> {
        self(key)
    }
}

/// The keys that a request can have. One that ends in a slash is followed by a tag's key.
pub const KEYS: &[&str] = &[
    "aws:CurrentTime",
    "aws:EpochTime",
    "aws:PrincipalAccount",
    "aws:PrincipalArn",
    "aws:PrincipalIsAWSService",
    "aws:PrincipalTag/",
    "aws:PrincipalType",
    "aws:Referer",
    "aws:RequestedRegion",
    "aws:RequestTag/",
    "aws:ResourceAccount",
    "aws:ResourceTag/",
    "aws:SecureTransport",
    "aws:SourceIp",
    "aws:TagKeys",
    "aws:TokenIssueTime",
    "aws:UserAgent",
    "aws:userid",
    "aws:username",
    "aws:ViaAWSService",
    "s3:authType",
    "s3:BucketTag/",
    "s3:delimiter",
    "s3:ExistingObjectTag/",
    "s3:if-match",
    "s3:if-none-match",
    "s3:LocationConstraint",
    "s3:max-keys",
    "s3:object-lock-legal-hold",
    "s3:object-lock-mode",
    "s3:object-lock-remaining-retention-days",
    "s3:object-lock-retain-until-date",
    "s3:ObjectCreationOperation",
    "s3:prefix",
    "s3:RequestObjectTag/",
    "s3:RequestObjectTagKeys",
    "s3:ResourceAccount",
    "s3:signatureAge",
    "s3:signatureversion",
    "s3:TlsVersion",
    "s3:VersionId",
    "s3:x-amz-acl",
    "s3:x-amz-content-sha256",
    "s3:x-amz-copy-source",
    "s3:x-amz-grant-full-control",
    "s3:x-amz-grant-read",
    "s3:x-amz-grant-read-acp",
    "s3:x-amz-grant-write",
    "s3:x-amz-grant-write-acp",
    "s3:x-amz-metadata-directive",
    "s3:x-amz-object-ownership",
    "s3:x-amz-server-side-encryption",
    "s3:x-amz-server-side-encryption-aws-kms-key-id",
    "s3:x-amz-server-side-encryption-customer-algorithm",
    "s3:x-amz-storage-class",
    "s3:x-amz-website-redirect-location",
];

/// AWS's keys for things that do not exist here. A policy may name them, and no request has them.
pub(super) const ABSENT_KEYS: &[&str] = &[
    "aws:CalledVia",
    "aws:CalledViaFirst",
    "aws:CalledViaLast",
    "aws:FederatedProvider",
    "aws:MultiFactorAuthAge",
    "aws:MultiFactorAuthPresent",
    "aws:PrincipalOrgID",
    "aws:PrincipalOrgPaths",
    "aws:PrincipalServiceName",
    "aws:PrincipalServiceNamesList",
    "aws:ResourceOrgID",
    "aws:ResourceOrgPaths",
    "aws:SourceAccount",
    "aws:SourceArn",
    "aws:SourceIdentity",
    "aws:SourceOrgID",
    "aws:SourceOrgPaths",
    "aws:SourceOwner",
    "aws:SourceVpc",
    "aws:SourceVpce",
    "aws:VpcSourceIp",
    "s3:AccessGrantsInstanceArn",
    "s3:AccessPointNetworkOrigin",
    "s3:DataAccessPointAccount",
    "s3:DataAccessPointArn",
    "s3:InventoryAccessibleOptionalFields",
];

/// How a request arrived. The address and the TLS state come from the socket, or from a trusted proxy.
#[derive(Clone, Debug)]
pub struct Circumstances {
    pub source: IpAddr,
    pub is_secure: bool,
    /// `1.2` or `1.3`, if this server ended the TLS connection.
    pub tls_version: Option<&'static str>,
    pub time: Timestamp,
    pub user_agent: Option<http::HeaderValue>,
    pub referer: Option<http::HeaderValue>,
}

impl Facts for Circumstances {
    fn get(&self, key: &str) -> Option<Vec<String>> {
        let text = |header: &Option<http::HeaderValue>| {
            Some(String::from_utf8_lossy(header.as_ref()?.as_bytes()).into_owned())
        };
        Some(vec![match key {
            "aws:sourceip" => self.source.to_canonical().to_string(),
            "aws:securetransport" => self.is_secure.to_string(),
            "s3:tlsversion" => self.tls_version?.into(),
            "aws:currenttime" => format!("{:.0}", self.time),
            "aws:epochtime" => self.time.as_second().to_string(),
            "aws:useragent" => text(&self.user_agent)?,
            "aws:referer" => text(&self.referer)?,
            _ => return None,
        }])
    }
}
