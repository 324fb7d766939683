//! Every S3 operation, declared once. Routing, authorization, log labels and the manual's page all come from here.

use std::fmt::Write;

use futures_util::future::BoxFuture;

use super::call::Call;
use super::handlers::*;
use super::request::Request;
use super::{Code, Response, Result, S3Error};

use crate::engine::records::Event;
use crate::engine::{Bucket, BucketName, Object, ObjectKey};

type Answer<'c> = BoxFuture<'c, Result<Response>>;

/// A handler, by the resource that its action is authorized on before it runs.
pub(super) enum Handler {
    Service(for<'c> fn(Call<'c>) -> Answer<'c>),
    NewBucket(for<'c> fn(Call<'c>, BucketName) -> Answer<'c>),
    Bucket(for<'c> fn(Call<'c>, Bucket) -> Answer<'c>),
    /// Authorizes each key that the body names by itself.
    Keys(for<'c> fn(Call<'c>, Bucket) -> Answer<'c>),
    /// A key, whatever it holds.
    Object(for<'c> fn(Call<'c>, Bucket, ObjectKey) -> Answer<'c>),
    /// A version that exists.
    Version(for<'c> fn(Call<'c>, Bucket, ObjectKey, Object) -> Answer<'c>),
    /// The credentials and the key are in the body.
    Form,
}

pub struct Operation {
    pub name: &'static str,
    pub method: &'static str,
    /// The query parameter that tells this operation from others with its method and path.
    pub selector: Option<&'static str>,
    /// Whether it is told from another by `x-amz-copy-source`.
    pub is_copy: bool,
    parameters: &'static [&'static str],
    action: &'static str,
    /// Takes the place of `action` when the request names a version.
    version_action: Option<&'static str>,
    /// The root of a body that is read before authorization, because condition keys come from it.
    pub(super) document: Option<&'static str>,
    pub(super) reads_bytes: bool,
    pub(super) read_event: Option<Event>,
    pub(super) checks_region: bool,
    pub(super) handler: Handler,
}

