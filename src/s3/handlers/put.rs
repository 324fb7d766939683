//! PutObject, and what it shares with every other way of making an object.

use super::{acl, adoption, classes, conditions, lock, metadata, tagging};
use crate::access::Resource;
use crate::engine::records::{Event, Summary};
use crate::engine::settings::Envelope;
use crate::engine::{Algorithm, Attributes, Bucket, Engine, Keying, NewObject, ObjectKey, Stowage, Tags};
use crate::kms::DataKey;
use crate::s3::call::{Call, Caller};
use crate::s3::integrity::Integrity;
use crate::s3::request::Request;
use crate::s3::response::{CHECKSUM_TYPE, Reply};
use crate::s3::sse::Choice;
use crate::s3::{Response, Result};

/// What a request's headers say about the object that it makes.
pub struct Draft {
    pub new: NewObject,
    pub encryption: Option<Choice>,
}

/// What the response says about a new object, beside what the engine returns.
pub struct Receipt {
    pub bucket: Bucket,
    pub key: ObjectKey,
    pub tags: Tags,
    pub envelope: Option<Envelope>,
}

impl Draft {
    /// Tags, an ACL that lets others in, and locks each need a right of their own.
    pub async fn of(caller: &Caller<'_>, bucket: Bucket, key: ObjectKey) -> Result<Self> {
        let (request, resource) = (caller.request, Resource::Key(&bucket, key.as_str()));
        let (headers, tags) = (metadata::from_request(request)?, tagging::from_header(request)?);
        let (owner, acl) = acl::for_new_object(caller, &bucket)?;
        if !tags.pairs().is_empty() {
            caller.allow("s3:PutObjectTagging", resource).await?;
        }
        if acl.as_ref().is_some_and(|list| acl::reaches_beyond(list, &[owner, bucket.owner])) {
            caller.allow("s3:PutObjectAcl", resource).await?;
        }
        let (retention, legal_hold) = lock::from_headers(caller, &bucket, &key).await?;
        let attributes = Attributes { headers, tags, acl, retention, legal_hold, encryption: None };
        let (encryption, condition) = (Choice::of(caller, &bucket)?, conditions::for_write(request)?);
        let class = classes::requested(caller)?;
        let mut new = NewObject { bucket, key, owner, attributes, class, condition, provenance: None };
        new.provenance = adoption::provenance(caller, &new).await?;
        Ok(Self { new, encryption })
    }

    /// Does all that can fail before the bytes are taken: the condition, and wrapping `key` or a new data key.
    pub async fn prepare(&mut self, caller: &Caller<'_>, key: Option<DataKey>) -> Result<Option<Keying>> {
        caller.engine().check_write(&self.new).await?;
        let Some(choice) = self.encryption.take() else { return Ok(None) };
        let (envelope, keying) = Box::pin(choice.seal(caller.service, key)).await?;
        self.new.attributes.encryption = Some(envelope);
        Ok(Some(keying))
    }

    pub fn stowage(&self, engine: &Engine) -> Stowage {
        engine.stowage(&self.new.key, &self.new.attributes, self.new.class)
    }

    pub fn receipt(&self) -> Receipt {
        Receipt::of(&self.new.bucket, &self.new.key, &self.new.attributes)
    }
}

impl Receipt {
    pub fn of(bucket: &Bucket, key: &ObjectKey, attributes: &Attributes) -> Self {
        Self {
            bucket: bucket.clone(),
            key: key.clone(),
            tags: attributes.tags.clone(),
            envelope: attributes.encryption.clone(),
        }
    }

    pub fn announce(&self, reply: Reply, request: &Request, written: &Summary) -> Reply {
        reply.new_version(written.id).encryption(self.envelope.as_ref(), request).expiration(
            &self.bucket,
            &self.key,
            written,
            &self.tags,
        )
    }
}

pub async fn object(call: Call<'_>, bucket: Bucket, key: ObjectKey) -> Result<Response> {
    let Call { caller, body } = call;
    let (engine, mut draft) = (caller.engine(), Draft::of(&caller, bucket, key).await?);
    let integrity = Integrity::of(caller.request)?;
    // As on AWS: what cannot be deleted again must be known to have arrived whole.
    let is_locking = draft.new.attributes.retention.is_some() && draft.new.provenance.is_none();
    let integrity = if is_locking { integrity.required()? } else { integrity };
    let (algorithm, keying) =
        (integrity.algorithm().unwrap_or(Algorithm::DEFAULT), draft.prepare(&caller, None).await?);
    if draft.new.bucket.quota.is_some() && draft.new.provenance.is_none() {
        Box::pin(engine.check_quota(&draft.new.bucket, &draft.new.key, body.upload_size()?.unwrap_or(0))).await?;
    }
    let staged = body.stage(engine, &integrity, algorithm, keying, draft.stowage(engine)).await?;
    let receipt = draft.receipt();
    let written = engine.put_object(draft.new, staged, algorithm, Event::Put).await?;

    let checksum = written.checksum.as_ref();
    let reply = receipt.announce(Reply::ok(), caller.request, &written).etag(written.etag).checksum(checksum);
    reply.optional(CHECKSUM_TYPE, checksum.map(|checksum| checksum.kind().name())).done()
}
