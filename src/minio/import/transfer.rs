//! Brings one version to the target. Its bytes stream from one connection into the other.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderMap, Method, StatusCode};
use quick_xml::escape::escape;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::description::{CLASS, Description, ENCRYPTION, KMS_KEY, set};
use super::history::Place;
use super::lane::{Lane, PAUSES, Side, refusal, text};
use super::{Progress, Report};
use crate::client::{Error, Request};
use crate::engine::{ETag, VersionId};
use crate::limits::{PARTS, PUT_BYTES};
use crate::outbound::s3::escape_query;
use crate::s3::adoption;

/// For a source that does not tell its own parts.
const PART_BYTES: u64 = 64 << 20;

pub struct Transfer<'t> {
    pub lane: &'t mut Lane,
    pub place: Place<'t>,
    pub report: &'t Report,
    pub progress: &'t dyn Progress,
    /// The bytes that the progress has been told of, which a retry does not add to.
    pub counted: Cell<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Upload {
    upload_id: String,
    #[serde(default)]
    is_truncated: bool,
    #[serde(default)]
    part: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Part {
    part_number: u16,
    size: u64,
    e_tag: String,
    #[serde(default, alias = "ChecksumCRC32", alias = "ChecksumCRC32C", alias = "ChecksumCRC64NVME")]
    #[serde(alias = "ChecksumSHA1", alias = "ChecksumSHA256")]
    checksum: Option<String>,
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

pub async fn has_same_bytes(Lane { source, target }: &mut Lane, place: Place<'_>) -> Result<bool> {
    async fn digest(side: &mut Side, request: Request) -> Result<Vec<u8>> {
        let (mut reply, mut hasher) = (side.0.send(&request).await?, Sha256::new());
        while let Some(piece) = reply.piece().await? {
            hasher.update(piece);
        }
        Ok(hasher.finalize().to_vec())
    }
    let both =
        tokio::try_join!(digest(source, place.at_source(Method::GET)), digest(target, place.at_target(Method::GET)));
    both.map(|(theirs, ours)| theirs == ours)
}

impl Transfer<'_> {
    pub async fn run(&mut self) -> Result<()> {
        let place = self.place;
        if place.version.is_marker {
            let request = set(adopting(place, Method::DELETE)?, adoption::MARKER, "true")?;
            return Ok(self.lane.target.fetch(request).await.map(drop)?);
        }
        let mut description = self.describe().await?;
        let (mut pauses, mut trusts_etag) = (PAUSES.into_iter(), description.get(ENCRYPTION) != Some("aws:kms"));
        let mut is_suspect = false;
        loop {
            let error = match self.send(&description, trusts_etag).await {
                Ok(is_vouched_for) if is_vouched_for && !is_suspect => return Ok(()),
                Ok(_) => break,
                Err(error) => error,
            };
            let (code, headers) = (refusal(&error).map_or("", |refusal| &refusal.code), &mut description.headers);
            let some = format!("some versions in {}", place.bucket);
            match code {
                "BadDigest" if trusts_etag => {
                    (trusts_etag, is_suspect) = (false, true);
                    self.report.note(place, "its ETag is not the MD5 of its bytes, so it may be damaged at the source");
                }
                "InvalidStorageClass" if headers.remove(CLASS).is_some() => {
                    self.report.note(some, "the target lacks their storage class, so they are in STANDARD");
                }
                "KMS.NotFoundException" if headers.remove(KMS_KEY).is_some() => {
                    self.report.note(some, "the target lacks their KMS key, so they are under its default key");
                }
                "InvalidTag" if !std::mem::take(&mut description.tags).is_empty() => {
                    self.report.fail(place, format_args!("it has come without its tags: {error}"));
                }
                _ => match pauses.next().filter(|_| error.downcast_ref().is_some_and(Error::may_pass)) {
                    Some(pause) => tokio::time::sleep(pause).await,
                    None => return Err(error),
                },
            }
        }
        ensure!(has_same_bytes(self.lane, place).await?, "its bytes at the target differ from the source's");
        Ok(())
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

    /// Returns false if the ETag should vouch for the bytes, and does not.
    async fn send(&mut self, description: &Description, trusts_etag: bool) -> Result<bool> {
        let (place, etag) = (self.place, self.place.version.parsed_etag());
        if place.version.size > PUT_BYTES || etag.is_some_and(|etag| etag.parts > Some(0)) {
            return self.send_parts(description).await;
        }
        let mut request = description.give(adopting(place, Method::PUT)?)?;
        if let Some(etag) = etag.filter(|etag| trusts_etag && etag.parts.is_none()) {
            request = set(request, "content-md5", &BASE64_STANDARD.encode(etag.md5))?;
        }
        if let Some((algorithm, value)) = description.checksum().filter(|(_, value)| !value.contains('-')) {
            request = set(request, &format!("x-amz-checksum-{algorithm}"), value)?;
        }
        self.relay(pinned(place, Method::GET), request, 0, place.version.size).await.map(|_| true)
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

    /// The sizes of the source's own parts, if it tells them.
    async fn layout(&mut self) -> Result<Option<Vec<u64>>> {
        let count = self.place.version.parsed_etag().and_then(|etag| etag.parts).unwrap_or(0);
        let mut sizes = Vec::new();
        for number in 1..=count {
            // MinIO refuses to tell of an empty part.
            if sizes.iter().sum::<u64>() == self.place.version.size {
                sizes.push(0);
                continue;
            }
            let head = pinned(self.place, Method::HEAD).query("partNumber", &number.to_string());
            match self.lane.source.fetch(head).await {
                Ok((headers, _)) => {
                    sizes.extend(text(&headers, "content-length").and_then(|it| it.parse::<u64>().ok()))
                }
                Err(Error::Refused(refusal)) if refusal.status != StatusCode::PRECONDITION_FAILED => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
        let is_whole =
            count > 0 && sizes.len() == usize::from(count) && sizes.iter().sum::<u64>() == self.place.version.size;
        Ok(Some(sizes).filter(|sizes| is_whole && sizes.iter().all(|&size| size <= PUT_BYTES)))
    }

    async fn send_parts(&mut self, description: &Description) -> Result<bool> {
        let (place, own) = (self.place, self.layout().await?);
        let (total, is_own) = (place.version.size, own.is_some());
        let sizes = own.unwrap_or_else(|| {
            self.report.note(place, "the source does not tell its parts, so it has others at the target");
            let size = PART_BYTES.max(total.div_ceil(PARTS.into()));
            (0..total.div_ceil(size)).map(|index| size.min(total - index * size)).collect()
        });
        let mut begin = description.give(adopting(place, Method::POST)?.query("uploads", ""))?;
        let checksum = description.checksum().filter(|_| is_own);
        if let Some((algorithm, value)) = checksum {
            let is_composite = value.contains('-') || algorithm.starts_with("sha");
            begin = set(begin, "x-amz-checksum-algorithm", &algorithm.to_uppercase())?;
            begin = set(begin, "x-amz-checksum-type", if is_composite { "COMPOSITE" } else { "FULL_OBJECT" })?;
        }
        let id = self.upload(begin).await?.upload_id;
        let of_upload = |method| place.bare(method).query("uploadId", &id);

        let mut sent = self.sent_parts(&of_upload(Method::GET)).await?;
        let (mut offset, mut list, mut md5s) = (0, String::new(), Vec::new());
        for (number, size) in (1..).zip(sizes) {
            let (etag, digest) = match sent.remove(&number).filter(|part| part.size == size && is_own) {
                Some(part) => (part.e_tag, part.checksum),
                None => {
                    let write = of_upload(Method::PUT).query("partNumber", &number.to_string());
                    let answer = match size {
                        0 => self.lane.target.fetch(write).await?.0,
                        _ => {
                            let range = format!("bytes={offset}-{}", offset + size - 1);
                            self.relay(set(pinned(place, Method::GET), "range", &range)?, write, offset, size).await?
                        }
                    };
                    let digest = checksum.and_then(|(name, _)| text(&answer, &format!("x-amz-checksum-{name}")));
                    (text(&answer, "etag").unwrap_or_default().into(), digest.map(Into::into))
                }
            };
            let digest = checksum
                .zip(digest)
                .map(|((name, _), digest)| format!("<Checksum{0}>{digest}</Checksum{0}>", name.to_uppercase()));
            let digest = digest.unwrap_or_default();
            list += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag>{digest}</Part>", escape(&etag));
            md5s.extend(ETag::parse(&etag).map(|etag| etag.md5));
            offset += size;
        }
        let document = format!("<CompleteMultipartUpload>{list}</CompleteMultipartUpload>");
        if let Err(error) = self.lane.target.fetch(of_upload(Method::POST).signed_payload(document.into())).await {
            // An answer may have been lost, or MinIO may have replicated the version meanwhile.
            if !error.may_pass() {
                self.lane.target.find(of_upload(Method::DELETE)).await?;
            }
            return Err(error.into());
        }
        // Servers make the ETag of an encrypted object in ways of their own.
        let is_alike = place.version.parsed_etag() == Some(ETag::of_parts(md5s.into_iter()));
        Ok(is_alike || description.get(ENCRYPTION).is_some())
    }

    async fn upload(&mut self, request: Request) -> Result<Upload> {
        let (_, xml) = self.lane.target.fetch(request).await?;
        quick_xml::de::from_reader(&*xml).context("the target's answer about an upload cannot be read")
    }

    /// Those of an earlier run.
    async fn sent_parts(&mut self, list: &Request) -> Result<BTreeMap<u16, Part>> {
        let mut parts = BTreeMap::new();
        loop {
            let last = parts.last_key_value().map_or(0, |(number, _): (&u16, _)| *number);
            let page = self.upload(list.clone().query("part-number-marker", &last.to_string())).await?;
            parts.extend(page.part.into_iter().map(|part| (part.part_number, part)));
            if !page.is_truncated {
                return Ok(parts);
            }
        }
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
