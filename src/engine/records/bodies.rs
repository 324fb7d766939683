//! Where a version's bytes are: in a row of the index, or in the blobs that a manifest lists.

use minicbor::{Decode, Encode};

use crate::blobs::BlobName;
use crate::blobs::frame::compressed::{Codec, Compression, Layout};
use crate::blobs::frame::{self, Cipher, Salt};
use crate::engine::{Checksum, PartNumber};
use crate::meta::{Record, records};

/// Where a version's bytes are. The version's row links to the row of the id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Body {
    #[n(0)]
    Empty,
    /// An [`InlineBody`], which belongs to this version alone.
    #[n(1)]
    Inline(#[n(0)] BodyId),
    /// A [`Manifest`], which copies share.
    #[n(2)]
    Manifest(#[n(0)] BodyId),
}

/// Made like a blob's name, so that the rows of bodies are written in key order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct BodyId(#[n(0)] pub BlobName);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct InlineBody {
    #[n(0)]
    pub salt: Salt,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub frame: Vec<u8>,
    #[n(2)]
    pub cipher: Option<Cipher>,
    /// What the frame's payload is compressed with.
    #[n(3)]
    pub codec: Option<Codec>,
}

/// An object's blobs in order. Each blob belongs to one manifest.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Manifest {
    #[n(0)]
    pub first_page: ManifestPage,
    /// Where each further page starts. Those pages have rows of their own, numbered from 1.
    #[n(1)]
    pub more_pages: Vec<PageStart>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct PageStart {
    /// Bytes in the pages before.
    #[n(0)]
    pub offset: u64,
    /// Extents in the pages before.
    #[n(1)]
    pub index: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ManifestPage(#[n(0)] pub Vec<Extent>);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Extent {
    #[n(0)]
    pub blob: Blob,
    /// `None` unless the object was uploaded in parts.
    #[n(1)]
    pub part: Option<PartDigest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Blob {
    #[n(0)]
    pub name: BlobName,
    #[n(1)]
    pub salt: Salt,
    /// Of the original bytes, before they were framed.
    #[n(2)]
    pub size: u64,
    #[n(3)]
    pub cipher: Option<Cipher>,
    #[n(4)]
    pub compression: Option<Compression>,
}

impl Blob {
    /// Of all that its store of blobs holds.
    pub fn stored_size(&self) -> u64 {
        match self.compressed() {
            Some(layout) => layout.stored_size(),
            None => self.size + frame::count(self.size) * frame::overhead(self.cipher) as u64,
        }
    }

    pub fn compressed(&self) -> Option<Layout> {
        self.compression.map(|Compression { frame_bytes, .. }| Layout { salt: self.salt, size: self.size, frame_bytes })
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct PartDigest {
    #[n(0)]
    pub number: PartNumber,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub md5: [u8; 16],
    /// In the upload's algorithm, or the default one if the upload named none.
    #[n(2)]
    pub checksum: Checksum,
}

records!(Manifest => 1, ManifestPage => 1);

impl Record for InlineBody {
    const VERSION: u8 = 1;

    fn size_hint(&self) -> usize {
        self.frame.len() + 32
    }
}
