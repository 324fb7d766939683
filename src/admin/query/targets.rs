//! What an IAM call is authorized against: its resources, and its condition keys.

use crate::access::PrincipalKind;
use crate::admin::call::Call;
use crate::engine::AccountId;
use crate::iam::records::{Kind, Tags};
use crate::iam::{Directory, Error, Result, arn};

#[derive(Clone, Copy)]
pub enum Target {
    /// `*`.
    Account,
    /// The user, group or role that is to be made.
    NewEntity,
    /// The one that the call names, and also what it is to be renamed to.
    Entity,
    /// The user that the call names, or else the caller.
    UserOrCaller,
    NewPolicy,
    Policy,
    /// The user or role whose policies are simulated.
    PolicySource,
}

impl Target {
    /// The parameter that names it.
    pub fn parameter(self, kind: Kind) -> &'static str {
        match (self, kind) {
            (Self::Account, _) => "Action",
            (Self::NewPolicy, _) => "PolicyName",
            (Self::Policy, _) => "PolicyArn",
            (Self::PolicySource, _) => "PolicySourceArn",
            (_, Kind::User) => "UserName",
            (_, Kind::Group) => "GroupName",
            (_, Kind::Role) => "RoleName",
        }
    }

    /// ARNs as they are stored, so that another spelling of a name gets round no policy, each with its tags.
    pub fn resources<'d>(self, call: &Call, directory: &'d Directory) -> Result<Vec<(String, Option<&'d Tags>)>> {
        let Call { params, account, kind, .. } = call;
        let given = || params.text(self.parameter(*kind));
        let path = params.get("Path").unwrap_or("/");
        let name = match self {
            Self::Account => return Ok(vec![("*".into(), None)]),
            Self::NewEntity => return Ok(vec![(arn(account, kind, path, given()?), None)]),
            Self::NewPolicy => return Ok(vec![(arn(account, "policy", path, given()?), None)]),
            Self::Policy | Self::PolicySource => {
                let tags = directory.policy(*account, given()?).ok().map(|policy| &policy.tags);
                return Ok(vec![(given()?.into(), tags)]);
            }
            Self::Entity => given()?,
            Self::UserOrCaller => match call.user_or_caller()? {
                Some(name) => name,
                None => return Ok(vec![(call.caller().arn().into(), None)]),
            },
        };
        let Ok(entity) = directory.entity(*account, *kind, name) else {
            return Ok(vec![(arn(account, kind, "/", name), None)]);
        };
        let new_name = params.get(&format!("New{}", self.parameter(*kind))).unwrap_or(&entity.name);
        let mut arns = vec![entity.arn(), arn(account, kind, params.get("NewPath").unwrap_or(&entity.path), new_name)];
        arns.dedup();
        Ok(arns.into_iter().map(|arn| (arn, Some(&entity.tags))).collect())
    }
}

impl Call {
    /// The user, group or role that the call is about.
    pub(super) fn named(&self) -> Result<(AccountId, Kind, &str)> {
        Ok((self.account, self.kind, self.params.text(Target::Entity.parameter(self.kind))?))
    }

    /// `None` is the account's root user, whom only they themselves can mean.
    pub(super) fn user_or_caller(&self) -> Result<Option<&str>> {
        match (self.params.get("UserName"), self.caller().kind) {
            (Some(name), _) => Ok(Some(name)),
            (None, PrincipalKind::Root) => Ok(None),
            (None, PrincipalKind::User) => Ok(Some(self.caller().arn().rsplit('/').next().unwrap_or_default())),
            (None, _) => Err(Error::invalid("UserName is required when the caller is not a user.")),
        }
    }
}

pub fn fact(call: &Call, of_resource: Option<&Tags>, key: &str) -> Option<Vec<String>> {
    let tag = |tags: &Tags, name: &str| {
        tags.iter().rfind(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| vec![value.clone()])
    };
    match key.split_once('/') {
        Some(("aws:resourcetag" | "iam:resourcetag", name)) => tag(of_resource?, name),
        Some(("aws:requesttag", name)) => tag(&call.params.tags().ok()?, name),
        None if key == "iam:policyarn" => Some(vec![call.params.get("PolicyArn")?.into()]),
        None if key == "aws:tagkeys" => {
            let removed = call.params.list("TagKeys", "").ok()?.into_iter().map(Into::into);
            let keys: Vec<String> = call.params.tags().ok()?.into_keys().chain(removed).collect();
            Some(keys).filter(|keys| !keys.is_empty())
        }
        _ => None,
    }
}
