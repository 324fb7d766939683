//! What keeps gateways off a store while a command moves its index into the database or out of it.

use anyhow::{Result, ensure};

use super::Postgres;
use super::database::Line;
use crate::meta::copy::Origin;

/// Why a process joins the store.
#[derive(Clone, Copy, Default)]
pub enum Purpose {
    #[default]
    Serve,
    /// To fill it as a copy. The store is made, or found, behind [`Barrier::MovingIn`].
    MoveIn(Origin),
    /// To lift that barrier.
    Arrive,
    MoveOut,
    Check,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    MovingIn,
    MovedOut,
}

impl Purpose {
    /// The barrier that does not stop it.
    pub(super) fn passes(self) -> Option<Barrier> {
        match self {
            Self::Serve | Self::Check => None,
            Self::MoveIn(_) | Self::Arrive => Some(Barrier::MovingIn),
            Self::MoveOut => Some(Barrier::MovedOut),
        }
    }

    pub(super) fn needs_solitude(self) -> bool {
        matches!(self, Self::MoveIn(_) | Self::MoveOut | Self::Check)
    }
}

impl Barrier {
    /// As it is stored.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::MovingIn => "moving in",
            Self::MovedOut => "moved out",
        }
    }

    pub(super) fn explain(name: &str) -> &'static str {
        if name == Self::MovingIn.name() {
            "an index is being moved into it; let stowd migrate or stowd restore finish, or run that again"
        } else {
            "its index was moved to a data folder; serve that folder, or run stowd migrate again if it was cut short"
        }
    }
}

/// Readies the store for a copy. Rows of an earlier try stay, and the log starts anew.
pub(super) async fn start_over(line: &mut Line, Origin { format, trimmed, .. }: Origin) -> Result<()> {
    let statement =
        "WITH a AS (DELETE FROM stowd.log), b AS (DELETE FROM stowd.pending), c AS (DELETE FROM stowd.deltas)
        UPDATE stowd.store SET format = greatest(format, $1), epoch = $2, log_head = $3, log_trimmed = $3";
    line.ask(statement, &[&format.cast_signed(), &trimmed.epoch.cast_signed(), &trimmed.sequence.cast_signed()])
        .await?;
    Ok(())
}

impl Postgres {
    /// Fails if this process has ever lost its lease, since another may have changed the store then. Behind a barrier
    /// the store is tied to this data folder, so that no other takes over a migration that was cut short.
    pub async fn set_barrier(&self, barrier: Option<Barrier>) -> Result<()> {
        let statement = "UPDATE stowd.store SET barrier = $1, home = CASE WHEN $2 THEN $3::bigint END \
                         WHERE EXISTS (SELECT FROM stowd.gateways WHERE id = $4 FOR SHARE) RETURNING true";
        let (name, is_home) = (barrier.map(Barrier::name), barrier.is_some() || self.applicant.has_blobs);
        let values = [&name as _, &is_home as _, &self.applicant.folder as _, &self.first_lease as _];
        let changed = self.lines.take().await.get().ask(statement, &values).await?;
        ensure!(!changed.is_empty(), "the connection to the database was lost for too long; run this again");
        Ok(())
    }
}
