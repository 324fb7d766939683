//! Acts for a user by signing requests with their key and sending them through the server's own front.
//!
//! So whatever binds an S3 client binds the console and the API's routes for buckets and objects too: policies, locks,
//! quotas, rate limits and the audit log. Those routes have no action of their own.

mod buckets;
mod emptying;
mod failure;
mod listing;
mod objects;
mod settings;
mod share;
mod uploads;

use std::sync::Arc;

use async_trait::async_trait;
use aws_credential_types::Credentials;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use http_body_util::{BodyExt, Either, Full};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::failure::Failure;
pub use self::settings::setting_names;
use super::PREFIX;
use super::params::Params;
use crate::access::Circumstances;
use crate::auth::Keyholder;
use crate::engine::BucketName;
use crate::outbound::s3::{Request, Signer};
use crate::s3::{self, Incoming};

type Result<T, E = Failure> = std::result::Result<T, E>;
type Answer<'c> = BoxFuture<'c, Result<Value>>;

/// Its path, the fields that it takes, and its handler.
pub(super) struct Task(pub &'static str, &'static [&'static str], for<'c> fn(&'c Deputy, &'c Params) -> Answer<'c>);

const VERSION: &[&str] = &["bucket", "key", "versionId"];

#[rustfmt::skip]
pub(super) const TASKS: &[Task] = &[
    Task("bucket/list", &["prefix", "after"], buckets::list),
    Task("bucket/add", &["bucket", "region", "versioning", "lock"], buckets::add),
    Task("bucket/remove", &["bucket"], buckets::remove),
    Task("bucket/empty", &["bucket", "prefix", "versions", "apply", "after"], emptying::empty),
    Task("setting/show", &["bucket", "setting"], settings::show),
    Task("setting/set", &["bucket", "setting", "document"], settings::set),
    Task("setting/remove", &["bucket", "setting"], settings::remove),
    Task("object/list", &["bucket", "prefix", "recursive", "versions", "limit", "after"], listing::list),
    Task("object/show", VERSION, objects::show),
    Task("object/remove", VERSION, objects::remove),
    Task("object/revert", VERSION, objects::revert),
    Task("object/restore", &["bucket", "key", "versionId", "days"], objects::restore),
    Task("object/share", &["bucket", "key", "versionId", "seconds"], share::link),
    Task("object/tags", VERSION, objects::tags),
    Task("object/tag", &["bucket", "key", "versionId", "name", "value"], objects::set_tag::<true>),
    Task("object/untag", &["bucket", "key", "versionId", "name"], objects::set_tag::<false>),
];

#[async_trait]
pub trait Door: Send + Sync {
    /// Serves the request as if it came from the client of the one that is being answered.
    async fn enter(&self, request: http::Request<Incoming>) -> s3::Response;
}

/// Comes with each request for the admin API or the console.
#[derive(Clone)]
pub struct Entrance {
    pub door: Arc<dyn Door>,
    pub circumstances: Circumstances,
    /// As the client has named this server.
    pub host: HeaderValue,
    /// Where that client finds S3.
    pub s3_origin: String,
    pub region: Arc<String>,
}

pub struct Deputy {
    pub holder: Keyholder,
    pub entrance: Entrance,
}

impl Deputy {
    /// Calls a route of the admin API.
    pub async fn call(&self, route: &str, fields: &Value) -> Result<Value> {
        let body = fields.to_string();
        if let Some(task) = TASKS.iter().find(|task| task.0 == route) {
            return self.run(task, body.as_bytes()).await;
        }
        let request = Request::new(Method::POST, &[PREFIX, route].concat()).signed_payload(body.into());
        serde_json::from_slice(&self.fetch(request).await?.1).map_err(Failure::internal)
    }

    pub(super) async fn run(&self, &Task(_, fields, handler): &Task, body: &[u8]) -> Result<Value> {
        let params = Params::from_json(body)?;
        params.allow_only(|name| fields.contains(&name))?;
        handler(self, &params).await
    }

    /// With `stream` as the request's body, if there is one. Anything but a 2xx is a failure.
    pub async fn pass(&self, request: Request, stream: Option<Incoming>) -> Result<s3::Response> {
        let Entrance { door, circumstances, host, region, .. } = &self.entrance;
        let mut signed = request.to_http(host.clone()).map_err(Failure::invalid)?.map(|mut payload| {
            stream.unwrap_or_else(|| Either::Right(Full::new(payload.next_slice(usize::MAX).unwrap_or_default())))
        });
        let mut signer = Signer::new(self.credentials());
        signer.sign(&mut signed, request.payload_sha256, region, circumstances.time).map_err(Failure::invalid)?;
        let response = door.enter(signed).await;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Err(Failure::of(&head, &body.collect().await.map_err(Failure::internal)?.to_bytes()))
    }

    pub async fn fetch(&self, request: Request) -> Result<(HeaderMap, Bytes)> {
        let (head, body) = self.pass(request, None).await?.into_parts();
        Ok((head.headers, body.collect().await.map_err(Failure::internal)?.to_bytes()))
    }

    async fn read<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        quick_xml::de::from_reader(&*self.fetch(request).await?.1).map_err(Failure::internal)
    }

    /// The answer to a HEAD has no body, so a refusal is asked for again as a GET.
    async fn head(&self, params: &Params) -> Result<HeaderMap> {
        match self.fetch(of_version(Method::HEAD, params)?).await {
            Ok((headers, _)) => Ok(headers),
            Err(bare) => Err(self.pass(of_version(Method::GET, params)?, None).await.err().unwrap_or(bare)),
        }
    }

    async fn send(&self, request: Request) -> Result<Value> {
        self.fetch(request).await.map(|_| Value::Null)
    }

    fn credentials(&self) -> Credentials {
        let Keyholder { access_key, secret, token, .. } = &self.holder;
        Credentials::new(access_key, secret.expose(), token.as_ref().map(|it| it.expose().into()), None, "stowd")
    }
}

/// The name is checked here, or one with a slash would name an object.
fn of_bucket(method: Method, bucket: &str) -> Result<Request> {
    Ok(Request::new(method, &format!("/{}", BucketName::new(bucket).map_err(Failure::invalid)?)))
}

pub fn of_object(method: Method, bucket: &str, key: &str, version: Option<&str>) -> Result<Request> {
    let bucket = BucketName::new(bucket).map_err(Failure::invalid)?;
    if key.is_empty() {
        return Err(Failure::invalid("The key cannot be empty."));
    }
    let request = Request::new(method, &format!("/{bucket}/{key}"));
    Ok(version.into_iter().fold(request, |request, id| request.query("versionId", id)))
}

fn of_version(method: Method, params: &Params) -> Result<Request> {
    of_object(method, params.text("bucket")?, params.text("key")?, params.get("versionId"))
}

pub fn with_header(request: Request, name: &'static str, value: &str) -> Result<Request> {
    let value = HeaderValue::from_str(value).map_err(|_| Failure::invalid(format_args!("{name} cannot hold that.")))?;
    Ok(request.header(HeaderName::from_static(name), value))
}

pub fn header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}
