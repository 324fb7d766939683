//! A bucket's settings that are one choice each, and who may use it.

use serde_json::{Value, json};

use super::buckets::{for_bucket, frame};
use super::rules;
use crate::admin::deputy::Failure;
use crate::config::values::size;
use crate::console::Result;
use crate::console::kit::{self, Card, Facts, Field, Form, Html, Link, Page, word};
use crate::console::view::View;

const BLOCKS: [(&str, &str); 4] = [
    ("BlockPublicPolicy", "Refuse a policy that is public"),
    ("RestrictPublicBuckets", "Ignore a public policy that is already set"),
    ("BlockPublicAcls", "Refuse ACLs that are public"),
    ("IgnorePublicAcls", "Ignore public ACLs that are already set"),
];
const DEFAULT_KEY: &str = "ApplyServerSideEncryptionByDefault";

pub async fn read(view: &View<'_>, setting: &str) -> Result<Value> {
    let mut answer = view.call("setting/show", json!({"bucket": view.get("bucket"), "setting": setting})).await?;
    Ok(answer["document"].take())
}

/// `null` removes it.
pub async fn write(view: &View<'_>, setting: &str, document: &Value) -> Result<()> {
    let text = (!document.is_null()).then(|| document.to_string());
    let route = if text.is_some() { "setting/set" } else { "setting/remove" };
    view.call(route, json!({"bucket": view.get("bucket"), "setting": setting, "document": text})).await.map(drop)
}

/// A form that is filled in from the setting.
async fn choice(view: &View<'_>, setting: &str, card: Card, fields: fn(&Value) -> Vec<Field>) -> Html {
    let form = Form::inline("Save", for_bucket(view, "setting/choose").with("setting", setting)).about(card.title);
    let form = read(view, setting).await.map(|document| fields(&document).into_iter().fold(form, Form::field).into());
    card.with(view.or_why(form).await).into()
}

pub async fn general(view: &View<'_>) -> Page {
    let versioning = Card::new("Versioning").saying("With versions, an overwrite or a deletion can be undone.");
    let lock = Card::new("Object Lock").saying("Protects new versions. It needs versioning, and stays on for good.");
    let encryption = Card::new("Encryption").saying("For new objects whose request names none.");
    let mut cards = vec![
        choice(view, "versioning", versioning, versioning_fields).await,
        choice(view, "encryption", encryption, encryption_fields).await,
        choice(view, "objectLock", lock, lock_fields).await,
    ];
    if view.may("GetBucketQuota").await {
        let form = view.or_why(view.ask("quota/show", "bucket").await.map(|held| quota(view, &held))).await;
        cards.push(Card::new("Quota").saying("Counts every version. An empty field is no limit.").with(form).into());
    }
    let bucket = view.get("bucket");
    let all = for_bucket(view, "bucket/empty").with("versions", "true").with("apply", "true");
    let empty = Form::danger("Empty", all, "Every object and every version is destroyed. This cannot be undone.");
    let delete = Form::danger("Delete", for_bucket(view, "bucket/remove"), "The bucket's settings go with it.");
    let buttons = [empty.about(bucket).into(), delete.about(bucket).then(Link::to("buckets")).into()];
    let end = Card::new("Delete the bucket").saying("It must be empty first.").with(kit::block("buttons", buttons));
    frame(view, "settings").await.with(kit::block("pairs", cards)).with(rules::card(view, "tags").await).with(end)
}

fn versioning_fields(document: &Value) -> Vec<Field> {
    let off = document.is_null().then_some(("", "Off"));
    let options = off.into_iter().chain([("Enabled", "Keep versions"), ("Suspended", "Suspended")]);
    vec![Field::select("Status", "Versioning", options).value(word(document, "Status")).required()]
}

fn encryption_fields(document: &Value) -> Vec<Field> {
    let default = &document["Rules"][0][DEFAULT_KEY];
    let methods = [("", "None"), ("AES256", "SSE-S3, with the default key"), ("aws:kms", "SSE-KMS, with a named key")];
    vec![
        Field::select("method", "Method", methods).value(word(default, "SSEAlgorithm")),
        Field::text("key", "KMS key").value(word(default, "KMSMasterKeyID")),
    ]
}

fn lock_fields(document: &Value) -> Vec<Field> {
    let retention = &document["Rule"]["DefaultRetention"];
    let unit = if retention["Years"].is_null() { "Days" } else { "Years" };
    let modes = [("", "None"), ("GOVERNANCE", "Governance"), ("COMPLIANCE", "Compliance")];
    vec![
        Field::check("enabled", "Object Lock is on", !document.is_null()).required(),
        Field::select("mode", "Default retention", modes)
            .value(word(retention, "Mode"))
            .hint("In compliance mode nobody, not even root, can delete a version early."),
        Field::number("period", "For").value(&retention[unit].as_u64().map(|it| it.to_string()).unwrap_or_default()),
        Field::select("unit", "Unit", [("Days", "Days"), ("Years", "Years")]).value(unit),
    ]
}

