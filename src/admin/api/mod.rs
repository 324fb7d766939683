//! The admin API. Each route takes a POST of one JSON object and, but for a backup, answers in JSON. Only
//! principals of the first account can call it, and each needs the route's action on the resource `*`. The deputy's
//! routes differ: anyone can call them, and S3 authorizes what they do.

mod accounts;
mod backups;
pub(super) mod config;
mod entities;
mod events;
mod health;
mod keys;
mod metrics;
mod objects;
mod policies;
mod pools;
mod quotas;
mod replication;
mod requests;
mod simulator;
mod sites;
mod storage;
mod targets;

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Parts;
use super::call::Call;
use super::call::Handler::{self, Async, AtHome, AtPrimary, Download, Read, Write};
use super::deputy::{Deputy, Entrance, Failure, TASKS, Task};
use super::elsewhere::pass_on;
use super::params::Params;
use super::received::Received;
use crate::access::{NoFacts, Resource};
use crate::auth::Identity;
use crate::engine::AccountId;
use crate::iam::records::Kind::{self, Group, Role, User};
use crate::iam::{Code, Directory, Error, Result};
use crate::telemetry::{self, Refusal};

pub const PREFIX: &str = "/_stowd/admin/v1/";

type Answer<'c> = BoxFuture<'c, Result<Value>>;

/// Its path, its action after `admin:`, the kind that it is about, the fields that it takes, and its handler.
struct Route(&'static str, &'static str, Kind, &'static [&'static str], Handler);

/// For a route whose handler does not look at the kind.
const ANY: Kind = User;
const IN_ACCOUNT: &[&str] = &["account"];
const NAMED: &[&str] = &["account", "name"];
const NEW_USER: &[&str] = &["account", "name", "accessKey", "secretKey", "expires"];
const NEW_ROLE: &[&str] = &["account", "name", "trust", "maxSessionSeconds"];
const MEMBER: &[&str] = &["account", "name", "user"];
const HOLDER: &[&str] = &["account", "name", "user", "group", "role"];
const QUESTION: &[&str] =
    &["account", "user", "role", "document", "action", "resource", "prefix", "sourceIp", "secure"];
const KEY: &[&str] = &["account", "accessKey"];

