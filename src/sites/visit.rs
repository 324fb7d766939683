//! Passes a client's request on to another site, which checks the client's own signature.
//!
//! The request goes as it came, with one more header: a voucher for what only the first site could see. That is
//! sealed under the remote target's secret key, for one request to one site, and is taken once.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;

use http::header::{AUTHORIZATION, CONNECTION, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Request, Response, Version};
use minicbor::{Decode, Encode};

use super::limits::{HOPS, REMEMBERED_RUNS, REPLAY_WINDOW};
use super::{Group, records, seal, traffic};
use crate::config::{Credential, Secret};
use crate::engine::Time;
use crate::limits::CLOCK_SKEW;
use crate::meta::{Key, records};
use crate::remotes::{RemoteBody, RemoteError};

pub const VOUCHER: HeaderName = HeaderName::from_static("x-stowd-voucher");
/// On an answer that another site gave.
const SERVED_BY: HeaderName = HeaderName::from_static("x-stowd-site");

/// What the site that the client called knows of a request. It may hold a secret, so it cannot be printed.
#[derive(Clone, Encode, Decode)]
pub struct Visit {
    /// The site that the client called.
    #[n(0)]
    pub origin: String,
    /// That site's, which the client may sign for.
    #[n(1)]
    pub region: Option<String>,
    #[n(2)]
    pub source: IpAddr,
    #[n(3)]
    pub is_secure: bool,
    #[n(4)]
    pub tls_version: Option<String>,
    /// The bucket in the host name, by that site's domains, and whether the host is its website.
    #[n(5)]
    pub host_bucket: Option<(String, bool)>,
    /// That site's root credential, if the request may rest on it.
    #[n(6)]
    root: Option<(String, String, Option<Time>)>,
    #[n(7)]
    hops: u8,
    #[n(8)]
    pub errand: Errand,
    /// That site's `rootAccess`.
    #[n(9)]
    pub root_access: bool,
    /// On a shared index, the site that sent the voucher, and the row that records it as taken.
    #[cbor(skip)]
    pub(super) unspent: Option<(String, Key)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Errand {
    #[n(0)]
    Serve,
    /// Answer from what is here, and ask nobody else.
    #[n(1)]
    Look,
    /// The request is a copy. Answer with its source.
    #[n(2)]
    ReadSource,
}

#[derive(Encode, Decode)]
struct Voucher {
    #[n(0)]
    visit: Visit,
    #[n(1)]
    from: String,
    #[n(2)]
    time: Time,
    #[n(3)]
    run: u64,
    #[n(4)]
    serial: u64,
}

records!(Voucher => 1);

impl Visit {
    pub fn root(&self) -> Option<Credential> {
        let (access_key, secret, expires) = self.root.clone()?;
        Some(Credential { access_key, secret_key: Secret::new(secret), expires: expires.map(Time::timestamp) })
    }
}

/// The latest vouchers of each of a peer's runs, and when it last sent one.
#[derive(Default)]
pub struct Replays(HashMap<u64, (Time, BTreeSet<u64>)>);

impl Replays {
    fn is_first(&mut self, run: u64, serial: u64, time: Time) -> bool {
        if self.0.len() >= REMEMBERED_RUNS && !self.0.contains_key(&run) {
            let oldest = self.0.iter().min_by_key(|(_, (time, _))| *time).map(|(&run, _)| run);
            self.0.retain(|&run, _| Some(run) != oldest);
        }
        let (last, taken) = self.0.entry(run).or_insert_with(|| (time, BTreeSet::new()));
        *last = time.max(*last);
        taken.insert(serial) && (taken.len() <= REPLAY_WINDOW || taken.pop_first() != Some(serial))
    }
}

fn context<'h>(site: &'h str, head: &'h Parts) -> [&'h [u8]; 6] {
    let [host, signature] =
        [HOST, AUTHORIZATION].map(|name| head.headers.get(name).map_or(&[][..], HeaderValue::as_bytes));
    let target = head.uri.path_and_query().map_or("", |target| target.as_str());
    [b"voucher", site.as_bytes(), head.method.as_str().as_bytes(), target.as_bytes(), host, signature]
}

/// The access key whose secret opens a voucher, and the sealed part.
pub fn split_voucher(header: &HeaderValue) -> Option<(&str, &str)> {
    header.to_str().ok()?.rsplit_once(' ')
}

