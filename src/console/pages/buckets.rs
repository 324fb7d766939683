//! The list of buckets, and what all pages of one bucket share.

use serde_json::Value;

use crate::console::kit::{self, Card, Field, Form, Html, Link, Page, Table, list, word};
use crate::console::view::View;

const TABS: [(&str, &str); 6] = [
    ("objects", "Objects"),
    ("settings", "Settings"),
    ("access", "Access"),
    ("lifecycle", "Lifecycle"),
    ("events", "Events"),
    ("replication", "Replication"),
];

pub async fn page(view: &View<'_>) -> Page {
    let page = Page::new("Buckets").action(creation(view));
    let mut answer = match view.ask("bucket/list", "prefix after").await {
        Ok(answer) => answer,
        Err(failure) => {
            let open = Form::search("Open", Link::to("objects")).field(Field::text("bucket", "Bucket").required());
            let card =
                Card::new("Open a bucket by name").saying("You may be able to use a bucket that you cannot list.");
            return page.with(view.failure(&failure).await).with(card.with(open));
        }
    };
    let has_usage = view.may("GetBucketQuota").await && add_usage(view, &mut answer["items"]).await;
    let empty =
        if view.get("prefix").is_empty() { "No buckets yet. Create one to start." } else { "No bucket matches." };
    let table = Table::of(list(&answer["items"]), empty).column("Name", |row| {
        kit::link_with_icon(&Link::to("objects").with("bucket", word(row, "bucket")), "bucket", word(row, "bucket"))
    });
    let table = table.columns(if has_usage { "region, objects, bytes:Size, created" } else { "region, created" });
    let search = Form::search("Find", Link::to("buckets"))
        .field(Field::of("search", "prefix", "Names that start with").value(view.get("prefix")));
    page.with(Card::new("").with(search).with(table).with(pager(view, "buckets", "prefix", &answer)))
}

/// Both lists are in the order of their names, but that of usage has the buckets of all accounts.
async fn add_usage(view: &View<'_>, rows: &mut Value) -> bool {
    let Some(rows) = rows.as_array_mut().filter(|rows| !rows.is_empty()) else { return false };
    let first = word(&rows[0], "bucket");
    let before = first.get(..first.len().saturating_sub(1)).unwrap_or_default();
    let Ok(usage) = view.call("quota/list", serde_json::json!({"after": before})).await else { return false };
    // A site counts only what it holds itself.
    let is_near = |row: &Value| view.parts.sites.group().is_none() || row["region"] == **view.deputy.entrance.region;
    for held in list(&usage["items"]) {
        if let Some(row) = rows.iter_mut().find(|row| row["bucket"] == held["bucket"] && is_near(row)) {
            (row["objects"], row["bytes"]) = (held["objects"].clone(), held["bytes"].clone());
        }
    }
    true
}

fn creation(view: &View<'_>) -> Form {
    let own = view.deputy.entrance.region.as_str();
    let regions = view.parts.sites.group().map(|group| group.regions()).unwrap_or_default();
    let region = match regions.is_empty() {
        true => Field::text("region", "Region"),
        false => Field::select("region", "Region", regions.iter().map(|region| (&**region, &**region))),
    };
    Form::dialog("Create bucket", Link::action("bucket/add"))
        .primary()
        .words("Create", "Bucket created")
        .field(Field::text("bucket", "Name").required().hint("3 to 63 lower-case letters, digits, dots and hyphens."))
        .field(region.value(own).hint("A bucket stays in its region for life."))
        .field(Field::check("versioning", "Keep versions", false).hint("Overwrites and deletions can then be undone."))
        .field(
            Field::check("lock", "Object Lock", false).hint("Lets versions be protected. It keeps versions for good."),
        )
}

/// Leads to the next page of a list, and back to its first.
pub fn pager(view: &View<'_>, page: &str, kept: &str, answer: &Value) -> Html {
    let here = Link::to(page).keeping(&view.fields, kept);
    let first = view.fields.given("after").map(|_| kit::button(&here, "First page"));
    let next = answer["next"].as_str().map(|next| kit::button(&here.clone().with("after", next), "Next page"));
    kit::block("buttons pager", first.into_iter().chain(next))
}

pub fn of_bucket(view: &View<'_>, page: &str) -> Link {
    Link::to(page).keeping(&view.fields, "bucket")
}

pub fn for_bucket(view: &View<'_>, route: &str) -> Link {
    Link::action(route).keeping(&view.fields, "bucket")
}

/// A page of the bucket, with the tabs that lead to the others.
pub async fn frame(view: &View<'_>, current: &str) -> Page {
    let rewind = view.may("RewindBucket").await.then_some(("rewind", "Rewind"));
    let page = Page::new(view.get("bucket")).under(Link::to("buckets"), "Buckets");
    TABS.into_iter()
        .chain(rewind)
        .fold(page, |page, (tab, label)| page.tab(of_bucket(view, tab), label, tab == current))
}
