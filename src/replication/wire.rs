//! The messages between two stowd sites. Each is a `Record`, and changes by its rules.
//!
//! | Request | Answer |
//! |---|---|
//! | `GET /BUCKET?stowd-replica` | A [`Standing`] |
//! | `GET /BUCKET?stowd-replica=PLACE` | The [`Inventory`] after that place |
//! | `POST /BUCKET?stowd-replica` with a [`Consignment`] | [`Verdicts`] |
//! | `PUT /BUCKET?stowd-replica=LABEL` with the bytes of a piece | Nothing |
//!
//! A record in a query is in base64 for URLs.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use sha2::{Digest, Sha256};

use super::Runs;
use crate::config::Secret;
use crate::engine::records::Version;
use crate::engine::replica::records::Mark;
use crate::engine::replica::{LinkId, Piece, Tombstone};
use crate::engine::{AccountId, Stamp, VersionId};
use crate::kms::WrappingKey;
use crate::meta::{Record, records};

pub const PARAMETER: &str = "stowd-replica";
/// On GetBucketVersioning, it asks whether the server is stowd, and in the answer it says so.
pub const PEER_HEADER: &str = "x-stowd-peer";

#[derive(Encode, Decode)]
pub struct Standing {
    #[n(0)]
    pub mark: Mark,
    #[n(1)]
    pub is_versioned: bool,
    #[n(2)]
    pub has_lock: bool,
    #[n(3)]
    pub runs: Runs,
}

#[derive(Encode, Decode)]
pub struct Consignment {
    #[n(0)]
    pub sender: LinkId,
    /// Of the sender's bucket. Owners and ACLs are kept only if the receiver's has the same.
    #[n(1)]
    pub owner: AccountId,
    /// Asks for the verdicts, and changes nothing.
    #[n(2)]
    pub only_compares: bool,
    /// Those of one key are next to each other, and are taken in order.
    #[n(3)]
    pub offers: Vec<Offer>,
    /// The sender's bucket.
    #[n(4)]
    pub from: Mark,
}

#[derive(Encode, Decode)]
pub struct Offer {
    #[n(0)]
    pub key: String,
    #[n(1)]
    pub state: State,
}

#[derive(Encode, Decode)]
pub enum State {
    #[n(0)]
    Live(#[n(0)] Box<Live>),
    #[n(1)]
    Gone(#[n(0)] Tombstone),
}

#[derive(Encode, Decode)]
pub struct Live {
    /// With cargo, a data key that a master key wraps is wrapped by [`transit_key`] instead.
    #[n(0)]
    pub version: Version,
    /// Whether a rule chose its class. If not, a receiver that lacks the class takes `STANDARD`.
    #[n(1)]
    pub needs_class: bool,
    #[n(2)]
    pub is_repair: bool,
    #[n(3)]
    pub cargo: Option<Cargo>,
}

#[derive(Encode, Decode)]
pub enum Cargo {
    /// A delete marker or an empty object.
    #[n(0)]
    Empty,
    #[n(1)]
    Whole(#[n(0)] Piece, #[n(1)] ByteVec),
    /// They are sent one by one, and then the version is offered again.
    #[n(2)]
    Pieces(#[n(0)] Vec<Piece>),
}

/// With the receiver's bucket once it had taken the offers.
#[derive(Encode, Decode)]
pub struct Verdicts(#[n(0)] pub Vec<Verdict>, #[n(1)] pub Mark);

#[derive(Clone, Encode, Decode)]
pub enum Verdict {
    /// The receiver has that state, or a later one, durably.
    #[n(0)]
    Level,
    /// It lacks the version, and of the pieces that were named it lacks these.
    #[n(1)]
    Missing(#[n(0)] Vec<u32>),
    #[n(2)]
    Behind,
    #[n(3)]
    Refused(#[n(0)] String),
    #[n(4)]
    Busy(#[n(0)] String),
}

#[derive(Encode, Decode)]
pub struct Label {
    #[n(0)]
    pub sender: LinkId,
    #[n(1)]
    pub key: String,
    #[n(2)]
    pub version: Stamp,
    #[n(3)]
    pub index: u32,
    #[n(4)]
    pub piece: Piece,
}

/// A version in a listing. The place before the first has an empty key.
#[derive(Clone, Encode, Decode)]
pub struct Place {
    #[n(0)]
    pub key: String,
    #[n(1)]
    pub version: Option<(VersionId, Stamp)>,
}

/// It is empty at the end.
#[derive(Encode, Decode)]
pub struct Inventory(#[n(0)] pub Vec<Place>);

records!(Standing => 1, Consignment => 1, Verdicts => 1, Label => 1, Place => 1, Inventory => 1);

pub fn to_query(message: &impl Record) -> String {
    BASE64.encode(message.to_stored())
}

pub fn from_query<R: Record>(text: &str) -> Option<R> {
    R::from_stored(&BASE64.decode(text).ok()?).ok()
}

/// From the secret key that signs the request, so that the sites need share no master key.
pub fn transit_key(secret: &Secret) -> WrappingKey {
    WrappingKey::new(&Sha256::new().chain_update("stowd replication\0").chain_update(secret.expose()).finalize().into())
}
