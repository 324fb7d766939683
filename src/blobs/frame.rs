//! The frame format: 64 KiB of payload, a tag if it is encrypted, and a checksum. Only the last frame is shorter.
//!
//! The checksum is the big-endian XXH3-64 of the rest of the frame, seeded with the XXH3-64 of the blob's salt, the
//! frame's number (8 bytes, big-endian) and a last-frame flag (1 byte).
//! So a frame that is damaged, out of place, or from another blob is caught without any key, and so is a blob cut at
//! a frame's end. An empty blob is one empty frame.
//!
//! Encryption is AES-256-GCM. A blob's key is derived from its object's data key and its salt, and a frame's nonce is
//! three zero bytes, its number and its flag.
//!
//! [`compressed`] has the format of a blob whose frames differ in length.

pub mod compressed;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

use minicbor::{Decode, Encode};
use twox_hash::XxHash3_64;

use crate::kms::DataKey;

pub const PAYLOAD: usize = 64 * 1024;
const CHECKSUM: usize = 8;
const TAG: usize = 16;
/// The most that one frame takes.
pub const LONGEST: usize = PAYLOAD + TAG + CHECKSUM;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Cipher {
    #[n(0)]
    Aes256Gcm,
}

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

/// What follows each payload.
pub fn overhead(cipher: Option<Cipher>) -> usize {
    CHECKSUM + if cipher.is_some() { TAG } else { 0 }
}

/// Checks frames without opening them. An inline body is one frame.
pub fn verify(salt: Salt, cipher: Option<Cipher>, run: Run, frames: &[u8]) -> Result<(), Damaged> {
    let (framing, stride) = (Framing::new(salt, None), PAYLOAD + overhead(cipher));
    let total = frames.len().div_ceil(stride).max(1);
    (0..total).try_for_each(|index| {
        match frames[index * stride..frames.len().min((index + 1) * stride)].split_last_chunk() {
            Some((stored, checksum)) if *checksum == framing.checksum(run.place(index, total), stored) => Ok(()),
            _ => Err(Damaged(run.first + index as u64)),
        }
    })
}

/// How the frames of one blob are made.
pub struct Framing {
    pub salt: Salt,
    key: Option<LessSafeKey>,
}

/// Consecutive frames of one blob.
#[derive(Clone, Copy)]
pub struct Run {
    pub first: u64,
    pub ends_blob: bool,
}

impl Run {
    pub const WHOLE: Self = Self { first: 0, ends_blob: true };

    /// Three zero bytes, then the number and the flag of one of the run's `total` frames.
    fn place(self, index: usize, total: usize) -> [u8; 12] {
        let mut place = [0; 12];
        place[3..11].copy_from_slice(&(self.first + index as u64).to_be_bytes());
        place[11] = u8::from(self.ends_blob && index + 1 == total);
        place
    }
}

impl Framing {
    pub fn new(salt: Salt, key: Option<&DataKey>) -> Self {
        let derive = |key: &DataKey| UnboundKey::new(&AES_256_GCM, &key.derive("blob", &salt.0));
        Self { salt, key: key.map(|key| LessSafeKey::new(derive(key).expect("the key has the cipher's length"))) }
    }

    pub fn cipher(&self) -> Option<Cipher> {
        self.key.as_ref().map(|_| Cipher::Aes256Gcm)
    }

    /// What follows each payload.
    pub fn overhead(&self) -> usize {
        overhead(self.cipher())
    }

    pub fn stride(&self) -> usize {
        PAYLOAD + self.overhead()
    }

    /// How many bytes the frames of `size` bytes take.
    pub fn stored_size(&self, size: u64) -> u64 {
        size + count(size) * self.overhead() as u64
    }

    /// Finishes frames whose payloads are already in place, showing each payload to `inspect` first.
    pub fn seal(&self, run: Run, frames: &mut [u8], mut inspect: impl FnMut(&[u8])) {
        let total = frames.len().div_ceil(self.stride());
        for (index, frame) in frames.chunks_mut(self.stride()).enumerate() {
            let place = run.place(index, total);
            let length = frame.len() - self.overhead();
            let (stored, checksum) = frame.split_last_chunk_mut().expect("the writer left room for the checksum");
            let (payload, tag) = stored.split_at_mut(length);
            inspect(payload);
            if let Some(key) = &self.key {
                let made = key.seal_in_place_separate_tag(Nonce::assume_unique_for_key(place), Aad::empty(), payload);
                tag.copy_from_slice(made.expect("a frame is within the cipher's limit").as_ref());
            }
            *checksum = self.checksum(place, stored);
        }
    }

