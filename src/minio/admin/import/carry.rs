//! Adds an export's entries by the rules of single calls, and lists those that it leaves.
//!
//! Of what exists here, only a policy of MinIO's kind is replaced. A user who would go without a `Deny`, or without the disabled group
//! that takes their rights, is disabled. Nothing that is disabled here is enabled.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::{Value, json};

use super::export::{Export, Group, Key, Mapping, User, document};
use crate::config::Secret;
use crate::engine::Time;
use crate::iam::records::{Dialect, Kind, ServiceAccount, StoredSecret};
use crate::iam::{Edit, Error, NewKey, Result};
use crate::minio::admin::request::{ACCOUNT, entity, is_enabled};
use crate::minio::admin::{keys, policies};

const OF_LOGINS: &str = "Logins through LDAP and OpenID get their policies from the config, and have no lasting keys.";

pub struct Root<'r> {
    /// At MinIO.
    pub key: &'r str,
    pub is_caller: bool,
}

struct Carrier<'c, 'e> {
    edit: &'c mut Edit<'e>,
    export: &'c Export,
    /// Here, by their names at MinIO.
    arns: BTreeMap<&'c str, String>,
    users: BTreeSet<&'c str>,
    added: BTreeMap<&'static str, Vec<&'c str>>,
    failed: BTreeMap<&'static str, Vec<Value>>,
    left: Vec<Value>,
}

pub fn all(edit: &mut Edit<'_>, export: &Export, root: &Root<'_>, now: Time) -> Value {
    let (arns, users, added, failed, left) = Default::default();
    let mut carrier = Carrier { edit, export, arns, users, added, failed, left };
    for (name, policy) in &export.policies {
        let outcome = carrier.policy(name, policy);
        carrier.note(("policies", "policy"), name, outcome);
    }
    for (name, user) in &export.users {
        let outcome = carrier.user(name, user);
        carrier.note(("users", "user"), name, outcome);
    }
    let mut members: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for user in carrier.edit.entities(ACCOUNT, Kind::User) {
        user.groups.iter().for_each(|group| members.entry(group.clone()).or_default().push(user.name.clone()));
    }
    for (name, group) in &export.groups {
        let outcome = carrier.group(name, group, &members.remove(name).unwrap_or_default());
        carrier.note(("groups", "group"), name, outcome);
    }
    for (id, key) in &export.keys {
        let outcome = carrier.key(id, key, root, now);
        carrier.note(("serviceAccounts", "access key"), id, outcome);
    }
    let of_users = export.user_policies.keys().filter(|name| !export.users.contains_key(*name));
    let of_groups = export.group_policies.keys().filter(|name| !export.groups.contains_key(*name));
    for name in of_users.chain(of_groups).chain(export.login_policies.keys()) {
        carrier.leave(format_args!("the policies of {name}"), OF_LOGINS);
    }
    carrier.note_leftovers();

    let Carrier { added, failed, left, .. } = carrier;
    let count = |list| added.get(list).map_or(0, Vec::len);
    let [users, groups, policies, keys] = ["users", "groups", "policies", "serviceAccounts"].map(count);
    let counts = json!({"users": users, "groups": groups, "policies": policies, "keys": keys});
    json!({"counts": counts, "left": left, "added": added, "failed": failed})
}

fn differs(what: &str) -> Error {
    Error::invalid(format_args!("Another {what} has this name here."))
}

/// The actions of a policy that only allows them on everything, as the built-in ones do.
fn plain_actions(policy: &Value) -> Option<BTreeSet<&str>> {
    let mut actions = BTreeSet::new();
    for statement in policy["Statement"].as_array()? {
        let is_plain = |(name, value): (&String, &Value)| match name.as_str() {
            "Effect" => value == "Allow",
            "Resource" => value == "*" || value == "arn:aws:s3:::*" || *value == json!(["arn:aws:s3:::*"]),
            name => name == "Action" || name == "Sid",
        };
        statement.as_object()?.iter().all(is_plain).then_some(())?;
        actions.extend(statement["Action"].as_array()?.iter().filter_map(Value::as_str));
    }
    Some(actions)
}

