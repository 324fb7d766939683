//! The targets of notifications, and the events that they have rejected.

use serde_json::Value;

use super::buckets::pager;
use crate::console::kit::{self, Card, Form, Link, Page, Table, list, word};
use crate::console::view::View;

pub async fn page(view: &View<'_>) -> Page {
    let dead = |target: &Value| match target["deadLetters"].as_u64().unwrap_or(0) {
        0 => kit::text("0"),
        count => kit::link(&Link::to("letters").with("target", word(target, "arn")), &count.to_string()),
    };
    let test = |target: &Value| {
        let form = Form::button("Send a test", Link::action("event/test").with("target", word(target, "arn")));
        vec![form.about(word(target, "arn")).words("", "The target took the event").into()]
    };
    let table = view.ask("event/list", "").await.map(|targets| {
        Table::of(list(&targets), "No targets. Add one to the notify block of the config, and buckets can send to it.")
            .columns("arn:Target, state, backlog, oldestSeconds")
            .column("Rejected", dead)
            .columns("lost, lastError, lastErrorAt:When")
            .actions(test)
            .into()
    });
    Page::new("Queues").with(Card::new("").with(view.or_why(table).await))
}

pub async fn dead_letters(view: &View<'_>) -> Page {
    let action = |route| Link::action(route).keeping(&view.fields, "target");
    let table = view.ask("event/dead", "target after").await.map(|page| {
        let table = Table::of(list(&page["items"]), "No rejected events.").columns("key, bucket, event, time, reason");
        kit::all([table.into(), pager(view, "letters", "target", &page)])
    });
    let card = Card::new("Rejected events")
        .action(Form::danger("Discard all", action("event/discard"), "The target never gets these events."))
        .action(Form::button("Send again", action("event/retry")));
    Page::new(view.get("target")).under(Link::to("queues"), "Queues").with(card.with(view.or_why(table).await))
}
