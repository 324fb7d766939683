//! How typed values are stored: one byte of format version, then CBOR with numbered fields.
//!
//! A field or a variant keeps its number for ever. An optional field may be added under a new number. Any other
//! change needs a new version, whose `upgrade` reads the ones before it.

use bytes::Bytes;
use minicbor::{Decode, Encode};

use super::MetaError;

pub trait Record: Encode<()> + for<'b> Decode<'b, ()> {
    const VERSION: u8;

    fn to_stored(&self) -> Bytes {
        let mut stored = Vec::with_capacity(1 + self.size_hint());
        stored.push(Self::VERSION);
        minicbor::encode(self, &mut stored).expect("writing to memory cannot fail");
        stored.into()
    }

    fn from_stored(stored: &[u8]) -> Result<Self, MetaError> {
        match stored.split_first() {
            Some((&version, body)) if version == Self::VERSION => minicbor::decode(body).map_err(damaged::<Self>),
            Some((&version, body)) => Self::upgrade(version, body),
            None => Err(damaged::<Self>("it is empty")),
        }
    }

    /// Reads a record of another version than the present one.
    fn upgrade(version: u8, _body: &[u8]) -> Result<Self, MetaError> {
        Err(damaged::<Self>(format_args!("version {version} is not one that this stowd knows")))
    }

    /// Bytes to allocate before encoding.
    fn size_hint(&self) -> usize {
        255
    }
}

/// Gives each type its present version, where it needs no `upgrade` and no `size_hint`.
macro_rules! records {
    ($($record:ty => $version:expr),+) => {
        $(impl $crate::meta::Record for $record {
            const VERSION: u8 = $version;
        })+
    };
}

pub(crate) use records;

fn damaged<R>(cause: impl std::fmt::Display) -> MetaError {
    MetaError::Damaged(format!("cannot read a {}: {cause}", std::any::type_name::<R>()))
}
