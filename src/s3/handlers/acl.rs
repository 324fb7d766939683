//! The ACLs of buckets and objects, in headers and in XML.

use crate::access::{Accounts, CannedAcl};
use crate::engine::records::BucketRecord;
use crate::engine::settings::{Acl, Grant, Grantee, Ownership, Permission};
use crate::engine::{AccountId, Bucket, Object, ObjectKey, Target};
use crate::limits::ACL_GRANTS;
use crate::s3::call::{Call, Caller};
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

const PERMISSIONS: [(Permission, &str, &str); 5] = [
    (Permission::Read, "READ", "x-amz-grant-read"),
    (Permission::Write, "WRITE", "x-amz-grant-write"),
    (Permission::ReadAcp, "READ_ACP", "x-amz-grant-read-acp"),
    (Permission::WriteAcp, "WRITE_ACP", "x-amz-grant-write-acp"),
    (Permission::FullControl, "FULL_CONTROL", "x-amz-grant-full-control"),
];

const GROUPS: [(Grantee, &str); 3] = [
    (Grantee::AllUsers, "http://acs.amazonaws.com/groups/global/AllUsers"),
    (Grantee::AuthenticatedUsers, "http://acs.amazonaws.com/groups/global/AuthenticatedUsers"),
    (Grantee::LogDelivery, "http://acs.amazonaws.com/groups/s3/LogDelivery"),
];

fn canned(caller: &Caller<'_>) -> Result<Option<CannedAcl>> {
    let parse = |name| match (CannedAcl::parse(name), name) {
        (None, "aws-exec-read") => Err(S3Error::not_implemented("x-amz-acl: aws-exec-read")),
        (canned, _) => {
            canned.ok_or_else(|| S3Error::invalid_argument("x-amz-acl", format_args!("There is no canned ACL {name}.")))
        }
    };
    caller.request.header("x-amz-acl")?.map(parse).transpose()
}

/// `kind` is `id`, `uri` or `emailAddress`, in any case.
fn grantee(accounts: &Accounts, kind: &str, name: &str) -> Result<Grantee> {
    let unknown = || Code::InvalidArgument.saying(format!("Invalid grantee: there is no {kind} {name}."));
    match kind.to_ascii_lowercase().as_str() {
        "id" => accounts.by_canonical_id(name).map(Grantee::Account).ok_or_else(unknown),
        "uri" => GROUPS.iter().find(|(_, uri)| *uri == name).map(|&(group, _)| group).ok_or_else(unknown),
        "emailaddress" => accounts.by_email(name).map(Grantee::Account).ok_or_else(|| {
            Code::UnresolvableGrantByEmailAddress
                .saying("The e-mail address you provided does not match any account on record.")
        }),
        _ => Err(unknown()),
    }
}

fn within_limit(grants: Vec<Grant>) -> Result<Acl> {
    if grants.len() > ACL_GRANTS {
        return Err(Code::MalformedACLError.saying(format!("An ACL has at most {ACL_GRANTS} grants.")));
    }
    Ok(Acl(grants))
}

/// The ACL that the request's headers give, if they give one.
pub fn from_headers(caller: &Caller<'_>, owner: AccountId, bucket_owner: AccountId) -> Result<Option<Acl>> {
    let mut grants = Vec::new();
    for (permission, _, header) in PERMISSIONS {
        for entry in caller.request.header(header)?.into_iter().flat_map(|list| list.split(',')) {
            let (kind, name) = entry
                .split_once('=')
                .ok_or_else(|| S3Error::invalid_argument(header, "It lists id=, uri= or emailAddress=."))?;
            grants.push(Grant {
                grantee: grantee(&caller.accounts(), kind.trim(), name.trim().trim_matches('"'))?,
                permission,
            });
        }
    }
    match (canned(caller)?, grants.is_empty()) {
        (canned, true) => Ok(canned.map(|canned| canned.grants(owner, bucket_owner))),
        (None, false) => within_limit(grants).map(Some),
        (Some(_), false) => {
            Err(Code::InvalidRequest.saying("Specifying both Canned ACLs and Header Grants is not allowed"))
        }
    }
}

fn from_document(policy: &Element, accounts: &Accounts, owner: AccountId) -> Result<Acl> {
    let named_owner =
        policy.only(&["Owner", "AccessControlList"])?.optional("Owner")?.map(|owner| owner.word("ID")).transpose()?;
    if named_owner.flatten().is_some_and(|id| accounts.by_canonical_id(id) != Some(owner)) {
        return Err(Code::AccessDenied.saying("Access Denied: an ACL cannot change the owner."));
    }
    let read = |grant: &Element| {
        let malformed = || {
            Code::MalformedACLError
                .saying("A Grant needs a Permission, and a Grantee with an ID, a URI or an EmailAddress.")
        };
        let (permission, who) = (grant.word("Permission")?, grant.required("Grantee")?);
        let &(permission, ..) =
            PERMISSIONS.iter().find(|(_, name, _)| Some(*name) == permission).ok_or_else(malformed)?;
        let named = ["ID", "URI", "EmailAddress"].into_iter().find_map(|kind| Some((kind, who.word(kind).ok()??)));
        let (kind, name) = named.ok_or_else(malformed)?;
        Ok(Grant { grantee: grantee(accounts, kind, name)?, permission })
    };
    within_limit(
        policy
            .optional("AccessControlList")?
            .iter()
            .flat_map(|list| list.all("Grant"))
            .map(read)
            .collect::<Result<_>>()?,
    )
}

