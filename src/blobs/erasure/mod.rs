//! Erasure coding: a blob as shards on the drives of a pool, of which any `data` give it back.
//!
//! A blob is cut into stripes of `data` blocks, and Reed-Solomon adds the stripe's parity blocks. The last stripe's
//! blocks shrink to the multiple of 64 bytes that holds it. A shard is one file with one block of each stripe, and
//! after each block its big-endian XXH3-64. That is seeded with the XXH3-64 of the file's name (16 bytes), the
//! stripe's number (8 bytes, big-endian) and the shard's (1 byte).

mod plan;
mod reader;
mod writer;

use twox_hash::XxHash3_64;

pub use self::plan::Plan;
pub use self::reader::ShardReader;
pub use self::writer::ShardWriter;
use super::BlobName;
use super::storage::Code;
use crate::limits::{KIB, STRIPE_BYTES};

const CHECKSUM: usize = 8;
/// The code gives the same parity in all its versions only for multiples of this.
const ALIGNMENT: usize = 64;

impl Code {
    fn new(data: usize, is_reduced: bool) -> Self {
        let block = STRIPE_BYTES.div_ceil(data).next_multiple_of(4 * KIB);
        let narrow = "a stripe has at most 16 blocks and 256 KiB";
        Self { data: data.try_into().expect(narrow), block: block.try_into().expect(narrow), is_reduced }
    }

    fn data_shards(self) -> usize {
        self.data.into()
    }

    fn stripe_bytes(self) -> usize {
        self.data_shards() * self.block as usize
    }

    /// Of a stripe that holds `length` bytes of the blob.
    fn block_for(self, length: usize) -> usize {
        length.div_ceil(self.data_shards()).next_multiple_of(ALIGNMENT)
    }

    /// The stripe that holds a byte of the blob, and how far into the stripe that is.
    fn locate(self, offset: u64) -> (u64, usize) {
        let stripe = self.stripe_bytes() as u64;
        (offset / stripe, usize::try_from(offset % stripe).expect("a stripe fits in memory"))
    }

    /// Of a stripe of a blob of `size` bytes.
    fn block_at(self, stripe: u64, size: u64) -> usize {
        let (last, rest) = self.locate(size);
        if stripe < last { self.block as usize } else { self.block_for(rest) }
    }

    /// Where a stripe's block starts in a shard.
    fn block_start(self, stripe: u64) -> u64 {
        stripe * (u64::from(self.block) + CHECKSUM as u64)
    }

    pub fn shard_size(self, size: u64) -> u64 {
        let (stripes, rest) = self.locate(size);
        self.block_start(stripes) + if rest > 0 { (self.block_for(rest) + CHECKSUM) as u64 } else { 0 }
    }
}

fn checksum(file: BlobName, stripe: u64, shard: usize, block: &[u8]) -> [u8; CHECKSUM] {
    let mut context = [0; 25];
    context[..16].copy_from_slice(&file.to_bytes());
    context[16..24].copy_from_slice(&stripe.to_be_bytes());
    context[24] = shard.to_le_bytes()[0];
    XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(&context), block).to_be_bytes()
}
