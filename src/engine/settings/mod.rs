//! The settings of buckets and objects, as they are stored. `meta::Record` has the rules for changing these.

mod access;
mod browsers;
mod class;
mod encryption;
mod home;
mod lifecycle;
mod lock;
mod notification;
mod quota;
mod replication;

pub use access::{Acl, Grant, Grantee, Ownership, Permission, PublicAccessBlock};
pub use browsers::{CorsRule, Redirect, RoutingRule, Website};
pub use class::StorageClass;
pub use encryption::{DefaultEncryption, Envelope, Method};
pub use home::{Home, Standing};
pub use lifecycle::{Expiration, Filter, FilterForm, Lifecycle, NoncurrentExpiration, Rule, Transition, When};
pub use lock::{LockConfig, Mode, Period, Retention};
pub use notification::{NotificationRule, Selection};
pub use quota::Quota;
pub use replication::{Replication, ReplicationRule};
