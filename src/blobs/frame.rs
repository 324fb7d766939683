//! The frame format: 64 KiB of payload and then a checksum, repeated. Only the last frame is shorter.
//!
//! The checksum is the big-endian XXH3-64 of the rest of the frame, seeded with the XXH3-64 of the blob's salt, the
//! frame's number (8 bytes, big-endian) and a last-frame flag (1 byte). So a frame that is damaged, out of place,
//! or from another blob is caught, and so is a blob cut at a frame's end.
//! An empty blob is one frame with no payload.

use minicbor::{Decode, Encode};
use twox_hash::XxHash3_64;

pub const PAYLOAD: usize = 64 * 1024;
pub const CHECKSUM: usize = 8;
pub const STRIDE: usize = PAYLOAD + CHECKSUM;

/// Random for each blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Salt(#[cbor(n(0), with = "minicbor::bytes")] pub [u8; 16]);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("frame {0} fails its checksum")]
pub struct Damaged(pub u64);

/// How many frames hold `size` bytes.
pub fn count(size: u64) -> u64 {
    size.div_ceil(PAYLOAD as u64).max(1)
}

/// How many bytes the frames of `size` bytes take.
pub fn stored_size(size: u64) -> u64 {
    size + count(size) * CHECKSUM as u64
}

/// Consecutive frames of one blob.
#[derive(Clone, Copy)]
pub struct Run {
    pub salt: Salt,
    pub first: u64,
    pub ends_blob: bool,
}

impl Run {
    pub fn whole(salt: Salt) -> Self {
        Self { salt, first: 0, ends_blob: true }
    }

    /// Fills in the checksums of frames whose payloads are already in place, showing each payload to `inspect`.
    pub fn seal(self, frames: &mut [u8], mut inspect: impl FnMut(&[u8])) {
        let total = frames.len().div_ceil(STRIDE);
        for (index, frame) in frames.chunks_mut(STRIDE).enumerate() {
            let (payload, checksum) = frame.split_last_chunk_mut().expect("the writer left room for the checksum");
            inspect(payload);
            *checksum = self.checksum(index, total, payload);
        }
    }

    /// Verifies the frames and moves their payloads together at the front. Returns the payloads' length.
    pub fn open(self, frames: &mut [u8]) -> Result<usize, Damaged> {
        let total = frames.len().div_ceil(STRIDE).max(1);
        let mut length = 0;
        for index in 0..total {
            let start = index * STRIDE;
            let size = self.verify(index, total, &frames[start..frames.len().min(start + STRIDE)])?.len();
            frames.copy_within(start..start + size, length);
            length += size;
        }
        Ok(length)
    }

    /// The payload of a run of exactly one frame.
    pub fn open_single(self, frame: &[u8]) -> Result<&[u8], Damaged> {
        self.verify(0, 1, frame)
    }

    fn verify(self, index: usize, total: usize, frame: &[u8]) -> Result<&[u8], Damaged> {
        match frame.split_last_chunk() {
            Some((payload, checksum)) if *checksum == self.checksum(index, total, payload) => Ok(payload),
            _ => Err(Damaged(self.first + index as u64)),
        }
    }

    fn checksum(self, index: usize, total: usize, payload: &[u8]) -> [u8; CHECKSUM] {
        let mut context = [0; 25];
        context[..16].copy_from_slice(&self.salt.0);
        context[16..24].copy_from_slice(&(self.first + index as u64).to_be_bytes());
        context[24] = u8::from(self.ends_blob && index + 1 == total);
        XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(&context), payload).to_be_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUN: Run = Run { salt: Salt([7; 16]), first: 0, ends_blob: true };

    fn sealed(payload: &[u8]) -> Vec<u8> {
        let mut frames: Vec<u8> = payload.chunks(PAYLOAD).flat_map(|chunk| [chunk, &[0; CHECKSUM]].concat()).collect();
        frames.resize(frames.len().max(CHECKSUM), 0);
        RUN.seal(&mut frames, |_| {});
        frames
    }

    #[test]
    fn payloads_of_every_edge_size_come_back() {
        for size in [0, 1, PAYLOAD - 1, PAYLOAD, PAYLOAD + 1, 3 * PAYLOAD] {
            let payload: Vec<u8> = (0..=250).cycle().take(size).collect();
            let mut frames = sealed(&payload);
            assert_eq!(frames.len() as u64, stored_size(size as u64));
            assert_eq!(RUN.open(&mut frames), Ok(size));
            assert_eq!(frames[..size], payload);
        }
    }

    #[test]
    fn every_flipped_bit_is_caught() {
        let frames = sealed(b"a short payload");
        for bit in 0..frames.len() * 8 {
            let mut damaged = frames.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(RUN.open(&mut damaged), Err(Damaged(0)));
        }
    }

    #[test]
    fn a_frame_is_bound_to_its_blob_its_place_and_the_end() {
        let frames = sealed(&vec![1; 3 * PAYLOAD]);
        assert_eq!(Run::whole(Salt([8; 16])).open(&mut frames.clone()), Err(Damaged(0)));
        assert_eq!(RUN.open(&mut frames[STRIDE..].to_vec()), Err(Damaged(0)));
        assert_eq!(RUN.open(&mut frames[..2 * STRIDE].to_vec()), Err(Damaged(1)));
        assert_eq!(RUN.open(&mut []), Err(Damaged(0)));
    }
}
