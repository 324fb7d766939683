//! Converts a bucket's configurations between S3's XML and the JSON that `aws s3api` takes and prints.
//!
//! The tables hold only where the two differ. Any other name passes through, for the configuration's reader to judge.

use serde_json::{Map, Value};

use super::xml::{Document, Element};

pub struct Setting {
    /// As in the config and the admin API.
    pub name: &'static str,
    pub subresource: &'static str,
    /// Of its XML. A policy is JSON already.
    pub root: Option<&'static str>,
}

pub const SETTINGS: [Setting; 12] = [
    Setting { name: "versioning", subresource: "versioning", root: Some("VersioningConfiguration") },
    Setting { name: "objectLock", subresource: "object-lock", root: Some("ObjectLockConfiguration") },
    Setting { name: "lifecycle", subresource: "lifecycle", root: Some("LifecycleConfiguration") },
    Setting { name: "encryption", subresource: "encryption", root: Some("ServerSideEncryptionConfiguration") },
    Setting { name: "policy", subresource: "policy", root: None },
    Setting { name: "cors", subresource: "cors", root: Some("CORSConfiguration") },
    Setting { name: "notifications", subresource: "notification", root: Some("NotificationConfiguration") },
    Setting { name: "replication", subresource: "replication", root: Some("ReplicationConfiguration") },
    Setting { name: "tags", subresource: "tagging", root: Some("Tagging") },
    Setting { name: "website", subresource: "website", root: Some("WebsiteConfiguration") },
    Setting {
        name: "publicAccessBlock",
        subresource: "publicAccessBlock",
        root: Some("PublicAccessBlockConfiguration"),
    },
    Setting { name: "ownership", subresource: "ownershipControls", root: Some("OwnershipControls") },
];

#[derive(Clone, Copy)]
enum Shape {
    Single,
    /// A list, with one element for each entry.
    Repeated,
    /// A list in one element, whose entries have this name.
    Wrapped(&'static str),
}

/// The parent element, or `""` for any; the name in XML; the name in JSON. The first row that fits counts.
const MEMBERS: [(&str, &str, &str, Shape); 23] = [
    ("ObjectLockConfiguration", "Rule", "Rule", Shape::Single),
    ("", "Rule", "Rules", Shape::Repeated),
    ("And", "Tag", "Tags", Shape::Repeated),
    ("", "Transition", "Transitions", Shape::Repeated),
    ("", "NoncurrentVersionTransition", "NoncurrentVersionTransitions", Shape::Repeated),
    ("", "CORSRule", "CORSRules", Shape::Repeated),
    ("", "AllowedHeader", "AllowedHeaders", Shape::Repeated),
    ("", "AllowedMethod", "AllowedMethods", Shape::Repeated),
    ("", "AllowedOrigin", "AllowedOrigins", Shape::Repeated),
    ("", "ExposeHeader", "ExposeHeaders", Shape::Repeated),
    ("", "EncryptionType", "EncryptionType", Shape::Repeated),
    ("", "QueueConfiguration", "QueueConfigurations", Shape::Repeated),
    ("", "TopicConfiguration", "TopicConfigurations", Shape::Repeated),
    ("", "CloudFunctionConfiguration", "LambdaFunctionConfigurations", Shape::Repeated),
    ("", "Queue", "QueueArn", Shape::Single),
    ("", "Topic", "TopicArn", Shape::Single),
    ("", "CloudFunction", "LambdaFunctionArn", Shape::Single),
    ("", "Event", "Events", Shape::Repeated),
    ("Filter", "S3Key", "Key", Shape::Single),
    ("", "FilterRule", "FilterRules", Shape::Repeated),
    ("", "MfaDelete", "MFADelete", Shape::Single),
    ("", "TagSet", "TagSet", Shape::Wrapped("Tag")),
    ("", "RoutingRules", "RoutingRules", Shape::Wrapped("RoutingRule")),
];

const NUMBERS: &str = "Days Years Minutes NoncurrentDays NewerNoncurrentVersions DaysAfterInitiation \
    ObjectSizeGreaterThan ObjectSizeLessThan MaxAgeSeconds Priority";
const BOOLEANS: &str = "ExpiredObjectDeleteMarker BucketKeyEnabled BlockPublicAcls IgnorePublicAcls BlockPublicPolicy \
    RestrictPublicBuckets";
/// Those that can be empty, and would then pass for text.
const STRUCTURES: &str = "Rule Filter And Tag S3Key Expiration BlockedEncryptionTypes EventBridgeConfiguration \
    SourceSelectionCriteria ReplicaModifications SseKmsEncryptedObjects DeleteMarkerReplication DeleteReplication \
    ExistingObjectReplication EncryptionConfiguration Metrics ErrorDocument Condition Redirect";

/// `document` is what aws-cli's `put` command takes. It may be wrapped in the name of its root, as `get` prints it.
pub fn to_xml(root: &str, document: &Value) -> Result<String, String> {
    let mut xml = Document::new(known(root)?);
    write(&mut xml, &to_element(root, document)?);
    Ok(xml.finish())
}

/// Returns what aws-cli's `put` command takes.
pub fn to_json(root: &str, xml: &[u8]) -> Result<Value, String> {
    fields(&Element::parse(xml, known(root)?).map_err(|error| error.message().to_owned())?)
}

pub(super) fn to_element(root: &str, document: &Value) -> Result<Element, String> {
    let wrapped = document.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.get(root));
    match wrapped.unwrap_or(document) {
        document @ Value::Object(_) => element(root, document),
        _ => Err(format!("a {root} must be a JSON object")),
    }
}