macro_rules! handler {
    (Form $function:path) => {
        Handler::Form
    };
    (Keys $function:path) => {
        Handler::Keys(|call, bucket| Box::pin($function(call, bucket)))
    };
    (Version $function:path) => {
        Handler::Version(|call, bucket, key, object| Box::pin($function(call, bucket, key, object)))
    };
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
            action: concat!("s3:", stringify!($action)),
            version_action: operations!(@first $(Some(concat!("s3:", stringify!($version_action))),)? None),
            document: None,
            reads_bytes: false,
            read_event: None,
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
const LISTEN: &[&str] = &["prefix", "suffix", "ping"];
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
    CreateBucket: PUT NewBucket, CreateBucket, buckets::create, reading = "CreateBucketConfiguration";
    DeleteBucket: DELETE Bucket, DeleteBucket, buckets::delete;
    HeadBucket: HEAD Bucket, ListBucket, buckets::head;
    GetBucketLocation: GET Bucket ? "location", GetBucketLocation, buckets::location, in_any_region;
    GetBucketVersioning: GET Bucket ? "versioning", GetBucketVersioning, versioning::get;
    PutBucketVersioning: PUT Bucket ? "versioning", PutBucketVersioning, versioning::put;
    GetBucketTagging: GET Bucket ? "tagging", GetBucketTagging, tagging::get_for_bucket;
    PutBucketTagging: PUT Bucket ? "tagging", PutBucketTagging, tagging::put_for_bucket, reading = "Tagging";
    DeleteBucketTagging: DELETE Bucket ? "tagging", PutBucketTagging, remove::tags;
    GetBucketAcl: GET Bucket ? "acl", GetBucketAcl, acl::get_for_bucket;
    PutBucketAcl: PUT Bucket ? "acl", PutBucketAcl, acl::put_for_bucket;

    ListObjects: GET Bucket, ListBucket, listing::objects, taking = LISTING;
    ListObjectsV2: GET Bucket ? "list-type", ListBucket, listing::objects_v2, taking = LISTING_V2;
    ListObjectVersions: GET Bucket ? "versions", ListBucketVersions, listing::versions, taking = VERSIONS;
    ListMultipartUploads: GET Bucket ? "uploads", ListBucketMultipartUploads, listing::uploads, taking = UPLOADS;

    GetObject: GET Version, GetObject / GetObjectVersion, get::object, with_bytes, taking = DOWNLOAD,
        raising = Event::Got;
    HeadObject: HEAD Version, GetObject / GetObjectVersion, get::object, taking = DOWNLOAD, raising = Event::Headed;
    PutObject: PUT Object, PutObject, put::object;
    PostObject: POST Form, PutObject, post::object;
    CopyObject: PUT Object, PutObject, copy::object, copying;
    DeleteObject: DELETE Object, DeleteObject / DeleteObjectVersion, delete::object;
    DeleteObjects: POST Keys ? "delete", DeleteObject, delete::objects;
    GetObjectAttributes: GET Version ? "attributes", GetObject / GetObjectVersion, attributes::get, with_bytes,
        raising = Event::AttributesGot;
    GetObjectTagging: GET Version ? "tagging", GetObjectTagging / GetObjectVersionTagging, tagging::get_for_object;
    PutObjectTagging: PUT Version ? "tagging", PutObjectTagging / PutObjectVersionTagging, tagging::put_for_object,
        reading = "Tagging";
    DeleteObjectTagging: DELETE Version ? "tagging", DeleteObjectTagging / DeleteObjectVersionTagging,
        tagging::delete_for_object;
    GetObjectAcl: GET Version ? "acl", GetObjectAcl / GetObjectVersionAcl, acl::get_for_object;
    PutObjectAcl: PUT Version ? "acl", PutObjectAcl / PutObjectVersionAcl, acl::put_for_object;
    RestoreObject: POST Version ? "restore", RestoreObject, classes::restore;

    CreateMultipartUpload: POST Object ? "uploads", PutObject, multipart::create;
    UploadPart: PUT Object ? "uploadId", PutObject, multipart::put_part, taking = &["partNumber"];
    UploadPartCopy: PUT Object ? "uploadId", PutObject, copy::part, copying, taking = &["partNumber"];
    ListParts: GET Object ? "uploadId", ListMultipartUploadParts, multipart::list_parts,
        taking = &["max-parts", "part-number-marker"];
    CompleteMultipartUpload: POST Object ? "uploadId", PutObject, multipart::complete;
    AbortMultipartUpload: DELETE Object ? "uploadId", AbortMultipartUpload, multipart::abort;

    GetBucketPolicy: GET Bucket ? "policy", GetBucketPolicy, policy::get;
    PutBucketPolicy: PUT Bucket ? "policy", PutBucketPolicy, policy::put;
    DeleteBucketPolicy: DELETE Bucket ? "policy", DeleteBucketPolicy, remove::policy;
    GetPublicAccessBlock: GET Bucket ? "publicAccessBlock", GetBucketPublicAccessBlock, policy::get_block;
    PutPublicAccessBlock: PUT Bucket ? "publicAccessBlock", PutBucketPublicAccessBlock, policy::put_block;
    DeletePublicAccessBlock: DELETE Bucket ? "publicAccessBlock", PutBucketPublicAccessBlock,
        remove::public_access_block;
    GetBucketOwnershipControls: GET Bucket ? "ownershipControls", GetBucketOwnershipControls, policy::get_ownership;
    PutBucketOwnershipControls: PUT Bucket ? "ownershipControls", PutBucketOwnershipControls, policy::put_ownership;
    DeleteBucketOwnershipControls: DELETE Bucket ? "ownershipControls", PutBucketOwnershipControls, remove::ownership;
    GetBucketEncryption: GET Bucket ? "encryption", GetEncryptionConfiguration, encryption::get;
    PutBucketEncryption: PUT Bucket ? "encryption", PutEncryptionConfiguration, encryption::put;
    DeleteBucketEncryption: DELETE Bucket ? "encryption", PutEncryptionConfiguration, remove::encryption;
    GetBucketLifecycleConfiguration: GET Bucket ? "lifecycle", GetLifecycleConfiguration, lifecycle::get;
    PutBucketLifecycleConfiguration: PUT Bucket ? "lifecycle", PutLifecycleConfiguration, lifecycle::put;
    DeleteBucketLifecycle: DELETE Bucket ? "lifecycle", PutLifecycleConfiguration, remove::lifecycle;
    GetBucketCors: GET Bucket ? "cors", GetBucketCORS, cors::get;
    PutBucketCors: PUT Bucket ? "cors", PutBucketCORS, cors::put;
    DeleteBucketCors: DELETE Bucket ? "cors", PutBucketCORS, remove::cors;
    GetBucketWebsite: GET Bucket ? "website", GetBucketWebsite, website::config::get;
    PutBucketWebsite: PUT Bucket ? "website", PutBucketWebsite, website::config::put;
    DeleteBucketWebsite: DELETE Bucket ? "website", DeleteBucketWebsite, remove::website;
    GetBucketPolicyStatus: GET Bucket ? "policyStatus", GetBucketPolicyStatus, policy::status;

    GetObjectLockConfiguration: GET Bucket ? "object-lock", GetBucketObjectLockConfiguration, lock::get_config;
    PutObjectLockConfiguration: PUT Bucket ? "object-lock", PutBucketObjectLockConfiguration, lock::put_config;
    GetObjectRetention: GET Version ? "retention", GetObjectRetention, lock::get_retention,
        raising = Event::RetentionGot;
    PutObjectRetention: PUT Version ? "retention", PutObjectRetention, lock::put_retention, reading = "Retention";
    GetObjectLegalHold: GET Version ? "legal-hold", GetObjectLegalHold, lock::get_hold, raising = Event::LegalHoldGot;
    PutObjectLegalHold: PUT Version ? "legal-hold", PutObjectLegalHold, lock::put_hold, reading = "LegalHold";

    GetBucketNotificationConfiguration: GET Bucket ? "notification", GetBucketNotification, notification::get;
    PutBucketNotificationConfiguration: PUT Bucket ? "notification", PutBucketNotification, notification::put;
    ListenBucketNotification: GET Bucket ? "events", ListenBucketNotification, notification::listen, taking = LISTEN;
    ListenNotification: GET Service ? "events", ListenNotification, notification::listen_to_all, in_any_region,
        taking = LISTEN;

    GetBucketReplication: GET Bucket ? "replication", GetReplicationConfiguration, replication::get;
    PutBucketReplication: PUT Bucket ? "replication", PutReplicationConfiguration, replication::put;
    DeleteBucketReplication: DELETE Bucket ? "replication", PutReplicationConfiguration, replication::delete;
    GetBucketReplicationMetrics: GET Bucket ? "replication-metrics", GetReplicationConfiguration, replication::metrics;
    LookAtReplicas: GET Bucket ? "stowd-replica", GetBucketVersioning, replica::look;
    OfferReplicas: POST Bucket ? "stowd-replica", GetBucketVersioning, replica::offer;
    PutReplicaPiece: PUT Bucket ? "stowd-replica", GetBucketVersioning, replica::piece;

    GetBucketAccelerateConfiguration: GET Bucket ? "accelerate", GetAccelerateConfiguration, unset::accelerate;
    GetBucketLogging: GET Bucket ? "logging", GetBucketLogging, unset::logging;
    GetBucketRequestPayment: GET Bucket ? "requestPayment", GetBucketRequestPayment, unset::request_payment;
};

