//! The STS API. A login proves itself by its token or password, and every other call by its signature.

use serde_json::{Value, json};

use super::ENVELOPE;
use crate::access::{Facts, Principal, PrincipalKind};
use crate::admin::Parts;
use crate::admin::call::date;
use crate::admin::params::Params;
use crate::admin::received::Received;
use crate::iam::{Code, Error, Issued, Result, SessionOrder};
use crate::providers::LoginError;

pub struct Operation {
    name: &'static str,
    /// What policies call it.
    action: &'static str,
    proof: Proof,
    params: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum Proof {
    /// A signature, for a call that issues nothing.
    Caller,
    Signature,
    /// An OpenID token in this parameter.
    Token(&'static str),
    Password,
}

const OPERATIONS: &[Operation] = &[
    Operation { name: "GetCallerIdentity", action: "sts:GetCallerIdentity", proof: Proof::Caller, params: &[] },
    Operation {
        name: "GetSessionToken",
        action: "sts:GetSessionToken",
        proof: Proof::Signature,
        params: &["DurationSeconds"],
    },
    Operation {
        name: "AssumeRole",
        action: "sts:AssumeRole",
        proof: Proof::Signature,
        params: &["DurationSeconds", "Policy", "PolicyArns", "RoleArn", "RoleSessionName", "ExternalId"],
    },
    Operation {
        name: "AssumeRoleWithWebIdentity",
        action: "sts:AssumeRoleWithWebIdentity",
        proof: Proof::Token("WebIdentityToken"),
        params: &["DurationSeconds", "Policy", "PolicyArns", "RoleArn", "RoleSessionName", "WebIdentityToken"],
    },
    Operation {
        name: "AssumeRoleWithClientGrants",
        action: "sts:AssumeRoleWithWebIdentity",
        proof: Proof::Token("Token"),
        params: &["DurationSeconds", "Policy", "PolicyArns", "RoleArn", "RoleSessionName", "Token"],
    },
    Operation {
        name: "AssumeRoleWithLDAPIdentity",
        action: "sts:AssumeRoleWithLDAPIdentity",
        proof: Proof::Password,
        params: &["DurationSeconds", "Policy", "PolicyArns", "LDAPUsername", "LDAPPassword"],
    },
];

pub fn find(action: &str) -> Option<&'static Operation> {
    OPERATIONS.iter().find(|operation| operation.name == action)
}

impl Facts for Params {
    fn get(&self, key: &str) -> Option<Vec<String>> {
        let name = match key {
            "sts:externalid" => "ExternalId",
            "sts:rolesessionname" => "RoleSessionName",
            _ => return None,
        };
        Some(vec![Params::get(self, name)?.into()])
    }
}

pub async fn serve(parts: &Parts, received: &Received, operation: &Operation, params: Params) -> Result<Value> {
    let Some(group) = parts.sites.group() else { return answer(parts, received, operation, params).await };
    group.settled().await;
    let could_seal = parts.iam.directory().await?.can_seal();
    let value = answer(parts, received, operation, params).await?;
    // The first session has made a key, without which no other site can read it.
    if !could_seal && parts.iam.directory().await?.can_seal() {
        group.spread(None).await;
    }
    Ok(value)
}

async fn answer(parts: &Parts, received: &Received, operation: &Operation, params: Params) -> Result<Value> {
    params.allow_only(|name| ENVELOPE.contains(&name) || operation.params.contains(&name))?;
    let order = SessionOrder {
        action: operation.action,
        role_arn: params.get("RoleArn"),
        name: params.get("RoleSessionName"),
        seconds: params.parsed("DurationSeconds")?,
        policy: params.get("Policy").filter(|policy| !policy.is_empty()),
        policy_arns: params.list("PolicyArns", ".arn")?,
        circumstances: &received.circumstances,
        facts: &params,
    };
    let login = match operation.proof {
        Proof::Caller => {
            let identity = received.authenticate(parts, "sts").await?;
            let caller = identity.principal();
            let account = caller.account.map(|account| account.to_string());
            return Ok(json!({"Arn": caller.arn(), "UserId": user_id(caller), "Account": account}));
        }
        Proof::Signature => {
            let identity = received.authenticate(parts, "sts").await?;
            return Ok(describe(&parts.iam.session_for_key(identity.principal(), &order).await?));
        }
        Proof::Token(name) => {
            let login = parts.iam.logins().with_token(&params.secret(name)?).await;
            login.map_err(|error| refusal(error, Code::InvalidIdentityToken))?
        }
        Proof::Password => {
            let (user, password) = (params.text("LDAPUsername")?, params.secret("LDAPPassword")?);
            let login = parts.iam.logins().with_password(user, &password, received.circumstances.source).await;
            login.map_err(|error| refusal(error, Code::AccessDenied))?
        }
    };
    let mut answer = describe(&parts.iam.session_for_login(&login, &order).await?);
    if let Proof::Token(name) = operation.proof {
        answer[format!("SubjectFrom{name}")] = login.subject.into();
        answer["Provider"] = login.provider.into();
        answer["Audience"] = login.audience.into();
    }
    Ok(answer)
}

fn describe(issued: &Issued) -> Value {
    let principal = &issued.principal;
    let is_assumed = matches!(principal.kind, PrincipalKind::AssumedRole | PrincipalKind::Federated);
    json!({
        "Credentials": {
            "AccessKeyId": issued.access_key,
            "SecretAccessKey": issued.secret.expose(),
            "SessionToken": issued.token.expose(),
            "Expiration": date(issued.expires),
        },
        "AssumedRoleUser": is_assumed.then(|| json!({"Arn": principal.arn(), "AssumedRoleId": user_id(principal)})),
    })
}

fn user_id(principal: &Principal) -> Option<&String> {
    principal.keys.iter().find(|(key, _)| key == "aws:userid")?.1.first()
}

fn refusal(error: LoginError, refused: Code) -> Error {
    match error {
        LoginError::NotConfigured(_) | LoginError::Refused(_) => refused.saying(error),
        LoginError::Expired => Code::ExpiredTokenException.saying(error),
        LoginError::Throttled => Code::Throttling.saying(error),
        // The caller is a stranger so far, and the cause may describe the network behind the server.
        LoginError::Unavailable(cause) => {
            tracing::warn!(cause, "an identity provider is unavailable");
            Code::IDPCommunicationError.saying("The identity provider is unavailable. The server's log has the cause.")
        }
    }
}
