//! What a remote pool asks of its store, and what it makes of the store's failures.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use futures_util::FutureExt;
use stowd::blobs::remote::RemoteBlobs;
use stowd::config::{RemoteService, RemoteSettings, Secret};

use super::mock::{Mock, answer, listing};
use super::*;
use crate::harness::{ACCESS_KEY, Request, SECRET_KEY, Stowd};

const FIRST_KEY: &str = "in/here/0000000000000001-0/0000000000000001-0.0";

fn open(service: RemoteService, endpoint: &str, secret_key: &str) -> anyhow::Result<RemoteBlobs> {
    let settings = RemoteSettings {
        url: String::new(),
        service,
        bucket: "bucket".into(),
        prefix: "in/here".into(),
        endpoint: Some(endpoint.into()),
        secret_key: Secret::new(secret_key.into()),
        ca_file: None,
    };
    RemoteBlobs::new("cold", &settings)
}

fn s3_with_key(endpoint: &str, secret_key: &str) -> RemoteBlobs {
    open(RemoteService::S3 { region: "us-east-1".into(), access_key: ACCESS_KEY.into() }, endpoint, secret_key).unwrap()
}

pub fn s3(endpoint: &str) -> RemoteBlobs {
    s3_with_key(endpoint, SECRET_KEY)
}

pub fn in_stowd() -> (Stowd, Arc<RemoteBlobs>) {
    let store = Stowd::start();
    let blobs = s3(&format!("http://{}", store.address));
    (store, blobs.into())
}

fn listed(store: &Stowd, element: &str) -> Vec<String> {
    store.call(Request::get("/bucket").parameter("list-type", "2")).elements(element)
}

#[track_caller]
fn unavailable<T>(outcome: Result<T, BlobError>) -> String {
    let Err(BlobError::Unavailable(text)) = outcome else { panic!("{:?}", outcome.map(drop)) };
    text
}

#[tokio::test]
async fn blob_is_numbered_objects_of_8_mib_and_none_outlives_an_abandoned_upload() {
    let (store, blobs) = in_stowd();
    write(&*blobs, NAME, &vec![1; OBJECT]).await.unwrap();
    assert_eq!([listed(&store, "Key"), listed(&store, "Size")], [[FIRST_KEY], ["8388608"]]);

    let abandoned = BlobName { run: 1, serial: 1 };
    let mut writer = blobs.create(abandoned).await.unwrap();
    writer.append(vec![2; 2 * OBJECT + 1].into()).await.unwrap();
    drop(writer);
    blobs.delete(vec![abandoned]).await.unwrap();
    write(&*blobs, NAME, &vec![1; OBJECT]).await.unwrap();
    assert_eq!(listed(&store, "Key"), [FIRST_KEY]);
}

#[tokio::test]
async fn check_tells_wrong_keys_from_a_dead_store() {
    let (store, blobs) = in_stowd();
    blobs.check().await.unwrap();
    let refused = s3_with_key(&format!("http://{}", store.address), "another-secret").check().await;
    assert_eq!(unavailable(refused), "The remote store of the pool cold refuses this server's requests.");
    let dead = Mock::new(|_| Vec::new());
    assert_eq!(unavailable(s3(&dead.endpoint).check().await), "The remote store of the pool cold cannot be reached.");
}

#[tokio::test]
async fn read_takes_one_get_for_each_object_and_only_its_range() {
    let body = Seeded::new(1).body(OBJECT + 100);
    let (size, store) = (body.len(), Mock::new(move |call| call.range_of(&body)));
    let blobs = s3(&store.endpoint);
    read(&blobs, NAME, size, 10..size).await.unwrap();
    assert_eq!(store.ranges(), ["0 10-8388607", "1 0-99"]);
    read(&blobs, NAME, size, 70..80).await.unwrap();
    assert_eq!(store.ranges(), ["0 70-79"]);
}

#[tokio::test]
async fn read_goes_on_however_often_its_stream_breaks() {
    let body = Seeded::new(1).body(OBJECT + 100);
    let served = body.clone();
    let store = Mock::new(move |call| {
        let mut answer = if call.is_listing() { listing(&[], "") } else { call.range_of(&served) };
        answer.truncate(MIB);
        answer
    });
    assert!(read(&s3(&store.endpoint), NAME, body.len(), 0..body.len()).await.unwrap() == body);
}

