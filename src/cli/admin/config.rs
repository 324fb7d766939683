//! `stowd admin config`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::{Value, json};

use super::{Format, Remote};

#[derive(Subcommand)]
pub enum Command {
    /// Print the running config, with its secrets hidden
    Show,
    /// Have the server read its config file again, and apply what needs no restart
    Reload {
        /// Change nothing, and say what a reload would do
        #[arg(long)]
        check: bool,
    },
}

pub async fn run(command: Command, remote: &mut Remote, format: Format) -> Result<()> {
    let answer = match command {
        Command::Show => remote.call("config/show", &json!({})).await?,
        Command::Reload { check } => remote.call("config/reload", &json!({"check": check})).await?,
    };
    let each = |list: &str| answer[list].as_array().into_iter().flatten().filter_map(Value::as_str);
    let note = |label: &str, text: &str| eprintln!("{label}: {}", text.replace(char::is_control, "\u{fffd}"));
    match command {
        _ if format == Format::Json => format.print(&answer),
        Command::Show => {
            note("file", answer["file"].as_str().unwrap_or("none"));
            each("variables").for_each(|name| note("variable", name));
            each("needsRestart").for_each(|key| note("needs a restart", key));
            Format::Json.print(&answer["config"])
        }
        Command::Reload { check } => {
            each("warnings").for_each(|warning| note("warning", warning));
            let states =
                [("applied", if check { "would be applied" } else { "applied" }), ("needsRestart", "needs a restart")];
            let rows = states.map(|(list, state)| each(list).map(move |key| json!({"key": key, "state": state})));
            let rows: Vec<_> = rows.into_iter().flatten().collect();
            if rows.is_empty() {
                eprintln!("The config is valid, and there is nothing to apply.");
                return Ok(());
            }
            format.print(&rows.into())
        }
    }
}
