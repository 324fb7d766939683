//! What must hold of each parser for any input. `fuzz/` explores these by coverage, and the tests by a few mutations.
//!
//! The parsers of requests are reached as a client reaches them. No input may cause a 500.

use std::fs;
use std::sync::Arc;

use base64::prelude::*;
use stowd::access::policy::{Policy, PolicyKind};
use stowd::ambient::System;
use stowd::blobs::frame::compressed::{self, Layout, Packer};
use stowd::blobs::frame::{self, Framing, PAYLOAD, Run, Salt};
use stowd::config::Migration;
use tempfile::TempDir;

use crate::harness::{ACCESS_KEY, Connection, Mode, Request, Response, SECRET_KEY, Served, crc32};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&mut Subject, &[u8]),
    pub seeds: &'static [&'static str],
}

pub const TARGETS: [Target; 8] = [
    Target { name: "chunks", run: chunks, seeds: CHUNKS },
    Target { name: "authorization", run: authorization, seeds: AUTHORIZATIONS },
    Target { name: "xml", run: xml, seeds: DOCUMENTS },
    Target { name: "policy", run: policy, seeds: POLICIES },
    Target { name: "form", run: form, seeds: FORMS },
    Target { name: "range", run: range, seeds: &["bytes=2-5", "bytes=-3", "bytes=9-", "bytes=0-1,4-5"] },
    Target { name: "frames", run: frames, seeds: &["\0\0\0\x05\x01a payload", "\x02\0\x01\0\x01xy"] },
    Target { name: "config", run: config, seeds: CONFIGS },
];

const DIGITS: &str = "0123456789";

/// A server with the private `bucket`, a bucket for settings, and one that anyone can write to.
pub struct Subject {
    connection: Connection,
    server: Served,
    folder: TempDir,
}

impl Subject {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let config = format!(
            r#"{{"version": "34", "credential": {{"accessKey": "{ACCESS_KEY}", "secretKey": "{SECRET_KEY}"}},
                "provision": {{"buckets": {{"settings": {{}}, "open": {{}}}}}}}}"#
        );
        fs::write(folder.path().join("config.json"), config).unwrap();
        let server = Served::start(&folder.path().join("config.json"), Arc::new(System));
        let mut subject = Self { connection: Connection::plain(server.address), server, folder };
        subject.call(Request::put("/open?acl", "").header("x-amz-acl", "public-read-write")).assert_status(200);
        for bucket in ["bucket", "settings"] {
            subject.call(Request::put(&format!("/{bucket}/digits"), DIGITS)).assert_status(200);
        }
        subject
    }

    fn send(&mut self, request: &Request) -> Response {
        let response = self.connection.exchange(request);
        if response.header("connection").is_some() || response.header("server").is_none() {
            self.connection = Connection::plain(self.server.address);
        }
        assert!(response.status < 500 || response.status == 501, "{}", String::from_utf8_lossy(&response.body));
        response
    }

    fn call(&mut self, request: Request) -> Response {
        let checksum = crc32(&request.pieces.concat());
        let request =
            if request.pieces.is_empty() { request } else { request.header("x-amz-checksum-crc32", checksum) };
        self.send(&request.signed(Mode::Unsigned))
    }
}

/// The lines of the input, without what no header can hold.
fn lines(input: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(input).split('\n').map(|line| line.replace(char::is_control, "")).collect()
}

/// Its first byte is the declared length, and its second the mode.
fn chunks(subject: &mut Subject, input: &[u8]) {
    let [length, mode, body @ ..] = input else { return };
    let mode = [Mode::UnsignedTrailer, Mode::TwoFramings, Mode::Chunks, Mode::ChunksAndTrailer][usize::from(mode % 4)];
    let request = Request::put("/bucket/chunked", "").header("x-amz-decoded-content-length", length).signed(mode);
    if subject.send(&request.body(body)).status == 200 {
        assert!(!mode.signs_chunks(), "chunks were taken with no signature");
        assert_eq!(subject.call(Request::get("/bucket/chunked")).body.len(), usize::from(*length));
    }
}

