//! Brings what a peer knows of buckets into this site's rows. In whatever order it arrives the sites end up alike, and
//! no row that has objects here is ever dropped.

use std::cmp::Reverse;

use super::Group;
use super::records::{self, Grave};
use crate::engine::records::{BucketRecord, Versioning};
use crate::engine::settings::{Home, Standing};
use crate::engine::{Bucket, BucketName, Error, Result};
use crate::limits::COMMIT_ATTEMPTS;
use crate::meta::{Batch, Record};

enum Step {
    Done,
    Clash,
    /// The row changed in between.
    Again,
}

impl From<bool> for Step {
    fn from(is_committed: bool) -> Self {
        if is_committed { Self::Done } else { Self::Again }
    }
}

impl Group {
    /// Returns the names that clash.
    pub(super) async fn take_in(
        &self,
        graves: Vec<Grave>,
        buckets: Vec<(BucketName, BucketRecord)>,
    ) -> Result<Vec<BucketName>> {
        for grave in graves.iter().filter(|grave| !self.is_forgotten(grave)) {
            self.bury(grave).await?;
        }
        let mut clashes = Vec::new();
        'buckets: for (name, record) in buckets {
            let name = BucketName::new(name.as_str())?;
            for _ in 0..COMMIT_ATTEMPTS {
                match self.reconcile(&name, &record).await? {
                    Step::Again => continue,
                    Step::Clash => clashes.push(name),
                    Step::Done => {}
                }
                continue 'buckets;
            }
            return Err(Error::Contended);
        }
        Ok(clashes)
    }

    async fn reconcile(&self, name: &BucketName, theirs: &BucketRecord) -> Result<Step> {
        let Some(home) = theirs.home.as_ref().filter(|home| self.is_with(&home.site)) else { return Ok(Step::Done) };
        if self.meta.get(records::grave(name, home.birth)).await?.is_some() {
            return Ok(Step::Done);
        }
        let mut batch = Batch::default();
        batch.check(records::grave(name, home.birth), None);
        let Some(ours) = self.find(name).await? else {
            return Ok(self.engine.replace_bucket(name, None, Some(theirs.clone()), batch).await?.into());
        };
        match &ours.home {
            Some(own) if own.birth == home.birth && age(theirs) <= age(&ours.shared()) => Ok(Step::Done),
            Some(own) if own.birth == home.birth => {
                Ok(self.engine.store_bucket(&ours, keeping_locks(&ours, theirs.clone()), batch).await?.into())
            }
            Some(own) => self.contest(&ours, own, theirs, home, batch).await,
            None => self.adopt(&ours).await.map(|_| Step::Again),
        }
    }

    /// Two buckets have one name. Only the loser's home gives way, so that the two never both do.
    async fn contest(
        &self,
        ours: &Bucket,
        own: &Home,
        theirs: &BucketRecord,
        other: &Home,
        mut batch: Batch,
    ) -> Result<Step> {
        // A home that lost its store may have made the name again, and then the first is the real one.
        let standing = |home: &Home| (own.site != other.site).then_some(home.standing);
        let rank = |record: &BucketRecord, home| (standing(home), Reverse((record.created, home.birth)));
        if rank(ours, own) > rank(theirs, other) {
            let is_lasting = own.has(self.name()) && standing(other) == Some(Standing::Made);
            return Ok(if is_lasting { Step::Clash } else { Step::Done });
        }
        let is_used = self.engine.is_in_use(ours).await?;
        if own.site != self.name() {
            if is_used || own.has(self.name()) {
                return Ok(Step::Clash);
            }
            return Ok(self.engine.replace_bucket(&ours.name, Some(ours), Some(theirs.clone()), batch).await?.into());
        }
        let grave = Grave { name: ours.name.clone(), birth: own.birth, deleted: self.engine.now() };
        batch.put(records::grave(&ours.name, own.birth), &grave);
        if other.has(self.name()) && own.has(&other.site) && ours.owner == theirs.owner {
            // Each is held where the other is, so they have the same objects or soon will.
            Ok(self.engine.store_bucket(ours, keeping_locks(ours, theirs.clone()), batch).await?.into())
        } else if !is_used && own.holders.is_empty() && own.former.is_empty() && adds_nothing(ours, theirs) {
            Ok(self.engine.replace_bucket(&ours.name, Some(ours), Some(theirs.clone()), batch).await?.into())
        } else if own.standing < Standing::Made {
            let home = Home { standing: Standing::Made, serial: own.serial + 1, ..own.clone() };
            self.engine
                .store_bucket(ours, BucketRecord { home: Some(home), ..ours.shared() }, Batch::default())
                .await?;
            Ok(Step::Again)
        } else {
            Ok(Step::Clash)
        }
    }

    /// A write can come in between a deletion and its arrival here. The bucket then comes back with that write.
    pub(super) async fn bury(&self, grave: &Grave) -> Result<()> {
        let key = records::grave(&grave.name, grave.birth);
        for _ in 0..COMMIT_ATTEMPTS {
            if self.meta.get(key.clone()).await?.is_some() {
                return Ok(());
            }
            let mut batch = Batch::freeing_space();
            batch.put(key.clone(), grave);
            let is_committed = match self.find(&grave.name).await? {
                Some(bucket) if bucket.birth() == Some(grave.birth) => self.release(&bucket, true, batch).await?,
                other => self.engine.note_beside_bucket(&grave.name, other.as_ref(), batch).await?,
            };
            if is_committed {
                return Ok(());
            }
        }
        Err(Error::Contended)
    }

    /// Drops the row or, if there are objects here, makes the bucket this site's own.
    pub(super) async fn release(&self, bucket: &Bucket, keeps_holders: bool, batch: Batch) -> Result<bool> {
        if !self.engine.has_versions(bucket).await? {
            return self.engine.replace_bucket(&bucket.name, Some(bucket), None, batch).await;
        }
        tracing::warn!(bucket = bucket.name.as_str(), "the group no longer has the bucket, but it has objects here");
        let mut record = bucket.shared();
        match record.home.as_mut().filter(|home| keeps_holders && home.has(self.name())) {
            // Holders that each do this arrive at the same birth, and so at one bucket.
            Some(home) => {
                home.birth = home.birth.wrapping_add(1);
                home.move_to(self.name());
            }
            None => (record.home, record.replication) = (Some(self.new_home(self.name(), Standing::Made)), None),
        }
        self.engine.store_bucket(bucket, record, batch).await
    }
}

