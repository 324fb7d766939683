//! Reads a policy, and refuses one that is wrong with the place and the cause.

use std::fmt::Display;

use super::condition::Condition;
use super::json::Json;
use super::pattern::{Pattern, Syntax};
use super::{Effect, Listed, Named, Policy, PolicyKind, Statement, actions, minio};
use crate::access::facts::{ABSENT_KEYS, KEYS};
use crate::engine::AccountId;
use crate::limits::POLICY_BYTES;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

type Fields<'j> = &'j [(String, Json)];

const STATEMENT_FIELDS: [&str; 9] =
    ["Sid", "Effect", "Principal", "NotPrincipal", "Action", "NotAction", "Resource", "NotResource", "Condition"];

impl Policy {
    pub fn parse(text: &str, kind: PolicyKind<'_>) -> Result<Self, PolicyError> {
        read_policy(text.trim_start_matches('\u{feff}'), kind).map_err(PolicyError)
    }
}

fn at<T>(place: impl Display, result: Result<T, String>) -> Result<T, String> {
    result.map_err(|cause| format!("{place}: {cause}"))
}

fn read_policy(text: &str, kind: PolicyKind<'_>) -> Result<Policy, String> {
    if text.len() > POLICY_BYTES {
        return Err(format!("the policy has {} bytes, and the limit is {POLICY_BYTES}", text.len()));
    }
    let json: Json = serde_json::from_str(text).map_err(|error| format!("the policy is not valid JSON: {error}"))?;
    let json = if kind == PolicyKind::Minio { minio::tidied(json) } else { json };
    let fields = object(&json, &["Version", "Id", "Statement"])?;
    let variables = match field(fields, "Version").map(|version| at("Version", single(version))).transpose()? {
        Some("2012-10-17") => true,
        None if kind == PolicyKind::Minio => true,
        None | Some("2008-10-17") => false,
        Some(other) => return Err(format!("Version: expected \"2012-10-17\" or \"2008-10-17\", not \"{other}\"")),
    };
    let is_minio = kind == PolicyKind::Minio;
    let statements =
        field(fields, "Statement").map(Json::entries).filter(|statements| is_minio || !statements.is_empty());
    let statements =
        statements.ok_or("Statement: the policy needs at least one")?.iter().enumerate().map(|(index, json)| {
            let sid = if let Json::Object(fields) = json {
                field(fields, "Sid").and_then(|sid| single(sid).ok())
            } else {
                None
            };
            let sid = sid.map(|sid| format!(" (Sid \"{sid}\")")).unwrap_or_default();
            at(format_args!("Statement {}{sid}", index + 1), Reader { kind, variables }.statement(json))
        });
    Ok(Policy { statements: statements.collect::<Result<_, _>>()?, is_minio })
}

struct Reader<'k> {
    kind: PolicyKind<'k>,
    variables: bool,
}

