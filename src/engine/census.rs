//! Brings the counters of `held` up to what an older release wrote, once, while the server serves.
//!
//! It reads the rows and their counters in one snapshot, and adds the difference. Later writes only add too, so none
//! is lost or counted twice. One commit has all corrections and the mark, so a census that is cut short changes nothing.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;

use super::held::Counter;
use super::keys::{self, Table};
use super::records::{ListedVersion, Part};
use super::{Engine, Result, Worker};
use crate::limits::BACKGROUND_STEP;
use crate::meta::{Batch, COUNTED, Row};

const TABLES: [u8; 4] = [Table::Markers as u8, keys::PARTS, Table::Older as u8, keys::UPLOAD_AGES];
const PAUSE: Duration = Duration::from_secs(1);

type Totals = [i64; Counter::ALL.len()];

pub struct Census(pub Arc<Engine>);

impl Engine {
    /// Has the census taken again.
    pub async fn recount(&self) -> Result<()> {
        let mut batch = Batch::freeing_space();
        batch.delete(COUNTED.into());
        self.commit(batch).await.map(drop)
    }
}

impl Census {
    async fn take(&self) -> Result<()> {
        let (sender, mut rows) = mpsc::channel(BACKGROUND_STEP);
        let tally = async move {
            let mut totals = Totals::default();
            while let Some(row) = rows.recv().await {
                if let Err(error) = add(&row, &mut totals) {
                    tracing::error!(%error, row = hex::encode(&row.key), "the usage leaves out a row");
                }
            }
            totals
        };
        let survey = self.0.meta.survey(TABLES.into(), Counter::ALL.map(Counter::key).into(), sender);
        let (survey, mut totals) = tokio::join!(survey, tally);
        let (survey, mut batch) = (survey?, Batch::freeing_space());
        totals[Counter::LogBytes as usize] = survey.log_bytes;
        for ((counter, total), count) in Counter::ALL.into_iter().zip(totals).zip(survey.counts) {
            batch.add(counter.key(), total - count);
        }
        let corrections = batch.writes.len();
        batch.check(COUNTED.into(), None);
        batch.put_raw(COUNTED.into(), None, Bytes::new());
        if self.0.commit(batch).await? && corrections > 0 {
            tracing::info!("the usage now includes what an older release wrote");
        }
        Ok(())
    }
}

fn add(row: &Row, totals: &mut Totals) -> Result<()> {
    let mut count = |(counter, amount): (Counter, i64)| totals[counter as usize] += amount;
    match row.key[0] {
        keys::UPLOAD_AGES => count((Counter::Uploads, 1)),
        keys::PARTS => count((Counter::PartBytes, row.record::<Part>()?.blob.size.cast_signed())),
        _ => Counter::shares_of(&row.key, &row.record::<ListedVersion>()?.0).for_each(count),
    }
    Ok(())
}

#[async_trait]
impl Worker for Census {
    fn name(&self) -> &'static str {
        "census"
    }

    async fn step(&mut self) -> Result<bool> {
        let engine = &self.0;
        let is_counted = !engine.meta.is_inherited() && engine.meta.get(COUNTED.into()).await?.is_some();
        match (is_counted, engine.all_keep_counts().await?) {
            (true, false) => engine.recount().await?,
            (false, true) => {
                // An index that takes no commit is not worth reading through.
                engine.recount().await?;
                self.take().await?;
            }
            _ => {}
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(PAUSE).await;
    }
}
