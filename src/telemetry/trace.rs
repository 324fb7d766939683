//! Which requests are traced, and their place in a trace. A caller's W3C Trace Context decides both.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::time::{Duration, Instant};

use http::HeaderMap;

use super::Stage;

/// A bulk delete passes through thousands.
const STAGES: usize = 32;
/// What the standard asks to be passed on.
const STATE_BYTES: usize = 512;

pub struct Trace {
    pub(super) id: [u8; 16],
    /// The spans of the stages have the numbers that follow it.
    pub(super) span: u64,
    pub(super) parent: Option<[u8; 8]>,
    pub(super) state: String,
    /// Each from the start of the request.
    pub(super) stages: Vec<(Stage, Range<Duration>)>,
    pub(super) omitted_stages: u32,
    begun: Instant,
}

pub(super) struct Sampler {
    ratio: f64,
    /// Has a random key, and so turns the ids of requests into random numbers.
    hasher: RandomState,
}

struct Parent {
    trace: [u8; 16],
    span: [u8; 8],
    is_sampled: bool,
}

impl Sampler {
    pub fn new(ratio: f64) -> Self {
        Self { ratio, hasher: RandomState::new() }
    }

    pub fn begin(&self, request: u64, headers: &HeaderMap) -> Option<Box<Trace>> {
        let (random, parent) = (|purpose: u8| self.hasher.hash_one((request, purpose)), Parent::of(headers));
        let is_drawn = || ((random(0) >> 32) as f64) < self.ratio * (1u64 << 32) as f64;
        if !parent.as_ref().map_or_else(is_drawn, |parent| parent.is_sampled) {
            return None;
        }
        let new_id = || (u128::from(random(1)) << 64 | u128::from(random(2))).to_be_bytes();
        let states = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok());
        let state = parent.as_ref().map(|_| states.collect::<Vec<_>>().join(","));
        Some(Box::new(Trace {
            id: parent.as_ref().map_or_else(new_id, |parent| parent.trace),
            span: random(3),
            parent: parent.map(|parent| parent.span),
            state: state.filter(|state| state.len() <= STATE_BYTES).unwrap_or_default(),
            stages: Vec::new(),
            omitted_stages: 0,
            begun: Instant::now(),
        }))
    }
}

impl Trace {
    pub(super) fn add(&mut self, stage: Stage, started: Instant, elapsed: Duration) {
        let start = started.saturating_duration_since(self.begun);
        if self.stages.len() < STAGES {
            self.stages.push((stage, start..start + elapsed));
        } else {
            self.omitted_stages = self.omitted_stages.saturating_add(1);
        }
    }
}

impl Parent {
    /// The standard has a header that is malformed, or given twice, start a new trace.
    fn of(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all("traceparent").iter();
        let mut fields = values.next().filter(|_| values.next().is_none())?.to_str().ok()?.split('-');
        let ([version], trace) = (lower_hex(fields.next()?)?, lower_hex(fields.next()?)?);
        let (span, [flags]) = (lower_hex(fields.next()?)?, lower_hex(fields.next()?)?);
        // A later version can have more fields.
        let is_valid =
            version != 0xff && (version > 0 || fields.next().is_none()) && trace != [0; 16] && span != [0; 8];
        is_valid.then_some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }
}

fn lower_hex<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(text, &mut bytes).ok()?;
    (!text.contains(char::is_uppercase)).then_some(bytes)
}
