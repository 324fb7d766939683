//! The receiving end: checks what another site offers, fits it to this site, and has the engine take it in.

use bytes::Bytes;
use futures_util::Stream;

use super::Replicator;
use super::route::Failure;
use super::wire::{Cargo, Inventory, Label, Live, Place, State, Verdict};
use crate::engine::records::{Body, Version, Versioning};
use crate::engine::replica::records::{Locks, Mark, Trail, Witness};
use crate::engine::replica::{Comparison, Incoming, LinkId, Loaded, Piece};
use crate::engine::settings::{Envelope, Method, StorageClass};
use crate::engine::{Bucket, ETag, Error, Keying, ListQuery, ObjectKey, Result, Stamp, Tags};
use crate::kms::{DataKey, WrappedKey, WrappingKey};
use crate::limits::STAMP_LEAD;
use crate::limits::{ACL_GRANTS, OBJECT_TAGS, PAGE_ENTRIES, PUT_BYTES};

/// For the offers of one consignment.
pub struct Receiver<'r> {
    pub replicator: &'r Replicator,
    pub bucket: &'r Bucket,
    pub sender: LinkId,
    pub way_back: Option<LinkId>,
    pub only_compares: bool,
    /// `None` for a caller that has no lasting key.
    pub transit: Option<WrappingKey>,
}

fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidRequest(otherwise.into())) }
}

