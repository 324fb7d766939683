//! Every operation of the IAM API. Its action is `iam:` and its name.

use super::targets::Target::{self, Account, Entity, NewEntity, NewPolicy, Policy, PolicySource, UserOrCaller};
use super::{account, entities, keys, policies};
use crate::admin::call::Handler::{self, Async, Read, Write};
use crate::iam::records::Kind;

pub struct Operation {
    /// `%` stands for each of the kinds.
    name: &'static str,
    kinds: &'static [Kind],
    pub target: Target,
    /// Besides the one that names the target.
    pub params: &'static [&'static str],
    pub handler: Handler,
}

const ALL: &[Kind] = &[Kind::User, Kind::Group, Kind::Role];
const TAGGED: &[Kind] = &[Kind::User, Kind::Role];
const USER: &[Kind] = &[Kind::User];
const GROUP: &[Kind] = &[Kind::Group];
const ROLE: &[Kind] = &[Kind::Role];
/// For an operation whose handler does not look at the kind.
const ANY: &[Kind] = USER;

const PAGED: &[&str] = &["Marker", "MaxItems"];
const BY_PATH: &[&str] = &["Marker", "MaxItems", "PathPrefix"];
const NEW_ROLE: &[&str] = &["Path", "Tags", "AssumeRolePolicyDocument", "Description", "MaxSessionDuration"];
const LIST_POLICIES: &[&str] = &["Marker", "MaxItems", "PathPrefix", "Scope", "OnlyAttached"];
const LIST_HOLDERS: &[&str] = &["Marker", "MaxItems", "PathPrefix", "EntityFilter"];

const fn row(
    name: &'static str,
    kinds: &'static [Kind],
    target: Target,
    params: &'static [&'static str],
    handler: Handler,
) -> Operation {
    Operation { name, kinds, target, params, handler }
}

