//! Puts a bucket back as it was: first the plan, and then a button that carries it out.

use std::time::{Duration, Instant};

use indicatif::HumanCount;
use serde_json::Value;

use super::buckets::{for_bucket, frame, of_bucket};
use crate::console::Result;
use crate::console::kit::{self, Card, Field, Form, Html, Page, Table, list, word};
use crate::console::view::View;
use crate::limits::CONSOLE_ROWS;

/// Below the time after which proxies give up on a silent answer.
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn page(view: &View<'_>) -> Page {
    let form = Form::inline("Show the plan", for_bucket(view, "rewind/plan"))
        .primary()
        .field(Field::of("datetime-local", "to", "Back to").hint("In your own time zone.").required())
        .field(Field::text("prefix", "Only keys that start with"));
    let purpose = "Puts a bucket that keeps versions back as it was. It only adds versions, so it can be undone too.";
    frame(view, "rewind").await.with(Card::new("Rewind").saying(purpose).with(form))
}

pub async fn plan(view: &View<'_>) -> Result<Html> {
    let (mut fields, began) = (view.fields.only("bucket prefix to"), Instant::now());
    let (mut rows, mut keys, mut restored, mut hidden) = (Vec::<Value>::new(), 0, 0, 0);
    let is_whole = loop {
        let mut page = view.call("bucket/rewind", fields.clone()).await?;
        keys += page["seen"].as_u64().unwrap_or(0);
        for item in list(&page["items"]) {
            *if item["action"] == "restore" { &mut restored } else { &mut hidden } += 1;
            rows.extend((rows.len() < CONSOLE_ROWS).then(|| item.clone()));
        }
        fields["after"] = page["next"].take();
        if fields["after"].is_null() || began.elapsed() > PATIENCE {
            break fields["after"].is_null();
        }
    };
    if is_whole && rows.is_empty() {
        return Ok(kit::alert("good", "Nothing has changed since then."));
    }
    let (is_cut, [keys, restored, hidden]) =
        (restored + hidden > rows.len() as u64, [keys, restored, hidden].map(HumanCount));
    let of = if is_whole { format!("Of {keys} keys") } else { format!("Of the first {keys} keys, and there are more") };
    let summary = format!("{of}, {restored} would get an old version back, and {hidden} would be hidden.");
    let table = Table::of(&rows, "").column("Key", |row| kit::text(word(row, "key"))).column("Change", |row| {
        if row["action"] == "restore" { kit::badge("good", "restore") } else { kit::badge("warn", "hide") }
    });
    let table = table.columns("bytes:Size, modified:Version from");
    let action = for_bucket(view, "bucket/rewind").keeping(&view.fields, "prefix to").with("apply", "true");
    let apply = Form::button("Rewind now", action).primary().then(of_bucket(view, "objects"));
    let cut = is_cut.then(|| kit::note("These are the first changes. stowd admin rewind lists all."));
    Ok(kit::all([kit::alert("warn", &summary), table.into()].into_iter().chain(cut).chain([apply.into()])))
}
