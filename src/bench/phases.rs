//! The phases of a run: preload, connect, measure, read back. Only the third is timed, and a phase ends only when
//! every connection has finished it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use super::job::Job;
use super::tally::Tally;
use super::worker::Worker;
use super::{Report, progress};
use crate::ambient::Entropy;
use crate::client::Client;

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

pub async fn run(client: &Arc<Client>, job: Arc<Job>, entropy: &dyn Entropy) -> Result<Report> {
    let plan = &job.plan;
    let new_worker = |_| Worker::new(job.clone(), client.connection(), u64::from_le_bytes(entropy.bytes()));
    let workers = (0..plan.connections).map(new_worker).collect();

    let bar = progress::bar("Preparing", plan.preloaded(), "{human_pos}/{human_len} objects");
    let workers = phase(&job, workers, Worker::preload, || bar.set_position(job.done.load(Relaxed))).await?;
    drop(bar);
    pause(&job, "prepared").await?;
    let workers = phase(&job, workers, Worker::connect, || ()).await?;
    ensure!(!job.stop.is_cancelled(), "interrupted before anything was measured");

    job.done.store(0, Relaxed);
    let bar = progress::bar("Measuring", plan.duration.as_secs().max(1), "{pos}/{len} s  {msg}");
    let started = Instant::now();
    let redraw = || {
        bar.set_position(started.elapsed().as_secs());
        bar.set_message(format!("{:.0} req/s", job.done.load(Relaxed) as f64 / started.elapsed().as_secs_f64()));
    };
    let workers = phase(&job, workers, |worker| worker.measure(started + plan.duration), redraw).await?;
    let elapsed = started.elapsed();
    pause(&job, "measured").await?;

    let mut tally = Tally::default();
    phase(&job, workers, Worker::read_back, || ()).await?.into_iter().for_each(|worker| tally.add(worker.tally));
    Ok(Report::new(plan, tally, elapsed))
}

/// In a paced run, says how far it is and waits for a line, so that its caller can look at the server meanwhile.
async fn pause(job: &Job, reached: &str) -> Result<()> {
    if job.plan.paced {
        eprintln!("{reached}");
        let line = tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new()));
        if let Some(read) = job.stop.run_until_cancelled(line).await {
            read??;
        }
    }
    Ok(())
}

/// Gives each worker a task for `step`. The first to fail stops the others.
async fn phase<F>(job: &Job, workers: Vec<Worker>, step: impl Fn(Worker) -> F, redraw: impl Fn()) -> Result<Vec<Worker>>
where
    F: Future<Output = Result<Worker>> + Send + 'static,
{
    let tasks = workers.into_iter().map(|worker| {
        let (work, stop) = (step(worker), job.stop.clone());
        tokio::spawn(async move { work.await.inspect_err(|_| stop.cancel()) })
    });
    let mut all = join_all(tasks);
    loop {
        match tokio::time::timeout(REDRAW_INTERVAL, &mut all).await {
            Ok(results) => return results.into_iter().map(|joined| joined?).collect(),
            Err(_) => redraw(),
        }
    }
}
