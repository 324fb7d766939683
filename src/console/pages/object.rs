//! One object: its preview, its facts, its tags and its versions.

use askama::Template;
use http::Method;
use serde_json::{Value, json};

use super::buckets::{for_bucket, of_bucket};
use super::objects::{folders, version};
use crate::admin::deputy::{Failure, of_object, with_header};
use crate::console::kit::{self, Card, Facts, Field, Form, Html, Link, Page, Table, list, word};
use crate::console::view::View;
use crate::console::{Result, transfers};
use crate::limits::{CONSOLE_ROWS, PREVIEW_BYTES};

const NAMED: &str = "bucket key versionId";
const FACTS: &str = "bytes:Size, modified, contentType, contentEncoding, etag:ETag, versionId:Version, class, \
    encryption, kmsKey:KMS key, lockMode, retainUntil, legalHold, replication, expiration, restore";
const IMAGES: [&str; 7] = ["png", "jpeg", "gif", "webp", "avif", "bmp", "svg+xml"];
const LIFETIMES: [(&str, &str); 4] =
    [("3600", "1 hour"), ("43200", "12 hours"), ("86400", "1 day"), ("604800", "7 days")];

/// In an `img`, an SVG runs no script and loads nothing.
#[derive(Template)]
#[template(ext = "html")]
enum Media {
    #[template(source = r#"<img class="preview" src="{{ self.0 }}" alt="The object">"#)]
    Image(Link),
    #[template(source = r#"<video class="preview" src="{{ self.0 }}" controls preload="metadata"></video>"#)]
    Video(Link),
    #[template(source = r#"<audio src="{{ self.0 }}" controls preload="metadata"></audio>"#)]
    Audio(Link),
}

pub async fn page(view: &View<'_>) -> Page {
    let (bucket, key) = (view.get("bucket"), view.get("key"));
    let (folder, name) = key.trim_end_matches('/').rfind('/').map_or(("", key), |at| key.split_at(at + 1));
    let page = Page::new(name).under(Link::to("buckets"), "Buckets").under(of_bucket(view, "objects"), bucket);
    let page = folders(folder).fold(page, |page, (path, name)| {
        page.under(of_bucket(view, "objects").with("prefix", path), name.strip_suffix('/').unwrap_or(name))
    });
    let object = match view.ask("object/show", NAMED).await {
        Ok(object) => object,
        Err(failure) if failure.status == 404 => {
            let gone = kit::alert("warn", "This object does not exist, or has been deleted.");
            return page.with(gone).with(versions(view).await);
        }
        Err(failure) => return page.with(view.failure(&failure).await).with(versions(view).await),
    };

    let action = |route| Link::action(route).keeping(&view.fields, NAMED);
    let share = Form::dialog("Share", action("object/share"))
        .saying("Anyone who has the link can download the object, for as long as you may.")
        .words("Create link", "Link created")
        .field(Field::select("seconds", "The link works for", LIFETIMES));
    let consequence = match view.fields.given("versionId") {
        Some(_) => "This version is destroyed. This cannot be undone.",
        None => "Unless the bucket keeps versions, this cannot be undone.",
    };
    let delete = Form::danger("Delete", action("object/remove"), consequence).about(name);
    let download = kit::button(&Link::to("download").keeping(&view.fields, NAMED), "Download");
    let page =
        page.action(delete.then(of_bucket(view, "objects").with("prefix", folder))).action(share).action(download);

    let mut facts = Facts::of(&object, FACTS).and("S3 URI", kit::code(&format!("s3://{bucket}/{key}")));
    if object["metadata"] != json!({}) {
        facts = facts.and("Metadata", kit::value("", &object["metadata"]));
    }
    let shown = match matches!(word(&object, "class"), "GLACIER" | "DEEP_ARCHIVE") && object["restore"].is_null() {
        true => Form::inline("Restore from the archive", action("object/restore"))
            .field(Field::number("days", "Days to keep it readable").value("1").required())
            .into(),
        false => view.or_why(preview(view, &object).await).await,
    };
    let cards = [Card::new("Preview").with(shown), Card::new("Details").with(facts)];
    page.with(kit::block("pairs", cards.map(Html::from))).with(tags(view).await).with(versions(view).await)
}

