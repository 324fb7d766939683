//! The sites and remote targets, with the lag on the link to each.

use askama::Template;
use serde_json::Value;

use crate::console::kit::{self, Card, Field, Form, Html, Link, Page, Table, list, word};
use crate::console::view::View;

#[derive(Template)]
#[template(path = "map.html")]
struct Map<'m> {
    name: &'m str,
    locality: &'m str,
    marks: Html,
    peers: Vec<Peer<'m>>,
}

struct Peer<'p> {
    name: &'p str,
    locality: &'p str,
    marks: Html,
    /// What the link says, and its colour.
    traffic: String,
    tone: &'static str,
}

pub async fn page(view: &View<'_>) -> Page {
    let mut page = Page::new("Sites");
    let mut answers = Vec::new();
    let is_in_group = view.parts.sites.group().is_some();
    for (route, action) in [
        ("site/status", "SiteReplicationInfo"),
        ("target/list", "GetBucketTarget"),
        ("replication/status", "ReplicationInfo"),
    ] {
        let is_asked = (is_in_group || route != "site/status") && view.may(action).await;
        answers.push(match if is_asked { view.ask(route, "").await } else { Ok(Value::Null) } {
            Ok(answer) => answer,
            Err(failure) => {
                page = page.with(view.failure(&failure).await);
                Value::Null
            }
        });
    }
    let [group, targets, replication] = &answers[..] else { return page };
    let problems = list(&group["problems"]).iter().filter_map(Value::as_str).map(|problem| kit::alert("bad", problem));
    let picture = map(view, list(&group["sites"]), list(targets), list(&replication["items"]));
    let purpose = "Each link shows how far the other side is behind this one.";
    page = page.with(kit::all(problems)).with(Card::new("Links").saying(purpose).with(picture));
    if !replication.is_null() {
        page = page.with(Card::new("Replicated buckets").with(links(list(&replication["items"]))));
    }
    if targets.is_null() { page } else { page.with(target_card(list(targets))) }
}

fn map(view: &View<'_>, sites: &[Value], targets: &[Value], links: &[Value]) -> Html {
    let marks = |it: &Value| {
        let primary = (it["primary"] == true).then(|| kit::badge("plain", "primary"));
        kit::block("chips", [kit::value("state", &it["state"])].into_iter().chain(primary))
    };
    let (own, others): (Vec<&Value>, Vec<&Value>) = sites.iter().partition(|site| site["state"] == "this site");
    let outsiders = targets.iter().filter(|target| sites.iter().all(|site| site["site"] != target["name"]));
    let peers =
        others.into_iter().map(|site| (site, "site", "locality")).chain(outsiders.map(|it| (it, "name", "endpoint")));
    let peers = peers.map(|(peer, name, place)| {
        let name = word(peer, name);
        let own: Vec<&Value> =
            links.iter().filter(|link| word(link, "target").split(':').next() == Some(name)).collect();
        let lag = own.iter().filter_map(|link| link["lagSeconds"].as_f64()).fold(0.0, f64::max);
        let backlog: u64 = own.iter().filter_map(|link| link["backlog"].as_u64()).sum();
        let (tone, traffic) = match backlog {
            _ if own.is_empty() => ("plain", "No bucket is replicated".into()),
            0 => ("good", "No lag".into()),
            _ => ("warn", format!("{} behind, {backlog} waiting", kit::span(lag))),
        };
        let tone = if peer["state"] == "down" { "bad" } else { tone };
        Peer { name, locality: word(peer, place), marks: marks(peer), traffic, tone }
    });
    let peers: Vec<Peer<'_>> = peers.collect();
    match own.first() {
        _ if peers.is_empty() => {
            kit::empty("This server stands alone. Add a remote target to replicate buckets to it.")
        }
        Some(site) => {
            Map { name: word(site, "site"), locality: word(site, "locality"), marks: marks(site), peers }.into()
        }
        None => {
            Map { name: "This server", locality: &view.deputy.entrance.region, marks: Html::default(), peers }.into()
        }
    }
}

pub fn links(links: &[Value]) -> Html {
    let bucket =
        |link: &Value| kit::link(&Link::to("replication").with("bucket", word(link, "bucket")), word(link, "bucket"));
    let table = Table::of(links, "No bucket is replicated.").column("Bucket", bucket);
    table.columns("target, state, lagSeconds, backlog, setAside, lastError").into()
}

fn target_card(targets: &[Value]) -> Card {
    let add = Form::dialog("Add target", Link::action("target/add"))
        .saying("Any S3 server. It is tested before it is added.")
        .words("Add", "Target added")
        .field(Field::text("name", "Name").required())
        .field(Field::of("url", "endpoint", "Endpoint").example("https://s3.example.com").required())
        .field(Field::text("region", "Region"))
        .field(Field::text("accessKey", "Access key").required())
        .field(Field::of("password", "secretKey", "Secret key").required());
    let buttons = |target: &Value| {
        let name = word(target, "name");
        let test = Form::button("Test", Link::action("target/test").with("name", name)).words("", "The target works");
        let remove =
            Form::danger("Remove", Link::action("target/remove").with("name", name), "No rule may still use it.");
        let remove = (target["from"] != "config").then_some(remove);
        [test].into_iter().chain(remove).map(|form| form.about(name).into()).collect()
    };
    let table = Table::of(targets, "No remote targets.")
        .columns("name, endpoint, state, lastError, lastErrorAt:When")
        .actions(buttons);
    Card::new("Remote targets").action(add).with(table)
}
