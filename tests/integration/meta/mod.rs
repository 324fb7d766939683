//! The contract that every `Meta` keeps, and what the embedded ones promise beyond it.

mod batches;
mod compaction;
mod concurrency;
mod journal;
mod log;
mod mirrors;
mod model;
mod opening;
mod reads;
mod restarts;

use bytes::Bytes;
use stowd::meta::{Batch, Meta, Outcome, Revision, Row};

use crate::store::{Mirrored, Shared, Store};

/// An empty index, and the ways to restart it.
trait Subject {
    fn meta(&self) -> &(dyn Meta + 'static);
    fn after_close(self) -> Self;
    fn after_crash(self) -> Self;
}

impl Subject for Store {
    fn meta(&self) -> &(dyn Meta + 'static) {
        &*self.meta
    }

    fn after_close(self) -> Self {
        let engine = self.engine;
        Self::open(&self.close(), engine).unwrap()
    }

    fn after_crash(self) -> Self {
        Self::open(&self.crash_image(), self.engine).unwrap()
    }
}

impl Subject for Mirrored {
    fn meta(&self) -> &(dyn Meta + 'static) {
        &self.meta
    }

    fn after_close(self) -> Self {
        wait_for(self.meta.close());
        self.after_crash()
    }

    fn after_crash(self) -> Self {
        wait_for(Self::open(self.crash_image(&[])))
    }
}

impl Subject for Shared {
    fn meta(&self) -> &(dyn Meta + 'static) {
        &self.meta
    }

    fn after_close(self) -> Self {
        wait_for(self.meta.close());
        self.after_crash()
    }

    fn after_crash(self) -> Self {
        drop(self.meta);
        wait_for(Self::open(self.url, 0))
    }
}

fn wait_for<T>(future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(future))
}

/// Runs each named function against every `Meta`.
macro_rules! contract {
    ($($test:ident),* $(,)?) => {
        contract!(fjall: crate::store::Store::new(stowd::config::MetaEngine::Fjall) => $($test)*);
        contract!(sled: crate::store::Store::new(stowd::config::MetaEngine::Sled) => $($test)*);
        contract!(mirrored: crate::store::Mirrored::open(crate::store::new_folder()).await => $($test)*);
        contract!(postgres, ignore = "make test-postgres runs it": crate::store::Shared::new().await => $($test)*);
    };
    ($name:ident: $subject:expr => $($test:ident)*) => {
        contract!($name, cfg(test): $subject => $($test)*);
    };
    ($name:ident, $attribute:meta: $subject:expr => $($test:ident)*) => {
        mod $name {
            $(#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
            #[$attribute]
            async fn $test() {
                super::$test($subject).await;
            })*
        }
    };
}
use contract;

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

fn puts(rows: &[(&str, &str)]) -> Batch {
    let mut batch = Batch::default();
    rows.iter().for_each(|&(key, value)| batch.put_raw(key.into(), None, bytes(value)));
    batch
}

async fn commit(meta: &dyn Meta, batch: Batch) -> Revision {
    match meta.commit(batch).await.unwrap() {
        Outcome::Committed(revision) => revision,
        outcome => panic!("the commit ended {outcome:?}"),
    }
}

async fn is_accepted(meta: &dyn Meta, batch: Batch) -> bool {
    let outcome = meta.commit(batch).await.unwrap();
    assert_ne!(outcome, Outcome::Unknown);
    outcome != Outcome::Conflict
}

async fn value(meta: &dyn Meta, key: &str) -> Option<Bytes> {
    meta.get(key.into()).await.unwrap().map(|row| row.value)
}

fn keys(rows: &[Row]) -> Vec<&str> {
    rows.iter().map(|row| str::from_utf8(&row.key).unwrap()).collect()
}