impl Reader<'_> {
    fn statement(&self, json: &Json) -> Result<Statement, String> {
        let fields = object(json, &STATEMENT_FIELDS)?;
        let effect = match at("Effect", field(fields, "Effect").ok_or("it is missing".into()).and_then(single))? {
            "Allow" => Effect::Allow,
            "Deny" => Effect::Deny,
            other => return Err(format!("Effect: expected \"Allow\" or \"Deny\", not \"{other}\"")),
        };
        let is_identity = matches!(self.kind, PolicyKind::Identity | PolicyKind::Minio);
        let principals = listed(fields, "Principal", !is_identity, principals)?;
        if effect == Effect::Allow && principals.as_ref().is_some_and(|principals| principals.is_negated) {
            return Err("NotPrincipal: it can be used only with \"Effect\": \"Deny\"".into());
        }
        let actions =
            listed(fields, "Action", true, |json| texts(json)?.into_iter().map(|text| self.action(text)).collect())?;
        let named = field(fields, "Action").map_or(Ok(Vec::new()), texts)?;
        let is_minio = self.kind == PolicyKind::Minio;
        if let Some(action) = named.iter().find(|action| is_minio && !minio::is_action(action)) {
            return Err(format!("Action: \"{action}\" is not an action of MinIO or S3"));
        }
        let has_resources = !(is_minio && named.iter().any(|action| minio::needs_no_resource(action)));
        let resources = |json: &Json| texts(json)?.into_iter().map(|text| self.resource(text)).collect();
        Ok(Statement {
            sid: field(fields, "Sid")
                .map(|sid| at("Sid", single(sid)))
                .transpose()?
                .filter(|sid| !sid.is_empty())
                .map(Into::into),
            effect,
            principals,
            actions: actions.ok_or("Action: it is missing")?,
            resources: if has_resources {
                listed(fields, "Resource", self.kind != PolicyKind::Trust, resources)?
            } else {
                None
            },
            conditions: at(
                "Condition",
                field(fields, "Condition").map_or(Ok(Vec::new()), |json| self.conditions(json)),
            )?,
        })
    }

    /// As on AWS, only a bucket's policy is held to the list of S3's actions.
    fn action(&self, text: &str) -> Result<Pattern, String> {
        let pattern = Pattern::parse(text, Syntax { wildcards: true, variables: false })?;
        if text != "*" && !text.split_once(':').is_some_and(|(service, name)| !service.is_empty() && !name.is_empty()) {
            return Err(format!("\"{text}\" is not of the form SERVICE:ACTION, such as \"s3:GetObject\""));
        } else if matches!(self.kind, PolicyKind::Bucket(_))
            && !actions::all().any(|action| pattern.matches_ignoring_case(&action))
        {
            return Err(format!("\"{text}\" is not an action of S3"));
        }
        Ok(pattern)
    }

    fn resource(&self, text: &str) -> Result<Pattern, String> {
        if text != "*" && !(text.starts_with("arn:") && (text.splitn(6, ':').count() == 6 || text.ends_with('*'))) {
            return Err(format!("\"{text}\" is not \"*\" or an ARN, such as \"arn:aws:s3:::BUCKET/*\""));
        }
        if let PolicyKind::Bucket(bucket) = self.kind {
            let name = text.strip_prefix("arn:aws:s3:::").unwrap_or(text).split('/').next().unwrap_or_default();
            // A `*` can run past the bucket's name, so only what comes before it has to fit.
            let fixed = name.find(['*', '?', '$']).map_or(name == bucket, |end| bucket.starts_with(&name[..end]));
            if !fixed {
                return Err(format!("\"{text}\" is not in this bucket, \"arn:aws:s3:::{bucket}\""));
            }
        }
        Pattern::parse(text, Syntax { wildcards: true, variables: self.variables })
    }

    fn conditions(&self, json: &Json) -> Result<Vec<Condition>, String> {
        let mut conditions = Vec::new();
        for (operator, tests) in object(json, &[])? {
            let tests = at(operator, object(tests, &[]))?;
            if tests.is_empty() {
                return Err(format!("{operator}: it needs at least one key"));
            }
            let meant = if self.kind == PolicyKind::Minio { minio::operator(operator) } else { operator.clone() };
            for (key, values) in tests {
                let values = at(key, texts(values)).and_then(|values| self.check_key(key).map(|()| values));
                conditions.push(at(
                    operator,
                    values.and_then(|values| Condition::parse(&meant, key, &values, self.variables)),
                )?);
            }
        }
        Ok(conditions)
    }

    /// A misspelt key would be absent from every request, and silently turn a condition off or on. An identity's
    /// policy may speak of other services, whose keys are not known here.
    fn check_key(&self, key: &str) -> Result<(), String> {
        let name = key.find('/').map_or(key, |slash| &key[..=slash]);
        let is_known = KEYS.iter().chain(ABSENT_KEYS).any(|known| known.eq_ignore_ascii_case(name));
        match key.split_once(':').map(|(service, _)| service.to_ascii_lowercase()).as_deref() {
            Some("jwt" | "ldap") => Ok(()),
            Some(service) if is_known || (service != "s3" && !matches!(self.kind, PolicyKind::Bucket(_))) => Ok(()),
            _ => Err(format!("there is no condition key \"{key}\"")),
        }
    }
}

