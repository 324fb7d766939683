//! How the server is doing.

use indicatif::HumanBytes;
use jiff::Timestamp;
use serde_json::Value;

use super::chart::Chart;
use super::storage;
use crate::console::kit::{self, Card, Html, Link, Page, list, word};
use crate::console::view::View;

/// Of `server/traffic`.
const STEP_SECONDS: u32 = 5;

pub async fn page(view: &View<'_>) -> Page {
    let now = view.deputy.entrance.circumstances.time;
    let status = view.or_why(view.ask("server/status", "").await.map(|status| summary(&status, now))).await;
    let traffic = view.or_why(view.ask("server/traffic", "").await.map(|it| charts(list(&it["seconds"])))).await;
    let page = Page::new("Overview").with(kit::live(STEP_SECONDS, [status, traffic]));
    if view.may("StorageInfo").await { page.with(storage::drives(view).await) } else { page }
}

fn summary(status: &Value, now: Timestamp) -> Html {
    let tile = |label, figure: &str, rest: Vec<Html>| {
        kit::block("card tile", [kit::styled("label", label), kit::styled("figure", figure)].into_iter().chain(rest))
    };
    let capacity = match ["totalBytes", "freeBytes"].map(|name| status["capacity"][name].as_u64()) {
        [Some(total), Some(free)] => {
            let used = total.saturating_sub(free);
            let words = kit::note(&format!("{} of {} in use", HumanBytes(used), HumanBytes(total)));
            tile(
                "Capacity",
                &format!("{} free", HumanBytes(free)),
                vec![kit::meter("Space in use", used, total), words],
            )
        }
        _ => tile("Capacity", "No fixed limit", vec![kit::note("Objects are in a remote store")]),
    };
    let attention = list(&status["attention"]);
    let health = match attention.len() {
        0 => tile("Health", "All is well", vec![kit::note("Nothing needs attention")]),
        count => tile("Health", &format!("{count} to look at"), vec![kit::note("See below")]),
    };
    let uptime = word(status, "started").parse().map(|started| now.duration_since(started).as_secs()).unwrap_or(0);
    let name = kit::note(&format!("{}, stowd {}", word(status, "name"), word(status, "version")));
    let server = tile("Server", &format!("Up for {}", kit::span(uptime as f64)), vec![name]);
    let alerts = attention.iter().map(concern);
    let card = (!attention.is_empty()).then(|| Card::new("Needs attention").with(kit::all(alerts)).into());
    kit::all([kit::block("tiles", [health, capacity, server])].into_iter().chain(card))
}

/// Its message has commands in backticks.
fn concern(item: &Value) -> Html {
    let pieces = word(item, "message").split('`').enumerate();
    let words = pieces.map(|(index, piece)| if index % 2 == 0 { kit::text(piece) } else { kit::code(piece) });
    let page = match word(item, "topic") {
        "drives" | "space" | "damage" => Some(("storage", "Open Storage")),
        "replication" | "sites" => Some(("sites", "Open Sites")),
        "events" => Some(("queues", "Open Queues")),
        _ => None,
    };
    let link = page.map(|(page, label)| kit::block("details", [kit::link(&Link::to(page), label)]));
    kit::alert_of(
        if item["level"] == "critical" { "bad" } else { "warn" },
        [kit::block("", words)].into_iter().chain(link),
    )
}

fn charts(steps: &[Value]) -> Html {
    // The last is not over yet.
    let steps = steps.split_last().map_or(steps, |(_, whole)| whole);
    let values =
        |name: &str, per: u32| steps.iter().map(|it| it[name].as_f64().unwrap_or(0.0) / f64::from(per)).collect();
    let (rate, plain) = (|name| values(name, STEP_SECONDS), |name| values(name, 1));
    let per_second = |rate: f64| if rate < 10.0 { format!("{rate:.1}/s") } else { format!("{rate:.0}/s") };
    let bytes = |rate: f64| format!("{}/s", indicatif::DecimalBytes(format!("{rate:.0}").parse().unwrap_or(0)));
    let latencies = [("Median", "first", plain("medianMs")), ("p99", "second", plain("p99Ms"))];
    let errors = [("Refused", "warn", rate("refused")), ("Failed", "bad", rate("failed"))];
    let traffic = [("In", "first", rate("receivedBytes")), ("Out", "second", rate("sentBytes"))];
    let charts = [
        Chart::new("Requests", [("All", "first", rate("requests"))], per_second),
        Chart::new("Latency", latencies, |ms| format!("{ms:.1} ms")),
        Chart::new("Errors", errors, per_second),
        Chart::new("Traffic", traffic, bytes),
    ];
    kit::block("pairs", charts.map(Html::from))
}
