//! Runs the real binary on a loopback port and talks to it byte by byte, with none of its own client or signing code.

mod connection;
mod process;
mod request;
mod response;
mod served;
mod signer;
mod sigv2;

use std::time::{Duration, Instant};

pub use self::connection::Connection;
pub use self::process::{Launch, Stowd};
pub use self::request::{Request, escape};
pub use self::response::Response;
pub use self::served::Served;
pub use self::signer::{ACCESS_KEY, Mode, SECRET_KEY, Signer, crc32};

/// How long a test waits before it fails. Shorter than every default deadline of the server but the grace period.
pub const PATIENCE: Duration = Duration::from_secs(28);

#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Bytes whose period divides no chunk or frame, so that a misplaced one shows.
pub fn pattern(size: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(size.div_ceil(251));
    bytes.truncate(size);
    bytes
}

/// A setting of the tests, from the environment.
pub fn number_from(variable: &str, default: u32) -> u32 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}
