//! The admin routes for backups of the index.

use std::io::{self, Write};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{ANY, Answer, Async, Download, Route, engine_error};
use crate::admin::Parts;
use crate::admin::call::{Call, date};
use crate::config::DEFAULT_BACKUP_KEEP;
use crate::config::values::Interval;
use crate::iam::{Code, Result};

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    Route("backup/take", "Backup", ANY, &["keep"], Download(take)),
    Route("backup/list", "ListBackups", ANY, &[], Async(list)),
    Route("backup/release", "ReleaseBackup", ANY, &["id"], Async(release)),
];

/// Blocks until the client has taken what was written before.
struct Pipe(mpsc::Sender<io::Result<Bytes>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map(|()| bytes.len()).map_err(|_| io::Error::other("its client has gone"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn take<'c>(call: &'c Call, parts: &'c Parts) -> BoxFuture<'c, Result<Response>> {
    Box::pin(async move {
        if call.check_lasting().is_err() {
            let why = "A backup holds every secret key, so temporary credentials and service accounts cannot take one.";
            return Err(Code::AccessDenied.saying(why));
        }
        let keep = call.params.parsed("keep")?.map_or(DEFAULT_BACKUP_KEEP, |Interval(keep)| keep);
        let backup = parts.engine.begin_backup(keep).await.map_err(engine_error)?;
        let (sender, mut receiver) = mpsc::channel(2);
        // In a task of its own, which lets the hold go if the client does not stay.
        tokio::spawn(async move {
            if let Err(error) = backup.write_to(Pipe(sender.clone())).await {
                tracing::error!(%error, "the backup has failed");
                let _ = sender.send(Err(io::Error::other(error))).await;
            }
        });
        let body = Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)));
        Ok(([(CONTENT_TYPE, "application/octet-stream")], body).into_response())
    })
}

fn list<'c>(_: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let (holds, now) = (parts.engine.holds().await.map_err(engine_error)?, parts.engine.now());
        let described = holds.iter().filter(|hold| hold.until > now).map(|hold| {
            json!({
                "id": format!("{:016x}", hold.id), "taken": date(hold.taken), "keptUntil": date(hold.until),
                "finished": hold.first_unneeded.is_some(),
            })
        });
        Ok(described.collect())
    })
}

fn release<'c>(call: &'c Call, parts: &'c Parts) -> Answer<'c> {
    Box::pin(async move {
        let unknown = || Code::NoSuchEntity.saying("No backup with this id holds any blobs.");
        let id = u64::from_str_radix(call.params.text("id")?, 16).map_err(|_| unknown())?;
        if parts.engine.release_hold(id).await.map_err(engine_error)? { Ok(Value::Null) } else { Err(unknown()) }
    })
}
