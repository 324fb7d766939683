//! The policy of a form. Every field must be covered by a condition, and every condition must hold.

use std::ops::RangeInclusive;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::Fields;
use crate::engine::{Bucket, ObjectKey};
use crate::limits::PUT_BYTES;
use crate::s3::{Code, Result, S3Error};

/// The fields that cannot be in the policy, because they are made from it.
const UNCOVERED: [&str; 4] = ["policy", "signature", "x-amz-signature", "awsaccesskeyid"];

pub struct FormPolicy {
    expires: Timestamp,
    conditions: Vec<Condition>,
    sizes: RangeInclusive<u64>,
}

struct Condition {
    /// In lower case.
    field: String,
    value: String,
    is_prefix: bool,
}

fn invalid(why: impl std::fmt::Display) -> S3Error {
    Code::InvalidPolicyDocument.saying(format!("Invalid Policy: {why}"))
}

fn denied(why: impl std::fmt::Display) -> S3Error {
    Code::AccessDenied.saying(format!("Invalid according to Policy: {why}"))
}

impl FormPolicy {
    pub fn parse(encoded: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            expiration: String,
            conditions: Vec<Value>,
        }

        let json = BASE64
            .decode(encoded.split_ascii_whitespace().collect::<String>())
            .map_err(|_| invalid("it is not base64."))?;
        let written: Written = serde_json::from_slice(&json).map_err(invalid)?;
        let expires = written.expiration.parse().ok().filter(|_| written.expiration.contains('T'));
        let expires = expires.ok_or_else(|| invalid("expiration must be a time such as 2030-01-02T03:04:05Z."))?;
        let mut policy = Self { expires, conditions: Vec::new(), sizes: 0..=PUT_BYTES };
        for (number, condition) in (1..).zip(&written.conditions) {
            policy
                .add(condition)
                .ok_or_else(|| invalid(format_args!("entry {number} of conditions is not a condition.")))?;
        }
        Ok(policy)
    }

    fn add(&mut self, condition: &Value) -> Option<()> {
        let text = |value: &Value| value.as_str().map(String::from).or_else(|| Some(value.as_u64()?.to_string()));
        let (field, value, is_prefix) = match condition {
            Value::Object(pair) if pair.len() == 1 => {
                pair.iter().next().map(|(field, value)| (field.as_str(), value, false))?
            }
            Value::Array(parts) => match (parts.first()?.as_str()?.to_ascii_lowercase().as_str(), parts.get(1..)?) {
                (operator @ ("eq" | "starts-with"), [field, value]) => {
                    (field.as_str()?.strip_prefix('$')?, value, operator != "eq")
                }
                ("content-length-range", [least, most]) => {
                    let (least, most): (u64, u64) = (text(least)?.parse().ok()?, text(most)?.parse().ok()?);
                    self.sizes = least.max(*self.sizes.start())..=most.min(*self.sizes.end());
                    return Some(());
                }
                _ => return None,
            },
            _ => return None,
        };
        self.conditions.push(Condition { field: field.to_ascii_lowercase(), value: text(value)?, is_prefix });
        Some(())
    }

    /// Returns the sizes that the file may have.
    pub fn check(
        self,
        fields: &Fields,
        bucket: &Bucket,
        key: &ObjectKey,
        now: Timestamp,
    ) -> Result<RangeInclusive<u64>> {
        if self.expires <= now {
            return Err(denied("Policy expired."));
        }
        for Condition { field, value: wanted, is_prefix } in &self.conditions {
            let given = fields.get(field).map_or("", String::as_str);
            let passes = |value: &str| if *is_prefix { value.starts_with(wanted) } else { value == wanted };
            let holds = match field.as_str() {
                "bucket" => passes(bucket.name.as_str()),
                "key" => passes(key.as_str()) || (!is_prefix && passes(given)),
                // A browser takes the last of several types.
                "content-type" if *is_prefix => given.split(',').all(|kind| passes(kind.trim_start())),
                _ => passes(given),
            };
            if !holds {
                let operator = if *is_prefix { "starts-with" } else { "eq" };
                // The message also goes to the audit log.
                let is_secret = field.ends_with("-customer-key") || field.ends_with("-security-token");
                let wanted = if is_secret { "..." } else { wanted };
                return Err(denied(format_args!(
                    "Policy Condition failed: [\"{operator}\", \"${field}\", \"{wanted}\"]"
                )));
            }
        }
        let is_covered = |name: &str| {
            UNCOVERED.contains(&name)
                || name.starts_with("x-ignore-")
                || self.conditions.iter().any(|condition| condition.field == name)
        };
        match fields.keys().map(String::as_str).chain(["bucket"]).find(|name| !is_covered(name)) {
            Some(name) => Err(denied(format_args!("Extra input fields: {name}"))),
            None => Ok(self.sizes),
        }
    }
}
