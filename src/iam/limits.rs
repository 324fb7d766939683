//! The bounds on identities and sessions. They are AWS's unless they say otherwise.

use std::ops::RangeInclusive;

/// Of an account, a user or a role.
pub const NAME_CHARS: usize = 64;
/// Of a group or a policy.
pub const LONG_NAME_CHARS: usize = 128;
pub const PATH_CHARS: usize = 512;
pub const DESCRIPTION_CHARS: usize = 1000;
pub const EMAIL_CHARS: usize = 254;

pub const TAGS: usize = 50;
pub const TAG_KEY_CHARS: usize = 128;
pub const TAG_VALUE_CHARS: usize = 256;

/// Of one kind in one account. Every gateway holds all identities in memory.
pub const PER_ACCOUNT: usize = 100_000;
pub const POLICY_VERSIONS: usize = 5;
/// With the next two, this bounds the statements that one request is matched against.
pub const ATTACHED_POLICIES: usize = 20;
pub const GROUPS_PER_USER: usize = 20;
/// All the inline policies of one user, group or role together.
pub const INLINE_POLICY_BYTES: usize = 20 << 10;

/// More than AWS's two, since keys can expire here and each program may get its own.
pub const KEYS_PER_USER: usize = 16;
/// They count apart from other keys. MinIO has no limit, and its users make one for each program.
pub const SERVICE_ACCOUNTS_PER_USER: usize = 1000;
/// The shortest are those that MinIO takes, so that its users can bring their keys.
pub const ACCESS_KEY_CHARS: RangeInclusive<usize> = 3..=128;
pub const SECRET_KEY_CHARS: RangeInclusive<usize> = 8..=256;

pub const SHORTEST_SESSION_SECONDS: u32 = 900;
pub const DEFAULT_SESSION_SECONDS: u32 = 3600;
/// What a role's `MaxSessionDuration` can be.
pub const ROLE_SESSION_SECONDS: RangeInclusive<u32> = 3600..=43_200;
/// Of a session without a role: as long as a presigned URL can last.
pub const LONGEST_SESSION_SECONDS: u32 = 7 * 24 * 3600;
pub const SESSION_POLICY_BYTES: usize = 2048;
pub const SESSION_POLICY_ARNS: usize = 10;
/// A token must fit in a request's headers, or in a presigned URL.
pub const TOKEN_BYTES: usize = 12 << 10;

pub const DEFAULT_PAGE_ITEMS: usize = 100;
pub const PAGE_ITEMS: usize = 1000;
/// Rows that one scan takes while identities are loaded.
pub const ROWS_PER_SCAN: usize = 1000;
