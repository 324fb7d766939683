//! When the certificate that TLS is served with is valid.

use crate::admin::Parts;
use crate::engine::Time;

pub struct Validity {
    pub from: Time,
    pub until: Time,
}

impl Validity {
    /// `None` without TLS.
    pub fn of(parts: &Parts) -> Option<Self> {
        let der = (parts.certificate)()?;
        let (_, certificate) = x509_parser::parse_x509_certificate(&der).ok()?;
        let validity = certificate.validity();
        let [from, until] = [validity.not_before, validity.not_after].map(|time| {
            // The date that stands for "never" is a day past the last that can be shown.
            Time::from(jiff::Timestamp::from_second(time.timestamp()).unwrap_or(jiff::Timestamp::MAX))
        });
        Some(Self { from, until })
    }
}