#[tokio::test]
async fn stray_failure_is_retried_and_an_outage_costs_only_probes_until_it_ends() {
    let failures = Arc::new(AtomicUsize::new(1));
    let left = failures.clone();
    let store = Mock::new(move |_| match left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
        Ok(_) => answer(500, "", "<Error><Code>InternalError</Code></Error>"),
        Err(_) => listing(&[], ""),
    });
    let blobs = s3(&store.endpoint);
    write(&blobs, NAME, b"body").await.unwrap();
    assert_eq!(store.calls().iter().map(|call| &call.body).collect::<Vec<_>>(), ["body", "body"]);

    failures.store(usize::MAX, SeqCst);
    assert_eq!(unavailable(write(&blobs, NAME, b"body").await), "The remote store of the pool cold is failing.");
    store.calls();
    unavailable(read(&blobs, NAME, 4, 0..4).await);
    unavailable(blobs.delete(vec![NAME]).await);
    assert!(store.calls().iter().all(|call| call.line.contains("probe")));

    failures.store(0, SeqCst);
    let _ = blobs.check().await;
    write(&blobs, NAME, b"body").await.unwrap();
}

#[tokio::test]
async fn redirect_is_not_followed_and_a_missing_bucket_is_not_a_missing_blob() {
    let elsewhere = Mock::new(|call| call.range_of(b"body"));
    let redirect = answer(307, &format!("location: {}/bucket/key.0\r\n", elsewhere.endpoint), "");
    for scripted in [redirect, answer(404, "", "<Error><Code>NoSuchBucket</Code></Error>")] {
        let store = Mock::new(move |_| scripted.clone());
        unavailable(read(&s3(&store.endpoint), NAME, 4, 0..4).await);
    }
    assert!(elsewhere.calls().is_empty());
}

#[tokio::test]
async fn neighbouring_blobs_share_a_listing_and_a_deletion() {
    let key = |rest: &str| format!("in/here/0000000000000001-0/0000000000000001-{rest}");
    let store = Mock::new(move |call| match call.is_listing() {
        true if call.line.contains("continuation-token=next") => listing(&[&key("c7.9"), &key("c8.0")], ""),
        true => listing(&[&key("1.0"), &key("1.12")], "<NextContinuationToken>next</NextContinuationToken>"),
        false => answer(200, "", "<DeleteResult><Deleted><Key>any</Key></Deleted></DeleteResult>"),
    });
    s3(&store.endpoint).delete((0..200).map(|serial| BlobName { run: 1, serial }).collect()).await.unwrap();
    let [_, _, deletion] = &store.calls()[..] else { panic!("expected two pages and one deletion") };
    let deleted = String::from_utf8_lossy(&deletion.body);
    assert_eq!(
        deleted.split("<Key>").skip(1).map(|rest| rest.split('<').next().unwrap()).collect::<Vec<_>>(),
        ["1.0", "1.12", "c7.9"].map(key)
    );
}

#[tokio::test]
async fn stalled_uploads_block_no_other() {
    let (store, folder) = (Mock::new(|_| answer(200, "", "")), crate::store::new_folder());
    let blobs = s3(&store.endpoint).spilling_to(folder.path().into());
    let mut stalled = Vec::new();
    for serial in 1..=10 {
        stalled.push(blobs.create(BlobName { run: 2, serial }).await.unwrap());
        stalled.last_mut().unwrap().append(vec![0; OBJECT - 1].into()).await.unwrap();
    }
    let body = Seeded::new(1).body(3 * MIB);
    write(&blobs, NAME, &body).await.unwrap();
    assert!(store.calls().into_iter().map(|call| call.body).eq([body]));
}

#[tokio::test]
async fn waiting_for_the_store_holds_no_pooled_buffer_and_does_not_stop_receiving() {
    let is_held = Arc::new(AtomicBool::new(true));
    let held = is_held.clone();
    let store = Mock::new(move |_| {
        crate::harness::eventually("the store is let go", || (!held.load(SeqCst)).then_some(()));
        answer(200, "", "")
    });
    let (blobs, pool) = (s3(&store.endpoint), BufferPool::new(1, OBJECT));
    let mut writer = blobs.create(NAME).await.unwrap();
    for _ in 0..stowd::limits::REMOTE_PUTS_PER_UPLOAD {
        writer.append(pool.take().await).await.unwrap();
    }
    let mut append = writer.append(pool.take().await);
    assert!((&mut append).now_or_never().is_none() && pool.available() == 1);

    let mut reader = blobs.open(NAME, OBJECT as u64).await.unwrap();
    let mut read = reader.read_at(0, pool.take().await);
    assert!((&mut read).now_or_never().is_none() && pool.available() == 1);
    is_held.store(false, SeqCst);
    append.await.unwrap();
    writer.finish().await.unwrap();
}

