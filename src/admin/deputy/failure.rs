//! Why a request that was made for a user failed.

use std::fmt::Display;

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::header;
use crate::iam::{self, Code};
use crate::outbound::s3::Refusal;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    #[serde(skip)]
    pub status: StatusCode,
    /// S3's or IAM's.
    pub code: String,
    pub message: String,
    /// Of the request that was refused, which `explain` knows.
    pub request_id: Option<String>,
}

impl Failure {
    pub fn invalid(message: impl Display) -> Self {
        iam::Error::invalid(message).into()
    }

    pub fn internal(cause: impl Display) -> Self {
        Code::ServiceFailure.saying(cause).into()
    }

    pub(super) fn of(head: &http::response::Parts, body: &[u8]) -> Self {
        let (mut code, mut message) = match serde_json::from_slice(body) {
            Ok(Self { code, message, .. }) => (code, message),
            Err(_) => {
                let Refusal { code, message, .. } = Refusal::new(head, body);
                (code, message)
            }
        };
        // The answer to a HEAD has no body.
        if code.is_empty() {
            message = head.status.canonical_reason().unwrap_or_default().into();
            code = message.replace(' ', "");
        }
        let request_id = header(&head.headers, "x-amz-request-id").map(Into::into);
        Self { status: head.status, code, message, request_id }
    }
}

impl From<iam::Error> for Failure {
    fn from(iam::Error { code, mut message }: iam::Error) -> Self {
        if code == Code::ServiceFailure {
            tracing::error!(cause = message, "a call failed");
            message = "The server failed. Its log has the cause.".into();
        }
        Self { status: code.status(), code: format!("{code:?}"), message, request_id: None }
    }
}
