//! Changes access keys, and makes the key that seals sessions.

use super::Edit;
use crate::config::Secret;
use crate::engine::{AccountId, Time};
use crate::iam::limits::{ACCESS_KEY_CHARS, KEYS_PER_USER, SECRET_KEY_CHARS, SERVICE_ACCOUNTS_PER_USER};
use crate::iam::names::{check_service_account, new_id, new_secret};
use crate::iam::records::{AccessKey, Kind, SealingKey, ServiceAccount, StoredSecret};
use crate::iam::{Error, Result};

/// A half that is not given is generated.
#[derive(Default)]
pub struct NewKey<'k> {
    pub id: Option<&'k str>,
    pub secret: Option<Secret>,
    pub expires: Option<Time>,
    pub is_provisioned: bool,
    pub service: Option<ServiceAccount>,
}

pub fn check_halves(id: &str, secret: &Secret) -> Result<()> {
    // A comma would end the credential in an `Authorization` header.
    if !ACCESS_KEY_CHARS.contains(&id.len()) || !id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b',') {
        let (least, most) = ACCESS_KEY_CHARS.into_inner();
        return Err(Error::invalid(format!("An access key has {least} to {most} ASCII characters, and no comma.")));
    } else if !SECRET_KEY_CHARS.contains(&secret.expose().len()) {
        let (least, most) = SECRET_KEY_CHARS.into_inner();
        return Err(Error::invalid(format!("A secret key has {least} to {most} characters.")));
    }
    Ok(())
}

impl Edit<'_> {
    /// With no user, the key is the root user's.
    pub fn create_key(&mut self, account: AccountId, user: Option<&str>, new: NewKey<'_>) -> Result<AccessKey> {
        let id = new.id.map_or_else(|| new_id("AKIA", self.entropy), Into::into);
        let secret = new.secret.unwrap_or_else(|| new_secret(self.entropy));
        check_halves(&id, &secret)?;
        new.service.iter().try_for_each(check_service_account)?;
        if new.expires.is_some_and(|expires| expires <= self.now) {
            return Err(Error::invalid("The key would have expired already."));
        } else if id == self.root_key || self.key(&id).is_ok() {
            return Err(Error::taken("access key", &id));
        }
        let key = AccessKey {
            id,
            secret: StoredSecret::new(&secret),
            account,
            user: user.map(|name| self.entity(account, Kind::User, name)).transpose()?.map(|user| user.name.clone()),
            is_active: true,
            created: self.now,
            expires: new.expires,
            serial: u64::from_be_bytes(self.entropy.bytes()),
            is_provisioned: new.is_provisioned,
            service: new.service,
        };
        let count = self.tally.keys_like(&self.directory, &key);
        match key.service {
            None if *count >= KEYS_PER_USER => return Err(Error::too_many("access keys for a user", KEYS_PER_USER)),
            Some(_) if *count >= SERVICE_ACCOUNTS_PER_USER => {
                return Err(Error::too_many("service accounts for a user", SERVICE_ACCOUNTS_PER_USER));
            }
            _ => *count += 1,
        }
        self.directory.keys.put(key.clone());
        Ok(key)
    }

    pub fn set_key_status(&mut self, id: &str, is_active: bool) -> Result<()> {
        let key = self.key(id)?.clone();
        self.directory.keys.put(AccessKey { is_active, ..key });
        Ok(())
    }

    /// Its sessions end.
    pub fn set_key_secret(&mut self, id: &str, secret: &Secret) -> Result<()> {
        check_halves(id, secret)?;
        let key = self.key(id)?.clone();
        self.directory.keys.put(AccessKey { secret: StoredSecret::new(secret), ..key });
        Ok(())
    }

    pub fn set_service_account(&mut self, id: &str, service: ServiceAccount, expires: Option<Time>) -> Result<()> {
        check_service_account(&service)?;
        let key = self.key(id)?.clone();
        if expires != key.expires && expires.is_some_and(|expires| expires <= self.now) {
            return Err(Error::invalid("The key would have expired already."));
        }
        self.directory.keys.put(AccessKey { service: Some(service), expires, ..key });
        self.tally.forget();
        Ok(())
    }

    pub fn delete_key(&mut self, id: &str) -> Result<()> {
        let key = self.key(id)?.clone();
        self.directory.keys.remove(&key);
        self.tally.forget();
        Ok(())
    }

    pub(super) fn delete_keys_of(&mut self, account: AccountId, user: Option<&str>) -> Result<()> {
        let ids: Vec<String> = self.keys_of(account, user)?.into_iter().map(|key| key.id.clone()).collect();
        ids.iter().try_for_each(|id| self.delete_key(id))
    }

    /// The newest, which is made if there is none.
    pub(in crate::iam) fn sealing_key(&mut self) -> SealingKey {
        let newest = self.sealing_keys.all().last().cloned();
        newest.unwrap_or_else(|| {
            let secret = Secret::new(hex::encode(self.entropy.bytes::<32>()));
            // Two sites of a group may each make one before they hear of the other's.
            let id = if self.lineage.is_some() { u32::from_be_bytes(self.entropy.bytes()) } else { 1 };
            let key = SealingKey { id, secret: StoredSecret::new(&secret) };
            self.directory.sealing_keys.put(key.clone());
            key
        })
    }
}
