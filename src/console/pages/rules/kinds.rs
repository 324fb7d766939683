//! How each kind of list is shown, and what its form makes.

use serde_json::{Value, json};

use crate::admin::deputy::Failure;
use crate::console::Result;
use crate::console::kit::{Field, list, word};
use crate::console::view::Fields;
use crate::engine::settings::StorageClass;
use crate::remotes::arn;

pub struct Kind {
    setting: &'static str,
    /// The member of the document that holds the entries.
    pub list: &'static str,
    pub title: &'static str,
    pub purpose: &'static str,
    pub empty: &'static str,
    pub addition: &'static str,
    pub columns: &'static str,
    /// An entry as a row, with a `name`.
    pub describe: fn(&Value) -> Value,
    /// From the targets that are on offer.
    pub fields: fn(&[String]) -> Vec<Field>,
    /// From the form, and the entries that there are.
    pub build: fn(&Fields, &[Value]) -> Value,
}

const METHODS: [&str; 5] = ["GET", "HEAD", "PUT", "POST", "DELETE"];
const EVENTS: [(&str, &str); 4] = [
    ("s3:ObjectCreated:*", "An object is written"),
    ("s3:ObjectRemoved:*", "An object is deleted"),
    ("s3:LifecycleExpiration:*", "An object expires"),
    ("s3:ObjectAccessed:*", "An object is read"),
];

static KINDS: [Kind; 5] = [
    Kind {
        setting: "lifecycle",
        list: "Rules",
        title: "Lifecycle rules",
        purpose: "Delete or move objects as they age.",
        empty: "No rules. Objects stay until they are deleted.",
        addition: "Add rule",
        columns: "name, scope:Applies to, does, status",
        describe: |rule| json!({"name": rule["ID"], "scope": scope(rule), "does": deeds(rule), "status": rule["Status"]}),
        fields: |_| {
            let classes = StorageClass::ALL.iter().filter(|&&class| class != StorageClass::Standard);
            vec![
                Field::text("name", "Name"),
                prefix_field(),
                Field::number("expire", "Delete objects after this many days"),
                Field::number("older", "Destroy older versions after this many days"),
                Field::number("uploads", "Abort unfinished uploads after this many days"),
                Field::number("move", "Move objects after this many days"),
                Field::select("class", "To the class", classes.map(|class| (class.name(), class.name()))),
            ]
        },
        build: |form, _| {
            let days = |field: &str, name: &str| form.given(field).map(|days| json!({name: days}));
            json!({
                "ID": form.given("name"), "Status": "Enabled", "Filter": {"Prefix": form.get("prefix")},
                "Expiration": days("expire", "Days"), "NoncurrentVersionExpiration": days("older", "NoncurrentDays"),
                "AbortIncompleteMultipartUpload": days("uploads", "DaysAfterInitiation"),
                "Transitions": form.given("move").map(|days| json!([{"Days": days, "StorageClass": form.get("class")}])),
            })
        },
    },
    Kind {
        setting: "cors",
        list: "CORSRules",
        title: "CORS",
        purpose: "Lets scripts of other sites use the bucket from a browser.",
        empty: "No rules.",
        addition: "Add rule",
        columns: "origins, methods, headers",
        describe: |rule| {
            json!({
                "name": rule["AllowedOrigins"][0], "origins": rule["AllowedOrigins"], "methods": rule["AllowedMethods"],
                "headers": rule["AllowedHeaders"],
            })
        },
        fields: |_| {
            let origins = Field::text("origins", "Origins").example("https://app.example.com").required();
            let headers = Field::text("headers", "Request headers").value("*");
            let methods = METHODS.map(|method| Field::check(method, method, matches!(method, "GET" | "HEAD")));
            [origins.hint("With spaces between them."), headers].into_iter().chain(methods).collect()
        },
        build: |form, _| {
            let words = |name| form.get(name).split([' ', ',']).filter(|word| !word.is_empty()).collect::<Value>();
            json!({
                "AllowedOrigins": words("origins"), "AllowedHeaders": words("headers"), "ExposeHeaders": ["ETag"],
                "AllowedMethods": METHODS.into_iter().filter(|method| form.given(method).is_some()).collect::<Value>(),
            })
        },
    },
    Kind {
        setting: "notifications",
        list: "QueueConfigurations",
        title: "Notifications",
        purpose: "Send events to a target of the server's config.",
        empty: "No events are sent.",
        addition: "Add notification",
        columns: "arn:Target, events, filter, name",
        describe: |rule| {
            let filters = list(&rule["Filter"]["Key"]["FilterRules"]).iter();
            let filter: Value = filters.map(|filter| (word(filter, "Name"), word(filter, "Value"))).collect();
            json!({"name": rule["Id"], "arn": rule["QueueArn"], "events": rule["Events"], "filter": filter})
        },
        fields: |targets| {
            let target = target_field(targets).example("arn:stowd:sqs::1:webhook");
            let events = EVENTS.map(|(name, label)| Field::check(name, label, name == EVENTS[0].0));
            let suffix = Field::text("suffix", "Only keys that end with").example(".jpg");
            [Field::text("name", "Name"), target].into_iter().chain(events).chain([prefix_field(), suffix]).collect()
        },
        build: |form, _| {
            let events = EVENTS.into_iter().map(|event| event.0).filter(|name| form.given(name).is_some());
            let filters =
                ["prefix", "suffix"].into_iter().filter_map(|it| Some(json!({"Name": it, "Value": form.given(it)?})));
            json!({
                "Id": form.given("name"), "QueueArn": form.get("target"), "Events": events.collect::<Value>(),
                "Filter": {"Key": {"FilterRules": filters.collect::<Value>()}},
            })
        },
    },
    Kind {
        setting: "replication",
        list: "Rules",
        title: "Replication rules",
        purpose: "Copy every version to a remote target. Both buckets must keep versions.",
        empty: "Nothing is replicated.",
        addition: "Add rule",
        columns: "name:Destination, scope:Applies to, deletes:Destroys versions there, status",
        describe: |rule| {
            json!({
                "name": word(&rule["Destination"], "Bucket").trim_start_matches(arn::START),
                "scope": scope(rule), "deletes": rule["DeleteReplication"]["Status"] == "Enabled", "status": rule["Status"],
            })
        },
        fields: |targets| {
            vec![
                target_field(targets).hint("Add one under Sites."),
                Field::text("there", "Bucket at the target").hint("The same name, if it is empty."),
                prefix_field(),
                Field::check("deletes", "Destroy a version there when it is destroyed here", false),
            ]
        },
        build: |form, rules| {
            let there = form.given("there").unwrap_or(form.get("bucket"));
            let switch = |is_on| json!({"Status": if is_on { "Enabled" } else { "Disabled" }});
            json!({
                "Status": "Enabled", "Filter": {"Prefix": form.get("prefix")},
                "Priority": rules.iter().filter_map(|rule| rule["Priority"].as_i64()).max().unwrap_or(0).saturating_add(1),
                "Destination": {"Bucket": format!("{}{}:{there}", arn::START, form.get("target"))},
                "DeleteMarkerReplication": switch(true), "ExistingObjectReplication": switch(true),
                "DeleteReplication": switch(form.given("deletes").is_some()),
            })
        },
    },
    Kind {
        setting: "tags",
        list: "TagSet",
        title: "Tags",
        purpose: "Labels that policies can test.",
        empty: "No tags.",
        addition: "Add tag",
        columns: "name, value",
        describe: |tag| json!({"name": tag["Key"], "value": tag["Value"]}),
        fields: |_| vec![Field::text("name", "Name").required(), Field::text("value", "Value")],
        build: |form, _| json!({"Key": form.get("name"), "Value": form.get("value")}),
    },
];

