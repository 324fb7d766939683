//! The running config, with its secrets hidden.

use serde_json::Value;

use crate::console::kit::{self, Card, Facts, Form, Html, Link, Page, list};
use crate::console::view::View;

pub async fn page(view: &View<'_>) -> Page {
    let page = Page::new("Config");
    let shown = match view.ask("config/show", "").await {
        Ok(shown) => shown,
        Err(failure) => return page.with(view.failure(&failure).await),
    };
    let waiting: Vec<&str> = list(&shown["needsRestart"]).iter().filter_map(Value::as_str).collect();
    let waiting = (!waiting.is_empty()).then(|| format!("These changes wait for a restart: {}.", waiting.join(", ")));
    let page = page.with(kit::all(waiting.map(|words| kit::alert("warn", &words))));
    let card = Card::new("Running config").saying("Secrets are hidden. To change it, edit the file and reload.");
    let listing = kit::listing("Config", &format!("{:#}", shown["config"]));
    if shown["file"].is_null() {
        return page.with(card.saying("The server was started with no config file.").with(listing));
    }
    page.action(Form::button("Check the file", Link::action("config/reload").with("check", "true")))
        .action(Form::button("Reload", Link::action("config/reload")).primary())
        .with(card.with(Facts::of(&shown, "file, variables")).with(listing))
}

pub fn reloaded(answer: &Value, is_check: bool) -> Html {
    let (summary, facts) = match is_check {
        true => {
            ("The file is valid. Nothing was changed.", "applied:Would be applied, needsRestart:Would need a restart")
        }
        false => ("The config was reloaded.", "applied, needsRestart:Needs a restart"),
    };
    let warnings = list(&answer["warnings"]).iter().filter_map(Value::as_str).map(|words| kit::alert("warn", words));
    kit::all([kit::alert("good", summary), Facts::of(answer, facts).into()].into_iter().chain(warnings))
}