impl Group {
    /// For a request that a client has sent to this site.
    pub fn start_visit(&self, head: &Parts, source: IpAddr, is_secure: bool, tls_version: Option<&str>) -> Visit {
        let is_needed = |root: &&Credential| {
            let mut signatures = head.headers.get_all(AUTHORIZATION).iter().filter(|value| !value.is_empty());
            let signature = signatures.next().and_then(|value| value.to_str().ok());
            let query = percent_encoding::percent_decode_str(head.uri.query().unwrap_or_default()).decode_utf8_lossy();
            // A session may be root's, and a form has its credentials in its body.
            let is_hidden = head.headers.contains_key("x-amz-security-token")
                || query.to_ascii_lowercase().contains("x-amz-security-token")
                || (signature.is_none() && head.method == http::Method::POST);
            is_hidden || signature.unwrap_or(&query).contains(&root.access_key)
        };
        let root = self.root.as_ref().filter(is_needed);
        Visit {
            origin: self.name().into(),
            region: Some(self.locality.region.clone()).filter(|region| !region.is_empty()),
            source,
            is_secure,
            tls_version: tls_version.map(Into::into),
            host_bucket: None,
            root: root.map(|it| (it.access_key.clone(), it.secret_key.expose().into(), it.expires.map(Time::from))),
            hops: 0,
            errand: Errand::Serve,
            root_access: self.root.is_some(),
            unspent: None,
        }
    }

    /// Returns the site's answer, whatever its status.
    pub async fn pass(
        &self,
        site: &str,
        head: &Parts,
        mut visit: Visit,
        body: RemoteBody,
    ) -> Result<Response<RemoteBody>, RemoteError> {
        let peer = self.peer(site).map_err(|error| RemoteError::Unreachable(error.to_string()))?;
        if visit.hops >= HOPS {
            return Err(RemoteError::Unreachable("the sites do not agree yet on which of them is to answer".into()));
        }
        visit.hops += 1;
        let (serial, time) = (self.next_voucher.fetch_add(1, Relaxed), self.engine.now());
        let voucher = Voucher { visit, from: self.name().into(), time, run: self.run, serial };
        let sealed = seal::seal(&voucher, peer.remote.secret_key(), &context(site, head), &*self.entropy);
        let voucher = HeaderValue::try_from(format!("{} {sealed}", peer.remote.access_key()));

        let counters = self.traffic.at(self.locality.distance_to(&peer.locality()));
        let mut request = Request::from_parts(head.clone(), traffic::counted(body, &counters.sent));
        *request.version_mut() = Version::HTTP_11;
        request.headers_mut().insert(VOUCHER, voucher.map_err(|error| RemoteError::Source(error.to_string()))?);
        let mut response = peer.remote.forward(request).await.inspect_err(|_| peer.wake.notify_one())?;
        counters.requests.fetch_add(1, Relaxed);
        let headers = response.headers_mut();
        [CONNECTION, TRANSFER_ENCODING].iter().for_each(|name| _ = headers.remove(name));
        if let Ok(name) = HeaderValue::try_from(site) {
            headers.entry(SERVED_BY).or_insert(name);
        }
        Ok(response.map(|body| traffic::counted(body, &counters.received)))
    }

    /// `secret` is that of the voucher's access key, which must be an administrator's. An error says what is wrong,
    /// but only to a sender who has that secret.
    pub fn receive(&self, sealed: &str, secret: &Secret, head: &Parts) -> Result<Visit, Option<&'static str>> {
        let Voucher { visit, from, time, run, serial } =
            seal::open(sealed, secret, &context(self.name(), head)).ok_or(None)?;
        let peer =
            self.peer(&from).ok().filter(|_| self.is_with(&from)).ok_or(Some("that site is not in the group"))?;
        if u128::from(self.engine.now().0.abs_diff(time.0)) > CLOCK_SKEW.as_millis() {
            Err(Some("too long ago, or the two sites' clocks are too far apart"))
        } else if !peer.replays.lock().is_first(run, serial, time) {
            Err(Some("its voucher has been used"))
        } else {
            Ok(Visit { unspent: self.meta.is_shared().then(|| (from, records::spent(time, run, serial))), ..visit })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ambient::System;

    #[test]
    fn a_voucher_is_taken_once_in_any_order_and_never_after_it_has_left_the_window() {
        let mut replays = Replays::default();
        let mut take = |run, serial| replays.is_first(run, serial, Time(0));
        assert_eq!([take(1, 2), take(1, 1), take(1, 2), take(2, 2)], [true, true, false, true]);
        assert!((3..).take(REPLAY_WINDOW).all(|serial| take(1, serial)));
        assert!(!take(1, 1));
    }

    #[test]
    fn a_seal_opens_only_with_its_secret_for_its_request_at_its_site() {
        let head =
            |method: &str, uri: &str| Request::builder().method(method).uri(uri).body(()).unwrap().into_parts().0;
        let message = records::Membership { name: "paris".into(), charter: Default::default() };
        let secret = |text: &str| Secret::new(text.into());
        let sealed = seal::seal(&message, &secret("right"), &context("tokyo", &head("GET", "/a/b")), &System);
        let opens = |key, site, method, uri| {
            seal::open(&sealed, &secret(key), &context(site, &head(method, uri))) == Some(message.clone())
        };
        assert!(opens("right", "tokyo", "GET", "/a/b"));
        assert!(!opens("wrong", "tokyo", "GET", "/a/b") && !opens("right", "lima", "GET", "/a/b"));
        assert!(!opens("right", "tokyo", "PUT", "/a/b") && !opens("right", "tokyo", "GET", "/a/b?acl"));
    }
}
