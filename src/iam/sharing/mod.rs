//! Keeps the identities of a group's sites alike.
//!
//! A site takes a copy that has seen all that its own has. Two copies that have each seen something else are merged
//! by the primary, and the result then outranks both. So an empty store replaces nothing, and a site that joins with
//! identities of its own keeps them.

mod author;
mod copy;
pub(super) mod lineage;
mod merge;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

pub(super) use self::author::Author;
use self::lineage::Lineage;
use self::merge::{Merger, Side};
use super::{Directory, Iam, Result, provision};
use crate::meta::Record;
use crate::sites::{Import, Imported, Roster};

impl Directory {
    /// Notes what has changed since `old`, if this site has ever been in a group.
    pub(super) fn marked(mut self, old: &Self, author: u64, is_provisioning: bool) -> Self {
        if let Some(mut lineage) = self.lineage.as_deref().cloned()
            && lineage.note(self.changes_from(old), author)
        {
            lineage.seen.is_provisional &= is_provisioning;
            self.lineage = Some(Arc::new(lineage));
        }
        self
    }

    /// Grants name an account by its id, which the provision block could not give it again.
    fn keeping_accounts_of(mut self, old: &Self) -> Self {
        for account in old.accounts.all() {
            let has_email = account.email.is_some() && self.accounts().any(|other| other.email == account.email);
            if self.account(&account.name).is_err() && !has_email {
                self.accounts.put(account.clone());
            }
        }
        self
    }

    fn with(self, lineage: Lineage) -> Self {
        Self { lineage: Some(Arc::new(lineage)), ..self }
    }
}

/// What comes of meeting another site's copy.
enum Meeting {
    Keep,
    Become(Directory),
    /// The provision block is then applied to it.
    StartOver(Directory),
}

fn meet(ours: Side<'_>, theirs: Side<'_>, import: &Import<'_>, author: u64) -> (Meeting, Imported) {
    let (own, other) = (&ours.lineage.seen, &theirs.lineage.seen);
    let taken = || {
        let seen = other.joined_with(other);
        theirs.directory.clone().with(Lineage { seen, marks: theirs.lineage.marks.clone() })
    };
    let meeting = if other.is_provisional && !(own.is_provisional && import.is_from_primary) {
        Meeting::Keep
    } else if other.covers(own) {
        Meeting::Become(taken())
    } else if own.is_provisional {
        Meeting::StartOver(taken())
    } else if own.covers(other) || !import.is_primary {
        Meeting::Keep
    } else {
        let mut merger = Merger::new(ours, theirs);
        let merged = merger.run(import.site, author);
        let Merger { lineage, adopted, clashes, .. } = merger;
        // A site that was in the group must go on getting revocations, so only a newcomer waits for the operator.
        let is_blocked = !(clashes.is_empty() || import.overrules || own.is_related_to(other));
        let meeting = if is_blocked { Meeting::Keep } else { Meeting::Become(merged.with(lineage)) };
        return (meeting, Imported { adopted, clashes, is_blocked });
    };
    (meeting, Imported::default())
}

impl Iam {
    /// The directory with its lineage, which starts now if it has none.
    pub(super) async fn traced(&self) -> Result<(Arc<Directory>, Arc<Lineage>)> {
        loop {
            let directory = self.directory().await?;
            if let Some(lineage) = directory.lineage.clone() {
                return Ok((directory, lineage));
            }
            let start = |old: &Directory| match old.lineage {
                Some(_) => old.clone(),
                None => self.started_anew(old),
            };
            self.store.change(|old| Ok((start(old), ()))).await?;
        }
    }

    pub(super) fn signed(&self, old: &Directory, make: impl FnOnce(u64) -> Directory) -> Directory {
        self.author.sign(old, self.entropy(), make)
    }

    /// With a lineage that forgets all earlier changes.
    fn started_anew(&self, old: &Directory) -> Directory {
        self.signed(&Directory::default(), |author| old.clone().with(Lineage::starting(old, author)))
    }

    fn import_into(&self, old: &Directory, bytes: &[u8], import: &Import<'_>) -> Result<(Directory, Imported)> {
        let ((directory, lineage), own) = (copy::unpack(bytes, old)?, old.lineage.clone().unwrap_or_default());
        let (ours, theirs) =
            (Side { directory: old, lineage: &own }, Side { directory: &directory, lineage: &lineage });
        let (mut imported, mut fresh_start) = (Imported::default(), None);
        let mut new = self.signed(old, |author| {
            let meeting;
            (meeting, imported) = meet(ours, theirs, import, author);
            match meeting {
                Meeting::Become(new) if import.applies => return new,
                Meeting::StartOver(taken) if import.applies => fresh_start = Some(taken),
                _ => {}
            }
            old.clone()
        });
        if let Some(taken) = fresh_start {
            let mut edit = self.edit(&taken.clone().keeping_accounts_of(old));
            imported.clashes = provision::add_missing(&mut edit, &self.provisioned.load());
            new = self.signed(&taken, |author| edit.finish().marked(&taken, author, true));
        }
        Ok((new, imported))
    }
}

#[async_trait]
impl Roster for Iam {
    async fn edition(&self) -> anyhow::Result<[u8; 32]> {
        Ok(Sha256::digest(self.traced().await?.1.seen.to_stored()).into())
    }

    async fn export(&self) -> anyhow::Result<Vec<u8>> {
        let (directory, lineage) = self.traced().await?;
        Ok(copy::pack(&directory, &lineage)?)
    }

    async fn import(&self, copy: &[u8], import: Import<'_>) -> anyhow::Result<Imported> {
        self.traced().await?;
        Ok(self.store.change(|old| self.import_into(old, copy, &import)).await?)
    }

    async fn rely_on_accounts(&self) -> anyhow::Result<()> {
        let confirm = |old: &Directory| {
            let mut new = old.clone();
            if let Some(lineage) = new.lineage.as_mut().filter(|lineage| lineage.seen.is_provisional) {
                Arc::make_mut(lineage).seen.is_provisional = false;
            }
            Ok((new, ()))
        };
        Ok(self.store.change(confirm).await?)
    }

    async fn secede(&self) -> anyhow::Result<()> {
        Ok(self.store.change(|old| Ok((self.started_anew(old), ()))).await?)
    }
}
