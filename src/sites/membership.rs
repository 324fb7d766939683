//! Who is in the group and who is its primary, and the commands that change that.

use std::sync::Arc;

use super::records::{Charter, MEMBERSHIP, Membership};
use super::roster::Imported;
use super::{Group, first_primary, unavailable};
use crate::engine::{Bucket, BucketName, Error, Result, commit};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Revision};

impl Group {
    pub(super) fn charter(&self) -> Arc<Charter> {
        self.charter.load_full()
    }

    /// Takes in what another gateway has made of the charter. Comes before whatever is decided by it.
    pub async fn refresh(&self) -> Result<()> {
        if self.meta.is_shared() {
            self.read_charter().await?;
        }
        Ok(())
    }

    async fn read_charter(&self) -> Result<(Charter, Revision)> {
        let row = self.meta.get(MEMBERSHIP.into()).await?;
        let row = row.ok_or_else(|| Error::Internal("the site's charter is gone".into()))?;
        let Membership { charter, .. } = row.record()?;
        self.note_charter(&charter);
        Ok((charter, row.revision))
    }

    fn note_charter(&self, charter: &Charter) {
        self.charter.rcu(|known| if *charter > **known { Arc::new(charter.clone()) } else { known.clone() });
    }

    /// A site that has left is its own.
    pub fn primary(&self) -> String {
        let charter = self.charter.load();
        if charter.left.iter().any(|site| site == self.name()) {
            return self.name().into();
        }
        charter.primary.as_deref().unwrap_or(first_primary(&self.settings)).into()
    }

    /// Whether `site` is this one, or neither of the two has left.
    pub fn is_with(&self, site: &str) -> bool {
        site == self.name() || !self.charter.load().left.iter().any(|left| left == site || left == self.name())
    }

    /// This site first.
    pub(super) fn members(&self) -> impl Iterator<Item = &str> {
        let all = [self.name()].into_iter().chain(self.peers.iter().map(|peer| peer.name.as_str()));
        all.filter(|site| self.is_with(site))
    }

    pub(super) async fn adopt_charter(&self, charter: Charter) -> Result<()> {
        self.amend(|_| charter.clone()).await
    }

    /// Does nothing unless the new charter is the greater.
    async fn amend(&self, change: impl Fn(Charter) -> Charter) -> Result<()> {
        let mut parted = self.charter_turn.lock().await;
        let has_left = |charter: &Charter| charter.left.iter().any(|it| it == self.name());
        for _ in 0..COMMIT_ATTEMPTS {
            let (mut charter, mut revision) = self.read_charter().await?;
            let new = change(charter.clone());
            if new > charter {
                if has_left(&new) && !has_left(&charter) {
                    self.roster.secede().await.map_err(unavailable)?;
                }
                // A full drive must not keep a primary from stepping down.
                let mut batch = Batch::freeing_space();
                batch.check(MEMBERSHIP.into(), Some(revision));
                batch.put(MEMBERSHIP.into(), &Membership { name: self.name().into(), charter: new.clone() });
                let Some(written) = commit(&*self.meta, batch).await? else { continue };
                self.note_charter(&new);
                let left = new.left.join(", ");
                tracing::info!(primary = self.primary(), epoch = new.epoch, left, "the group changed");
                (charter, revision) = (new, written);
            }
            if parted.as_ref() != Some(&charter) {
                self.part_with_leavers(revision).await?;
                *parted = Some(charter);
            }
            return Ok(());
        }
        Err(Error::Contended)
    }

    /// A site takes its buckets with it, unless the charter has changed since `revision`.
    async fn part_with_leavers(&self, revision: Revision) -> Result<()> {
        let has_left = |bucket: &Bucket| bucket.home.as_ref().is_some_and(|home| !self.is_with(&home.site));
        for bucket in self.buckets(has_left).await? {
            let mut batch = Batch::freeing_space();
            batch.check(MEMBERSHIP.into(), Some(revision));
            // Another gateway may have seen to it.
            if !self.release(&bucket, false, batch).await?
                && self.find(&bucket.name).await?.as_ref().is_some_and(has_left)
            {
                return Err(Error::Contended);
            }
        }
        Ok(())
    }

    /// Makes this site the primary. Returns the one before.
    pub async fn promote(&self, applies: bool) -> Result<String> {
        self.catch_up().await;
        self.refresh().await?;
        let (before, name) = (self.primary(), self.name());
        if self.charter().left.iter().any(|site| site == name) {
            return Err(Error::InvalidRequest(format!("The site {name} has left the group. Have it join first.")));
        }
        if applies && before != name {
            self.amend(|old| Charter { epoch: old.epoch + 1, primary: Some(name.into()), ..old }).await?;
            // Identities that were waiting for a primary are merged now.
            self.catch_up().await;
            self.spread(None).await;
        }
        Ok(before)
    }

    /// At the primary. Returns the buckets that go with the site.
    pub async fn dismiss(&self, site: &str, applies: bool) -> Result<Vec<BucketName>> {
        self.confirm_primacy().await?;
        if site == self.name() {
            return Err(Error::InvalidRequest(format!("The site {site} is the primary. Promote another first.")));
        }
        self.check_may_decide_on(site)?;
        let held = self.buckets(|bucket| bucket.home.as_ref().is_some_and(|home| home.has(site))).await?;
        let is_shared = |bucket: &&Bucket| bucket.home.as_ref().is_some_and(|home| !home.holders.is_empty());
        let shared: Vec<&str> = held.iter().filter(is_shared).map(|bucket| bucket.name.as_str()).collect();
        if !shared.is_empty() {
            return Err(Error::InvalidRequest(format!(
                "The site {site} holds these buckets together with others: {}. Give each the home that is to keep it, \
                 and remove the replication between the two.",
                shared.join(", ")
            )));
        }
        if applies && self.is_with(site) {
            let left = |old: &Charter| [&old.left[..], &[site.to_owned()]].concat();
            self.amend(|old| self.revised(left(&old), old)).await?;
            self.spread(None).await;
        }
        Ok(held.into_iter().map(|bucket| bucket.name).collect())
    }

    /// At the primary. Takes in a site that has left, or whose identities clash with the group's.
    pub async fn admit(&self, site: &str, applies: bool) -> Result<Imported> {
        self.confirm_primacy().await?;
        let peer = self.check_may_decide_on(site)?;
        let unreachable = |cause| unavailable(format_args!("The site {site} cannot join now: {cause}"));
        let imported = self.import_identities(peer, true, applies).await.map_err(unreachable)?;
        if applies {
            if !self.is_with(site) {
                self.amend(|old| self.revised(old.left.iter().filter(|it| *it != site).cloned().collect(), old))
                    .await?;
            }
            // It learns that it is in, the primary learns its buckets, and then the others do.
            self.spread(None).await;
            self.catch_up().await;
            self.spread(None).await;
        }
        Ok(imported)
    }

    fn check_may_decide_on(&self, site: &str) -> Result<&super::peer::Peer> {
        if self.charter().left.iter().any(|left| left == self.name()) {
            let message = format!("The site {} has left the group. Ask one that is in it.", self.name());
            return Err(Error::InvalidRequest(message));
        }
        self.peer(site)
    }

    /// It names the primary, which the config might otherwise find among those that have left.
    fn revised(&self, left: Vec<String>, old: Charter) -> Charter {
        Charter { epoch: old.epoch, serial: old.serial + 1, primary: Some(self.name().into()), left }
    }
}