/// Whether the ACL grants anything to others than these accounts.
pub fn reaches_beyond(acl: &Acl, accounts: &[AccountId]) -> bool {
    acl.0.iter().any(|grant| !matches!(grant.grantee, Grantee::Account(account) if accounts.contains(&account)))
}

/// Holds an ACL to the bucket's settings, and returns it as it is stored.
pub fn admit(acl: Acl, owner: AccountId, bucket: &BucketRecord) -> Result<Option<Acl>> {
    if bucket.blocks(&acl) {
        return Err(Code::AccessDenied.saying("Access Denied: this bucket blocks public ACLs."));
    }
    Ok((acl != CannedAcl::Private.grants(owner, owner)).then_some(acl))
}

fn not_supported() -> S3Error {
    Code::AccessControlListNotSupported.saying("The bucket does not allow ACLs")
}

/// The owner and the ACL of an object that the request makes.
pub fn for_new_object(caller: &Caller<'_>, bucket: &Bucket) -> Result<(AccountId, Option<Acl>)> {
    let (writer, canned) = (caller.account_in(bucket), canned(caller)?);
    let gives_away = canned == Some(CannedAcl::BucketOwnerFullControl);
    let owner = match bucket.ownership {
        Some(Ownership::BucketOwnerEnforced) => bucket.owner,
        Some(Ownership::BucketOwnerPreferred) if gives_away => bucket.owner,
        _ => writer,
    };
    let Some(acl) = from_headers(caller, if gives_away { owner } else { writer }, bucket.owner)? else {
        return Ok((owner, None));
    };
    match admit(acl, owner, bucket)? {
        Some(_) if !bucket.has_acls() => Err(not_supported()),
        acl => Ok((owner, acl)),
    }
}

async fn from_request(call: &mut Call<'_>, owner: AccountId, bucket: &Bucket) -> Result<Acl> {
    if !bucket.has_acls() {
        return Err(not_supported());
    }
    match (call.optional_xml("AccessControlPolicy").await?, from_headers(call, owner, bucket.owner)?) {
        (None, Some(acl)) => Ok(acl),
        (Some(policy), None) => from_document(&policy, &call.accounts(), owner),
        _ => Err(Code::InvalidRequest.saying("Give an ACL either in headers or in the body.")),
    }
}

fn render(acl: Option<&Acl>, owner: AccountId, accounts: &Accounts) -> Reply {
    let private = CannedAcl::Private.grants(owner, owner);
    // Groups come first, as in the canned ACLs.
    let mut grants = acl.unwrap_or(&private).0.clone();
    grants.sort_by_key(|grant| matches!(grant.grantee, Grantee::Account(_)));
    let mut xml = Document::new("AccessControlPolicy");
    xml.owner("Owner", owner, accounts).element("AccessControlList", |xml| {
        for grant in grants {
            xml.element("Grant", |xml| {
                if let Grantee::Account(account) = grant.grantee {
                    let user = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="CanonicalUser""#;
                    xml.element_with("Grantee", user, |xml| xml.account(account, accounts));
                } else {
                    let group = r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="Group""#;
                    let uri = GROUPS.iter().find(|(group, _)| *group == grant.grantee).map(|(_, uri)| uri);
                    xml.element_with("Grantee", group, |xml| _ = xml.optional("URI", uri));
                }
                xml.optional(
                    "Permission",
                    PERMISSIONS
                        .iter()
                        .find(|(permission, ..)| *permission == grant.permission)
                        .map(|(_, name, _)| name),
                );
            });
        }
    });
    Reply::xml(xml)
}

pub async fn get_for_bucket(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    render(bucket.acl.as_ref().filter(|_| bucket.has_acls()), bucket.owner, &call.accounts()).done()
}

pub async fn put_for_bucket(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let acl = from_request(&mut call, bucket.owner, &bucket).await?;
    let change = |record: &mut BucketRecord| admit(acl.clone(), record.owner, record).map(|acl| record.acl = acl);
    call.engine().update_bucket(bucket, change).await?;
    Reply::ok().done()
}

pub async fn get_for_object(call: Call<'_>, bucket: Bucket, _: ObjectKey, object: Object) -> Result<Response> {
    let version = object.version();
    let acl = version.attributes.acl.as_ref().filter(|_| bucket.has_acls());
    render(acl, bucket.owner_of(&version.summary), &call.accounts()).version(&bucket, version.summary.id).done()
}

pub async fn put_for_object(mut call: Call<'_>, bucket: Bucket, key: ObjectKey, object: Object) -> Result<Response> {
    let version = &object.version().summary;
    let acl = admit(from_request(&mut call, version.owner, &bucket).await?, version.owner, &bucket)?;
    let reply = Reply::ok().version(&bucket, version.id);
    call.engine().set_acl(Target { bucket, key: &key, version }, acl).await?;
    reply.done()
}
