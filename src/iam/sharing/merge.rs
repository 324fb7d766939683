//! Makes one directory of two that have each changed. Only the primary does this.
//!
//! What one side alone added, changed or deleted is kept. Where both changed one thing, a deletion stands, and
//! otherwise the primary's change. Two different things with one name are a clash, and whatever was tied to the loser
//! gets nothing from the winner.

use std::collections::BTreeSet;

use super::lineage::Lineage;
use crate::engine::AccountId;
use crate::iam::Directory;
use crate::iam::directory::{Table, row_key};
use crate::iam::limits::NAME_CHARS;
use crate::iam::records::{AccessKey, AccountRecord, Entity, Filed, Kind, ManagedPolicy};

#[derive(Clone, Copy)]
pub struct Side<'s> {
    pub directory: &'s Directory,
    pub lineage: &'s Lineage,
}

pub struct Merger<'m> {
    ours: Side<'m>,
    theirs: Side<'m>,
    pub lineage: Lineage,
    /// The ids of things that were made at both sides and are taken for one.
    twins: BTreeSet<String>,
    /// Each in words, such as `user app`.
    pub adopted: Vec<String>,
    pub clashes: Vec<String>,
}

impl<'m> Merger<'m> {
    pub fn new(ours: Side<'m>, theirs: Side<'m>) -> Self {
        let lineage = Lineage { seen: ours.lineage.seen.joined_with(&theirs.lineage.seen), ..Lineage::default() };
        Self { ours, theirs, lineage, twins: BTreeSet::new(), adopted: Vec::new(), clashes: Vec::new() }
    }

    /// `site` is where theirs is from.
    pub fn run(&mut self, site: &str, author: u64) -> Directory {
        let rows = Directory {
            accounts: self.table(|side| &side.accounts, |it| Some(format!("account {}", it.name)), |_, _, _| false),
            entities: self.table(|side| &side.entities, |it| Some(it.arn()), Self::judge_entities),
            policies: self.table(|side| &side.policies, |it| Some(it.arn()), Self::judge_policies),
            keys: self.table(|side| &side.keys, |it| Some(format!("access key {}", it.id)), Self::judge_keys),
            sealing_keys: self.table(|side| &side.sealing_keys, |_| None, |_, _, _| false),
            lineage: None,
        };
        let mut merged = rows.clone();
        self.part_accounts(&mut merged, site);
        self.cut_loose_ties(&rows, &mut merged);
        self.lineage.note(merged.changes_from(&rows), author);
        merged
    }

    /// `judge` is asked about a row that both sides wrote, and says whether theirs stands.
    fn table<R: Filed + Clone>(
        &mut self,
        of: impl Fn(&Directory) -> &Table<R>,
        describe: impl Fn(&R) -> Option<String>,
        judge: impl Fn(&mut Self, &R, &R) -> bool,
    ) -> Table<R> {
        let (ours, theirs, mut merged) = (self.ours, self.theirs, Table::default());
        let places: BTreeSet<String> =
            of(ours.directory).all().chain(of(theirs.directory).all()).map(R::place).collect();
        for place in places {
            let key = row_key::<R>(&place);
            let [own, other] =
                [ours, theirs].map(|side| of(side.directory).get(&place).zip(side.lineage.marks.get(&key)));
            let is_own_new = own.is_some_and(|(_, &mark)| !theirs.lineage.seen.has(mark));
            let is_other_new = other.is_some_and(|(_, &mark)| !ours.lineage.seen.has(mark));
            let is_own_known = own.is_some_and(|(_, &mark)| theirs.lineage.seen.has_birth(mark));
            let is_other_known = other.is_some_and(|(_, &mark)| ours.lineage.seen.has_birth(mark));
            let kept = match (own, other) {
                // They have deleted ours, and made another.
                (Some(_), Some(_)) if is_own_known && !is_other_known => other,
                (Some((a, _)), Some((b, _))) if is_other_new && (!is_own_new || judge(self, a, b)) => other,
                (Some(_), Some(_)) => own,
                (own, None) => own.filter(|_| !is_own_known),
                (None, other) => {
                    let other = other.filter(|_| !is_other_known);
                    self.adopted.extend(other.and_then(|(record, _)| describe(record)));
                    other
                }
            };
            if let Some((record, &mark)) = kept {
                merged.put(record.clone());
                self.lineage.marks.insert(key, mark);
            }
        }
        merged
    }

