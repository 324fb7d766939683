//! MD5 of several streams at once.
//!
//! Each step of MD5 waits for the one before, so one stream leaves most of a core unused. Several fit in the lanes of
//! the vectors that every x86-64 and ARM64 processor has.

mod vector;

use md5::block_api::compress;
use wide::{u32x4, u32x8};

/// The most streams that gain from being hashed together.
pub const LANES: usize = 8;
const BLOCK: usize = 64;

type Block = [u8; BLOCK];

#[derive(Clone)]
pub struct Md5 {
    state: [u32; 4],
    length: u64,
    /// Holds the bytes after the last whole block.
    partial: Block,
}

impl Default for Md5 {
    fn default() -> Self {
        Self { state: [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476], length: 0, partial: [0; BLOCK] }
    }
}

impl Md5 {
    pub fn update(&mut self, bytes: &[u8]) {
        let blocks = self.take_edges(bytes);
        compress(&mut self.state, blocks);
    }

    pub fn finish(mut self) -> [u8; 16] {
        let bits = self.length.wrapping_mul(8);
        self.update(&[0x80]);
        self.update(&[0; BLOCK][..(2 * BLOCK - 8 - self.held()) % BLOCK]);
        self.update(&bits.to_le_bytes());
        std::array::from_fn(|at| self.state[at / 4].to_le_bytes()[at % 4])
    }

    fn held(&self) -> usize {
        usize::from(self.length.to_le_bytes()[0]) % BLOCK
    }

    /// Deals with the bytes before and after the whole blocks, and returns those for the caller to compress.
    fn take_edges<'b>(&mut self, bytes: &'b [u8]) -> &'b [Block] {
        let held = self.held();
        let (head, rest) = bytes.split_at(bytes.len().min((BLOCK - held) % BLOCK));
        self.partial[held..held + head.len()].copy_from_slice(head);
        if held + head.len() == BLOCK {
            compress(&mut self.state, &[self.partial]);
        }
        let (blocks, tail) = rest.as_chunks();
        self.partial[..tail.len()].copy_from_slice(tail);
        self.length += bytes.len() as u64;
        blocks
    }
}

/// The same as an `update` of each. The streams may be of any number and lengths.
pub fn update_all(streams: Vec<(&mut Md5, &[u8])>) {
    let mut left = Vec::with_capacity(streams.len());
    for (md5, bytes) in streams {
        let blocks = md5.take_edges(bytes);
        left.push((&mut md5.state, blocks));
    }
    loop {
        left.retain(|(_, blocks)| !blocks.is_empty());
        let width = left.len().min(LANES);
        let together = &mut left[..width];
        let Some(count) = together.iter().map(|(_, blocks)| blocks.len()).min() else { return };
        match together {
            [(state, blocks)] => compress(state, blocks),
            _ if width <= 4 => vector::compress::<4, u32x4>(together, count),
            _ => vector::compress::<8, u32x8>(together, count),
        }
        together.iter_mut().for_each(|(_, blocks)| *blocks = &blocks[count..]);
    }
}

#[cfg(test)]
mod tests {
    use md5::Digest;

    use super::*;

    fn content(seed: usize, length: usize) -> Vec<u8> {
        (0..length).map(|at| ((at + seed * 1009).wrapping_mul(2_654_435_761) >> 13).to_le_bytes()[0]).collect()
    }

    #[test]
    fn one_stream_cut_anywhere_matches_the_library() {
        for length in 0..=3 * BLOCK {
            let bytes = content(0, length);
            for cut in 0..=length {
                let mut md5 = Md5::default();
                md5.update(&bytes[..cut]);
                md5.update(&bytes[cut..]);
                assert_eq!(md5.finish(), *md5::Md5::digest(&bytes), "{cut} of {length}");
            }
        }
    }

    #[test]
    fn streams_of_any_number_and_length_match_the_library() {
        for number in 0..=2 * LANES + 1 {
            for spread in [0, 1, 37, BLOCK, 1000] {
                let contents: Vec<_> = (0..number).map(|nth| content(nth, 700 + nth * 5 % 7 * spread)).collect();
                let mut hashers = vec![Md5::default(); number];
                for third in 0..3 {
                    let pieces = contents.iter().map(|it| &it[it.len() * third / 3..it.len() * (third + 1) / 3]);
                    update_all(hashers.iter_mut().zip(pieces).collect());
                }
                for (md5, bytes) in hashers.into_iter().zip(&contents) {
                    assert_eq!(md5.finish(), *md5::Md5::digest(bytes), "{number} streams, {spread} apart");
                }
            }
        }
    }
}
