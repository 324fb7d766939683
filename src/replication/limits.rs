//! The bounds of replication, each with its reason.

use std::time::Duration;

use crate::limits::KIB;

/// A version up to this size travels in a batch. A larger one costs three round trips, and holds up no small one.
pub const SMALL_BYTES: u64 = 256 * 1024;
/// A batch is sent once it has this much, which keeps it under the 1 MiB that proxies allow by default.
pub const BATCH_BYTES: usize = 704 * KIB;
/// Room for the pieces of 10,000 parts.
pub const MESSAGE_BYTES: usize = 4 * KIB * KIB;
/// Keys in one errand, and so the writes that share a sync at the target.
pub const ERRAND_KEYS: usize = 160;
/// Errands of one link at a time. While one waits for a sync or crosses an ocean, the others travel.
pub const ERRANDS: usize = 4;
/// Keys of an errand that go to a target of another maker at once.
pub const FOREIGN_CALLS: usize = 8;
/// Large versions of one link at a time, and pieces of each.
pub const LARGE_ERRANDS: usize = 8;
pub const PIECES_AT_ONCE: usize = 4;
/// Keys that a link keeps in memory, in each of its queues. It finds any others by a scan of its debts.
pub const WAITING_KEYS: usize = 32 * 1024;
/// Pages of one key's debts that an errand pays before other keys get their turn.
pub const PAID_PAGES: usize = 4;
/// Failures in a row, while its target answers, after which a version is set aside.
pub const STRIKES: u8 = 3;

/// Between two looks at a target's bucket, so a target that is back is used within this and the time to connect.
pub const PROBE_PAUSE: Duration = Duration::from_secs(1);
/// On a shared index, how often the leader looks whether a watermark is waited for at another gateway.
pub const HURRY_POLL: Duration = Duration::from_millis(200);
/// The shortest and the longest wait before what has failed is tried again.
pub const RETRY: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(30));
/// The longest wait while some failure has not been set aside.
pub const PASSING_RETRY: Duration = Duration::from_secs(2);
/// How long a bucket that a target has lost stays missing before it is made again. Its operator may be at it.
pub const RECREATE_AFTER: Duration = Duration::from_secs(10);
/// How far the stored watermark may be behind after a crash.
pub const SAVE_INTERVAL: Duration = Duration::from_secs(60);

/// A tombstone stays at least this long, for senders that its site has no link to.
pub const TOMBSTONE_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// And until each link of its bucket has been level for this long, so that a site that is back has heard all others.
pub const TOMBSTONE_CALM: Duration = Duration::from_secs(60 * 60);
/// A target that has been started more often than this while its sender was away is resynced.
pub const REMEMBERED_RUNS: usize = 32;
