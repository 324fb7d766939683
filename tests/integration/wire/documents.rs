//! XML and headers as clients write them.

use crate::harness::{Mode, Request, Stowd, crc32};

#[test]
fn every_spelling_of_a_document_means_the_same() {
    let server = Stowd::start();
    let plain = "<Delete><Object><Key> a&amp;b </Key></Object><Quiet>false</Quiet></Delete>";
    server.put("/bucket/a%26b", "without spaces");
    for document in [
        plain.to_owned(),
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\r\n{plain}\r\n"),
        format!("\u{feff}{plain}"),
        format!("\u{feff}<?xml version='1.0'?>{plain}"),
        plain.replace("<Delete>", "<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">"),
        "<Delete>\n <Quiet> False </Quiet>\n <Object><!-- one --><Key><![CDATA[ a&b ]]></Key></Object>\n</Delete>"
            .into(),
        "<s:Delete xmlns:s=\"urn:s\"><s:Object><s:VersionId/><s:Key>&#32;a&#x26;b </s:Key></s:Object></s:Delete>"
            .into(),
    ] {
        server.put("/bucket/%20a%26b%20", "with spaces");
        let request = Request::new("POST", "/bucket?delete").header("x-amz-checksum-crc32", crc32(document.as_bytes()));
        assert_eq!(server.call(request.body(&document)).elements("Key"), [" a&amp;b "], "{document}");
        assert_eq!(server.call(Request::get("/bucket")).elements("Key"), ["a&amp;b"], "{document}");
    }
}

#[test]
fn broken_documents_and_entities_are_refused() {
    let server = Stowd::start();
    for document in [
        &b"<Tagging><TagSet>"[..],
        b"<Tagging><TagSet></Tagging></TagSet>",
        b"<Tagging><TagSet/></Tagging><Tagging><TagSet/></Tagging>",
        b"<Other><TagSet/></Other>",
        b"<Tagging><TagSet>\xff</TagSet></Tagging>",
        b"<Tagging><TagSet>&unknown;</TagSet></Tagging>",
        b"<!DOCTYPE Tagging [<!ENTITY a \"b\">]><Tagging><TagSet/></Tagging>",
    ] {
        let response = server.call(Request::put("/bucket?tagging", document));
        assert_eq!(response.outcome(), "400 MalformedXML", "{}", document.escape_ascii());
    }
}

#[test]
fn empty_optional_header_is_the_same_as_none() {
    let server = Stowd::start();
    let names = "tagging acl storage-class copy-source checksum-crc32 sdk-checksum-algorithm server-side-encryption \
                 expected-bucket-owner website-redirect-location security-token trailer";
    for name in names.split(' ').map(|name| format!("x-amz-{name}")).chain(["if-match".into(), "if-none-match".into()])
    {
        for mode in [Mode::Signed, Mode::Presigned, Mode::V2] {
            let response = server.send(&Request::put("/bucket/key", &name).header(&name, "").signed(mode));
            assert_eq!(response.outcome(), "200", "{name}, {mode:?}");
        }
        assert_eq!(server.get("/bucket/key"), name.as_bytes());
    }
}

#[test]
fn empty_header_does_not_make_a_copy_onto_itself_a_change() {
    let server = Stowd::start();
    server.put("/bucket/key", "body");
    let copy = Request::put("/bucket/key", "").header("x-amz-copy-source", "bucket/key");
    server.call(copy.header("x-amz-storage-class", "")).assert_outcome("400 InvalidRequest");
}

#[test]
fn control_characters_never_reach_a_response_header() {
    let server = Stowd::start();
    server.put("/bucket/key", "body");
    for value in ["a\r\nset-cookie: b", "a\nb", "a\0b", "a\x7fb"] {
        for name in ["response-content-type", "response-content-disposition", "response-expires"] {
            server.call(Request::get("/bucket/key").parameter(name, value)).assert_outcome("400 InvalidArgument");
        }
        let stored = Request::put("/bucket/key", "").parameter("x-amz-meta-note", value).signed(Mode::Presigned);
        server.send(&stored).assert_outcome("400 InvalidArgument");
    }
    let allowed = server.call(Request::get("/bucket/key").parameter("response-content-disposition", "inline; é"));
    assert_eq!(allowed.header("content-disposition"), Some("inline; é"));
}

#[test]
fn cross_origin_requests_are_not_allowed_by_default() {
    let server = Stowd::start();
    let preflight = Request::new("OPTIONS", "/bucket/key").header("access-control-request-method", "GET");
    for request in [preflight, Request::get("/bucket").signed(Mode::Presigned), Request::get("/_stowd/health/live")] {
        let response = server.send(&request.header("origin", "https://page.test"));
        assert!(
            response.headers.iter().all(|(name, _)| !name.starts_with("access-control-")),
            "{:?}",
            response.headers
        );
    }
}
