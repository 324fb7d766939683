//! The operations by which another stowd sends replicas. `replication::wire` describes them.

use futures_util::{StreamExt, stream};
use http::HeaderValue;

use super::metadata;
use crate::access::Resource;
use crate::engine::{Bucket, ObjectKey};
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
        "" => answer(&replicator.standing(&bucket)),
        after => {
            call.allow("s3:ListBucketVersions", Resource::Bucket(&bucket)).await?;
            answer(&replicator.inventory(&bucket, &wire::from_query(after).ok_or_else(unreadable)?).await?)
        }
    }
}

pub async fn offer(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let Call { caller, body } = call;
    let bytes = body.collect(&Integrity::of(caller.request)?, MESSAGE_BYTES).await?;
    let Consignment { sender, owner, only_compares, offers } =
        Consignment::from_stored(&bytes).map_err(|_| unreadable())?;
    let principal = caller.identity.principal();
    let key = caller.service.iam.look_up(&principal.name, None).await.ok().filter(|_| !principal.is_temporary);
    let (replicator, transit) = (&*caller.service.replicator, key.map(|key| wire::transit_key(&key.secret)));
    let receiver = Receiver { replicator, bucket: &bucket, sender, senders_owner: owner, only_compares, transit };

    let mut by_key: Vec<Vec<Offer>> = Vec::new();
    for offer in offers {
        match by_key.last_mut().filter(|run| run[0].key == offer.key) {
            Some(run) => run.push(offer),
            None => by_key.push(vec![offer]),
        }
    }
    let runs = stream::iter(by_key).map(|run| take_in_order(&caller, &receiver, run));
    answer(&Verdicts(runs.buffered(KEYS_AT_ONCE).concat().await))
}

async fn take_in_order(caller: &Caller<'_>, receiver: &Receiver<'_>, offers: Vec<Offer>) -> Vec<Verdict> {
    let mut verdicts = Vec::with_capacity(offers.len());
    for Offer { key, state } in offers {
        verdicts.push(match admit(caller, receiver.bucket, key, &state).await {
            Ok(key) => receiver.receive(&key, state).await,
            Err(error) => Verdict::Refused(error.message().into()),
        });
    }
    verdicts
}

async fn admit(caller: &Caller<'_>, bucket: &Bucket, key: String, state: &State) -> Result<ObjectKey> {
    let (key, action) = (
        ObjectKey::new(key)?,
        match state {
            State::Live(live) if !live.version.summary.is_marker() => "s3:ReplicateObject",
            _ => "s3:ReplicateDelete",
        },
    );
    if !caller.may(action, Resource::Key(bucket, key.as_str())).await {
        return Err(Code::AccessDenied.saying(format!("Access Denied: the credential lacks {action}.")));
    }
    match state {
        State::Live(live) if !metadata::could_be_stored(&live.version.attributes.headers) => {
            Err(Code::InvalidRequest.saying("It has headers that no upload could have."))
        }
        _ => Ok(key),
    }
}

pub async fn piece(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let Call { caller, body } = call;
    let label: Label = wire::from_query(caller.request.query_text(wire::PARAMETER)).ok_or_else(unreadable)?;
    let key = ObjectKey::new(label.key.clone())?;
    caller.allow("s3:ReplicateObject", Resource::Key(&bucket, key.as_str())).await?;
    caller.service.replicator.receive_piece(bucket, &key, label, body.stream()).await?;
    Reply::ok().done()
}
