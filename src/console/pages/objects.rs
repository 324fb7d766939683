//! One page of a folder. It costs one listing, however much the bucket holds.

use askama::Template;
use serde_json::{Value, json};

use super::buckets::{for_bucket, frame, of_bucket, pager};
use crate::console::kit::{self, Card, Field, Form, Html, Link, Page, Table, list, word};
use crate::console::view::View;
use crate::limits::CONSOLE_ROWS;

#[derive(Template)]
#[template(path = "uploader.html")]
struct Uploader<'u> {
    bucket: &'u str,
    prefix: &'u str,
}

/// Its value is the action that deletes the row.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<input type="checkbox" data-choice value="{{ action }}" aria-label="{{ label }}">"#
)]
struct Choice {
    action: Link,
    label: String,
}

/// Each folder above the key, with the name that it has in its own folder.
pub fn folders(key: &str) -> impl Iterator<Item = (&str, &str)> {
    key.split_inclusive('/').filter(|name| name.ends_with('/')).scan(0, |end, name| {
        *end += name.len();
        Some((&key[..*end], name))
    })
}

pub async fn page(view: &View<'_>) -> Page {
    let [bucket, prefix, find] = ["bucket", "prefix", "find"].map(|name| view.get(name));
    let has_versions = view.fields.given("versions").is_some();
    let new_folder = Form::dialog("New folder", for_bucket(view, "folder/add").with("prefix", prefix))
        .words("Create", "Folder created")
        .field(Field::text("name", "Name").required());
    let page = frame(view, "objects").await.action(new_folder).action(Uploader { bucket, prefix });

    let here = of_bucket(view, "objects").keeping(&view.fields, "versions");
    let above = folders(prefix).map(|(path, name)| kit::link(&here.clone().with("prefix", path), name));
    let path =
        kit::block("path", [kit::link_with_icon(&here, "bucket", &format!("{bucket}/"))].into_iter().chain(above));
    let search = Form::search("Find", of_bucket(view, "objects").with("prefix", prefix))
        .field(Field::of("search", "find", "Names that start with").value(find))
        .field(Field::check("versions", "Versions and deleted objects", has_versions));
    let card = Card::new("").with(path).with(search);

    let mut fields = view.fields.only("bucket versions after");
    (fields["prefix"], fields["limit"]) = (json!([prefix, find].concat()), json!(CONSOLE_ROWS));
    let answer = match view.call("object/list", fields).await {
        Ok(answer) => answer,
        Err(failure) => return page.with(card.with(view.failure(&failure).await)),
    };
    // The empty object that stands for this folder.
    let is_own = |row: &&Value| row["key"] == prefix && row["bytes"] == 0 && !has_versions;
    let mut rows: Vec<Value> = list(&answer["items"]).iter().filter(|row| !is_own(row)).cloned().collect();
    rows.sort_by_key(|row| row["kind"] != "folder");
    let empty =
        if find.is_empty() { "Nothing here yet. Drop files or folders on this page." } else { "No name matches." };
    let table = Table::of(&rows, empty).choices(|row| choice(view, row)).column("Name", |row| name(view, row));
    let table = table.columns("bytes:Size, modified, class");
    let table = if has_versions { table.column("Version", version) } else { table };
    let consequence = match has_versions {
        true => "The chosen versions are destroyed, and in a chosen folder all versions. This cannot be undone.",
        false => "A folder goes with all that is in it. Unless the bucket keeps versions, this cannot be undone.",
    };
    let delete = Form::danger("Delete selected", Link::action(""), consequence).words("Delete", "Deleted");
    let foot = [delete.adding("chosen").into(), pager(view, "objects", "bucket prefix find versions", &answer)];
    page.with(card.with(table).with(if rows.is_empty() { Html::default() } else { kit::block("foot", foot) }))
}

fn shown<'r>(view: &View<'_>, row: &'r Value) -> &'r str {
    let key = word(row, "key");
    key.strip_prefix(view.get("prefix")).filter(|name| !name.is_empty()).unwrap_or(key)
}

fn name(view: &View<'_>, row: &Value) -> Html {
    let (key, kind) = (word(row, "key"), word(row, "kind"));
    let to = match kind {
        "folder" => of_bucket(view, "objects").with("prefix", key).keeping(&view.fields, "versions"),
        "object" if row["latest"] == false => {
            of_bucket(view, "object").with("key", key).with("versionId", word(row, "versionId"))
        }
        _ => of_bucket(view, "object").with("key", key),
    };
    kit::link_with_icon(&to, kind, shown(view, row))
}

fn choice(view: &View<'_>, row: &Value) -> Html {
    let key = word(row, "key");
    let action = match word(row, "kind") {
        "folder" => {
            for_bucket(view, "bucket/empty").with("prefix", key).with("apply", "true").keeping(&view.fields, "versions")
        }
        _ => for_bucket(view, "object/remove").with("key", key).with("versionId", word(row, "versionId")),
    };
    Choice { action, label: format!("Select {}", kit::visible(shown(view, row))) }.into()
}

pub fn version(row: &Value) -> Html {
    match (word(row, "kind"), row["latest"] == true) {
        ("folder", _) => kit::value("", &Value::Null),
        ("marker", true) => kit::badge("warn", "deleted"),
        ("marker", false) => kit::badge("plain", "delete marker"),
        (_, true) => kit::badge("good", "current"),
        (_, false) => kit::badge("plain", "older"),
    }
}
