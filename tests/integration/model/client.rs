//! Performs the model's operations on a server over HTTP, and reduces each response to the facts that the model gives.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::prelude::*;
use jiff::SignedDuration;
use md5::{Digest, Md5};
use stowd::ambient::{Clock, system_time};

use super::Site;
use super::bucket::{Condition, Day, Fact, Id, Key, Operation, Retention, etag};
use crate::harness::{Connection, Mode, PATIENCE, Request, Response, Signer, escape};
use crate::store::ManualClock;

const DAY: i64 = 24 * 60 * 60;
const LISTED_VERSIONS: usize = 7;

pub struct Client<'s> {
    site: &'s Site,
    connection: Connection,
    /// What the server calls each version and upload.
    names: BTreeMap<Id, String>,
}

fn path(key: Key) -> String {
    format!("/bucket/{}", escape(key).replace("%2F", "/"))
}

fn with_body(request: Request, body: impl AsRef<[u8]>) -> Request {
    request.header("content-md5", BASE64_STANDARD.encode(Md5::digest(&body))).body(body)
}

fn on(condition: &Condition, request: Request) -> Request {
    match condition {
        Condition::None => request,
        Condition::Absent => request.header("if-none-match", "*"),
        Condition::Matches(etag) => request.header("if-match", format!("\"{etag}\"")),
    }
}

/// The mode, and a time late in the day before the retention's end.
fn terms(Retention { is_compliance, until }: Retention) -> (&'static str, String) {
    let end = ManualClock::default().now() + SignedDuration::from_secs(until * DAY - 3600);
    (if is_compliance { "COMPLIANCE" } else { "GOVERNANCE" }, end.to_string())
}

fn unquoted(etag: &str) -> String {
    etag.replace("&quot;", "").replace('"', "")
}

/// The insides of the elements with these names, in order.
fn sections(response: &Response, names: &[&str]) -> Vec<Response> {
    let (text, mut found) = (str::from_utf8(&response.body).unwrap(), BTreeMap::new());
    for name in names {
        for (at, _) in text.match_indices(&format!("<{name}>")) {
            let body = text[at..].split(&format!("</{name}>")).next().unwrap().into();
            found.insert(at, Response { status: 200, headers: Vec::new(), body });
        }
    }
    found.into_values().collect()
}

impl<'s> Client<'s> {
    pub fn new(site: &'s Site) -> Self {
        Self { site, connection: Connection::plain(site.server.address), names: BTreeMap::new() }
    }