fn known(root: &str) -> Result<&'static str, String> {
    SETTINGS
        .into_iter()
        .filter_map(|setting| setting.root)
        .find(|known| *known == root)
        .ok_or_else(|| format!("{root} is no configuration of a bucket"))
}

/// The names in XML and in JSON, and the shape, of the members that `parent` may have.
fn members(parent: &str) -> impl Iterator<Item = (&'static str, &'static str, Shape)> {
    MEMBERS.into_iter().filter(move |row| row.0.is_empty() || row.0 == parent).map(|row| (row.1, row.2, row.3))
}

fn element(name: &str, json: &Value) -> Result<Element, String> {
    let mut made = Element { name: name.into(), ..Element::default() };
    match json {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                made.children.extend(children(name, key, value)?);
            }
        }
        Value::String(text) => made.text.clone_from(text),
        Value::Number(_) | Value::Bool(_) => made.text = json.to_string(),
        Value::Array(_) | Value::Null => return Err(format!("an entry for {name} cannot be a list or null")),
    }
    Ok(made)
}

fn children(parent: &str, key: &str, value: &Value) -> Result<Vec<Element>, String> {
    // A key becomes an element's name, which cannot be escaped.
    if !key.starts_with(|first: char| first.is_ascii_alphabetic()) || !key.bytes().all(|it| it.is_ascii_alphanumeric())
    {
        return Err(format!("{parent} cannot have a {key:?}"));
    }
    let (name, _, shape) = members(parent).find(|(_, json, _)| *json == key).unwrap_or((key, key, Shape::Single));
    let each = |name, entries: &[Value]| entries.iter().map(|entry| element(name, entry)).collect();
    match (shape, value) {
        (Shape::Wrapped(entry), Value::Array(entries)) => {
            Ok(vec![Element { name: name.into(), text: String::new(), children: each(entry, entries)? }])
        }
        (Shape::Single, Value::Array(_)) => Err(format!("{parent} has no list named {key}")),
        (_, Value::Array(entries)) => each(name, entries),
        (Shape::Single, single) => Ok(vec![element(name, single)?]),
        _ => Err(format!("{key} must be a list")),
    }
}

fn write(xml: &mut Document, element: &Element) {
    xml.content(&element.text);
    for child in &element.children {
        xml.element(&child.name, |xml| write(xml, child));
    }
}

fn fields(parent: &Element) -> Result<Value, String> {
    let mut fields = Map::new();
    for child in &parent.children {
        let name = child.name.as_str();
        let (_, key, shape) =
            members(&parent.name).find(|(xml, ..)| *xml == name).unwrap_or((name, name, Shape::Single));
        let value = match shape {
            Shape::Wrapped(entry) => {
                let entries = &child.only(&[entry]).map_err(|error| error.message().to_owned())?.children;
                entries.iter().map(value).collect::<Result<_, _>>()?
            }
            _ => value(child)?,
        };
        match (shape, fields.get_mut(key)) {
            _ if value.is_null() => {}
            (Shape::Repeated, Some(Value::Array(entries))) => entries.push(value),
            (_, Some(_)) => return Err(format!("{} has more than one {name}", parent.name)),
            (Shape::Repeated, None) => _ = fields.insert(key.into(), vec![value].into()),
            (_, None) => _ = fields.insert(key.into(), value),
        }
    }
    Ok(fields.into())
}

/// An empty number or boolean is null, since the readers take it as absent.
fn value(element: &Element) -> Result<Value, String> {
    let (name, word) = (&element.name, element.text.trim());
    let is_among = |names: &str| names.split(' ').any(|listed| listed == name);
    let parsed = if !element.children.is_empty() || is_among(STRUCTURES) {
        return fields(element);
    } else if is_among(NUMBERS) {
        word.parse::<i64>().map(Value::from).or_else(|_| word.parse::<u64>().map(Value::from)).ok()
    } else if is_among(BOOLEANS) {
        word.to_ascii_lowercase().parse::<bool>().map(Value::from).ok()
    } else {
        return Ok(element.text.as_str().into());
    };
    parsed.or(word.is_empty().then_some(Value::Null)).ok_or_else(|| format!("{name} cannot be {word}"))
}
