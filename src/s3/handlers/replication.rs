//! A bucket's replication rules.

use http::header::CONTENT_TYPE;
use serde_json::{Map, json};

use super::tagging;
use crate::ambient::Entropy;
use crate::engine::records::Versioning;
use crate::engine::settings::{Filter, FilterForm, Replication, ReplicationRule, StorageClass};
use crate::engine::{Bucket, BucketName, Tags, Time};
use crate::limits::{KEY_BYTES, OBJECT_TAGS, REPLICATION_RULES};
use crate::remotes::arn;
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, ResponseBody, Result, S3Error};

const ROOT: &str = "ReplicationConfiguration";
const ID_CHARS: usize = 255;
const ROLE_BYTES: usize = 2048;
const SWITCHES: [&str; 3] = ["DeleteMarkerReplication", "DeleteReplication", "ExistingObjectReplication"];
const CRITERIA: [&str; 2] = ["ReplicaModifications", "SseKmsEncryptedObjects"];

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let replication = read(&call.xml(ROOT).await?, &*call.service.entropy, call.engine().now())?;
    if bucket.versioning != Versioning::Enabled {
        let message = "Versioning must be 'Enabled' on the bucket to apply a replication configuration";
        return Err(Code::InvalidRequest.saying(message));
    }
    call.service.replicator.set_rules(&call.service.sites, bucket, Some(replication), call.received_at()).await?;
    Reply::ok().done()
}

pub async fn delete(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    call.service.replicator.set_rules(&call.service.sites, bucket, None, call.received_at()).await?;
    // MinIO's clients take AWS's 204 for a failure.
    let is_of_minio = call.request.circumstances.user_agent.iter().any(|agent| agent.as_bytes().starts_with(b"MinIO "));
    if is_of_minio { Reply::ok().done() } else { Reply::no_content().done() }
}

pub fn read(config: &Element, entropy: &dyn Entropy, saved: Time) -> Result<Replication> {
    let role = config.only(&["Role", "Rule"])?.word("Role")?.unwrap_or_default().to_owned();
    if !(1..=REPLICATION_RULES).contains(&config.all("Rule").count()) || role.len() > ROLE_BYTES {
        let why = format!("it must have 1 to {REPLICATION_RULES} rules, and a Role of up to {ROLE_BYTES} bytes");
        return Err(S3Error::malformed_xml(why));
    }
    let rules = config.all("Rule").map(|rule| read_rule(rule, entropy)).collect::<Result<_>>()?;
    Ok(Replication { role, rules, saved })
}

fn read_rule(rule: &Element, entropy: &dyn Entropy) -> Result<ReplicationRule> {
    let fields = ["ID", "Status", "Priority", "Prefix", "Filter", "SourceSelectionCriteria", "Destination"];
    rule.only(&[&fields[..], &SWITCHES].concat())?;
    let id = rule.optional("ID")?.map(|id| id.text.clone()).filter(|id| !id.is_empty());
    let id = id.unwrap_or_else(|| hex::encode(entropy.bytes::<16>()));
    if id.chars().count() > ID_CHARS {
        return Err(S3Error::invalid_argument("ID", format_args!("It can have {ID_CHARS} characters.")));
    }
    let destination = rule.required("Destination")?;
    let unbuilt = ["Account", "AccessControlTranslation", "ReplicationTime"];
    if let Some(element) = destination.children.iter().find(|child| unbuilt.contains(&child.name.as_str())) {
        return Err(S3Error::not_implemented(format_args!("A replication rule's {}", element.name)));
    }
    destination.only(&["Bucket", "StorageClass", "EncryptionConfiguration", "Metrics"])?;
    if destination.optional("Metrics")?.is_some_and(|metrics| metrics.all("EventThreshold").next().is_some()) {
        return Err(S3Error::not_implemented("A replication rule's EventThreshold"));
    }
    let arn = destination.required("Bucket")?.text.trim();
    let (target, bucket) = arn::parse(arn).ok_or_else(|| {
        let why = format!("A destination is {}TARGET:BUCKET, where TARGET is a remote target.", arn::START);
        S3Error::invalid_argument("Bucket", why)
    })?;
    let class = |name| {
        StorageClass::parse(name).ok_or_else(|| S3Error::malformed_xml(format_args!("{name} is no storage class")))
    };
    let key_id = destination
        .optional("EncryptionConfiguration")?
        .map(|it| it.only(&["ReplicaKmsKeyID"])?.word("ReplicaKmsKeyID"));
    let no_criteria = Element::default();
    let criteria = rule.optional("SourceSelectionCriteria")?.unwrap_or(&no_criteria).only(&CRITERIA)?;
    let ([markers, deletes, existing], [replica_changes, kms_objects]) =
        (SWITCHES.map(|name| switch(rule, name)), CRITERIA.map(|name| switch(criteria, name)));
    let read = ReplicationRule {
        id,
        is_enabled: status(rule)?,
        priority: rule.value("Priority")?,
        filter: read_filter(rule)?,
        target: target.into(),
        bucket: BucketName::new(bucket)?,
        class: destination.word("StorageClass")?.map(class).transpose()?,
        key_id: key_id.transpose()?.flatten().map(Into::into),
        markers: markers?,
        deletes: deletes?,
        existing: existing?,
        replica_changes: replica_changes?,
        kms_objects: kms_objects?,
        metrics: switch(destination, "Metrics")?,
    };
    if read.markers == Some(true) && !read.filter.tags.pairs().is_empty() {
        return Err(
            Code::InvalidRequest.saying("Delete marker replication is not supported if any Tag filter is specified.")
        );
    }
    Ok(read)
}

