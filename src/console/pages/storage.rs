//! What holds space, the drives and pools, and their upkeep.

use serde_json::Value;

use crate::console::kit::{self, Card, Facts, Field, Form, Html, Link, Page, Table, list, word};
use crate::console::view::View;

pub async fn page(view: &View<'_>) -> Page {
    let mut page = Page::new("Storage");
    if view.may("OBDInfo").await {
        let sizes = [("4096", "4 KiB"), ("131072", "128 KiB"), ("1048576", "1 MiB"), ("16777216", "16 MiB")];
        let test = Form::dialog("Speed test", Link::action("server/speedtest"))
            .saying("Writes and reads test objects inside the server, which slows other requests meanwhile.")
            .words("Run", "Done")
            .field(Field::select("size", "Size of each object", sizes).value("1048576"))
            .field(Field::number("seconds", "Seconds for each operation").value("5").required());
        page = page.action(test);
    }
    if view.may("DataUsageInfo").await {
        page = page.with(view.or_why(view.ask("usage/show", "").await.map(|usage| held(&usage))).await);
    }
    if view.may("StorageInfo").await {
        page = page.with(drives(view).await);
    }
    if view.may("Heal").await {
        let scrub = Card::new("Scrub").saying("Reads every object, and repairs what is damaged.");
        let heal = Card::new("Heal").saying("Rebuilds what a new or returned drive lacks.");
        page = page.with(kit::block("pairs", [pass(view, "scrub", scrub).await, pass(view, "heal", heal).await]));
        if let Some(damaged) = view.ask("scrub/damaged", "").await.ok().filter(|it| !list(&it["items"]).is_empty()) {
            let table = Table::of(list(&damaged["items"]), "").columns("key, bucket, version, cause");
            page = page.with(Card::new("Damaged objects").with(table));
        }
    }
    if view.may("ServerInfo").await
        && let Some(gateways) = view.ask("gateway/list", "").await.ok().filter(|all| !list(all).is_empty())
    {
        let table = Table::of(list(&gateways), "").columns("name, version, leads, joined, silentSeconds:Silent for");
        page = page.with(Card::new("Gateways").with(table));
    }
    page
}

fn held(usage: &Value) -> Html {
    let kind = |row: &Value| {
        kit::text(match word(row, "kind") {
            "objects" => "Current objects",
            "versions" => "Older versions",
            "markers" => "Delete markers",
            "uploads" => "Unfinished uploads",
            "log" => "The change log",
            other => other,
        })
    };
    let held = Table::of(list(&usage["held"]), "").column("Kind", kind).columns("count, bytes:Size");
    let classes =
        Table::of(list(&usage["classes"]), "Nothing is stored yet.").columns("class, pool, objects, bytes:Size");
    let pools =
        Table::of(list(&usage["pools"]), "").columns("pool, kind, state, storedBytes, roomBytes, queuedRepairs");
    let cards = [Card::new("What holds space").with(held), Card::new("Storage classes").with(classes)];
    kit::all([kit::block("pairs", cards.map(Html::from)), Card::new("Pools").with(pools).into()])
}

pub async fn drives(view: &View<'_>) -> Card {
    let fill = |drive: &Value| match ["totalBytes", "freeBytes"].map(|name| drive[name].as_u64()) {
        [Some(total), Some(free)] => kit::meter("Space in use", total.saturating_sub(free), total),
        _ => kit::value("", &Value::Null),
    };
    let table = view.ask("drive/list", "").await.map(|drives| {
        let table = Table::of(list(&drives), "The config has no pool of drives, so there are none to watch.");
        table.columns("path, pool, state").column("Use", fill).columns("storedBytes, freeBytes, problem").into()
    });
    Card::new("Drives").with(view.or_why(table).await)
}

async fn pass(view: &View<'_>, name: &str, card: Card) -> Html {
    match view.ask(&format!("{name}/status"), "").await {
        Ok(status) => {
            let (label, verb) = if status["state"] == "running" { ("Stop", "stop") } else { ("Start", "start") };
            let facts = Facts::of(&status, "state, started, ended, checked, bytes:Read, repaired, failed");
            card.action(Form::button(label, Link::action(&format!("{name}/{verb}"))).about(name)).with(facts).into()
        }
        Err(failure) => card.with(view.failure(&failure).await).into(),
    }
}

pub fn speeds(result: &Value) -> Html {
    let columns = "operation, requestsPerSecond:Per second, bytesPerSecond:Speed, medianMs, p99Ms:p99";
    Table::of(list(&result["items"]), "").columns(columns).into()
}