#[tokio::test]
async fn gcs_is_called_with_a_token_signed_by_the_service_account() {
    let store = Mock::new(|call| match &call.line[..3] {
        "GET" if call.is_listing() => listing(&[FIRST_KEY], ""),
        "GET" => call.range_of(b"body"),
        "DEL" => answer(404, "", "<Error><Code>NoSuchKey</Code></Error>"),
        _ => answer(200, "", ""),
    });
    let account = |key: &str| serde_json::json!({"private_key": key, "private_key_id": "1", "client_email": "a@b"});
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_pem();
    let blobs = open(RemoteService::Gcs, &store.endpoint, &account(&key).to_string()).unwrap();
    write(&blobs, NAME, b"body").await.unwrap();
    assert_eq!(read(&blobs, NAME, 4, 1..3).await.unwrap(), b"od");
    blobs.delete(vec![NAME]).await.unwrap();

    let calls = store.calls();
    let lines = calls.iter().map(|call| call.line.clone());
    let [put, get, delete] = ["PUT", "GET", "DELETE"].map(|method| format!("{method} /bucket/{FIRST_KEY}"));
    let list = format!("GET /bucket?list-type=2&prefix={}", FIRST_KEY.strip_suffix('0').unwrap());
    assert_eq!(lines.collect::<Vec<_>>(), [put, get, list, delete]);
    assert!(calls.iter().all(|call| call.headers["authorization"].starts_with("Bearer ey")));

    let error = open(RemoteService::Gcs, &store.endpoint, &account("marker").to_string()).err().unwrap();
    assert_eq!(
        format!("{error:#}"),
        "cannot use the pool cold: its secretKey is not a service account with an RSA key"
    );
}

#[tokio::test]
async fn azure_is_called_with_the_accounts_shared_key() {
    let store = Mock::new(|call| match &call.line[..3] {
        "GET" if call.is_listing() => {
            let properties = "<Last-Modified>Tue, 14 Nov 2023 22:13:20 GMT</Last-Modified>\
                <Content-Length>4</Content-Length><Content-Type>a/b</Content-Type>";
            let blob = format!("<Blob><Name>{FIRST_KEY}</Name><Properties>{properties}</Properties></Blob>");
            answer(200, "", format!("<EnumerationResults><Blobs>{blob}</Blobs><NextMarker/></EnumerationResults>"))
        }
        "GET" => call.range_of(b"body"),
        "POS" => {
            let part =
                "Content-Type: application/http\r\nContent-ID: 0\r\n\r\nHTTP/1.1 404 Gone\r\nx-ms-version: 1\r\n";
            answer(202, "content-type: multipart/mixed; boundary=b\r\n", format!("--b\r\n{part}\r\n--b--\r\n"))
        }
        _ => answer(201, "", ""),
    });
    let azure = |key| open(RemoteService::Azure { account: "me".into() }, &store.endpoint, key);
    let blobs = azure("a2V5").unwrap();
    write(&blobs, NAME, b"body").await.unwrap();
    assert_eq!(read(&blobs, NAME, 4, 1..3).await.unwrap(), b"od");
    blobs.delete(vec![NAME]).await.unwrap();

    let calls = store.calls();
    let [put, _, _, batch] = &calls[..] else { panic!("expected four calls") };
    assert_eq!([&put.line, &put.headers["x-ms-blob-type"]], [&format!("PUT /bucket/{FIRST_KEY}"), "BlockBlob"]);
    assert!(String::from_utf8_lossy(&batch.body).contains(&format!("DELETE /bucket/{FIRST_KEY} ")));
    assert!(calls.iter().all(|call| call.headers["authorization"].starts_with("SharedKey me:")));
    assert!(format!("{:#}", azure("not base64").err().unwrap()).ends_with("is not an account's key in base64"));
}