const CHUNKS: &[&str] = &[
    "\x05\x005\r\nhello\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\r\n\r\n",
    "\x05\x012\r\nhe\r\n3\r\nllo\r\n0\r\nx-amz-checksum-crc32:NhCmhg==\n\r\n\r\n",
    "\x01\x031;chunk-signature=00ff\r\na\r\n0;chunk-signature=00\r\nx-amz-trailer-signature:00\r\n\r\n",
];

/// A query, and then headers. `NOW` and `TODAY` stand for times that the server takes.
fn authorization(subject: &mut Subject, input: &[u8]) {
    let now = subject.server.clock.now().strftime("%Y%m%dT%H%M%SZ").to_string();
    let mut lines = lines(input).into_iter().map(|line| line.replace("NOW", &now).replace("TODAY", &now[..8]));
    let request = Request::get(&format!("/bucket/digits?{}", lines.next().unwrap_or_default().replace(' ', "+")));
    let names = ["authorization", "x-amz-date", "x-amz-content-sha256", "x-amz-security-token", "date"];
    let headers = names.into_iter().zip(lines).filter(|(_, value)| !value.is_empty());
    let response = subject.send(&headers.fold(request, |request, (name, value)| request.header(name, value)));
    assert!(response.status >= 400, "a private object was read with no secret");
}

const AUTHORIZATIONS: &[&str] = &[
    "\nAWS4-HMAC-SHA256 Credential=wire-root/TODAY/us-east-1/s3/aws4_request, \
     SignedHeaders=host;x-amz-content-sha256;x-amz-date, Signature=00ff\nNOW\nUNSIGNED-PAYLOAD",
    "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=wire-root%2FTODAY%2Fus-east-1%2Fs3%2Faws4_request&X-Amz-Date=NOW\
     &X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=00ff&X-Amz-Security-Token=YWJj.ZGVm",
    "acl\nAWS wire-root:c2lnbmF0dXJl\nNOW\n\ntoken\nTue, 27 Mar 2007 19:36:42 +0000",
    "AWSAccessKeyId=wire-root&Expires=99999999999&Signature=c2ln&versionId=null",
];

/// A subresource, a line break and a document. What is accepted comes back as XML, and is accepted again.
fn xml(subject: &mut Subject, input: &[u8]) {
    let Some(seed) =
        DOCUMENTS.iter().map(|seed| &seed[..=seed.find('\n').unwrap()]).find(|it| input.starts_with(it.as_bytes()))
    else {
        return;
    };
    let (target, document) = (format!("/settings{}", seed.trim_end()), &input[seed.len()..]);
    if target.ends_with("delete") {
        return drop(subject.call(Request::new("POST", &target).body(document)));
    }
    if subject.call(Request::put(&target, document)).status == 200 {
        let stored = subject.call(Request::get(&target));
        let text = String::from_utf8(stored.body).unwrap();
        if stored.status == 200 {
            assert!(subject.call(Request::put(&target, &text)).status == 200, "it refuses its own {text}");
        }
    }
}

