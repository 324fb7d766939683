//! Where a server's config comes from, so that it can be read again just as it was at the start.

use std::path::PathBuf;

use super::environment::Environment;
use super::error::ConfigError;
use super::minio::{self, command::ServerCommand};
use super::outline::Outline;
use super::settings::Loaded;
use crate::ambient::Clock;

/// Each overrides the one before it: the file, the environment, and the flags.
pub struct Source {
    pub file: Option<PathBuf>,
    pub env: Environment,
    pub address: Option<String>,
    pub buckets: Vec<String>,
    /// Of `stowd server`.
    pub command: Option<ServerCommand>,
}

impl Source {
    pub fn load(&self, clock: &dyn Clock) -> Result<(Loaded, Outline), ConfigError> {
        let (file, mut loaded) = super::read(self.file.as_deref(), &self.env, self.command.as_ref(), clock)?;
        loaded.warnings.extend(minio::without_effect(&self.env));
        let settings = &mut loaded.settings;
        self.address.iter().for_each(|address| settings.address.clone_from(address));
        for name in &self.buckets {
            settings.buckets.entry(name.clone()).or_default();
        }
        let outline = Outline::new(&file, &self.env, settings);
        Ok((loaded, outline))
    }
}
