//! Writes an event as MinIO's record or as AWS's.

use percent_encoding::{AsciiSet, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::Events;
use super::rows::Letter;
use super::targets::Message;
use crate::config::blocks::notify::Dialect;
use crate::engine::records::{Event, ObjectChange, Origin};
use crate::engine::{Header, Time, VersionId};
use crate::outbound::s3::{URI_COMPONENT, URI_PATH};

fn form_encoded(key: &str, escaped: &'static AsciiSet) -> String {
    utf8_percent_encode(key, escaped).to_string().replace("%20", "+")
}

pub(super) fn milliseconds(time: Time) -> String {
    format!("{:.3}", time.timestamp())
}

/// As Go writes a header's name, which MinIO does for user metadata alone.
fn shown_name(name: &str) -> String {
    let capitalised =
        |word: &str| word.split_at_checked(1).map_or_else(String::new, |(first, rest)| first.to_uppercase() + rest);
    if name.starts_with("x-amz-") {
        name.split('-').map(capitalised).collect::<Vec<_>>().join("-")
    } else {
        name.into()
    }
}

impl ObjectChange {
    pub(super) fn is_removal(&self) -> bool {
        matches!(self.event, Event::Deleted | Event::Expired | Event::MarkerCreated | Event::ExpiryMarkerCreated)
    }

    fn origin(&self) -> Origin {
        self.detail.as_ref().and_then(|detail| detail.origin.clone()).unwrap_or_default()
    }

    fn object(&self, key: String, sequencer: String) -> Value {
        let (mut object, version) = (json!({"key": key}), &self.version);
        if let Some(etag) = version.etag.filter(|_| !self.is_removal()) {
            (object["size"], object["eTag"]) = (version.size.into(), etag.to_string().trim_matches('"').into());
        }
        if version.id != VersionId::Null || self.detail.as_ref().is_some_and(|detail| detail.is_versioned) {
            object["versionId"] = version.id.to_string().into();
        }
        object["sequencer"] = sequencer.into();
        object
    }
}

impl Events {
    pub(super) fn sequencer(&self, sequence: u64) -> String {
        format!("{:016X}", self.first_sequencer.saturating_add(sequence))
    }

    pub(super) fn message(&self, letter: &Letter, dialect: Dialect) -> Message {
        let Letter { change, name, .. } = letter;
        let path = format!("{}/{}", change.bucket_name, change.key.as_str());
        let record = match dialect {
            Dialect::Minio => {
                self.minio_record(change, letter.sequence, name, form_encoded(change.key.as_str(), URI_COMPONENT))
            }
            Dialect::Aws => self.aws_record(letter),
        };
        let envelope = match dialect {
            Dialect::Minio => json!({"EventName": name, "Key": path, "Records": [record]}),
            Dialect::Aws => json!({"Records": [record]}),
        };
        Message {
            name: name.clone(),
            bucket: change.bucket_name.to_string(),
            path,
            time: change.time.timestamp(),
            removes: matches!(change.event, Event::Deleted | Event::Expired),
            record,
            payload: envelope.to_string().into(),
        }
    }

    pub(super) fn minio_record(&self, change: &ObjectChange, sequence: u64, name: &str, key: String) -> Value {
        let Origin { principal, address, user_agent, request_id, endpoint } = change.origin();
        let mut object = change.object(key, self.sequencer(sequence));
        if object["size"] == 0 {
            object.as_object_mut().map(|fields| fields.shift_remove("size"));
        }
        if let Some(detail) = change.detail.as_ref().filter(|_| !change.is_removal()) {
            let field = |Header { name, value }: &Header| (shown_name(name), String::from_utf8_lossy(value).into());
            let mut metadata: Map<String, Value> = detail.headers.iter().map(field).collect();
            object["contentType"] = metadata.entry("content-type").or_insert("binary/octet-stream".into()).clone();
            object["userMetadata"] = metadata.into();
        }
        json!({
            "eventVersion": "2.0",
            "eventSource": "minio:s3",
            "awsRegion": self.region,
            "eventTime": milliseconds(change.time),
            "eventName": name,
            "userIdentity": {"principalId": principal},
            "requestParameters": {"principalId": principal, "region": self.region, "sourceIPAddress": address},
            "responseElements": {
                "x-amz-id-2": request_id,
                "x-amz-request-id": request_id,
                "x-minio-deployment-id": self.store,
                "x-minio-origin-endpoint": endpoint,
            },
            "s3": {
                "s3SchemaVersion": "1.0",
                "configurationId": "Config",
                "bucket": bucket(change, &principal),
                "object": object,
            },
            "source": {"host": address, "port": "", "userAgent": user_agent},
        })
    }

    fn aws_record(&self, Letter { change, sequence, name, rule, .. }: &Letter) -> Value {
        let is_lifecycle = matches!(change.event, Event::Expired | Event::ExpiryMarkerCreated | Event::Transitioned);
        let Origin { principal, address, request_id, .. } = change.origin();
        let [principal, address] =
            [principal, address].map(|own| if is_lifecycle { "s3.amazonaws.com".into() } else { own });
        let is_later_kind = is_lifecycle || matches!(change.event, Event::Tagged | Event::Untagged | Event::AclSet);
        let owner = change.detail.as_ref().map(|detail| detail.bucket_owner.canonical_id()).unwrap_or_default();
        let mut record = json!({
            "eventVersion": if is_later_kind { "2.3" } else { "2.1" },
            "eventSource": "aws:s3",
            "awsRegion": if self.region.is_empty() { "us-east-1" } else { &self.region },
            "eventTime": milliseconds(change.time),
            "eventName": name.trim_start_matches("s3:"),
            "userIdentity": {"principalId": principal},
            "requestParameters": {"sourceIPAddress": address},
            "responseElements": {"x-amz-request-id": request_id, "x-amz-id-2": request_id},
            "s3": {
                "s3SchemaVersion": "1.0",
                "configurationId": rule,
                "bucket": bucket(change, &owner),
                "object": change.object(form_encoded(change.key.as_str(), URI_PATH), self.sequencer(*sequence)),
            },
        });
        let class = change.version.class.name();
        if change.event == Event::Transitioned {
            record["lifecycleEventData"] = json!({"transitionEventData": {"destinationStorageClass": class}});
        } else if let Some(until) = change.version.restored_until.filter(|_| name.ends_with("Restore:Completed")) {
            let data =
                json!({"lifecycleRestorationExpiryTime": milliseconds(until), "lifecycleRestoreStorageClass": class});
            record["glacierEventData"] = json!({"restoreEventData": data});
        }
        record
    }
}

fn bucket(change: &ObjectChange, owner: &str) -> Value {
    let name = change.bucket_name.as_str();
    json!({"name": name, "ownerIdentity": {"principalId": owner}, "arn": format!("arn:aws:s3:::{name}")})
}
