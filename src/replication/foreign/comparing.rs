//! Compares the two sides by asking the target, and changes neither.

use super::courier::{Courier, Found};
use super::place::Place;
use super::records::Twin;
use crate::engine::ObjectKey;
use crate::engine::replica::{Cause, Comparison, Debt, Subject};
use crate::replication::route::{Failure, Route};

/// How the target stands to each of a key's versions or deletions, as `Engine::survey` gives them.
pub async fn compare(route: &Route, key: &ObjectKey, debts: &[Debt]) -> Result<Vec<Comparison>, Failure> {
    let (courier, mut comparisons) = (Courier { route, key }, Vec::new());
    for debt in debts {
        let twin = courier.ledger().read(debt.stamp).await?.0;
        comparisons.push(match (courier.subject(debt.stamp).await?, twin) {
            (Subject::Gone(_), Some(twin)) if debt.cause == Cause::Deleted && courier.has(&twin).await? => {
                Comparison::Behind
            }
            (Subject::Gone(_), _) => Comparison::Level,
            (Subject::Live(_), None) => Comparison::Missing,
            (Subject::Live(object), Some(twin)) => {
                match courier.find(object.version(), &twin, object.is_current()).await? {
                    Found::Missing => Comparison::Missing,
                    Found::There(calls) if calls.is_empty() => Comparison::Level,
                    Found::There(_) | Found::Buried => Comparison::Behind,
                }
            }
        });
    }
    Ok(comparisons)
}

/// The keys and ids of one page of the target's versions that are no copy of one here, and where to go on.
pub async fn only_there(route: &Route, after: &str) -> Result<(Vec<(String, String)>, Option<String>), Failure> {
    let everything = Place { remote: &route.remote, bucket: route.link.bucket.as_str(), key: "" };
    let page = everything.page(serde_json::from_str(after).ok().as_ref(), "1000").await?;
    let mut listed: Vec<_> = page.objects.into_iter().chain(page.markers).map(|it| (it.key, it.version_id)).collect();
    listed.sort();
    let mut strangers = Vec::new();
    for versions in listed.chunk_by(|one, other| one.0 == other.0) {
        let twins = match ObjectKey::new(versions[0].0.clone()) {
            Ok(key) => Courier { route, key: &key }.ledger().twins().await?,
            Err(_) => Vec::new(),
        };
        let is_twin = |id: &str| twins.iter().any(|Twin { id: own, .. }| own.as_deref().unwrap_or("null") == id);
        strangers.extend(versions.iter().filter(|(_, id)| !is_twin(id)).cloned());
    }
    Ok((strangers, page.next.map(|next| serde_json::json!(next).to_string())))
}
