//! Reads the config again, and applies what a running server can take.
//!
//! All of it is checked first, against the store too, so a config with a fault changes nothing.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;

use super::provision::{Pass, Progress, Provisioner, declared_buckets};
use crate::admin::{Reload, Reloaded, Running};
use crate::ambient::{Clock, Entropy};
use crate::config::{Loaded, Outline, Settings, Source};
use crate::engine::{self, BucketName, Worker};
use crate::iam::{self, Code, Iam};
use crate::s3::{DeclaredBucket, Tunables};
use crate::telemetry::log::Log;

/// The keys that take effect at once, beside `provision`.
const LIVE: [&[&str]; 4] = [&["rateLimits"], &["cors"], &["sse"], &["logger", "console", "level"]];
const PROVISION: &str = "provision";
const PRIMARY_RETRY: Duration = Duration::from_secs(1);

/// What the command has set up before there is a server.
pub struct Launch {
    pub source: Source,
    pub outline: Outline,
    pub log: Log,
}

pub struct Parts {
    /// As at the start.
    pub settings: Settings,
    pub provisioner: Provisioner,
    pub iam: Arc<Iam>,
    pub tunables: Arc<Tunables>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

pub struct Reloader {
    parts: Parts,
    source: Source,
    log: Log,
    /// The config in effect, and the keys that the last reload could not apply.
    running: Mutex<(Outline, Vec<String>)>,
    /// The buckets that wait for the primary. It is held through a reload, so that one runs at a time.
    waiting: tokio::sync::Mutex<Vec<DeclaredBucket>>,
}

/// A config that has passed every check.
struct Plan {
    settings: Settings,
    /// What will be in effect.
    outline: Outline,
    buckets: Vec<DeclaredBucket>,
    /// With nothing of what provisioning does.
    report: Reloaded,
}

impl Reloader {
    /// Provisions the buckets.
    pub async fn start(parts: Parts, launch: Launch, buckets: Vec<DeclaredBucket>) -> Result<Arc<Self>> {
        let Launch { source, outline, log } = launch;
        let waiting = parts.provisioner.at_start(&buckets).await?;
        let (running, waiting) = ((outline, Vec::new()).into(), only(buckets, &waiting).into());
        Ok(Arc::new(Self { parts, source, log, running, waiting }))
    }

    async fn run(self: Arc<Self>, is_check: bool) -> iam::Result<Reloaded> {
        let mut waiting = self.waiting.lock().await;
        let refused = |error: anyhow::Error| failure(&error, "The running config is unchanged.");
        let mut plan = self.plan().await.map_err(refused)?;
        let mut progress = Progress::default();
        self.provision(&plan, Pass::Check, &mut progress).await.map_err(refused)?;
        if !is_check {
            progress = Progress::default();
            if let Err(error) = self.provision(&plan, Pass::Apply, &mut progress).await {
                let done = if progress.applied.is_empty() { "nothing".into() } else { progress.applied.join(", ") };
                return Err(failure(&error, &format!("Before that, this was applied: {done}. Reload again.")));
            }
            self.parts.tunables.set(&plan.settings);
            self.log.set_level(plan.settings.log.level);
            *waiting = only(plan.buckets, &progress.waiting);
            *self.running.lock() = (plan.outline, plan.report.needs_restart.clone());
        }
        plan.report.applied.extend(progress.applied);
        plan.report.warnings.extend(progress.warnings);
        Ok(plan.report)
    }

    async fn plan(self: &Arc<Self>) -> Result<Plan> {
        ensure!(self.source.file.is_some(), "the server was started without --config, so there is no file to reload");
        let this = self.clone();
        let read = tokio::task::spawn_blocking(move || this.source.load(&*this.parts.clock));
        let (Loaded { settings, warnings }, new) = read.await??;
        let Parts { clock, entropy, provisioner, .. } = &self.parts;
        iam::check_identities(&settings, &**clock, &**entropy)?;
        let (mut report, old) = (Reloaded { warnings, ..Reloaded::default() }, self.running.lock().0.clone());
        let mut outline = old.clone();
        LIVE.into_iter().chain([&[PROVISION][..]]).for_each(|path| outline.take_from(&new, path));
        for path in old.differences(&new) {
            if path[0] == PROVISION {
                report.warnings.extend(left_alone(&path, &new).filter(|warning| !report.warnings.contains(warning)));
            } else if LIVE.iter().any(|live| path.iter().take(live.len()).eq(*live)) {
                report.applied.push(path.join("."));
            } else {
                report.needs_restart.push(path.join("."));
            }
        }
        let mut buckets = declared_buckets(&settings, &**entropy)?;
        buckets.retain(|bucket| {
            let is_possible = self.can_have(bucket, &settings);
            if !is_possible {
                outline.take_from(&old, &[PROVISION, "buckets", bucket.name.as_str()]);
                report.needs_restart.push(bucket.key());
            }
            is_possible
        });
        if provisioner.engine.is_shared() {
            report.warnings.push("this is one gateway of a shared index; each reloads its own config".into());
        }
        Ok(Plan { settings, outline, buckets, report })
    }

