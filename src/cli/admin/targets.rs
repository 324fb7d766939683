//! `stowd admin target`.

use anyhow::Result;
use clap::Subcommand;

use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _remote: &mut Remote, _format: Format) -> Result<()> {
    match command {}
}
