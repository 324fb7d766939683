//! The pages, and the menu that leads to them.

mod buckets;
mod chart;
pub mod config;
pub mod identity;
pub mod object;
mod objects;
mod overview;
pub mod policies;
mod queues;
mod requests;
pub mod rewind;
pub mod rules;
pub mod settings;
mod sites;
pub mod storage;

use http::StatusCode;

use super::Result;
use super::kit::{self, Document, Link, Section, Shell};
use super::view::View;
use crate::access::PrincipalKind;
use crate::iam::Code;
use crate::s3::Response;

/// Its page, its label, its icon, and the actions of which a user needs one to be offered it.
const SECTIONS: [(&str, &str, &str, &[&str]); 8] = [
    ("", "Overview", "pulse", &["ServerInfo"]),
    ("buckets", "Buckets", "bucket", &[]),
    ("users", "Identity", "person", &["ListUsers", "ListGroups", "ListRoles", "ListUserPolicies"]),
    ("storage", "Storage", "drive", &["DataUsageInfo", "StorageInfo"]),
    ("sites", "Sites", "globe", &["ReplicationInfo", "SiteReplicationInfo", "GetBucketTarget"]),
    ("queues", "Queues", "send", &["ListEventTargets"]),
    ("requests", "Requests", "list", &["ServerTrace"]),
    ("config", "Config", "sliders", &["ConfigUpdate"]),
];

pub async fn serve(view: &View<'_>, path: &str, token: &str, shell: Shell<'_>) -> Result<Response> {
    let (current, page) = match path {
        "" if !view.may("ServerInfo").await => return Ok(kit::redirect(&Link::to("buckets"))),
        "" => ("", overview::page(view).await),
        "buckets" => (path, buckets::page(view).await),
        "objects" => ("buckets", objects::page(view).await),
        "object" => ("buckets", object::page(view).await),
        "settings" => ("buckets", settings::general(view).await),
        "access" => ("buckets", settings::access(view).await),
        "lifecycle" | "events" | "replication" => ("buckets", rules::page(view, path).await),
        "rewind" => ("buckets", rewind::page(view).await),
        "users" | "groups" | "roles" => ("users", identity::list(view, path).await),
        "user" | "group" | "role" => ("users", identity::one(view, path).await),
        "keys" => ("users", identity::keys(view).await),
        "accounts" => ("users", identity::accounts(view).await),
        "policies" => ("users", policies::all(view).await),
        "policy" => ("users", policies::editor(view).await),
        "simulator" => ("users", policies::simulator(view).await),
        "storage" => (path, storage::page(view).await),
        "sites" => (path, sites::page(view).await),
        "queues" => (path, queues::page(view).await),
        "letters" => ("queues", queues::dead_letters(view).await),
        "requests" => (path, requests::trace(view).await),
        "request" => ("requests", requests::explain(view).await),
        "config" => (path, config::page(view).await),
        _ => return Err(Code::NoSuchEntity.saying("The console has no such page.").into()),
    };
    let mut sections = Vec::new();
    for (page, label, icon, actions) in SECTIONS {
        let mut is_offered = actions.is_empty();
        for action in actions {
            is_offered = is_offered || view.may(action).await;
        }
        sections.extend(is_offered.then(|| Section { to: Link::to(page), label, icon, is_current: page == current }));
    }
    Ok(kit::respond(StatusCode::OK, Document { shell, token, user: kit::visible(user(view)), sections, page }))
}

fn user<'v>(view: &'v View<'_>) -> &'v str {
    let principal = view.deputy.holder.identity.principal();
    let claimed = ["ldapUsername", "preferred_username", "email"].map(|name| principal.claims.get(name)?.as_str());
    match principal.kind {
        PrincipalKind::User => principal.arn().rsplit('/').next().unwrap_or_default(),
        _ => claimed.into_iter().flatten().next().unwrap_or(&principal.name),
    }
}
