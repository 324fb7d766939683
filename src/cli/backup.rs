//! `stowd backup`: fetches a copy of a running server's index, and verifies it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::Method;
use indicatif::{HumanBytes, HumanCount, ProgressBar};
use serde_json::json;
use tempfile::NamedTempFile;

use super::admin::Format;
use super::{block_on, units};
use crate::admin::PREFIX;
use crate::ambient::System;
use crate::blobs::drive::create_folder;
use crate::client::{Client, ClientArgs, Request};
use crate::config::values::Interval;
use crate::meta::backup::{self, Reader};

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or a folder, in which the file is named by the time
    to: PathBuf,

    /// How long the server keeps the bytes of objects that are deleted or replaced after the backup
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = checked_interval)]
    keep: String,

    /// Print JSON instead of text
    #[arg(long)]
    json: bool,

    /// How long the server may be silent
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = units::duration)]
    timeout: Duration,

    #[command(flatten)]
    server: ClientArgs,
}

fn checked_interval(text: &str) -> Result<String, &'static str> {
    text.parse::<Interval>().map(|_| text.into())
}

pub fn run(args: Args) -> Result<()> {
    let client = args.server.client(args.timeout, Arc::new(System))?;
    let (to, is_folder) =
        (std::path::absolute(&args.to)?, args.to.is_dir() || args.to.to_string_lossy().ends_with('/'));
    if !is_folder && to.metadata().is_ok_and(|it| it.len() > 0 || !it.is_file()) {
        Reader::open(&to).context("only a backup is replaced by another")?;
    }
    let folder = if is_folder { &to } else { to.parent().unwrap_or(Path::new("/")) };
    let file = create_folder(folder).and_then(|()| NamedTempFile::with_suffix_in(".partial", folder));
    let mut file = file.with_context(|| format!("cannot write to {}", folder.display()))?;
    let bytes = block_on(fetch(&client, &args.keep, &mut file))?;

    let reader = Reader::open(file.path())?;
    let (header, rows) = (reader.header, reader.verify()?);
    let path = if is_folder { to.join(header.file_name()) } else { to };
    backup::keep(file, &path).with_context(|| format!("cannot write {}", path.display()))?;
    let [taken, until] = [header.taken(), header.kept_until()].map(|time| format!("{time:.0}"));
    if args.json {
        return Format::Json
            .print(&json!({"file": path, "rows": rows, "bytes": bytes, "taken": taken, "keptUntil": until}));
    }
    println!("Wrote {} rows ({}) to {}, and verified them.", HumanCount(rows), HumanBytes(bytes), path.display());
    println!("The server keeps the blobs that it needs until {until}.");
    println!("It holds the users' secret keys, and no master key: guard it, and keep a copy of those keys elsewhere.");
    Ok(())
}

async fn fetch(client: &Arc<Client>, keep: &str, file: &mut NamedTempFile) -> Result<u64> {
    let request = Request::new(Method::POST, &[PREFIX, "backup/take"].concat());
    let (mut connection, bar, mut bytes) = (client.connection(), ProgressBar::new_spinner(), 0);
    let mut reply = connection.send(&request.signed_payload(json!({"keep": keep}).to_string().into())).await?;
    while let Some(piece) = reply.piece().await.context("the backup was cut short; the server's log may say why")? {
        file.write_all(&piece).context("cannot write the backup")?;
        bytes += piece.len() as u64;
        bar.set_message(HumanBytes(bytes).to_string());
    }
    bar.finish_and_clear();
    Ok(bytes)
}
