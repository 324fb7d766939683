//! Errors with MinIO's codes, and what to use in place of the routes that do not exist here.

use http::StatusCode;
use serde_json::json;

use super::respond;
use crate::admin::Received;
use crate::iam::{Code, Error};
use crate::s3::{Response, ResponseBody};
use crate::telemetry::{self, Refusal};

/// By a part of the route. The first that fits counts.
const INSTEAD: &[(&[&str], &str)] = &[
    (&["idp", "ldap", "openid"], "the openid and ldap blocks of the config file, which also map logins to policies"),
    (&["config"], "the config file and `stowd admin config reload`"),
    (&["site-replication"], "the site block of the config file and `stowd admin site`"),
    (&["replication"], "`stowd admin replication`"),
    (&["tier"], "pools and storage classes in the config file"),
    (&["heal", "scanner"], "`stowd admin heal` and `stowd admin scrub`"),
    (&["pools", "rebalance"], "`stowd admin drives` and `stowd admin pool`"),
    (&["kms"], "the kms block of the config file and `stowd admin kms`"),
    (&["speedtest"], "`stowd admin speedtest` or `stowd bench`"),
    (&["service", "update"], "your service manager to restart, stop or upgrade the server"),
    (
        &["temporary-account", "revoke-tokens"],
        "`mc admin user disable` or a Deny on aws:TokenIssueTime, since sessions are not stored",
    ),
    (&["export-iam"], "`mc admin user list`, `group list` and `policy list`"),
    (&["bucket-metadata"], "`stowd import`, or S3's calls for each setting"),
    (&["job"], "`mc mirror`, `mc replicate` or lifecycle rules"),
    (&["storageinfo", "accountinfo"], "`mc admin info` or `stowd admin usage`"),
    (&["log"], "the server's standard error, or `mc admin trace`"),
    (
        &["metrics", "top", "bandwidth", "health", "obd", "profil", "inspect"],
        "`stowd admin status` or the Prometheus metrics",
    ),
];

pub fn unsupported(path: &str) -> Error {
    let instead = INSTEAD.iter().find(|(parts, _)| parts.iter().any(|part| path.contains(part)));
    let instead = instead.map_or("`stowd admin`", |(_, instead)| instead);
    Code::NotImplemented.saying(format_args!("MinIO's admin call {path} is not supported; use {instead}."))
}

/// A newer client then falls back to version 3.
pub fn wrong_version(received: &Received) -> Response {
    let message = "This version of the admin API is not supported; use /minio/admin/v3.";
    refuse(received, StatusCode::UPGRADE_REQUIRED, "XMinioAdminVersionMismatch", message)
}

pub fn render(received: &Received, path: &str, error: Error) -> Response {
    let (own, is_about) = (format!("{:?}", error.code), |what| error.message.starts_with(&format!("The {what} ")));
    let (status, code) = match error.code {
        Code::NoSuchEntity => (
            StatusCode::NOT_FOUND,
            match () {
                () if is_about("user") => "XMinioAdminNoSuchUser",
                () if is_about("group") => "XMinioAdminNoSuchGroup",
                () if is_about("policy") => "XMinioAdminNoSuchPolicy",
                () if is_about("access key") && path == "info-access-key" => "XMinioAdminNoSuchAccessKey",
                () if is_about("access key") => "XMinioInvalidIAMCredentials",
                () if error.message.contains("remote target") => "XMinioAdminRemoteTargetNotFoundError",
                () => "NoSuchBucket",
            },
        ),
        Code::EntityAlreadyExists if path.starts_with("idp/") => {
            (StatusCode::BAD_REQUEST, "XMinioAdminPolicyChangeAlreadyApplied")
        }
        Code::DeleteConflict if path == "update-group-members" => (StatusCode::BAD_REQUEST, "XMinioAdminGroupNotEmpty"),
        Code::DeleteConflict if path == "remove-canned-policy" => (StatusCode::BAD_REQUEST, "XMinioIAMPolicyInUse"),
        Code::MalformedPolicyDocument => (StatusCode::BAD_REQUEST, "XMinioMalformedIAMPolicy"),
        Code::ValidationError if is_about("body") => (StatusCode::BAD_REQUEST, "XMinioAdminConfigBadJSON"),
        Code::ValidationError | Code::InvalidInput => (StatusCode::BAD_REQUEST, "XMinioAdminInvalidArgument"),
        Code::InvalidClientTokenId => (StatusCode::FORBIDDEN, "InvalidAccessKeyId"),
        Code::MissingAuthenticationToken => (StatusCode::FORBIDDEN, "AccessDenied"),
        Code::ServiceFailure => {
            tracing::error!(request_id = %received.id, cause = error.message, "a call failed");
            return refuse(received, error.code.status(), "InternalError", "The server failed. Its log has the cause.");
        }
        code => (code.status(), own.as_str()),
    };
    refuse(received, status, code, &error.message)
}

fn refuse(received: &Received, status: StatusCode, code: &str, message: &str) -> Response {
    telemetry::note(|request| request.refusal = Some(Refusal::new(code, message, None)));
    let (resource, id) = (received.head.uri.path(), received.id.to_string());
    let error = json!({"Code": code, "Message": message, "Resource": resource, "RequestId": id, "HostId": ""});
    respond(status, ResponseBody::Whole(error.to_string().into()))
}