const DOCUMENTS: &[&str] = &[
    "?lifecycle\n<LifecycleConfiguration><Rule><ID>a&amp;b</ID><Status>Enabled</Status><Filter><And><Prefix>p</Prefix>\
     <Tag><Key>k</Key><Value>v</Value></Tag><ObjectSizeLessThan>9</ObjectSizeLessThan></And></Filter><Expiration><Days>3\
     </Days></Expiration><NoncurrentVersionExpiration><NoncurrentDays>2</NoncurrentDays><NewerNoncurrentVersions>1\
     </NewerNoncurrentVersions></NoncurrentVersionExpiration></Rule></LifecycleConfiguration>",
    "?lifecycle\n<LifecycleConfiguration><Rule><Status>Disabled</Status><Prefix>&#x1;</Prefix><Expiration><Date>\
     2040-01-01T00:00:00Z</Date></Expiration></Rule></LifecycleConfiguration>",
    "?lifecycle\n<LifecycleConfiguration><Rule><ID>\0</ID><Status>Enabled</Status><Filter/><Expiration><Days>1</Days>\
     </Expiration></Rule></LifecycleConfiguration>",
    "?cors\n<CORSConfiguration><CORSRule><AllowedOrigin>https://*.a</AllowedOrigin><AllowedMethod>GET</AllowedMethod>\
     <AllowedHeader>*</AllowedHeader><MaxAgeSeconds>5</MaxAgeSeconds></CORSRule></CORSConfiguration>",
    "?website\n<WebsiteConfiguration><IndexDocument><Suffix>i</Suffix></IndexDocument><RoutingRules><RoutingRule>\
     <Condition><KeyPrefixEquals>a</KeyPrefixEquals></Condition><Redirect><HostName>h</HostName><HttpRedirectCode>302\
     </HttpRedirectCode></Redirect></RoutingRule></RoutingRules></WebsiteConfiguration>",
    "?tagging\n<?xml version=\"1.0\"?><Tagging xmlns=\"x\"><!-- c --><TagSet><Tag><Key><![CDATA[k]]></Key><Value>&#233;\
     </Value></Tag></TagSet></Tagging>",
    "?encryption\n<ServerSideEncryptionConfiguration><Rule><ApplyServerSideEncryptionByDefault><SSEAlgorithm>AES256\
     </SSEAlgorithm></ApplyServerSideEncryptionByDefault></Rule></ServerSideEncryptionConfiguration>",
    "?versioning\n<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>",
    "?object-lock\n<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention><Mode>\
     GOVERNANCE</Mode><Years>1</Years></DefaultRetention></Rule></ObjectLockConfiguration>",
    "?acl\n<AccessControlPolicy><AccessControlList><Grant><Grantee><URI>http://acs.amazonaws.com/groups/global/AllUsers\
     </URI></Grantee><Permission>READ</Permission></Grant></AccessControlList></AccessControlPolicy>",
    "?notification\n<NotificationConfiguration><QueueConfiguration><Queue>arn:stowd:sqs::1:webhook</Queue><Event>\
     s3:ObjectCreated:*</Event></QueueConfiguration></NotificationConfiguration>",
    "?replication\n<ReplicationConfiguration><Role/><Rule><Status>Enabled</Status><Priority>1</Priority><Filter/>\
     <Destination><Bucket>arn:stowd:replication::far:b</Bucket></Destination></Rule></ReplicationConfiguration>",
    "?delete\n<Delete><Quiet>true</Quiet><Object><Key>k</Key><VersionId>null</VersionId><ETag>\"a\"</ETag></Object></Delete>",
];

/// One that a bucket takes is then asked about a request.
fn policy(subject: &mut Subject, input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    for kind in [PolicyKind::Identity, PolicyKind::Minio, PolicyKind::Trust] {
        let _ = Policy::parse(text, kind).map_err(|error| error.to_string());
    }
    if Policy::parse(text, PolicyKind::Bucket("settings")).is_ok()
        && subject.call(Request::put("/settings?policy", text)).status < 300
    {
        for target in ["/settings/digits", "/settings?prefix=a&max-keys=2"] {
            subject.send(&Request::get(target).header("referer", "https://a/b").header("user-agent", "é"));
        }
    }
}

