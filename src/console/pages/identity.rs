//! Users, groups, roles, keys and accounts.

use serde_json::{Value, json};

use crate::console::Result;
use crate::console::kit::{self, Card, Facts, Field, Form, Html, Link, Page, Table, word};
use crate::console::view::View;
use crate::engine::AccountId;

/// Its page, its label, and the action that it needs.
const TABS: [(&str, &str, &str); 7] = [
    ("users", "Users", "ListUsers"),
    ("groups", "Groups", "ListGroups"),
    ("roles", "Roles", "ListRoles"),
    ("policies", "Policies", "ListUserPolicies"),
    ("keys", "Keys", "ListUsers"),
    ("simulator", "Simulator", "SimulatePolicy"),
    ("accounts", "Accounts", "ListAccounts"),
];

/// In the account that the page is about.
pub fn to(view: &View<'_>, page: &str) -> Link {
    Link::to(page).keeping(&view.fields, "account")
}

pub fn action(view: &View<'_>, route: &str) -> Link {
    Link::action(route).keeping(&view.fields, "account")
}

pub async fn frame(view: &View<'_>, current: &str) -> Page {
    let title = view.fields.given("account").map_or("Identity".into(), |account| format!("Identity in {account}"));
    let mut page = Page::new(&title);
    for (tab, label, action) in TABS {
        if view.may(action).await {
            page = page.tab(to(view, tab), label, tab == current);
        }
    }
    page
}

/// A choice among the account's users, groups or policies. It is typed in if the user may not list them.
pub async fn chooser(
    view: &View<'_>,
    family: &str,
    name: &'static str,
    label: &'static str,
    none: Option<&str>,
) -> Field {
    let Ok(all) = view.ask(&format!("{family}/list"), "account").await else { return Field::text(name, label) };
    let names = kit::list(&all).iter().map(|it| (word(it, "name"), word(it, "name")));
    Field::select(name, label, none.map(|none| ("", none)).into_iter().chain(names))
}

/// `tab` is `users`, `groups` or `roles`.
pub async fn list(view: &View<'_>, tab: &str) -> Page {
    let kind = tab.trim_end_matches('s');
    let add = Form::dialog(&format!("Create {kind}"), action(view, &format!("{kind}/add"))).words("Create", "Created");
    let add = add.primary().field(Field::text("name", "Name").required());
    let add = match kind {
        "user" => add.field(chooser(view, "policy", "policy", "Policy", Some("None yet")).await.hint(
            "AmazonS3ReadOnlyAccess can browse and download, and readwrite can do all in S3. readonly cannot list.",
        )),
        "role" => {
            let account = view.deputy.holder.identity.principal().account.unwrap_or_default();
            let principal = json!({"AWS": format!("arn:aws:iam::{account}:root")});
            let statement = json!({"Effect": "Allow", "Principal": principal, "Action": "sts:AssumeRole"});
            let trust = format!("{:#}", json!({"Version": "2012-10-17", "Statement": [statement]}));
            add.field(Field::of("textarea", "trust", "Who may assume it").value(&trust).required())
                .field(Field::number("maxSessionSeconds", "Longest session, in seconds").value("3600"))
        }
        _ => add,
    };
    let table = view.ask(&format!("{kind}/list"), "account").await.map(|all| {
        Table::of(kit::list(&all), &format!("No {tab} yet."))
            .column("Name", |row| kit::link(&to(view, kind).with("name", word(row, "name")), word(row, "name")))
            .columns(if kind == "user" { "policies, groups, created" } else { "policies, created" })
            .into()
    });
    frame(view, tab).await.action(add).with(Card::new("").with(view.or_why(table).await))
}

/// `kind` is `user`, `group` or `role`.
pub async fn one(view: &View<'_>, kind: &str) -> Page {
    let (name, all) = (view.get("name"), format!("{kind}s"));
    let label = TABS.iter().find(|tab| tab.0 == all).map_or("", |tab| tab.1);
    let page = Page::new(name).under(to(view, &all), label);
    let entity = match view.ask(&format!("{kind}/show"), "account name").await {
        Ok(entity) => entity,
        Err(failure) => return page.with(view.failure(&failure).await),
    };
    let removal = action(view, &format!("{kind}/remove")).with("name", name);
    let removal = Form::danger("Delete", removal, "All that belongs to it goes too. This cannot be undone.");
    let facts = Facts::of(&entity, "arn:ARN, created, inlinePolicies, maxSessionSeconds:Longest session");
    let page = page.action(removal.about(name).then(to(view, &all))).with(Card::new("").with(facts));

    let held = |route| action(view, route).with(kind, name);
    let attach = Form::dialog("Attach policy", held("policy/attach")).words("Attach", "Attached");
    let attach = attach.field(chooser(view, "policy", "name", "Policy", None).await.required());
    let detach = |policy: &str| Form::button("Detach", held("policy/detach").with("name", policy));
    let policies = names(view, &entity["policies"], "policy", "No policies are attached.", detach);
    let page = page.with(Card::new("Policies").action(attach).with(policies));
    match kind {
        "user" => {
            let join = Form::dialog("Add to group", held("group/add-member")).words("Add", "Added");
            let join = join.field(chooser(view, "group", "name", "Group", None).await.required());
            let leave = |group: &str| Form::button("Leave", held("group/remove-member").with("name", group));
            let groups =
                Card::new("Groups").action(join).with(names(view, &entity["groups"], "group", "In no group.", leave));
            let keys =
                Card::new("Access keys").action(key_creation(held("key/add"))).with(key_table(view, Some(name)).await);
            page.action(kit::button(&to(view, "simulator").with("user", name), "Simulate")).with(groups).with(keys)
        }
        "group" => {
            let member = |route| action(view, route).with("name", name);
            let add = Form::dialog("Add member", member("group/add-member")).words("Add", "Added");
            let add = add.field(chooser(view, "user", "user", "User", None).await.required());
            let remove = |user: &str| Form::button("Remove", member("group/remove-member").with("user", user));
            page.with(Card::new("Members").action(add).with(names(
                view,
                &entity["members"],
                "user",
                "No members.",
                remove,
            )))
        }
        _ => page
            .with(Card::new("Who may assume it").with(kit::listing("Trust policy", &format!("{:#}", entity["trust"])))),
    }
}

