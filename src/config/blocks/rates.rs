//! The `rateLimits` block.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::rules::{At, Rules};

/// More than one gateway serves.
const MOST_REQUESTS: u64 = 1_000_000;

/// How fast callers may send S3 requests to one gateway. The first of "keys", "users" and "default" that fits counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimits {
    /// For each access key, and each login, on its own.
    pub default: Rate,
    /// By access key.
    pub keys: BTreeMap<String, Rate>,
    /// For all of a user's keys together, by a name in the first account or by ARN.
    pub users: BTreeMap<String, Rate>,
}

/// An empty object is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rate {
    #[schemars(range(min = 1, max = MOST_REQUESTS))]
    pub per_second: Option<u64>,
    /// How many may come at once after a pause. The default is "perSecond".
    #[schemars(range(min = 1, max = MOST_REQUESTS))]
    pub burst: Option<u64>,
}

impl Rules for RateLimits {
    fn check(&self, at: &At) {
        self.default.check(&at.key("default"));
        self.keys.check(&at.key("keys"));
        self.users.check(&at.key("users"));
    }
}

impl Rules for Rate {
    fn check(&self, at: &At) {
        for (key, count) in [("perSecond", self.per_second), ("burst", self.burst)] {
            count.iter().for_each(|&count| at.key(key).within(count, 1..=MOST_REQUESTS));
        }
        at.key("perSecond").expect(self.per_second.is_some() || self.burst.is_none(), "a value beside burst");
    }
}
