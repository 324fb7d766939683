//! Delivery to another stowd, which keeps all of a version and takes its changes in any order.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;

use super::limits::{BATCH_BYTES, MESSAGE_BYTES, PIECES_AT_ONCE, SMALL_BYTES};
use super::route::{Delivery, Failure, Route};
use super::wire::{self, Cargo, Consignment, Inventory, Label, Live, Offer, Place, State, Verdict, Verdicts};
use crate::engine::records::{Body, Version};
use crate::engine::replica::records::Witness;
use crate::engine::replica::{Cause, Comparison, Debt, Piece, Subject};
use crate::engine::settings::Method as Encryption;
use crate::engine::{BucketName, Error, Object, ObjectKey, share_thread};
use crate::kms::WrappedKey;
use crate::meta::Record;
use crate::remotes::{Call, Remote, RemoteError};

pub type Item<'i> = (&'i ObjectKey, &'i Debt);

/// How much of a version's bytes an offer carries.
#[derive(Clone, Copy, PartialEq)]
enum Load {
    Nothing,
    IfNew,
    IfSmall,
}

pub fn call(method: Method, bucket: &BucketName, argument: &str) -> Call {
    Call::new(method, &format!("/{bucket}")).query(wire::PARAMETER, argument)
}

pub async fn ask<R: Record>(remote: &Remote, call: Call) -> Result<Option<R>, RemoteError> {
    Ok(R::from_stored(remote.fetch(call, MESSAGE_BYTES).await?.body()).ok())
}

fn unreadable() -> Failure {
    Failure::Passing("the target's answer is not one that this stowd can read".into())
}

fn delivery(verdict: Verdict) -> Delivery {
    match verdict {
        Verdict::Level => Delivery::Paid,
        Verdict::Missing(_) | Verdict::Behind => Delivery::Large,
        Verdict::Refused(reason) => Delivery::Failed(Failure::Lasting(format!("the target refuses it: {reason}"))),
        Verdict::Busy(reason) => Delivery::Failed(Failure::Passing(format!("the target says: {reason}"))),
    }
}