    /// Returns what the server answered, if it is not what is expected.
    pub fn check(&mut self, operation: &Operation, expected: &[Fact]) -> Result<(), Vec<String>> {
        if let Operation::Expire { prefix, days, noncurrent_days, upload_days } = *operation {
            self.set_rule(prefix, days, noncurrent_days, upload_days);
            let began = Instant::now();
            loop {
                let all = [vec!["OK".into()], self.versions(), self.uploads()].concat();
                match self.accept(all, expected) {
                    Err(_) if began.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(100)),
                    outcome => break outcome?,
                }
            }
            self.call(Request::new("DELETE", "/bucket?lifecycle")).assert_status(204);
            return Ok(());
        }
        let answer = self.perform(operation);
        self.accept(answer, expected)
    }

    /// An id that the model has not used before stands for any name that the server has not used before.
    fn accept(&mut self, answer: Vec<String>, expected: &[Fact]) -> Result<(), Vec<String>> {
        let mut new = BTreeMap::new();
        let is_same = answer.len() == expected.len()
            && answer.iter().zip(expected).all(|(given, fact)| match fact {
                Fact::Text(text) => given == text,
                Fact::Id(id) => match self.names.get(id) {
                    Some(name) => given == name,
                    None => {
                        let is_fresh = self.names.values().chain(new.values()).all(|name| name != given);
                        is_fresh && given != "null" && new.insert(*id, given.clone()).is_none()
                    }
                },
            });
        is_same.then(|| self.names.extend(new)).ok_or(answer)
    }

    fn call(&mut self, request: Request) -> Response {
        let signer = Signer { time: system_time(self.site.clock.now()), ..Signer::root() };
        let response = self.connection.exchange(&signer.sign(Mode::Unsigned, request));
        if response.header("connection").is_some() {
            self.connection = Connection::plain(self.site.server.address);
        }
        response
    }

    fn name(&self, id: Id) -> &str {
        if id == 0 { "null" } else { &self.names[&id] }
    }

    fn of_version(&self, request: Request, version: Option<Id>) -> Request {
        version.into_iter().fold(request, |request, id| request.parameter("versionId", self.name(id)))
    }

    fn of_upload(&self, method: &'static str, key: Key, upload: Id) -> Request {
        Request::new(method, &path(key)).parameter("uploadId", self.name(upload))
    }

    fn request(&self, operation: &Operation) -> Request {
        let put = |target: String, body: String| with_body(Request::new("PUT", &target), body);
        let bypassing = |request: Request, bypasses| request.header("x-amz-bypass-governance-retention", bypasses);
        match *operation {
            Operation::SetVersioning(status) => {
                let body = format!("<VersioningConfiguration><Status>{status:?}</Status></VersioningConfiguration>");
                put("/bucket?versioning".into(), body)
            }
            Operation::EnableLock => {
                let body =
                    "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>";
                put("/bucket?object-lock".into(), body.into())
            }
            Operation::Put(key, ref body, ref condition, retention) => {
                let request = on(condition, with_body(Request::new("PUT", &path(key)), body));
                retention.map(terms).into_iter().fold(request, |request, (mode, until)| {
                    request.header("x-amz-object-lock-mode", mode).header("x-amz-object-lock-retain-until-date", until)
                })
            }
            Operation::Copy(from, version, to) => {
                let source = self.of_version(Request::get(&path(from)), version).target;
                Request::put(&path(to), "")
                    .header("x-amz-copy-source", source)
                    .header("x-amz-metadata-directive", "REPLACE")
            }
            Operation::Get(key, version, ref condition) => {
                on(condition, self.of_version(Request::get(&path(key)), version))
            }
            Operation::Delete(key, version, bypasses) => {
                bypassing(self.of_version(Request::new("DELETE", &path(key)), version), bypasses)
            }
            Operation::Retain(key, version, retention, bypasses) => {
                let inside = |(mode, until)| format!("<Mode>{mode}</Mode><RetainUntilDate>{until}</RetainUntilDate>");
                let body = format!("<Retention>{}</Retention>", retention.map(terms).map(inside).unwrap_or_default());
                bypassing(self.of_version(put(path(key) + "?retention", body), Some(version)), bypasses)
            }
            Operation::Hold(key, version, is_on) => {
                let body = format!("<LegalHold><Status>{}</Status></LegalHold>", if is_on { "ON" } else { "OFF" });
                self.of_version(put(path(key) + "?legal-hold", body), Some(version))
            }
            Operation::Begin(key) => Request::new("POST", &(path(key) + "?uploads")).body(""),
            Operation::Send(key, upload, number, ref body) => {
                self.of_upload("PUT", key, upload).parameter("partNumber", &number.to_string()).body(body)
            }
            Operation::Complete(key, upload, ref parts, ref condition) => {
                let part = |(number, body): &(u16, bytes::Bytes)| {
                    format!("<Part><PartNumber>{number}</PartNumber><ETag>\"{}\"</ETag></Part>", etag(body))
                };
                let body = format!(
                    "<CompleteMultipartUpload>{}</CompleteMultipartUpload>",
                    String::from_iter(parts.iter().map(part))
                );
                on(condition, self.of_upload("POST", key, upload).body(body))
            }
            Operation::Abort(key, upload) => self.of_upload("DELETE", key, upload),
            Operation::List { prefix, delimiter, after, limit } => {
                let given =
                    [("prefix", prefix), ("delimiter", delimiter), ("marker", after), ("max-keys", &limit.to_string())];
                given.iter().fold(Request::get("/bucket"), |request, (name, value)| request.parameter(name, value))
            }
            _ => unreachable!("it is no single request"),
        }
    }

    pub fn perform(&mut self, operation: &Operation) -> Vec<String> {
        let facts = match *operation {
            Operation::ListVersions => self.versions(),
            Operation::ListUploads => self.uploads(),
            Operation::Wait(days) => {
                self.site.clock.shift(days * DAY);
                Vec::new()
            }
            _ => match self.call(self.request(operation)) {
                response if response.status < 300 => facts(operation, &response),
                response => return vec![response.outcome()],
            },
        };
        [vec!["OK".into()], facts].concat()
    }

    fn versions(&mut self) -> Vec<String> {
        let first = Request::get("/bucket?versions").parameter("max-keys", &LISTED_VERSIONS.to_string());
        let (mut facts, mut request) = (Vec::new(), first.clone());
        loop {
            let page = self.call(request).assert_status(200);
            for entry in sections(&page, &["Version", "DeleteMarker"]) {
                facts.extend(["Key", "VersionId", "IsLatest"].map(|name| entry.element(name)));
                facts.push(entry.elements("ETag").first().map_or("marker".into(), |etag| unquoted(etag)));
            }
            if page.element("IsTruncated") == "false" {
                return facts;
            }
            request = first.clone().parameter("key-marker", &page.element("NextKeyMarker"));
            request = request.parameter("version-id-marker", &page.element("NextVersionIdMarker"));
        }
    }

    fn uploads(&mut self) -> Vec<String> {
        let page = self.call(Request::get("/bucket?uploads")).assert_status(200);
        sections(&page, &["Upload"]).iter().flat_map(|it| [it.element("Key"), it.element("UploadId")]).collect()
    }

    fn set_rule(&mut self, prefix: Key, days: Day, noncurrent_days: Day, upload_days: Day) {
        let body = format!(
            "<LifecycleConfiguration><Rule><Status>Enabled</Status><Filter><Prefix>{prefix}</Prefix></Filter>\
             <Expiration><Days>{days}</Days></Expiration>\
             <NoncurrentVersionExpiration><NoncurrentDays>{noncurrent_days}</NoncurrentDays></NoncurrentVersionExpiration>\
             <AbortIncompleteMultipartUpload><DaysAfterInitiation>{upload_days}</DaysAfterInitiation>\
             </AbortIncompleteMultipartUpload></Rule></LifecycleConfiguration>"
        );
        self.call(with_body(Request::new("PUT", "/bucket?lifecycle"), body)).assert_status(200);
    }
}

