//! The two objects of Veeam's Smart Object Storage API, which every bucket has and no listing shows.

use http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, LAST_MODIFIED};
use http::{Method, StatusCode};
use md5::{Digest, Md5};

use crate::engine::{Bucket, ETag, Engine, ObjectKey};
use crate::s3::call::Call;
use crate::s3::response::{Reply, http_date};
use crate::s3::xml::Document;
use crate::s3::{Code, Response, ResponseBody, Result, range};

const SYSTEM: &str = ".system-d26a9498-cb7c-4a87-a44a-8ae204f5ba6c/system.xml";
const CAPACITY: &str = ".system-d26a9498-cb7c-4a87-a44a-8ae204f5ba6c/capacity.xml";
/// The largest of Veeam's usual blocks, for the fewest objects.
const BLOCK_KIB: u32 = 4096;

pub fn answers(operation: &str, key: &ObjectKey) -> bool {
    matches!(key.as_str(), SYSTEM | CAPACITY) && matches!(operation, "GetObject" | "HeadObject")
}

pub async fn get(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let (engine, request) = (call.engine(), call.request);
    let space = Space::of(engine, &bucket).await?;
    let document = match (key.as_str(), space) {
        (SYSTEM, space) => system(space.is_some()),
        (_, Some(space)) => space.document(),
        (_, None) => return Err(Code::NoSuchKey.saying("A remote pool tells no capacity; give the bucket a quota.")),
    };
    let mut body = bytes::Bytes::from(document.finish());
    let (size, etag) = (body.len(), ETag::single(Md5::digest(&body).into()));
    let mut reply = Reply::ok().etag(Some(etag)).header(LAST_MODIFIED, http_date(engine.now()));
    if let Some(range) = request.header("range")?.map(|it| range::for_download(it, size as u64)).transpose()?.flatten()
    {
        let [start, end] = [range.start, range.end].map(|offset| usize::try_from(offset).unwrap_or(size));
        body = body.slice(start..end);
        reply = reply
            .status(StatusCode::PARTIAL_CONTENT)
            .header(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1));
    }
    reply =
        reply.header(CONTENT_TYPE, "application/xml").header(ACCEPT_RANGES, "bytes").header(CONTENT_LENGTH, body.len());
    if request.method == Method::GET { reply.body(ResponseBody::Whole(body)).done() } else { reply.done() }
}

/// The quotes are part of the two values.
fn system(tells_capacity: bool) -> Document {
    let mut xml = Document::without_namespace("SystemInfo");
    xml.text("ProtocolVersion", r#""1.0""#).text("ModelName", concat!("\"stowd ", env!("CARGO_PKG_VERSION"), "\""));
    xml.element("ProtocolCapabilities", |xml| {
        xml.text("CapacityInfo", tells_capacity).text("UploadSessions", false).text("IAMSTS", false);
    });
    xml.element("SystemRecommendations", |xml| _ = xml.text("KbBlockSize", BLOCK_KIB));
    xml
}

struct Space {
    capacity: u64,
    available: u64,
    used: u64,
}

impl Space {
    /// By the bucket's quota, or else the default pool. No more is available than the drives have free.
    async fn of(engine: &Engine, bucket: &Bucket) -> Result<Option<Self>> {
        let (pool, used) =
            (engine.storage().usable_capacity(), engine.usage(bucket).await?.bytes.max(0).cast_unsigned());
        let capacity = bucket.quota.and_then(|quota| quota.bytes).or(pool.map(|pool| pool.total));
        let free = pool.map_or(u64::MAX, |pool| pool.free);
        Ok(capacity.map(|capacity| Self { capacity, available: capacity.saturating_sub(used).min(free), used }))
    }

    fn document(&self) -> Document {
        let mut xml = Document::without_namespace("CapacityInfo");
        xml.text("Capacity", self.capacity).text("Available", self.available).text("Used", self.used);
        xml
    }
}
