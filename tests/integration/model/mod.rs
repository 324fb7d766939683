//! The server against a reference model of S3, on every kind of index.
//!
//! `STOWD_MODEL_OPERATIONS` sets how many operations each gets, and `STOWD_TEST_SEED` the first seed.

mod bucket;
mod client;
mod dice;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;
use serde_json::{Value, json};
use todc_utils::{Action, History, Specification, WGLChecker};

use self::bucket::{Bucket, Condition, Fact, Operation, etag};
use self::client::Client;
use self::dice::Dice;
use crate::harness::{Launch, Served, number_from};
use crate::store::ManualClock;

const OPERATIONS_PER_BUCKET: u32 = 500;
/// Each spends much of its time waiting for a sync or for the lifecycle worker.
const SERVERS_AT_ONCE: usize = 16;

/// In the order in which they end.
struct Site {
    server: Served,
    clock: Arc<ManualClock>,
    _folder: Launch,
}

impl Site {
    fn start(config: &Value) -> Self {
        let mut config = config.clone();
        config["uploads"] = json!({"expireAfter": "3650d"});
        let (folder, clock) = (Launch::new(config), Arc::<ManualClock>::default());
        Self { server: Served::start(&folder.path("config.json"), clock.clone()), clock, _folder: folder }
    }
}

fn play(config: &Value, seed: u32) {
    let server = Site::start(config);
    let (mut client, mut dice, mut bucket) = (Client::new(&server), Dice::new(seed), Bucket::default());
    for step in 0..OPERATIONS_PER_BUCKET {
        let is_last = step + 1 == OPERATIONS_PER_BUCKET;
        let age = (100 * step / OPERATIONS_PER_BUCKET) as usize;
        let operation = if is_last { Operation::ListVersions } else { dice.operation(&bucket, age) };
        let expected = bucket.apply(&operation);
        if let Err(answer) = client.check(&operation, &expected) {
            let operation = String::from_iter(format!("{operation:?}").chars().take(300));
            panic!("seed {seed}, step {step}: {operation}\n  the model: {expected:?}\n  the server: {answer:?}");
        }
    }
}

fn random_sequences_get_the_models_answers(config: &Value) {
    let (first, operations) = (number_from("STOWD_TEST_SEED", 1), number_from("STOWD_MODEL_OPERATIONS", 1000));
    let (next, end) = (AtomicU32::new(first), first + operations.div_ceil(OPERATIONS_PER_BUCKET));
    std::thread::scope(|scope| {
        for _ in 0..SERVERS_AT_ONCE {
            scope.spawn(|| {
                let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&seed| seed < end);
                seeds.for_each(|seed| play(config, seed));
            });
        }
    });
}

/// An operation, and what the server answered.
type Exchange = (Operation, Vec<String>);

impl Specification for Bucket {
    type State = Self;
    type Operation = Exchange;

    fn init() -> Self {
        Self::default()
    }

    fn apply((operation, answer): &Exchange, state: &Self) -> (bool, Self) {
        let mut next = state.clone();
        (next.apply(operation).into_iter().eq(answer.iter().cloned().map(Fact::Text)), next)
    }
}

fn is_linearizable(actions: Vec<(usize, Action<Exchange>)>) -> bool {
    WGLChecker::<Bucket>::is_linearizable(History::from_actions(actions))
}

fn concurrent_histories_are_linearizable(config: &Value) {
    let (first, rounds) = (number_from("STOWD_TEST_SEED", 1), number_from("STOWD_MODEL_HISTORIES", 3));
    for seed in first..first + rounds {
        let (server, actions) = (Site::start(config), Mutex::new(Vec::new()));
        let run = |number: u32| {
            let (mut client, dice, mut last_seen) = (Client::new(&server), Dice::new(seed * 16 + number), etag(b""));
            for _ in 0..40 {
                let operation = dice.contended(&last_seen);
                actions.lock().push((number as usize, Action::Call((operation.clone(), Vec::new()))));
                let answer = client.perform(&operation);
                last_seen = answer.iter().find(|fact| fact.len() == 32).cloned().unwrap_or(last_seen);
                actions.lock().push((number as usize, Action::Response((operation, answer))));
            }
        };
        std::thread::scope(|scope| (0..5).for_each(|number| drop(scope.spawn(move || run(number)))));
        assert!(is_linearizable(actions.into_inner()), "seed {seed}");
    }
}

#[test]
fn a_read_may_miss_a_write_only_if_it_began_before_the_write_was_answered() {
    let write = (Operation::Put("a", "x".into(), Condition::None, None), vec!["OK".into(), "null".into(), etag(b"x")]);
    let read = (Operation::Get("a", None, Condition::None), vec!["404 NoSuchKey".into()]);
    let [begin, end] = [Action::Call, Action::Response].map(|action| (0, action(write.clone())));
    let [ask, miss] = [Action::Call, Action::Response].map(|action| (1, action(read.clone())));
    assert!(is_linearizable(vec![begin.clone(), ask.clone(), end.clone(), miss.clone()]));
    assert!(!is_linearizable(vec![begin, end, ask, miss]));
}

macro_rules! on_each_index {
    ($($name:ident, $attribute:meta: $config:tt),*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[$attribute]
            fn random_sequences_get_the_models_answers() {
                super::random_sequences_get_the_models_answers(&json!($config));
            }

            #[test]
            #[$attribute]
            fn concurrent_histories_are_linearizable() {
                super::concurrent_histories_are_linearizable(&json!($config));
            }
        }
    )*};
}

on_each_index!(
    fjall, cfg(test): {"metadata": {"engine": "fjall"}},
    sled, cfg(test): {"metadata": {"engine": "sled"}},
    mirrored, cfg(test): {"metadata": {"engine": "fjall"}, "pools": {"default": {"drives": ["d{1...3}"]}}},
    // The harness gives it a database.
    postgres, ignore = "make test-postgres runs it": {}
);
