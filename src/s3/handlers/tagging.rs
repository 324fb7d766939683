//! The tags of buckets and objects.

use crate::auth::Query;
use crate::engine::{Bucket, Object, ObjectKey, Tags, Target};
use crate::limits::{BUCKET_TAGS, OBJECT_TAGS};
use crate::s3::call::Call;
use crate::s3::request::Request;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

const HEADER: &str = "x-amz-tagging";

pub fn from_header(request: &Request) -> Result<Tags> {
    let Some(header) = request.header(HEADER)? else { return Ok(Tags::default()) };
    let pairs =
        Query::parse(header).ok_or_else(|| S3Error::invalid_argument(HEADER, "It must be URL-encoded UTF-8."))?;
    let mut pairs: Vec<(String, String)> = pairs.iter().map(|(key, value)| (key.into(), value.into())).collect();
    pairs.sort();
    Ok(Tags::new(pairs, OBJECT_TAGS)?)
}

pub fn read_tag(tag: &Element) -> Result<(String, String)> {
    Ok((tag.only(&["Key", "Value"])?.required("Key")?.text.clone(), tag.required("Value")?.text.clone()))
}

/// Reads an element whose children are `Tag`s.
pub fn read_set(set: &Element, most: usize) -> Result<Tags> {
    Ok(Tags::new(set.only(&["Tag"])?.all("Tag").map(read_tag).collect::<Result<_>>()?, most)?)
}

pub fn write_tags(xml: &mut Document, tags: &Tags) {
    for (key, value) in tags.pairs() {
        xml.element("Tag", |xml| _ = xml.text("Key", key).text("Value", value));
    }
}

pub fn read(tagging: &Element, most: usize) -> Result<Tags> {
    read_set(tagging.only(&["TagSet"])?.required("TagSet")?, most)
}

async fn from_body(call: &mut Call<'_>, most: usize) -> Result<Tags> {
    read(&call.xml("Tagging").await?, most)
}

fn render(tags: &Tags) -> Reply {
    let mut xml = Document::new("Tagging");
    xml.element("TagSet", |xml| write_tags(xml, tags));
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
    call.update_bucket(bucket, |bucket| bucket.tags.clone_from(&tags)).await?;
    Reply::no_content().done()
}

pub async fn get_for_object(_: Call<'_>, bucket: Bucket, _: ObjectKey, object: Object) -> Result<Response> {
    render(&object.version().attributes.tags).version(&bucket, object.version().summary.id).done()
}

pub async fn put_for_object(mut call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    let tags = from_body(&mut call, OBJECT_TAGS).await?;
    set_for_object(&call, Target { bucket, key: &key, version: &object.version().summary }, tags, Reply::ok()).await
}

pub async fn delete_for_object(call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    let target = Target { bucket, key: &key, version: &object.version().summary };
    set_for_object(&call, target, Tags::default(), Reply::no_content()).await
}

async fn set_for_object(call: &Call<'_>, target: Target<'_>, tags: Tags, reply: Reply) -> Result<Response> {
    let reply = reply.version(&target.bucket, target.version.id);
    call.engine().set_tags(target, tags).await?;
    reply.done()
}
