//! Decides who gets a session, with which rights and for how long. Temporary credentials get no further ones.

use std::sync::Arc;

use super::limits::{
    DEFAULT_SESSION_SECONDS, LONGEST_SESSION_SECONDS, NAME_CHARS, SESSION_POLICY_ARNS, SESSION_POLICY_BYTES,
    SHORTEST_SESSION_SECONDS, TOKEN_BYTES,
};
use super::names::{check_document, check_name, new_id, new_secret};
use super::principals::named;
use super::records::{Entity, StoredSecret};
use super::session::{AssumedRole, Parent, Session};
use super::{Code, Directory, Error, Iam, Result};
use crate::access::policy::PolicyKind;
use crate::access::{Circumstances, Facts, Principal, PrincipalKind, Question, Resource};
use crate::config::Secret;
use crate::engine::{AccountId, Time};
use crate::providers::Login;

pub struct SessionOrder<'o> {
    /// Such as `sts:AssumeRole`.
    pub action: &'o str,
    pub role_arn: Option<&'o str>,
    pub name: Option<&'o str>,
    pub seconds: Option<u32>,
    pub policy: Option<&'o str>,
    pub policy_arns: Vec<&'o str>,
    pub circumstances: &'o Circumstances,
    pub facts: &'o dyn Facts,
}

pub struct Issued {
    pub access_key: String,
    pub secret: Secret,
    pub token: Secret,
    pub expires: Time,
    pub principal: Arc<Principal>,
}

impl SessionOrder<'_> {
    fn question<'q>(&'q self, principal: &'q Principal, resource: Resource<'q>) -> Question<'q> {
        Question { principal, action: self.action, resource, circumstances: self.circumstances, facts: self.facts }
    }

    /// The same whether the role is missing or closed to the caller.
    fn refusal(&self, caller: &Principal) -> Error {
        let (who, action, role) = (caller.arn(), self.action, self.role_arn.unwrap_or("*"));
        Code::AccessDenied.saying(format!("User: {who} is not authorized to perform: {action} on resource: {role}"))
    }
}

impl Iam {
    /// A session in the role that the order names. If it names no role of IAM's, one with the caller's own rights.
    pub async fn session_for_key(&self, caller: &Principal, order: &SessionOrder<'_>) -> Result<Issued> {
        if caller.is_temporary {
            return Err(Code::AccessDenied.saying("Temporary credentials cannot be used to get other credentials."));
        } else if caller.is_derived {
            return Err(Code::AccessDenied.saying("A service account cannot be used to get other credentials."));
        }
        let directory = self.directory().await?;
        // The access key may have passed to someone else since the request was authenticated.
        let key = self.resolver(&directory).lasting(&caller.name)?.filter(|key| key.principal.keys == caller.keys);
        let key = key.ok_or_else(|| order.refusal(caller))?;
        let role = match order.role_arn.filter(|arn| arn.starts_with("arn:aws:iam::") && arn.contains(":role/")) {
            Some(arn) => Some(directory.role_by_arn(arn).ok_or_else(|| order.refusal(caller))?),
            None => None,
        };
        if let Some(role) = role {
            self.check_trust(role, caller, order).await?;
        } else if self.parts.authorizer.authorize(&order.question(caller, Resource::Own("*"))).await.is_explicit_deny()
        {
            return Err(order.refusal(caller));
        }
        let parent = Parent::Key { id: caller.name.clone(), fingerprint: key.fingerprint() };
        self.issue(&directory, parent, role, order, DEFAULT_SESSION_SECONDS).await
    }

