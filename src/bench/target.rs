//! The bucket and the random prefix that a run writes under.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use http::Method;

use super::keys::Key;
use super::listing::MAX_PAGE_BYTES;
use crate::ambient::Entropy;
use crate::client::{Client, DEFAULT_REGION, Request};
use crate::outbound::s3::bucket_configuration;

#[derive(Clone)]
pub struct Target {
    bucket: String,
    pub(super) prefix: String,
    /// Whether the run makes the bucket, and so removes it.
    pub(super) owns_bucket: bool,
}

impl Target {
    /// A fresh prefix in `bucket`, or in a bucket that is yet to be made.
    pub fn new(bucket: Option<String>, entropy: &dyn Entropy) -> Self {
        let name = format!("stowd-bench-{}", hex::encode(entropy.bytes::<8>()));
        Self { prefix: format!("{name}/"), owns_bucket: bucket.is_none(), bucket: bucket.unwrap_or(name) }
    }

    pub(super) fn bucket_request(&self, method: Method) -> Request {
        Request::new(method, &format!("/{}", self.bucket))
    }

    pub(super) fn object_request(&self, method: Method, key: Key) -> Request {
        Request::new(method, &format!("/{}/{}{key}", self.bucket, self.prefix))
    }

    pub(super) fn list_request(&self, prefix: &str) -> Request {
        self.bucket_request(Method::GET).query("list-type", "2").query("prefix", prefix)
    }

    /// Makes the bucket, or checks that it can be listed, without which the run could not clean up.
    pub(super) async fn prepare(&self, client: &Arc<Client>) -> Result<()> {
        let mut connection = client.connection();
        if !self.owns_bucket {
            let listed = connection.fetch(&self.list_request(&self.prefix), MAX_PAGE_BYTES).await;
            return listed.map(drop).with_context(|| format!("cannot list the bucket {}", self.bucket));
        }
        let guess = client.region();
        let mut made = connection.fetch(&self.create_request(&guess), MAX_PAGE_BYTES).await;
        // The client corrects the region in the signature, but the body names it too.
        if made.is_err() && client.region() != guess {
            made = connection.fetch(&self.create_request(&client.region()), MAX_PAGE_BYTES).await;
        }
        made.map(drop).with_context(|| format!("cannot make the bucket {}", self.bucket))
    }

    fn create_request(&self, region: &str) -> Request {
        let request = self.bucket_request(Method::PUT);
        if region == DEFAULT_REGION {
            return request;
        }
        request.signed_payload(bucket_configuration(region).into())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "s3://{}/{}", self.bucket, if self.owns_bucket { "" } else { &self.prefix })
    }
}
