//! What an operator is shown of a pool's drives.

use std::path::PathBuf;

use super::open::BLANK;
use super::{DriveSet, Role};
use crate::blobs::drive::Room;

pub struct DriveStatus {
    /// `None` for a path in the config that holds none of the pool's drives.
    pub number: Option<u32>,
    pub path: PathBuf,
    pub state: &'static str,
    pub is_mirror: bool,
    pub space: Option<Room>,
    pub problem: Option<String>,
}

impl DriveSet {
    /// What new shards can take on the other drives that are in. No drive has the number 0.
    pub fn room_without(&self, number: u32) -> u64 {
        let state = self.state();
        let others = state.usable().filter(|drive| drive.number != number);
        others.map(|drive| drive.space.recent().for_shards).sum()
    }

    /// How many of its drives are out, and how many can be.
    pub fn drives_out(&self) -> (usize, usize) {
        let state = self.state();
        (state.roster.voters().count() - state.voters_in(&state.roster), state.roster.parity)
    }

    /// How many of its drives are in, how many must be to read, and how many to write.
    pub fn quorum(&self) -> (usize, usize, usize) {
        let state = self.state();
        (state.voters_in(&state.roster), state.roster.needed_to_start(), state.roster.needed_to_change())
    }

    pub fn condition(&self) -> &'static str {
        let ((out, parity), state) = (self.drives_out(), self.state());
        match out {
            0 if state.roster.members.len() > state.roster.voters().count() => "rebuilding",
            0 => "online",
            _ if out <= parity => "degraded",
            _ => "too many drives are out",
        }
    }

    pub fn status(&self) -> Vec<DriveStatus> {
        let state = self.state();
        let members = state.roster.members.iter().map(|member| {
            let drive = state.online(member.number);
            let why_out = state.drives.get(&member.number).and_then(|drive| drive.why_out());
            let problem = state.strays.get(&member.path).map(String::as_str).or(why_out).unwrap_or("it was not found");
            DriveStatus {
                number: Some(member.number),
                path: drive.map_or(&member.path, |drive| &drive.path).clone(),
                state: match (member.role, drive) {
                    (Role::Active, Some(_)) => "online",
                    (Role::Active, None) => "offline",
                    (Role::Draining, _) => "draining",
                    (Role::Replaced, _) => "replaced",
                },
                is_mirror: drive.is_some() && state.roster.mirrors.iter().any(|mirror| mirror.drive == member.number),
                space: drive.map(|drive| drive.space.recent()),
                problem: (drive.is_none() && member.role != Role::Replaced).then(|| problem.into()),
            }
        });
        let is_unclaimed =
            |path: &PathBuf| self.lists(path) && state.roster.members.iter().all(|member| member.path != *path);
        let strays = state.strays.iter().filter(|(path, _)| is_unclaimed(path)).map(|(path, why)| DriveStatus {
            number: None,
            path: path.clone(),
            state: if why == BLANK { "blank" } else { "unusable" },
            is_mirror: false,
            space: None,
            problem: Some(why.clone()),
        });
        members.chain(strays).collect()
    }
}
