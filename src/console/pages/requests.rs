//! The live trace, and the explanation of one request.

use askama::Template;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::console::kit::{self, Card, Facts, Field, Form, Html, Link, Page, Table, list, word};
use crate::console::view::View;
use crate::limits::CONSOLE_ROWS;

const REFRESH_SECONDS: u32 = 2;
const TABS: [(&str, &str); 3] = [("", "S3"), ("admin", "Administration"), ("notable", "Failed or slow")];

#[derive(Template)]
#[template(ext = "html", source = r#"<button type="button" aria-pressed="false" data-pause>Pause</button>"#)]
struct Pause;

pub async fn trace(view: &View<'_>) -> Page {
    let shown = view.get("show");
    let is_shown = |row: &&Value| {
        let is_s3 = !matches!(word(row, "api"), "Admin" | "IAM" | "Console" | "ConsoleLogin" | "ConsoleLogout");
        shown == "notable" || is_s3 == shown.is_empty()
    };
    let table = view.call("request/list", json!({"notable": shown == "notable"})).await.map(|page| {
        let rows: Vec<Value> = list(&page["items"]).iter().rev().filter(is_shown).take(CONSOLE_ROWS).cloned().collect();
        Table::of(&rows, "None lately. New requests appear here as they end.")
            .column("Operation", |row| kit::link(&Link::to("request").with("id", word(row, "id")), word(row, "api")))
            .columns("status")
            .column("Path", path)
            .columns("caller, ms:Took, time")
            .into()
    });
    let id = Field::text("id", "Request ID").example("From x-amz-request-id").required();
    let card = Card::new("").with(Form::search("Explain", Link::to("request")).field(id));
    let tab = |page: Page, (name, label)| page.tab(Link::to("requests").with("show", name), label, name == shown);
    TABS.into_iter()
        .fold(Page::new("Requests").action(Pause), tab)
        .with(card.with(kit::live(REFRESH_SECONDS, [view.or_why(table).await])))
}

fn path(request: &Value) -> Html {
    kit::code(&percent_decode_str(word(request, "path")).decode_utf8_lossy())
}

pub async fn explain(view: &View<'_>) -> Page {
    let page = Page::new(&format!("Request {}", view.get("id"))).under(Link::to("requests"), "Requests");
    let request = match view.ask("request/explain", "id").await {
        Ok(request) => request,
        Err(failure) => return page.with(kit::alert("bad", &failure.message)),
    };
    let is_denied = |verdict: &Value| word(verdict, "decision").starts_with("denied");
    let denial = list(&request["access"]).iter().rfind(|it| is_denied(it)).filter(|_| request["status"] == 403);
    let (api, status) = (word(&request, "api"), request["status"].as_u64().unwrap_or(0));
    let summary = match denial {
        Some(verdict) => format!("{api} was refused: {} was {}.", word(verdict, "action"), word(verdict, "decision")),
        None if status == 499 => format!("The client left before {api} was answered."),
        None if status >= 400 => format!("{api} ended with {}: {}", word(&request, "code"), word(&request, "message")),
        None => format!("{api} succeeded."),
    };
    let facts =
        "status, code, message, cause, caller, principal, source:From, time, server, about, receivedBytes, sentBytes";
    let facts = Facts::of(&request, facts).and(word(&request, "method"), path(&request));

    let total = request["ms"].as_f64().unwrap_or(0.0).max(0.001);
    let stages = request["stages"].as_object().into_iter().flatten().map(|(name, ms)| json!({"stage": name, "ms": ms}));
    let stages: Vec<Value> = stages.collect();
    let stages = Table::of(&stages, "").columns("stage, ms:Took");
    let stages = stages.column("Share", |stage| Share(stage["ms"].as_f64().unwrap_or(0.0) / total).into());
    let decision = |it: &Value| kit::styled(if is_denied(it) { "denied" } else { "" }, word(it, "decision"));
    let access = Table::of(list(&request["access"]), "No policy was asked.").columns("action, resource");
    let cards =
        [Card::new("Request").with(facts), Card::new("Time").with(stages).with(Facts::of(&request, "ms:In all"))];
    page.with(kit::alert(if status < 400 { "good" } else { "bad" }, &summary))
        .with(Card::new("Access").with(access.column("Decision", decision)))
        .with(kit::block("pairs", cards.map(Html::from)))
}

#[derive(Template)]
#[template(ext = "html", source = r#"<meter aria-label="Share of the time" value="{{ self.0 }}"></meter>"#)]
struct Share(f64);
