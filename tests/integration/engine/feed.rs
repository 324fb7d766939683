//! How long the change log is kept, and what the feed says about the part that is not.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use stowd::config::{self, Environment};
use stowd::engine::{Time, Worker};
use stowd::events::{Events, FeedError, Parts, Since, Trimmer, rows};
use stowd::meta::{Batch, Meta};

use crate::store::Rig;

const HOUR: i64 = 3600;

async fn open(rig: &Rig) -> Arc<Events> {
    let settings = config::load(None, &Environment::default()).unwrap().settings.events;
    let parts =
        Parts { meta: rig.meta.clone(), engine: rig.engine.clone(), settings, region: None, store: Default::default() };
    Events::open(parts).await.unwrap()
}

/// Ends with a deletion, after which the collector saves its cursor.
async fn write(rig: &mut Rig, prefix: &str) {
    join_all((0..1100).map(async |number| rig.put(&format!("{prefix}{number}"), b"").await)).await;
    rig.put(prefix, &[0; 70_000]).await;
    rig.delete(prefix, None).await;
    rig.collect().await;
}

async fn first_key(rig: &Rig, events: &Events, since: Since) -> Result<String, FeedError> {
    let (items, ..) = events.changes(&rig.bucket().await.name, since, Duration::ZERO).await?;
    Ok(items[0]["key"].as_str().unwrap()[..3].to_owned())
}

#[tokio::test]
async fn the_log_is_kept_for_its_retention_and_for_every_reader_and_a_gap_is_an_error() {
    let mut rig = Rig::new().await;
    let (events, start, began) = (open(&rig).await, rig.meta.log_bounds().1, rig.engine.now());
    let trim = async || while Trimmer::new(events.clone()).step().await.unwrap() {};
    write(&mut rig, "old").await;
    rig.clock.shift(23 * HOUR);
    write(&mut rig, "new").await;
    trim().await;
    assert_eq!(first_key(&rig, &events, Since::Time(began)).await.unwrap(), "old");

    let mut batch = Batch::default();
    batch.put(rows::cursor("slow"), &stowd::engine::records::Cursor(start));
    rig.meta.commit(batch).await.unwrap();
    rig.clock.shift(2 * HOUR);
    trim().await;
    assert_eq!(first_key(&rig, &events, Since::Cursor(start)).await.unwrap(), "old");

    let mut batch = Batch::default();
    batch.delete(rows::cursor("slow"));
    rig.meta.commit(batch).await.unwrap();
    trim().await;
    for since in [Since::Cursor(start), Since::Time(began)] {
        assert!(matches!(first_key(&rig, &events, since).await, Err(FeedError::Gap)));
    }
    for since in [Since::Oldest, Since::Time(Time(began.0 + HOUR * 1000))] {
        assert_eq!(first_key(&rig, &events, since).await.unwrap(), "new");
    }
}
