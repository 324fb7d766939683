//! Copies the buckets and identities of another server into a stowd, as a client of both.
//!
//! It keeps no state: each pass walks both sides' listings together, and so finds what is still to do. The source gets
//! only GET and HEAD.

mod description;
mod history;
mod identities;
mod lane;
mod passes;
mod report;
mod settings;
mod transfer;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::Method;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;

use self::lane::Lane;
pub use self::passes::{Plan, Verified};
pub use self::report::{Progress, Remark, Report};
use crate::client::{Client, Request};
use crate::engine::BucketName;

#[derive(Clone, Copy)]
pub struct Options {
    /// How many keys are worked on at once.
    pub parallel: usize,
    /// Whether to delete what an earlier import brought and the source no longer has.
    pub prunes: bool,
    pub compares_bytes: bool,
    /// Whether the verification passes without what the source has written since the run began.
    pub excuses_newer: bool,
}

pub struct Import {
    source: Arc<Client>,
    target: Arc<Client>,
    options: Options,
    pub buckets: Vec<String>,
    /// By the source's clock, in whole seconds.
    began: Timestamp,
    idle: Mutex<Vec<Lane>>,
    pub report: Report,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AllBuckets {
    buckets: Buckets,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Buckets {
    #[serde(default, rename = "Bucket")]
    all: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "Name")]
    name: String,
}

impl Import {
    /// With no bucket named, it takes all.
    pub async fn open(source: Arc<Client>, target: Arc<Client>, named: &[String], options: Options) -> Result<Self> {
        let mut lane = Lane::new(&source, &target);
        let ready = lane.target.fetch(Request::new(Method::GET, "/_stowd/health/ready")).await;
        ready.with_context(|| format!("the target {} is not a stowd that is ready", target.endpoint()))?;
        let allowed = lane.target.fetch(Request::new(Method::GET, "/").query("max-buckets", "1")).await;
        allowed.with_context(|| format!("cannot use the target {}", target.endpoint()))?;
        let found = find_buckets(&mut lane, named).await;
        let (names, began) = found.with_context(|| format!("cannot read the source {}", source.endpoint()))?;
        let (report, mut buckets) = (Report::default(), Vec::new());
        for name in names {
            match BucketName::new(&name) {
                Ok(_) => buckets.push(name),
                Err(error) => report.fail(format_args!("the bucket {name}"), error),
            }
        }
        Ok(Self { source, target, options, buckets, began, idle: Mutex::new(vec![lane]), report })
    }

    /// Lends a pair of connections.
    async fn in_lane<T>(&self, work: impl AsyncFnOnce(&mut Lane) -> T) -> T {
        let idle = self.idle.lock().pop();
        let mut lane = idle.unwrap_or_else(|| Lane::new(&self.source, &self.target));
        let result = work(&mut lane).await;
        self.idle.lock().push(lane);
        result
    }
}

/// With the source's time.
async fn find_buckets(lane: &mut Lane, named: &[String]) -> Result<(Vec<String>, Timestamp)> {
    let (mut names, mut dates) = (named.to_vec(), Vec::new());
    for name in named {
        ensure!(!name.contains('/'), "{name} is not the name of a bucket");
        let head = lane.source.fetch(Request::new(Method::HEAD, &format!("/{name}"))).await;
        dates.push(head.with_context(|| format!("the bucket {name}"))?.0);
    }
    let mut next = named.is_empty().then(|| Request::new(Method::GET, "/"));
    while let Some(request) = next {
        let (headers, xml) = lane.source.fetch(request).await?;
        let page: AllBuckets = quick_xml::de::from_reader(&*xml).context("its answer is not S3's")?;
        names.extend(page.buckets.all.into_iter().map(|bucket| bucket.name));
        let token = page.continuation_token.filter(|token| !token.is_empty());
        next = token.map(|token| Request::new(Method::GET, "/").query("continuation-token", &token));
        dates.push(headers);
    }
    let date = dates.first().and_then(|headers| jiff::fmt::rfc2822::parse(lane::text(headers, "date")?).ok());
    Ok((names, date.map_or(Timestamp::MAX, |date| date.timestamp())))
}
