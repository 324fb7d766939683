//! Decides which site of a group answers a request. Nobody has been authenticated yet: that site does it.

use http::Method;

use super::passage::Passage;
use crate::engine::{Bucket, BucketName, Error, ObjectKey, VersionId};
use crate::replication::wire::PEER_HEADER;
use crate::s3::operations::{self, Handler, Operation};
use crate::s3::request::Request;
use crate::s3::{Code, Result, Service, upload_ids};
use crate::sites::{Errand, Group, Role, servers};

pub enum Route {
    Here,
    /// Here, because this site serves the bucket.
    Serving,
    /// Here, where the name has no bucket.
    Unknown,
    /// Here, and then the other sites are told of the bucket's new settings.
    Deciding(BucketName),
    /// What is asked for has not arrived here, so these are asked first.
    Missing(Bucket, ObjectKey, Vec<String>),
    /// The same for a change to the version's tags, ACL or locks.
    Amending(Vec<String>),
    /// A read that these can answer better. If none does, this site serves what it has.
    Rather(Vec<String>),
    /// A write that another site takes, though this one serves the bucket.
    Through(Passage),
    /// The first of these that answers. If it has changed the bucket, this site learns that before it replies.
    There {
        role: Role,
        sites: Vec<String>,
        changes: Option<BucketName>,
    },
    /// The bucket is held at this site, and the client is told so.
    Moved(Bucket, String),
}

pub async fn route(service: &Service, group: &Group, request: &Request) -> Result<Route> {
    if let Some(visit) = &request.visit
        && let Some(why) = group.spend_voucher(visit).await?
    {
        return Err(Code::AccessDenied.saying(why));
    }
    let (Some(Ok(name)), Errand::Serve) = (request.bucket.as_deref().map(BucketName::new), request.errand()) else {
        return Ok(Route::Here);
    };
    // What cannot be routed is refused here as it would be anywhere. A preflight needs only the bucket's settings.
    let operation = match operations::route(request) {
        _ if request.is_website => None,
        Ok(operation) => Some(operation),
        Err(_) => return Ok(Route::Here),
    };
    if operation.is_some_and(|it| matches!(it.name, "CreateBucket" | "DeleteBucket")) {
        group.refresh().await?;
        let primary = group.primary();
        let is_own = primary == group.name() || (request.method == Method::DELETE && group.clashes_on(&name));
        let there = Route::There { role: Role::Primary, sites: vec![primary], changes: Some(name) };
        return Ok(if is_own { Route::Here } else { there });
    }
    let Some(bucket) = group.find(&name).await? else { return Ok(Route::Unknown) };
    let Some(home) = &bucket.home else { return Ok(Route::Here) };
    if operation.is_some_and(|operation| is_replication(operation, request)) {
        // The sender of replicas may know sooner that this site is a holder, and should try again.
        let code = if request.query.has("versioning") { Code::InvalidRequest } else { Code::ServiceUnavailable };
        let message =
            || format!("The bucket {name} is at the site {}, and {} does not hold it.", home.site, group.name());
        return if home.has(group.name()) { Ok(Route::Here) } else { Err(code.saying(message())) };
    }

    let is_served = servers(&bucket).any(|site| site == group.name());
    let there = |role, site: &str, changes| Route::There { role, sites: vec![site.into()], changes };
    let key = || request.key.clone().and_then(|key| ObjectKey::new(key).ok());
    let through = |role, site: &str| match key().filter(|_| is_served) {
        Some(key) => Route::Through(Passage { role, site: site.into(), bucket: bucket.clone(), key }),
        None => there(role, site, None),
    };
    let need = operation.map_or(Need::Listing, |operation| need(operation, request));
    let has_copy = match (&need, request.version_id()) {
        (Need::Version, Ok(id)) if !is_served => has_copy(service, group, &bucket, key().as_ref(), id).await,
        _ => false,
    };
    Ok(match need {
        Need::Row => Route::Here,
        Need::Upload(Some(site)) if site == group.name() => match request.method {
            _ if is_served => Route::Serving,
            Method::GET | Method::DELETE => Route::Here,
            _ => {
                let message = format!("The site {site} has stopped serving the bucket. Start the upload again.");
                return Err(Code::NoSuchUpload.saying(message));
            }
        },
        _ if has_copy && !(group.redirects() && servers(&bucket).any(|site| group.is_up(site))) => {
            Route::Rather(group.by_preference(servers(&bucket).filter(|site| group.is_up(site))))
        }
        _ if !is_served && group.redirects() && request.visit.is_none() && !request.is_website => {
            let nearest = group.other_servers(&bucket).into_iter().next().unwrap_or_default();
            Route::Moved(bucket.clone(), nearest)
        }
        Need::Upload(Some(site)) if group.endpoint_of(site).is_ok() => match request.method {
            Method::POST => through(Role::Holder, site),
            _ => there(Role::Holder, site, None),
        },
        Need::Settings if home.site == group.name() => Route::Deciding(name),
        Need::Settings => there(Role::Home, &home.site, Some(name)),
        Need::Exclusion | Need::Upload(_) if home.site == group.name() => Route::Serving,
        Need::Exclusion => through(Role::Home, &home.site),
        // An upload whose id names no site was started before there was a group.
        Need::Upload(_) => there(Role::Holder, &home.site, None),
        Need::Version | Need::Amendment if is_served && !home.holders.is_empty() => {
            let (Some(key), Ok(id)) = (key(), request.version_id()) else { return Ok(Route::Here) };
            let sites = sources_if_missing(service, group, &bucket, &key, id).await?;
            match (need, sites.is_empty()) {
                (Need::Version, true) => Route::Here,
                (Need::Version, false) => Route::Missing(bucket.clone(), key, sites),
                (_, true) => Route::Serving,
                (_, false) => Route::Amending(sites),
            }
        }
        Need::Listing if is_served && !home.is_filled(group.name()) => Route::Rather(
            group.by_preference(servers(&bucket).filter(|site| home.is_filled(site) && group.is_up(site))),
        ),
        _ if is_served => Route::Serving,
        need => {
            let mut sites = group.other_servers(&bucket);
            sites.sort_by_key(|site| !(need == Need::MaybeExclusion && *site == home.site && group.is_up(site)));
            Route::There { role: Role::Holder, sites, changes: None }
        }
    })
}

