//! The bytes of every object, and the check of what comes back.
//!
//! An object is a run of one ring of random bytes, starting at a place of its own. Memory therefore depends on neither
//! the size nor the number of objects, sending copies nothing, and checking is a comparison.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;

use crate::ambient::Entropy;
use crate::client::Payload;

/// The ring's length. It is prime, so that a block served from the wrong place cannot match whatever the server's
/// block size, and longer than the windows in which servers compress.
pub const PERIOD: usize = 4_194_301;

/// Puts the starts of neighbouring objects far apart.
const STRIDE: u64 = 2_592_221;

pub struct Content {
    ring: Bytes,
}

/// Compares a body with an object's content as it arrives.
pub struct Check {
    expected: Payload,
    range: Range<u64>,
}

impl Content {
    pub fn new(entropy: &dyn Entropy) -> Self {
        let mut ring = vec![0; PERIOD];
        entropy.fill(&mut ring);
        Self { ring: ring.into() }
    }

    /// A range of the object with this number.
    #[expect(clippy::cast_possible_truncation, reason = "the start is less than PERIOD")]
    pub fn payload(&self, index: u64, range: Range<u64>) -> Payload {
        let period = PERIOD as u64;
        let start = (index % period * STRIDE + range.start % period) % period;
        Payload::cycle(self.ring.clone(), start as usize, range.end - range.start)
    }

    pub fn check(&self, index: u64, range: Range<u64>) -> Check {
        Check { expected: self.payload(index, range.clone()), range }
    }
}

impl Check {
    pub fn feed(&mut self, mut received: &[u8]) -> Result<()> {
        while !received.is_empty() {
            let offset = self.range.end - self.expected.remaining();
            let Some(expected) = self.expected.next_slice(received.len()) else {
                bail!("the body is longer than the {} bytes that were expected", self.length());
            };
            let (piece, rest) = received.split_at(expected.len());
            if piece != expected {
                let equal = piece.iter().zip(&expected).take_while(|(got, wanted)| got == wanted).count();
                bail!("byte {} differs from what was written", offset + equal as u64);
            }
            received = rest;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let received = self.length() - self.expected.remaining();
        ensure!(received == self.length(), "the body ended after {received} of {} bytes", self.length());
        Ok(())
    }

    fn length(&self) -> u64 {
        self.range.end - self.range.start
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::ambient::System;

    /// Long enough to go round the ring.
    const SIZE: u64 = 5 << 20;

    fn body(content: &Content, index: u64, size: u64) -> Vec<u8> {
        let mut payload = content.payload(index, 0..size);
        std::iter::from_fn(|| payload.next_slice(usize::MAX)).collect::<Vec<_>>().concat()
    }

    fn verdict(content: &Content, range: Range<u64>, body: &[u8]) -> Result<(), String> {
        let mut check = content.check(7, range);
        let fed = body.chunks(70_001).try_for_each(|chunk| check.feed(chunk));
        fed.and_then(|()| check.finish()).map_err(|error| error.to_string())
    }

    #[test]
    fn intact_body_passes() {
        let content = Content::new(&System);
        for size in [0, 1, 4096, SIZE] {
            assert_eq!(verdict(&content, 0..size, &body(&content, 7, size)), Ok(()));
        }
    }

    #[test]
    fn range_passes_only_from_its_own_place() {
        let content = Content::new(&System);
        let body = body(&content, 7, SIZE);
        assert_eq!(verdict(&content, 4_500_000..4_500_100, &body[4_500_000..4_500_100]), Ok(()));
        assert!(verdict(&content, 4_500_001..4_500_101, &body[4_500_000..4_500_100]).is_err());
    }

    #[test]
    fn one_wrong_bit_is_caught_and_located() {
        let content = Content::new(&System);
        for offset in [0, 70_001, PERIOD, (5 << 20) - 1] {
            let mut body = body(&content, 7, SIZE);
            body[offset] ^= 1;
            assert_eq!(verdict(&content, 0..SIZE, &body), Err(format!("byte {offset} differs from what was written")));
        }
    }

    #[test]
    fn short_or_long_body_is_caught() {
        let content = Content::new(&System);
        let mut body = body(&content, 7, 4096);
        assert_eq!(verdict(&content, 0..4096, &body[..4095]), Err("the body ended after 4095 of 4096 bytes".into()));
        body.push(0);
        assert!(verdict(&content, 0..4096, &body).unwrap_err().contains("longer"));
    }

    #[test]
    fn objects_differ_from_each_other() {
        let content = Content::new(&System);
        assert_eq!((0..20_000).map(|index| body(&content, index, 16)).collect::<HashSet<_>>().len(), 20_000);
    }
}
