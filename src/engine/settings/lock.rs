//! Object Lock: a bucket's default, and a version's retention.

use minicbor::{Decode, Encode};

use crate::engine::Time;

/// A bucket that has this has Object Lock for good.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct LockConfig {
    #[n(0)]
    pub default: Option<(Mode, Period)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Mode {
    #[n(0)]
    Governance,
    #[n(1)]
    Compliance,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Governance => "GOVERNANCE",
            Self::Compliance => "COMPLIANCE",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        [Self::Governance, Self::Compliance].into_iter().find(|mode| mode.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Period {
    #[n(0)]
    Days(#[n(0)] u16),
    #[n(1)]
    Years(#[n(0)] u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Retention {
    #[n(0)]
    pub mode: Mode,
    #[n(1)]
    pub until: Time,
}
