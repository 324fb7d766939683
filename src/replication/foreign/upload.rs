//! Sends an object's bytes in the parts that it was written in, so that its ETag stays. The target checks each MD5.

use std::collections::BTreeMap;
use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt};
use http::Method;
use md5::{Digest, Md5};
use quick_xml::escape::escape;
use serde::Deserialize;

use super::attributes::describe;
use super::courier::Courier;
use super::place::{parse, text, unless_absent, version_id, with_md5};
use super::records::Attempt;
use crate::engine::Object;
use crate::remotes::{Call, RemoteError};
use crate::replication::route::Failure;

/// Any of the documents about uploads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Document {
    key: String,
    upload_id: String,
    upload: Vec<Document>,
    part: Vec<SentPart>,
    is_truncated: bool,
    /// Of a completion that failed after its 200 had gone out.
    code: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct SentPart {
    part_number: usize,
    size: u64,
    e_tag: String,
}

impl Courier<'_> {
    /// Returns the id of the new version.
    pub(super) async fn put(&self, object: &Object) -> Result<Option<String>, Failure> {
        let summary = &object.version().summary;
        let call = self.described(self.place().call(Method::PUT, None), object)?;
        let md5 = object.version().own_etag().map(|etag| etag.md5);
        let call = self.with_bytes(call, object, 0..summary.size, md5).await?;
        Ok(version_id(self.place().fetch(call).await?.headers()))
    }

    /// Goes on with the attempt's upload, if the target still has it. Returns the id of the new version.
    pub(super) async fn put_in_parts(&self, object: &Object, attempt: &mut Attempt) -> Result<Option<String>, Failure> {
        let resumed = match &attempt.upload {
            Some(upload) => self.sent_parts(upload).await?.map(|sent| (upload.clone(), sent)),
            None => None,
        };
        let (upload, mut sent) = match resumed {
            Some(resumed) => resumed,
            None => (self.begin(object, attempt).await?, BTreeMap::new()),
        };
        let call = |method| self.place().call(method, None).query("uploadId", &upload);
        let mut list = String::new();
        for (number, (range, extent)) in (1..).zip(self.route.engine().object_parts(object, 0, usize::MAX).await?) {
            let etag = match sent.remove(&number).filter(|part| part.size == extent.blob.size) {
                Some(part) => part.e_tag,
                None => {
                    let put = call(Method::PUT).query("partNumber", &number.to_string());
                    let put = self.with_bytes(put, object, range, extent.part.map(|part| part.md5)).await?;
                    text(self.place().fetch(put).await?.headers(), "etag").unwrap_or_default().to_owned()
                }
            };
            list += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag></Part>", escape(&etag));
        }
        let list = format!("<CompleteMultipartUpload>{list}</CompleteMultipartUpload>");
        let answer = self.place().fetch(call(Method::POST).bytes(list.into()).at_most_once()).await?;
        match parse(answer.body())? {
            Document { code, .. } if code.is_empty() => Ok(version_id(answer.headers())),
            Document { code, message, .. } => {
                Err(RemoteError::Interrupted(format!("it did not complete the upload: {code:?}, {message:?}")).into())
            }
        }
    }

    /// Ends the attempt's upload. If its id never came back, it is among the key's uploads that have no parts.
    pub(super) async fn abort(&self, attempt: &Attempt) -> Result<(), RemoteError> {
        let place = self.place();
        let abort = async |upload: &str| {
            unless_absent(place.fetch(place.call(Method::DELETE, None).query("uploadId", upload)).await).map(drop)
        };
        if let Some(upload) = &attempt.upload {
            return abort(upload).await;
        } else if attempt.etag.is_none_or(|etag| etag.parts.is_none()) {
            return Ok(());
        }
        let listed: Document = place.document(place.bucket_call("uploads").query("prefix", place.key)).await?;
        for upload in listed.upload.iter().filter(|upload| upload.key == place.key) {
            if self.sent_parts(&upload.upload_id).await?.is_some_and(|parts| parts.is_empty()) {
                abort(&upload.upload_id).await?;
            }
        }
        Ok(())
    }

    async fn begin(&self, object: &Object, attempt: &mut Attempt) -> Result<String, Failure> {
        let stamp = object.version().summary.stamp;
        if attempt.upload.take().is_some() {
            self.note_attempt(stamp, attempt).await?;
        }
        let call = self.described(self.place().call(Method::POST, None).query("uploads", "").at_most_once(), object)?;
        let upload = self.place().document::<Document>(call).await?.upload_id;
        attempt.upload = Some(upload.clone());
        self.note_attempt(stamp, attempt).await?;
        Ok(upload)
    }

    /// By number. `None` if the upload is gone.
    async fn sent_parts(&self, upload: &str) -> Result<Option<BTreeMap<usize, SentPart>>, RemoteError> {
        let mut parts = BTreeMap::<usize, _>::new();
        loop {
            let after = parts.keys().next_back().copied().unwrap_or(0);
            let call = self.place().call(Method::GET, None).query("uploadId", upload);
            let page = self.place().document::<Document>(call.query("part-number-marker", &after.to_string())).await;
            let Some(page) = unless_absent(page)? else { return Ok(None) };
            parts.extend(page.part.into_iter().map(|part| (part.part_number, part)));
            if !page.is_truncated || parts.keys().next_back().is_none_or(|last| *last <= after) {
                return Ok(Some(parts));
            }
        }
    }

    fn described(&self, call: Call, object: &Object) -> Result<Call, Failure> {
        let version = object.version();
        describe(call, version, self.route.link.rule_for(self.key, version), self.route.engine().now())
            .map_err(|error| Failure::Lasting(format!("its metadata cannot be sent in headers: {error}")))
    }

    async fn with_bytes(
        &self,
        call: Call,
        object: &Object,
        range: Range<u64>,
        md5: Option<[u8; 16]>,
    ) -> Result<Call, Failure> {
        // What is stored for an encrypted object need not be the MD5 of its bytes, so those are read twice.
        let md5 = match md5.filter(|_| object.data_key().is_none()) {
            Some(md5) => md5,
            None => {
                let bytes = self.route.engine().read(object, range.clone()).await?;
                bytes.try_fold(Md5::new(), async |md5, bytes| Ok(md5.chain_update(bytes))).await?.finalize().into()
            }
        };
        let (length, bytes) = (range.end - range.start, self.route.engine().read(object, range).await?);
        let bytes = bytes.map_err(|error| RemoteError::Source(error.to_string())).boxed();
        Ok(with_md5(call, md5).stream(length, bytes).throttled())
    }
}
