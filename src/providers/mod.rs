//! The outside services that say who a caller is, or what they may do: OpenID, LDAP and OPA.
//!
//! A failure of one never lets anyone in.

mod ldap;
mod opa;
mod openid;
mod throttle;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

use self::ldap::Ldap;
use self::opa::Opa;
pub use self::openid::{Attempt, OpenId};
pub use self::throttle::Throttle;
use crate::access::ExternalAuthorizer;
use crate::ambient::Clock;
use crate::config::{Secret, Settings};

pub struct Providers {
    pub logins: Logins,
    pub authorizer: Option<Box<dyn ExternalAuthorizer>>,
}

impl Providers {
    /// Reaches none of them, so a service that is down does not stop the start.
    pub fn new(settings: &Settings, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let openid = settings.openid.clone().map(|settings| OpenId::new(settings, clock.clone()));
        let ldap = settings.ldap.clone().map(|settings| Ldap::new(settings, clock));
        let opa = settings.opa.as_ref().map(Opa::new).transpose().context("cannot use policy.opa")?;
        let logins = Logins {
            openid: openid.transpose().context("cannot use openid")?,
            ldap: ldap.transpose().context("cannot use ldapserverconfig")?,
        };
        Ok(Self { logins, authorizer: opa.map(|opa| Box::new(opa) as _) })
    }
}

/// The default has no provider.
#[derive(Default)]
pub struct Logins {
    openid: Option<OpenId>,
    ldap: Option<Ldap>,
}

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
    pub fn has_directory(&self) -> bool {
        self.ldap.is_some()
    }

    /// The provider, if a browser can log in there.
    pub fn for_browsers(&self) -> Option<&OpenId> {
        self.openid.as_ref().filter(|openid| openid.takes_browsers())
    }

    pub async fn with_token(&self, token: &Secret) -> Result<Login, LoginError> {
        self.openid.as_ref().ok_or(LoginError::NotConfigured("OpenID"))?.log_in(token).await
    }

    pub async fn with_password(&self, user: &str, password: &Secret, from: IpAddr) -> Result<Login, LoginError> {
        self.ldap.as_ref().ok_or(LoginError::NotConfigured("LDAP"))?.log_in(user, password, from).await
    }
}
