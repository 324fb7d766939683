//! The bounds on a group of sites.

use std::time::Duration;

/// How often a site asks each peer whether anything has changed. Changes are also announced, so this only bounds how
/// long a site that has missed one stays behind.
pub const GREETING_INTERVAL: Duration = Duration::from_secs(1);
/// A peer that takes longer to greet counts as down. Well above a round trip between continents with a handshake.
pub const GREETING_DEADLINE: Duration = Duration::from_secs(3);
/// How long a request waits for other sites to catch up, before it is answered without them.
pub const CATCH_UP_DEADLINE: Duration = Duration::from_secs(5);
/// How often a home looks whether a new holder has been filled.
pub const FILLING_INTERVAL: Duration = Duration::from_millis(500);
/// The first and the longest pause of a request that waits for a replica to leave or to arrive.
pub const REPLICA_PAUSES: (Duration, Duration) = (Duration::from_millis(1), Duration::from_millis(50));
/// For one answer of a peer, which may be all identities.
pub const ANSWER_DEADLINE: Duration = Duration::from_secs(60);
/// Above what the limits on identities allow an account in practice.
pub const ANSWER_BYTES: usize = 256 << 20;
/// A bucket's settings can have tens of KiB, so a page stays within a few MiB.
pub const BUCKETS_PER_PAGE: usize = 200;
/// A deleted bucket is remembered this long. A site that was away for longer brings its name back, empty.
pub const GRAVE_MILLIS: i64 = 90 * 24 * 3600 * 1000;

/// The receiving site, one with a newer view of where the bucket is, a holder, and the source of a missing version.
pub const HOPS: u8 = 3;
/// How far requests that one site passes on can overtake each other. Far above its connections.
pub const REPLAY_WINDOW: usize = 1 << 15;
/// How often the gateways' record of the vouchers that they have taken is pruned.
pub const SPENT_INTERVAL: Duration = Duration::from_secs(60);
/// Runs of one peer whose requests are told apart. Each restart is one, and so is each gateway.
pub const REMEMBERED_RUNS: usize = 64;
