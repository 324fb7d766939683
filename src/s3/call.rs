//! A request whose sender is known. Every question about its rights goes through here to `access`.

use std::ops::Deref;
use std::sync::Arc;

use http::header::RETRY_AFTER;

use super::body::RequestBody;
use super::facts::RequestFacts;
use super::integrity::Integrity;
use super::request::{Request, host};
use super::xml::Element;
use super::{Code, RequestId, Result, S3Error, Service};
use crate::access::{Accounts, Decision, Excess, Facts, NoFacts, Question, Resource};
use crate::auth::{Identity, Signed};
use crate::engine::records::{BucketRecord, Origin};
use crate::engine::{AccountId, Bucket, Engine, Error, Header, Object, ObjectKey, Upload, VersionId};
use crate::limits::XML_BYTES;
use crate::sites::Errand;

pub struct Caller<'c> {
    pub service: &'c Service,
    pub request: &'c Request,
    pub id: RequestId,
    pub identity: Identity,
    pub signed: Option<Signed>,
    pub region: Option<String>,
    /// The body, if it was read early because policies can test what it says.
    pub document: Option<Result<Option<Element>>>,
    /// The upload that the request names, if it exists.
    pub upload: Option<Box<Upload>>,
    /// The headers that the upload was started with.
    pub settled: Option<Vec<Header>>,
}

/// What a handler gets, once the operation's own action has been authorized.
pub struct Call<'c> {
    pub caller: Caller<'c>,
    pub body: &'c mut RequestBody,
}

impl<'c> Deref for Call<'c> {
    type Target = Caller<'c>;

    fn deref(&self) -> &Caller<'c> {
        &self.caller
    }
}

/// A version that is asked for, and what is to be done with it.
pub struct Wish<'w> {
    pub bucket: &'w Bucket,
    pub key: &'w ObjectKey,
    pub id: Option<VersionId>,
    pub action: &'w str,
    pub reads_bytes: bool,
}