/// Each leads to its own page, and has a button that ends the tie.
fn names(view: &View<'_>, names: &Value, page: &str, empty: &str, untie: impl Fn(&str) -> Form) -> Html {
    let rows: Vec<Value> = kit::list(names).iter().map(|name| json!({"name": name})).collect();
    Table::of(&rows, empty)
        .column("Name", |row| kit::link(&to(view, page).with("name", word(row, "name")), word(row, "name")))
        .actions(|row| vec![untie(word(row, "name")).about(word(row, "name")).into()])
        .into()
}

fn key_creation(action: Link) -> Form {
    let expires = Field::of("datetime-local", "expires", "Expires").hint("Never, if it is empty.");
    Form::dialog("Create key", action).words("Create", "Key created").field(expires)
}

async fn key_table(view: &View<'_>, user: Option<&str>) -> Html {
    let keys = view.call("key/list", json!({"account": view.fields.given("account"), "user": user})).await;
    let buttons = |key: &Value| {
        let id = word(key, "accessKey");
        let named = |route| action(view, route).with("accessKey", id);
        let switch = match word(key, "status") {
            "disabled" => Form::button("Enable", named("key/enable")),
            _ => Form::button("Disable", named("key/disable")),
        };
        let delete = Form::danger("Delete", named("key/remove"), "Whatever uses this key stops working at once.");
        vec![switch.about(id).into(), delete.about(id).into()]
    };
    let table = keys.map(|keys| {
        let table = Table::of(kit::list(&keys), "No access keys.").columns("accessKey");
        let holder = |key: &Value| match key["user"].as_str() {
            Some(name) => kit::link(&to(view, "user").with("name", name), name),
            None => kit::text("The account's root"),
        };
        let table = if user.is_none() { table.column("User", holder) } else { table };
        table.columns("status, created, expires").actions(buttons).into()
    });
    view.or_why(table).await
}

pub async fn keys(view: &View<'_>) -> Page {
    let user = chooser(view, "user", "user", "User", None).await.required();
    let add = key_creation(action(view, "key/add")).primary().field(user);
    frame(view, "keys").await.action(add).with(Card::new("").with(key_table(view, None).await))
}

pub async fn accounts(view: &View<'_>) -> Page {
    let add = Form::dialog("Create account", Link::action("account/add"))
        .primary()
        .saying("An account has buckets, users and policies of its own.")
        .words("Create", "Account created")
        .field(Field::text("name", "Name").required())
        .field(Field::of("email", "email", "Email"));
    let table = view.ask("account/list", "").await.map(|all| {
        let remove = |row: &Value| {
            if row["id"] == AccountId::FIRST.to_string() {
                return Vec::new();
            }
            let action = Link::action("account/remove").with("name", word(row, "name"));
            vec![
                Form::danger("Delete", action, "It must have no buckets or identities.")
                    .about(word(row, "name"))
                    .into(),
            ]
        };
        Table::of(kit::list(&all), "")
            .column("Name", |row| kit::link(&Link::to("users").with("account", word(row, "name")), word(row, "name")))
            .columns("id:ID, email")
            .actions(remove)
            .into()
    });
    frame(view, "accounts").await.action(add).with(Card::new("").with(view.or_why(table).await))
}

/// The key is shown even if the policy cannot be attached, since it is shown only once.
pub async fn add_user(view: &View<'_>) -> Result<Html> {
    let key = new_key(&view.ask("user/add", "account name").await?);
    let Some(policy) = view.fields.given("policy") else { return Ok(key) };
    let fields = json!({"account": view.fields.given("account"), "name": policy, "user": view.get("name")});
    let attached = view.call("policy/attach", fields).await.map(|_| Html::default());
    Ok(kit::all([key, view.or_why(attached).await]))
}

pub fn new_key(key: &Value) -> Html {
    kit::all([
        kit::alert("warn", "Copy the secret key now. It is not shown again."),
        kit::copyable("Access key", word(key, "accessKey")),
        kit::copyable("Secret key", word(key, "secretKey")),
    ])
}