#[rustfmt::skip]
const OPERATIONS: &[Operation] = &[
    row("CreateUser", USER, NewEntity, &["Path", "Tags"], Write(entities::create)),
    row("CreateGroup", GROUP, NewEntity, &["Path"], Write(entities::create)),
    row("CreateRole", ROLE, NewEntity, NEW_ROLE, Write(entities::create)),
    row("GetUser", USER, UserOrCaller, &[], Read(entities::get_user)),
    row("GetGroup", GROUP, Entity, PAGED, Read(entities::get_group)),
    row("GetRole", ROLE, Entity, &[], Read(entities::get_role)),
    row("UpdateUser", USER, Entity, &["NewUserName", "NewPath"], Write(entities::rename)),
    row("UpdateGroup", GROUP, Entity, &["NewGroupName", "NewPath"], Write(entities::rename)),
    row("UpdateRole", ROLE, Entity, &["Description", "MaxSessionDuration"], Write(entities::update_role)),
    row("UpdateRoleDescription", ROLE, Entity, &["Description"], Write(entities::update_role)),
    row("UpdateAssumeRolePolicy", ROLE, Entity, &["PolicyDocument"], Write(entities::update_trust)),
    row("Delete%", ALL, Entity, &[], Write(entities::delete)),
    row("List%s", ALL, Account, BY_PATH, Read(entities::list)),
    row("Tag%", TAGGED, Entity, &["Tags"], Write(entities::retag)),
    row("Untag%", TAGGED, Entity, &["TagKeys"], Write(entities::retag)),
    row("List%Tags", TAGGED, Entity, PAGED, Read(entities::list_tags)),
    row("AddUserToGroup", GROUP, Entity, &["UserName"], Write(entities::set_membership::<true>)),
    row("RemoveUserFromGroup", GROUP, Entity, &["UserName"], Write(entities::set_membership::<false>)),
    row("ListGroupsForUser", USER, Entity, PAGED, Read(entities::list_groups_of_user)),

    row("Put%Policy", ALL, Entity, &["PolicyName", "PolicyDocument"], Write(policies::put_inline)),
    row("Get%Policy", ALL, Entity, &["PolicyName"], Read(policies::get_inline)),
    row("Delete%Policy", ALL, Entity, &["PolicyName"], Write(policies::delete_inline)),
    row("List%Policies", ALL, Entity, PAGED, Read(policies::list_inline)),
    row("Attach%Policy", ALL, Entity, &["PolicyArn"], Write(policies::attach)),
    row("Detach%Policy", ALL, Entity, &["PolicyArn"], Write(policies::detach)),
    row("ListAttached%Policies", ALL, Entity, BY_PATH, Read(policies::list_attached)),

    row("CreatePolicy", ANY, NewPolicy, &["Path", "PolicyDocument", "Description", "Tags"], Write(policies::create)),
    row("GetPolicy", ANY, Policy, &[], Read(policies::get)),
    row("DeletePolicy", ANY, Policy, &[], Write(policies::delete)),
    row("ListPolicies", ANY, Account, LIST_POLICIES, Read(policies::list)),
    row("ListEntitiesForPolicy", ANY, Policy, LIST_HOLDERS, Read(policies::list_holders)),
    row("CreatePolicyVersion", ANY, Policy, &["PolicyDocument", "SetAsDefault"], Write(policies::create_version)),
    row("GetPolicyVersion", ANY, Policy, &["VersionId"], Read(policies::get_version)),
    row("DeletePolicyVersion", ANY, Policy, &["VersionId"], Write(policies::delete_version)),
    row("SetDefaultPolicyVersion", ANY, Policy, &["VersionId"], Write(policies::set_default_version)),
    row("ListPolicyVersions", ANY, Policy, PAGED, Read(policies::list_versions)),
    row("TagPolicy", ANY, Policy, &["Tags"], Write(policies::retag)),
    row("UntagPolicy", ANY, Policy, &["TagKeys"], Write(policies::retag)),
    row("ListPolicyTags", ANY, Policy, PAGED, Read(policies::list_tags)),

    row("CreateAccessKey", USER, UserOrCaller, &[], Write(keys::create)),
    row("UpdateAccessKey", USER, UserOrCaller, &["AccessKeyId", "Status"], Write(keys::update)),
    row("DeleteAccessKey", USER, UserOrCaller, &["AccessKeyId"], Write(keys::delete)),
    row("ListAccessKeys", USER, UserOrCaller, PAGED, Read(keys::list)),

    row("GetAccountSummary", ANY, Account, &[], Read(account::summary)),
    row("ListAccountAliases", ANY, Account, PAGED, Read(account::aliases)),
    row("SimulatePrincipalPolicy", ANY, PolicySource, &["ActionNames", "ResourceArns"], Async(account::simulate)),

    // Tools look for these before they clean up. None can exist here.
    row("ListInstanceProfilesForRole", ROLE, Entity, PAGED, Read(|c, d| entities::none(c, d, "InstanceProfiles"))),
    row("ListMFADevices", USER, Entity, PAGED, Read(|c, d| entities::none(c, d, "MFADevices"))),
    row("ListSSHPublicKeys", USER, Entity, PAGED, Read(|c, d| entities::none(c, d, "SSHPublicKeys"))),
    row("ListSigningCertificates", USER, Entity, PAGED, Read(|c, d| entities::none(c, d, "Certificates"))),
    row("ListServiceSpecificCredentials", USER, Entity, PAGED,
        Read(|c, d| entities::none(c, d, "ServiceSpecificCredentials"))),
    row("ListVirtualMFADevices", ANY, Account, &["Marker", "MaxItems", "AssignmentStatus"], Read(account::devices)),
    row("ListOpenIDConnectProviders", ANY, Account, &[], Read(account::providers)),
    row("GetLoginProfile", USER, Entity, &[], Read(entities::login_profile)),
    row("DeleteLoginProfile", USER, Entity, &[], Read(entities::login_profile)),
];

pub fn find(action: &str) -> Option<(&'static Operation, Kind)> {
    let mut all = OPERATIONS.iter().flat_map(|operation| operation.kinds.iter().map(move |&kind| (operation, kind)));
    all.find(|(operation, kind)| operation.name.replace('%', kind.title()) == action)
}