fn status(element: &Element) -> Result<bool> {
    match element.word("Status")? {
        Some(status @ ("Enabled" | "Disabled")) => Ok(status == "Enabled"),
        _ => Err(S3Error::malformed_xml(format_args!("the Status of {} must be Enabled or Disabled", element.name))),
    }
}

/// `mc` sends a switch that is not set with an empty status.
fn switch(parent: &Element, name: &str) -> Result<Option<bool>> {
    match parent.optional(name)? {
        Some(element) if element.only(&["Status"])?.word("Status")?.is_some() => status(element).map(Some),
        _ => Ok(None),
    }
}

/// `mc` sends all three criteria, with those that it does not use empty.
fn read_filter(rule: &Element) -> Result<Filter> {
    fn is_blank(element: &Element) -> bool {
        element.text.trim().is_empty() && element.children.iter().all(is_blank)
    }
    let (form, criteria) = match (rule.optional("Filter")?, rule.optional("Prefix")?) {
        (None, _) => (FilterForm::Bare, rule),
        (Some(filter), None) => match &filter
            .only(&["Prefix", "Tag", "And"])?
            .children
            .iter()
            .filter(|it| !is_blank(it))
            .collect::<Vec<_>>()[..]
        {
            [and] if and.name == "And" => (FilterForm::And, and.only(&["Prefix", "Tag"])?),
            [] | [_] => (FilterForm::Single, filter),
            _ => return Err(S3Error::malformed_xml("a Filter with several criteria needs an And around them")),
        },
        (Some(_), Some(_)) => return Err(S3Error::malformed_xml("a rule has a Filter or a Prefix, not both")),
    };
    let tags = criteria.all("Tag").filter(|tag| !is_blank(tag)).map(tagging::read_tag).collect::<Result<_>>()?;
    let prefix = criteria.text_of("Prefix")?.map(String::from);
    if prefix.as_ref().is_some_and(|prefix| prefix.len() > KEY_BYTES) {
        return Err(S3Error::invalid_argument("Prefix", format_args!("It can have {KEY_BYTES} bytes.")));
    }
    Ok(Filter { form, prefix, tags: Tags::new(tags, OBJECT_TAGS)?, larger_than: None, smaller_than: None })
}

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let Replication { role, rules, .. } = bucket.replication.as_ref().ok_or_else(absent)?;
    let mut xml = Document::new(ROOT);
    xml.text("Role", role);
    for rule in rules {
        xml.element("Rule", |xml| write_rule(xml, rule));
    }
    Reply::xml(xml).done()
}

fn absent() -> S3Error {
    Code::ReplicationConfigurationNotFoundError.saying("The replication configuration was not found")
}

/// MinIO's own operation, for `mc replicate status`.
pub async fn metrics(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    bucket.replication.as_ref().ok_or_else(absent)?;
    let links = call.service.replicator.status(Some(bucket)).await?;
    let sent = &call.service.replicator.sent;
    let failed = |count: u64| json!({"totals": {"count": count}});
    let each = links.iter().map(|status| {
        let (versions, bytes) = sent.of(status.link.id);
        let stats = json!({
            "replicationCount": versions,
            "completedReplicationSize": bytes,
            "pendingReplicationCount": status.backlog,
            "failed": failed(status.set_aside),
        });
        (arn::of(&status.link.target, status.link.bucket.as_str()), stats)
    });
    let stats = json!({
    "Stats": each.collect::<Map<_, _>>(),
        "replicationCount": links.iter().map(|status| sent.of(status.link.id).0).sum::<u64>(),
        "completedReplicationSize": links.iter().map(|status| sent.of(status.link.id).1).sum::<u64>(),
    "queued": {"curr": {"count": links.iter().map(|status| status.backlog).sum::<u64>()}},
    "failed": failed(links.iter().map(|status| status.set_aside).sum()),
    });
    let uptime = call.engine().now().seconds() - call.engine().started().seconds();
    let answer = json!({"uptime": uptime, "currStats": stats, "queueStats": {"nodes": []}});
    Reply::ok().header(CONTENT_TYPE, "application/json").body(ResponseBody::Whole(answer.to_string().into())).done()
}

fn write_rule(xml: &mut Document, rule: &ReplicationRule) {
    let status = |is_on| if is_on { "Enabled" } else { "Disabled" };
    let switches = |xml: &mut Document, names: &[&str], values: &[Option<bool>]| {
        for (name, is_on) in names.iter().zip(values).filter_map(|(name, value)| Some((name, (*value)?))) {
            xml.element(name, |xml| _ = xml.text("Status", status(is_on)));
        }
    };
    xml.text("ID", &rule.id).optional("Priority", rule.priority).text("Status", status(rule.is_enabled));
    let criteria = |xml: &mut Document| {
        tagging::write_tags(xml.optional("Prefix", rule.filter.prefix.as_ref()), &rule.filter.tags)
    };
    match rule.filter.form {
        FilterForm::Bare => criteria(xml),
        FilterForm::Single => _ = xml.element("Filter", criteria),
        FilterForm::And => _ = xml.element("Filter", |xml| _ = xml.element("And", criteria)),
    }
    switches(xml, &SWITCHES, &[rule.markers, rule.deletes, rule.existing]);
    if rule.replica_changes.or(rule.kms_objects).is_some() {
        xml.element("SourceSelectionCriteria", |xml| {
            switches(xml, &CRITERIA, &[rule.replica_changes, rule.kms_objects])
        });
    }
    xml.element("Destination", |xml| {
        xml.text("Bucket", arn::of(&rule.target, rule.bucket.as_str())).optional("StorageClass", rule.class);
        if let Some(key_id) = &rule.key_id {
            xml.element("EncryptionConfiguration", |xml| _ = xml.text("ReplicaKmsKeyID", key_id));
        }
        switches(xml, &["Metrics"], &[rule.metrics]);
    });
}
