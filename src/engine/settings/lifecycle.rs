//! Lifecycle rules. `engine::lifecycle` applies them.

use minicbor::{Decode, Encode};

use super::StorageClass;
use crate::engine::{Tags, Time};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Lifecycle {
    #[n(0)]
    pub rules: Vec<Rule>,
    /// The value of `x-amz-transition-default-minimum-object-size`, if one was given.
    #[n(1)]
    pub transition_minimum: Option<String>,
}

impl Lifecycle {
    /// The values that `transition_minimum` can have. The first is the default.
    pub const MINIMUMS: [&str; 2] = ["all_storage_classes_128K", "varies_by_storage_class"];
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Rule {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub is_enabled: bool,
    #[n(2)]
    pub filter: Filter,
    #[n(3)]
    pub expiration: Option<Expiration>,
    #[n(4)]
    pub noncurrent: Option<NoncurrentExpiration>,
    #[n(5)]
    pub abort_uploads_after_days: Option<u32>,
    /// Of current and of older versions.
    #[n(6)]
    pub transitions: Option<Vec<Transition>>,
}

impl Rule {
    pub fn transitions(&self) -> &[Transition] {
        self.transitions.as_deref().unwrap_or_default()
    }
}

/// An object must pass all that is set.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Filter {
    #[n(0)]
    pub form: FilterForm,
    #[n(1)]
    pub prefix: Option<String>,
    #[n(2)]
    pub tags: Tags,
    #[n(3)]
    pub larger_than: Option<u64>,
    #[n(4)]
    pub smaller_than: Option<u64>,
}

/// How the filter was written, so that it reads back the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum FilterForm {
    /// A `Prefix` in the rule itself, or nothing.
    #[n(0)]
    Bare,
    #[n(1)]
    Single,
    #[n(2)]
    And,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Expiration {
    #[n(0)]
    Days(#[n(0)] u32),
    #[n(1)]
    Date(#[n(0)] Time),
    /// Whether a delete marker with no version behind it is removed.
    #[n(2)]
    LoneMarkers(#[n(0)] bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct NoncurrentExpiration {
    #[n(0)]
    pub days: u32,
    /// So many of the newest noncurrent versions stay, however old they are.
    #[n(1)]
    pub keep: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Transition {
    #[n(0)]
    pub when: When,
    #[n(1)]
    pub class: StorageClass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum When {
    #[n(0)]
    Days(#[n(0)] u32),
    #[n(1)]
    Date(#[n(0)] Time),
    /// Of an older version. As many of the newest as `keep` says stay where they are.
    #[n(2)]
    Noncurrent {
        #[n(0)]
        days: u32,
        #[n(1)]
        keep: Option<u32>,
    },
}
