//! The conditions that a client can put on a read, a write or a delete.

use super::records::Summary;
use super::{ETag, Error, Result};

/// The value of `If-Match` or `If-None-Match`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ETagList {
    Any,
    Of(Vec<ETag>),
}

impl ETagList {
    /// Entries that cannot be an ETag of this server match nothing. Weak ones match like strong ones.
    pub fn parse(text: &str) -> Self {
        if text.trim() == "*" {
            return Self::Any;
        }
        Self::Of(text.split(',').filter_map(|tag| ETag::parse(tag.trim().trim_start_matches("W/"))).collect())
    }

    pub fn matches(&self, version: &Summary) -> bool {
        version.etag.is_some_and(|etag| match self {
            Self::Any => true,
            Self::Of(list) => list.contains(&etag),
        })
    }
}

/// Times are in seconds since 1970.
#[derive(Default)]
pub struct ReadConditions {
    pub if_match: Option<ETagList>,
    pub if_none_match: Option<ETagList>,
    pub if_modified_since: Option<i64>,
    pub if_unmodified_since: Option<i64>,
}

/// A condition that did not hold, by its header's name.
#[derive(Debug, PartialEq, Eq)]
pub enum Unmet {
    Changed(&'static str),
    NotModified(&'static str),
}

impl ReadConditions {
    /// As in RFC 9110, a condition on the ETag replaces the matching one on the time.
    pub fn check(&self, version: &Summary) -> Result<(), Unmet> {
        let modified = version.modified.seconds();
        match (&self.if_match, self.if_unmodified_since) {
            (Some(etags), _) if !etags.matches(version) => return Err(Unmet::Changed("If-Match")),
            (None, Some(since)) if modified > since => return Err(Unmet::Changed("If-Unmodified-Since")),
            _ => {}
        }
        match (&self.if_none_match, self.if_modified_since) {
            (Some(etags), _) if etags.matches(version) => Err(Unmet::NotModified("If-None-Match")),
            (None, Some(since)) if modified <= since => Err(Unmet::NotModified("If-Modified-Since")),
            _ => Ok(()),
        }
    }
}

/// What must be true of a key's current version at the moment that a write commits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum WriteCondition {
    #[default]
    None,
    Absent,
    Matches(ETagList),
}

impl WriteCondition {
    pub(super) fn check(&self, latest: Option<&Summary>) -> Result<()> {
        match (self, latest.filter(|version| !version.is_marker())) {
            (Self::Absent, Some(_)) => Err(Error::PreconditionFailed("If-None-Match")),
            (Self::Matches(_), None) => Err(Error::NoSuchKey { marker: None }),
            (Self::Matches(etags), Some(object)) if !etags.matches(object) => {
                Err(Error::PreconditionFailed("If-Match"))
            }
            _ => Ok(()),
        }
    }
}
