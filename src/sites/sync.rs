//! Keeps this site up with its peers. An idle round is one small question, whose answer has digests to compare.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::limits::{CATCH_UP_DEADLINE, GREETING_INTERVAL};
use super::peer::{Compared, Peer};
use super::protocol::{Ask, Greeting};
use super::records;
use super::roster::{Import, Imported};
use super::{Group, unavailable};
use crate::engine::{BucketName, Result, Worker};

pub struct Follower {
    pub group: Arc<Group>,
    pub peer: Arc<Peer>,
}

#[async_trait]
impl Worker for Follower {
    fn name(&self) -> &'static str {
        "site follower"
    }

    /// A failure is noted with the peer, and must not slow the next attempt.
    async fn step(&mut self) -> Result<bool> {
        let _ = self.group.refresh().await;
        let _ = self.group.catch_up_with(&self.peer, None).await;
        Ok(false)
    }

    async fn wait(&mut self) {
        // Two sites that each refuse the other would otherwise wake each other without pause.
        sleep(GREETING_INTERVAL / 10).await;
        let _ = timeout(GREETING_INTERVAL, self.peer.wake.notified()).await;
    }
}

impl Group {
    /// Returns once every peer has been tried since the start. Until then this site may not know that it has been
    /// replaced, that a key was revoked or, if it came back empty, anything at all.
    pub async fn settled(&self) {
        if !self.peers.iter().all(|peer| peer.tried.is_cancelled()) {
            let _ = timeout(CATCH_UP_DEADLINE, join_all(self.peers.iter().map(|peer| peer.tried.cancelled()))).await;
        }
    }

    /// With every peer that answers.
    pub async fn catch_up(&self) {
        let peers = self.peers.iter().filter(|peer| peer.may_answer());
        let _ = timeout(CATCH_UP_DEADLINE, join_all(peers.map(|peer| self.catch_up_with(peer, None)))).await;
    }

    /// After `site` has made a change that was asked for here.
    pub async fn learn_from(&self, site: &str, bucket: Option<&BucketName>) {
        if let Ok(peer) = self.peer(site) {
            let _ = timeout(CATCH_UP_DEADLINE, self.catch_up_with(peer, bucket)).await;
        }
    }

    /// Takes in what the primary has under this name. False if it cannot be asked.
    pub async fn hear_from_primary(&self, name: &BucketName) -> bool {
        let Some(peer) = self.peer(&self.primary()).ok().filter(|peer| peer.may_answer()) else { return false };
        matches!(timeout(CATCH_UP_DEADLINE, self.catch_up_with(peer, Some(name))).await, Ok(Ok(())))
    }

    /// Has every peer that answers learn of a change made here: to one bucket, or else to identities or the charter.
    pub async fn spread(&self, bucket: Option<&BucketName>) {
        let peers = self.peers.iter().filter(|peer| peer.may_answer());
        let calls = peers.map(|peer| self.ask(peer, Ask::CatchUp(bucket.cloned())));
        // One that misses this finds the change in its next round.
        let _ = timeout(CATCH_UP_DEADLINE, join_all(calls)).await;
    }

    pub(super) async fn catch_up_with(&self, peer: &Peer, bucket: Option<&BucketName>) -> Result<()> {
        if let Some(name) = bucket {
            self.refresh().await?;
            if self.is_with(&peer.name) {
                let answer = self.ask(peer, Ask::Bucket(name.clone())).await?;
                self.take_in(answer.graves, answer.buckets).await?;
            }
            return Ok(());
        }
        let mut compared = peer.compared.lock().await;
        let greeting = self.ask(peer, Ask::Greeting).await;
        let greeting = greeting.and_then(|answer| answer.greeting.ok_or_else(|| unavailable("it sent no greeting")));
        peer.note_outage(greeting.as_ref().err().map(ToString::to_string));
        let result = match greeting {
            Ok(greeting) => {
                let result = self.compare(peer, greeting, &mut compared).await;
                peer.note_failure(result.as_ref().err().map(ToString::to_string));
                result
            }
            Err(error) => Err(error),
        };
        peer.tried.cancel();
        result
    }

    async fn compare(&self, peer: &Peer, theirs: Greeting, compared: &mut Compared) -> Result<()> {
        peer.view.lock().greeting = Some(theirs.clone());
        self.adopt_charter(theirs.charter).await?;
        self.remember_locality(peer, theirs.locality).await?;
        let ours = self.greeting().await?;
        if !self.is_with(&peer.name) || compared.primary != ours.primary {
            *compared = Compared { primary: ours.primary, ..Compared::default() };
        }
        if !self.is_with(&peer.name) {
            return Ok(());
        }
        // Neither may hold up the other: a revocation must arrive even if a bucket cannot be stored.
        let (editions, mut outcome) = ([ours.identities, theirs.identities], Ok(()));
        if ours.identities == theirs.identities {
            peer.view.lock().identities.is_blocked = false;
        } else if compared.identities != Some(editions) {
            outcome = self.import_identities(peer, false, true).await.map(|_| compared.identities = Some(editions));
        }
        let digests = [ours.buckets, theirs.buckets];
        if ours.buckets == theirs.buckets {
            peer.view.lock().bucket_clashes.clear();
        } else if compared.buckets != Some(digests) {
            self.import_buckets(peer).await?;
            compared.buckets = Some(digests);
        }
        outcome
    }

    pub(super) async fn import_identities(&self, peer: &Peer, overrules: bool, applies: bool) -> Result<Imported> {
        let copy = self.ask(peer, Ask::Identities).await?.identities.unwrap_or_else(|| Vec::new().into());
        let primary = self.primary();
        let (is_from_primary, is_primary) = (primary == peer.name, primary == self.name());
        let import = Import { site: &peer.name, is_from_primary, is_primary, overrules, applies };
        let imported = self.roster.import(&copy, import).await;
        let imported = imported.map_err(|error| unavailable(format_args!("its identities were refused: {error}")))?;
        if applies && !imported.clashes.is_empty() {
            let before = std::mem::replace(&mut peer.view.lock().identities, imported.clone());
            if before.clashes != imported.clashes {
                tracing::warn!(site = peer.name, names = imported.clashes.join(", "), "identities clash");
            }
        }
        Ok(imported)
    }

    /// Graves come first, so that a name which was used again is free by the time that its new bucket arrives.
    async fn import_buckets(&self, peer: &Peer) -> Result<()> {
        let mut after = Vec::new();
        loop {
            let graves = self.ask(peer, Ask::Graves(after.into())).await?.graves;
            let Some(last) = graves.last() else { break };
            after = records::grave(&last.name, last.birth);
            self.take_in(graves, Vec::new()).await?;
        }
        let (mut after, mut clashes) = (String::new(), Vec::new());
        loop {
            let buckets = self.ask(peer, Ask::Buckets(after)).await?.buckets;
            let Some((last, _)) = buckets.last() else { break };
            after = last.to_string();
            clashes.extend(self.take_in(Vec::new(), buckets).await?);
        }
        let before = std::mem::replace(&mut peer.view.lock().bucket_clashes, clashes.clone());
        for name in clashes.iter().filter(|name| !before.contains(name)) {
            tracing::warn!(site = peer.name, bucket = name.as_str(), "another bucket has the same name there");
        }
        Ok(())
    }
}
