//! Asks an Open Policy Agent about each request. Only a plain yes allows, and no answer is cached.

use async_trait::async_trait;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde_json::{Map, Value, json};

use crate::access::{ExternalAuthorizer, Facts, KEYS, PrincipalKind, Question, Resource};
use crate::config::OpaSettings;
use crate::engine::Tags;
use crate::outbound::{self, Client, Url};

pub struct Opa {
    client: Client,
    url: Url,
    headers: HeaderMap,
}

impl Opa {
    pub fn new(settings: &OpaSettings) -> anyhow::Result<Self> {
        let token = settings.authorization.as_ref().and_then(|token| outbound::secret_header(token.expose()));
        Ok(Self {
            client: Client::new(settings.ca_file.as_deref())?,
            url: outbound::target(&settings.url)?,
            headers: token.map(|token| (AUTHORIZATION, token)).into_iter().collect(),
        })
    }
}

#[async_trait]
impl ExternalAuthorizer for Opa {
    async fn allows(&self, question: &Question<'_>) -> Result<bool, String> {
        let body = json!({"input": input(question)});
        let answer = self.client.post::<Value>(&self.url, self.headers.clone(), &body).await;
        let verdict = answer.map_err(|error| error.to_string()).and_then(|answer| {
            let result = &answer["result"];
            let allow = result.as_bool().or(result["allow"].as_bool());
            allow.ok_or_else(|| "its answer holds no decision; check the URL, and give the rule a default".to_owned())
        });
        verdict.inspect_err(|cause| tracing::warn!(cause, "OPA failed, so the request is denied"))
    }
}

fn input(question: &Question<'_>) -> Value {
    let (principal, arn) = (question.principal, question.resource.arn());
    // A bucket that is being created has only an ARN.
    let path = arn.strip_prefix("arn:aws:s3:::").filter(|path| *path != "*").unwrap_or_default();
    let (bucket, object) = path.split_once('/').unwrap_or((path, ""));
    // A session's name is the caller's choice, or another provider's, and must not pass for an access key.
    let is_named_by_key = !matches!(principal.kind, PrincipalKind::AssumedRole | PrincipalKind::Federated);
    json!({
        "account": if is_named_by_key { principal.name.as_str() } else { principal.arn() },
        "action": question.action,
        "bucket": bucket,
        "object": object,
        "owner": principal.kind == PrincipalKind::Root,
        "conditions": conditions(question),
        "claims": principal.claims,
        "principal": principal.arn(),
        "resource": arn,
    })
}

/// Each key under its full name. Those of `aws:` and `s3:` also go without the prefix, as MinIO sends them.
fn conditions(question: &Question<'_>) -> Map<String, Value> {
    let mut keys = question.principal.keys.clone();
    for key in KEYS {
        let lower = key.to_ascii_lowercase();
        let tags = if key.ends_with('/') { tag_names(question, key) } else { vec![String::new()] };
        keys.extend(
            tags.iter().filter_map(|tag| Some((format!("{key}{tag}"), question.get(&format!("{lower}{tag}"))?))),
        );
    }
    let mut conditions = Map::new();
    for (key, values) in keys {
        if let Some(("aws" | "s3", short)) = key.split_once(':') {
            conditions.insert(short.to_owned(), values.clone().into());
        }
        conditions.insert(key, values.into());
    }
    conditions
}

/// What can follow the slash of a key.
fn tag_names(question: &Question<'_>, key: &str) -> Vec<String> {
    let stored = match (key, question.resource) {
        ("s3:RequestObjectTag/", _) => return question.get("s3:requestobjecttagkeys").unwrap_or_default(),
        ("aws:RequestTag/", _) => return question.get("aws:tagkeys").unwrap_or_default(),
        ("s3:ExistingObjectTag/", Resource::Version(.., version)) => Some(&version.attributes.tags),
        ("aws:ResourceTag/" | "s3:BucketTag/", resource) => resource.bucket().map(|bucket| &bucket.tags),
        _ => None,
    };
    stored.into_iter().flat_map(Tags::pairs).map(|(name, _)| name.clone()).collect()
}
