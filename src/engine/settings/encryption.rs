//! How an object's data key is kept.

use minicbor::{Decode, Encode};

/// An object's data key, wrapped. Rotating a key replaces this and touches no data.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Envelope {
    #[n(0)]
    pub method: Method,
    /// The master key that wraps it. `None` if the customer's key does.
    #[n(1)]
    pub key_id: Option<String>,
    #[cbor(n(2), with = "minicbor::bytes")]
    pub sealed: Vec<u8>,
    /// SSE-KMS's encryption context, in base64 as it was given.
    #[n(3)]
    pub context: Option<String>,
    /// Only reported back. Every object has a key of its own either way.
    #[n(4)]
    pub bucket_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Method {
    #[n(0)]
    S3,
    #[n(1)]
    Kms,
    #[n(2)]
    Customer,
}

impl Method {
    /// As on AWS, only under SSE-S3 is the ETag the MD5 of the plain text.
    pub fn hides_md5(self) -> bool {
        self != Self::S3
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct DefaultEncryption {
    /// `None` if the setting only blocks SSE-C.
    #[n(0)]
    pub method: Option<Method>,
    #[n(1)]
    pub key_id: Option<String>,
    #[n(2)]
    pub bucket_key: Option<bool>,
    #[n(3)]
    pub blocks_customer_keys: Option<bool>,
}
