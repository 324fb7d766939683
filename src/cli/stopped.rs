//! The flags of the commands that work on a stopped store.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::{self, Environment, LogSettings, Settings};
use crate::telemetry;

#[derive(clap::Args)]
pub struct StoppedStore {
    /// The config that the store is served with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// The store's folder
    #[arg(long, value_name = "DIR", default_value = "data")]
    pub data: PathBuf,
}

impl StoppedStore {
    /// Also starts the log, for warnings.
    pub fn settings(&self) -> Result<Settings> {
        let settings = config::load(self.config.as_deref(), &Environment::of_server()?)?.settings;
        telemetry::log::start(LogSettings { level: tracing::Level::WARN, ..settings.log }, &[]);
        Ok(settings)
    }
}
