//! Calls against a scripted server on loopback.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::{Method, Request, StatusCode};
use tokio::net::TcpListener;

use super::stored::{StoredTarget, row};
use super::{Call, Remote, RemoteBody, RemoteError};
use crate::ambient::System;
use crate::client::mock::{Mock, answer};
use crate::config::{RemoteTargetSettings, Secret};
use crate::meta::Record;

fn remote(endpoint: impl ToString) -> Arc<Remote> {
    let settings = RemoteTargetSettings {
        endpoint: endpoint.to_string(),
        region: String::new(),
        access_key: "id".into(),
        secret_key: Secret::new("secret".into()),
        ca_file: None,
        client_identity: None,
        bandwidth: None,
        health_interval: None,
    };
    Arc::new(Remote::new("far", settings, None, Arc::new(System)))
}

fn put() -> Call {
    Call::new(Method::PUT, "/bucket/a/../b")
}

#[tokio::test]
async fn path_is_sent_as_it_is_and_the_region_is_corrected() {
    let mock =
        Mock::start([answer("400 Bad Request\r\nx-amz-bucket-region: eu-west-3", ""), answer("200 OK", "")]).await;
    remote(mock.client.endpoint()).fetch(put().bytes("body".into()), 0).await.unwrap();
    let last = mock.requests().pop().unwrap();
    assert!(last.starts_with("PUT /bucket/a/../b ") && last.contains("/eu-west-3/s3/") && last.ends_with("body"));
}

#[tokio::test]
async fn call_on_a_connection_that_dies_is_repeated_only_if_that_is_safe() {
    for (call, requests) in [(put(), 3), (put().at_most_once(), 2)] {
        let mock = Mock::start([answer("200 OK", "")]).await;
        let remote = remote(mock.client.endpoint());
        remote.connections.keep(remote.check(None).await.unwrap().sender.unwrap());
        assert!(matches!(remote.fetch(call, 0).await, Err(RemoteError::Interrupted(_))));
        assert_eq!(mock.requests().len(), requests);
    }
}

#[tokio::test]
async fn stream_that_ends_early_is_the_sources_fault() {
    let mock = Mock::start([answer("200 OK", "")]).await;
    let short = put().stream(9, stream::iter([Ok(Bytes::from("body"))]).boxed());
    assert!(matches!(remote(mock.client.endpoint()).fetch(short, 0).await, Err(RemoteError::Source(_))));
}

#[tokio::test]
async fn forwarded_request_is_not_signed_and_any_status_comes_back() {
    let mock = Mock::start([answer("404 Not Found", "")]).await;
    let request = Request::get("/b/./%7e?x").header("host", "elsewhere").body(RemoteBody::default()).unwrap();
    assert_eq!(remote(mock.client.endpoint()).forward(request).await.unwrap().status(), StatusCode::NOT_FOUND);
    assert_eq!(mock.requests(), ["GET /b/./%7e?x HTTP/1.1\r\nhost: elsewhere\r\n\r\n"]);
}

#[tokio::test]
async fn call_into_a_void_ends_when_the_health_check_fails() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let remote = remote(format!("http://{}", silent.local_addr().unwrap()));
    tokio::spawn(remote.clone().tend());
    let error = remote.fetch(put(), 0).await.unwrap_err();
    assert!(matches!(&error, RemoteError::Interrupted(why) if why.contains("stopped answering")), "{error}");
    assert!(!remote.is_up());
}

#[tokio::test]
async fn call_finds_a_target_back_before_the_health_check_does() {
    let mock =
        Mock::start(["503 Service Unavailable", "403 Forbidden", "200 OK"].map(|status| answer(status, ""))).await;
    let remote = remote(mock.client.endpoint());
    remote.check(None).await.unwrap();
    assert!(!remote.is_up());
    remote.fetch(put(), 0).await.unwrap();
    assert!(remote.is_up());
}

/// Stores in the field hold these bytes, so the line may never change.
#[test]
fn added_target_is_stored_as_it_always_was() {
    let target = StoredTarget {
        name: "far".into(),
        endpoint: "https://far".into(),
        region: "eu-west-1".into(),
        access_key: "id".into(),
        master_key: "main".into(),
        data_key: vec![0x5a; 4],
        secret_key: vec![0xa5; 4],
        ca_file: Some("/ca".into()),
        client_identity: Some(("/cert".into(), "/key".into())),
        bandwidth: Some(1 << 20),
        health_interval: Some(Duration::from_millis(1500)),
    };
    assert_eq!(StoredTarget::from_stored(&target.to_stored()).unwrap(), target);
    let line = format!("{} {}\n", row("far").escape_ascii(), hex::encode(target.to_stored()));
    assert_eq!(line, include_str!("../../tests/golden/remote-targets.txt"));
}
