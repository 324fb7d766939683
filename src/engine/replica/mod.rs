//! What replication means for versions: what a bucket owes to others, and what it makes of theirs.
//!
//! A change that a rule covers books a debt in its own batch, and the debt stays until the target has the version's
//! state. That state only ever grows by [`merge`], so sites that hear of the same changes, in any order and however
//! often, end up the same. A version is known everywhere by its stamp.

mod accept;
mod arrivals;
mod booking;
mod cargo;
mod debts;
mod links;
mod merge;
pub mod records;
mod survey;

pub(super) use self::accept::lift_tombstone;
pub use self::accept::{Comparison, Incoming};
pub use self::cargo::Loaded;
pub use self::debts::{Owed, Settlement, Subject};
pub use self::links::Link;
pub(super) use self::links::links_of;
pub use self::records::{Cause, Debt, LinkId, LinkState, Piece, Tombstone};
