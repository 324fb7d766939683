//! A load generator for any S3 endpoint.
//!
//! It checks everything that it reads, and only a request that passes counts toward a rate or a latency. It writes
//! under a random prefix of its own, and removes what it wrote however the run ends, unless it is to keep it.

mod bodies;
mod cleanup;
mod content;
mod deletion;
mod job;
mod keys;
mod listing;
mod multipart;
mod phases;
mod plan;
mod progress;
mod report;
mod tally;
mod target;
mod worker;

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use self::content::Content;
use self::job::Job;
pub use self::plan::{MAX_OBJECTS, Plan, Proof, Workload};
pub use self::report::Report;
pub use self::target::Target;
use crate::ambient::Entropy;
use crate::client::Client;

/// How a run ended. Figures that were measured survive a failure to clean up.
pub struct Outcome {
    pub report: Result<Report>,
    pub cleanup: Result<()>,
}

/// Runs `plan`. Cancelling `stop` ends the run early, once the requests in flight are answered, so that no write can
/// land after the clean-up. An error means that nothing was written.
pub async fn run(
    client: &Arc<Client>,
    target: &Target,
    plan: Plan,
    entropy: &dyn Entropy,
    stop: CancellationToken,
) -> Result<Outcome> {
    plan.check()?;
    target.prepare(client).await?;
    let job = Arc::new(Job::new(target.clone(), Content::new(entropy), plan, stop));
    let report = phases::run(client, job.clone(), entropy).await;
    if job.plan.keep {
        return Ok(Outcome { report, cleanup: Ok(()) });
    }
    let cleanup = cleanup::remove(client, target).await.with_context(|| format!("cannot remove {target}"));
    Ok(Outcome { report, cleanup })
}
