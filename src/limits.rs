//! Every fixed bound, with the reason for its value. Bounds that an operator can change are in `config`.

use std::time::Duration;

pub const KIB: usize = 1024;
pub const MIB: u64 = 1024 * 1024;
pub const GIB: u64 = 1024 * MIB;

// AWS's own limits, which clients size their requests by.

pub const KEY_BYTES: usize = 1024;
/// One PutObject, one part, or the source of one copy.
pub const PUT_BYTES: u64 = 5 * GIB;
/// Every part but the last.
pub const MIN_PART_BYTES: u64 = 5 * MIB;
pub const PARTS: u16 = 10_000;
/// Keys, versions, uploads or parts in one page, and keys in one bulk delete.
pub const PAGE_ENTRIES: usize = 1000;
pub const BUCKETS_PER_PAGE: usize = 10_000;
/// Names and values of `x-amz-meta-*`, together.
pub const USER_METADATA_BYTES: usize = 2 * KIB;
/// All headers that are stored with an object, together.
pub const STORED_HEADER_BYTES: usize = 8 * KIB;
pub const OBJECT_TAGS: usize = 10;
pub const BUCKET_TAGS: usize = 50;
pub const TAG_KEY_CHARS: usize = 128;
pub const TAG_VALUE_CHARS: usize = 256;
/// A bucket's policy. Other kinds have lower limits on AWS, and this one here.
pub const POLICY_BYTES: usize = 20 * KIB;
pub const ACL_GRANTS: usize = 100;
pub const LIFECYCLE_RULES: usize = 1000;
/// A smaller object stays in its class, unless the rule or the bucket says otherwise.
pub const TRANSITION_MINIMUM_BYTES: u64 = 128 * 1024;
pub const CORS_RULES: usize = 100;
pub const ROUTING_RULES: usize = 50;
/// A CORS or website configuration, which is read with its bucket.
pub const BROWSER_SETTING_BYTES: usize = 64 * KIB;
/// All fields of a POST upload that come before the file.
pub const FORM_BYTES: usize = 20 * KIB;
pub const RETENTION_YEARS: u16 = 100;
pub const CLOCK_SKEW: Duration = Duration::from_secs(15 * 60);
pub const PRESIGNED_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

// The wire.

/// Room for a fully escaped key, a copy source, a session token and all stored headers.
pub const REQUEST_HEAD_BYTES: usize = 32 * KIB;
/// `User-Agent` and `Referer`, which policies match patterns against. Browsers cut a referrer to this length.
pub const MATCHED_HEADER_BYTES: usize = 4 * KIB;
/// Enough for 2 KiB of user metadata in short pairs.
pub const REQUEST_HEADERS: usize = 512;
/// What a connection buffers in each direction. A stalled upload costs up to twice this, and one frame.
pub const CONNECTION_BUFFER_BYTES: usize = 64 * KIB;
/// Connections past the cap that are still told why they are refused. The rest are closed unanswered.
pub const REFUSED_CONNECTIONS: usize = 1024;
/// How long a refused request's body is read and thrown away, so that its sender gets to read the refusal.
pub const LINGER: Duration = Duration::from_secs(30);
pub const LINGER_SILENCE: Duration = Duration::from_secs(2);
/// A bulk delete of 1,000 keys of 1,024 bytes with every byte escaped, or 10,000 parts with checksums.
pub const XML_BYTES: usize = 8 * KIB * KIB;
/// A call to the admin, IAM or STS API: room for 1,000 lifecycle rules, or a policy and a token.
pub const CALL_BYTES: usize = KIB * KIB;
/// A document that is read before its request is authorized: tags, a retention or a location.
pub const EARLY_XML_BYTES: usize = 256 * KIB;
/// A body up to this size costs no more than its connection does, and is neither a transfer nor counted as a document.
pub const SMALL_BODY_BYTES: usize = 16 * KIB;
/// The room for documents and forms' fields from senders who are not known yet.
pub const STRANGERS_TRANSFERS: usize = 128;
/// What a stalled upload or download holds.
pub const TRANSFER_BYTES: usize = 256 * KIB;
/// Of a memory cap, what is left to the index, the pooled buffers, strangers' documents and idle connections.
pub const BESIDE_TRANSFERS_BYTES: usize = 320 * KIB * KIB;
/// However low the cap is. Most transfers do not stall, and take far less.
pub const FEWEST_TRANSFERS: usize = 512;
/// The deepest S3 document has six levels.
pub const XML_DEPTH: usize = 16;
/// Eight for each of 10,000 parts.
pub const XML_ELEMENTS: usize = 80_000;
/// A chunk's size and signature, or one trailer. The longest real one has about 100 bytes.
pub const CHUNK_LINE_BYTES: usize = 256;
/// Signing keys: one for each access key, day and region in use.
pub const SIGNING_KEYS: usize = 4096;