/// Bytes go along unasked only with a version that is new.
pub async fn deliver_small(route: &Route, items: &[Item<'_>]) -> Vec<Delivery> {
    let verdicts = offer_all(route, items, Load::IfNew).await;
    let mut deliveries: Vec<_> =
        verdicts.into_iter().map(|verdict| verdict.map_or_else(Delivery::Failed, delivery)).collect();
    let wanted: Vec<usize> = (0..items.len()).filter(|&at| matches!(deliveries[at], Delivery::Large)).collect();
    let again: Vec<Item> = wanted.iter().map(|&at| items[at]).collect();
    for (at, verdict) in wanted.into_iter().zip(offer_all(route, &again, Load::IfSmall).await) {
        deliveries[at] = verdict.map_or_else(Delivery::Failed, delivery);
    }
    deliveries
}

pub async fn deliver_large(route: &Route, key: &ObjectKey, debt: &Debt) -> Result<Delivery, Failure> {
    let asked = deliver_small(route, &[(key, debt)]).await.pop().ok_or_else(unreadable)?;
    let (Delivery::Large, Subject::Live(object)) =
        (&asked, route.engine().subject(&route.bucket, key, debt.stamp).await?)
    else {
        return Ok(if matches!(asked, Delivery::Large) { Delivery::Paid } else { asked });
    };
    let pieces = route.engine().pieces(&object).await?;
    for is_last_try in [false, true] {
        let offer = live_offer(route, key, debt, &object, Some(Cargo::Pieces(pieces.clone()))).await?;
        match consign(route, vec![offer], false).await?.pop().ok_or_else(unreadable)? {
            Verdict::Missing(_) if is_last_try => {}
            Verdict::Missing(places) => {
                let send = |index| send_piece(route, key, &object, &pieces, index);
                stream::iter(places).map(send).buffer_unordered(PIECES_AT_ONCE).try_collect::<()>().await?;
            }
            Verdict::Behind => return Err(unreadable()),
            verdict => return Ok(delivery(verdict)),
        }
    }
    Err(Failure::Passing("the target has lost pieces that it had taken".into()))
}

async fn send_piece(
    route: &Route,
    key: &ObjectKey,
    object: &Object,
    pieces: &[Piece],
    index: u32,
) -> Result<(), Failure> {
    let piece = pieces.get(index as usize).ok_or_else(unreadable)?.clone();
    let (length, version) = (piece.length(), object.version().summary.stamp);
    let label = Label { sender: route.link.id, key: key.as_str().into(), version, index, piece };
    let bytes = route.engine().read_piece(object, index).await?.map_err(|error| RemoteError::Source(error.to_string()));
    let call = call(Method::PUT, &route.link.bucket, &wire::to_query(&label)).stream(length, bytes.boxed());
    route.remote.fetch(call.throttled(), MESSAGE_BYTES).await?;
    Ok(())
}

pub async fn compare(route: &Route, items: &[Item<'_>]) -> Result<Vec<Comparison>, Failure> {
    let comparison = |verdict| match verdict? {
        Verdict::Level => Ok(Comparison::Level),
        Verdict::Missing(_) => Ok(Comparison::Missing),
        Verdict::Behind | Verdict::Refused(_) => Ok(Comparison::Behind),
        Verdict::Busy(reason) => Err(Failure::Passing(format!("the target says: {reason}"))),
    };
    offer_all(route, items, Load::Nothing).await.into_iter().map(comparison).collect()
}

/// The keys and ids of one page of the target's versions that are not here, and where to go on.
pub async fn only_there(route: &Route, after: &str) -> Result<(Vec<(String, String)>, Option<String>), Failure> {
    let start =
        if after.is_empty() { wire::to_query(&Place { key: String::new(), version: None }) } else { after.into() };
    let Inventory(places) =
        ask(&route.remote, call(Method::GET, &route.link.bucket, &start)).await?.ok_or_else(unreadable)?;
    let (next, mut found) = (places.last().map(wire::to_query), Vec::new());
    for Place { key, version } in places {
        let ((id, stamp), key) = (version.ok_or_else(unreadable)?, ObjectKey::new(key)?);
        if let Subject::Gone(tombstone) = route.engine().subject(&route.bucket, &key, stamp).await?
            && !tombstone.is_some_and(|tombstone| route.link.shares(&key, &tombstone))
        {
            found.push((key.as_str().to_owned(), id.to_string()));
        }
    }
    Ok((found, next))
}

/// In as few batches as their size allows.
async fn offer_all(route: &Route, items: &[Item<'_>], load: Load) -> Vec<Result<Verdict, Failure>> {
    let (mut verdicts, mut batch, mut bytes) = (Vec::with_capacity(items.len()), Vec::new(), 0);
    for (at, &(key, debt)) in items.iter().enumerate() {
        share_thread(at).await;
        verdicts.push(match offer(route, key, debt, load).await {
            Ok(Ok(offer)) => {
                bytes += minicbor::to_vec(&offer).map_or(0, |encoded| encoded.len());
                batch.push((at, offer));
                Err(unreadable())
            }
            Ok(Err(verdict)) => Ok(verdict),
            Err(failure) => Err(failure),
        });
        if !batch.is_empty() && (bytes >= BATCH_BYTES || at + 1 == items.len()) {
            let (places, offers): (Vec<usize>, _) = batch.drain(..).unzip();
            match consign(route, offers, load == Load::Nothing).await {
                Ok(answers) => places.into_iter().zip(answers).for_each(|(at, verdict)| verdicts[at] = Ok(verdict)),
                Err(failure) => {
                    places.into_iter().for_each(|at| verdicts[at] = Err(failure.clone()));
                    verdicts.resize(items.len(), Err(failure));
                    break;
                }
            }
            bytes = 0;
        }
    }
    verdicts
}

async fn consign(route: &Route, offers: Vec<Offer>, only_compares: bool) -> Result<Vec<Verdict>, Failure> {
    let from = route.replicator.mark(&route.bucket);
    let consignment = Consignment { from, sender: route.link.id, owner: route.bucket.owner, only_compares, offers };
    let call = call(Method::POST, &route.link.bucket, "").throttled();
    // Encoding and hashing a full batch would keep a thread from requests for milliseconds.
    let call = tokio::task::spawn_blocking(move || call.bytes(consignment.to_stored())).await.map_err(Error::from)?;
    let Verdicts(verdicts, mark) = ask(&route.remote, call).await?.ok_or_else(unreadable)?;
    match &mut *route.witness.lock() {
        _ if only_compares => {}
        Some(Witness::Stowd(known)) if known.is_of_same_bucket(mark) && known.run == mark.run => {
            known.changes = known.changes.max(mark.changes);
        }
        // Nothing counts until a probe has shown what it has kept.
        _ => return Err(Failure::Passing("the target has been started again".into())),
    }
    Ok(verdicts)
}

/// The offer for a debt, or its verdict if there is nothing to ask.
async fn offer(route: &Route, key: &ObjectKey, debt: &Debt, load: Load) -> Result<Result<Offer, Verdict>, Failure> {
    let object = match route.engine().subject(&route.bucket, key, debt.stamp).await? {
        Subject::Live(object) => object,
        Subject::Gone(Some(tombstone)) if debt.cause == Cause::Deleted => {
            return Ok(Ok(Offer { key: key.as_str().into(), state: State::Gone(tombstone) }));
        }
        Subject::Gone(_) => return Ok(Err(Verdict::Level)),
    };
    let Version { summary, body, .. } = object.version();
    let is_small = summary.size <= SMALL_BYTES && object.version().own_etag().is_none_or(|etag| etag.parts.is_none());
    let cargo = match load {
        Load::Nothing => None,
        Load::IfNew if debt.cause != Cause::Made || !is_small => None,
        _ if !is_small => return Ok(Err(Verdict::Missing(Vec::new()))),
        _ if *body == Body::Empty => Some(Cargo::Empty),
        _ => {
            let piece = route.engine().pieces(&object).await?.pop().ok_or_else(unreadable)?;
            let chunks: Vec<Bytes> = route.engine().read_piece(&object, 0).await?.try_collect().await?;
            Some(Cargo::Whole(piece, chunks.concat().into()))
        }
    };
    live_offer(route, key, debt, &object, cargo).await.map(Ok)
}

async fn live_offer(
    route: &Route,
    key: &ObjectKey,
    debt: &Debt,
    object: &Object,
    cargo: Option<Cargo>,
) -> Result<Offer, Failure> {
    let mut version = Version { body: Body::Empty, ..object.version().clone() };
    let rule = route.link.rule_for(key, &version);
    let class = rule.and_then(|rule| rule.class).filter(|_| !version.summary.is_marker());
    version.summary.class = class.unwrap_or(version.summary.class);
    if let Some(envelope) = &mut version.attributes.encryption
        && let Some(key_id) = envelope.key_id.clone()
    {
        let sealed = std::mem::take(&mut envelope.sealed);
        if cargo.is_some() {
            let data_key = route.kms().unwrap(&WrappedKey { key_id: key_id.clone(), sealed }).await?;
            envelope.sealed =
                wire::transit_key(route.remote.secret_key()).seal(&data_key, &*route.replicator.parts.entropy);
        }
        let chosen = rule.and_then(|rule| rule.key_id.clone()).filter(|_| envelope.method == Encryption::Kms);
        envelope.key_id = chosen.or(Some(key_id));
    }
    let live = Live { version, needs_class: class.is_some(), is_repair: debt.cause == Cause::Repaired, cargo };
    Ok(Offer { key: key.as_str().into(), state: State::Live(Box::new(live)) })
}
