//! Logins with a user name and password, which a directory checks.
//!
//! Every wrong name or password gets the same answer, and counts against the name and the caller's address.

mod directory;
mod names;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::directory::{Directory, Member};
use super::{Login, LoginError, Throttle};
use crate::ambient::Clock;
use crate::config::{LdapSettings, Secret};
use crate::limits::{LDAP_CONNECTIONS, LDAP_CREDENTIAL_BYTES, OUTBOUND_CALL};

pub struct Ldap {
    settings: LdapSettings,
    directory: Directory,
    connections: Semaphore,
    throttle: Throttle,
    clock: Arc<dyn Clock>,
}

impl Ldap {
    pub fn new(settings: LdapSettings, clock: Arc<dyn Clock>) -> anyhow::Result<Self> {
        let (directory, connections) = (Directory::new(&settings)?, Semaphore::new(LDAP_CONNECTIONS));
        Ok(Self { settings, directory, connections, throttle: Throttle::default(), clock })
    }

    pub async fn log_in(&self, user: &str, password: &Secret, from: IpAddr) -> Result<Login, LoginError> {
        // Directories ignore case, so "Alice" must meet the same policies and the same limit as "alice".
        let name = user.to_lowercase();
        let Ok(Ok(_permit)) = timeout(OUTBOUND_CALL, self.connections.acquire()).await else {
            return Err(LoginError::Unavailable("too many logins are waiting for it".to_owned()));
        };
        if !self.throttle.allows(&name, from, self.clock.now()) {
            return Err(LoginError::Throttled);
        }
        // With an empty password a bind is anonymous, and succeeds for any name.
        let member = if names::is_plain(&name) && (1..=LDAP_CREDENTIAL_BYTES).contains(&password.expose().len()) {
            self.directory.find(&name, password).await.map_err(LoginError::Unavailable)?
        } else {
            None
        };
        let Some(member) = member else {
            self.throttle.count_failure(&name, from, self.clock.now());
            tracing::info!(%from, "an LDAP login failed");
            return Err(LoginError::Refused("The user name or the password is wrong.".to_owned()));
        };
        Ok(self.login(name, member))
    }

    fn login(&self, name: String, Member { dn, groups }: Member) -> Login {
        let LdapSettings { user_policies, group_policies, .. } = &self.settings;
        let of_groups = groups.iter().flat_map(|group| names::policies(group_policies, &group.names, &group.dn));
        let of_user = names::policies(user_policies, std::slice::from_ref(&name), &dn);
        let policies: BTreeSet<_> = of_user.chain(of_groups).cloned().collect();
        let group_names: Vec<_> = groups.into_iter().flat_map(|group| group.names).collect();
        let claims = [("ldapUser", dn.clone().into()), ("ldapUsername", name.clone().into())];
        let claims = claims.into_iter().chain([("ldapGroups", group_names.clone().into())]);
        let keys = [("ldap:user", vec![dn.clone()]), ("ldap:username", vec![name]), ("ldap:groups", group_names)];
        let keys = keys.into_iter().filter(|(_, values)| !values.is_empty());
        Login {
            subject: dn,
            provider: self.settings.address.clone(),
            audience: None,
            policies: policies.into_iter().collect(),
            keys: keys.map(|(key, values)| (key.to_owned(), values)).collect(),
            claims: claims.map(|(claim, value)| (claim.to_owned(), value)).collect(),
            expires: None,
            lifetime: self.settings.session_length,
        }
    }
}
