//! A call's parameters by name. Each has one value, so that the policy and the handler cannot see different ones.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde_json::{Map, Value};

use crate::auth::Query;
use crate::config::Secret;
use crate::iam::records::Tags;
use crate::iam::{Code, Error, Result};
use crate::telemetry;

/// Those that say what a call is about, for the record of its request. None of them is a secret.
#[rustfmt::skip]
const SUBJECTS: &[&str] = &[
    "account", "name", "user", "group", "role", "accessKey", "bucket", "prefix", "target", "site", "pool", "drive", "path",
    "from", "to", "keep", "bytes", "objects", "apply",
    "Action", "UserName", "GroupName", "RoleName", "RoleArn", "PolicyName", "PolicyArn", "AccessKeyId", "Status",
];

/// Some values are secrets, so it cannot be printed.
#[derive(Default)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn from_form(query: &Query, body: &[u8]) -> Result<Self> {
        let form = str::from_utf8(body).ok().and_then(Query::parse);
        let form = form.ok_or_else(|| Error::invalid("The form is not UTF-8."))?;
        let mut params = Self::default();
        for (name, value) in query.iter().chain(form.iter()) {
            if params.0.insert(name.into(), value.into()).is_some_and(|other| other != value) {
                return Err(Error::invalid(format_args!("The parameter {name} has two values.")));
            }
        }
        Ok(params.noted())
    }

    fn noted(self) -> Self {
        let given = SUBJECTS.iter().filter_map(|&name| Some((name, self.get(name)?)));
        telemetry::note(|request| given.for_each(|(name, value)| request.name_subject(name, value)));
        self
    }

    /// An object of strings, numbers and Booleans. `null` is the same as absent, and so is an empty body.
    pub fn from_json(body: &[u8]) -> Result<Self> {
        let fields: Map<String, Value> = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
            .map_err(|_| Error::invalid("The body is not a JSON object."))?;
        let given = fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| match value {
            // It would pass for a member of a list, and be ignored.
            _ if name.contains('.') => Err(unimplemented(&name)),
            Value::String(text) => Ok((name, text)),
            Value::Bool(_) | Value::Number(_) => Ok((name, value.to_string())),
            _ => Err(Error::invalid(format_args!("{name} must be a string, a number or a Boolean."))),
        });
        given.collect::<Result<_>>().map(|given| Self(given).noted())
    }

    /// A list's name stands for its members.
    pub fn allow_only(&self, is_known: impl Fn(&str) -> bool) -> Result<()> {
        match self.0.keys().filter_map(|name| name.split('.').next()).find(|name| !is_known(name)) {
            Some(name) => Err(unimplemented(name)),
            None => Ok(()),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn text(&self, name: &str) -> Result<&str> {
        self.get(name).ok_or_else(|| Error::invalid(format_args!("The parameter {name} is required.")))
    }

    pub fn secret(&self, name: &str) -> Result<Secret> {
        self.text(name).map(|text| Secret::new(text.into()))
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.get(name).map(str::parse).transpose();
        parsed.map_err(|_| Error::invalid(format_args!("The value of {name} is not valid.")))
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        Ok(self.parsed(name)?.unwrap_or(false))
    }

    /// The values of `NAME.member.1` and on, each followed by `field`.
    pub fn list(&self, name: &str, field: &str) -> Result<Vec<&str>> {
        self.column(name, field, 1)
    }

    /// One of the `fields` that each member has. A gap is refused, since dropping the rest could drop a restriction.
    fn column(&self, name: &str, field: &str, fields: usize) -> Result<Vec<&str>> {
        let values: Vec<&str> = (1..).map_while(|index| self.get(&format!("{name}.member.{index}{field}"))).collect();
        let is_member = |key: &&String| key.strip_prefix(name).is_some_and(|rest| rest.starts_with('.'));
        if self.0.keys().filter(is_member).count() != values.len() * fields
            || self.get(name).is_some_and(|it| !it.is_empty())
        {
            return Err(Error::invalid(format_args!("{name} must be given as {name}.member.1{field} and on.")));
        }
        Ok(values)
    }

    pub fn tags(&self) -> Result<Tags> {
        let (keys, values) = (self.column("Tags", ".Key", 2)?, self.column("Tags", ".Value", 2)?);
        Ok(keys.into_iter().map(Into::into).zip(values.into_iter().map(Into::into)).collect())
    }
}

fn unimplemented(name: &str) -> Error {
    Code::NotImplemented.saying(format_args!("The parameter {name} is not implemented."))
}