    /// A session in the role that the order names, if that exists. If not, one with the login's policies.
    pub async fn session_for_login(&self, login: &Login, order: &SessionOrder<'_>) -> Result<Issued> {
        let directory = self.directory().await?;
        let host = login.provider.split_once("://").map_or(&*login.provider, |(_, host)| host).trim_end_matches('/');
        let mut keys = login.keys.clone();
        let role = order.role_arn.and_then(|arn| directory.role_by_arn(arn));
        if let Some(role) = role {
            keys.push((format!("{host}:sub"), vec![login.subject.clone()]));
            keys.extend(login.audience.clone().map(|audience| (format!("{host}:aud"), vec![audience])));
            let provider = format!("arn:aws:iam::{}:oidc-provider/{host}", role.account);
            let visitor = Principal {
                kind: PrincipalKind::Federated,
                name: login.subject.clone(),
                arns: vec![provider, host.into(), login.provider.clone()],
                keys: keys.clone(),
                claims: login.claims.clone(),
                ..Principal::default()
            };
            self.check_trust(role, &visitor, order).await?;
        } else if !login.policies.iter().any(|name| directory.policy_named(AccountId::FIRST, name).is_ok()) {
            return Err(Code::AccessDenied.saying("The login is valid, but no policy that exists is mapped to it."));
        }
        let parent = Parent::Login {
            subject: login.subject.clone(),
            policies: if role.is_some() { Vec::new() } else { login.policies.clone() },
            keys,
            claims: serde_json::Value::from(login.claims.clone()).to_string(),
        };
        let configured = login.lifetime.map(|lifetime| u32::try_from(lifetime.as_secs()).unwrap_or(u32::MAX));
        let order = SessionOrder {
            seconds: order.seconds.map(|asked| asked.min(configured.unwrap_or(asked).max(SHORTEST_SESSION_SECONDS))),
            policy_arns: order.policy_arns.clone(),
            ..*order
        };
        self.issue(&directory, parent, role, &order, configured.unwrap_or(DEFAULT_SESSION_SECONDS)).await
    }

    async fn check_trust(&self, role: &Entity, caller: &Principal, order: &SessionOrder<'_>) -> Result<()> {
        let settings = role.role.as_ref().ok_or_else(|| order.refusal(caller))?;
        let trust = named(format!("the trust policy of role {}", role.name), &settings.trust, PolicyKind::Trust)?;
        let resource = Resource::Role { arn: &role.arn(), account: role.account, trust: &trust };
        let decision = self.parts.authorizer.authorize(&order.question(caller, resource)).await;
        if decision.is_allowed { Ok(()) } else { Err(order.refusal(caller)) }
    }

    async fn issue(
        &self,
        directory: &Directory,
        parent: Parent,
        role: Option<&Entity>,
        order: &SessionOrder<'_>,
        default_seconds: u32,
    ) -> Result<Issued> {
        check_session_policies(order)?;
        let longest =
            role.and_then(|role| role.role.as_ref()).map_or(LONGEST_SESSION_SECONDS, |it| it.max_session_seconds);
        if order.seconds.is_some_and(|seconds| !(SHORTEST_SESSION_SECONDS..=longest).contains(&seconds)) {
            return Err(Error::invalid(format!(
                "DurationSeconds must be from {SHORTEST_SESSION_SECONDS} to {longest}."
            )));
        }
        let seconds = order.seconds.unwrap_or(default_seconds.min(longest));
        let name = order.name.unwrap_or_default();
        role.map(|_| check_name("role session", name, NAME_CHARS)).transpose()?;

        let now = Time::from(self.now());
        let session = Session {
            access_key: new_id("ASIA", self.entropy()),
            secret: StoredSecret::new(&new_secret(self.entropy())),
            issued: now,
            expires: Time((now.seconds() + i64::from(seconds)) * 1000),
            parent,
            role: role.map(|role| AssumedRole { arn: role.arn(), id: role.id.clone(), session_name: name.into() }),
            policy: order.policy.map(Into::into),
            policy_arns: order.policy_arns.iter().map(|&arn| arn.into()).collect(),
        };
        let resolved = self.resolver(directory).session(&session)?;
        let resolved = resolved.ok_or_else(|| Error::invalid("PolicyArns names a policy that does not exist."))?;
        let newest = directory.sealing_keys.all().last().cloned();
        let sealing_key = match newest {
            Some(key) => key,
            None => self.change(|edit| Ok(edit.sealing_key())).await?,
        };
        let token = session.seal(&sealing_key, self.entropy());
        if token.len() > TOKEN_BYTES {
            return Err(Code::PackedPolicyTooLarge.saying("The session's policy and claims do not fit in a token."));
        }
        Ok(Issued {
            access_key: session.access_key,
            secret: resolved.key.secret,
            token: Secret::new(token),
            expires: resolved.expires.map_or(session.expires, Time::from),
            principal: resolved.key.principal,
        })
    }
}

fn check_session_policies(order: &SessionOrder<'_>) -> Result<()> {
    if order.policy.is_some_and(|policy| policy.len() > SESSION_POLICY_BYTES) {
        return Err(Error::invalid(format_args!("A session policy has up to {SESSION_POLICY_BYTES} bytes.")));
    } else if order.policy_arns.len() > SESSION_POLICY_ARNS {
        return Err(Error::invalid(format_args!("PolicyArns has up to {SESSION_POLICY_ARNS} entries.")));
    }
    order.policy.map_or(Ok(()), |policy| check_document(policy, PolicyKind::Identity))
}