impl<'c> Caller<'c> {
    pub fn engine(&self) -> &'c Arc<Engine> {
        &self.service.engine
    }

    pub fn accounts(&self) -> Arc<Accounts> {
        self.service.iam.accounts()
    }

    /// `None` for an anonymous caller.
    pub fn account(&self) -> Option<AccountId> {
        self.identity.principal().account
    }

    /// The site of the group that the request came to, if that is another.
    pub fn received_at(&self) -> Option<&str> {
        self.request.visit.as_ref().map(|visit| visit.origin.as_str())
    }

    /// What an anonymous caller writes belongs to the bucket's owner.
    pub fn account_in(&self, bucket: &Bucket) -> AccountId {
        self.account().unwrap_or(bucket.owner)
    }

    /// The bucket, so that the events of what is done to it name this request.
    pub fn acting_in(&self, bucket: Bucket) -> Bucket {
        let Request { uri, headers, circumstances, .. } = self.request;
        self.engine().acting_for(bucket, || Origin {
            principal: self.identity.principal().name.clone(),
            address: circumstances.source.to_string(),
            user_agent: circumstances
                .user_agent
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .collect(),
            request_id: self.id.to_string(),
            endpoint: format!("http{}://{}", if circumstances.is_secure { "s" } else { "" }, host(uri, headers)),
        })
    }

    /// Counts the request toward its sender's rate limit.
    pub fn check_rate(&self) -> Result<()> {
        match self.request.errand() {
            // The site that asks would take a refusal for a missing object, or count a copy twice.
            Errand::Look if self.request.method.is_safe() => return Ok(()),
            Errand::ReadSource => return Ok(()),
            Errand::Look | Errand::Serve => {}
        }
        self.service.tunables.rates.admit(self.identity.principal()).map_err(|excess| {
            let Excess { rule, caller, per_second, burst } = excess;
            let message = format!("Please reduce your request rate. The limit is {per_second} a second.");
            let reason = format!("{caller} is past {rule}: {per_second} a second, with a burst of {burst}");
            Code::SlowDown.saying(message).header(RETRY_AFTER, 1).because(reason)
        })
    }

    /// `more` gives condition keys that are particular to this resource.
    pub async fn decide(&self, action: &str, resource: Resource<'_>, more: &dyn Facts) -> Decision {
        let facts = |key: &str| more.get(key).or_else(|| RequestFacts(self).get(key));
        let circumstances = &self.request.circumstances;
        let question =
            Question { principal: self.identity.principal(), action, resource, circumstances, facts: &facts };
        self.service.authorizer.authorize(&question).await
    }

    pub async fn may(&self, action: &str, resource: Resource<'_>) -> bool {
        self.decide(action, resource, &NoFacts).await.is_allowed
    }

    pub async fn allow(&self, action: &str, resource: Resource<'_>) -> Result<()> {
        self.decide(action, resource, &NoFacts).await.into_result(action)
    }

    /// Reads a version and authorizes the action on that very version. That a key has no object is told only to a
    /// caller who may list it, or who could have changed it.
    pub async fn find(&self, wish: Wish<'_>) -> Result<Object> {
        let Wish { bucket, key, id, action, reads_bytes } = wish;
        let version = |name: &str| id.filter(|_| name == "s3:versionid").map(|id| vec![id.to_string()]);
        let engine = self.engine();
        let found = if reads_bytes {
            engine.open_object(bucket, key, id).await
        } else {
            engine.look_at_object(bucket, key, id).await
        };
        let absence = match found {
            Ok(object) => {
                self.decide(action, Resource::Version(bucket, key.as_str(), object.version()), &version)
                    .await
                    .into_result(action)?;
                return Ok(object);
            }
            Err(error @ (Error::NoSuchKey { .. } | Error::NoSuchVersion | Error::IsDeleteMarker { .. })) => error,
            Err(error) => return Err(error.into()),
        };
        let decision = self.decide(action, Resource::Key(bucket, key.as_str()), &version).await;
        // MinIO tells it to exactly those who have the action.
        if decision.is_explicit_deny() || self.identity.principal().has_minio_policy() {
            decision.into_result(action)?;
        } else if !decision.is_allowed || matches!(action, "s3:GetObject" | "s3:GetObjectVersion") {
            let prefix = |name: &str| (name == "s3:prefix").then(|| vec![key.as_str().to_owned()]);
            self.decide("s3:ListBucket", Resource::Bucket(bucket), &prefix).await.into_result(action)?;
        }
        Err(absence.into())
    }

    /// Whether the request bypasses GOVERNANCE retention. Asking without the right is the same as not asking.
    pub async fn bypasses_governance(&self, bucket: &Bucket, key: &ObjectKey) -> Result<bool> {
        let asks = self
            .request
            .header("x-amz-bypass-governance-retention")?
            .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        Ok(asks
            && bucket.lock.is_some()
            && self.may("s3:BypassGovernanceRetention", Resource::Key(bucket, key.as_str())).await)
    }

    /// A condition excludes other writers only where all conditions are tested.
    pub fn check_is_home(&self, bucket: &Bucket, advice: &str) -> Result<()> {
        match bucket.home.as_ref().filter(|_| self.service.sites.check_decides(bucket).is_err()) {
            Some(home) => Err(Code::InvalidRequest.saying(format!(
                "A conditional write must be made at the bucket's home, the site {}. {advice}",
                home.site
            ))),
            None => Ok(()),
        }
    }

    pub fn upload(&self) -> Result<&Upload> {
        Ok(self.upload.as_deref().ok_or(Error::NoSuchUpload)?)
    }

    pub async fn update_bucket(&self, bucket: Bucket, change: impl Fn(&mut BucketRecord)) -> Result<()> {
        let change = |record: &mut BucketRecord| {
            change(record);
            Ok(())
        };
        self.engine().update_bucket(bucket, change).await
    }
}

impl Call<'_> {
    /// The body's root element, which must have this name. `None` if there is no body.
    pub async fn optional_xml(&mut self, root: &str) -> Result<Option<Element>> {
        match self.caller.document.take() {
            Some(document) => document,
            None => self.body.xml(root, &Integrity::of(self.caller.request)?, XML_BYTES).await,
        }
    }

    pub async fn xml(&mut self, root: &str) -> Result<Element> {
        self.optional_xml(root).await?.ok_or_else(no_body)
    }

    /// A document with a lower limit than most.
    pub async fn short_xml(&mut self, root: &str, limit: usize) -> Result<Element> {
        self.body.xml(root, &Integrity::of(self.caller.request)?, limit).await?.ok_or_else(no_body)
    }
}

fn no_body() -> S3Error {
    Code::MissingRequestBodyError.saying("Request Body is empty")
}

pub trait IntoResult {
    fn into_result(self, action: &str) -> Result<()>;
}

impl IntoResult for Decision {
    /// The reason goes to the log, and not to the caller: it can tell of the object.
    fn into_result(self, action: &str) -> Result<()> {
        if self.is_allowed { Ok(()) } else { Err(S3Error::access_denied().because(format_args!("{action} {self}"))) }
    }
}

pub fn expect_owner(request: &Request, header: &str, bucket: &Bucket) -> Result<()> {
    match request.header(header)? {
        Some(expected) if expected != bucket.owner.to_string() && expected != bucket.owner.canonical_id() => {
            Err(S3Error::access_denied().because(format_args!("{header} is not the bucket's owner")))
        }
        _ => Ok(()),
    }
}
