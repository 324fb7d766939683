//! The settings of buckets and objects, as they are stored. `meta::Record` has the rules for changing these.

mod access;
mod browsers;
mod encryption;
mod lifecycle;
mod lock;

pub use access::{Acl, Grant, Grantee, Ownership, Permission, PublicAccessBlock};
pub use browsers::{CorsRule, Redirect, RoutingRule, Website};
pub use encryption::{DefaultEncryption, Envelope, Method};
pub use lifecycle::{Expiration, Filter, FilterForm, Lifecycle, NoncurrentExpiration, Rule};
pub use lock::{LockConfig, Mode, Period, Retention};
