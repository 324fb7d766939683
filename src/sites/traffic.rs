//! Counts the requests that are passed on to other sites, and their bytes, by how far they go.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::Group;
use super::locality::Distance;
use crate::remotes::{RemoteBody, RemoteError};
use crate::telemetry::write_family;

const DISTANCES: [&str; 3] = ["same-zone", "same-region", "other-region"];

#[derive(Default)]
pub struct Traffic([Counters; 3]);

#[derive(Default)]
pub struct Counters {
    pub requests: AtomicU64,
    pub sent: Arc<AtomicU64>,
    pub received: Arc<AtomicU64>,
}

impl Traffic {
    pub fn at(&self, distance: Distance) -> &Counters {
        let [zone, region, other] = &self.0;
        match distance {
            Distance::SameSubzone | Distance::SameZone => zone,
            Distance::SameRegion => region,
            Distance::OtherRegion => other,
        }
    }
}

pub fn counted(body: RemoteBody, bytes: &Arc<AtomicU64>) -> RemoteBody {
    Counted { body, bytes: bytes.clone() }.boxed_unsync()
}

/// Unlike a mapped body, it still tells its length.
struct Counted {
    body: RemoteBody,
    bytes: Arc<AtomicU64>,
}

impl Body for Counted {
    type Data = Bytes;
    type Error = RemoteError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, RemoteError>>> {
        let polled = Pin::new(&mut self.body).poll_frame(cx);
        if let Poll::Ready(Some(Ok(frame))) = &polled {
            self.bytes.fetch_add(frame.data_ref().map_or(0, Bytes::len) as u64, Relaxed);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Group {
    pub(super) fn metrics(&self) -> String {
        let mut text = String::new();
        let mut family = |name: &str, kind: &str, help: &str, series: Vec<(String, u64)>| {
            write_family(&mut text, (&format!("stowd_site_{name}"), kind, help), series);
        };
        let by_distance = |of: fn(&Counters) -> &AtomicU64| {
            let series = DISTANCES.iter().zip(&self.traffic.0);
            series.map(|(name, counters)| (format!("distance=\"{name}\""), of(counters).load(Relaxed))).collect()
        };
        family("requests_total", "counter", "Requests that other sites answered.", by_distance(|it| &it.requests));
        family("sent_bytes_total", "counter", "Bytes of those requests' bodies.", by_distance(|it| &it.sent));
        family("received_bytes_total", "counter", "Bytes of their answers' bodies.", by_distance(|it| &it.received));
        let peers = self.peers.iter().map(|peer| (format!("site={:?}", peer.name), peer.is_up().into()));
        family("up", "gauge", "Whether the peer answered when it was last asked.", peers.collect());
        let is_primary = vec![(String::new(), (self.primary() == self.name()).into())];
        family("primary", "gauge", "Whether this site is the primary.", is_primary);
        let problems = self.peers.iter().map(|peer| self.problems_with(peer).len() as u64).sum();
        family("problems", "gauge", "Problems that the group's status lists.", vec![(String::new(), problems)]);
        text
    }
}
