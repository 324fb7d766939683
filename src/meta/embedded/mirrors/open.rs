//! Opens the mirrors that the roster names, and brings those that missed the last group up to it.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::{join_all, try_join_all};
use parking_lot::RwLock;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::super::layout::{self, LAST_KEYS, LogGroup, STATE_KEY, State};
use super::super::open::new_state;
use super::super::{Embedded, Index, Writes};
use super::Mirrors;
use super::mirror::Mirror;
use crate::blobs::drive::FORMAT;
use crate::blobs::pool::{DriveSet, MirrorPlace};
use crate::config::MetaEngine;
use crate::limits::COMMIT_QUEUE;
use crate::meta::Record;

impl Embedded {
    /// Opens the index on a pool's drives, or makes one if the pool is new. The pool must be watched meanwhile.
    pub async fn open_mirrored(set: Arc<DriveSet>, engine: MetaEngine) -> Result<Self> {
        let (failed, is_formed) = (CancellationToken::new(), set.state().roster.is_formed);
        let mirrors = Arc::new(Mirrors {
            set,
            engine,
            current: RwLock::default(),
            writing: Default::default(),
            hot_rows: Default::default(),
            on_loss: Notify::new(),
            on_gain: watch::Sender::new(()),
            failed: failed.clone(),
        });
        let state = if is_formed { mirrors.recover().await? } else { mirrors.create().await? };
        if mirrors.settle().await.is_none() {
            ensure!(is_formed, "cannot label the drives of the pool {}", mirrors.set.name);
            tracing::warn!(
                "too many drives are out for writes; the store can only be read until they are back or replaced"
            );
        }

        let (queue, jobs) = mpsc::channel(COMMIT_QUEUE);
        let (publish, published) = watch::channel(state);
        let index = Index::Mirrored { inline_limit: mirrors.first()?.store().inline_limit(), mirrors: mirrors.clone() };
        let (closed, on_panic) = (CancellationToken::new(), failed.clone().drop_guard());
        let on_end = closed.clone().drop_guard();
        tokio::spawn(async move {
            tokio::select! {
                () = mirrors.commit_all(jobs, publish) => {}
                never = mirrors.maintain() => match never {},
            }
            join_all(mirrors.sound().iter().map(|mirror| mirror.close())).await;
            drop((mirrors, on_panic.disarm(), on_end));
        });
        Ok(Self { index, state: published, queue, failed, closed })
    }
}

impl Mirrors {
    async fn create(&self) -> Result<State> {
        let state = State { store: self.set.store.into_bytes(), ..new_state(self.set.entropy()) };
        let mut drives = self.set.drives_in();
        drives.sort_by_key(|drive| Reverse(drive.space.recent().free >> 30));
        drives.truncate(self.set.parities.of(drives.len(), false) + 1);
        let mirrors = try_join_all(drives.into_iter().map(async |drive| {
            let mirror = Mirror::open(drive, self.new_folder(), self.engine, true).await?;
            mirror.apply(vec![(STATE_KEY.to_vec(), Some(state.to_stored()))]).await;
            ensure!(mirror.is_sound(), "cannot write the index to {}", mirror.drive.path.display());
            Ok(mirror)
        }));
        *self.current.write() = mirrors.await?;
        Ok(state)
    }

    async fn recover(&self) -> Result<State> {
        let (places, pool) = (self.set.state().roster.mirrors.clone(), &self.set.name);
        ensure!(
            !places.is_empty(),
            "the drives of the pool {pool} hold no index; if it was moved to PostgreSQL, let stowd migrate finish, and use the new config"
        );
        if let Some(MirrorPlace { engine, .. }) = places.iter().find(|place| place.engine != self.engine.name()) {
            anyhow::bail!("the store was made with {engine}; set metadata.engine to \"{engine}\"");
        }
        let (mut opened, mut problems) = (Vec::new(), String::new());
        for (place, result) in places.iter().zip(join_all(places.iter().map(|place| self.open_one(place))).await) {
            match result {
                Ok(found) => opened.push(found),
                Err(error) => {
                    let path = self.set.state().roster.member(place.drive).map(|member| member.path.clone());
                    let path = path.unwrap_or_default();
                    tracing::warn!(drive = %path.display(), "a mirror of the index is lost: {error:#}");
                    problems += &format!("\n  {}: {error:#}", path.display());
                }
            }
        }
        let newest = opened.iter().max_by_key(|(_, state)| state.group).cloned();
        let lost = || {
            format!("no mirror of the index can be used; nothing was changed. Bring back one of these drives{problems}")
        };
        let (ahead, state) = newest.with_context(lost)?;

        for (mirror, behind) in opened.iter().filter(|(_, own)| own.group < state.group) {
            match last_group(&ahead).await.filter(|_| behind.group + 1 == state.group) {
                Some(writes) => mirror.apply(writes).await,
                None => mirror.fail("it is behind the others"),
            }
        }
        *self.current.write() = opened.into_iter().map(|(mirror, _)| mirror).collect();
        Ok(state)
    }

    async fn open_one(&self, place: &MirrorPlace) -> Result<(Arc<Mirror>, State)> {
        let drive = self.set.online(place.drive).context("its drive is out")?;
        let mirror = Mirror::open(drive, place.folder.clone(), self.engine, false).await?;
        let state = mirror.read(|view| layout::state(view)).await.context("its drive is out")??;
        ensure!(state.format <= FORMAT, "it has format {}; use a newer stowd", state.format);
        ensure!(state.store == self.set.store.into_bytes(), "it belongs to another store");
        ensure!(state.group >= self.set.noted_group(), "it has lost writes that were acknowledged");
        Ok((mirror, state))
    }
}

async fn last_group(mirror: &Mirror) -> Option<Writes> {
    let read = mirror.read(|view| {
        let LogGroup(keys) = LogGroup::from_stored(&view.get(LAST_KEYS)?.unwrap_or_default())?;
        let keys = keys.into_iter().map(Vec::from).chain([LAST_KEYS.to_vec()]);
        keys.map(|key| view.get(&key).map(|value| (key, value))).collect()
    });
    read.await?.ok()
}
