//! `stowd admin`.

use anyhow::Result;
use clap::Subcommand;

use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {}

pub async fn run(command: Command, _: &mut Remote, _: Format) -> Result<()> {
    match command {}
}
