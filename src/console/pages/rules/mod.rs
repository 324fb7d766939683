//! A bucket's settings that are lists: each has a table, a form for one more entry, and its whole document to edit.

mod kinds;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::kinds::Kind;
use super::buckets::{for_bucket, frame};
use super::settings::{read, write};
use super::sites;
use crate::admin::deputy::Failure;
use crate::console::Result;
use crate::console::kit::{self, Card, Field, Form, Html, Page, Table, list};
use crate::console::view::View;

pub async fn page(view: &View<'_>, tab: &str) -> Page {
    let page = frame(view, tab).await.with(card(view, if tab == "events" { "notifications" } else { tab }).await);
    match tab {
        "lifecycle" if view.may("PreviewLifecycle").await => {
            let form = Form::inline("Preview", for_bucket(view, "lifecycle/preview"));
            let card =
                Card::new("What would happen").saying("Lists what the rules would do by then, and changes nothing.");
            page.with(card.with(form.field(Field::of("datetime-local", "at", "By").hint("Now, if it is empty."))))
        }
        "replication" if view.may("ReplicationInfo").await => {
            let links = view.ask("replication/status", "bucket").await.map(|it| sites::links(list(&it["items"])));
            page.with(Card::new("Progress").with(view.or_why(links).await))
        }
        _ => page,
    }
}

pub fn document_field(document: &Value) -> Field {
    let text = if document.is_null() { String::new() } else { format!("{document:#}") };
    Field::of("textarea", "document", "Document").value(&text).required()
}

/// Names an entry by its content, so that a page which is out of date cannot remove another.
fn fingerprint(entry: &Value) -> String {
    hex::encode(&Sha256::digest(entry.to_string())[..16])
}

pub async fn card(view: &View<'_>, setting: &str) -> Html {
    let Ok(kind) = Kind::of(setting) else { return Html::default() };
    let card = Card::new(kind.title).saying(kind.purpose);
    let document = match read(view, setting).await {
        Ok(document) => document,
        Err(failure) => return card.with(view.failure(&failure).await).into(),
    };
    let action = |route| for_bucket(view, route).with("setting", setting);
    let row = |entry: &Value| {
        let mut row = (kind.describe)(entry);
        row["fingerprint"] = fingerprint(entry).into();
        row
    };
    let rows: Vec<Value> = list(&document[kind.list]).iter().map(row).collect();
    let remove = |row: &Value| {
        let action = action("rule/remove").with("entry", kit::word(row, "fingerprint"));
        vec![Form::danger("Remove", action, "It stops applying at once.").about(kit::word(row, "name")).into()]
    };
    let table = Table::of(&rows, kind.empty).columns(kind.columns).actions(remove);
    let add = Form::dialog(kind.addition, action("rule/add")).words("Add", "Added");
    let add = (kind.fields)(&offers(view, setting).await).into_iter().fold(add, Form::field);
    let edit = Form::dialog("Edit as JSON", action("setting/set"))
        .about(setting)
        .saying("The document is the one that aws s3api takes.")
        .words("Save", "Saved");
    card.action(edit.field(document_field(&document))).action(add).with(table).into()
}

/// The targets that a new entry can name, if the user may know them.
async fn offers(view: &View<'_>, setting: &str) -> Vec<String> {
    let (route, action, name) = match setting {
        "notifications" => ("event/list", "ListEventTargets", "arn"),
        "replication" => ("target/list", "GetBucketTarget", "name"),
        _ => return Vec::new(),
    };
    let targets = if view.may(action).await { view.ask(route, "").await.unwrap_or_default() } else { Value::Null };
    list(&targets).iter().map(|target| kit::word(target, name).into()).collect()
}

pub async fn add(view: &View<'_>) -> Result<()> {
    change(view, |kind, entries| {
        let entry = (kind.build)(&view.fields, entries);
        entries.push(entry);
        Ok(())
    })
    .await
}

pub async fn remove(view: &View<'_>) -> Result<()> {
    change(view, |_, entries| {
        let index = entries.iter().position(|entry| fingerprint(entry) == view.get("entry"));
        entries.remove(index.ok_or_else(|| Failure::invalid("It has changed since this page was shown. Reload it."))?);
        Ok(())
    })
    .await
}

async fn change(view: &View<'_>, edit: impl FnOnce(&Kind, &mut Vec<Value>) -> Result<()>) -> Result<()> {
    let setting = view.get("setting");
    let (kind, mut document) = (Kind::of(setting)?, read(view, setting).await?);
    let mut entries = list(&document[kind.list]).to_vec();
    edit(kind, &mut entries)?;
    let is_empty = entries.is_empty();
    document[kind.list] = json!(entries);
    write(view, setting, if is_empty { &Value::Null } else { &document }).await
}

pub fn preview(page: &Value) -> Html {
    let table =
        Table::of(list(&page["items"]), "Nothing would be due.").columns("key, action, size, rule, due, protected");
    let more =
        page["next"].as_str().map(|_| kit::note("These are the first keys. stowd admin lifecycle preview has all."));
    kit::all([table.into()].into_iter().chain(more))
}
