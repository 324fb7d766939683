//! How large the local places for blobs are, and how much of them is free.

use std::collections::BTreeMap;

use super::{DATA_FOLDER, Pool, Storage};
use crate::blobs::BlobError;
use crate::blobs::drive::Room;
use crate::blobs::pool::DriveSet;
use crate::config::DEFAULT_POOL;
use crate::limits::STRIPE_SHARDS;

/// Of whole file systems, before parity, and with whatever else is on them.
#[derive(Clone, Copy)]
pub struct Capacity {
    pub total: u64,
    pub free: u64,
    /// Whether new blobs are refused, which starts while some bytes are still free.
    pub is_full: bool,
}

impl Capacity {
    /// Folders on one file system count once.
    fn of(rooms: impl IntoIterator<Item = Room>, refusal: Option<BlobError>) -> Self {
        let rooms: BTreeMap<u64, Room> = rooms.into_iter().map(|room| (room.device, room)).collect();
        Self {
            total: rooms.values().map(|room| room.total).sum(),
            free: rooms.values().map(|room| room.free).sum(),
            is_full: matches!(refusal, Some(BlobError::Full)),
        }
    }

    fn of_drives(set: &DriveSet) -> Self {
        let rooms: Vec<Room> = set.state().usable().map(|drive| drive.space.recent()).collect();
        Self::of(rooms, set.plan_blob(0, Some(0), false).err())
    }
}

impl Storage {
    /// Of the data folder and of each pool of drives, by name.
    pub fn capacities(&self) -> BTreeMap<&str, Capacity> {
        let folder = self.data.room().map(|room| (DATA_FOLDER, Capacity::of([room], self.data.check_room(0).err())));
        folder.into_iter().chain(self.drive_sets().map(|set| (&set.name[..], Capacity::of_drives(set)))).collect()
    }

    /// Of the default pool, or else of the data folder. No remote store tells its own.
    pub fn default_capacity(&self) -> Option<Capacity> {
        let name = if self.pools.contains_key(DEFAULT_POOL) { DEFAULT_POOL } else { DATA_FOLDER };
        self.capacities().remove(name)
    }

    /// The same, without the share that the standard class's parity takes.
    pub fn usable_capacity(&self) -> Option<Capacity> {
        let raw = self.default_capacity()?;
        let Some(Pool::Drives(set)) = self.pools.get(DEFAULT_POOL) else { return Some(raw) };
        let drives = set.state().roster.active().count().max(1);
        let (width, parity) = (drives.min(STRIPE_SHARDS) as u64, set.parities.of(drives, false) as u64);
        let usable = |bytes: u64| bytes / width * (width - parity);
        Some(Capacity { total: usable(raw.total), free: usable(raw.free), ..raw })
    }

    /// By path, each drive of a pool, and the data folder if objects go there. One that is out has no room.
    pub fn drive_rooms(&self) -> Vec<(String, Option<Room>)> {
        let drives = self.drive_sets().flat_map(|set| set.status());
        let drives = drives.filter(|drive| drive.number.is_some() && drive.state != "replaced");
        let folder = (!self.pools.contains_key(DEFAULT_POOL)).then(|| ("data folder".into(), self.data.room()));
        drives.map(|drive| (drive.path.to_string_lossy().into_owned(), drive.space)).chain(folder).collect()
    }

    /// Each remote pool, and whether it is in reach. Only one whose last call failed is asked.
    pub async fn remote_states(&self) -> Vec<(&str, bool)> {
        let states = self.pools.iter().filter_map(|(name, pool)| match pool {
            Pool::Remote { direct, .. } => Some(async move { (&name[..], !direct.is_down().await) }),
            Pool::Drives(_) => None,
        });
        futures_util::future::join_all(states.collect::<Vec<_>>()).await
    }
}
