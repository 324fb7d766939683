//! Works out whom a key or a session stands for, with all the policies that bear on it now.

use std::sync::Arc;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::records::{Dialect, Entity, Kind, ManagedPolicy};
use super::session::{AssumedRole, Parent, Session};
use super::{Code, Directory, Error, Key, KeyError, Result};
use crate::access::policy::{Policy, PolicyKind};
use crate::access::{NamedPolicy, Principal, PrincipalKind};
use crate::config::{Credential, Secret};
use crate::engine::{AccountId, Time};

#[derive(Clone)]
pub struct Resolved {
    pub key: Key,
    pub expires: Option<Timestamp>,
}

/// A key that is not temporary.
pub struct Lasting {
    pub principal: Principal,
    pub secret: Secret,
    pub expires: Option<Timestamp>,
    serial: u64,
}

impl Lasting {
    pub fn fingerprint(&self) -> [u8; 32] {
        Sha256::new().chain_update(self.serial.to_be_bytes()).chain_update(self.secret.expose()).finalize().into()
    }
}

pub struct Resolver<'r> {
    pub directory: &'r Directory,
    pub root: Option<&'r Credential>,
    pub root_access: bool,
}

impl Resolver<'_> {
    pub fn resolve(&self, access_key: &str, token: Option<&str>) -> Result<Resolved, KeyError> {
        let unavailable = |error: Error| KeyError::Unavailable(error.message);
        let Some(token) = token else {
            let Lasting { principal, secret, expires, .. } =
                self.lasting(access_key).map_err(unavailable)?.ok_or(KeyError::Unknown)?;
            return Ok(Resolved { key: Key { principal: Arc::new(principal), secret }, expires });
        };
        let session = Session::unseal(token, self.directory).filter(|session| session.access_key == access_key);
        self.session(&session.ok_or(KeyError::InvalidToken)?).map_err(unavailable)?.ok_or(KeyError::InvalidToken)
    }

    /// `None` if there is no such key, or it is switched off.
    pub fn lasting(&self, id: &str) -> Result<Option<Lasting>> {
        if let Some(root) = self.root.filter(|root| root.access_key == id) {
            let (principal, secret) = (Principal::root(AccountId::FIRST, id), root.secret_key.clone());
            return Ok(self.root_access.then_some(Lasting { principal, secret, expires: root.expires, serial: 0 }));
        }
        let Some(key) = self.directory.keys.get(id).filter(|key| key.is_active) else { return Ok(None) };
        let mut principal = match &key.user {
            None if key.account == AccountId::FIRST && !self.root_access => return Ok(None),
            None => Principal::root(key.account, id),
            Some(user) => match self.directory.entity(key.account, Kind::User, user)? {
                user if user.is_disabled() => return Ok(None),
                user => self.directory.principal(user, id)?,
            },
        };
        principal.is_derived = key.service.is_some();
        if let Some(text) = key.service.as_ref().and_then(|service| service.policy.as_ref()) {
            principal.session_policies.push(vec![named(format!("the policy of key {id}"), text, PolicyKind::Minio)?]);
        }
        let expires = key.expires.map(Time::timestamp);
        Ok(Some(Lasting { principal, secret: key.secret.secret(), expires, serial: key.serial }))
    }

    /// `None` if something that the session was made from is gone.
    pub fn session(&self, session: &Session) -> Result<Option<Resolved>> {
        let mut expires = session.expires.timestamp();
        let mut principal = match &session.parent {
            Parent::Key { id, fingerprint } => {
                let Some(key) = self.lasting(id)?.filter(|key| key.fingerprint() == *fingerprint) else {
                    return Ok(None);
                };
                expires = key.expires.map_or(expires, |end| end.min(expires));
                key.principal
            }
            Parent::Login { subject, policies, keys, claims } => self.federated(subject, policies, keys, claims)?,
        };
        if let Some(assumed) = &session.role {
            let Some(role) = self.directory.role_by_arn(&assumed.arn).filter(|role| role.id == assumed.id) else {
                return Ok(None);
            };
            principal = self.in_role(role, assumed, principal)?;
        }

        let account = principal.account.unwrap_or_default();
        let inline = session.policy.iter().map(|text| named("the session policy".into(), text, PolicyKind::Identity));
        let mut narrowing = inline.collect::<Result<Vec<_>>>()?;
        for arn in &session.policy_arns {
            // It may have held a `Deny`, so the session cannot go on without it.
            let Ok(policy) = self.directory.policy(account, arn) else { return Ok(None) };
            narrowing.push(managed(policy)?);
        }
        principal.session_policies.extend(Some(narrowing).filter(|set| !set.is_empty()));
        principal.is_temporary = true;
        principal.keys.push(("aws:TokenIssueTime".into(), vec![format!("{:.0}", session.issued.timestamp())]));
        let key = Key { principal: Arc::new(principal), secret: session.secret.secret() };
        Ok(Some(Resolved { key, expires: Some(expires) }))
    }

    fn federated(
        &self,
        subject: &str,
        policies: &[String],
        keys: &[(String, Vec<String>)],
        claims: &str,
    ) -> Result<Principal> {
        let account = AccountId::FIRST;
        let policies = policies.iter().filter_map(|name| self.directory.policy_named(account, name).ok());
        Ok(Principal {
            kind: PrincipalKind::Federated,
            account: Some(account),
            name: subject.into(),
            arns: vec![format!("arn:aws:sts::{account}:federated-user/{subject}")],
            policies: policies.map(managed).collect::<Result<_>>()?,
            keys: [&[("aws:userid".into(), vec![format!("{account}:{subject}")])], keys].concat(),
            claims: serde_json::from_str(claims).map_err(|error| Code::ServiceFailure.saying(error))?,
            ..Principal::default()
        })
    }

    /// Of the caller, only their names and what an identity provider said about them remain.
    fn in_role(&self, role: &Entity, assumed: &AssumedRole, caller: Principal) -> Result<Principal> {
        let name = &assumed.session_name;
        let mut principal = self.directory.principal(role, name)?;
        principal.arns.insert(0, format!("arn:aws:sts::{}:assumed-role/{}/{name}", role.account, role.name));
        principal.keys.extend(caller.keys.into_iter().filter(|(key, _)| !key.starts_with("aws:")));
        let Principal { kind, account, name, arns, claims, .. } = caller;
        let parent = Some(Box::new(Principal { kind, account, name, arns, ..Principal::default() }));
        Ok(Principal { claims, parent, ..principal })
    }
}