// Outside services.

/// Allows for one lost packet at the start of a connection.
pub const OUTBOUND_CONNECT: Duration = Duration::from_secs(3);
/// A whole exchange. A request waits behind it, and SDKs give up after a minute.
pub const OUTBOUND_CALL: Duration = Duration::from_secs(5);
/// A large key set has about 30 KiB.
pub const OUTBOUND_BODY_BYTES: usize = KIB * KIB;
/// Connections to one service that stay open between calls.
pub const OUTBOUND_IDLE_CONNECTIONS: usize = 64;
/// AWS's limit for a web identity token.
pub const WEB_TOKEN_BYTES: usize = 20_000;
/// How long a signing key still works after its provider has withdrawn it.
pub const KEY_SET_LIFETIME: Duration = Duration::from_secs(5 * 60);
/// Anyone can send a token with an unknown key, and so make the server ask the provider this often.
pub const KEY_SET_REFETCH: Duration = Duration::from_secs(5);
/// Logins under way at once, and so the most guesses that can slip past the limit on failures.
pub const LDAP_CONNECTIONS: usize = 16;
/// About what Active Directory allows one user.
pub const LDAP_GROUPS: i32 = 1000;
/// For a user name, and for a password.
pub const LDAP_CREDENTIAL_BYTES: usize = 2 * KIB;
/// Failed logins in a minute: enough for typing mistakes. One address may stand for an office.
pub const FAILED_LOGINS_PER_NAME: i64 = 10;
pub const FAILED_LOGINS_PER_ADDRESS: i64 = 30;
/// Counters of failed logins, in 128 KiB. Two names share one once in this many.
pub const FAILED_LOGIN_SLOTS: u16 = 16_384;

// Pools of drives.

/// Wider stripes save little more space, and every write waits for its slowest drive.
pub const STRIPE_SHARDS: usize = 16;
/// A stalled upload keeps up to this much. A shard is one file, so a drive's seeks do not depend on it.
pub const STRIPE_BYTES: usize = 256 * KIB;
/// The room that is looked for when an upload does not say its size.
pub const UNKNOWN_BLOB_BYTES: u64 = 8 * MIB;
/// The most threads that one drive can tie up by hanging.
pub const THREADS_PER_DRIVE: usize = 64;
/// A drive that takes this long over one call, while the others answer, is taken out. SDKs give up after a minute.
pub const DRIVE_PATIENCE: Duration = Duration::from_secs(10);
/// The same, when more drives are slow than the pool can do without.
pub const DRIVE_DEADLINE: Duration = Duration::from_secs(60);
/// Damaged blobs that reads have met, and that are not yet queued in the index. Past this the scrub finds them.
pub const SUSPECT_BLOBS: usize = 4096;
/// Blobs that are repaired or moved at once.
pub const CONCURRENT_REPAIRS: usize = 8;

// The store.

/// Frames moved in one read or write: enough to hide the hand-off between threads, few enough to stay in cache.
pub const FRAMES_PER_BUFFER: usize = 8;
/// Pooled buffers for downloads, and as many for the uploads to each pool: 24 MiB each.
pub const POOLED_BUFFERS: usize = 48;
/// How long an upload may wait for its client while it holds a pooled buffer.
pub const BUFFER_PATIENCE: Duration = Duration::from_millis(20);
/// Threads for file I/O and hashing. Concurrent syncs share journal commits, so there are more than cores.
pub const BLOCKING_THREADS: usize = 128;
/// Batches waiting for the committer, and so the most that share one sync.
pub const COMMIT_QUEUE: usize = 1024;
/// Bounds the memory of one group, and the wait of a small write behind it.
pub const GROUP_BYTES: usize = 4 * KIB * KIB;
/// Writers of one key already queue, so repeated conflicts mean that something is wrong.
pub const COMMIT_ATTEMPTS: usize = 16;
/// Writers of different keys share a lock, and so miss a group, once in this many.
pub const KEY_LOCKS: usize = 8192;
/// Blob names reserved by one commit.
pub const NAMES_PER_RESERVATION: u64 = 256;
/// Keeps a manifest's rows near 25 KiB.
pub const EXTENTS_PER_PAGE: usize = 256;
/// Rows or log entries that background work takes at a time.
pub const BACKGROUND_STEP: usize = 1024;
/// Buckets whose decoded settings are kept, and as many parsed policies.
pub const CACHED_ROWS: usize = 4096;

