//! Prints an answer. In a table, text from the server cannot hold terminal escapes.

use std::io::{self, Write};

use anyhow::{Context, Result};
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use indicatif::HumanBytes;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Table,
    Json,
}

impl Format {
    pub fn print(self, answer: &Value) -> Result<()> {
        self.print_all(&[answer])
    }

    pub fn print_all(self, answers: &[&Value]) -> Result<()> {
        let texts = answers.iter().map(|answer| match self {
            Self::Table => table(answer),
            Self::Json => format!("{answer:#}\n"),
        });
        let text = texts.collect::<Vec<_>>().join("\n");
        match io::stdout().write_all(text.as_bytes()) {
            // A reader such as `head` has seen all that it wants.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result.context("cannot write to standard output"),
        }
    }
}

/// A list has a row for each entry, and an object one for each field.
fn table(answer: &Value) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    if let Some(fields) = answer.as_object() {
        table.add_rows(fields.iter().map(|(name, value)| [heading(name), field(name, value)]));
    }
    for (index, fields) in answer.as_array().into_iter().flatten().filter_map(Value::as_object).enumerate() {
        if index == 0 {
            table.set_header(fields.keys().map(|name| heading(name)));
        }
        table.add_row(fields.iter().map(|(name, value)| field(name, value)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// An object's fields on one line, with tabs between them.
pub fn line(fields: &Value) -> String {
    fields.as_object().into_iter().flatten().map(|(_, value)| cell(value)).collect::<Vec<_>>().join("\t") + "\n"
}

fn field(name: &str, value: &Value) -> String {
    match value.as_u64() {
        Some(bytes) if name == "bytes" || name.ends_with("Bytes") => HumanBytes(bytes).to_string(),
        _ => cell(value),
    }
}

/// `accessKey` becomes `ACCESS KEY`, and `freeBytes` becomes `FREE`.
fn heading(name: &str) -> String {
    let spaced = name
        .trim_end_matches("Bytes")
        .chars()
        .flat_map(|letter| letter.is_uppercase().then_some(' ').into_iter().chain([letter]));
    cell(&spaced.collect::<String>().to_uppercase().into())
}

fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(entries) => entries.iter().map(cell).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    };
    if text.is_empty() { "-".into() } else { text.replace(char::is_control, "\u{fffd}") }
}
