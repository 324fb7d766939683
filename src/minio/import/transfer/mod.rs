//! Brings one version to the target. Its bytes stream from one connection into the other.

mod parts;

use std::cell::Cell;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderMap, Method, StatusCode};
use md5::Md5;
use sha2::digest::Output;
use sha2::{Digest, Sha256};

use super::description::{CLASS, Description, ENCRYPTION, KMS_KEY, set};
use super::history::Place;
use super::lane::{Lane, PAUSES, Side, refusal, text};
use super::{Progress, Report};
use crate::client::{Error, Request};
use crate::engine::{ETag, VersionId};
use crate::limits::PUT_BYTES;
use crate::outbound::s3::escape_query;
use crate::s3::adoption;

pub struct Transfer<'t> {
    pub lane: &'t mut Lane,
    pub place: Place<'t>,
    pub report: &'t Report,
    pub progress: &'t dyn Progress,
    /// The bytes that the progress has been told of, which a retry does not add to.
    pub counted: Cell<u64>,
}

/// Makes a request one of an import.
pub fn adopting(place: Place<'_>, method: Method) -> Result<Request> {
    let request = set(place.at_target(method), adoption::STATUS, "REPLICA")?;
    let request = set(request, adoption::IMPORT, &place.version.tick.to_string())?;
    let request = set(request, adoption::TIME, &place.version.modified.to_string())?;
    place.version.etag.iter().try_fold(request, |request, etag| set(request, adoption::ETAG, etag))
}

/// Brings the tags and locks of a copy up to date.
pub async fn revise(lane: &mut Lane, place: Place<'_>) -> Result<()> {
    let theirs = Description::read(&mut lane.source, |method| place.at_source(method)).await?;
    let ours = Description::read(&mut lane.target, |method| place.at_target(method)).await?;
    if theirs.has_changed_from(&ours) {
        let source = escape_query(&format!("{}/{}", place.bucket, place.key));
        let request = set(adopting(place, Method::PUT)?, "x-amz-copy-source", &source)?;
        lane.target.fetch(theirs.give_tags_and_locks(request, ours.is_held())?).await?;
    }
    Ok(())
}

async fn digest<D: Digest>(side: &mut Side, request: Request) -> Result<Output<D>> {
    let (mut reply, mut hasher) = (side.0.send(&request).await?, D::new());
    while let Some(piece) = reply.piece().await? {
        hasher.update(piece);
    }
    Ok(hasher.finalize())
}

pub async fn has_same_bytes(Lane { source, target }: &mut Lane, place: Place<'_>) -> Result<bool> {
    let theirs = digest::<Sha256>(source, place.at_source(Method::GET));
    tokio::try_join!(theirs, digest::<Sha256>(target, place.at_target(Method::GET)))
        .map(|(theirs, ours)| theirs == ours)
}

