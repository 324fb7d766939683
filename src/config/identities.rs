//! The accounts, policies and users of the `provision` block, with their secrets read.

use std::collections::BTreeMap;

use super::credential::{self, Credential};
use super::environment::Environment;
use super::error::ConfigError;
use super::file::ConfigFile;

/// Each by name. The names and the policies have not been checked against IAM's rules.
#[derive(Clone, Debug, Default)]
pub struct Identities {
    pub accounts: BTreeMap<String, ProvisionedAccount>,
    /// As JSON.
    pub policies: BTreeMap<String, String>,
    pub users: BTreeMap<String, ProvisionedUser>,
}

#[derive(Clone, Debug)]
pub struct ProvisionedAccount {
    pub email: Option<String>,
    pub credential: Credential,
}

#[derive(Clone, Debug)]
pub struct ProvisionedUser {
    pub credential: Credential,
    pub policies: Vec<String>,
}

pub fn resolve(file: &ConfigFile, env: &Environment) -> Result<Identities, ConfigError> {
    let provision = &file.config.provision;
    file.check(|root| {
        let read = |kind: &str, name: &str, halves| {
            credential::read_pair(&root.key("provision").key(kind).key(name), halves, file, env)
        };
        let accounts = provision.accounts.iter().filter_map(|(name, seed)| {
            let credential = read("accounts", name, [&seed.access_key, &seed.secret_key])?;
            Some((
                name.clone(),
                ProvisionedAccount { email: Some(seed.email.clone()).filter(|email| !email.is_empty()), credential },
            ))
        });
        let users = provision.users.iter().filter_map(|(name, seed)| {
            let credential = read("users", name, [&seed.access_key, &seed.secret_key])?;
            Some((name.clone(), ProvisionedUser { credential, policies: seed.policies.clone() }))
        });
        let policies = provision
            .policies
            .iter()
            .map(|(name, policy)| (name.clone(), serde_json::Value::from(policy.clone()).to_string()));
        Identities { accounts: accounts.collect(), policies: policies.collect(), users: users.collect() }
    })
}
