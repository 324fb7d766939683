//! The S3 requests of the last minutes, in short steps. A step is made by its first request, so nothing ticks.

use std::collections::VecDeque;

use jiff::Timestamp;

use super::{Latencies, Request};

/// Five minutes, in steps that are fine enough for a live chart.
const STEP_SECONDS: i64 = 5;
const STEPS: i64 = 60;
pub const OTHER_APIS: [&str; 3] = ["Admin", "IAM", "Console"];

/// Only steps that had a request, oldest first.
#[derive(Clone, Default)]
pub(super) struct Traffic(VecDeque<Step>);

#[derive(Clone, Default)]
pub struct Step {
    /// Its start, in Unix seconds.
    pub time: i64,
    pub refused: u64,
    pub failed: u64,
    pub received: u64,
    pub sent: u64,
    pub latencies: Latencies,
}

fn start_of_step(time: Timestamp) -> i64 {
    time.as_second() - time.as_second().rem_euclid(STEP_SECONDS)
}

impl Traffic {
    /// A request counts in the step in which it ends.
    pub fn add(&mut self, request: &Request) {
        if OTHER_APIS.contains(&request.api) {
            return;
        }
        let step = self.step_at(start_of_step(request.ended()));
        step.latencies.add(request.duration);
        match request.status {
            ..300 => (step.received, step.sent) = (step.received + request.received, step.sent + request.sent),
            300..400 => {}
            400..500 => step.refused += 1,
            500.. => step.failed += 1,
        }
    }

    fn step_at(&mut self, time: i64) -> &mut Step {
        let at = self.0.iter().rposition(|step| step.time == time).unwrap_or_else(|| {
            // Steps that are far ahead are from before the clock was set back.
            self.0.retain(|step| (step.time - time).abs() < STEPS * STEP_SECONDS);
            self.0.push_back(Step { time, ..Step::default() });
            self.0.len() - 1
        });
        &mut self.0[at]
    }

    /// Every step up to the one that is under way.
    pub fn until(&self, now: Timestamp) -> Vec<Step> {
        let times = (0..STEPS).rev().map(|age| start_of_step(now) - age * STEP_SECONDS);
        let known = |time| self.0.iter().find(|step| step.time == time).cloned();
        times.map(|time| known(time).unwrap_or_else(|| Step { time, ..Step::default() })).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::time::Duration;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn request(second: i64, milliseconds: u64) -> Request {
        let request = Request::new(0, at(second), Ipv4Addr::LOCALHOST.into(), http::Method::GET, "/");
        Request { duration: Duration::from_millis(milliseconds), ..request }
    }

    fn busy_steps(traffic: &Traffic, now: i64) -> Vec<(i64, u64)> {
        let counts = traffic.until(at(now)).into_iter().map(|step| (step.time, step.latencies.count()));
        counts.filter(|&(_, count)| count > 0).collect()
    }

    #[test]
    fn requests_count_where_they_end_and_old_steps_are_forgotten() {
        let mut traffic = Traffic::default();
        [request(1000, 1), request(1004, 1500), request(1004, 1)].iter().for_each(|request| traffic.add(request));
        assert_eq!(busy_steps(&traffic, 1299), [(1000, 2), (1005, 1)]);
        assert_eq!(busy_steps(&traffic, 1300), [(1005, 1)]);

        (2000..9000).chain([500]).for_each(|second| {
            traffic.add(&request(second, 1));
            assert!(traffic.0.len() <= 60);
        });
        assert_eq!(busy_steps(&traffic, 500), [(500, 1)]);
    }

    #[test]
    fn quantiles_are_close() {
        let mut traffic = Traffic::default();
        (1..=1000).for_each(|milliseconds| traffic.add(&request(1000, milliseconds)));
        let latencies = traffic.until(at(1000)).pop().unwrap().latencies;
        for (quantile, exact) in [(0.5, 500.0), (0.99, 990.0)] {
            assert!((latencies.milliseconds_at(quantile).unwrap() / exact - 1.0).abs() < 0.04);
        }
    }
}
