//! Writes the shards of a plan, all at once. It goes on without a drive that fails, for as long as enough are left.

use std::io;
use std::sync::Arc;

use futures_util::future::join_all;
use reed_solomon_simd::ReedSolomonEncoder;

use super::plan::{Plan, Shard};
use super::{CHECKSUM, checksum};
use crate::blobs::drive::NewFile;
use crate::blobs::pool::DriveSet;
use crate::blobs::storage::{Piece, Placement, Written};
use crate::blobs::{BlobError, BlobName, Buffer};

pub struct ShardWriter {
    set: Arc<DriveSet>,
    name: BlobName,
    plan: Plan,
    /// `None` for a shard that is kept, or has failed.
    files: Vec<Option<NewFile>>,
    /// The start of the next stripe.
    carry: Vec<u8>,
    stripes: u64,
}

impl ShardWriter {
    pub async fn create(set: Arc<DriveSet>, name: BlobName, plan: Plan) -> Result<Self, BlobError> {
        let created = join_all(plan.shards.iter().map(async |shard| {
            let Shard::Write(drive) = shard else { return None };
            let folder = drive.files.clone();
            Some(drive.write(move || folder.create(name)).await)
        }))
        .await;
        let mut writer = Self { set, name, plan, files: Vec::new(), carry: Vec::new(), stripes: 0 };
        writer.go_on_with(created)?;
        Ok(writer)
    }

    /// Holds on to `bytes` until its shards are written, so that the pool of buffers bounds their memory too.
    pub async fn append(&mut self, bytes: Buffer) -> Result<(), BlobError> {
        let stripe = self.plan.code.stripe_bytes();
        let (head, rest) = bytes.split_at(bytes.len().min((stripe - self.carry.len()) % stripe));
        self.carry.extend_from_slice(head);
        if !self.carry.is_empty() && self.carry.len() < stripe {
            return Ok(());
        }
        let mut carry = std::mem::take(&mut self.carry);
        let whole = rest.chunks_exact(stripe);
        let tail = whole.remainder();
        let stripes: Vec<&[u8]> = carry.chunks(stripe).chain(whole).collect();
        let blocks = (!stripes.is_empty()).then(|| self.encode(&stripes));
        carry.clear();
        carry.extend_from_slice(tail);
        self.carry = carry;
        match blocks {
            Some(blocks) => self.write(blocks, false).await,
            None => Ok(()),
        }
    }

    pub async fn finish(mut self) -> Result<Written, BlobError> {
        let mut last = std::mem::take(&mut self.carry);
        last.resize(self.plan.code.block_for(last.len()) * self.plan.code.data_shards(), 0);
        let blocks = if last.is_empty() { vec![Vec::new(); self.files.len()] } else { self.encode(&[&last]) };
        self.write(blocks, true).await?;

        let Plan { code, shards, is_narrow, leases, .. } = self.plan;
        let (mut pieces, mut lacking) = (Vec::new(), Vec::new());
        for (shard, file) in shards.iter().zip(&self.files) {
            pieces.push(match shard {
                Shard::Keep(piece) => *piece,
                Shard::Write(drive) => {
                    let piece = Piece { drive: drive.number, name: self.name };
                    lacking.extend(file.is_none().then_some(piece));
                    piece
                }
            });
        }
        let placement = Some(Placement { pool: self.set.name.clone(), pieces, code: Some(code) });
        Ok(Written { placement, lacking, is_narrow, _leases: leases })
    }

    /// What each shard gets of some stripes of one length.
    fn encode(&mut self, stripes: &[&[u8]]) -> Vec<Vec<u8>> {
        let (data, block) = (self.plan.code.data_shards(), stripes[0].len() / self.plan.code.data_shards());
        let room = |file: &Option<NewFile>| if file.is_some() { stripes.len() * (block + CHECKSUM) } else { 0 };
        let mut shards: Vec<Vec<u8>> = self.files.iter().map(|file| Vec::with_capacity(room(file))).collect();
        let valid = "the blocks are of one even size, and as many as were announced";
        let wants_parity = self.files[data..].iter().any(Option::is_some);
        let mut encoder = wants_parity.then(|| ReedSolomonEncoder::new(data, shards.len() - data, block).expect(valid));
        for stripe in stripes {
            let parity = encoder.as_mut().map(|encoder| {
                stripe.chunks(block).for_each(|block| encoder.add_original_shard(block).expect(valid));
                encoder.encode().expect(valid)
            });
            let blocks = stripe.chunks(block).chain(parity.iter().flat_map(|parity| parity.recovery_iter()));
            for (index, block) in blocks.enumerate().filter(|&(index, _)| self.files[index].is_some()) {
                shards[index].extend_from_slice(block);
                shards[index].extend_from_slice(&checksum(self.name, self.stripes, index, block));
            }
            self.stripes += 1;
        }
        shards
    }

    async fn write(&mut self, blocks: Vec<Vec<u8>>, is_last: bool) -> Result<(), BlobError> {
        let files = std::mem::take(&mut self.files);
        let written = join_all(self.plan.shards.iter().zip(files).zip(blocks).map(async |((shard, file), bytes)| {
            let (Shard::Write(drive), Some(mut file)) = (shard, file) else { return None };
            let work = move || {
                file.append(&bytes)?;
                if is_last { file.finish() } else { Ok(()) }.map(|()| file)
            };
            Some(drive.write(work).await)
        }))
        .await;
        self.go_on_with(written)
    }

    fn go_on_with(&mut self, results: Vec<Option<io::Result<NewFile>>>) -> Result<(), BlobError> {
        let mut failure = None;
        let files = results.into_iter().map(|result| result?.map_err(|error| failure = Some(error)).ok());
        self.files = files.collect();
        match failure.map(|error| BlobError::from_io(self.name, error)) {
            _ if self.files.iter().flatten().count() >= self.plan.needed => Ok(()),
            Some(BlobError::Full) => Err(BlobError::Full),
            _ => Err(BlobError::Unavailable(format!("Drives of the pool {} failed during the write.", self.set.name))),
        }
    }
}
