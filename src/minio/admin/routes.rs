//! Every route of MinIO's admin API that works here, declared once with its action.

use futures_util::future::BoxFuture;
use http::{Method, StatusCode};
use serde_json::Value;

use self::Handler::{Async, AtHome, AtPrimary, Read, Trace, Write};
use super::request::Request;
use super::{buckets, groups, import, info, keys, policies, trace, users};
use crate::admin::Parts;
use crate::iam::{Directory, Edit, Result};
use crate::limits::CALL_BYTES;

pub type Answer<'c> = BoxFuture<'c, Result<Value>>;

/// As in the server's own admin API. `Null` is an answer with no body.
#[derive(Clone, Copy)]
pub enum Handler {
    Read(fn(&Request, &Directory) -> Result<Value>),
    Write(fn(&Request, &mut Edit<'_>) -> Result<Value>),
    Async(for<'c> fn(&'c Request, &'c Parts) -> Answer<'c>),
    AtPrimary(for<'c> fn(&'c Request, &'c Parts) -> Answer<'c>),
    AtHome(for<'c> fn(&'c Request, &'c Parts) -> Answer<'c>),
    Trace,
}

pub struct Route {
    method: &'static str,
    path: &'static str,
    /// After `admin:`. The caller needs them all.
    pub actions: &'static [&'static str],
    pub parameters: &'static [&'static str],
    pub handler: Handler,
    /// Whether users can call it about themselves, unless a policy denies the first action.
    pub serves_self: bool,
    /// Whether the body is encrypted.
    pub is_sealed: bool,
    pub seals_answer: bool,
    pub status: StatusCode,
    pub body_bytes: usize,
}

const KEY: &[&str] = &["accessKey"];
const BUCKET: &[&str] = &["bucket"];
const IMPORT: &[&str] = &["dryRun", "root"];
const TARGET: &[&str] = &["bucket", "update", "creds", "sync", "proxy", "bandwidth", "healthcheck", "path"];
const ATTACH: &[&str] = &["AttachUserOrGroupPolicy"];
const SEE_KEYS: &[&str] = &["ListServiceAccounts"];

/// Whoever can make another user's key can be that user, so that takes the action for users as well.
#[rustfmt::skip]
static ROUTES: &[Route] = &[
    route("GET", "info", &["ServerInfo"], &["metrics", "no-cache"], Async(info::show)),
    route("GET", "datausageinfo", &["DataUsageInfo"], &["capacity"], Async(info::usage)),
    route("GET", "trace", &["ServerTrace"], trace::PARAMETERS, Trace),
    route("PUT", "import-iam", &["ImportIAM"], IMPORT, AtPrimary(import::run)).taking(import::ZIP_BYTES),
    route("PUT", "import-iam-v2", &["ImportIAM"], IMPORT, AtPrimary(import::run)).taking(import::ZIP_BYTES),

    route("PUT", "add-user", &["CreateUser"], KEY, Write(users::add)).sealed().for_self(),
    route("DELETE", "remove-user", &["DeleteUser"], KEY, Write(users::remove)),
    route("PUT", "set-user-status", &["EnableUser"], &["accessKey", "status"], Write(users::set_status)),
    route("GET", "user-info", &["GetUser"], KEY, Read(users::show)).for_self(),
    route("GET", "list-users", &["ListUsers"], &[], Read(users::list)).sealing(),

    route("PUT", "update-group-members", &["AddUserToGroup"], &[], Write(groups::update)),
    route("PUT", "set-group-status", &["EnableGroup"], &["group", "status"], Write(groups::set_status)),
    route("GET", "group", &["GetGroup"], &["group"], Read(groups::show)),
    route("GET", "groups", &["ListGroups"], &[], Read(groups::list)),

    route("PUT", "add-canned-policy", &["CreatePolicy"], &["name"], Write(policies::put)),
    route("DELETE", "remove-canned-policy", &["DeletePolicy"], &["name"], Write(policies::remove)),
    route("GET", "info-canned-policy", &["GetPolicy"], &["name", "v"], Read(policies::show)),
    route("GET", "list-canned-policies", &["ListUserPolicies"], &[], Read(policies::list)),
    route("PUT", "set-user-or-group-policy", ATTACH, &["policyName", "userOrGroup", "isGroup"],
        Write(policies::replace)),
    route("POST", "idp/builtin/policy/attach", ATTACH, &[], Write(policies::set_attached::<true>)).sealed().sealing(),
    route("POST", "idp/builtin/policy/detach", ATTACH, &[], Write(policies::set_attached::<false>)).sealed().sealing(),
    route("GET", "idp/builtin/policy-entities", &["ListUserPolicies"], &["user", "group", "policy"],
        Read(policies::entities)).sealing(),

    route("PUT", "add-service-account", &["CreateServiceAccount", "CreateUser"], &[], Write(keys::add))
        .sealed().sealing().for_self(),
    route("POST", "update-service-account", &["UpdateServiceAccount", "CreateUser"], KEY, Write(keys::update))
        .sealed().for_self().no_content(),
    route("DELETE", "delete-service-account", &["RemoveServiceAccount", "DeleteUser"], KEY, Write(keys::remove))
        .for_self().no_content(),
    route("GET", "info-service-account", SEE_KEYS, KEY, Read(keys::show)).sealing().for_self(),
    route("GET", "info-access-key", SEE_KEYS, KEY, Read(keys::show)).sealing().for_self(),
    route("GET", "list-service-accounts", SEE_KEYS, &["user"], Read(keys::list)).sealing().for_self(),
    route("GET", "list-access-keys-bulk", SEE_KEYS, &["listType", "all", "users"], Read(keys::list_by_user))
        .sealing().for_self(),

    route("PUT", "set-bucket-quota", &["SetBucketQuota"], BUCKET, AtHome(buckets::set_quota)),
    route("GET", "get-bucket-quota", &["GetBucketQuota"], BUCKET, Async(buckets::quota)),
    route("PUT", "set-remote-target", &["SetBucketTarget"], TARGET, AtHome(buckets::set_target)).sealed(),
    route("GET", "list-remote-targets", &["GetBucketTarget"], &["bucket", "type"], AtHome(buckets::targets)),
    route("DELETE", "remove-remote-target", &["SetBucketTarget"], &["bucket", "arn"], AtHome(buckets::remove_target))
        .no_content(),
];

pub fn find(method: &Method, path: &str) -> Option<&'static Route> {
    ROUTES.iter().find(|route| route.path == path && route.method == method.as_str())
}

const fn route(
    method: &'static str,
    path: &'static str,
    actions: &'static [&'static str],
    parameters: &'static [&'static str],
    handler: Handler,
) -> Route {
    let (serves_self, is_sealed, seals_answer, status) = (false, false, false, StatusCode::OK);
    Route {
        method,
        path,
        actions,
        parameters,
        handler,
        serves_self,
        is_sealed,
        seals_answer,
        status,
        body_bytes: CALL_BYTES,
    }
}

impl Route {
    const fn for_self(self) -> Self {
        Self { serves_self: true, ..self }
    }

    const fn sealed(self) -> Self {
        Self { is_sealed: true, ..self }
    }

    const fn sealing(self) -> Self {
        Self { seals_answer: true, ..self }
    }

    const fn no_content(self) -> Self {
        Self { status: StatusCode::NO_CONTENT, ..self }
    }

    const fn taking(self, body_bytes: usize) -> Self {
        Self { body_bytes, ..self }
    }
}
