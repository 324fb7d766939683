//! What a group needs of a site's identities. Their form and their rules are `iam`'s.

use async_trait::async_trait;

#[async_trait]
pub trait Roster: Send + Sync {
    /// The same at two sites if, and only if, they have seen the same changes.
    async fn edition(&self) -> anyhow::Result<[u8; 32]>;

    /// It holds secrets.
    async fn export(&self) -> anyhow::Result<Vec<u8>>;

    /// Takes from another site's copy whatever is newer. An invalid copy is refused whole.
    async fn import(&self, copy: &[u8], import: Import<'_>) -> anyhow::Result<Imported>;

    /// A bucket is about to name an account, so the provision block's can no longer give way to a peer's.
    async fn rely_on_accounts(&self) -> anyhow::Result<()>;

    /// Makes the identities this site's own, so that what it deletes from now on is never deleted from the group.
    async fn secede(&self) -> anyhow::Result<()>;
}

pub struct Import<'i> {
    /// Where the copy is from.
    pub site: &'i str,
    pub is_from_primary: bool,
    /// Whether this site is the primary.
    pub is_primary: bool,
    /// Whether a newcomer's clashes are settled for the group, and do not keep it out.
    pub overrules: bool,
    /// If not, it is a dry run.
    pub applies: bool,
}

/// Each identity is named in words.
#[derive(Clone, Debug, Default)]
pub struct Imported {
    pub adopted: Vec<String>,
    pub clashes: Vec<String>,
    /// Whether nothing was taken, because of the clashes.
    pub is_blocked: bool,
}
