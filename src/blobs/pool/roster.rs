//! The label of a drive in a pool. Each holds the pool's roster: its drives, and which of them mirror the index.
//!
//! Of n drives, a roster is written to max(n - parity, parity + 1) and a start reads n - parity, so a start always
//! sees the last roster that was acted on. A process promises its term to as many before it writes a roster, so no
//! two rosters have the same epoch. Only a replacement counts a new drive in the place of an old one, and for that
//! case `watch` checks every drive that comes back.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use crate::blobs::drive::{FORMAT, LABEL_FILE, with_remedy, write_file};

/// A term, and a count of changes within it.
pub type Epoch = (u64, u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PoolLabel {
    pub format: u32,
    pub store: Uuid,
    pub pool: String,
    pub drive: Uuid,
    /// The highest term that a process has claimed.
    pub promised: u64,
    /// A group that every mirror has committed.
    pub group: u64,
    pub roster: Roster,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roster {
    pub epoch: Epoch,
    /// False until the first start has laid out every drive. Nothing is stored before that.
    pub is_formed: bool,
    pub parity: usize,
    /// Numbers are never used twice.
    pub last_number: u32,
    pub members: Vec<Member>,
    /// Empty in a pool that does not hold the index.
    pub mirrors: Vec<MirrorPlace>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub number: u32,
    pub id: Uuid,
    /// Where it was last seen.
    pub path: PathBuf,
    /// Whether the config had that path. If not, the drive was added by a command and is looked for there.
    pub is_listed: bool,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Active,
    Draining,
    /// It no longer counts as one of the pool's drives. Should it come back, it is read until its shards are rebuilt.
    Replaced,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MirrorPlace {
    pub drive: u32,
    pub engine: String,
    /// In the drive's `index/`.
    pub folder: String,
}

impl Roster {
    pub fn member(&self, number: u32) -> Option<&Member> {
        self.members.iter().find(|member| member.number == number)
    }

    pub fn role(&self, number: u32) -> Option<Role> {
        self.member(number).map(|member| member.role)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role != Role::Replaced)
    }

    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role == Role::Active)
    }

    pub fn needed_to_start(&self) -> usize {
        self.voters().count().saturating_sub(self.parity)
    }

    pub fn needed_to_change(&self) -> usize {
        self.needed_to_start().max(self.parity + 1)
    }

    /// Returns the new member's number.
    pub(super) fn enrol(&mut self, id: Uuid, path: PathBuf, is_listed: bool) -> u32 {
        self.last_number += 1;
        self.members.push(Member { number: self.last_number, id, path, is_listed, role: Role::Active });
        self.last_number
    }

    pub(super) fn set_role(&mut self, number: u32, role: Role) {
        self.members.iter_mut().filter(|member| member.number == number).for_each(|member| member.role = role);
    }
}

impl PoolLabel {
    pub fn read(root: &Path) -> anyhow::Result<Option<Self>> {
        let text = match fs::read(root.join(LABEL_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            text => text
                .map_err(|error| with_remedy(error, root, &root.join(LABEL_FILE)))
                .context("its label cannot be read")?,
        };
        let mut json: Value = serde_json::from_slice(&text).context("its label is damaged")?;
        let format = json["format"].as_u64().context("its label is damaged")?;
        ensure!(format <= FORMAT.into(), "it has format {format}; use a newer stowd");
        let check = json.as_object_mut().and_then(|fields| fields.shift_remove("check"));
        ensure!(check.is_some() || json["roster"].is_object(), "it is the data folder of a store");
        ensure!(check == Some(digest(&json)), "its label is damaged");
        serde_json::from_value(json).map(Some).context("its label is damaged")
    }

    pub fn write(&self, root: &Path) -> io::Result<()> {
        let mut json = serde_json::to_value(self)?;
        json["check"] = digest(&json);
        write_file(&root.join(LABEL_FILE), &serde_json::to_vec_pretty(&json)?)
    }

    /// Fails unless the drive with this id is at `root`. An unmounted drive leaves an empty folder there.
    pub fn confirm(root: &Path, drive: Uuid) -> io::Result<()> {
        match Self::read(root) {
            Ok(Some(label)) if label.drive == drive => Ok(()),
            Ok(Some(_)) => Err(io::Error::other("another drive is in its place")),
            Ok(None) => Err(io::Error::other("its label is gone")),
            Err(error) => Err(error.downcast().unwrap_or_else(|error| io::Error::other(format!("{error:#}")))),
        }
    }
}

fn digest(json: &Value) -> Value {
    format!("{:016x}", XxHash3_64::oneshot(json.to_string().as_bytes())).into()
}
