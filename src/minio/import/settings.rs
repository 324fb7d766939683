//! Makes a bucket at the target, and gives it the source's settings.

use anyhow::{Context, Result, anyhow, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Import;
use super::description::set;
use super::lane::{Lane, Side, is_outage, of_bucket, refusal};
use crate::admin::PREFIX;
use crate::client::{Error, Request};
use crate::outbound::s3::{bucket_configuration, is_region};
use crate::s3::documents::{SETTINGS, Setting, to_json, to_xml};

/// The versions need these. The others come after them, since a policy or a quota could keep them out, and a
/// lifecycle rule would judge half a history.
const FIRST: [&str; 2] = ["versioning", "objectLock"];

impl Import {
    /// Returns whether the bucket can take its versions.
    pub(super) async fn prepare_bucket(&self, lane: &mut Lane, bucket: &str) -> Result<bool> {
        let prepared = async {
            self.make_bucket(lane, bucket).await?;
            for name in FIRST {
                self.carry_setting(lane, bucket, name).await.with_context(|| format!("its {name}"))?;
            }
            Ok(())
        };
        match prepared.await {
            Err(error) if !is_outage(&error) => self.report.fail(format_args!("the bucket {bucket}"), error),
            prepared => return prepared.map(|()| true),
        }
        Ok(false)
    }

    async fn make_bucket(&self, lane: &mut Lane, bucket: &str) -> Result<()> {
        let bare = |method| Request::new(method, &format!("/{bucket}"));
        if lane.target.find(bare(Method::HEAD)).await?.is_some() {
            return Ok(());
        }
        let location = lane.source.fetch(of_bucket(Method::GET, bucket, "location")).await.ok();
        let region = location.and_then(|(_, xml)| quick_xml::de::from_reader::<_, String>(&*xml).ok());
        if let Some(region) = region.filter(|region| is_region(region)) {
            let document = bucket_configuration(&region);
            match lane.target.fetch(bare(Method::PUT).signed_payload(document.into())).await {
                Err(Error::Refused(refusal)) if refusal.code == "InvalidLocationConstraint" => {
                    self.report.note(format_args!("the region of {bucket}"), refusal.message);
                }
                made => return Ok(made.map(drop)?),
            }
        }
        Ok(lane.target.fetch(bare(Method::PUT)).await.map(drop)?)
    }

    pub(super) async fn carry_settings(&self, lane: &mut Lane, bucket: &str) -> Result<()> {
        let mut names: Vec<&str> = SETTINGS.iter().map(|it| it.name).filter(|name| !FIRST.contains(name)).collect();
        // It could deny the others.
        names.sort_by_key(|&name| name == "policy");
        for name in ["quota"].into_iter().chain(names) {
            let carried = match name {
                "quota" => carry_quota(lane, bucket).await,
                _ => self.carry_setting(lane, bucket, name).await,
            };
            match carried {
                Err(error) if !is_outage(&error) => self.report.note(format_args!("the {name} of {bucket}"), error),
                carried => carried?,
            }
        }
        Ok(())
    }

    async fn carry_setting(&self, lane: &mut Lane, bucket: &str, name: &str) -> Result<()> {
        let setting = SETTINGS.iter().find(|it| it.name == name).context("no such setting")?;
        let Some(document) = self.read(&mut lane.source, bucket, setting).await.context("at the source")? else {
            if name != "replication" && self.read(&mut lane.target, bucket, setting).await?.is_some() {
                self.report.note(format_args!("the {name} of {bucket}"), "the source has none, and the target's stays");
            }
            return Ok(());
        };
        ensure!(name != "replication", "its targets' keys stay at the source; use `stowd admin replication add`");
        let request = of_bucket(Method::PUT, bucket, setting.subresource).checked_payload(document);
        lane.target.fetch(set(request, "content-type", "application/xml")?).await?;
        Ok(())
    }

    async fn read(&self, side: &mut Side, bucket: &str, setting: &Setting) -> Result<Option<String>> {
        let body = match side.find(of_bucket(Method::GET, bucket, setting.subresource)).await {
            Err(Error::Refused(refusal)) if is_unknown(refusal.status) => None,
            found => found?,
        };
        // A server that does not know a subresource may list the bucket instead.
        let is_listing = |body: &[u8]| body.windows(16).take(200).any(|word| word == b"ListBucketResult");
        let Some((_, body)) = body.filter(|(_, body)| !is_listing(body)) else { return Ok(None) };
        let Some(root) = setting.root else { return Ok(Some(String::from_utf8(body)?)) };
        let mut document = to_json(root, &body).map_err(|why| anyhow!(why))?;
        self.drop_minios_own(bucket, &mut document);
        let is_set = document != json!({}) && document != json!({"TagSet": []});
        is_set.then(|| to_xml(root, &document).map_err(|why| anyhow!(why))).transpose()
    }

    fn drop_minios_own(&self, bucket: &str, document: &mut Value) {
        let Some(fields) = document.as_object_mut() else { return };
        fields.shift_remove("ExpiryUpdatedAt");
        for name in ["ExcludedPrefixes", "ExcludeFolders"] {
            if fields.shift_remove(name).is_some_and(|value| value != "false") {
                self.report.note(format_args!("the {name} of {bucket}"), "every key gets versions at the target");
            }
        }
    }
}

/// Whether a server means that it has no such feature.
fn is_unknown(status: StatusCode) -> bool {
    matches!(status, StatusCode::NOT_IMPLEMENTED | StatusCode::METHOD_NOT_ALLOWED | StatusCode::BAD_REQUEST)
}

/// Only MinIO has one, and only its administrators may ask.
async fn carry_quota(lane: &mut Lane, bucket: &str) -> Result<()> {
    let request = Request::new(Method::GET, "/minio/admin/v3/get-bucket-quota").query("bucket", bucket);
    let quota: Value = match lane.source.fetch(request).await.map_err(anyhow::Error::from) {
        Ok((_, body)) => serde_json::from_slice(&body).unwrap_or_default(),
        Err(error) if refusal(&error).is_some() => return Ok(()),
        Err(error) => return Err(error),
    };
    let Some(bytes) = ["size", "quota"].into_iter().filter_map(|name| quota[name].as_u64()).find(|&it| it > 0) else {
        return Ok(());
    };
    let fields = json!({"bucket": bucket, "bytes": bytes}).to_string();
    lane.target
        .fetch(Request::new(Method::POST, &[PREFIX, "quota/set"].concat()).signed_payload(fields.into()))
        .await?;
    Ok(())
}
