//! A bucket's versioning state.

use http::HeaderName;

use crate::engine::Bucket;
use crate::engine::records::Versioning;
use crate::replication::wire::PEER_HEADER;
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::Document;
use crate::s3::{Code, Response, Result, S3Error, minio};

const ROOT: &str = "VersioningConfiguration";

pub async fn get(call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let status = match bucket.versioning {
        Versioning::Never => None,
        Versioning::Enabled => Some("Enabled"),
        Versioning::Suspended => Some("Suspended"),
    };
    let mut xml = Document::new(ROOT);
    xml.optional("Status", status);
    let is_asked = call.request.headers.contains_key(PEER_HEADER);
    Reply::xml(xml).optional(HeaderName::from_static(PEER_HEADER), is_asked.then_some(1)).done()
}

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let config = call.xml(ROOT).await?;
    minio::refuse_elements(&config)?;
    config.only(&["Status", "MfaDelete", "MFADelete"])?;
    if config.word("MfaDelete")?.or(config.word("MFADelete")?).is_some_and(|state| state != "Disabled") {
        return Err(S3Error::not_implemented("MfaDelete"));
    }
    let versioning = match config.word("Status")? {
        Some("Enabled") => Versioning::Enabled,
        Some("Suspended") => Versioning::Suspended,
        Some(_) => return Err(S3Error::malformed_xml("Status must be Enabled or Suspended")),
        None => {
            return Err(
                Code::IllegalVersioningConfigurationException.saying("The Versioning element must be specified")
            );
        }
    };
    call.update_bucket(bucket, |bucket| bucket.versioning = versioning).await?;
    Reply::ok().done()
}
