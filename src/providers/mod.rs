//! The outside services that say who a caller is, or what they may do: OpenID, LDAP and OPA.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::access::ExternalAuthorizer;
use crate::ambient::Clock;
use crate::config::{Secret, Settings};

pub struct Providers {
    pub logins: Logins,
    pub authorizer: Option<Box<dyn ExternalAuthorizer>>,
}

impl Providers {
    /// Reaches none of them, so a service that is down does not stop the start.
    pub fn new(_: &Settings, _: Arc<dyn Clock>) -> anyhow::Result<Self> {
        Ok(Self { logins: Logins {}, authorizer: None })
    }
}

pub struct Logins {}

/// Someone whom a provider has vouched for.
#[derive(Clone, Debug)]
pub struct Login {
    /// The token's subject, or the user's DN.
    pub subject: String,
    /// The token's issuer, or the directory's address.
    pub provider: String,
    pub audience: Option<String>,
    /// The names of the policies that the config gives them.
    pub policies: Vec<String>,
    /// Condition keys, such as `jwt:sub` or `ldap:username`.
    pub keys: Vec<(String, Vec<String>)>,
    pub claims: serde_json::Map<String, serde_json::Value>,
    /// When the token expires.
    pub expires: Option<Timestamp>,
    /// How long a session lasts if the config says so.
    pub lifetime: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error("This server has no {0} provider in its config.")]
    NotConfigured(&'static str),
    /// The text is fit to show to the caller.
    #[error("{0}")]
    Refused(String),
    #[error("The token has expired.")]
    Expired,
    #[error("Too many logins have failed. Try again later.")]
    Throttled,
    #[error("The identity provider is unavailable: {0}")]
    Unavailable(String),
}

impl Logins {
    pub async fn with_token(&self, _token: &Secret) -> Result<Login, LoginError> {
        Err(LoginError::NotConfigured("OpenID"))
    }

    pub async fn with_password(
        &self,
        _user: &str,
        _password: &Secret,
        _from: std::net::IpAddr,
    ) -> Result<Login, LoginError> {
        Err(LoginError::NotConfigured("LDAP"))
    }
}