    /// Verifies and decrypts the frames, and moves their payloads together at the front. Returns their length.
    pub fn open(&self, run: Run, frames: &mut [u8]) -> Result<usize, Damaged> {
        let total = frames.len().div_ceil(self.stride()).max(1);
        let mut length = 0;
        for index in 0..total {
            let (start, end) = (index * self.stride(), frames.len().min((index + 1) * self.stride()));
            let size = self.open_frame(run.place(index, total), &mut frames[start..end]);
            let size = size.ok_or(Damaged(run.first + index as u64))?;
            if start > length {
                frames.copy_within(start..start + size, length);
            }
            length += size;
        }
        Ok(length)
    }

    fn open_frame(&self, place: [u8; 12], frame: &mut [u8]) -> Option<usize> {
        let (stored, checksum) = frame.split_last_chunk_mut()?;
        match &self.key {
            _ if *checksum != self.checksum(place, stored) => None,
            Some(key) => Some(key.open_in_place(Nonce::assume_unique_for_key(place), Aad::empty(), stored).ok()?.len()),
            None => Some(stored.len()),
        }
    }

    fn checksum(&self, place: [u8; 12], stored: &[u8]) -> [u8; CHECKSUM] {
        let mut context = [0; 25];
        context[..16].copy_from_slice(&self.salt.0);
        context[16..].copy_from_slice(&place[3..]);
        XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(&context), stored).to_be_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ambient::System;

    const SALT: Salt = Salt([7; 16]);

    fn framings() -> [Framing; 2] {
        [Framing::new(SALT, None), Framing::new(SALT, Some(&DataKey::generate(&System)))]
    }

    fn sealed(framing: &Framing, payload: &[u8]) -> Vec<u8> {
        let room = vec![0; framing.overhead()];
        let mut frames: Vec<u8> = payload.chunks(PAYLOAD).flat_map(|chunk| [chunk, &room].concat()).collect();
        frames.resize(frames.len().max(room.len()), 0);
        framing.seal(Run::WHOLE, &mut frames, |_| {});
        frames
    }

    #[test]
    fn payloads_of_every_edge_size_come_back() {
        for framing in framings() {
            for size in [0, 1, PAYLOAD - 1, PAYLOAD, PAYLOAD + 1, 3 * PAYLOAD] {
                let payload: Vec<u8> = (0..=250).cycle().take(size).collect();
                let mut frames = sealed(&framing, &payload);
                assert_eq!(frames.len() as u64, framing.stored_size(size as u64));
                assert_eq!(framing.open(Run::WHOLE, &mut frames), Ok(size));
                assert_eq!(frames[..size], payload);
            }
        }
    }

    #[test]
    fn every_flipped_bit_is_caught() {
        for framing in framings() {
            let frames = sealed(&framing, b"a short payload");
            for bit in 0..frames.len() * 8 {
                let mut damaged = frames.clone();
                damaged[bit / 8] ^= 1 << (bit % 8);
                assert_eq!(framing.open(Run::WHOLE, &mut damaged), Err(Damaged(0)));
            }
        }
    }

    #[test]
    fn a_frame_is_bound_to_its_blob_its_place_and_the_end() {
        for framing in framings() {
            let (frames, stride) = (sealed(&framing, &vec![1; 3 * PAYLOAD]), framing.stride());
            assert_eq!(framing.open(Run::WHOLE, &mut frames[stride..].to_vec()), Err(Damaged(0)));
            assert_eq!(framing.open(Run::WHOLE, &mut frames[..2 * stride].to_vec()), Err(Damaged(1)));
            assert_eq!(framing.open(Run::WHOLE, &mut []), Err(Damaged(0)));
            assert_eq!(
                Framing { salt: Salt([8; 16]), ..framing }.open(Run::WHOLE, &mut frames.clone()),
                Err(Damaged(0))
            );
        }
    }

    #[test]
    fn only_the_right_key_opens_a_frame_and_no_two_blobs_share_one() {
        let key = DataKey::generate(&System);
        let mut frames = sealed(&Framing::new(SALT, Some(&key)), &[0; 64]);
        assert_ne!(frames[..64], [0; 64]);
        assert_ne!(frames[..64], sealed(&Framing::new(Salt([8; 16]), Some(&key)), &[0; 64])[..64]);
        let other = Framing::new(SALT, Some(&DataKey::generate(&System)));
        assert_eq!(other.open(Run::WHOLE, &mut frames), Err(Damaged(0)));
    }
}
