//! Chooses the drives for a new blob's shards, and for those of a blob that has lost some.
//!
//! A stripe is as wide as the drives with room allow. With drives out it gets narrower, and keeps its parity.

use std::cmp::Reverse;
use std::sync::Arc;

use crate::blobs::BlobError;
use crate::blobs::pool::{DriveSet, Online, Role, State};
use crate::blobs::storage::{Code, Piece, Placement};
use crate::limits::{STRIPE_SHARDS, UNKNOWN_BLOB_BYTES};

pub struct Plan {
    pub(super) code: Code,
    pub(super) shards: Vec<Shard>,
    /// The shards that must be written.
    pub(super) needed: usize,
    /// Whether drives that are out make it narrower than it should be.
    pub(super) is_narrow: bool,
    /// Shows that the drives may be getting shards that the index does not know yet.
    pub(super) leases: Vec<Arc<()>>,
}

pub(super) enum Shard {
    Keep(Piece),
    Write(Arc<Online>),
}

impl State {
    /// Those with the most room come first, so that drives of all sizes fill up at about the same time.
    fn roomiest(&self) -> Vec<(u64, &Arc<Online>)> {
        let mut drives: Vec<_> = self.usable().map(|drive| (drive.space.recent().for_shards, drive)).collect();
        drives.sort_by_key(|&(room, _)| Reverse(room));
        drives
    }

    fn plan(&self, code: Code, shards: Vec<Shard>, needed: usize, is_narrow: bool) -> Plan {
        let written = shards.iter().filter_map(|shard| match shard {
            Shard::Write(drive) => Some(self.lease(drive.number)),
            Shard::Keep(_) => None,
        });
        Plan { code, leases: written.collect(), shards, needed, is_narrow }
    }
}

impl DriveSet {
    /// `turn` is any number that grows from blob to blob.
    pub fn plan_blob(&self, turn: u64, size: Option<u64>, is_reduced: bool) -> Result<Plan, BlobError> {
        self.plan_whole(&self.state(), turn, size.unwrap_or(UNKNOWN_BLOB_BYTES), is_reduced)
    }

    fn plan_whole(&self, state: &State, turn: u64, size: u64, is_reduced: bool) -> Result<Plan, BlobError> {
        let (drives, active) = (state.roomiest(), state.roster.active().count());
        let parity = self.parities.of(active, is_reduced);
        if drives.len() <= parity {
            return Err(self.too_few_drives());
        }
        let code = |width: usize| Code::new(width - parity, is_reduced);
        let fits = |&width: &usize| drives[width - 1].0 > size / (width - parity) as u64;
        let width = (parity + 1..=drives.len().min(STRIPE_SHARDS)).rev().find(fits).ok_or(BlobError::Full)?;
        let mut chosen: Vec<_> = drives[..width].iter().map(|&(_, drive)| drive.clone()).collect();
        // Only data shards are read, so each drive gets its share of them.
        chosen.sort_by_key(|drive| drive.number);
        chosen.rotate_left(usize::from(turn.to_le_bytes()[0]) % width);
        let (shards, needed) = (chosen.into_iter().map(Shard::Write).collect(), width.min(width - parity + 1));
        Ok(state.plan(code(width), shards, needed, drives.len() < active.min(STRIPE_SHARDS)))
    }

    /// What can be done now for the `bad` pieces and for those on drives that are leaving. With `restripe`, also for
    /// a blob whose width or parity is not what a new one would get. `None` if nothing can, or needs to be.
    pub fn plan_repair(
        &self,
        old: &Placement,
        size: u64,
        bad: &[Piece],
        restripe: bool,
    ) -> Result<Option<Plan>, BlobError> {
        let (state, Some(code)) = (self.state(), old.code) else { return Ok(None) };
        let is_leaving = |piece: &Piece| state.roster.role(piece.drive) != Some(Role::Active);
        let whole = || {
            let plan = self.plan_whole(&state, old.pieces[0].name.serial, size, code.is_reduced)?;
            Ok(Plan { needed: plan.shards.len(), ..plan })
        };
        if restripe
            && let Ok(plan) = whole()
            && !plan.is_narrow
            && (plan.shards.len() - plan.code.data_shards(), plan.shards.len())
                > (old.pieces.len() - code.data_shards(), old.pieces.len())
        {
            return Ok(Some(plan));
        }

        let drives = state.roomiest();
        let with_room = drives.iter().filter(|&&(room, _)| room > code.shard_size(size)).map(|&(_, drive)| drive);
        let mut spare = with_room.clone().filter(|drive| old.pieces.iter().all(|piece| piece.drive != drive.number));
        let (mut shards, mut needed) = (Vec::new(), 0);
        for piece in &old.pieces {
            let own = with_room.clone().find(|drive| drive.number == piece.drive);
            let is_wanted = is_leaving(piece) || bad.contains(piece);
            shards.push(match is_wanted.then(|| own.or_else(|| spare.next())) {
                Some(Some(drive)) => {
                    needed += 1;
                    Shard::Write(drive.clone())
                }
                // A drive that is out may come back and take the shard. Otherwise the stripe has to get narrower.
                Some(None) if drives.len() == state.roster.active().count() => return whole().map(Some),
                Some(None) if state.roster.active().count() < old.pieces.len() => return whole().map(Some),
                _ => Shard::Keep(*piece),
            });
        }
        Ok((needed > 0).then(|| state.plan(code, shards, needed, false)))
    }
}
