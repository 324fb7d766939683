//! The source of a copy, when another site has it. That site gets the client's own request, authorizes the read as it
//! would for a copy of its own, and answers with the bytes.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::HeaderName;
use minicbor::{Decode, Encode};

use super::copy::{Source, is_replaced, named_source};
use crate::engine::{Algorithm, ByteStream, Header, Tags, VersionId};
use crate::meta::{Record, records};
use crate::remotes::{RemoteBody, RemoteError};
use crate::s3::call::Caller;
use crate::s3::elsewhere::{absence, bytes_of, has_copy, relayed, sources_if_missing, tells_of_object};
use crate::s3::response::Reply;
use crate::s3::{Response, ResponseBody, Result, S3Error};
use crate::sites::{Errand, Role, servers};

const DESCRIPTION: HeaderName = HeaderName::from_static("x-stowd-source");

#[derive(Encode, Decode)]
pub struct Description {
    /// `None` if its bucket has no versions.
    #[n(0)]
    pub version: Option<VersionId>,
    /// Of the bytes that follow.
    #[n(1)]
    pub size: u64,
    #[n(2)]
    pub algorithm: Option<Algorithm>,
    #[n(3)]
    pub headers: Vec<Header>,
    /// Only if they are to be copied.
    #[n(4)]
    pub tags: Tags,
}

records!(Description => 1);

pub enum Found {
    /// This site's to read, or to miss.
    Here,
    Far(Description, ByteStream),
    /// What the other site has to tell the client.
    Refused(Response),
}

pub async fn find(call: &Caller<'_>) -> Result<Found> {
    let Some(group) = call.service.sites.group() else { return Ok(Found::Here) };
    let (name, key, id) = named_source(call.request)?;
    let Some(bucket) = group.find(&name).await?.filter(|bucket| bucket.home.is_some()) else { return Ok(Found::Here) };
    let is_served = servers(&bucket).any(|site| site == group.name());
    let sites = match is_served {
        true => sources_if_missing(call.service, group, &bucket, &key, id).await?,
        false => group.other_servers(&bucket),
    };
    let (mut refusal, mut failure) = (None, None);
    for site in &sites {
        let response = match call.request.pass(group, site, Errand::ReadSource, RemoteBody::default()).await {
            Ok(response) => response,
            Err(cause) => {
                // Nothing was written, whatever that site got.
                failure.get_or_insert(absence(Role::Holder, site, &RemoteError::Unreachable(cause.to_string())));
                continue;
            }
        };
        if response.status().is_success() {
            let bytes = response.headers().get(DESCRIPTION).and_then(|value| BASE64.decode(value).ok());
            let source = Description::from_stored(&bytes.unwrap_or_default()).map_err(S3Error::internal)?;
            return Ok(match source.version {
                Some(id) if is_served && call.engine().was_destroyed(&bucket, &key, id).await? => Found::Here,
                _ => Found::Far(source, bytes_of(response.into_body())),
            });
        } else if tells_of_object(response.status()) {
            return Ok(Found::Refused(relayed(response, call.id)));
        }
        let is_deleted = response.headers().get("x-amz-delete-marker").is_some_and(|value| value == "true");
        refusal.get_or_insert(response);
        if is_deleted {
            break;
        }
    }
    match (refusal, failure) {
        (Some(response), _) if !is_served => Ok(Found::Refused(relayed(response, call.id))),
        (None, Some(error)) if !is_served => match has_copy(call.service, group, &bucket, Some(&key), id).await {
            true => Ok(Found::Here),
            false => Err(error),
        },
        _ => Ok(Found::Here),
    }
}

/// Answers the site that makes the copy.
pub async fn lend(caller: &Caller<'_>) -> Result<Response> {
    let (source, is_part) = (Source::open(caller).await?, caller.request.query.has("uploadId"));
    let range = if is_part { source.range_for_part(caller.request)? } else { source.range_for_object()? };
    let (version, size) = (source.object.version(), range.end - range.start);
    let copies_tags = !is_part && !is_replaced(caller.request, "x-amz-tagging-directive")?;
    let description = Description {
        version: source.version_header(),
        size,
        algorithm: version.summary.checksum.as_ref().map(|checksum| checksum.algorithm),
        headers: version.attributes.headers.clone(),
        tags: if copies_tags { source.tags(caller).await? } else { Tags::default() },
    };
    let bytes = caller.engine().read(&source.object, range).await?;
    Reply::ok()
        .header(DESCRIPTION, BASE64.encode(description.to_stored()))
        .body(ResponseBody::Stream { bytes, remaining: size, id: caller.id })
        .done()
}
