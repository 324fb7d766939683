//! The requests that this process has served: the latest in full, and all of them counted.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::HeaderMap;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::outbox::{self, Entry, Outbox};
use super::request::{CURRENT, Request};
use super::trace::{Sampler, Trace};
use super::traffic::{Step, Traffic};
use super::write_family;
use crate::config::{Feed, LoggerSettings};
use crate::limits::{RECENT_REQUESTS, SLOW_REQUEST};

/// The upper ends of the histogram's buckets, in seconds.
pub const BOUNDS: [f64; 12] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 5.0, 30.0];

pub struct Journal {
    state: Mutex<State>,
    sampler: Option<Sampler>,
    pub outboxes: Vec<Arc<Outbox>>,
}

#[derive(Default)]
struct State {
    /// Numbers the requests in the order in which they end.
    count: u64,
    latest: VecDeque<(u64, Arc<Request>)>,
    /// Those that failed or were slow, which ordinary ones do not push out.
    notable: VecDeque<(u64, Arc<Request>)>,
    tallies: BTreeMap<&'static str, Tally>,
    traffic: Traffic,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub by_status: BTreeMap<u16, u64>,
    /// Each request counts in the first bucket that it fits. The last has no end.
    pub by_duration: [u64; BOUNDS.len() + 1],
    duration: Duration,
    pub received: u64,
    pub sent: u64,
}

/// Files the request when its task ends it, or is dropped.
struct Ending<'j>(&'j Journal, Instant);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        if let Ok(Some(request)) = CURRENT.try_with(RefCell::take) {
            self.0.file(Request { duration: self.1.elapsed(), ..request });
        }
    }
}

impl Journal {
    pub fn new(loggers: &[LoggerSettings]) -> Arc<Self> {
        let sampler = loggers.iter().find_map(|logger| match logger.feed {
            Feed::Traces { sample_ratio, .. } => Some(Sampler::new(sample_ratio)),
            Feed::Log | Feed::Audit => None,
        });
        Arc::new(Self {
            state: Mutex::default(),
            sampler,
            outboxes: loggers.iter().cloned().map(Outbox::new).collect(),
        })
    }

    /// For a request that begins now. `None` if it is not to be traced.
    pub fn trace(&self, id: u64, headers: &HeaderMap) -> Option<Box<Trace>> {
        self.sampler.as_ref()?.begin(id, headers)
    }

    pub async fn observe<F: Future>(&self, request: Request, work: Pin<&mut F>) -> F::Output {
        let observed = async {
            let _ending = Ending(self, Instant::now());
            work.await
        };
        CURRENT.scope(RefCell::new(Some(request)), observed).await
    }

    fn file(&self, request: Request) {
        if request.is_routine && !matches!(request.status, 403 | 500) {
            return;
        }
        let request = Arc::new(request);
        let takers = self.outboxes.iter().filter(|outbox| match outbox.settings.feed {
            Feed::Log => false,
            Feed::Audit => true,
            Feed::Traces { .. } => request.trace.is_some(),
        });
        takers.for_each(|outbox| outbox.offer(Entry::Request(request.clone())));
        let mut guard = self.state.lock();
        let State { count, latest, notable, tallies, traffic } = &mut *guard;
        traffic.add(&request);
        let tally = tallies.entry(request.api).or_default();
        *tally.by_status.entry(request.status).or_default() += 1;
        tally.by_duration[BOUNDS.partition_point(|&bound| bound < request.duration.as_secs_f64())] += 1;
        tally.duration += request.duration;
        if request.status < 300 {
            (tally.received, tally.sent) = (tally.received + request.received, tally.sent + request.sent);
        }
        *count += 1;
        let keep = |ring: &mut VecDeque<_>| {
            let oldest = if ring.len() == RECENT_REQUESTS { ring.pop_front() } else { None };
            ring.push_back((*count, request.clone()));
            oldest
        };
        let is_notable = request.status >= 400 || request.duration >= SLOW_REQUEST;
        let forgotten = (keep(latest), is_notable.then(|| keep(notable)));
        // They are freed outside the lock.
        drop(guard);
        drop(forgotten);
    }

    pub fn find(&self, id: u64) -> Option<Arc<Request>> {
        let state = self.state.lock();
        state.latest.iter().chain(&state.notable).find(|(_, request)| request.id == id).map(|(_, found)| found.clone())
    }

    /// Those that ended after the one numbered `after`, oldest first and with their numbers.
    pub fn since(&self, after: u64, only_notable: bool) -> Vec<(u64, Arc<Request>)> {
        let state = self.state.lock();
        let ring = if only_notable { &state.notable } else { &state.latest };
        // A number from the future is one of an earlier process.
        let start = if after > state.count { 0 } else { ring.partition_point(|&(number, _)| number <= after) };
        ring.range(start..).cloned().collect()
    }

    /// The S3 requests of the last minutes, oldest first.
    pub fn traffic(&self, now: Timestamp) -> Vec<Step> {
        let traffic = self.state.lock().traffic.clone();
        traffic.until(now)
    }

    /// By API.
    pub fn tallies(&self) -> BTreeMap<&'static str, Tally> {
        self.state.lock().tallies.clone()
    }

    pub fn metrics(&self) -> String {
        let (tallies, mut text) = (self.tallies(), String::new());
        let statuses = tallies.iter().flat_map(|(api, tally)| {
            tally.by_status.iter().map(move |(status, count)| (format!(r#"api="{api}",status="{status}""#), count))
        });
        write_family(&mut text, ("stowd_requests_total", "counter", "Requests that have ended."), statuses);
        let each =
            |value: fn(&Tally) -> u64| tallies.iter().map(move |(api, it)| (format!(r#"api="{api}""#), value(it)));
        let family = ("stowd_received_bytes_total", "counter", "The declared bodies of requests that succeeded.");
        write_family(&mut text, family, each(|tally| tally.received));
        let family = ("stowd_sent_bytes_total", "counter", "The declared bodies of their responses.");
        write_family(&mut text, family, each(|tally| tally.sent));

        let name = "stowd_request_duration_seconds";
        write_family::<u64>(&mut text, (name, "histogram", "From a request's head to that of its response."), []);
        for (api, tally) in &tallies {
            let mut count = 0;
            for (bound, within) in BOUNDS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(tally.by_duration) {
                count += within;
                text += &format!("{name}_bucket{{api=\"{api}\",le=\"{bound}\"}} {count}\n");
            }
            let sum = tally.duration.as_secs_f64();
            text += &format!("{name}_sum{{api=\"{api}\"}} {sum}\n{name}_count{{api=\"{api}\"}} {count}\n");
        }
        outbox::write_metrics(&mut text, &self.outboxes);
        text
    }
}