/// Orders two states of one bucket. The bytes decide only between two sites that each took itself for the home.
fn age(record: &BucketRecord) -> impl Ord + use<> {
    (record.home.as_ref().map(|home| (home.term, home.serial)), record.to_stored())
}

/// Whether nothing is lost if `theirs` takes the place of the empty bucket `ours`.
fn adds_nothing(ours: &Bucket, theirs: &BucketRecord) -> bool {
    let like = |other: &BucketRecord| {
        let (ours, other) = (ours.shared(), other.clone());
        ours == BucketRecord {
            id: ours.id,
            created: ours.created,
            region: ours.region.clone(),
            home: ours.home.clone(),
            ..other
        }
    };
    let is_versioned_alike = ours.versioning == Versioning::Never || ours.versioning == theirs.versioning;
    let plain = BucketRecord { owner: ours.owner, versioning: ours.versioning, ..BucketRecord::default() };
    let is_seed = ours.home.as_ref().is_some_and(|home| home.standing < Standing::Made);
    let is_covered = match like(&plain) {
        true => is_seed || ours.owner == theirs.owner,
        false => is_seed && ours.owner == theirs.owner && is_part_of(ours, theirs),
    };
    like(theirs) || (is_versioned_alike && is_covered)
}

/// Whether each setting that `ours` has is the same in `theirs`, as when both began from one config.
fn is_part_of(ours: &BucketRecord, theirs: &BucketRecord) -> bool {
    fn fits<T: Default + PartialEq>(ours: &T, theirs: &T) -> bool {
        *ours == T::default() || ours == theirs
    }
    macro_rules! all_fit {
        ($($setting:ident)*) => {{
            let BucketRecord { id: _, owner: _, created: _, region: _, versioning: _, home: _, $($setting),* } = ours;
            $(fits($setting, &theirs.$setting))&&*
        }};
    }
    all_fit!(tags acl policy ownership public_access_block lock encryption lifecycle cors website notifications replication quota)
}

/// Settings from a home that had not heard of a lock, or of versioning, must not undo either.
fn keeping_locks(ours: &Bucket, theirs: BucketRecord) -> BucketRecord {
    let mut kept = theirs.clone();
    kept.lock = theirs.lock.or(ours.lock);
    if kept.lock.is_some() {
        kept.versioning = Versioning::Enabled;
    } else if theirs.versioning == Versioning::Never {
        kept.versioning = ours.versioning;
    }
    if kept != theirs {
        kept.home.iter_mut().for_each(|home| home.serial += 1);
    }
    kept
}