    /// Two users with one key are one person, who keeps the keys of both even if their rights clash.
    fn judge_entities(&mut self, own: &Entity, other: &Entity) -> bool {
        let shares_key = own.kind == Kind::User
            && self
                .ours
                .directory
                .keys(own.account)
                .filter(|key| key.user.as_ref() == Some(&own.name))
                .any(|key| self.theirs.directory.key(&key.id).is_ok_and(|theirs| is_same_key(key, theirs)));
        if shares_key {
            self.twins.extend([own.id.clone(), other.id.clone()]);
        }
        // A bucket's policy can name a user, so equal records do not mean equal rights.
        let is_one = own.kind != Kind::User || own.id == other.id || shares_key;
        let is_alike = is_one && *own == Entity { id: own.id.clone(), created: own.created, ..other.clone() };
        self.judge([&own.id, &other.id], is_alike, own.arn()) && other.created < own.created
    }

    fn judge_policies(&mut self, own: &ManagedPolicy, other: &ManagedPolicy) -> bool {
        let is_alike = own.arn() == other.arn()
            && (&own.default.document, own.default.dialect) == (&other.default.document, other.default.dialect);
        self.judge([&own.id, &other.id], is_alike, own.arn()) && other.created < own.created
    }

    /// Two that are alike are taken for one. Returns `is_alike`.
    fn judge(&mut self, ids: [&String; 2], is_alike: bool, name: String) -> bool {
        if is_alike {
            self.twins.extend(ids.map(String::clone))
        } else {
            self.clashes.push(name)
        }
        is_alike
    }

    /// A key that was switched off at either side stays off.
    fn judge_keys(&mut self, own: &AccessKey, other: &AccessKey) -> bool {
        if own.serial != other.serial && !is_same_key(own, other) {
            self.clashes.push(format!("access key {}", own.id));
            return false;
        }
        (other.is_active, other.created) < (own.is_active, own.created)
    }

    /// Accounts own buckets by id, so of two with one name both stay, and theirs gets the name `NAME@SITE`.
    fn part_accounts(&mut self, merged: &mut Directory, site: &str) {
        let new = merged.accounts.all().filter(|account| self.ours.directory.accounts.get(&account.place()).is_none());
        for account in new.cloned().collect::<Vec<_>>() {
            let others = || merged.accounts().filter(|other| other.id != account.id);
            let is_taken = |name: &str| others().any(|other| other.name.eq_ignore_ascii_case(name));
            let has_email = |email: &String| others().flat_map(|it| &it.email).any(|it| it.eq_ignore_ascii_case(email));
            let mut parted =
                AccountRecord { email: account.email.clone().filter(|it| !has_email(it)), ..account.clone() };
            if is_taken(&account.name) {
                let name =
                    Some(format!("{}@{site}", account.name)).filter(|it| it.len() <= NAME_CHARS && !is_taken(it));
                parted.name = name.unwrap_or_else(|| format!("account-{}", account.id));
            }
            if parted != account {
                self.clashes.push(format!("account {}", account.name));
                merged.accounts.put(parted);
            }
        }
    }

    /// Drops each tie to something that is gone, or whose name now means something else.
    fn cut_loose_ties(&self, rows: &Directory, merged: &mut Directory) {
        let has_account = |id: AccountId| id == AccountId::FIRST || rows.accounts.get(&id.to_string()).is_some();
        let side = |is_ours: bool| if is_ours { self.ours.directory } else { self.theirs.directory };
        let is_same = |meant: Option<&String>, now: Option<&String>| {
            meant.zip(now).is_some_and(|(meant, now)| meant == now || self.twins.contains(meant))
        };
        let entity_holds = |from: &Directory, account, kind, name: &str| {
            let [meant, now] = [from, rows].map(|it| it.entity(account, kind, name).ok().map(|entity| &entity.id));
            is_same(meant, now)
        };
        for policy in rows.policies.all().filter(|policy| !policy.account.is_some_and(has_account)) {
            merged.policies.remove(policy);
        }
        for entity in rows.entities.all() {
            let (from, mut kept) =
                (side(self.ours.directory.entities.get(&entity.place()) == Some(entity)), entity.clone());
            kept.groups.retain(|group| entity_holds(from, entity.account, Kind::Group, group));
            kept.attached.retain(|arn| {
                let [meant, now] = [from, rows].map(|it| it.policy(entity.account, arn).ok().map(|policy| &policy.id));
                is_same(meant, now)
            });
            if has_account(entity.account) { merged.entities.put(kept) } else { merged.entities.remove(entity) }
        }
        for key in rows.keys.all() {
            let from = side(self.ours.directory.keys.get(&key.id) == Some(key));
            if !has_account(key.account)
                || !key.user.iter().all(|user| entity_holds(from, key.account, Kind::User, user))
            {
                merged.keys.remove(key);
            }
        }
    }
}

fn is_same_key(a: &AccessKey, b: &AccessKey) -> bool {
    (&a.secret, a.account, &a.user, &a.service) == (&b.secret, b.account, &b.user, &b.service)
}