#[derive(PartialEq, Eq)]
enum Need<'r> {
    /// It reads the bucket's settings, which every site has.
    Row,
    Settings,
    /// A write with a condition.
    Exclusion,
    /// A condition may follow, in the body or on completion, so the home is the better holder.
    MaybeExclusion,
    /// The site that the upload's id names.
    Upload(Option<&'r str>),
    /// It reads one version.
    Version,
    /// It changes one version.
    Amendment,
    /// What is not here would be taken not to exist, as by a website too.
    Listing,
    Objects,
}

fn need<'r>(operation: &Operation, request: &'r Request) -> Need<'r> {
    let is_conditional = || ["if-match", "if-none-match"].iter().any(|name| !matches!(request.header(name), Ok(None)));
    match (&operation.handler, request.method.is_safe()) {
        (Handler::Bucket(_), true) if operation.name.starts_with("Get") => Need::Row,
        (Handler::Bucket(_), false) => Need::Settings,
        _ if operation.selector == Some("uploadId") => Need::Upload(upload_ids::site(request.query_text("uploadId"))),
        (Handler::Version(_), true) => Need::Version,
        (_, false) if is_conditional() => Need::Exclusion,
        (Handler::Version(_), false) => Need::Amendment,
        _ if operation.name.starts_with("ListObject") => Need::Listing,
        _ if matches!(operation.name, "CreateMultipartUpload" | "DeleteObjects") => Need::MaybeExclusion,
        _ => Need::Objects,
    }
}

/// These are meant for the very site that they are sent to.
fn is_replication(operation: &Operation, request: &Request) -> bool {
    operation.selector == Some("stowd-replica")
        || (operation.name == "GetBucketVersioning" && request.headers.contains_key(PEER_HEADER))
}

/// Whether this site is a holder that has the object. One that holds a part cannot tell that another does not exist.
pub async fn has_copy(
    service: &Service,
    group: &Group,
    bucket: &Bucket,
    key: Option<&ObjectKey>,
    id: Option<VersionId>,
) -> bool {
    match key.filter(|_| bucket.home.iter().any(|home| home.has(group.name()))) {
        Some(key) => service.engine.look_at_object(bucket, key, id).await.is_ok(),
        None => false,
    }
}

/// The holders that are up, nearest first, if this site knows nothing of the key or the version. A delete marker is
/// something, and so is having deleted it.
pub async fn sources_if_missing(
    service: &Service,
    group: &Group,
    bucket: &Bucket,
    key: &ObjectKey,
    id: Option<VersionId>,
) -> Result<Vec<String>> {
    let sites = group.by_preference(servers(bucket).filter(|site| group.is_up(site)));
    if sites.is_empty() {
        return Ok(sites);
    }
    let is_missing = match (service.engine.look_at_object(bucket, key, id).await, id) {
        (Err(Error::NoSuchVersion | Error::NoSuchKey { marker: None }), Some(id)) => {
            !service.engine.was_destroyed(bucket, key, id).await?
        }
        (found, _) => matches!(found, Err(Error::NoSuchKey { marker: None })),
    };
    Ok(if is_missing { sites } else { Vec::new() })
}