const POLICIES: &[&str] = &[
    r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":["s3:Get*","s3:List?ucket"],
    "Resource":["arn:aws:s3:::settings","arn:aws:s3:::settings/${aws:username, 'd'}*${$}"],"Condition":{"IpAddress":
    {"aws:SourceIp":"127.0.0.0/8"},"ForAnyValue:StringLikeIfExists":{"aws:Referer":["https://*"]},"NumericLessThan":
    {"s3:max-keys":10},"DateGreaterThan":{"aws:CurrentTime":"2020-01-01T00:00:00Z"},"Null":{"s3:prefix":false}}}]}"#,
    r#"{"Statement":{"Sid":"a","Effect":"Deny","NotPrincipal":{"AWS":"000000000001"},"NotAction":"s3:Put*","NotResource":
    "arn:aws:s3:::settings/a","Condition":{"Bool":{"aws:SecureTransport":"false"},"ArnLike":{"aws:PrincipalArn":"arn:*"}}}}"#,
    r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["s3:*","admin:*"],"Resource":"arn:aws:s3:::*"}]}"#,
];

/// A form's policy, a line break, and its other parts.
fn form(subject: &mut Subject, input: &[u8]) {
    let (policy, parts) = input.split_at(input.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let field =
        format!("--b\r\nContent-Disposition: form-data; name=\"policy\"\r\n\r\n{}\r", BASE64_STANDARD.encode(policy));
    let body = [if policy.is_empty() { b"\r" } else { field.as_bytes() }, parts].concat();
    subject.send(&Request::new("POST", "/open").header("content-type", "multipart/form-data; boundary=b").body(body));
}

const FORMS: &[&str] = &[
    "\n--b\r\nContent-Disposition: form-data; name=\"key\"\r\n\r\n${filename}\r\n--b\r\nContent-Disposition: form-data; \
     name=\"success_action_redirect\"\r\n\r\nhttp://a/?b\r\n--b\r\nContent-Disposition: form-data; name=\"tagging\"\r\n\r\n\
     <Tagging><TagSet/></Tagging>\r\n--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a/b\"\r\n\r\nx\r\n--b--\r\n",
    "{\"expiration\":\"2099-01-01T00:00:00Z\",\"conditions\":[{\"bucket\":\"open\"},[\"starts-with\",\"$key\",\"\"],\
     [\"content-length-range\",1,\"9\"]]}\n--b\r\nContent-Disposition: form-data; name=\"key\"\r\n\r\nk\r\n--b\r\n\
     Content-Disposition: form-data; name=\"file\"\r\n\r\nx\r\n--b--\r\n",
    "{}\n--b\r\nContent-Disposition: form-data; name=\"x-amz-credential\"\r\n\r\nwire-root/20300101/r/s3/aws4_request\r\n--b\r\n\
     Content-Disposition: form-data; name=\"x-amz-signature\"\r\n\r\n00\r\n--b\r\nContent-Disposition: form-data; \
     name=\"x-amz-algorithm\"\r\n\r\nAWS4-HMAC-SHA256\r\n--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n\r\n--b--",
];

/// The body is exactly what its headers say.
fn range(subject: &mut Subject, input: &[u8]) {
    let request = Request::get("/bucket/digits").signed(Mode::Unsigned).header("range", &lines(input)[0]);
    let response = subject.send(&request);
    let named =
        response.header("content-range").and_then(|it| it.strip_prefix("bytes ")?.strip_suffix("/10")?.split_once('-'));
    match (response.status, named) {
        (200, None) => assert_eq!(response.body, DIGITS.as_bytes()),
        (206, Some((first, last))) => {
            assert_eq!(response.body, DIGITS.as_bytes()[first.parse().unwrap()..=last.parse().unwrap()]);
        }
        (status, _) => assert!(matches!(status, 400 | 416 | 431)),
    }
}

/// How many frames to fill, where to put which damage, and a payload. Only undamaged frames open.
fn frames(_: &mut Subject, input: &[u8]) {
    let [filled, a, b, c, mask, seed @ ..] = input else { return };
    let (salt, size) = (Salt([7; 16]), usize::from(filled % 3) * PAYLOAD + seed.len());
    let framing = Framing::new(salt, None);
    let layout = Layout { salt, size: size as u64, frame_bytes: input.len() as u64 };
    assert!(frame::verify(salt, None, Run::WHOLE, input).is_err() && layout.locate(0, input).is_err());
    assert!(
        !matches!(layout.check(0, input), Ok((1.., _)))
            && compressed::decompress(seed).is_none_or(|it| it.len() <= PAYLOAD)
    );
    if seed.is_empty() {
        return;
    }

    let payload = seed.repeat(size.div_ceil(seed.len()))[..size].to_vec();
    let spaced =
        |room| payload.chunks(PAYLOAD).map(|chunk| [chunk, &vec![0; room]].concat()).collect::<Vec<_>>().concat();
    let (mut raw, mut packed, mut packer) =
        (spaced(framing.overhead()), spaced(compressed::OVERHEAD), Packer::new(salt));
    framing.seal(Run::WHOLE, &mut raw, |_| {});
    let length = packer.pack(true, &mut packed, |_| {}).unwrap();
    let (packed, place) = (&mut packed[..length], u32::from_be_bytes([0, *a, *b, *c]) as usize);
    for stored in [&mut raw[..], packed] {
        stored[place % stored.len()] ^= mask;
    }
    let opened = framing.open(Run::WHOLE, &mut raw).ok().map(|length| &raw[..length]);
    assert!(opened == (*mask == 0).then_some(&payload[..]));

    let (layout, mut unpacked) = (Layout { frame_bytes: length as u64, ..layout }, vec![0; size]);
    let checked = layout.check(0, packed).map_or(0, |(_, length)| length);
    let (_, length) = layout.unpack(0, &packed[..checked], &mut unpacked).unwrap();
    // As if the damage had the right checksum.
    let _ = layout.unpack(0, packed, &mut vec![0; size]);
    assert!(unpacked[..length] == payload[..length] && (length == size) == (*mask == 0));
}

/// A file that is accepted is accepted again in the current version, and stays as it is then.
fn config(subject: &mut Subject, input: &[u8]) {
    let path = subject.folder.path().join("input.json");
    let read = |text: &[u8]| {
        fs::write(&path, text).unwrap();
        Migration::read(&path).map(|migration| migration.document()).map_err(|error| error.to_string())
    };
    if let Ok(current) = read(input) {
        assert_eq!(read(current.as_bytes()), Ok(current));
    }
}

const CONFIGS: &[&str] = &[
    r#"{"version":"34","address":":9000","domains":["a.b"],"pools":{"default":{"drives":["d{1...4}"]},"c":{"url":"s3://b/p",
    "accessKey":{"env":"A"},"secretKey":{"file":"f"}}},"storageclass":{"standard":"EC:2","classes":{"GLACIER":{"pool":"c"}}},
    "limits":{"idleTimeout":"90m"},"backup":{"folder":"b","every":"1h"},"trustedProxies":["10.0.0.0/8"],
    "provision":{"buckets":{"b":{"versioning":true}},"users":{"u":{"accessKey":"abc","secretKey":"12345678"}}}}"#,
    r#"{"version":"33","credential":{"accessKey":"abc","secretKey":"12345678","expiration":"1970-01-01T00:00:00Z"},
    "worm":"off","cache":{"drives":["/c"],"expiry":9,"exclude":["b/*"]},"compress":{"enabled":true,"mime-types":["a/*"]},
    "notify":{"webhook":{"1":{"enable":true,"endpoint":"http://a/b"}},"kafka":{"1":{"enable":false,"brokers":["a:1"]}}}}"#,
    r#"{"version":"19","region":"r","browser":"on","logger":{"file":{"enable":false}},"notify":{"redis":{"1":{"address":""}}}}"#,
    r#"{"version":"2","credentials":{"accessKeyId":"abc","secretAccessKey":"12345678","region":"r"},"mongoLogger":{}}"#,
];
