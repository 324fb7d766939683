//! Takes a parsed request through authentication, routing and authorization to its handler.

use http::Method;
use http::header::{IF_MATCH, IF_NONE_MATCH};

use super::body::RequestBody;
use super::call::{Call, Caller, Wish, expect_owner};
use super::handlers::{adoption, cors, far_source, post, website};
use super::integrity::Integrity;
use super::operations::{self, Handler, Operation};
use super::request::{Premise, Request};
use super::{Code, RequestId, Response, Result, S3Error, Service, features, minio, response, sse, upload_ids};
use crate::access::Resource;
use crate::auth::{Authenticated, Payload};
use crate::engine::{Bucket, BucketName, Error, Intent, ObjectKey, Step, UploadId};
use crate::iam;
use crate::limits::EARLY_XML_BYTES;
use crate::sites::{Errand, servers};
use crate::telemetry::{self, Stage};

fn note_api(operation: &Operation) {
    telemetry::note(|it| it.api = operation.name);
}

impl Service {
    /// On a shared index, reads at once all that the request is likely to need.
    pub(super) async fn dispatch_with_foresight(
        &self,
        request: &mut Request,
        body: &mut RequestBody,
        id: RequestId,
        routed: &mut Option<&'static Operation>,
    ) -> Result<Response> {
        let bucket = request.bucket.as_deref().and_then(|name| BucketName::new(name).ok());
        let key = request.key.clone().and_then(|key| ObjectKey::new(key).ok());
        let step = operations::route(request).ok().and_then(|operation| match operation.handler {
            Handler::Version(_) => {
                let with_bytes = operation.reads_bytes || request.query.has("partNumber");
                Some(Step::Read { id: request.version_id().ok()?, with_bytes })
            }
            _ if matches!(operation.name, "PutObject" | "DeleteObject") => {
                let is_conditional = [IF_MATCH, IF_NONE_MATCH].iter().any(|name| request.headers.contains_key(name));
                Some(Step::Write { is_conditional })
            }
            _ => None,
        });
        let intent = key.as_ref().zip(step).map(|(key, step)| Intent { key, step });
        let dispatch = self.dispatch(request, body, id, routed);
        self.engine.foreseeing(iam::GENERATION.into(), bucket.as_ref(), intent, dispatch).await?
    }

    pub(super) async fn dispatch(
        &self,
        request: &mut Request,
        body: &mut RequestBody,
        id: RequestId,
        routed: &mut Option<&'static Operation>,
    ) -> Result<Response> {
        // A browser sends a preflight without credentials, and a website has none.
        if request.method == Method::OPTIONS {
            telemetry::note(|it| it.api = "Preflight");
            return cors::preflight(self, request).await;
        } else if request.is_website {
            telemetry::note(|it| it.api = "Website");
            let (caller, _) = self.caller(request, Authenticated::anonymous(Payload::Unsigned), id);
            return Box::pin(website::serve(&caller)).await;
        }

        let of_visit = self.authenticator.for_visit(request.visit.as_deref());
        let timer = Stage::Authenticate.time();
        let authenticated = of_visit.as_deref().unwrap_or(&self.authenticator).authenticate(&request.message()).await;
        drop(timer);
        let authenticated = authenticated.inspect_err(|_| operations::route(request).into_iter().for_each(note_api))?;
        if authenticated.is_presigned {
            request.adopt_query_headers()?;
        }
        minio::refuse_extensions(request).inspect_err(|_| operations::route(request).into_iter().for_each(note_api))?;
        let operation = *routed.insert(operations::route(request)?);
        note_api(operation);
        if matches!(operation.handler, Handler::Form) {
            return Box::pin(post::object(self, request, body, authenticated, id)).await;
        }

        let (mut caller, payload) = self.caller(request, authenticated, id);
        caller.check_rate()?;
        if request.errand() == Errand::ReadSource {
            return Box::pin(far_source::lend(&caller)).await;
        }
        let (name, bucket) = self.target(&caller, operation).await?;
        let bucket = bucket.map(|bucket| caller.acting_in(bucket));
        let key = request.key.clone().map(ObjectKey::new).transpose()?;
        body.frame_as(payload, request)?;
        if caller.account().is_some() {
            body.note_sent_by_user();
        }
        if let Some(root) = operation.document {
            let document = async { body.xml(root, &Integrity::of(request)?, EARLY_XML_BYTES).await };
            caller.document = Some(Box::pin(document).await);
        }
        if let (Some(bucket), Some(key), Some(Ok(id))) =
            (&bucket, &key, request.query.get("uploadId").map(upload_ids::parse))
        {
            Box::pin(self.find_upload(&mut caller, bucket, key, id)).await?;
        }

        let is_adoption = adoption::is_taken(request, operation);
        let action = match operation.name {
            "DeleteObject" if is_adoption => "s3:ReplicateDelete",
            _ => operation.action(request.query.has("versionId")),
        };
        let is_supported = features::refuse_unsupported(request, is_adoption);
        let call = move |caller| is_supported.map(move |()| Call { caller, body });
        match (&operation.handler, name, bucket, key) {
            (Handler::Service(handler), ..) => {
                // Under MinIO's policies, ListBuckets authorizes each bucket by itself.
                if operation.name != "ListBuckets" || !caller.identity.principal().has_minio_policy() {
                    caller.allow(action, Resource::Own("arn:aws:s3:::*")).await?;
                }
                handler(call(caller)?).await
            }
            (Handler::NewBucket(handler), Some(name), ..) => {
                caller.allow(action, Resource::Own(&format!("arn:aws:s3:::{name}"))).await?;
                handler(call(caller)?, name).await
            }
            (Handler::Bucket(handler), _, Some(bucket), _) => {
                caller.allow(action, Resource::Bucket(&bucket)).await?;
                handler(call(caller)?, bucket).await
            }
            (Handler::Keys(handler), _, Some(bucket), _) => handler(call(caller)?, bucket).await,
            (Handler::Object(handler), _, Some(bucket), Some(key)) => {
                caller.allow(action, Resource::Key(&bucket, key.as_str())).await?;
                handler(call(caller)?, bucket, key).await
            }
            (Handler::Version(_), _, Some(bucket), Some(key)) if minio::veeam::answers(operation.name, &key) => {
                caller.allow(action, Resource::Key(&bucket, key.as_str())).await?;
                Box::pin(minio::veeam::get(call(caller)?, bucket, key)).await
            }
            (Handler::Version(handler), _, Some(bucket), Some(key)) => {
                let (id, reads_bytes) =
                    (request.version_id()?, operation.reads_bytes || request.query.has("partNumber"));
                let object = caller.find(Wish { bucket: &bucket, key: &key, id, action, reads_bytes }).await?;
                let read = operation
                    .read_event
                    .and_then(|event| self.engine.describe_read(&bucket, &key, event, object.version()).map(Box::new));
                let response = handler(call(caller)?, bucket, key, object).await?;
                read.into_iter()
                    .filter(|_| response.status().is_success())
                    .for_each(|read| self.engine.announce_read(*read));
                Ok(response)
            }
            _ => Err(S3Error::internal("an operation was routed without its target")),
        }
    }

