//! Every S3 operation, declared once. Routing, authorization, log labels and the manual's page all come from here.

use std::fmt::Write;

use futures_util::future::BoxFuture;
use http::Method;

use super::call::Call;
use super::handlers::{
    acl, attributes, buckets, copy, delete, get, listing, multipart, put, tagging, unset, versioning,
};
use super::request::Request;
use super::{Code, Response, Result, S3Error};
use crate::access::Action;
use crate::engine::{Bucket, BucketName, ObjectKey};

type Answer<'c> = BoxFuture<'c, Result<Response>>;

/// A handler, by what its route names. A bucket is read before its handler runs.
pub(super) enum Handler {
    Service(for<'c> fn(Call<'c>) -> Answer<'c>),
    NewBucket(for<'c> fn(Call<'c>, BucketName) -> Answer<'c>),
    Bucket(for<'c> fn(Call<'c>, Bucket) -> Answer<'c>),
    Object(for<'c> fn(Call<'c>, Bucket, ObjectKey) -> Answer<'c>),
}

pub struct Operation {
    pub name: &'static str,
    pub method: &'static str,
    /// The query parameter that tells this operation from others with its method and path.
    pub selector: Option<&'static str>,
    /// Whether it is told from another by `x-amz-copy-source`.
    pub is_copy: bool,
    parameters: &'static [&'static str],
    action: Action,
    /// Takes the place of `action` when the request names a version.
    version_action: Option<Action>,
    pub(super) checks_region: bool,
    pub(super) handler: Handler,
}

macro_rules! handler {
    (Service $function:path) => {
        Handler::Service(|call| Box::pin($function(call)))
    };
    (NewBucket $function:path) => {
        Handler::NewBucket(|call, name| Box::pin($function(call, name)))
    };
    (Bucket $function:path) => {
        Handler::Bucket(|call, bucket| Box::pin($function(call, bucket)))
    };
    (Object $function:path) => {
        Handler::Object(|call, bucket, key| Box::pin($function(call, bucket, key)))
    };
}

macro_rules! operations {
    ($($name:ident: $method:ident $target:ident $(? $selector:literal)?, $action:ident $(/ $version_action:ident)?,
        $function:path $(, $option:ident $(= $value:expr)?)*;)*) => {
        &[$(Operation {
            name: stringify!($name),
            method: stringify!($method),
            selector: operations!(@first $(Some($selector),)? None),
            is_copy: false,
            parameters: &[],
            action: Action(concat!("s3:", stringify!($action))),
            version_action: operations!(@first $(Some(Action(concat!("s3:", stringify!($version_action)))),)? None),
            checks_region: true,
            handler: handler!($target $function),
        }$(.$option($($value)?))*),*]
    };
    (@first $first:expr $(, $rest:expr)?) => { $first };
}

const LISTING: &[&str] = &["prefix", "delimiter", "encoding-type", "max-keys", "marker"];
const LISTING_V2: &[&str] =
    &["prefix", "delimiter", "encoding-type", "max-keys", "continuation-token", "start-after", "fetch-owner"];
const VERSIONS: &[&str] = &["prefix", "delimiter", "encoding-type", "max-keys", "key-marker", "version-id-marker"];
const UPLOADS: &[&str] = &["prefix", "delimiter", "encoding-type", "max-uploads", "key-marker", "upload-id-marker"];
const DOWNLOAD: &[&str] = &[
    "partNumber",
    "response-cache-control",
    "response-content-disposition",
    "response-content-encoding",
    "response-content-language",
    "response-content-type",
    "response-expires",
];