impl Receiver<'_> {
    /// The caller has authorized the offer with its owner and ACL, and checked the headers in it.
    pub async fn receive(&self, key: &ObjectKey, state: State) -> Verdict {
        match self.take(key, state).await.map_err(|error| (matches!(error, Error::Internal(_)), Failure::from(error))) {
            Ok(verdict) => verdict,
            Err((true, cause)) => {
                tracing::error!(bucket = %self.bucket.name, key = key.as_str(), %cause, "cannot take a replica");
                Verdict::Busy("It has failed. Its log has the cause.".into())
            }
            Err((_, Failure::Passing(reason))) => Verdict::Busy(reason),
            Err((_, Failure::Lasting(reason))) => Verdict::Refused(reason),
        }
    }

    async fn take(&self, key: &ObjectKey, state: State) -> Result<Verdict> {
        let (engine, bucket) = (&self.replicator.parts.engine, self.bucket);
        require(bucket.versioning == Versioning::Enabled, "Its bucket does not have versioning enabled.")?;
        let Live { version, needs_class, is_repair, cargo } = match state {
            State::Live(live) => *live,
            State::Gone(gone) => {
                self.check_stamps([gone.version, gone.stamp], &gone.locks)?;
                if self.only_compares {
                    return engine.compare_deletion(bucket, key, &gone).await.map(verdict);
                }
                return engine
                    .accept_deletion(bucket.clone(), key, &gone, self.way_back)
                    .await
                    .map(|()| Verdict::Level);
            }
        };
        let mut version = self.fit(version, needs_class)?;
        if self.only_compares {
            return engine.compare_version(bucket, &Incoming { key, version: &version, is_repair }).await.map(verdict);
        }
        let loaded = match cargo {
            None => None,
            Some(Cargo::Empty) => {
                check_pieces(&version, &[])?;
                self.rewrap(&mut version).await?;
                Some(Loaded::nothing())
            }
            Some(Cargo::Whole(piece, bytes)) => {
                check_pieces(&version, std::slice::from_ref(&piece))?;
                require(piece.part.is_none(), "A part is sent by itself.")?;
                let keying = self.rewrap(&mut version).await?.map(|key| Keying { key, hides_md5: false });
                let stowage = engine.stowage(key, &version.attributes, version.summary.class);
                Some(engine.load_whole(&piece, Vec::from(bytes).into(), stowage, keying).await?)
            }
            Some(Cargo::Pieces(pieces)) => {
                check_pieces(&version, &pieces)?;
                let Some(upload) = engine.arrival(bucket, key, version.summary.stamp, self.sender).await? else {
                    self.rewrap(&mut version).await?;
                    engine.expect_arrival(bucket, key, &version, self.sender).await?;
                    return Ok(Verdict::Missing((0..).take(pieces.len()).collect()));
                };
                version.attributes.encryption.clone_from(&upload.record.attributes.encryption);
                version.summary.class = upload.record.class;
                match engine.load_arrived(&upload, &pieces).await? {
                    Ok(loaded) => Some(loaded),
                    Err(missing) => return Ok(Verdict::Missing(missing)),
                }
            }
        };
        let is_taken =
            engine.accept_version(bucket.clone(), &Incoming { key, version: &version, is_repair }, loaded).await?;
        Ok(if is_taken { Verdict::Level } else { Verdict::Missing(Vec::new()) })
    }

    /// The version as this site would keep it, but for its envelope and its body.
    fn fit(&self, mut version: Version, needs_class: bool) -> Result<Version> {
        let (stamp, locks) = (version.summary.stamp, Locks::of(&version));
        let Trail { is_expiry, outlived, holds, revived, .. } = *version.trail.take().unwrap_or_default();
        let stamps = [Some(stamp), version.tags_stamp, version.acl_stamp, version.hold_stamp, outlived, revived];
        self.check_stamps(stamps.into_iter().flatten(), &locks)?;
        let Version { summary, attributes, .. } = &mut version;
        require(summary.id.stamp().is_none_or(|own| own == stamp), "The version's id is not that of its stamp.")?;
        require(attributes.acl.as_ref().is_none_or(|acl| acl.0.len() <= ACL_GRANTS), "The ACL is too long.")?;
        Tags::new(attributes.tags.pairs().into(), OBJECT_TAGS)?;
        let is_locked = attributes.retention.is_some() || attributes.legal_hold == Some(true);
        require(!is_locked || self.bucket.lock.is_some(), "Its bucket does not have Object Lock.")?;
        let is_blocked =
            self.bucket.encryption.as_ref().is_some_and(|default| default.blocks_customer_keys == Some(true))
                && attributes.encryption.as_ref().is_some_and(|envelope| envelope.method == Method::Customer);
        require(!is_blocked, "Its bucket has blocked uploads with SSE-C.")?;

        match self.replicator.parts.engine.destination(summary.class.name()) {
            Err(error) if needs_class => return Err(error),
            Err(_) => summary.class = StorageClass::Standard,
            Ok(_) => {}
        }
        summary.restored_until = None;
        let trail = Trail { is_replica: true, links: Vec::new(), is_expiry, outlived, holds, revived };
        Ok(Version { body: Body::Empty, trail: Some(Box::new(trail)), ..version })
    }

    fn check_stamps(&self, stamps: impl IntoIterator<Item = Stamp>, locks: &Locks) -> Result<()> {
        let now = self.replicator.parts.engine.now().timestamp();
        let latest = now.checked_add(STAMP_LEAD).map_or(0, |latest| latest.as_microsecond().max(0).cast_unsigned());
        let ticks = stamps.into_iter().chain([locks.retention_stamp]).map(|stamp| stamp.tick);
        let mut ticks = ticks.chain(locks.holds.iter().flat_map(|mark| [mark.set, mark.released]));
        require(ticks.all(|tick| tick <= latest), "It was written by a clock more than a day ahead of the target's.")?;
        require(locks.holds.is_sorted_by(|a, b| a.site < b.site), "Its legal holds are out of order.")
    }

    /// Puts the data key under a master key of this site. Returns a new one if the bucket's default is to encrypt the
    /// version, which is not encrypted yet.
    async fn rewrap(&self, version: &mut Version) -> Result<Option<DataKey>> {
        let (parts, default) = (&self.replicator.parts, self.bucket.encryption.as_ref());
        let (kms, slot) = (&parts.kms, &mut version.attributes.encryption);
        let (mut envelope, key, is_new) = match (slot.clone(), default.and_then(|default| default.method)) {
            (Some(envelope), _) if envelope.method != Method::Customer => {
                let key = self.transit.as_ref().and_then(|transit| transit.open(&envelope.sealed));
                let unreadable = || Error::InvalidRequest("Its data key was not wrapped for this credential.".into());
                (envelope, key.ok_or_else(unreadable)?, false)
            }
            (None, Some(method)) if !version.summary.is_marker() => {
                let key_id = default.and_then(|default| default.key_id.clone());
                let bucket_key =
                    method == Method::Kms && default.is_some_and(|default| default.bucket_key == Some(true));
                let envelope = Envelope { method, key_id, sealed: Vec::new(), context: None, bucket_key };
                (envelope, DataKey::generate(&*parts.entropy), true)
            }
            _ => return Ok(None),
        };
        let named = envelope.key_id.as_deref().filter(|_| envelope.method == Method::Kms);
        let wrapped = kms.wrap(named.unwrap_or(kms.default_key()), &key).await?;
        (envelope.key_id, envelope.sealed) = (Some(wrapped.key_id), wrapped.sealed);
        *slot = Some(envelope);
        Ok(is_new.then_some(key))
    }
}

