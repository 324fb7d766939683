//! ETags and the checksums that clients ask for: computing them, and combining those of parts.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use crc_fast::CrcAlgorithm;
use md5::{Digest as _, Md5};
use minicbor::{Decode, Encode};
use sha1::Sha1;
use sha2::Sha256;

/// The MD5 of the bytes; for a multipart object, the MD5 of its parts' MD5s, and their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ETag {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub md5: [u8; 16],
    #[n(1)]
    pub parts: Option<u16>,
}

impl ETag {
    pub fn single(md5: [u8; 16]) -> Self {
        Self { md5, parts: None }
    }

    pub fn of_parts(parts: impl Iterator<Item = [u8; 16]>) -> Self {
        let (hasher, count) = parts.fold((Md5::new(), 0), |(hasher, count), md5| (hasher.chain_update(md5), count + 1));
        Self { md5: hasher.finalize().into(), parts: Some(count) }
    }

    /// Takes it with or without its quotes.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_matches('"');
        let (md5, parts) = match text.split_once('-') {
            Some((md5, parts)) => (md5, Some(parts.parse().ok()?)),
            None => (text, None),
        };
        Some(Self { md5: hex::FromHex::from_hex(md5).ok()?, parts })
    }
}

/// Without the quotes.
impl fmt::Display for ETag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.md5, &mut digits).map_err(|_| fmt::Error)?;
        f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)?;
        self.parts.map_or(Ok(()), |parts| write!(f, "-{parts}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Algorithm {
    #[n(0)]
    Crc32,
    #[n(1)]
    Crc32c,
    #[n(2)]
    Crc64Nvme,
    #[n(3)]
    Sha1,
    #[n(4)]
    Sha256,
}

impl Algorithm {
    pub const ALL: [Self; 5] = [Self::Crc32, Self::Crc32c, Self::Crc64Nvme, Self::Sha1, Self::Sha256];
    /// What an object gets when its upload names none, as on AWS.
    pub const DEFAULT: Self = Self::Crc64Nvme;

    pub fn name(self) -> &'static str {
        match self {
            Self::Crc32 => "CRC32",
            Self::Crc32c => "CRC32C",
            Self::Crc64Nvme => "CRC64NVME",
            Self::Sha1 => "SHA1",
            Self::Sha256 => "SHA256",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|algorithm| algorithm.name().eq_ignore_ascii_case(name))
    }

    /// The ways in which a multipart upload can use the algorithm, the default first.
    pub fn multipart_types(self) -> &'static [ChecksumType] {
        match self {
            Self::Crc32 | Self::Crc32c => &[ChecksumType::Composite, ChecksumType::FullObject],
            Self::Crc64Nvme => &[ChecksumType::FullObject],
            Self::Sha1 | Self::Sha256 => &[ChecksumType::Composite],
        }
    }

    fn length(self) -> usize {
        match self {
            Self::Crc32 | Self::Crc32c => 4,
            Self::Crc64Nvme => 8,
            Self::Sha1 => 20,
            Self::Sha256 => 32,
        }
    }

    fn crc(self) -> Option<CrcAlgorithm> {
        match self {
            Self::Crc32 => Some(CrcAlgorithm::Crc32IsoHdlc),
            Self::Crc32c => Some(CrcAlgorithm::Crc32Iscsi),
            Self::Crc64Nvme => Some(CrcAlgorithm::Crc64Nvme),
            Self::Sha1 | Self::Sha256 => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum ChecksumType {
    #[n(0)]
    FullObject,
    /// The checksum of the parts' checksums.
    #[n(1)]
    Composite,
}

impl ChecksumType {
    pub fn name(self) -> &'static str {
        match self {
            Self::FullObject => "FULL_OBJECT",
            Self::Composite => "COMPOSITE",
        }
    }

    pub fn parse(name: &str) -> Option<Self> {
        [Self::FullObject, Self::Composite].into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Checksum {
    #[n(0)]
    pub algorithm: Algorithm,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub digest: Vec<u8>,
    /// The number of parts, if the checksum is composite.
    #[n(2)]
    pub parts: Option<u16>,
}

impl Checksum {
    /// Reads base64, with `-N` after it if it is composite.
    pub fn parse(algorithm: Algorithm, text: &str) -> Option<Self> {
        let (digest, parts) = match text.split_once('-') {
            Some((digest, parts)) => (digest, Some(parts.parse().ok()?)),
            None => (text, None),
        };
        let digest = BASE64.decode(digest).ok().filter(|digest| digest.len() == algorithm.length())?;
        Some(Self { algorithm, digest, parts })
    }

    pub fn kind(&self) -> ChecksumType {
        if self.parts.is_some() { ChecksumType::Composite } else { ChecksumType::FullObject }
    }

    /// The checksum of an object, from the checksum and size of each part.
    pub fn of_parts<'c>(
        algorithm: Algorithm,
        kind: ChecksumType,
        parts: impl Iterator<Item = (&'c Self, u64)>,
    ) -> Self {
        if let (ChecksumType::FullObject, Some(crc)) = (kind, algorithm.crc()) {
            let value = |part: &Self| part.digest.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
            let whole = parts.fold(0, |whole, (part, size)| crc_fast::checksum_combine(crc, whole, value(part), size));
            return Self::from_crc(algorithm, whole);
        }
        let (mut running, mut count) = (Running::new(algorithm), 0);
        for (part, _) in parts {
            running.update(&part.digest);
            count += 1;
        }
        Self { parts: Some(count), ..running.finish() }
    }

    fn from_crc(algorithm: Algorithm, crc: u64) -> Self {
        Self { algorithm, digest: crc.to_be_bytes()[8 - algorithm.length()..].to_vec(), parts: None }
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        base64::display::Base64Display::new(&self.digest, &BASE64).fmt(f)?;
        self.parts.map_or(Ok(()), |parts| write!(f, "-{parts}"))
    }
}

enum Running {
    Crc(Algorithm, Box<crc_fast::Digest>),
    Sha1(Sha1),
    Sha256(Sha256),
}

impl Running {
    fn new(algorithm: Algorithm) -> Self {
        match (algorithm, algorithm.crc()) {
            (_, Some(crc)) => Self::Crc(algorithm, Box::new(crc_fast::Digest::new(crc))),
            (Algorithm::Sha1, None) => Self::Sha1(Sha1::new()),
            (_, None) => Self::Sha256(Sha256::new()),
        }
    }

    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Crc(_, crc) => crc.update(bytes),
            Self::Sha1(sha) => sha.update(bytes),
            Self::Sha256(sha) => sha.update(bytes),
        }
    }

    fn finish(self) -> Checksum {
        match self {
            Self::Crc(algorithm, crc) => Checksum::from_crc(algorithm, crc.finalize()),
            Self::Sha1(sha) => Checksum { algorithm: Algorithm::Sha1, digest: sha.finalize().to_vec(), parts: None },
            Self::Sha256(sha) => {
                Checksum { algorithm: Algorithm::Sha256, digest: sha.finalize().to_vec(), parts: None }
            }
        }
    }
}

/// The algorithms to run over a body, beside MD5.
#[derive(Clone, Copy, Default)]
pub struct Wanted([bool; Algorithm::ALL.len()]);

impl Wanted {
    pub fn with(mut self, algorithm: impl Into<Option<Algorithm>>) -> Self {
        if let Some(algorithm) = algorithm.into() {
            self.0[algorithm as usize] = true;
        }
        self
    }
}

pub struct Hasher {
    pub(super) md5: md5_lanes::Md5,
    others: Vec<Running>,
    size: u64,
}

impl Hasher {
    pub fn new(wanted: Wanted) -> Self {
        let others = Algorithm::ALL.into_iter().filter(|&algorithm| wanted.0[algorithm as usize]);
        Self { md5: Default::default(), others: others.map(Running::new).collect(), size: 0 }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.md5.update(bytes);
        self.update_checksums(bytes);
    }

    /// For bytes that `md5` has had already.
    pub(super) fn update_checksums(&mut self, bytes: &[u8]) {
        self.others.iter_mut().for_each(|running| running.update(bytes));
        self.size += bytes.len() as u64;
    }

    /// CRCs take about as long as a copy of the bytes.
    pub(super) fn has_only_crcs(&self) -> bool {
        self.others.iter().all(|running| matches!(running, Running::Crc(..)))
    }

    pub fn finish(self) -> Digests {
        let checksums = self.others.into_iter().map(Running::finish).collect();
        Digests { size: self.size, md5: self.md5.finish(), checksums }
    }
}

pub struct Digests {
    pub size: u64,
    pub md5: [u8; 16],
    checksums: Vec<Checksum>,
}

impl Digests {
    /// `None` unless the algorithm was wanted.
    pub fn get(&self, algorithm: Algorithm) -> Option<&Checksum> {
        self.checksums.iter().find(|checksum| checksum.algorithm == algorithm)
    }
}