impl Kind {
    pub fn of(setting: &str) -> Result<&'static Self> {
        KINDS.iter().find(|kind| kind.setting == setting).ok_or_else(|| Failure::invalid("That setting is no list."))
    }
}

fn prefix_field() -> Field {
    Field::text("prefix", "Only keys that start with").example("logs/")
}

fn target_field(targets: &[String]) -> Field {
    match targets {
        [] => Field::text("target", "Target").required(),
        _ => Field::select("target", "Target", targets.iter().map(|target| (&**target, &**target))),
    }
}

fn scope(rule: &Value) -> Value {
    let filter = [&rule["Filter"]["And"], &rule["Filter"], rule].into_iter().find(|it| it.is_object()).unwrap_or(rule);
    let prefix = Some(word(filter, "Prefix")).filter(|prefix| !prefix.is_empty()).map(|prefix| format!("{prefix}…"));
    let tags = list(&filter["Tags"]).iter().chain(filter.get("Tag"));
    let tags = tags.map(|tag| format!("tag {}={}", word(tag, "Key"), word(tag, "Value")));
    let sizes = [("ObjectSizeGreaterThan", "over"), ("ObjectSizeLessThan", "under")];
    let sizes = sizes.into_iter().filter_map(|(name, side)| Some(format!("{side} {} bytes", filter.get(name)?)));
    let parts: Vec<String> = prefix.into_iter().chain(tags).chain(sizes).collect();
    if parts.is_empty() { "All objects".into() } else { parts.into() }
}

/// What a lifecycle rule does, in words.
fn deeds(rule: &Value) -> Vec<String> {
    let when = |step: &Value| {
        let days = ["Days", "NoncurrentDays", "DaysAfterInitiation"].into_iter().find_map(|name| step.get(name));
        let kept = step.get("NewerNoncurrentVersions").map(|count| format!(", but for the newest {count}"));
        let time = days.map(|days| format!("after {days} {}", if *days == 1 { "day" } else { "days" }));
        Some(time.or_else(|| Some(format!("on {}", word(step, "Date").get(..10)?)))? + &kept.unwrap_or_default())
    };
    let steps = [
        ("Transitions", "Move"),
        ("Expiration", "Delete"),
        ("NoncurrentVersionTransitions", "Move older versions"),
        ("NoncurrentVersionExpiration", "Destroy older versions"),
        ("AbortIncompleteMultipartUpload", "Abort uploads"),
    ];
    let steps = steps.into_iter().flat_map(|(name, deed)| {
        rule[name].as_array().map_or(std::slice::from_ref(&rule[name]), Vec::as_slice).iter().filter_map(move |step| {
            let class = step["StorageClass"].as_str().map(|class| format!(" to {class}")).unwrap_or_default();
            Some(format!("{deed}{class} {}", when(step)?))
        })
    });
    let markers =
        (rule["Expiration"]["ExpiredObjectDeleteMarker"] == true).then(|| "Remove lone delete markers".into());
    steps.chain(markers).collect()
}
