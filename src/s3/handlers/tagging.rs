//! The tags of buckets and objects.

use crate::auth::Query;
use crate::engine::{Bucket, ObjectKey, Tags};
use crate::limits::{BUCKET_TAGS, OBJECT_TAGS};
use crate::s3::call::Call;
use crate::s3::request::Request;
use crate::s3::response::{Reply, VERSION_ID};
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

const HEADER: &str = "x-amz-tagging";

pub fn from_header(request: &Request) -> Result<Tags> {
    let Some(header) = request.header(HEADER)? else { return Ok(Tags::default()) };
    let pairs =
        Query::parse(header).ok_or_else(|| S3Error::invalid_argument(HEADER, "It must be URL-encoded UTF-8."))?;
    Ok(Tags::new(pairs.iter().map(|(key, value)| (key.into(), value.into())).collect(), OBJECT_TAGS)?)
}

/// Reads an element whose children are `Tag`s.
pub fn read_set(set: &Element, most: usize) -> Result<Tags> {
    let pair = |tag: &Element| {
        Ok((tag.only(&["Key", "Value"])?.required("Key")?.text.clone(), tag.required("Value")?.text.clone()))
    };
    Ok(Tags::new(set.only(&["Tag"])?.all("Tag").map(pair).collect::<Result<_>>()?, most)?)
}

async fn from_body(call: &mut Call<'_>, most: usize) -> Result<Tags> {
    read_set(call.xml("Tagging").await?.only(&["TagSet"])?.required("TagSet")?, most)
}

fn render(tags: &Tags) -> Reply {
    let mut xml = Document::new("Tagging");
    xml.element("TagSet", |xml| {
        for (key, value) in tags.pairs() {
            xml.element("Tag", |xml| _ = xml.text("Key", key).text("Value", value));
        }
    });
    Reply::xml(xml)
}

pub async fn get_for_bucket(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    if bucket.tags.pairs().is_empty() {
        return Err(Code::NoSuchTagSet.saying("The TagSet does not exist"));
    }
    render(&bucket.tags).done()
}

pub async fn put_for_bucket(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let tags = from_body(&mut call, BUCKET_TAGS).await?;
    set_for_bucket(call, bucket, tags).await
}

pub async fn delete_for_bucket(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    set_for_bucket(call, bucket, Tags::default()).await
}

async fn set_for_bucket(call: Call<'_>, bucket: Bucket, tags: Tags) -> Result<Response> {
    call.update_bucket(bucket, |bucket| bucket.tags.clone_from(&tags)).await?;
    Reply::no_content().done()
}

pub async fn get_for_object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let version = call.engine().head_object(&bucket, &key, call.request.version_id()?).await?;
    render(&version.attributes.tags).optional(VERSION_ID, bucket.has_history().then_some(version.summary.id)).done()
}

pub async fn put_for_object(mut call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let tags = from_body(&mut call, OBJECT_TAGS).await?;
    set_for_object(call, bucket, key, tags, Reply::ok()).await
}

pub async fn delete_for_object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    set_for_object(call, bucket, key, Tags::default(), Reply::no_content()).await
}

async fn set_for_object(call: Call<'_>, bucket: Bucket, key: ObjectKey, tags: Tags, reply: Reply) -> Result<Response> {
    let has_history = bucket.has_history();
    let id = call.engine().set_tags(bucket, &key, call.request.version_id()?, tags).await?;
    reply.optional(VERSION_ID, has_history.then_some(id)).done()
}