    /// Not if it names a key, a class, a target or a region that only a restart brings.
    fn can_have(&self, bucket: &DeclaredBucket, new: &Settings) -> bool {
        let Parts { settings, provisioner, entropy, .. } = &self.parts;
        let name = bucket.name.as_str();
        let is_to_come = |target: &String| new.remote_targets.contains_key(target) && !provisioner.knows(target);
        DeclaredBucket::read(name, &new.buckets[name], settings, &**entropy).is_ok()
            && !bucket.targets.iter().any(is_to_come)
    }

    async fn provision(&self, plan: &Plan, pass: Pass, progress: &mut Progress) -> Result<()> {
        let Parts { iam, provisioner, .. } = &self.parts;
        let outcome = iam.provision(&plan.settings.identities, pass != Pass::Check).await?;
        if let Some(group) = provisioner.sites.group().filter(|_| pass != Pass::Check && !outcome.changed.is_empty()) {
            group.spread(None).await;
        }
        progress.warnings.extend(outcome.refused.iter().map(|entry| format!("{entry}: {}", iam::NOT_OURS)));
        progress.applied.extend(outcome.changed);
        for bucket in &plan.buckets {
            provisioner.bucket(bucket, pass, progress).await?;
        }
        Ok(())
    }
}

fn only(buckets: Vec<DeclaredBucket>, names: &[BucketName]) -> Vec<DeclaredBucket> {
    buckets.into_iter().filter(|bucket| names.contains(&bucket.name)).collect()
}

/// The warning for an entry of `provision`, or a bucket's setting, that is no longer there.
fn left_alone(path: &[String], new: &Outline) -> Option<String> {
    let deepest = if path.get(1)? == "buckets" { 4 } else { 3 };
    let gone = (3..=deepest).filter_map(|depth| path.get(..depth)).find(|key| new.get(key).is_none())?;
    Some(format!("{}: no longer in the config, and left as it is in the store", gone.join(".")))
}

fn failure(error: &anyhow::Error, consequence: &str) -> iam::Error {
    let code = match (error.downcast_ref::<iam::Error>(), error.downcast_ref::<engine::Error>()) {
        (Some(error), _) if error.code.status().is_server_error() => Code::ServiceUnavailable,
        (_, Some(_)) => Code::ServiceUnavailable,
        _ => Code::InvalidInput,
    };
    code.saying(format_args!("{}. {consequence}", format!("{error:#}").trim_end_matches('.')))
}

#[async_trait]
impl Reload for Reloader {
    fn running(&self) -> Running {
        let (outline, needs_restart) = self.running.lock().clone();
        let file = self.source.file.as_ref().map(|file| std::path::absolute(file).unwrap_or(PathBuf::from(file)));
        let file = file.map(|file| file.to_string_lossy().into_owned());
        Running { file, config: outline.shown(), needs_restart, variables: self.source.env.own_names() }
    }

    async fn reload(self: Arc<Self>, is_check: bool) -> iam::Result<Reloaded> {
        let logged = async move {
            let result = self.run(is_check).await;
            match &result {
                _ if is_check => {}
                Ok(Reloaded { applied, needs_restart, warnings }) => {
                    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                    if !needs_restart.is_empty() {
                        tracing::warn!(keys = needs_restart.join(", "), "these changes need a restart");
                    }
                    tracing::info!(applied = applied.join(", "), "reloaded the config");
                }
                Err(error) => tracing::error!(%error, "cannot reload the config"),
            }
            result
        };
        // In a task of its own, so that a client that leaves cannot stop it halfway.
        tokio::spawn(logged).await.map_err(|error| Code::ServiceFailure.saying(error))?
    }
}

/// Gives buckets the replication rules that waited for the group's primary.
pub struct Latecomers(pub Arc<Reloader>);

#[async_trait]
impl Worker for Latecomers {
    fn name(&self) -> &'static str {
        "provisioning"
    }

    async fn step(&mut self) -> engine::Result<bool> {
        let (mut waiting, mut progress) = (self.0.waiting.lock().await, Progress::default());
        let provisioner = &self.0.parts.provisioner;
        let Some(group) = provisioner.sites.group() else { return Ok(false) };
        while let Some(bucket) = waiting.last() {
            if group.primary() != group.name() && !group.hear_from_primary(&bucket.name).await {
                break;
            }
            let done = provisioner.bucket(bucket, Pass::Apply, &mut progress).await;
            done.map_err(|error| engine::Error::Internal(format!("{error:#}")))?;
            if !progress.waiting.is_empty() {
                break;
            }
            progress.warnings.drain(..).for_each(|warning| tracing::warn!("{warning}"));
            waiting.pop();
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(PRIMARY_RETRY).await;
    }
}
