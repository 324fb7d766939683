//! Why a call to a target failed, and whether the target may have acted on it. No message holds a secret.

use std::error::Error;
use std::{io, iter};

use http::StatusCode;

use crate::outbound::s3::Refusal;

const TLS_FAILED: &str = "TLS failed";

#[derive(Clone, Debug, thiserror::Error)]
pub enum RemoteError {
    /// Certainly nothing was sent.
    #[error("the target cannot be reached: {0}")]
    Unreachable(String),
    /// The target may have acted on the call.
    #[error("the call to the target was cut short: {0}")]
    Interrupted(String),
    #[error("the target answered {status}{}{}", after_colon(.code), after_colon(.message))]
    Refused { status: StatusCode, code: String, message: String, region: Option<String> },
    /// The request's own body failed.
    #[error("what was to be sent cannot be read: {0}")]
    Source(String),
}

impl RemoteError {
    /// The status of a refusal.
    pub fn status(&self) -> Option<StatusCode> {
        if let Self::Refused { status, .. } = self { Some(*status) } else { None }
    }

    /// S3's code for a refusal, or else empty.
    pub fn code(&self) -> &str {
        if let Self::Refused { code, .. } = self { code } else { "" }
    }

    pub(super) fn is_about_tls(&self) -> bool {
        matches!(self, Self::Unreachable(cause) | Self::Interrupted(cause) if cause.starts_with(TLS_FAILED))
    }

    /// For the failure of a step that came before the call itself was sent.
    pub(super) fn before_sending(self) -> Self {
        if let Self::Interrupted(cause) = self { Self::Unreachable(cause) } else { self }
    }
}

impl From<Refusal> for RemoteError {
    fn from(Refusal { status, code, message, region }: Refusal) -> Self {
        Self::Refused { status, code, message, region }
    }
}

impl From<hyper::Error> for RemoteError {
    fn from(error: hyper::Error) -> Self {
        match causes(&error).find_map(|cause| cause.downcast_ref::<Self>()) {
            Some(own @ Self::Source(_)) => own.clone(),
            Some(own) => Self::Source(own.to_string()),
            None => Self::Interrupted(root_cause(&error)),
        }
    }
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let root = causes(error).last().unwrap_or(error);
    let inner = root.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
    match inner.and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
        Some(tls) => format!("{TLS_FAILED}: {tls}"),
        None => root.to_string(),
    }
}

fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn after_colon(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!(": {text}") }
}