impl<'c> Carrier<'c, '_> {
    /// `Ok(false)` is an entry that every server has.
    fn note(&mut self, (list, kind): (&'static str, &str), name: &'c str, outcome: Result<bool>) {
        match outcome {
            Ok(is_counted) => self.added.entry(list).or_default().extend(is_counted.then_some(name)),
            Err(error) => {
                self.failed.entry(list).or_default().push(json!({"name": name}));
                self.leave(format_args!("{kind} {name}"), error);
            }
        }
    }

    /// MinIO may have removed them since an earlier import.
    fn note_leftovers(&mut self) {
        let leftovers = self.edit.keys(ACCOUNT).filter(|key| key.is_active).filter_map(|key| match &key.service {
            Some(_) => (!self.export.keys.contains_key(&key.id)).then(|| format!("access key {}", key.id)),
            None if key.user.as_ref() != Some(&key.id) || self.export.users.contains_key(&key.id) => None,
            None => Some(format!("user {}", key.id)),
        });
        for what in leftovers.collect::<Vec<_>>() {
            self.leave(what, "MinIO does not have it. It still works here, until you remove it.");
        }
    }

    fn leave(&mut self, what: impl Display, why: impl Display) {
        self.left.push(json!({"what": what.to_string(), "why": why.to_string()}));
    }

    fn policy(&mut self, name: &'c str, policy: &Value) -> Result<bool> {
        let (text, mut here) = (document(policy), name.to_owned());
        if let Some(built_in) = self.edit.minio_policy(name).ok().filter(|found| found.account.is_none()) {
            if built_in.default.dialect.is_some()
                && plain_actions(policy) == plain_actions(&policies::document(built_in))
            {
                self.arns.insert(name, built_in.arn());
                return Ok(false);
            }
            here = format!("minio-{name}");
            self.leave(
                format_args!("the name of policy {name}"),
                format_args!("A built-in policy has it. Its holders get it as {here}."),
            );
        }
        match self.edit.policy_named(ACCOUNT, &here) {
            Ok(old) if old.default.dialect.is_some() && document(&policies::document(old)) == text => {}
            Ok(old) if old.default.dialect.is_none() => return Err(differs("policy")),
            _ => self.edit.put_policy_in(Some(Dialect::Minio), ACCOUNT, &here, &text)?,
        }
        self.arns.insert(name, self.edit.policy_named(ACCOUNT, &here)?.arn());
        Ok(true)
    }

    /// `None` for a policy that was left, or that MinIO does not have either.
    fn arn_of(&self, name: &str) -> Option<String> {
        let built_in = || {
            self.edit
                .minio_policy(name)
                .ok()
                .filter(|it| it.account.is_none() && it.default.dialect.is_some() && it.name == name)
        };
        if self.export.policies.contains_key(name) {
            self.arns.get(name).cloned()
        } else {
            built_in().map(|it| it.arn())
        }
    }

    fn denies(&self, policy: &str) -> bool {
        let statements = self.export.policies.get(policy).map(|policy| &policy["Statement"]);
        statements.is_some_and(|it| {
            !it.is_null() && it.as_array().is_none_or(|all| all.iter().any(|it| it["Effect"] != "Allow"))
        })
    }

    /// Returns a policy with a `Deny` that the holder has to go without.
    fn attach(&mut self, kind: Kind, name: &str, mapping: Option<&'c Mapping>) -> Result<Option<&'c str>> {
        let (held, mut lost) = (entity(self.edit, kind, name)?.attached.clone(), None);
        let wanted: Vec<&str> = mapping.iter().flat_map(|mapping| policies::split(&mapping.policy)).collect();
        let is_named = |arn: &str, policy: &str| {
            policies::name_in(arn) == policy || self.arns.get(policy).is_some_and(|it| it == arn)
        };
        let extra: Vec<_> = held.iter().filter(|arn| !wanted.iter().any(|policy| is_named(arn, policy))).collect();
        let missing: Vec<_> = wanted.iter().filter(|policy| !held.iter().any(|arn| is_named(arn, policy))).collect();
        for arn in extra {
            self.leave(
                format_args!("the policies of {kind} {name}"),
                format_args!("It keeps {}, which it does not have at MinIO.", policies::name_in(arn)),
            );
        }
        for &policy in missing {
            let arn = self.arn_of(policy).ok_or_else(|| Error::invalid("That policy was not carried."));
            if let Err(error) = arn.and_then(|arn| self.edit.attach((ACCOUNT, kind, name), &arn)) {
                self.leave(format_args!("policy {policy} of {kind} {name}"), error);
                lost = lost.or(self.denies(policy).then_some(policy));
            }
        }
        Ok(lost)
    }

    fn set_status(&mut self, kind: Kind, name: &str, is_enabled: bool) -> Result<()> {
        if !is_enabled {
            self.edit.set_enabled((ACCOUNT, kind, name), false)?;
        } else if entity(self.edit, kind, name)?.is_disabled() {
            self.leave(format_args!("the status of {kind} {name}"), "It is disabled here, and stays so.");
        }
        Ok(())
    }

    fn disable(&mut self, kind: Kind, name: &str, without: impl Display) -> Result<()> {
        self.leave(
            format_args!("the status of {kind} {name}"),
            format_args!("It is disabled, since it would give more rights without {without}."),
        );
        self.edit.set_enabled((ACCOUNT, kind, name), false)
    }

    fn user(&mut self, name: &'c str, user: &User) -> Result<bool> {
        let (named, secret, is_enabled) =
            ((ACCOUNT, Kind::User, name), Secret::new(user.secret_key.clone()), is_enabled(&user.status)?);
        if self.edit.entity(ACCOUNT, Kind::User, name).is_err() {
            self.edit.create(named, "/")?;
            let key = NewKey { id: Some(name), secret: Some(secret), ..NewKey::default() };
            if let Err(error) = self.edit.create_key(ACCOUNT, Some(name), key) {
                return self.edit.purge(named).and(Err(error));
            }
        } else if !self.has_key(name, Some(name), &secret) {
            return Err(differs("user, or one with another secret,"));
        }
        self.users.insert(name);
        match self.attach(Kind::User, name, self.export.user_policies.get(name))? {
            Some(policy) if is_enabled => self.disable(Kind::User, name, format_args!("the policy {policy}"))?,
            _ => self.set_status(Kind::User, name, is_enabled)?,
        }
        Ok(true)
    }

    fn has_key(&self, id: &str, user: Option<&str>, secret: &Secret) -> bool {
        self.edit.key(id).is_ok_and(|key| {
            key.account == ACCOUNT && key.user.as_deref() == user && key.secret == StoredSecret::new(secret)
        })
    }

    /// `present` are its members here.
    fn group(&mut self, name: &str, group: &'c Group, present: &[String]) -> Result<bool> {
        let members = group.members.iter().flatten().map(String::as_str);
        let members: BTreeSet<&str> = members.filter(|member| self.users.contains(member)).collect();
        let mapping = self.export.group_policies.get(name);
        let wanted: Vec<&str> = mapping.iter().flat_map(|mapping| policies::split(&mapping.policy)).collect();
        let is_enabled = is_enabled(&group.status).unwrap_or(false);
        let restricts = !is_enabled || wanted.iter().any(|policy| self.denies(policy));

        // With other members or policies here, joining the two would give one side the rights of the other.
        let is_wanted = |arn: &String| wanted.iter().any(|policy| self.arn_of(policy).as_ref() == Some(arn));
        let made = match self.edit.entity(ACCOUNT, Kind::Group, name) {
            Ok(old)
                if old.name == name
                    && old.inline.is_empty()
                    && old.attached.iter().all(is_wanted)
                    && present.iter().all(|member| members.contains(member.as_str())) =>
            {
                Ok(())
            }
            Ok(_) => Err(differs("group, or one with other members or policies,")),
            Err(_) => self.edit.create((ACCOUNT, Kind::Group, name), "/"),
        };
        let present: BTreeSet<&str> = present.iter().map(String::as_str).collect();
        for member in members.difference(&present) {
            let joined = made.is_ok()
                && self
                    .edit
                    .set_membership(ACCOUNT, name, member, true)
                    .map_err(|error| self.leave(format_args!("user {member} in group {name}"), error))
                    .is_ok();
            if !joined && restricts {
                self.disable(Kind::User, member, format_args!("the group {name}"))?;
            }
        }
        made?;
        match self.attach(Kind::Group, name, mapping)? {
            Some(policy) if is_enabled => self.disable(Kind::Group, name, format_args!("the policy {policy}"))?,
            _ => self.set_status(Kind::Group, name, is_enabled)?,
        }
        Ok(true)
    }

    fn key(&mut self, id: &str, key: &Key, root: &Root<'_>, now: Time) -> Result<bool> {
        let is_of_login = key
            .claims
            .iter()
            .flatten()
            .any(|(claim, _)| claim.starts_with("ldap") || claim == "sub" || claim == "roleArn");
        let user = match key.parent.as_str() {
            _ if is_of_login => return Err(Error::invalid(OF_LOGINS)),
            parent if self.users.contains(parent) => Some(parent),
            parent if parent != root.key || self.export.users.contains_key(parent) => {
                return Err(Error::invalid(format_args!(
                    "Its holder {parent} is neither a user that was carried nor root."
                )));
            }
            _ if root.is_caller => None,
            _ => return Err(Error::invalid("Only the root user can bring the root user's keys.")),
        };
        let (secret, expires, is_active) =
            (Secret::new(key.secret_key.clone()), keys::expiry(key.expiration), is_enabled(&key.status)?);
        let (name, description) = (key.name.clone(), key.description.clone());
        let service = ServiceAccount { policy: keys::restriction(&key.session_policy), name, description };
        match self.edit.key(id) {
            Ok(old)
                if self.has_key(id, user, &secret)
                    && old.expires == expires
                    && old.service.as_ref().is_some_and(|old| old.policy == service.policy) =>
            {
                if is_active && !old.is_active {
                    self.leave(format_args!("the status of access key {id}"), "It is disabled here, and stays so.");
                }
            }
            Ok(_) => return Err(differs("key, or one with another secret, policy or expiry,")),
            Err(_) if expires.is_some_and(|expires| expires <= now) => return Err(Error::invalid("It has expired.")),
            Err(_) => {
                let new = NewKey {
                    id: Some(id),
                    secret: Some(secret),
                    expires,
                    service: Some(service),
                    is_provisioned: false,
                };
                self.edit.create_key(ACCOUNT, user, new)?;
            }
        }
        if !is_active {
            self.edit.set_key_status(id, false)?;
        }
        Ok(true)
    }
}