/// The drives of one pool, or of the cache. A slip in a range then fails at once instead of making a million folders.
pub const LISTED_DRIVES: usize = 256;

// The index on PostgreSQL.

/// A larger body would cost the database more than the round trip to the pool that it saves.
pub const DATABASE_INLINE_BYTES: usize = 4 * KIB;
/// Groups that one gateway commits at once, so that one can wait for a lock or a sync while the next gathers.
pub const DATABASE_LANES: usize = 2;
/// The locks of one group. PostgreSQL's table has room for 64 for each connection, and a gateway has ten.
pub const DATABASE_LOCKS: usize = 320;
/// An entry of PostgreSQL's B-tree holds about 2,700 bytes.
pub const DATABASE_KEY_BYTES: usize = 2600;
/// Small reads that share one statement.
pub const DATABASE_SHARED_READS: usize = 64;
/// With TLS and the login, for one server, unless the URL has `connect_timeout`.
pub const DATABASE_CONNECT: Duration = Duration::from_secs(4);
/// A database that takes longer over a heartbeat counts as down.
pub const DATABASE_HEARTBEAT: Duration = Duration::from_secs(5);
/// For any other statement. The largest, the completion of 10,000 parts, takes under a second.
pub const DATABASE_CALL: Duration = Duration::from_secs(20);
/// How long a write whose reply was lost waits to hear its outcome. It outlasts a restart, and SDKs outlast it.
pub const DATABASE_DOUBT: Duration = Duration::from_secs(10);

// Remote pools, each for itself, and their cache.

/// Memory for objects that clients are still delivering. Beyond it they wait in temporary files.
pub const REMOTE_GATHERING_BYTES: usize = 64 * KIB * KIB;
/// Memory for objects on their way to the store: eight whole ones.
pub const REMOTE_SENDING_BYTES: usize = 64 * KIB * KIB;
/// What even a tiny object counts for on its way, so that at most 256 connections carry PUTs.
pub const REMOTE_SMALLEST_SHARE: usize = 256 * KIB;
/// One connection to a cloud carries under 100 MB/s. Half of the pool's share is left to other uploads.
pub const REMOTE_PUTS_PER_UPLOAD: usize = 4;
/// A PUT is given up below this rate even if the store is alive. Eight of them fit in half a megabit.
pub const REMOTE_SLOWEST_BYTES_PER_SECOND: u64 = 8 * 1024;
/// TCP and TLS handshakes, on a link that uploads have filled.
pub const TRANSFER_CONNECT: Duration = Duration::from_secs(8);
/// How long a store may be silent under a call before it is probed.
pub const REMOTE_SILENCE: Duration = Duration::from_secs(5);
/// With the silence before it, this finds a hung store within 20 seconds, well before SDKs give up.
pub const REMOTE_PROBE: Duration = Duration::from_secs(10);
/// How long a request waits to hear whether a store that was down is back. Enough for a handshake across an ocean.
pub const REMOTE_RECOVERY_WAIT: Duration = Duration::from_secs(1);
/// For the head of an answer, or its next bytes, from a store that is alive.
pub const REMOTE_READ: Duration = Duration::from_secs(20);
/// For a page of a listing or a bulk deletion, which no client waits for.
pub const REMOTE_BULK_CALL: Duration = Duration::from_secs(120);
/// With the back-off, these ride out a dropped connection or a stray 500 in under two seconds.
pub const REMOTE_RETRIES: usize = 3;
pub const REMOTE_BACKOFF: Duration = Duration::from_millis(100);
/// A page of 5,000 keys, as Azure lists them.
pub const REMOTE_ANSWER_BYTES: usize = 16 * KIB * KIB;
/// The keys of one bulk deletion, which is Azure's limit.
pub const REMOTE_DELETE_KEYS: usize = 256;
/// Groups of blobs that one deletion works on at once.
pub const REMOTE_DELETIONS: usize = 8;
/// The blocking threads that one cache drive can hold up.
pub const CACHE_THREADS: usize = 8;
/// A cache drive that takes longer is slower than the store behind it.
pub const CACHE_PATIENCE: Duration = Duration::from_secs(5);
/// Enough to replace small chunks with a whole one, and few enough not to hold up the read that brings it.
pub const CACHE_EVICTIONS_PER_WRITE: usize = 256;
/// How far the last use of a chunk on its drive may lag, so that most hits write nothing.
pub const CACHE_STAMP_AGE: Duration = Duration::from_secs(10 * 60);