/// Reads the element `name` or `NotNAME`. Exactly one of them is there if `is_needed`, and neither if not.
fn listed<T>(
    fields: Fields<'_>,
    name: &str,
    is_needed: bool,
    read: impl Fn(&Json) -> Result<Vec<T>, String>,
) -> Result<Option<Listed<T>>, String> {
    let negated = format!("Not{name}");
    let (place, json, is_negated) = match (field(fields, name), field(fields, &negated)) {
        (None, None) if is_needed => return Err(format!("{name}: it is missing")),
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => return Err(format!("{name} and {negated} cannot both be given")),
        (Some(json), None) => (name, json, false),
        (None, Some(json)) => (negated.as_str(), json, true),
    };
    let entries = if is_needed { read(json) } else { Err("this kind of policy cannot have it".into()) };
    Ok(Some(Listed { entries: at(place, entries)?, is_negated }))
}

fn principals(json: &Json) -> Result<Vec<Named>, String> {
    if matches!(json, Json::Text(text) if text == "*") {
        return Ok(vec![Named::Everyone]);
    }
    let mut named = Vec::new();
    for (kind, names) in object(json, &["AWS", "CanonicalUser", "Federated", "Service"])? {
        for name in at(kind, texts(names))? {
            named.push(
                principal(kind, name).ok_or_else(|| format!("{kind}: \"{name}\" is not a principal of this kind"))?,
            );
        }
    }
    if named.is_empty() { Err("it names nobody".into()) } else { Ok(named) }
}

fn principal(kind: &str, name: &str) -> Option<Named> {
    let account = |digits: &str| {
        Some(digits).filter(|digits| digits.len() == 12)?.parse().ok().map(|id| Named::Account(AccountId(id)))
    };
    match kind {
        "AWS" if name == "*" => Some(Named::Everyone),
        "AWS" if name.starts_with("arn:") && name.splitn(6, ':').count() == 6 && !name.contains('*') => {
            let root = name.strip_prefix("arn:aws:iam::").and_then(|rest| rest.strip_suffix(":root"));
            root.and_then(account).or(Some(Named::One(name.into())))
        }
        "AWS" => account(name),
        "CanonicalUser" => {
            let id = AccountId(u64::from_str_radix(name.get(48..)?, 16).ok()?);
            (id.canonical_id() == name).then_some(Named::Account(id))
        }
        _ => Some(Named::One(name.into())),
    }
}

/// An object's fields. If `known` is not empty, no other may be there.
fn object<'j>(json: &'j Json, known: &[&str]) -> Result<Fields<'j>, String> {
    let Json::Object(fields) = json else { return Err("expected an object".into()) };
    match fields.iter().find(|(name, _)| !known.is_empty() && !known.contains(&name.as_str())) {
        Some((name, _)) => Err(format!("unknown element \"{name}\"; expected {}", known.join(", "))),
        None => Ok(fields),
    }
}

fn field<'j>(fields: Fields<'j>, name: &str) -> Option<&'j Json> {
    fields.iter().find(|(candidate, _)| candidate == name).map(|(_, json)| json)
}

fn single(json: &Json) -> Result<&str, String> {
    if let Json::Text(text) = json { Ok(text) } else { Err("expected a string".into()) }
}

fn texts(json: &Json) -> Result<Vec<&str>, String> {
    match json.entries() {
        [] => Err("the list is empty".into()),
        entries => entries.iter().map(single).collect(),
    }
}
