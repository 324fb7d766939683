//! An authorized call as its handler sees it: its parameters, its body, and whom it may be about.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::routes::Route;
use crate::access::{Facts, PrincipalKind, Question, Reason, Resource};
use crate::admin::{Call, Parts};
use crate::auth::Query;
use crate::engine::AccountId;
use crate::iam::records::{Entity, Kind};
use crate::iam::{Code, Directory, Error, Result};
use crate::telemetry;

/// MinIO has no accounts, so its identities are those of the first.
pub const ACCOUNT: AccountId = AccountId::FIRST;
/// The parameters that say what a call is about, for the record of its request.
const SUBJECTS: [&str; 6] = ["accessKey", "name", "user", "group", "bucket", "status"];

pub struct Request {
    pub call: Call,
    pub query: Query,
    /// Decrypted, so it can hold secrets.
    pub body: Bytes,
    pub rights: Rights,
    pub root_key: String,
}

pub enum Rights {
    All,
    /// Over the caller's own user and keys, for want of this action.
    Own(String),
}

impl Rights {
    pub async fn of(parts: &Parts, call: &Call, route: &Route, facts: &dyn Facts) -> Result<Self> {
        let (principal, circumstances) = (call.caller(), &call.circumstances);
        for (index, action) in route.actions.iter().enumerate() {
            let (action, resource) = (format!("admin:{action}"), Resource::OfAccount("*", ACCOUNT));
            let decision = parts
                .authorizer
                .authorize(&Question { principal, action: &action, resource, circumstances, facts })
                .await;
            if !decision.is_allowed {
                let is_undecided =
                    index > 0 || matches!(decision.reason, Reason::NoIdentityPolicy | Reason::NoSessionPolicy);
                let has_self =
                    call.account == ACCOUNT && matches!(principal.kind, PrincipalKind::User | PrincipalKind::Root);
                return if route.serves_self && has_self && is_undecided {
                    Ok(Self::Own(action))
                } else {
                    Err(denial(call, &action))
                };
            }
        }
        Ok(Self::All)
    }
}

fn denial(call: &Call, action: &str) -> Error {
    Code::AccessDenied
        .saying(format_args!("Access Denied: {} is not authorized to perform {action}.", call.caller().arn()))
}

impl Request {
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        let given = SUBJECTS.into_iter().filter_map(|name| Some((name, self.get(name)?)));
        telemetry::note(|request| given.for_each(|(name, value)| request.name_subject(name, value)));
        match self.query.iter().find(|(name, _)| !known.contains(name)) {
            Some((name, _)) => Err(Code::NotImplemented.saying(format_args!("The parameter {name} is not supported."))),
            None => Ok(()),
        }
    }

    /// An empty value is none.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.query.get(name).filter(|value| !value.is_empty())
    }

    pub fn each(&self, name: &str) -> Vec<&str> {
        self.query.iter().filter(|&(given, value)| given == name && !value.is_empty()).map(|(_, value)| value).collect()
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::invalid(format_args!("The parameter {name} is required.")))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        self.get(name)
            .map_or(Ok(false), str::parse)
            .map_err(|_| Error::invalid(format_args!("{name} must be true or false.")))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        read_json("The body", &self.body)
    }

    /// The caller's user, where `None` is root. A role or a login has none.
    pub fn own_user(&self) -> Option<Option<&str>> {
        let caller = self.call.caller();
        match caller.kind {
            PrincipalKind::Root => Some(None),
            PrincipalKind::User => Some(caller.arn().rsplit('/').next()),
            _ => None,
        }
    }

    /// Whether the call may be about this user.
    pub fn check_about(&self, user: Option<&str>) -> Result<()> {
        match &self.rights {
            Rights::Own(action) if self.own_user() != Some(user) => Err(denial(&self.call, action)),
            _ => Ok(()),
        }
    }
}

/// An error names the field, and quotes no value, which may be a secret.
pub fn read_json<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).map_err(|error| {
        let cause = error.inner().to_string();
        Error::invalid(
            if cause.starts_with("unknown field") || cause.starts_with("missing field") || !error.inner().is_data() {
                format!("{what} cannot be read: {cause}.")
            } else {
                format!("{what} has a wrong value at {}.", error.path())
            },
        )
    })
}

/// MinIO tells names apart by their case, so one in another case is not taken for this one.
pub fn entity<'d>(directory: &'d Directory, kind: Kind, name: &str) -> Result<&'d Entity> {
    directory
        .entity(ACCOUNT, kind, name)
        .ok()
        .filter(|entity| entity.name == name)
        .ok_or_else(|| Error::missing(kind, name))
}

pub fn is_enabled(status: &str) -> Result<bool> {
    match status {
        "enabled" | "on" => Ok(true),
        "disabled" | "off" => Ok(false),
        _ => Err(Error::invalid("A status is enabled or disabled.")),
    }
}

pub fn status(entity: &Entity) -> &'static str {
    if entity.is_disabled() { "disabled" } else { "enabled" }
}