fn facts(operation: &Operation, response: &Response) -> Vec<String> {
    let header = |name| response.header(name).unwrap_or_default().to_owned();
    let (version, tag) = (response.header("x-amz-version-id").unwrap_or("null").into(), unquoted(&header("etag")));
    match operation {
        Operation::Put(..) => vec![version, tag],
        Operation::Copy(..) | Operation::Complete(..) => vec![version, unquoted(&response.element("ETag"))],
        Operation::Get(..) => {
            let is_held = header("x-amz-object-lock-legal-hold") == "ON";
            vec![version, tag, etag(&response.body), header("x-amz-object-lock-mode"), is_held.to_string()]
        }
        Operation::Delete(..) => {
            vec![version, if header("x-amz-delete-marker") == "true" { "marker" } else { "object" }.into()]
        }
        Operation::Begin(_) => vec![response.element("UploadId")],
        Operation::Send(..) => vec![tag],
        Operation::List { .. } => {
            let mut facts = vec![response.element("IsTruncated")];
            for object in sections(response, &["Contents"]) {
                facts.extend([object.element("Key"), unquoted(&object.element("ETag"))]);
            }
            facts.extend(sections(response, &["CommonPrefixes"]).iter().map(|it| it.element("Prefix")));
            facts
        }
        _ => Vec::new(),
    }
}
