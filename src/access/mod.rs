//! Decides whether a principal may do an action. Every request passes the one function [`Authorizer::authorize`],
//! and every decision keeps its reason.

mod accounts;
mod acl;
mod authorize;
mod decision;
mod facts;
pub mod policy;
mod principal;
mod rates;

pub use accounts::{Account, Accounts};
pub use acl::CannedAcl;
pub use authorize::{Authorizer, ExternalAuthorizer, Question, Resource};
pub use decision::{Decision, Reason, StatementRef};
pub use facts::{Circumstances, Facts, KEYS, NoFacts};
pub use principal::{NamedPolicy, Principal, PrincipalKind};
pub use rates::{Excess, RateLimiter};