/// Whoever can make a user's key can be that user, so keys take the actions of users. MinIO's own actions for keys
/// are given to ordinary users, for their own keys.
#[rustfmt::skip]
const ROUTES: &[Route] = &[
    Route("account/list", "ListAccounts", ANY, &[], Read(accounts::list)),
    Route("account/add", "CreateAccount", ANY, &["name", "email", "accessKey", "secretKey"], Write(accounts::add)),
    Route("account/remove", "DeleteAccount", ANY, &["name"], AtPrimary(accounts::remove)),

    Route("user/list", "ListUsers", User, IN_ACCOUNT, Read(entities::list)),
    Route("user/show", "GetUser", User, NAMED, Read(entities::show)),
    Route("user/add", "CreateUser", User, NEW_USER, Write(keys::add_user)),
    Route("user/remove", "DeleteUser", User, NAMED, Write(entities::remove)),

    Route("group/list", "ListGroups", Group, IN_ACCOUNT, Read(entities::list)),
    Route("group/show", "GetGroup", Group, NAMED, Read(entities::show)),
    Route("group/add", "AddUserToGroup", Group, NAMED, Write(entities::add)),
    Route("group/remove", "RemoveUserFromGroup", Group, NAMED, Write(entities::remove)),
    Route("group/add-member", "AddUserToGroup", Group, MEMBER, Write(entities::set_membership::<true>)),
    Route("group/remove-member", "RemoveUserFromGroup", Group, MEMBER, Write(entities::set_membership::<false>)),

    Route("role/list", "ListRoles", Role, IN_ACCOUNT, Read(entities::list)),
    Route("role/show", "GetRole", Role, NAMED, Read(entities::show)),
    Route("role/add", "CreateRole", Role, NEW_ROLE, Write(entities::add)),
    Route("role/remove", "DeleteRole", Role, NAMED, Write(entities::remove)),

    Route("policy/list", "ListUserPolicies", ANY, IN_ACCOUNT, Read(policies::list)),
    Route("policy/show", "GetPolicy", ANY, NAMED, Read(policies::show)),
    Route("policy/put", "CreatePolicy", ANY, &["account", "name", "document"], Write(policies::put)),
    Route("policy/remove", "DeletePolicy", ANY, NAMED, Write(policies::remove)),
    Route("policy/attach", "AttachUserOrGroupPolicy", ANY, HOLDER, Write(policies::set_attached::<true>)),
    Route("policy/detach", "AttachUserOrGroupPolicy", ANY, HOLDER, Write(policies::set_attached::<false>)),
    Route("policy/simulate", "SimulatePolicy", ANY, QUESTION, Async(simulator::simulate)),

    Route("key/list", "ListUsers", ANY, &["account", "user"], Read(keys::list)),
    Route("key/add", "CreateUser", ANY, &["account", "user", "accessKey", "secretKey", "expires"], Write(keys::add)),
    Route("key/enable", "EnableUser", ANY, KEY, Write(keys::set_status::<true>)),
    Route("key/disable", "DisableUser", ANY, KEY, Write(keys::set_status::<false>)),
    Route("key/remove", "DeleteUser", ANY, KEY, Write(keys::remove)),

    Route("lifecycle/preview", "PreviewLifecycle", ANY, &["bucket", "rules", "at", "after"], Async(objects::preview)),
    Route("bucket/rewind", "RewindBucket", ANY, &["bucket", "prefix", "to", "apply", "after"], AtHome(objects::rewind)),
    Route("quota/list", "GetBucketQuota", ANY, &["after"], Async(quotas::list)),
    Route("quota/show", "GetBucketQuota", ANY, &["bucket"], Async(quotas::show)),
    Route("quota/set", "SetBucketQuota", ANY, &["bucket", "bytes", "objects"], AtHome(quotas::set)),
    Route("request/explain", "ServerTrace", ANY, &["id"], Async(requests::explain)),
    Route("request/list", "ServerTrace", ANY, &["since", "notable"], Async(requests::list)),
    Route("kms/buckets", "KMSRewrap", ANY, &["after"], Async(objects::buckets)),
    Route("kms/rewrap", "KMSRewrap", ANY, &["bucket", "from", "to", "apply", "after"], Async(objects::rewrap)),

    Route("drive/list", "StorageInfo", ANY, &[], Async(storage::drives)),
    Route("drive/add", "ChangeDrives", ANY, &["pool", "path"], Async(storage::add_drive)),
    Route("drive/replace", "ChangeDrives", ANY, &["pool", "path", "old"], Async(storage::replace_drive)),
    Route("drive/drain", "ChangeDrives", ANY, &["pool", "drive", "apply", "cancel"], Async(storage::drain)),
    Route("pool/drain", "DecommissionPool", ANY, &["pool", "dataFolder", "to", "apply"], Async(pools::drain)),
    Route("pool/stop", "DecommissionPool", ANY, &[], Async(pools::stop)),
    Route("pool/status", "DecommissionPool", ANY, &[], Async(pools::status)),
    Route("gateway/list", "ServerInfo", ANY, &[], Async(storage::gateways)),
    Route("usage/show", "DataUsageInfo", ANY, &[], Async(storage::usage)),

    Route("heal/start", "Heal", ANY, &["restripe"], Async(storage::start::<false>)),
    Route("heal/stop", "Heal", ANY, &[], Async(storage::stop::<false>)),
    Route("heal/status", "Heal", ANY, &[], Async(storage::status::<false>)),
    Route("scrub/start", "Heal", ANY, &["local"], Async(storage::start::<true>)),
    Route("scrub/stop", "Heal", ANY, &[], Async(storage::stop::<true>)),
    Route("scrub/status", "Heal", ANY, &[], Async(storage::status::<true>)),
    Route("scrub/damaged", "Heal", ANY, &["after"], Async(storage::damaged)),

    Route("event/list", "ListEventTargets", ANY, &[], Async(events::list)),
    Route("event/dead", "ListEventTargets", ANY, &["target", "after"], Async(events::dead)),
    Route("event/test", "SendEvents", ANY, &["target"], Async(events::test)),
    Route("event/retry", "SendEvents", ANY, &["target", "after"], Async(events::retry)),
    Route("event/discard", "DiscardEvents", ANY, &["target", "backlog", "after"], Async(events::discard)),
    Route("change/list", "ListChanges", ANY, &["bucket", "since", "waitSeconds"], Async(events::changes)),
];

