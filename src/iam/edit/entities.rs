//! Changes users, groups and roles.

use std::collections::{BTreeMap, BTreeSet};

use super::Edit;
use crate::access::policy::PolicyKind;
use crate::engine::AccountId;
use crate::iam::limits::{
    ATTACHED_POLICIES, GROUPS_PER_USER, INLINE_POLICY_BYTES, LONG_NAME_CHARS, NAME_CHARS, PER_ACCOUNT,
    ROLE_SESSION_SECONDS,
};
use crate::iam::names::{add_tags, check_description, check_document, check_name, check_path, new_id};
use crate::iam::records::{AccessKey, Entity, Kind, RoleSettings, Tags};
use crate::iam::{Code, Error, Result};

/// A user, a group or a role, by name.
type Named<'n> = (AccountId, Kind, &'n str);

impl Edit<'_> {
    /// A role also needs `set_role`.
    pub fn create(&mut self, (account, kind, name): Named<'_>, path: &str) -> Result<()> {
        self.check_vacant((account, kind, name))?;
        check_path(path)?;
        let count = self.tally.entities(&self.directory, account, kind);
        if *count >= PER_ACCOUNT {
            return Err(Error::too_many(&format!("{kind}s in an account"), PER_ACCOUNT));
        }
        *count += 1;
        let prefix = match kind {
            Kind::User => "AIDA",
            Kind::Group => "AGPA",
            Kind::Role => "AROA",
        };
        self.directory.entities.put(Entity {
            account,
            kind,
            name: name.into(),
            id: new_id(prefix, self.entropy),
            path: path.into(),
            created: self.now,
            tags: Tags::new(),
            inline: BTreeMap::new(),
            attached: BTreeSet::new(),
            groups: BTreeSet::new(),
            role: None,
            disabled_since: None,
        });
        Ok(())
    }

    /// What is `None` stays as it is.
    pub fn set_role(
        &mut self,
        named: Named<'_>,
        trust: Option<&str>,
        description: Option<&str>,
        max_session_seconds: Option<u32>,
    ) -> Result<()> {
        trust.map(|trust| check_document(trust, PolicyKind::Trust)).transpose()?;
        check_description(description)?;
        let (least, most) = ROLE_SESSION_SECONDS.into_inner();
        if max_session_seconds.is_some_and(|seconds| !ROLE_SESSION_SECONDS.contains(&seconds)) {
            return Err(Error::invalid(format_args!("A role's longest session is from {least} to {most} seconds.")));
        }
        self.update(named, |role| {
            let old = role.role.as_ref();
            let trust = trust.or(old.map(|old| old.trust.as_str()));
            role.role = Some(RoleSettings {
                trust: trust.ok_or_else(|| Error::invalid("A role needs a trust policy."))?.into(),
                description: description.map(Into::into).or_else(|| old?.description.clone()),
                max_session_seconds: max_session_seconds.or(old.map(|old| old.max_session_seconds)).unwrap_or(least),
            });
            Ok(())
        })
    }

    pub fn rename(&mut self, named: Named<'_>, name: Option<&str>, path: Option<&str>) -> Result<()> {
        let old = self.copy_of(named)?;
        let (name, path) = (name.unwrap_or(&old.name), path.unwrap_or(&old.path));
        check_path(path)?;
        self.directory.entities.remove(&old);
        self.tally.forget();
        self.check_vacant((old.account, old.kind, name))?;
        self.directory.entities.put(Entity { name: name.into(), path: path.into(), ..old.clone() });
        for key in self.keys_held_by(&old) {
            self.directory.keys.put(AccessKey { user: Some(name.into()), ..key });
        }
        for mut member in self.members_of(&old) {
            member.groups.remove(&old.name);
            member.groups.insert(name.into());
            self.directory.entities.put(member);
        }
        Ok(())
    }

    /// As on AWS, it must have been emptied first.
    pub fn delete(&mut self, named: Named<'_>) -> Result<()> {
        let entity = self.copy_of(named)?;
        let ties = [
            (entity.inline.is_empty(), "delete its inline policies"),
            (entity.attached.is_empty(), "detach its policies"),
            (entity.groups.is_empty(), "remove it from its groups"),
            (self.keys_held_by(&entity).is_empty(), "delete its access keys"),
            (self.members_of(&entity).is_empty(), "remove its members"),
        ];
        match ties.iter().find(|(is_free, _)| !is_free) {
            Some((_, step)) => {
                Err(Code::DeleteConflict.saying(format!("Cannot delete {}: {step} first.", entity.arn())))
            }
            None => self.purge(named),
        }
    }

    /// Deletes it with its keys, policies and memberships.
    pub fn purge(&mut self, named: Named<'_>) -> Result<()> {
        let entity = self.copy_of(named)?;
        for key in self.keys_held_by(&entity) {
            self.directory.keys.remove(&key);
        }
        for mut member in self.members_of(&entity) {
            member.groups.remove(&entity.name);
            self.directory.entities.put(member);
        }
        self.directory.entities.remove(&entity);
        self.tally.forget();
        Ok(())
    }

    pub fn set_enabled(&mut self, named: Named<'_>, is_enabled: bool) -> Result<()> {
        let now = self.now;
        self.update(named, |entity| {
            entity.disabled_since = (!is_enabled).then(|| entity.disabled_since.unwrap_or(now));
            Ok(())
        })
    }

    pub fn set_membership(&mut self, account: AccountId, group: &str, user: &str, is_member: bool) -> Result<()> {
        let group = self.entity(account, Kind::Group, group)?.name.clone();
        self.update((account, Kind::User, user), |user| {
            if !is_member {
                user.groups.remove(&group);
            } else if user.groups.insert(group) && user.groups.len() > GROUPS_PER_USER {
                return Err(Error::too_many("groups for a user", GROUPS_PER_USER));
            }
            Ok(())
        })
    }

    pub fn attach(&mut self, named: Named<'_>, arn: &str) -> Result<()> {
        self.policy(named.0, arn)?;
        self.update(named, |entity| {
            if entity.attached.insert(arn.into()) && entity.attached.len() > ATTACHED_POLICIES {
                return Err(Error::too_many("attached policies", ATTACHED_POLICIES));
            }
            Ok(())
        })
    }

    pub fn detach(&mut self, named: Named<'_>, arn: &str) -> Result<()> {
        self.update(named, |entity| {
            if entity.attached.remove(arn) { Ok(()) } else { Err(Error::missing("attached policy", arn)) }
        })
    }

    pub fn put_inline(&mut self, named: Named<'_>, name: &str, document: &str) -> Result<()> {
        check_name("policy", name, LONG_NAME_CHARS)?;
        self.update(named, |entity| {
            entity.inline.insert(name.into(), document.into());
            if entity.inline.values().map(String::len).sum::<usize>() > INLINE_POLICY_BYTES {
                return Err(Error::too_many("bytes of inline policies", INLINE_POLICY_BYTES));
            }
            check_document(document, PolicyKind::Identity)
        })
    }

    pub fn delete_inline(&mut self, named: Named<'_>, name: &str) -> Result<()> {
        self.update(named, |entity| entity.inline.remove(name).map(drop).ok_or_else(|| Error::missing("policy", name)))
    }

    pub fn retag(&mut self, named: Named<'_>, add: &Tags, remove: &[&str]) -> Result<()> {
        self.update(named, |entity| {
            entity.tags.retain(|key, _| !remove.iter().any(|gone| gone.eq_ignore_ascii_case(key)));
            add_tags(&mut entity.tags, add)
        })
    }

    fn update(&mut self, named: Named<'_>, change: impl FnOnce(&mut Entity) -> Result<()>) -> Result<()> {
        let mut entity = self.copy_of(named)?;
        change(&mut entity)?;
        self.directory.entities.put(entity);
        Ok(())
    }

    fn check_vacant(&self, (account, kind, name): Named<'_>) -> Result<()> {
        check_name(kind, name, if kind == Kind::Group { LONG_NAME_CHARS } else { NAME_CHARS })?;
        if self.entity(account, kind, name).is_ok() { Err(Error::taken(kind, name)) } else { Ok(()) }
    }

    fn copy_of(&self, (account, kind, name): Named<'_>) -> Result<Entity> {
        self.entity(account, kind, name).cloned()
    }

    fn keys_held_by(&self, entity: &Entity) -> Vec<AccessKey> {
        let is_held = |key: &&AccessKey| entity.kind == Kind::User && key.user.as_ref() == Some(&entity.name);
        self.keys(entity.account).filter(is_held).cloned().collect()
    }

    fn members_of(&self, entity: &Entity) -> Vec<Entity> {
        if entity.kind == Kind::Group { self.members(entity).cloned().collect() } else { Vec::new() }
    }
}