    pub(super) fn caller<'c>(
        &'c self,
        request: &'c Request,
        authenticated: Authenticated,
        id: RequestId,
    ) -> (Caller<'c>, Payload) {
        let Authenticated { identity, region, payload, signed, .. } = authenticated;
        identity.principal().note_as_caller();
        (
            Caller {
                service: self,
                request,
                id,
                identity,
                signed,
                region,
                document: None,
                upload: None,
                settled: None,
            },
            payload,
        )
    }

    async fn find_upload(&self, caller: &mut Caller<'_>, bucket: &Bucket, key: &ObjectKey, id: UploadId) -> Result<()> {
        match self.engine.upload(bucket, key, id).await {
            // A repeated completion is judged by the object that the first one made.
            Err(Error::NoSuchUpload) => {
                let made = self
                    .engine
                    .look_at_object(bucket, key, None)
                    .await
                    .ok()
                    .filter(|object| object.version().upload == Some(id));
                caller.settled = made.map(|object| sse::as_requested(object.version().attributes.encryption.as_ref()));
            }
            upload => {
                caller.settled =
                    Some(caller.upload.insert(Box::new(upload?)).record.conditions.clone().unwrap_or_default())
            }
        }
        Ok(())
    }

    /// The bucket that the request names, once the request is known to be in the right region.
    async fn target(&self, caller: &Caller<'_>, operation: &Operation) -> Result<(Option<BucketName>, Option<Bucket>)> {
        let name = caller.request.bucket.as_deref().map(BucketName::new).transpose();
        let bucket = match &name {
            Ok(Some(name)) if !matches!(operation.handler, Handler::NewBucket(_)) => {
                Some(self.routed_bucket(caller.request, name).await)
            }
            _ => None,
        };
        if operation.checks_region {
            self.check_region(
                caller.request,
                caller.region.as_deref(),
                bucket.as_ref().and_then(|bucket| bucket.as_ref().ok()),
            )?;
        }
        let (name, bucket) = (name?, bucket.transpose()?);
        bucket.iter().try_for_each(|bucket| expect_owner(caller.request, "x-amz-expected-bucket-owner", bucket))?;
        Ok((name, bucket))
    }

    pub(super) async fn bucket_of(&self, request: &Request) -> Result<Bucket> {
        Ok(self.routed_bucket(request, &BucketName::new(request.bucket.as_deref().unwrap_or_default())?).await?)
    }

    /// A write that is no longer for this site would stay here, where no other site looks.
    async fn routed_bucket(&self, request: &Request, name: &BucketName) -> Result<Bucket, Error> {
        let bucket = self.engine.bucket(name).await?;
        match (request.premise, self.sites.group()) {
            (Premise::NoBucket, _) => Err(Error::NoSuchBucket),
            (Premise::ServedHere, Some(group)) if !servers(&bucket).any(|site| site == group.name()) => {
                Err(Error::Contended)
            }
            _ => Ok(bucket),
        }
    }

    /// The refusal names the right region in the two places where SDKs look for it before they try again.
    pub(super) fn check_region(&self, request: &Request, signed: Option<&str>, bucket: Option<&Bucket>) -> Result<()> {
        let called = self.called_region(request);
        let expected = called.filter(|_| bucket.is_none()).unwrap_or(self.region_of(bucket));
        // A bucket that is still to be made can be in any region of the group.
        let could_be = |region| {
            bucket.is_none() && self.sites.group().is_some_and(|it| it.regions().iter().any(|it| it == region))
        };
        match (signed, called) {
            (Some(signed), Some(site)) if signed != site && signed != expected && !could_be(signed) => {
                let message = format!(
                    "The authorization header is malformed; the region '{signed}' is wrong; expecting '{expected}'"
                );
                let error = Code::AuthorizationHeaderMalformed.saying(message);
                Err(error.detail("Region", expected).header(response::BUCKET_REGION, expected))
            }
            _ => Ok(()),
        }
    }
}