// Events.

/// AWS's limit.
pub const NOTIFICATION_RULES: usize = 100;
/// Room for that many rules with the longest filters.
pub const NOTIFICATION_BYTES: usize = 512 * KIB;
/// Events of different objects that go to a target at once. That is about 200 KiB, which every broker takes as a batch.
pub const EVENTS_PER_WAVE: usize = 128;
/// What a small HTTP server's queue of connections can take.
pub const WEBHOOK_CONNECTIONS: usize = 16;
/// With the pause between tries, a target that is back hears within five seconds, even if packets were being dropped.
pub const EVENT_CONNECT: Duration = Duration::from_secs(4);
/// For one wave.
pub const EVENT_SEND: Duration = Duration::from_secs(60);
/// For each target. They take about 600 MiB.
pub const DEAD_LETTERS: u64 = 1_000_000;
/// Read events that a target or a listener can fall behind by.
pub const WAITING_READ_EVENTS: usize = 4096;
/// Each reads the log for itself.
pub const LISTENERS: usize = 256;
/// A listener then has to show its credentials again. MinIO's clients reconnect by themselves.
pub const LISTEN_LIFETIME: Duration = Duration::from_secs(15 * 60);
/// Events that a courier holds, and so how far others can get past one that keeps failing.
pub const HELD_EVENTS: usize = 4096;

// Rate limits.

/// Callers that are counted apart at one time, in about 3 MiB.
pub const RATED_CALLERS: usize = 100_000;

// Replication.

/// AWS's limit.
pub const REPLICATION_RULES: usize = 1000;
/// A stamp that is further ahead of the receiver's clock would bury the writes that follow it.
pub const STAMP_LEAD: Duration = Duration::from_secs(24 * 60 * 60);
/// Debts of one key that are sent in one go.
pub const DEBTS_PER_KEY: usize = 256;

// The console.

/// A working day. A login at a provider ends with the session that it gives, if that is sooner.
pub const CONSOLE_SESSION: Duration = Duration::from_secs(12 * 3600);
/// Objects or requests on one page.
pub const CONSOLE_ROWS: usize = 100;
/// Of a text that is previewed.
pub const PREVIEW_BYTES: usize = 64 * KIB;

// The speed test.

/// What one test writes at most. It is seconds of work for fast drives, and cents at a remote store.
pub const SPEEDTEST_BYTES: u64 = 4 << 30;
/// Each can leave an entry in the change log, where it counts toward `events.backlogLimit`.
pub const SPEEDTEST_OBJECTS: usize = 50_000;
/// A phase waits for the operations under way, so none may take long.
pub const SPEEDTEST_SIZE: u64 = 256 << 20;
pub const SPEEDTEST_CONCURRENCY: u64 = 256;
/// Three phases fit into the minute that clients and proxies wait for an answer.
pub const SPEEDTEST_SECONDS: u64 = 15;

// The journal of requests.

/// Of all requests, and as many again of those that failed or were slow. Each takes under a kilobyte, with usual keys.
pub const RECENT_REQUESTS: usize = 4096;
pub const SLOW_REQUEST: Duration = Duration::from_secs(1);
/// Entries that wait for one HTTP logger: some seconds of a busy server, in some tens of megabytes with usual keys.
pub const LOGGER_QUEUE: usize = 50_000;
/// How long a server that stops waits for its HTTP loggers. With the default grace, Kubernetes still allows it.
pub const LOGGER_FLUSH: Duration = Duration::from_secs(3);
