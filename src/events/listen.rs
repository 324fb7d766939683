//! The stream that `mc watch` reads: one line for each event from now on, with no rule and no replay.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, sleep_until};

use super::Events;
use super::feed::object_change;
use crate::engine::records::ObjectChange;
use crate::engine::settings::Selection;
use crate::engine::{ByteStream, ReadEvent, Result};
use crate::limits::{BACKGROUND_STEP, LISTEN_LIFETIME, LISTENERS};
use crate::meta::LogPosition;

/// Lets changes gather, so that one read of the log serves many.
const PAUSE: Duration = Duration::from_millis(20);

struct Listener<F> {
    events: Arc<Events>,
    selection: Selection,
    is_visible: F,
    position: LogPosition,
    reads: broadcast::Receiver<Arc<ReadEvent>>,
    keep_alive: (Duration, &'static str),
    _listening: Arc<()>,
}

impl<F: Fn(&ObjectChange) -> bool> Listener<F> {
    fn write(&self, change: &ObjectChange, sequence: u64, lines: &mut String) {
        for name in self.selection.names(change.event, change.key.as_str(), false).filter(|_| (self.is_visible)(change))
        {
            let record = self.events.minio_record(change, sequence, name, change.key.as_str().into());
            *lines += &format!("{}\n", json!({"Records": [record]}));
        }
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let (meta, mut lines, deadline) = (self.events.meta.clone(), String::new(), Instant::now() + self.keep_alive.0);
        while lines.is_empty() {
            tokio::select! {
                biased;
                () = self.events.stopping.cancelled() => return Ok(None),
                () = sleep_until(deadline) => lines += self.keep_alive.1,
                () = meta.wait_for_log(Some(self.position)) => {
                    if meta.log_bounds().1.sequence < self.position.sequence + BACKGROUND_STEP as u64 {
                        sleep(PAUSE).await;
                    }
                    for entry in meta.read_log(Some(self.position), BACKGROUND_STEP).await? {
                        object_change(&entry)?.iter().for_each(|change| self.write(change, entry.position.sequence, &mut lines));
                        self.position = entry.position;
                    }
                }
                Ok(read) = self.reads.recv() => self.write(&read.change, read.after, &mut lines),
            }
            for _ in 0..self.reads.len() {
                self.reads.try_recv().iter().for_each(|read| self.write(&read.change, read.after, &mut lines));
            }
        }
        Ok(Some(lines.into()))
    }
}

impl Events {
    /// `None` if there are too many listeners. `ping` is the time between two empty records.
    pub async fn listen(
        self: &Arc<Self>,
        selection: Selection,
        ping: Option<Duration>,
        is_visible: impl Fn(&ObjectChange) -> bool + Send + Sync + 'static,
    ) -> Result<Option<ByteStream>> {
        let listening = self.engine.listening();
        match self.engine.listener_count() {
            count if count > LISTENERS => return Ok(None),
            1 if self.meta.is_shared() => self.announce_listener().await?,
            _ => {}
        }
        self.meta.refresh_log().await?;
        let listener = Listener {
            events: self.clone(),
            selection,
            is_visible,
            position: self.meta.log_bounds().1,
            reads: self.reads(),
            keep_alive: ping.map_or((Duration::from_millis(500), " "), |ping| (ping, "{\"Records\":null}\n")),
            _listening: listening,
        };
        let lines = stream::try_unfold(listener, async |mut listener| {
            Ok(listener.next().await?.map(|lines| (lines, listener)))
        });
        Ok(Some(lines.take_until(sleep(LISTEN_LIFETIME)).boxed()))
    }
}