impl Directory {
    /// A user who calls with the access key `name`, or a role in the session `name`.
    pub fn principal(&self, entity: &Entity, name: &str) -> Result<Principal> {
        let (mut policies, mut is_disabled) = (self.policies_of(entity)?, entity.is_disabled());
        for group in &entity.groups {
            let group = self.entity(entity.account, Kind::Group, group)?;
            policies.extend(self.policies_of(group)?);
            is_disabled |= group.is_disabled();
        }
        let (kind, own) = match entity.kind {
            Kind::Role => (PrincipalKind::AssumedRole, vec![("aws:userid", format!("{}:{name}", entity.id))]),
            _ => (PrincipalKind::User, vec![("aws:userid", entity.id.clone()), ("aws:username", entity.name.clone())]),
        };
        let tags = entity.tags.iter().map(|(key, value)| (format!("aws:PrincipalTag/{key}"), vec![value.clone()]));
        Ok(Principal {
            kind,
            account: Some(entity.account),
            name: name.into(),
            arns: vec![entity.arn()],
            policies,
            // An empty set allows nothing.
            session_policies: if is_disabled { vec![Vec::new()] } else { Vec::new() },
            keys: own.into_iter().map(|(key, value)| (key.into(), vec![value])).chain(tags).collect(),
            ..Principal::default()
        })
    }

    fn policies_of(&self, entity: &Entity) -> Result<Vec<NamedPolicy>> {
        let inline = entity.inline.iter().map(|(name, document)| {
            named(format!("inline policy {name} of {} {}", entity.kind, entity.name), document, PolicyKind::Identity)
        });
        inline.chain(entity.attached.iter().map(|arn| managed(self.policy(entity.account, arn)?))).collect()
    }
}

fn managed(policy: &ManagedPolicy) -> Result<NamedPolicy> {
    named(policy.arn(), &policy.default.document, Dialect::kind(policy.default.dialect))
}

/// A stored policy that cannot be read may hold a `Deny`, so it is an error and is not skipped.
pub fn named(name: String, document: &str, kind: PolicyKind<'_>) -> Result<NamedPolicy> {
    match Policy::parse(document, kind) {
        Ok(policy) => Ok(NamedPolicy { name: name.into(), policy: Arc::new(policy) }),
        Err(error) => Err(Code::ServiceFailure.saying(format_args!("cannot read {name}: {error}"))),
    }
}
