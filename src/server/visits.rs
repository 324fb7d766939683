//! Takes in a request that another site of the group has passed on. Only an administrator can vouch for one.

use std::sync::Arc;

use http::request::Parts;

use crate::access::{Circumstances, NoFacts, Question, Resource};
use crate::engine::AccountId;
use crate::s3::{self, Code, S3Error};
use crate::sites::{PEER_ACTION, VOUCHER, split_voucher};

/// Replaces the voucher by its visit, and returns the circumstances at the site that the client called.
pub async fn receive(s3: &s3::Service, head: &mut Parts, own: Circumstances) -> Result<Circumstances, S3Error> {
    let refuse =
        |why: &str| Code::AccessDenied.saying(format!("The request was passed on as if by another site, but {why}."));
    // Not even an error may show it to the client.
    let voucher = head.headers.remove(VOUCHER);
    let group = s3.sites.group().ok_or_else(|| refuse("this server is in no group"))?;
    let unproven = || refuse("not with an administrator's credential");
    let (access_key, sealed) = voucher.as_ref().and_then(split_voucher).ok_or_else(unproven)?;
    group.settled().await;
    let key = s3.iam.look_up(access_key, None).await.map_err(|_| unproven())?;
    let visit = group.receive(sealed, &key.secret, head).map_err(|why| why.map_or_else(unproven, refuse))?;
    let (resource, principal) = (Resource::OfAccount("*", AccountId::FIRST), &*key.principal);
    let question = Question { principal, action: PEER_ACTION, resource, circumstances: &own, facts: &NoFacts };
    if !s3.authorizer.authorize(&question).await.is_allowed {
        return Err(unproven());
    }
    let tls_version = ["1.2", "1.3"].into_iter().find(|&version| visit.tls_version.as_deref() == Some(version));
    let circumstances = Circumstances { source: visit.source, is_secure: visit.is_secure, tls_version, ..own };
    head.extensions.insert(Arc::new(visit));
    Ok(circumstances)
}
