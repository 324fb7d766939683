//! AWS's policy language. A policy is checked whole when it is read, so that evaluating one cannot fail.

mod actions;
mod condition;
mod json;
mod minio;
mod parse;
mod pattern;

use std::sync::Arc;

use self::condition::Condition;
pub use self::parse::PolicyError;
use self::pattern::Pattern;
use super::{Facts, Principal};
use crate::engine::AccountId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyKind<'k> {
    /// Of a user, a group, a role or a session. It has resources and no principals.
    Identity,
    /// An identity's, with the meaning that MinIO gives it.
    Minio,
    /// Of the bucket with this name. It has both.
    Bucket(&'k str),
    /// Says who may assume a role. It has principals and no resources.
    Trust,
}

#[derive(Debug)]
pub struct Policy {
    statements: Vec<Statement>,
    is_minio: bool,
}

#[derive(Debug)]
pub(super) struct Statement {
    pub sid: Option<Arc<str>>,
    pub effect: Effect,
    principals: Option<Listed<Named>>,
    /// In lower case.
    actions: Listed<Pattern>,
    resources: Option<Listed<Pattern>>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Allow,
    Deny,
}

/// The entries of an element such as `Action`, or of its `Not` form.
#[derive(Debug)]
struct Listed<T> {
    entries: Vec<T>,
    is_negated: bool,
}

impl<T> Listed<T> {
    fn covers(&self, matches: impl Fn(&T) -> bool) -> bool {
        self.entries.iter().any(matches) != self.is_negated
    }
}

/// An entry of `Principal`.
#[derive(Debug, PartialEq, Eq)]
enum Named {
    Everyone,
    Account(AccountId),
    /// An ARN, a service or an identity provider.
    One(String),
}

/// Whom a statement or a grant names. A grant to an account leaves it to that account to pass the right on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Account,
    Principal,
}

/// What statements are matched against.
pub(super) struct Subject<'s> {
    pub principal: &'s Principal,
    pub action: &'s str,
    pub resource: &'s str,
    /// Whether the resource is a key, whatever it holds.
    pub is_key: bool,
    pub facts: &'s dyn Facts,
}

impl Policy {
    /// The statements that apply, each with its index.
    pub(super) fn matching<'p>(
        &'p self,
        subject: &'p Subject<'_>,
    ) -> impl Iterator<Item = (usize, &'p Statement, Reach)> {
        let reading = self.is_minio.then(|| minio::Reading::of(subject));
        self.statements.iter().enumerate().filter_map(move |(index, statement)| {
            let reach = match &reading {
                Some(reading) => reading.applies(statement).then_some(Reach::Principal),
                None => statement.reach(subject),
            };
            Some((index, statement, reach?))
        })
    }

    pub fn is_minio(&self) -> bool {
        self.is_minio
    }

    /// As AWS defines it: some statement allows everyone, with no condition that pins down who or where they are.
    pub fn is_public(&self) -> bool {
        self.statements.iter().any(|statement| {
            let names_everyone =
                statement.principals.as_ref().is_some_and(|named| named.entries.contains(&Named::Everyone));
            statement.effect == Effect::Allow
                && names_everyone
                && !statement.conditions.iter().any(Condition::pins_the_caller)
        })
    }
}

impl Statement {
    fn reach(&self, subject: &Subject<'_>) -> Option<Reach> {
        let Subject { principal, action, resource, facts, .. } = *subject;
        let applies = self.actions.covers(|pattern| pattern.matches_ignoring_case(action))
            && self.resources.as_ref().is_none_or(|listed| listed.covers(|pattern| pattern.matches(resource, facts)));
        let reach = self.reach_of(principal).filter(|_| applies)?;
        self.conditions.iter().all(|condition| condition.holds(facts)).then_some(reach)
    }

    fn reach_of(&self, principal: &Principal) -> Option<Reach> {
        let Some(Listed { entries, is_negated }) = &self.principals else { return Some(Reach::Principal) };
        let reach = |named: &Named| match named {
            Named::Everyone => Some(Reach::Principal),
            Named::Account(account) if principal.account != Some(*account) => None,
            Named::Account(_) if principal.kind == super::PrincipalKind::Root => Some(Reach::Principal),
            Named::Account(_) => Some(Reach::Account),
            Named::One(name) => principal.arns.contains(name).then_some(Reach::Principal),
        };
        let best = entries.iter().filter_map(reach).max();
        // `NotPrincipal` spares only those that it names themselves: naming an account spares its root user alone.
        if *is_negated { (best != Some(Reach::Principal)).then_some(Reach::Principal) } else { best }
    }
}
