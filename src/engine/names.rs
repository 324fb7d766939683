//! Names that clients choose, checked once so that they cannot be wrong afterwards.

use std::fmt;
use std::net::Ipv4Addr;

use minicbor::{Decode, Encode};

use super::{Error, Result};
use crate::limits::{KEY_BYTES, PARTS};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct BucketName(#[n(0)] String);

impl BucketName {
    /// Applies AWS's rules for general purpose buckets.
    pub fn new(name: &str) -> Result<Self> {
        let is_word = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
        let is_label = |label: &str| {
            label.bytes().next().into_iter().chain(label.bytes().last()).filter(|&b| is_word(b)).count() == 2
        };
        let fault = if !(3..=63).contains(&name.len()) {
            "a name has 3 to 63 characters"
        } else if !name.bytes().all(|byte| is_word(byte) || byte == b'-' || byte == b'.') {
            "a name has only lower-case letters, digits, hyphens and dots"
        } else if !name.split('.').all(is_label) {
            "a name, and each part of it between dots, starts and ends with a letter or a digit"
        } else if name.parse::<Ipv4Addr>().is_ok() {
            "a name cannot be an IP address"
        } else if name == "minio" {
            "the name minio is reserved"
        } else {
            return Ok(Self(name.into()));
        };
        Err(Error::InvalidBucketName(fault))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BucketName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Any 1 to 1,024 bytes of UTF-8. It is never normalised and never becomes a file name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct ObjectKey(#[n(0)] String);

impl ObjectKey {
    pub fn new(key: String) -> Result<Self> {
        match key.len() {
            0 => Err(Error::EmptyKey),
            1..=KEY_BYTES => Ok(Self(key)),
            length => Err(Error::KeyTooLong(length)),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct PartNumber(#[n(0)] u16);

impl PartNumber {
    pub fn parse(text: &str) -> Result<Self> {
        Self::new(text.parse().map_err(|_| Error::InvalidPartNumber)?)
    }

    pub fn new(number: usize) -> Result<Self> {
        number.try_into().ok().filter(|number| (1..=PARTS).contains(number)).map(Self).ok_or(Error::InvalidPartNumber)
    }

    pub fn get(self) -> u16 {
        self.0
    }
}

impl fmt::Display for PartNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