pub static OPERATIONS: &[Operation] = operations! {
    ListBuckets: GET Service, ListAllMyBuckets, buckets::list, in_any_region,
        taking = &["prefix", "bucket-region", "max-buckets", "continuation-token"];
    CreateBucket: PUT NewBucket, CreateBucket, buckets::create;
    DeleteBucket: DELETE Bucket, DeleteBucket, buckets::delete;
    HeadBucket: HEAD Bucket, ListBucket, buckets::head;
    GetBucketLocation: GET Bucket ? "location", GetBucketLocation, buckets::location, in_any_region;
    GetBucketVersioning: GET Bucket ? "versioning", GetBucketVersioning, versioning::get;
    PutBucketVersioning: PUT Bucket ? "versioning", PutBucketVersioning, versioning::put;
    GetBucketTagging: GET Bucket ? "tagging", GetBucketTagging, tagging::get_for_bucket;
    PutBucketTagging: PUT Bucket ? "tagging", PutBucketTagging, tagging::put_for_bucket;
    DeleteBucketTagging: DELETE Bucket ? "tagging", PutBucketTagging, tagging::delete_for_bucket;
    GetBucketAcl: GET Bucket ? "acl", GetBucketAcl, acl::get_for_bucket;
    PutBucketAcl: PUT Bucket ? "acl", PutBucketAcl, acl::put_for_bucket;

    ListObjects: GET Bucket, ListBucket, listing::objects, taking = LISTING;
    ListObjectsV2: GET Bucket ? "list-type", ListBucket, listing::objects_v2, taking = LISTING_V2;
    ListObjectVersions: GET Bucket ? "versions", ListBucketVersions, listing::versions, taking = VERSIONS;
    ListMultipartUploads: GET Bucket ? "uploads", ListBucketMultipartUploads, listing::uploads, taking = UPLOADS;

    GetObject: GET Object, GetObject / GetObjectVersion, get::object, taking = DOWNLOAD;
    HeadObject: HEAD Object, GetObject / GetObjectVersion, get::object, taking = DOWNLOAD;
    PutObject: PUT Object, PutObject, put::object;
    CopyObject: PUT Object, PutObject, copy::object, copying;
    DeleteObject: DELETE Object, DeleteObject / DeleteObjectVersion, delete::object;
    DeleteObjects: POST Bucket ? "delete", DeleteObject, delete::objects;
    GetObjectAttributes: GET Object ? "attributes", GetObject / GetObjectVersion, attributes::get;
    GetObjectTagging: GET Object ? "tagging", GetObjectTagging / GetObjectVersionTagging, tagging::get_for_object;
    PutObjectTagging: PUT Object ? "tagging", PutObjectTagging / PutObjectVersionTagging, tagging::put_for_object;
    DeleteObjectTagging: DELETE Object ? "tagging", DeleteObjectTagging / DeleteObjectVersionTagging,
        tagging::delete_for_object;
    GetObjectAcl: GET Object ? "acl", GetObjectAcl / GetObjectVersionAcl, acl::get_for_object;
    PutObjectAcl: PUT Object ? "acl", PutObjectAcl / PutObjectVersionAcl, acl::put_for_object;

    CreateMultipartUpload: POST Object ? "uploads", PutObject, multipart::create;
    UploadPart: PUT Object ? "uploadId", PutObject, multipart::put_part, taking = &["partNumber"];
    UploadPartCopy: PUT Object ? "uploadId", PutObject, copy::part, copying, taking = &["partNumber"];
    ListParts: GET Object ? "uploadId", ListMultipartUploadParts, multipart::list_parts,
        taking = &["max-parts", "part-number-marker"];
    CompleteMultipartUpload: POST Object ? "uploadId", PutObject, multipart::complete;
    AbortMultipartUpload: DELETE Object ? "uploadId", AbortMultipartUpload, multipart::abort;

    GetBucketAccelerateConfiguration: GET Bucket ? "accelerate", GetAccelerateConfiguration, unset::accelerate;
    GetBucketCors: GET Bucket ? "cors", GetBucketCORS, unset::cors;
    GetBucketEncryption: GET Bucket ? "encryption", GetEncryptionConfiguration, unset::encryption;
    GetBucketLifecycleConfiguration: GET Bucket ? "lifecycle", GetLifecycleConfiguration, unset::lifecycle;
    GetBucketLogging: GET Bucket ? "logging", GetBucketLogging, unset::logging;
    GetBucketNotificationConfiguration: GET Bucket ? "notification", GetBucketNotification, unset::notification;
    GetBucketOwnershipControls: GET Bucket ? "ownershipControls", GetBucketOwnershipControls, unset::ownership;
    GetBucketPolicy: GET Bucket ? "policy", GetBucketPolicy, unset::policy;
    GetBucketReplication: GET Bucket ? "replication", GetReplicationConfiguration, unset::replication;
    GetBucketRequestPayment: GET Bucket ? "requestPayment", GetBucketRequestPayment, unset::request_payment;
    GetBucketWebsite: GET Bucket ? "website", GetBucketWebsite, unset::website;
    GetObjectLockConfiguration: GET Bucket ? "object-lock", GetBucketObjectLockConfiguration, unset::object_lock;
    GetPublicAccessBlock: GET Bucket ? "publicAccessBlock", GetBucketPublicAccessBlock, unset::public_access_block;
};

