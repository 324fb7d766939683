//! A call whose sender is known, and the shapes that a handler can have.

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Parts;
use super::api::engine_error;
use super::params::Params;
use super::received::Received;
use crate::access::{Circumstances, Facts, Principal, Question, Resource};
use crate::auth::Identity;
use crate::engine::{AccountId, BucketName, Time};
use crate::iam::records::Kind;
use crate::iam::{Code, Directory, Edit, Result};

pub struct Call {
    pub params: Params,
    pub circumstances: Circumstances,
    /// The caller's.
    pub account: AccountId,
    /// What the operation is about, for a handler that serves users, groups and roles alike.
    pub kind: Kind,
    received_at: Option<String>,
    identity: Identity,
}

/// `Null` is an answer with nothing to say.
#[derive(Clone, Copy)]
pub enum Handler {
    Read(fn(&Call, &Directory) -> Result<Value>),
    Write(fn(&Call, &mut Edit<'_>) -> Result<Value>),
    Async(for<'c> fn(&'c Call, &'c Parts) -> BoxFuture<'c, Result<Value>>),
    /// In a group it runs at the primary, as every `Write` does.
    AtPrimary(for<'c> fn(&'c Call, &'c Parts) -> BoxFuture<'c, Result<Value>>),
    /// It changes the settings of the parameter `bucket`, so in a group it runs at that bucket's home.
    AtHome(for<'c> fn(&'c Call, &'c Parts) -> BoxFuture<'c, Result<Value>>),
    /// Its answer is not JSON.
    Download(for<'c> fn(&'c Call, &'c Parts) -> BoxFuture<'c, Result<axum::response::Response>>),
}

impl Call {
    pub fn new(received: &Received, identity: Identity, params: Params, kind: Kind) -> Result<Self> {
        let account = identity.principal().account.ok_or_else(|| Code::AccessDenied.saying("Access Denied"))?;
        let received_at = received.visit.as_ref().map(|visit| visit.origin.clone());
        Ok(Self { params, circumstances: received.circumstances.clone(), account, kind, received_at, identity })
    }

    /// The same caller's call of another route.
    pub(super) fn with(&self, params: Params, kind: Kind) -> Self {
        let Self { circumstances, account, received_at, identity, .. } = self;
        Self {
            params,
            circumstances: circumstances.clone(),
            account: *account,
            kind,
            received_at: received_at.clone(),
            identity: identity.clone(),
        }
    }

    pub fn caller(&self) -> &Principal {
        self.identity.principal()
    }

    /// The site of the group that the call came to, if that is another.
    pub fn received_at(&self) -> Option<&str> {
        self.received_at.as_deref()
    }

    /// A refusal does not name the resource, whose path would tell that it exists.
    pub async fn authorize(
        &self,
        parts: &Parts,
        action: &str,
        resource: Resource<'_>,
        facts: &dyn Facts,
    ) -> Result<()> {
        let principal = self.caller();
        let question = Question { principal, action, resource, circumstances: &self.circumstances, facts };
        if parts.authorizer.authorize(&question).await.is_allowed {
            return Ok(());
        }
        Err(Code::AccessDenied.saying(format_args!("User: {} is not authorized to perform: {action}", principal.arn())))
    }

    pub async fn run(&self, parts: &Parts, handler: Handler) -> Result<Value> {
        match handler {
            Handler::Read(read) => read(self, &*parts.iam.directory().await?),
            Handler::Write(write) => self.change(parts, |edit| write(self, edit)).await,
            Handler::Async(run) | Handler::AtPrimary(run) => run(self, parts).await,
            Handler::Download(_) => Err(Code::ServiceFailure.saying("a download was called for its JSON")),
            Handler::AtHome(run) => {
                let value = run(self, parts).await?;
                if let Some(group) = parts.sites.group() {
                    group.spread(BucketName::new(self.params.text("bucket")?).ok().as_ref()).await;
                }
                Ok(value)
            }
        }
    }

    /// The one way from a call to a change of identities.
    pub async fn change(&self, parts: &Parts, change: impl Fn(&mut Edit<'_>) -> Result<Value>) -> Result<Value> {
        self.check_lasting()?;
        let Some(group) = parts.sites.group() else { return parts.iam.change(change).await };
        group.confirm_primacy().await.map_err(engine_error)?;
        let value = parts.iam.change(change).await?;
        group.spread(None).await;
        Ok(value)
    }

    pub fn check_lasting(&self) -> Result<()> {
        if self.caller().is_temporary {
            return Err(Code::AccessDenied.saying("Temporary credentials cannot change identities or keys."));
        } else if self.caller().is_derived {
            return Err(Code::AccessDenied.saying("A service account cannot change identities or keys."));
        }
        Ok(())
    }
}

/// For a handler with nothing to say.
pub fn done<T>(result: Result<T>) -> Result<Value> {
    result.map(|_| Value::Null)
}

pub fn date(time: Time) -> String {
    format!("{:.0}", time.timestamp())
}