/// HTML is shown as its source.
async fn preview(view: &View<'_>, object: &Value) -> Result<Html> {
    let source = Link::to("preview").keeping(&view.fields, NAMED);
    let essence = word(object, "contentType").split(';').next().unwrap_or_default();
    let none = || kit::empty("There is no preview for this kind of object.");
    Ok(match essence.split_once('/').unwrap_or_default() {
        _ if object["bytes"] == 0 => kit::empty("The object is empty."),
        ("image", format) if IMAGES.contains(&format) => Media::Image(source).into(),
        ("video", _) => Media::Video(source).into(),
        ("audio", _) => Media::Audio(source).into(),
        ("application", "pdf") => kit::block("empty", [kit::button(&source, "Open the PDF")]),
        _ => {
            let range = format!("bytes=0-{}", PREVIEW_BYTES - 1);
            let (_, bytes) =
                view.deputy.fetch(with_header(transfers::named(view, Method::GET)?, "range", &range)?).await?;
            let is_cut = object["bytes"] != bytes.len();
            let cut = is_cut.then(|| kit::note("Only the beginning is shown."));
            let shown = || kit::all([kit::listing("Preview", &String::from_utf8_lossy(&bytes))].into_iter().chain(cut));
            if bytes.contains(&0) { none() } else { shown() }
        }
    })
}

async fn tags(view: &View<'_>) -> Card {
    let action = |route| Link::action(route).keeping(&view.fields, NAMED);
    let table = view.ask("object/tags", NAMED).await.map(|tags| {
        let remove = |tag: &Value| Form::button("Remove", action("object/untag").with("name", word(tag, "name")));
        let table = Table::of(list(&tags), "No tags.").columns("name, value");
        table.actions(|tag| vec![remove(tag).about(word(tag, "name")).into()]).into()
    });
    let add = Form::dialog("Add tag", action("object/tag"))
        .words("Add", "Tag added")
        .field(Field::text("name", "Name").required())
        .field(Field::text("value", "Value"));
    Card::new("Tags").action(add).with(view.or_why(table).await)
}

async fn versions(view: &View<'_>) -> Card {
    let (key, mut fields) = (view.get("key"), view.fields.only("bucket after"));
    (fields["prefix"], fields["versions"], fields["limit"]) = (json!(key), json!(true), json!(CONSOLE_ROWS));
    let table = view.call("object/list", fields).await.map(|mut answer| {
        let rows: Vec<Value> = list(&answer["items"]).iter().filter(|row| row["key"] == key).cloned().collect();
        if rows.len() < CONSOLE_ROWS {
            answer["next"].take();
        }
        let table = Table::of(&rows, "No versions.").column("Version", |row| match word(row, "versionId") {
            id if row["kind"] == "marker" => kit::code(id),
            id => {
                kit::block("code", [kit::link(&of_bucket(view, "object").with("key", key).with("versionId", id), id)])
            }
        });
        let table = table.column("State", version).columns("bytes:Size, modified");
        kit::all([
            table.actions(|row| version_actions(view, row)).into(),
            super::buckets::pager(view, "object", NAMED, &answer),
        ])
    });
    Card::new("Versions").with(view.or_why(table).await)
}

fn version_actions(view: &View<'_>, row: &Value) -> Vec<Html> {
    let (id, current) = (word(row, "versionId"), Link::to("object").keeping(&view.fields, "bucket key"));
    let action = |route| for_bucket(view, route).with("key", view.get("key")).with("versionId", id);
    let destroy = Form::danger("Destroy", action("object/remove"), "This version is destroyed. This cannot be undone.");
    let forms = match (word(row, "kind"), row["latest"] == true) {
        ("marker", true) => vec![Form::button("Undelete", action("marker/remove"))],
        ("object", false) => vec![Form::button("Restore", action("object/revert")), destroy],
        _ => vec![destroy],
    };
    forms.into_iter().map(|form| form.about(id).then(current.clone()).into()).collect()
}

pub fn shared(link: &Value) -> Html {
    let early = "It stops working sooner if your login ends sooner. A link made with an access key does not.";
    let note = (link["endsWithSession"] == true).then(|| kit::alert("warn", early));
    kit::all([kit::copyable("Link", word(link, "url")), Facts::of(link, "expires").into()].into_iter().chain(note))
}

/// As in AWS's console, a folder is an empty object whose key ends in a slash.
pub async fn add_folder(view: &View<'_>) -> Result<()> {
    let key = format!("{}{}/", view.get("prefix"), view.get("name").trim_matches('/'));
    let request = with_header(of_object(Method::PUT, view.get("bucket"), &key, None)?, "if-none-match", "*")?;
    match view.deputy.fetch(request).await {
        Err(failure) if failure.status == 412 => Err(Failure { message: "That folder exists.".into(), ..failure }),
        made => made.map(drop),
    }
}

/// An object may have taken the id `null` since the page was shown.
pub async fn remove_marker(view: &View<'_>) -> Result<Value> {
    let fields = json!({"bucket": view.get("bucket"), "prefix": view.get("key"), "versions": true, "limit": 1});
    let latest = &view.call("object/list", fields).await?["items"][0];
    if ["kind", "key", "versionId"].map(|name| word(latest, name)) != ["marker", view.get("key"), view.get("versionId")]
    {
        return Err(Failure::invalid("The object has changed since this page was shown."));
    }
    view.ask("object/remove", NAMED).await
}