impl Operation {
    const fn taking(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }

    const fn copying(self) -> Self {
        Self { is_copy: true, ..self }
    }

    const fn in_any_region(self) -> Self {
        Self { checks_region: false, ..self }
    }

    pub(super) fn action(&self, names_version: bool) -> Action {
        self.version_action.filter(|_| names_version).unwrap_or(self.action)
    }

    /// `/`, `/BUCKET` or `/BUCKET/KEY`.
    pub fn path(&self) -> &'static str {
        match self.handler {
            Handler::Service(_) => "/",
            Handler::NewBucket(_) | Handler::Bucket(_) => "/BUCKET",
            Handler::Object(_) => "/BUCKET/KEY",
        }
    }

    fn takes(&self, parameter: &str) -> bool {
        self.selector == Some(parameter)
            || self.parameters.contains(&parameter)
            || (parameter == "versionId" && self.version_action.is_some())
    }
}

/// Finds the operation. A parameter that may ask for another one is refused, never passed over.
pub(super) fn route(request: &Request) -> Result<&'static Operation> {
    let path = match (&request.bucket, &request.key) {
        (None, _) => "/",
        (Some(_), None) => "/BUCKET",
        (Some(_), Some(_)) => "/BUCKET/KEY",
    };
    let (method, is_copy) = (&request.method, request.header("x-amz-copy-source")?.is_some());
    let fits = |operation: &&Operation| {
        operation.method == method.as_str()
            && operation.path() == path
            && (is_copy || !operation.is_copy)
            && operation.selector.is_none_or(|selector| request.query.has(selector))
    };
    let operation =
        OPERATIONS.iter().filter(fits).max_by_key(|operation| (operation.selector.is_some(), operation.is_copy));
    let is_taken = |name: &str| operation.is_some_and(|operation| operation.takes(name));
    match (operation, request.query.iter().find(|&(name, value)| !is_taken(name) && !is_inert(request, name, value))) {
        (_, Some((name, _))) => Err(S3Error::not_implemented(format_args!("{method} {path}?{name}"))),
        (Some(operation), None) => Ok(operation),
        (None, None) if matches!(*method, Method::POST | Method::OPTIONS) && path != "/BUCKET/KEY" => {
            Err(S3Error::not_implemented(format_args!("{method} {path}")))
        }
        (None, None) => Err(Code::MethodNotAllowed
            .saying("The specified method is not allowed against this resource.")
            .detail("Method", method)),
    }
}

/// Whether a parameter that the operation does not take can be passed over.
fn is_inert(request: &Request, name: &str, value: &str) -> bool {
    let is_amz = name.get(..6).is_some_and(|start| start.eq_ignore_ascii_case("x-amz-"));
    if request.is_presigned
        && (is_amz || matches!(name, "AWSAccessKeyId" | "Signature" | "Expires" | "content-type" | "content-md5"))
    {
        return true;
    }
    // AWS leaves names that start with `x-` to clients, and a read may carry a value that only defeats a cache.
    let selects = || name == "events" || OPERATIONS.iter().any(|operation| operation.selector == Some(name));
    let is_harmless = || !value.is_empty() || OPERATIONS.iter().any(|operation| operation.parameters.contains(&name));
    !is_amz && (name.starts_with("x-") || (request.method.is_safe() && !selects() && is_harmless()))
}

/// The table in the manual's page of supported operations.
pub fn operations_page() -> String {
    let mut page = String::from("| Operation | Route | Action |\n|---|---|---|\n");
    for operation in OPERATIONS {
        let Operation { name, method, selector, action, version_action, .. } = operation;
        let query = selector.map(|selector| format!("?{selector}")).unwrap_or_default();
        let versioned = version_action.map(|action| format!(", or `{}` with a version", action.0)).unwrap_or_default();
        let _ = writeln!(page, "| {name} | `{method} {}{query}` | `{}`{versioned} |", operation.path(), action.0);
    }
    page
}