fn quota(view: &View<'_>, held: &Value) -> Html {
    let [bytes, objects] = ["quotaBytes", "quotaObjects"].map(|name| held[name].as_u64());
    let form = Form::inline("Save", for_bucket(view, "quota/set"))
        .about("quota")
        .field(Field::text("bytes", "Most bytes").example("500GiB").value(&bytes.map(exact).unwrap_or_default()))
        .field(Field::number("objects", "Most objects").value(&objects.map(|it| it.to_string()).unwrap_or_default()));
    let meter = bytes.map(|most| kit::meter("Quota in use", held["bytes"].as_u64().unwrap_or(0), most));
    kit::all([Facts::of(held, "bytes:Holds, objects").into()].into_iter().chain(meter).chain([form.into()]))
}

/// In the largest unit that loses nothing.
fn exact(bytes: u64) -> String {
    let units = [(1 << 40, "TiB"), (1 << 30, "GiB"), (1_000_000_000, "GB"), (1 << 20, "MiB"), (1_000_000, "MB")];
    let unit = units.into_iter().find(|&(factor, _)| bytes > 0 && bytes.is_multiple_of(factor));
    unit.map_or(bytes.to_string(), |(factor, name)| format!("{}{name}", bytes / factor))
}

pub async fn set_quota(view: &View<'_>) -> Result<Value> {
    let bytes = view.fields.given("bytes").map(|text| size(text.trim())).transpose();
    let mut fields = view.fields.only("bucket objects");
    fields["bytes"] = bytes.map_err(|expected| Failure::invalid(format_args!("Most bytes: {expected}.")))?.into();
    view.call("quota/set", fields).await
}

pub async fn access(view: &View<'_>) -> Page {
    let action = |route| for_bucket(view, route).with("setting", "policy");
    let mut card = Card::new("Bucket policy").saying("Who else may use the bucket. With none, it is private.");
    let editor = read(view, "policy").await;
    if editor.as_ref().is_ok_and(|document| !document.is_null()) {
        card = card
            .action(Form::danger("Remove", action("setting/remove"), "What it allows or denies ends.").about("policy"));
    } else if editor.is_ok() {
        let public = Form::dialog("Allow public downloads", action("setting/choose")).words("Allow", "Policy saved");
        let prefix = Field::text("prefix", "Only keys that start with").example("public/");
        card = card.action(public.saying("Anyone can then download these objects, with no login.").field(prefix));
    }
    let editor = editor.map(|document| {
        let example = "{\n  \"Version\": \"2012-10-17\",\n  \"Statement\": []\n}";
        let field = rules::document_field(&document).example(example);
        Form::inline("Save", action("setting/set")).about("policy").field(field).into()
    });
    let block = Card::new("Public access").saying("Keeps the bucket private, whatever its policy and ACLs say.");
    let fields =
        |document: &Value| BLOCKS.map(|(name, label)| Field::check(name, label, document[name] == true)).into();
    let page = frame(view, "access").await.with(card.with(view.or_why(editor).await));
    page.with(choice(view, "publicAccessBlock", block, fields).await).with(rules::card(view, "cors").await)
}

/// Turns one of this file's forms into the setting's document.
pub async fn choose(view: &View<'_>) -> Result<()> {
    let (setting, given) = (view.get("setting"), |name| view.fields.given(name));
    let document = match setting {
        "versioning" => view.fields.only("Status"),
        "publicAccessBlock" => BLOCKS.into_iter().map(|(name, _)| (name, given(name).is_some())).collect(),
        "objectLock" => {
            let retention = json!({"Mode": given("mode"), view.get("unit"): given("period")});
            json!({"ObjectLockEnabled": "Enabled", "Rule": given("mode").map(|_| json!({"DefaultRetention": retention}))})
        }
        "encryption" => {
            // The rule can hold more than this form shows.
            let mut rule = read(view, setting).await?["Rules"][0].as_object().cloned().unwrap_or_default();
            let key = given("key").filter(|_| given("method") == Some("aws:kms"));
            rule.shift_remove(DEFAULT_KEY);
            rule.extend(
                given("method").map(|it| (DEFAULT_KEY.into(), json!({"SSEAlgorithm": it, "KMSMasterKeyID": key}))),
            );
            if rule.is_empty() { Value::Null } else { json!({"Rules": [rule]}) }
        }
        "policy" if !read(view, setting).await?.is_null() => {
            return Err(Failure::invalid("The bucket has got a policy since this page was shown."));
        }
        "policy" => {
            let literal = |it: char| if "*?$".contains(it) { format!("${{{it}}}") } else { it.into() };
            let prefix: String = view.get("prefix").chars().map(literal).collect();
            let statement = json!({
                "Sid": "PublicDownloads", "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject",
                "Resource": format!("arn:aws:s3:::{}/{prefix}*", view.get("bucket")),
            });
            json!({"Version": "2012-10-17", "Statement": [statement]})
        }
        _ => return Err(Failure::invalid("That setting has no such form.")),
    };
    write(view, setting, &document).await
}
