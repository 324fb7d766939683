//! An authorized request, which is all that a handler gets.

use std::sync::Arc;

use super::body::RequestBody;
use super::integrity::Integrity;
use super::operations::Operation;
use super::request::Request;
use super::xml::Element;
use super::{Code, RequestId, Result, S3Error, Service};
use crate::access::{self, Action};
use crate::auth::Identity;
use crate::engine::records::BucketRecord;
use crate::engine::{AccountId, Bucket, Engine};

pub struct Call<'c> {
    pub service: &'c Service,
    pub request: &'c Request,
    pub body: &'c mut RequestBody,
    pub id: RequestId,
    /// The account that owns what the request makes.
    pub account: AccountId,
    identity: Identity,
}

impl<'c> Call<'c> {
    /// The only way to make a call.
    pub fn authorize(
        service: &'c Service,
        request: &'c Request,
        body: &'c mut RequestBody,
        identity: Identity,
        operation: &Operation,
        bucket: Option<&Bucket>,
        id: RequestId,
    ) -> Result<Self> {
        let action = operation.action(request.query.has("versionId"));
        let account = access::authorize(identity.principal(), action, bucket)?;
        if let Some(bucket) = bucket {
            expect_owner(request, "x-amz-expected-bucket-owner", bucket)?;
        }
        Ok(Self { service, request, body, id, account, identity })
    }

    pub fn engine(&self) -> &'c Arc<Engine> {
        &self.service.engine
    }

    /// Authorizes a further resource of the request, such as the source of a copy.
    pub fn allow(&self, action: Action, bucket: &Bucket) -> Result<()> {
        Ok(access::authorize(self.identity.principal(), action, Some(bucket)).map(drop)?)
    }

    pub async fn update_bucket(&self, bucket: Bucket, change: impl Fn(&mut BucketRecord)) -> Result<()> {
        let change = |record: &mut BucketRecord| {
            change(record);
            Ok(())
        };
        Ok(self.engine().update_bucket(bucket, change).await?)
    }

    /// The body's root element, which must have this name. `None` if there is no body.
    pub async fn optional_xml(&mut self, root: &str, integrity: &Integrity) -> Result<Option<Element>> {
        let bytes = self.body.collect(integrity).await?;
        (!bytes.is_empty()).then(|| Element::parse(&bytes, root)).transpose()
    }

    pub async fn xml(&mut self, root: &str) -> Result<Element> {
        let element = self.optional_xml(root, &Integrity::of(self.request)?).await?;
        element.ok_or_else(|| Code::MissingRequestBodyError.saying("Request Body is empty"))
    }
}

pub fn expect_owner(request: &Request, header: &str, bucket: &Bucket) -> Result<()> {
    match request.header(header)? {
        Some(expected) if expected != bucket.owner.to_string() => Err(S3Error::access_denied()),
        _ => Ok(()),
    }
}