impl Transfer<'_> {
    pub async fn run(&mut self) -> Result<()> {
        let place = self.place;
        if place.version.is_marker {
            let request = set(adopting(place, Method::DELETE)?, adoption::MARKER, "true")?;
            return Ok(self.lane.target.fetch(request).await.map(drop)?);
        }
        let mut description = self.describe().await?;
        // Servers make the ETag of an encrypted object in ways of their own, but for one piece under SSE-S3.
        let is_whole = place.version.parsed_etag().is_some_and(|etag| etag.parts.is_none());
        let mut trusts_etag = description.get(ENCRYPTION).is_none_or(|method| method == "AES256" && is_whole);
        let mut pauses = PAUSES.into_iter();
        loop {
            let error = match self.send(&description, trusts_etag).await {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    trusts_etag = false;
                    continue;
                }
                Err(error) => error,
            };
            let (code, headers) = (refusal(&error).map_or("", |refusal| &refusal.code), &mut description.headers);
            let some = format!("some versions in {}", place.bucket);
            match code {
                "BadDigest" if trusts_etag => trusts_etag = false,
                "InvalidStorageClass" if headers.remove(CLASS).is_some() => {
                    self.report.note(some, "the target lacks their storage class, so they are in STANDARD");
                }
                "KMS.NotFoundException" if headers.remove(KMS_KEY).is_some() => {
                    self.report.note(some, "the target lacks their KMS key, so they are under its default key");
                }
                "InvalidTag" if !std::mem::take(&mut description.tags).is_empty() => {
                    self.report.fail(place, format_args!("it has come without its tags: {error}"));
                }
                _ => match pauses
                    .next()
                    .filter(|_| code == "BadDigest" || error.downcast_ref().is_some_and(Error::may_pass))
                {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => return Err(error),
                },
            }
        }
    }

    async fn describe(&mut self) -> Result<Description> {
        let place = self.place;
        match Description::read(&mut self.lane.source, |method| pinned(place, method)).await {
            Err(error) if refusal(&error).is_some_and(|refusal| refusal.status == StatusCode::BAD_REQUEST) => {
                Err(error.context("the source does not give it out, as it does not an SSE-C object without its key"))
            }
            read => read,
        }
    }

    /// The target commits only bytes that match the ETag or, if that is not trusted, a second reading of the source.
    /// Returns false, with nothing stored, if the parts do not make the ETag.
    async fn send(&mut self, description: &Description, trusts_etag: bool) -> Result<bool> {
        let (place, etag) = (self.place, self.place.version.parsed_etag());
        if place.version.size > PUT_BYTES || etag.is_some_and(|etag| etag.parts > Some(0)) {
            return self.send_parts(description, trusts_etag).await;
        }
        let mut request = description.give(adopting(place, Method::PUT)?)?;
        let md5 = match etag.filter(|_| trusts_etag) {
            Some(etag) => etag.md5,
            None => digest::<Md5>(&mut self.lane.source, pinned(place, Method::GET)).await?.into(),
        };
        self.note_damage(description, ETag::single(md5));
        request = set(request, "content-md5", &BASE64_STANDARD.encode(md5))?;
        if let Some((algorithm, value)) = description.checksum().filter(|(_, value)| !value.contains('-')) {
            request = set(request, &format!("x-amz-checksum-{algorithm}"), value)?;
        }
        self.relay(pinned(place, Method::GET), request, 0, place.version.size).await.map(|_| true)
    }

    fn note_damage(&self, description: &Description, read: ETag) {
        if description.get(ENCRYPTION).is_none() && self.place.version.parsed_etag().is_some_and(|etag| etag != read) {
            self.report.note(self.place, "its ETag does not fit its bytes, so it may be damaged at the source");
        }
    }

    /// Returns the headers of the target's answer.
    async fn relay(&mut self, read: Request, write: Request, offset: u64, size: u64) -> Result<HeaderMap> {
        let (Lane { source, target }, reached) = (&mut *self.lane, Cell::new(offset));
        let reply = source.0.send(&read).await?;
        let length = text(reply.headers(), "content-length").and_then(|length| length.parse().ok());
        ensure!(length == Some(size), "the source sends {} bytes of it where {size} are due", length.unwrap_or(0));
        let count = |bytes: usize| {
            reached.set(reached.get() + bytes as u64);
            self.progress.advance(0, reached.get().saturating_sub(self.counted.get()));
            self.counted.set(self.counted.get().max(reached.get()));
        };
        let mut answer = target.0.relay(&set(write, "content-length", &size.to_string())?, reply, count).await?;
        answer.read_into(&mut Vec::new(), usize::from(u16::MAX)).await?;
        Ok(answer.headers().clone())
    }
}

/// A `null` version can be replaced at any time, and must then not be mixed up with the one that was listed.
fn pinned(place: Place<'_>, method: Method) -> Request {
    let etag = place.version.etag.as_deref().filter(|_| place.version.id == VersionId::Null);
    match etag.and_then(|etag| etag.parse().ok()) {
        Some(etag) => place.at_source(method).header(http::header::IF_MATCH, etag),
        None => place.at_source(method),
    }
}
