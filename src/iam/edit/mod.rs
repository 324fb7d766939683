//! Every way in which identities can change. The IAM API, the admin API and provisioning all come through here, so
//! they share one set of rules. Nothing can refer to a user, a group or a policy that does not exist.

mod accounts;
mod entities;
mod keys;
mod policies;
mod tally;

use std::ops::Deref;
use std::sync::Arc;

pub(super) use self::accounts::{check_account_name, check_email};
pub use self::keys::NewKey;
pub(super) use self::keys::check_halves;
use self::tally::Tally;
use super::Directory;
use crate::ambient::Entropy;
use crate::engine::Time;

/// A copy of the directory that is being changed. After an error it is thrown away.
#[derive(Clone)]
pub struct Edit<'e> {
    directory: Directory,
    now: Time,
    entropy: &'e dyn Entropy,
    /// Of the root credential, which has no row.
    root_key: &'e str,
    tally: Tally,
}

impl<'e> Edit<'e> {
    pub(super) fn new(directory: Directory, now: Time, entropy: &'e dyn Entropy, root_key: &'e str) -> Self {
        Self { directory, now, entropy, root_key, tally: Tally::default() }
    }

    /// Notes an entry of a provision block for the whole group. Returns whether that is the first time.
    pub(super) fn take_turn(&mut self, entry: u64) -> bool {
        match &mut self.directory.lineage {
            Some(lineage) if lineage.seen.provisioned.contains(&entry) => false,
            lineage => lineage.as_mut().is_none_or(|lineage| Arc::make_mut(lineage).seen.provisioned.insert(entry)),
        }
    }

    pub(super) fn finish(self) -> Directory {
        self.directory
    }
}

impl Deref for Edit<'_> {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        &self.directory
    }
}
