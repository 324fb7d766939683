//! The policy editor, and the simulator.

use serde_json::{Value, json};

use super::identity::{action, chooser, frame, to};
use super::rules::document_field;
use crate::console::Result;
use crate::console::kit::{self, Card, Facts, Field, Form, Html, Page, Table, list, word};
use crate::console::view::View;
use crate::iam::Code;

pub async fn all(view: &View<'_>) -> Page {
    let table = view.ask("policy/list", "account").await.map(|all| {
        Table::of(list(&all), "")
            .column("Name", |row| kit::link(&to(view, "policy").with("name", word(row, "name")), word(row, "name")))
            .column("Kind", |row| kit::text(if is_built_in(row) { "Built in" } else { "Your own" }))
            .columns("version, attachments:Attached to")
            .into()
    });
    let page = frame(view, "policies").await.action(kit::primary_button(&to(view, "policy"), "Create policy"));
    page.with(Card::new("").with(view.or_why(table).await))
}

fn is_built_in(policy: &Value) -> bool {
    word(policy, "arn").starts_with("arn:aws:iam::aws:")
}

pub async fn editor(view: &View<'_>) -> Page {
    let name = view.fields.given("name");
    let mut page = Page::new(name.unwrap_or("New policy")).under(to(view, "policies"), "Policies");
    let mut form = Form::inline("Save policy", action(view, "policy/add")).primary().then(to(view, "policies"));
    let mut card = Card::new("Policy");
    let resources = ["arn:aws:s3:::example", "arn:aws:s3:::example/*"];
    let statement = json!({"Effect": "Allow", "Action": ["s3:ListBucket", "s3:GetObject"], "Resource": resources});
    let (mut document, mut needs_name) = (json!({"Version": "2012-10-17", "Statement": [statement]}), true);
    if let Some(name) = name {
        document = match view.ask("policy/show", "account name").await {
            Ok(document) => document,
            Err(failure) => return page.with(view.failure(&failure).await),
        };
        let all = view.ask("policy/list", "account").await.unwrap_or_default();
        needs_name = list(&all).iter().find(|policy| policy["name"] == name).is_some_and(is_built_in);
        if needs_name {
            card = card.saying("It is built in, so it can only be saved under a name of your own.");
        } else {
            let delete =
                Form::danger("Delete", action(view, "policy/remove").with("name", name), "It must not be attached.");
            page = page.action(delete.about(name).then(to(view, "policies")));
            form = Form::inline("Save policy", action(view, "policy/put").with("name", name)).primary();
        }
    }
    if needs_name {
        form = form.field(Field::text("name", "Name").required());
    }
    let mut cards = vec![card.with(form.field(document_field(&document))).into()];
    if view.may("SimulatePolicy").await {
        let trial = Card::new("Try it").saying("Tests the document as it stands in the editor, before it is saved.");
        cards.push(trial.with(question(view, [user(view, "Only this policy").await]).adding("draft")).into());
    }
    page.with(kit::block("pairs", cards))
}

/// `policy/put` would replace one of the same name.
pub async fn add(view: &View<'_>) -> Result<Value> {
    let name = view.get("name");
    if list(&view.ask("policy/list", "account").await?).iter().any(|it| word(it, "name").eq_ignore_ascii_case(name)) {
        return Err(Code::EntityAlreadyExists.saying(format_args!("The policy {name} exists.")).into());
    }
    view.ask("policy/put", "account name document").await
}

pub async fn simulator(view: &View<'_>) -> Page {
    let who = [user(view, "None").await, chooser(view, "role", "role", "Or role", Some("None")).await];
    let card = Card::new("Can this user do that?")
        .saying("Asks the evaluator that judges real requests, and changes nothing.");
    frame(view, "simulator").await.with(card.with(question(view, who)))
}

async fn user(view: &View<'_>, nobody: &str) -> Field {
    chooser(view, "user", "user", "User", Some(nobody)).await.value(view.get("user"))
}

fn question(view: &View<'_>, who: impl IntoIterator<Item = Field>) -> Form {
    let connections = [("", "As mine"), ("true", "HTTPS"), ("false", "Plain HTTP")];
    who.into_iter()
        .fold(Form::inline("Check", action(view, "policy/simulate")), Form::field)
        .field(Field::text("action", "Action").example("s3:PutObject").required())
        .field(
            Field::text("resource", "Resource").example("bucket/key").hint("A bucket, a bucket and a key, or an ARN."),
        )
        .field(Field::text("sourceIp", "From the address").hint("Yours, if it is empty."))
        .field(Field::select("secure", "Connection", connections))
}

pub fn verdict(answer: &Value) -> Html {
    let decision = word(answer, "decision");
    let sentence =
        format!("{}{}.", decision.get(..1).unwrap_or_default().to_uppercase(), decision.get(1..).unwrap_or_default());
    let alert = kit::alert(if answer["allowed"] == true { "good" } else { "bad" }, &sentence);
    kit::all([alert, Facts::of(answer, "action, resource").into()])
}