fn all() -> impl Iterator<Item = &'static Route> {
    [ROUTES, targets::ROUTES, replication::ROUTES, sites::ROUTES, config::ROUTES, health::ROUTES, backups::ROUTES]
        .into_iter()
        .flatten()
}

/// Runs a route here, for a call to another API that has authorized it already.
pub async fn perform(parts: &Parts, call: &Call, path: &str, fields: Value) -> Result<Value> {
    let route = all().find(|route| route.0 == path);
    let &Route(_, _, kind, _, handler) =
        route.ok_or_else(|| Code::ServiceFailure.saying(format_args!("no route {path}")))?;
    call.with(Params::from_json(fields.to_string().as_bytes())?, kind).run(parts, handler).await
}

pub fn routes() -> Router<Arc<Parts>> {
    let router = TASKS.iter().fold(Router::new().route("/_stowd/metrics", get(metrics::serve)), |router, task| {
        let answer = async move |State(parts): State<Arc<Parts>>, received: Received| {
            depute(&parts, &received, task).await.unwrap_or_else(|error| refuse(&received, error))
        };
        router.route(&[PREFIX, task.0].concat(), post(answer))
    });
    all().fold(router, |router, route| {
        let answer = async move |State(parts): State<Arc<Parts>>, received: Received| {
            serve(&parts, &received, route).await.unwrap_or_else(|error| refuse(&received, error))
        };
        router.route(&[PREFIX, route.0].concat(), post(answer))
    })
}

fn refuse(received: &Received, error: Error) -> Response {
    received.refuse(error, "application/json", |code, message| json!({"code": code, "message": message}).to_string())
}

async fn serve(
    parts: &Parts,
    received: &Received,
    &Route(_, action, kind, fields, handler): &Route,
) -> Result<Response> {
    let call = admit(parts, received, received.authenticate(parts, "s3").await?, action, kind).await?;
    call.params.allow_only(|name| fields.contains(&name))?;
    if let Download(download) = handler {
        return download(&call, parts).await;
    } else if let Some(response) = pass_on(parts, received, &call, handler).await? {
        return Ok(response);
    }
    call.run(parts, handler).await.map(respond)
}

async fn depute(parts: &Parts, received: &Received, task: &Task) -> Result<Response> {
    let holder = received.keyholder(parts, "s3").await?;
    holder.identity.principal().note_as_caller();
    let entrance = received.head.extensions.get::<Entrance>().cloned();
    let deputy = Deputy { holder, entrance: entrance.ok_or_else(|| Code::ServiceFailure.saying("no entrance"))? };
    let refuse = |failure: Failure| {
        telemetry::note(|request| request.refusal = Some(Refusal::new(&failure.code, &failure.message, None)));
        (failure.status, Json(failure)).into_response()
    };
    Ok(deputy.run(task, &received.body).await.map_or_else(refuse, respond))
}

fn respond(value: Value) -> Response {
    Json(if value.is_null() { json!({}) } else { value }).into_response()
}

async fn admit(parts: &Parts, received: &Received, identity: Identity, action: &str, kind: Kind) -> Result<Call> {
    let call = Call::new(received, identity, Params::from_json(&received.body)?, kind)?;
    call.authorize(parts, &format!("admin:{action}"), Resource::OfAccount("*", AccountId::FIRST), &NoFacts).await?;
    Ok(call)
}

/// The account that the call is about: the first, unless it names another.
fn account(call: &Call, directory: &Directory) -> Result<AccountId> {
    call.params.get("account").map_or(Ok(AccountId::FIRST), |name| Ok(directory.account(name)?.id))
}

pub fn engine_error(error: crate::engine::Error) -> Error {
    use crate::engine::Error::*;
    use crate::kms::KmsError;
    let code = match error {
        NoSuchBucket => Code::NoSuchEntity,
        Full => Code::StorageFull,
        QuotaExceeded { .. } => Code::LimitExceeded,
        Contended | Unavailable | StoreUnavailable(_) | OutcomeUnknown | Kms(KmsError::Unavailable(_)) => {
            Code::ServiceUnavailable
        }
        Internal(_) => Code::ServiceFailure,
        _ => Code::InvalidInput,
    };
    code.saying(error)
}
