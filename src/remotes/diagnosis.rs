//! Tests a target step by step, and names what is wrong with it. The test leaves no object behind.

use std::fmt;

use http::header::DATE;
use http::{Method, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::limits::DOCUMENT_BYTES;
use super::{Call, Remote, RemoteError};

/// What S3 allows between a request's time and its own.
const MOST_SKEW: SignedDuration = SignedDuration::from_mins(15);

/// An upload is begun under this key, and given up, to see whether writing is allowed.
const TEST_KEY: &str = "stowd-target-test";

#[derive(Clone, Copy, Default)]
pub struct Expectations<'a> {
    pub bucket: Option<&'a str>,
    pub object_lock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Problem {
    Unreachable,
    Certificate,
    Clock,
    Region,
    Credentials,
    Permission,
    Bucket,
    Versioning,
    Lock,
    Protocol,
}

#[derive(Debug)]
pub struct Finding {
    pub problem: Problem,
    pub detail: String,
}

impl Problem {
    fn saying(self, detail: impl fmt::Display) -> Finding {
        Finding { problem: self, detail: detail.to_string() }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", format!("{:?}", self.problem).to_lowercase(), self.detail)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Document {
    status: String,
    object_lock_enabled: String,
    upload_id: String,
}

impl Remote {
    /// Stops at the first thing that is wrong.
    pub async fn diagnose(&self, expected: Expectations<'_>) -> Result<(), Finding> {
        self.trust.endpoint().map_err(|error| Problem::Certificate.saying(error))?;
        let answer = self.check(None).await.map_err(|error| finding(error, "connect"))?;
        self.check_clock(answer.head.headers.get(DATE).and_then(|date| date.to_str().ok()))?;
        self.signer().await.map_err(|error| Problem::Credentials.saying(error))?;
        let Some(bucket) = expected.bucket else {
            return match self.document::<Document>(Call::new(Method::GET, "/"), "list buckets").await {
                // The key is known, and replication needs no list of buckets.
                Ok(_) | Err(Finding { problem: Problem::Permission, .. }) => self.check_region(),
                Err(finding) => Err(finding),
            };
        };
        let get = |query| Call::new(Method::GET, &format!("/{bucket}")).query(query, "");
        let versioning: Document = self.document(get("versioning"), "read the bucket's versioning").await?;
        self.check_region()?;
        if versioning.status != "Enabled" {
            return Err(Problem::Versioning.saying(format!("the bucket {bucket} must have versioning enabled")));
        }
        if expected.object_lock {
            match self.document::<Document>(get("object-lock"), "read the bucket's Object Lock").await {
                Ok(lock) if lock.object_lock_enabled == "Enabled" => {}
                Ok(_) | Err(Finding { problem: Problem::Lock, .. }) => {
                    return Err(Problem::Lock.saying(format!("the bucket {bucket} does not have Object Lock")));
                }
                Err(finding) => return Err(finding),
            }
        }
        self.check_writing(&format!("/{bucket}/{TEST_KEY}")).await
    }

    fn check_clock(&self, date: Option<&str>) -> Result<(), Finding> {
        let theirs = date.and_then(|date| Timestamp::try_from(httpdate::parse_http_date(date).ok()?).ok());
        let Some(skew) = theirs.map(|theirs| theirs.duration_since(self.clock.now())) else { return Ok(()) };
        if skew.abs() < MOST_SKEW {
            return Ok(());
        }
        let (minutes, side) = (skew.abs().as_mins(), if skew.is_negative() { "behind" } else { "ahead of" });
        Err(Problem::Clock.saying(format!("the target's clock is {minutes} minutes {side} this server's")))
    }

    fn check_region(&self) -> Result<(), Finding> {
        let actual = self.signing_region.load();
        if self.region.is_empty() || self.region == **actual {
            return Ok(());
        }
        Err(Problem::Region.saying(format!("the target is in {actual}, not in {}", self.region)))
    }

    async fn check_writing(&self, path: &str) -> Result<(), Finding> {
        let begin = Call::new(Method::POST, path).query("uploads", "").at_most_once();
        let upload: Document = self.document(begin, "write to the bucket").await?;
        let abort = Call::new(Method::DELETE, path).query("uploadId", &upload.upload_id);
        self.fetch(abort, DOCUMENT_BYTES).await.map(drop).map_err(|error| finding(error, "abort an upload"))
    }

    async fn document<T: DeserializeOwned>(&self, call: Call, purpose: &str) -> Result<T, Finding> {
        let answer = self.fetch(call, DOCUMENT_BYTES).await.map_err(|error| finding(error, purpose))?;
        let text = String::from_utf8_lossy(answer.body());
        let document = quick_xml::de::from_str(&text).ok().filter(|_| !text.contains("<html"));
        document.ok_or_else(|| Problem::Protocol.saying(format!("cannot {purpose}: the answer is not S3's")))
    }
}

fn finding(error: RemoteError, purpose: &str) -> Finding {
    let problem = match (error.status(), error.code()) {
        (None, _) if error.is_about_tls() => Problem::Certificate,
        (None, _) => Problem::Unreachable,
        (_, "RequestTimeTooSkewed") => Problem::Clock,
        (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken") => Problem::Credentials,
        (_, "AuthorizationHeaderMalformed" | "InvalidRegion" | "PermanentRedirect") => Problem::Region,
        (_, "NoSuchBucket" | "InvalidBucketName") => Problem::Bucket,
        (_, "ObjectLockConfigurationNotFoundError") => Problem::Lock,
        (Some(StatusCode::FORBIDDEN), _) => Problem::Permission,
        (Some(status), _) if status.is_server_error() => Problem::Unreachable,
        _ => Problem::Protocol,
    };
    let place = match &error {
        RemoteError::Refused { region: Some(region), .. } if problem == Problem::Region => {
            format!("; it is in {region}")
        }
        _ => String::new(),
    };
    problem.saying(format!("cannot {purpose}: {error}{place}"))
}
