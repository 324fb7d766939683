//! The fixed bounds of calls to remote targets, each with its reason.

use std::time::Duration;

/// Often enough that an outage and its end are both noticed within five seconds.
pub const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

/// For a health check, and for connecting. It allows TCP and TLS handshakes with the far side of the world and one lost
/// packet, and leaves two of the five seconds in which replication resumes.
pub const PROMPT_ANSWER: Duration = Duration::from_secs(3);

/// How long a connection may move no byte. A target may think for a long time before it completes a large upload.
pub const STALL: Duration = Duration::from_secs(90);

/// Amazon S3 hangs up on a connection that has been idle for about 20 seconds.
pub const IDLE: Duration = Duration::from_secs(15);

/// For each target: about as many as replication and the site proxy use at once.
pub const KEPT_CONNECTIONS: usize = 64;

/// Certificate files are read, not watched, so that a swapped symbolic link counts too.
pub const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

/// How soon a gateway's background work uses a target that was added or replaced at another.
pub const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// A limited call sends this part of a second's allowance at a time, so that a large one does not starve the others.
pub const SLICES_PER_SECOND: u64 = 100;

/// Unused allowance is kept for this long, which makes up for timers that fire late.
pub const BURST: Duration = Duration::from_millis(50);

/// Targets added by command. Each costs a connection and a health check a second.
pub const ADDED_TARGETS: usize = 256;

/// The documents that describe a bucket have a few hundred bytes; a page of a list of buckets has up to this.
pub const DOCUMENT_BYTES: usize = 4 << 20;
