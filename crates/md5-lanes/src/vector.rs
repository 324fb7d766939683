//! The compression function of RFC 1321, with one stream in each lane of a vector.

use std::array;
use std::ops::{Add, BitAnd, BitOr, BitXor, Not, Shl, Shr};

use wide::{u32x4, u32x8};

use crate::Block;

const SHIFTS: [[u32; 4]; 4] = [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]];
/// The first 32 bits of the fraction of |sin(1)|, |sin(2)|, and so on.
#[rustfmt::skip]
const SINES: [u32; 64] = [
    0xd76aa478, 0xe8c7b756, 0x242070db, 0xc1bdceee, 0xf57c0faf, 0x4787c62a, 0xa8304613, 0xfd469501,
    0x698098d8, 0x8b44f7af, 0xffff5bb1, 0x895cd7be, 0x6b901122, 0xfd987193, 0xa679438e, 0x49b40821,
    0xf61e2562, 0xc040b340, 0x265e5a51, 0xe9b6c7aa, 0xd62f105d, 0x02441453, 0xd8a1e681, 0xe7d3fbc8,
    0x21e1cde6, 0xc33707d6, 0xf4d50d87, 0x455a14ed, 0xa9e3e905, 0xfcefa3f8, 0x676f02d9, 0x8d2a4c8a,
    0xfffa3942, 0x8771f681, 0x6d9d6122, 0xfde5380c, 0xa4beea44, 0x4bdecfa9, 0xf6bb4b60, 0xbebfbc70,
    0x289b7ec6, 0xeaa127fa, 0xd4ef3085, 0x04881d05, 0xd9d4d039, 0xe6db99e5, 0x1fa27cf8, 0xc4ac5665,
    0xf4292244, 0x432aff97, 0xab9423a7, 0xfc93a039, 0x655b59c3, 0x8f0ccc92, 0xffeff47d, 0x85845dd1,
    0x6fa87e4f, 0xfe2ce6e0, 0xa3014314, 0x4e0811a1, 0xf7537e82, 0xbd3af235, 0x2ad7d2bb, 0xeb86d391,
];

pub trait Vector<const N: usize>:
    Copy
    + From<[u32; N]>
    + Into<[u32; N]>
    + Add<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
}

impl Vector<4> for u32x4 {}
impl Vector<8> for u32x8 {}

/// Takes the first `count` blocks of each stream, of which there are from 1 to `N`. Spare lanes repeat a stream.
pub fn compress<const N: usize, V: Vector<N>>(streams: &mut [(&mut [u32; 4], &[Block])], count: usize) {
    let blocks: [&[Block]; N] = array::from_fn(|lane| &streams[lane % streams.len()].1[..count]);
    let mut state: [V; 4] = array::from_fn(|word| array::from_fn(|lane| streams[lane % streams.len()].0[word]).into());
    let mut words = [[0; N]; 16];
    for index in 0..count {
        for (lane, blocks) in blocks.iter().enumerate() {
            for (word, bytes) in words.iter_mut().zip(blocks[index].as_chunks().0) {
                word[lane] = u32::from_le_bytes(*bytes);
            }
        }
        let mut next = state;
        // Written out, so that every index and shift is a constant.
        macro_rules! rounds {
            ($($round:literal)* ; $steps:tt) => { $(rounds!($round $steps);)* };
            ($round:literal [$($nth:literal)*]) => { $(next = step(next, &words, $round, $nth);)* };
        }
        rounds!(0 1 2 3; [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15]);
        state = [state[0] + next[0], state[1] + next[1], state[2] + next[2], state[3] + next[3]];
    }
    let state: [[u32; N]; 4] = state.map(V::into);
    for (lane, (own, _)) in streams.iter_mut().enumerate() {
        **own = state.map(|word| word[lane]);
    }
}

#[inline(always)]
fn step<const N: usize, V: Vector<N>>(
    [a, b, c, d]: [V; 4],
    words: &[[u32; N]; 16],
    round: usize,
    nth: usize,
) -> [V; 4] {
    let (mixed, word) = match round {
        0 => (d ^ (b & (c ^ d)), nth),
        1 => (c ^ (d & (b ^ c)), 5 * nth + 1),
        2 => (b ^ (c ^ d), 3 * nth + 5),
        _ => (c ^ (b | !d), 7 * nth),
    };
    let sum = a + V::from([SINES[16 * round + nth]; N]) + V::from(words[word % 16]) + mixed;
    let shift = SHIFTS[round][nth % 4];
    [d, b + (sum << shift | sum >> (32 - shift)), b, c]
}
