//! Brings a version that has parts, with the same parts, going on where an earlier run stopped.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderMap, Method, StatusCode};
use md5::Md5;
use quick_xml::escape::escape;
use serde::Deserialize;

use super::{Description, Transfer, adopting, digest, pinned, set, text};
use crate::client::{Error, Request};
use crate::engine::ETag;
use crate::limits::{PARTS, PUT_BYTES};

/// For a source that does not tell its own parts.
const PART_BYTES: u64 = 64 << 20;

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

impl Transfer<'_> {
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

    pub(super) async fn send_parts(&mut self, description: &Description, trusts_etag: bool) -> Result<bool> {
        let (place, own) = (self.place, self.layout().await?);
        let (total, is_own, trusts_etag) = (place.version.size, own.is_some(), trusts_etag && own.is_some());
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
        let (mut offset, mut list, mut md5s, mut read) = (0, String::new(), Vec::new(), Vec::new());
        for (number, size) in (1..).zip(sizes) {
            let write = of_upload(Method::PUT).query("partNumber", &number.to_string());
            let (etag, digest) = match sent.remove(&number).filter(|part| part.size == size && is_own) {
                Some(part) => (part.e_tag, part.checksum),
                None => {
                    let (answer, md5) = self.send_part(write, offset, size, trusts_etag).await?;
                    read.extend(md5);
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
        if is_own && read.len() == md5s.len() {
            self.note_damage(description, ETag::of_parts(read.into_iter()));
        }
        if trusts_etag && place.version.parsed_etag() != Some(ETag::of_parts(md5s.into_iter())) {
            return Ok(self.lane.target.find(of_upload(Method::DELETE)).await.map(|_| false)?);
        }
        let document = format!("<CompleteMultipartUpload>{list}</CompleteMultipartUpload>");
        if let Err(error) = self.lane.target.fetch(of_upload(Method::POST).signed_payload(document.into())).await {
            // An answer may have been lost, or MinIO may have replicated the version meanwhile.
            if !error.may_pass() {
                self.lane.target.find(of_upload(Method::DELETE)).await?;
            }
            return Err(error.into());
        }
        Ok(true)
    }

    /// Returns the headers of the target's answer, and the MD5 of a second reading if there was one.
    async fn send_part(
        &mut self,
        write: Request,
        offset: u64,
        size: u64,
        trusts_etag: bool,
    ) -> Result<(HeaderMap, Option<[u8; 16]>)> {
        if size == 0 {
            return Ok((self.lane.target.fetch(write).await?.0, None));
        }
        let read = set(pinned(self.place, Method::GET), "range", &format!("bytes={offset}-{}", offset + size - 1))?;
        if trusts_etag {
            return Ok((self.relay(read, write, offset, size).await?, None));
        }
        let md5 = digest::<Md5>(&mut self.lane.source, read.clone()).await?;
        let write = set(write, "content-md5", &BASE64_STANDARD.encode(md5))?;
        Ok((self.relay(read, write, offset, size).await?, Some(md5.into())))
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
