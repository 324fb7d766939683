//! Fuzzes the parser that `STOWD_PARSER` names. `make fuzz` runs each in turn.
#![no_main]

#[path = "../../tests/integration/harness"]
#[allow(dead_code, reason = "it is shared with the tests")]
mod harness {
    mod connection;
    mod request;
    mod response;
    mod served;
    mod signer;
    mod sigv2;

    pub use self::connection::Connection;
    pub use self::request::Request;
    pub use self::response::Response;
    pub use self::served::Served;
    pub use self::signer::{ACCESS_KEY, Mode, SECRET_KEY, Signer, crc32};

    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(28);
}
#[path = "../../tests/integration/parsers/targets.rs"]
mod targets;

use std::cell::RefCell;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use targets::{Subject, TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("STOWD_PARSER").unwrap_or_default();
    TARGETS.into_iter().find(|target| target.name == name).expect("STOWD_PARSER names none of the targets")
});

thread_local! {
    static SUBJECT: RefCell<Subject> = RefCell::new(Subject::new());
}

fn plant_seeds() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(TARGET.name);
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in TARGET.seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| {
    SUBJECT.with_borrow_mut(|subject| (TARGET.run)(subject, input));
});