impl Operation {
    const fn taking(self, parameters: &'static [&'static str]) -> Self {
        Self { parameters, ..self }
    }

    const fn reading(self, root: &'static str) -> Self {
        Self { document: Some(root), ..self }
    }

    const fn with_bytes(self) -> Self {
        Self { reads_bytes: true, ..self }
    }

    const fn raising(self, event: Event) -> Self {
        Self { read_event: Some(event), ..self }
    }

    const fn copying(self) -> Self {
        Self { is_copy: true, ..self }
    }

    const fn in_any_region(self) -> Self {
        Self { checks_region: false, ..self }
    }

    pub(super) fn action(&self, names_version: bool) -> &'static str {
        self.version_action.filter(|_| names_version).unwrap_or(self.action)
    }

    /// `/`, `/BUCKET` or `/BUCKET/KEY`.
    pub fn path(&self) -> &'static str {
        match self.handler {
            Handler::Service(_) => "/",
            Handler::NewBucket(_) | Handler::Bucket(_) | Handler::Keys(_) | Handler::Form => "/BUCKET",
            Handler::Object(_) | Handler::Version(_) => "/BUCKET/KEY",
        }
    }

    fn takes(&self, parameter: &str) -> bool {
        self.selector == Some(parameter)
            || self.parameters.contains(&parameter)
            || (parameter == "versionId"
                && (self.version_action.is_some() || matches!(self.handler, Handler::Version(_))))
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
    let is_taken = |name: &str| {
        operation.is_some_and(|it| it.takes(name) || (name == "versionId" && adoption::is_taken(request, it)))
    };
    match (operation, request.query.iter().find(|&(name, value)| !is_taken(name) && !is_inert(request, name, value))) {
        (_, Some(_)) if request.query.iter().any(|(name, _)| name.starts_with("replication-reset")) => {
            Err(Code::NotImplemented.saying("A resync is not supported; use `stowd admin replication verify`."))
        }
        (_, Some((name, _))) => Err(S3Error::not_implemented(format_args!("{method} {path}?{name}"))),
        (Some(operation), None) => Ok(operation),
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
    let selects = || OPERATIONS.iter().any(|operation| operation.selector == Some(name));
    let is_harmless = || !value.is_empty() || OPERATIONS.iter().any(|operation| operation.parameters.contains(&name));
    !is_amz && (name.starts_with("x-") || (request.method.is_safe() && !selects() && is_harmless()))
}

/// The table in the manual's page of supported operations.
pub fn operations_page() -> String {
    let mut page = String::from("| Operation | Route | Action |\n|---|---|---|\n");
    for operation in OPERATIONS {
        let Operation { name, method, selector, action, version_action, .. } = operation;
        let query = selector.map(|selector| format!("?{selector}")).unwrap_or_default();
        let versioned = version_action.map(|action| format!(", or `{}` with a version", action)).unwrap_or_default();
        let _ = writeln!(page, "| {name} | `{method} {}{query}` | `{}`{versioned} |", operation.path(), action);
    }
    page
}
