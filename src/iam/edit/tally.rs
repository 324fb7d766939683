//! Counts what has a limit once for each edit, so that an edit that adds much takes linear time.

use std::collections::HashMap;

use crate::engine::AccountId;
use crate::iam::Directory;
use crate::iam::records::{AccessKey, Kind, entity_place};

/// The account, the user, and whether it is a service account.
type KeyClass = (u64, Option<String>, bool);

#[derive(Clone, Default)]
pub struct Tally {
    entities: HashMap<String, usize>,
    keys: Option<HashMap<KeyClass, usize>>,
}

impl Tally {
    pub fn entities(&mut self, directory: &Directory, account: AccountId, kind: Kind) -> &mut usize {
        self.entities
            .entry(entity_place(account, kind, ""))
            .or_insert_with(|| directory.entities(account, kind).count())
    }

    pub fn keys_like(&mut self, directory: &Directory, key: &AccessKey) -> &mut usize {
        let class = |key: &AccessKey| (key.account.0, key.user.clone(), key.service.is_some());
        let counts = self.keys.get_or_insert_with(|| {
            let mut counts = HashMap::new();
            directory.keys.all().for_each(|key| *counts.entry(class(key)).or_default() += 1);
            counts
        });
        counts.entry(class(key)).or_default()
    }

    /// After anything but an addition.
    pub fn forget(&mut self) {
        *self = Self::default();
    }
}
