//! What keeps a version from being destroyed, and a retention from being weakened.

use jiff::Span;
use jiff::tz::Offset;

use super::settings::{LockConfig, Mode, Period, Retention};
use super::{Attributes, Error, Result, Time};

/// The circumstances of one attempt to destroy a version or change its retention.
#[derive(Clone, Copy)]
pub(super) struct Guard {
    pub now: Time,
    /// The server's write-once mode.
    pub worm: bool,
    /// Whether the caller has asked to bypass GOVERNANCE retention, and may.
    pub bypass: bool,
}

impl Guard {
    pub fn allow_destroying(self, version: &Attributes) -> Result<()> {
        if self.worm {
            Err(Error::WriteOnce)
        } else if version.legal_hold == Some(true) {
            Err(Error::OnLegalHold)
        } else {
            self.allow_retention(version.retention, None)
        }
    }

    /// A retention in force can only be extended, in the same mode.
    pub fn allow_retention(self, old: Option<Retention>, new: Option<Retention>) -> Result<()> {
        let binds = |old: &Retention| old.until > self.now && !(self.bypass && old.mode == Mode::Governance);
        match old.filter(binds) {
            Some(old) if !new.is_some_and(|new| new.mode == old.mode && new.until >= old.until) => {
                Err(Error::Retained(old))
            }
            _ => Ok(()),
        }
    }
}

impl LockConfig {
    /// The retention of a version that is made now and asks for none.
    pub(super) fn default_retention(self, now: Time) -> Result<Option<Retention>> {
        let Some((mode, period)) = self.default else { return Ok(None) };
        let span = match period {
            Period::Days(days) => Span::new().try_days(days),
            Period::Years(years) => Span::new().try_years(years),
        };
        let until =
            span.and_then(|span| Offset::UTC.to_timestamp(Offset::UTC.to_datetime(now.timestamp()).checked_add(span)?));
        let until = until.map_err(|error| Error::Internal(format!("the default retention has no end: {error}")))?;
        Ok(Some(Retention { mode, until: until.into() }))
    }
}
