//! The operations by which another stowd sends replicas. `replication::wire` describes them.

use futures_util::{StreamExt, stream};
use http::HeaderValue;

use super::{acl, metadata};
use crate::access::Resource;
use crate::engine::records::Version;
use crate::engine::{AccountId, Bucket, ObjectKey};
use crate::limits::COMMIT_QUEUE;
use crate::meta::Record;
use crate::replication::wire::{self, Consignment, Label, Offer, State, Verdict, Verdicts};
use crate::replication::{MESSAGE_BYTES, Receiver};
use crate::s3::call::{Call, Caller};
use crate::s3::integrity::Integrity;
use crate::s3::response::Reply;
use crate::s3::{Code, Response, ResponseBody, Result, S3Error};

/// Leaves most of each group of commits to this site's own clients.
const KEYS_AT_ONCE: usize = COMMIT_QUEUE / 4;

fn answer(message: &impl Record) -> Result<Response> {
    let reply = Reply::ok().value(http::header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
    reply.body(ResponseBody::Whole(message.to_stored())).done()
}

fn unreadable() -> S3Error {
    Code::InvalidRequest.saying("The message is not one that this stowd can read.")
}

pub async fn look(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let replicator = &call.service.replicator;
    match call.request.query_text(wire::PARAMETER) {
        "" => answer(&replicator.standing(&bucket).await?),
        after => {
            call.allow("s3:ListBucketVersions", Resource::Bucket(&bucket)).await?;
            answer(&replicator.inventory(&bucket, &wire::from_query(after).ok_or_else(unreadable)?).await?)
        }
    }
}

pub async fn offer(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let Call { caller, body } = call;
    let bytes = body.collect(&Integrity::of(caller.request)?, MESSAGE_BYTES).await?;
    let Consignment { sender, owner, only_compares, offers, from } =
        Consignment::from_stored(&bytes).map_err(|_| unreadable())?;
    let principal = caller.identity.principal();
    let key = caller.service.iam.look_up(&principal.name, None).await.ok().filter(|_| !principal.is_temporary);
    let (replicator, transit) = (&*caller.service.replicator, key.map(|key| wire::transit_key(&key.secret)));
    let receiver = Receiver {
        replicator,
        bucket: &bucket,
        sender,
        way_back: replicator.way_back(&bucket, from).await?,
        only_compares,
        transit,
    };

    let mut by_key: Vec<Vec<Offer>> = Vec::new();
    for offer in offers {
        match by_key.last_mut().filter(|run| run[0].key == offer.key) {
            Some(run) => run.push(offer),
            None => by_key.push(vec![offer]),
        }
    }
    let runs = stream::iter(by_key).map(|run| take_in_order(&caller, &receiver, owner, run));
    let verdicts = runs.buffered(KEYS_AT_ONCE).concat().await;
    answer(&Verdicts(verdicts, replicator.receipt(&bucket).await?))
}

async fn take_in_order(
    caller: &Caller<'_>,
    receiver: &Receiver<'_>,
    senders_owner: AccountId,
    offers: Vec<Offer>,
) -> Vec<Verdict> {
    let mut verdicts = Vec::with_capacity(offers.len());
    for Offer { key, mut state } in offers {
        verdicts.push(match admit(caller, receiver.bucket, key, &mut state, senders_owner).await {
            Ok(key) => receiver.receive(&key, state).await,
            Err(error) => Verdict::Refused(error.message().into()),
        });
    }
    verdicts
}

async fn admit(
    caller: &Caller<'_>,
    bucket: &Bucket,
    key: String,
    state: &mut State,
    senders_owner: AccountId,
) -> Result<ObjectKey> {
    let key = ObjectKey::new(key)?;
    let resource = Resource::Key(bucket, key.as_str());
    // A target that is a backup can take delete markers and still refuse to destroy anything.
    let actions: &[&str] = match state {
        State::Live(live) if live.version.summary.is_marker() => &["s3:ReplicateDelete"],
        State::Live(_) => &["s3:ReplicateObject"],
        State::Gone(_) => &["s3:ReplicateDelete", "s3:DeleteObjectVersion"],
    };
    for action in actions {
        if !caller.may(action, resource).await {
            return Err(Code::AccessDenied.saying(format!("Access Denied: the credential lacks {action}.")));
        }
    }
    let State::Live(live) = state else { return Ok(key) };
    let Version { summary, attributes, acl_stamp, .. } = &mut live.version;
    if !metadata::could_be_stored(&attributes.headers) {
        return Err(Code::InvalidRequest.saying("It has headers that no upload could have."));
    }
    let is_private = summary.owner == bucket.owner && attributes.acl.is_none() && acl_stamp.is_none();
    if !is_private && (senders_owner != bucket.owner || !caller.may("s3:PutObjectAcl", resource).await) {
        (summary.owner, attributes.acl, *acl_stamp) = (bucket.owner, None, None);
    }
    // What the bucket would refuse from a client makes the replica private.
    attributes.acl = attributes.acl.take().filter(|list| acl::admit(list.clone(), summary.owner, bucket).is_ok());
    Ok(key)
}

pub async fn piece(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let Call { caller, body } = call;
    let label: Label = wire::from_query(caller.request.query_text(wire::PARAMETER)).ok_or_else(unreadable)?;
    let key = ObjectKey::new(label.key.clone())?;
    caller.allow("s3:ReplicateObject", Resource::Key(&bucket, key.as_str())).await?;
    caller.service.replicator.receive_piece(bucket, &key, label, body.stream()).await?;
    Reply::ok().done()
}
