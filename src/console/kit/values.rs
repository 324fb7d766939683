//! Shows a field of the admin API's answers in the way that its name calls for.

use indicatif::{HumanBytes, HumanCount};
use serde_json::Value;

use super::{Html, badge, block, code, styled, text, time};

const TIMES: &str = "created modified expires time started ended joined due since watermark retainUntil lastErrorAt \
    certificateExpires";
const CODES: &str = "arn accessKey id versionId etag principal canonicalId resource path endpoint source";
const GOOD: &str = "active,online,up,ok,in step,this site,current,done,idle,Enabled,COMPLETED";
const BAD: &str = "down,offline,failed,failing,stuck,missing,foreign,expired,FAILED";

pub fn value(name: &str, field: &Value) -> Html {
    let is_among = |names: &str| names.split(' ').any(|listed| listed == name);
    match field {
        Value::Bool(is_so) => text(if *is_so { "Yes" } else { "No" }),
        Value::Number(number) => quantity(name, number.as_f64().unwrap_or_default(), number.as_u64()),
        Value::String(words) if words.is_empty() => value(name, &Value::Null),
        Value::String(moment) if is_among(TIMES) => time(moment),
        Value::String(words) if is_among(CODES) => code(words),
        Value::String(state) if is_among("state status") => badge(tone(state), state),
        Value::String(words) => text(words),
        Value::Array(entries) if !entries.is_empty() => block("chips", entries.iter().map(|entry| value(name, entry))),
        Value::Object(fields) if !fields.is_empty() => {
            let pair = |(name, it): (_, &Value)| format!("{name}: {}", it.as_str().map_or(it.to_string(), Into::into));
            block("chips", fields.iter().map(|field| text(&pair(field))))
        }
        _ => styled("none", "–"),
    }
}

fn tone(state: &str) -> &'static str {
    let is_among = |states: &str| states.split(',').any(|listed| listed == state);
    [(GOOD, "good"), (BAD, "bad")].into_iter().find(|(states, _)| is_among(states)).map_or("plain", |row| row.1)
}

fn quantity(name: &str, number: f64, whole: Option<u64>) -> Html {
    let rounded = whole.or_else(|| format!("{number:.0}").parse().ok()).unwrap_or_default();
    let words = match name {
        "status" => {
            let tone = [(500, "bad"), (400, "warn")].into_iter().find(|&(least, _)| rounded >= least);
            return badge(tone.map_or("good", |row| row.1), &rounded.to_string());
        }
        "bytesPerSecond" | "bandwidthBytes" => format!("{}/s", HumanBytes(rounded)),
        _ if name == "bytes" || name == "size" || name.ends_with("Bytes") => HumanBytes(rounded).to_string(),
        _ if name == "ms" || name.ends_with("Ms") => format!("{number:.*} ms", if number < 1.0 { 2 } else { 1 }),
        _ if name.ends_with("Seconds") => span(number),
        _ => HumanCount(rounded).to_string(),
    };
    styled("number", &words)
}

pub fn span(seconds: f64) -> String {
    let unit = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")].into_iter().find(|&(size, _)| seconds >= 2.0 * size);
    match unit {
        Some((size, name)) => format!("{:.0} {name}", seconds / size),
        None if seconds < 10.0 && seconds.fract() > 0.0 => format!("{seconds:.1} s"),
        None => format!("{seconds:.0} s"),
    }
}

/// `name:Heading`, or a name alone: `freeBytes` is headed `Free`.
pub(super) fn headed(column: &str) -> (&str, String) {
    if let Some((name, heading)) = column.split_once(':') {
        return (name, heading.into());
    }
    let stem = ["Bytes", "Seconds", "Ms"].into_iter().find_map(|unit| column.strip_suffix(unit)).unwrap_or(column);
    let letters = stem.char_indices().flat_map(|(index, letter)| match index {
        0 => [None, Some(letter.to_ascii_uppercase())],
        _ => [letter.is_uppercase().then_some(' '), Some(letter.to_ascii_lowercase())],
    });
    (column, letters.flatten().collect())
}
