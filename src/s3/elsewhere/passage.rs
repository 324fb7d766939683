//! Keeps a write that a holder passes on in order with what its client does at that holder before and after.

use http::Method;
use http::header::RETRY_AFTER;
use tokio::time::{Instant, sleep};

use crate::engine::{self, Bucket, Engine, Error, ObjectKey, VersionId};
use crate::s3::request::Request;
use crate::s3::response::VERSION_ID;
use crate::s3::{Code, Result};
use crate::sites::limits::{CATCH_UP_DEADLINE, REPLICA_PAUSES};
use crate::sites::{Group, Role, shares_deletes};

pub struct Passage {
    pub role: Role,
    /// It takes the write.
    pub site: String,
    pub bucket: Bucket,
    pub key: ObjectKey,
}

impl Passage {
    /// Waits until the other site has all that was written to the key here, which a condition may be about.
    pub async fn clear_way(&self, engine: &Engine, group: &Group) -> Result<()> {
        let Self { site, bucket, key, .. } = self;
        let Some(link) = bucket.links().iter().find(|link| link.is_inner && link.target == *site) else {
            return Ok(());
        };
        let is_paid = || async move {
            Ok::<_, Error>(engine.debts_of(link.id, std::slice::from_ref(key)).await?.iter().all(Vec::is_empty))
        };
        if self.wait_until(group, is_paid).await? {
            return Ok(());
        }
        let message = format!(
            "The site {site} decides this write, and has not got an earlier one to the key from {} yet. Try again or, \
             if it is down, make another holder the home with: stowd admin site rehome",
            group.name()
        );
        Err(Code::ServiceUnavailable.saying(message).header(RETRY_AFTER, 1))
    }

    /// Waits until what the write did is here too. It has succeeded, whatever comes of that.
    pub async fn await_result(&self, engine: &Engine, group: &Group, request: &Request, answer: &http::HeaderMap) {
        let Self { bucket, key, .. } = self;
        let id = answer.get(VERSION_ID).and_then(|value| VersionId::parse(value.to_str().ok()?).ok());
        let destroys =
            request.method == Method::DELETE && request.query.has("versionId") && !request.query.has("tagging");
        let Some(id) = id.filter(|_| !destroys || shares_deletes(bucket, group.name())) else { return };
        let has_arrived = || async move {
            match engine.look_at_object(bucket, key, Some(id)).await {
                Ok(_) | Err(Error::IsDeleteMarker { .. }) => Ok(!destroys),
                Err(Error::NoSuchVersion) => Ok(destroys || engine.was_destroyed(bucket, key, id).await?),
                Err(error) => Err(error),
            }
        };
        let _ = self.wait_until(group, has_arrived).await;
    }

    /// Returns false at the deadline, or once the other site is down.
    async fn wait_until<F>(&self, group: &Group, is_done: impl Fn() -> F) -> engine::Result<bool>
    where
        F: Future<Output = engine::Result<bool>>,
    {
        let (deadline, mut pause) = (Instant::now() + CATCH_UP_DEADLINE, REPLICA_PAUSES.0);
        while !is_done().await? {
            if Instant::now() >= deadline || !group.is_up(&self.site) {
                return Ok(false);
            }
            sleep(pause).await;
            pause = REPLICA_PAUSES.1.min(pause + REPLICA_PAUSES.0);
        }
        Ok(true)
    }
}
