//! A signed request cannot be made to mean anything else.

use crate::harness::{Mode, Request, Stowd};

#[test]
fn signed_put_cannot_become_a_copy() {
    let server = Stowd::start();
    server.put("/bucket/private", "secret");
    for mode in Mode::ALL {
        let put = || Request::put("/bucket/upload", "").signed(mode);
        for request in [
            put().header("x-amz-copy-source", "bucket/private"),
            put().parameter("x-amz-copy-source", "bucket/private"),
            put().parameter("X-Amz-Copy-Source", "bucket/private"),
        ] {
            // SigV2 in a header does not sign such a parameter, and nothing honours it.
            let status = if mode == Mode::V2 && request.target.contains('?') { 501 } else { 403 };
            assert_eq!(server.send(&request).status, status, "{mode:?}, {}", request.target);
        }
    }
    server.call(Request::get("/bucket/upload")).assert_outcome("404 NoSuchKey");
}

#[test]
fn unsigned_header_is_named_in_the_refusal() {
    let request = Request::put("/bucket/key", "").signed(Mode::Presigned).header("x-amz-meta-added", "1");
    let response = Stowd::start().send(&request).assert_outcome("403 AccessDenied");
    assert_eq!(response.element("HeadersNotSigned"), "x-amz-meta-added");
}

#[test]
fn signed_request_cannot_name_another_method_key_version_or_subresource() {
    let server = Stowd::start();
    for mode in Mode::ALL {
        let get = || Request::get("/bucket/key").signed(mode);
        for request in [
            Request { method: "DELETE", ..get() },
            Request { target: get().target.replacen("/key", "/key/", 1), ..get() },
            get().parameter("versionId", "null"),
            get().parameter("tagging", ""),
            get().parameter("response-content-type", "text/html"),
        ] {
            assert_eq!(server.send(&request).outcome(), "403 SignatureDoesNotMatch", "{mode:?}, {}", request.target);
        }
    }
}

/// Signatures join repeated values with commas, so they cannot tell `a,b` from `a` and then `b`.
#[test]
fn signed_value_cannot_be_cut_at_a_comma() {
    let server = Stowd::start();
    server.put("/bucket/report", "secret");
    server.put("/bucket/report%2Cpublic", "public");
    let name = "x-amz-copy-source";
    let copy = |mode| Request::put("/bucket/copy", "").header(name, "bucket/report,public").signed(mode);
    let mut requests = Vec::from(
        [Mode::Signed, Mode::Presigned, Mode::V2]
            .map(|mode| copy(mode).header(name, "bucket/report").append(name, "public")),
    );
    let url = Request::put(&copy(Mode::V2Presigned).target, "");
    requests.push(url.parameter(name, "bucket/report").parameter(name, "public"));
    for request in requests {
        server.send(&request).assert_status(200);
        assert_eq!(String::from_utf8(server.get("/bucket/copy")).unwrap(), "public", "{}", request.target);
    }
}

/// A browser obeys the last of several types.
#[test]
fn signed_content_type_cannot_be_added_to() {
    let server = Stowd::start();
    for mode in Mode::ALL {
        let request = Request::put("/bucket/key", "<script>").header("content-type", "image/png").signed(mode);
        let response = server.send(&request.append("content-type", "text/html"));
        assert_eq!(response.outcome(), "403 SignatureDoesNotMatch", "{mode:?}");
    }
}

#[test]
fn signed_length_cannot_be_exceeded_with_chunked_transfer() {
    let server = Stowd::start();
    let request = Request::put("/bucket/key", "small").header("content-length", 5).signed(Mode::Presigned);
    let response = server.send(&request.header("transfer-encoding", "chunked").body("far more than five bytes"));
    assert!(matches!(response.status, 400 | 403), "{}", response.outcome());
    server.call(Request::get("/bucket/key")).assert_outcome("404 NoSuchKey");
}

#[test]
fn upload_id_works_only_with_its_own_bucket_and_key() {
    let server = Stowd::start();
    server.put("/other", "");
    let id = server.call(Request::new("POST", "/bucket/key?uploads")).assert_status(200).element("UploadId");
    let part = |path| Request::put(path, "part").parameter("partNumber", "1").parameter("uploadId", &id);
    let etag = server.call(part("/bucket/key")).assert_status(200).header("etag").unwrap().to_owned();
    let parts = format!(
        "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part></CompleteMultipartUpload>"
    );
    let on = |method, path| Request::new(method, path).parameter("uploadId", &id);
    for path in ["/bucket/another", "/other/key"] {
        for request in [part(path), on("GET", path), on("POST", path).body(&parts), on("DELETE", path)] {
            server.call(request).assert_outcome("404 NoSuchUpload");
        }
    }
    server.call(on("POST", "/bucket/key").body(&parts)).assert_status(200);
}

#[test]
fn version_2_cannot_fold_one_signed_parameter_into_another() {
    let server = Stowd::start();
    server.put("/bucket/key", "current");
    let signed = Request::get("/bucket/key?response-content-type=a&versionId=null").signed(Mode::V2Presigned);
    let folded = Request { target: signed.target.replace("&versionId=", "%26versionId%3D"), ..signed.clone() };
    server.send(&signed).assert_status(200);
    server.send(&folded).assert_outcome("400 AuthorizationQueryParametersError");
}