fn verdict(comparison: Comparison) -> Verdict {
    match comparison {
        Comparison::Level => Verdict::Level,
        Comparison::Missing => Verdict::Missing(Vec::new()),
        Comparison::Behind => Verdict::Behind,
    }
}

fn check_pieces(version: &Version, pieces: &[Piece]) -> Result<()> {
    let (Version { summary, attributes, .. }, claimed) = (version, version.own_etag());
    let is_multipart = claimed.is_some_and(|etag| etag.parts.is_some());
    let fits = |piece: &Piece| {
        piece.size <= PUT_BYTES
            && piece.seal.is_some() == attributes.encryption.is_some()
            && piece.part.as_ref().map(|part| part.md5) == is_multipart.then_some(piece.md5)
    };
    let etag = match pieces {
        _ if pieces.len() > usize::from(u16::MAX) => None,
        _ if is_multipart => Some(ETag::of_parts(pieces.iter().map(|piece| piece.md5))),
        [] => claimed,
        [piece] => Some(ETag::single(piece.md5)),
        _ => None,
    };
    let is_whole = pieces.iter().all(fits) && pieces.iter().map(|piece| piece.size).sum::<u64>() == summary.size;
    require(is_whole && etag == claimed && (etag.is_some() || pieces.is_empty()), "Its pieces do not make the version.")
}

impl Replicator {
    /// The bucket's link that leads to the sender's bucket.
    pub async fn way_back(&self, bucket: &Bucket, sender: Mark) -> Result<Option<LinkId>> {
        for link in bucket.links() {
            let witness = if self.parts.meta.is_shared() {
                self.parts.meta.get(link.id.witness_row()).await?.map(|row| row.record()).transpose()?
            } else {
                self.posts.read().get(&link.id).and_then(|post| *post.witness.lock())
            };
            if matches!(witness, Some(Witness::Stowd(mark)) if mark.is_of_same_bucket(sender)) {
                return Ok(Some(link.id));
            }
        }
        Ok(None)
    }

    pub async fn inventory(&self, bucket: &Bucket, after: &Place) -> Result<Inventory> {
        let query = ListQuery { prefix: "", delimiter: "", marker: &after.key, limit: PAGE_ENTRIES };
        let page = self.parts.engine.list_versions(bucket, &query, after.version.map(|(id, _)| id)).await?;
        let places = page
            .entries
            .into_iter()
            .map(|entry| Place { key: entry.key, version: entry.item.map(|(summary, _)| (summary.id, summary.stamp)) });
        Ok(Inventory(places.collect()))
    }

    /// The caller has authorized the label's key.
    pub async fn receive_piece<E: From<Error>>(
        &self,
        bucket: Bucket,
        key: &ObjectKey,
        Label { sender, version, index, piece, .. }: Label,
        bytes: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<(), E> {
        let engine = &self.parts.engine;
        let upload = engine.arrival(&bucket, key, version, sender).await?.ok_or(Error::NoSuchUpload)?;
        require(piece.size <= PUT_BYTES, "The piece is too large.")?;
        let keying = match upload.record.attributes.encryption.clone().filter(|_| piece.seal.is_none()) {
            Some(Envelope { key_id, sealed, .. }) => {
                let wrapped = WrappedKey { key_id: key_id.unwrap_or_default(), sealed };
                Some(Keying { key: self.parts.kms.unwrap(&wrapped).await.map_err(Error::from)?, hides_md5: false })
            }
            None => None,
        };
        engine.receive_piece((bucket, key, &upload), (index as usize, &piece), bytes, keying).await
    }
}
