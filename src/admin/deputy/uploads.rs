//! Begins and ends a multipart upload. Its parts are streamed with [`Deputy::pass`].

use http::Method;
use quick_xml::escape::escape;
use serde::Deserialize;

use super::{Deputy, Result, of_object, with_header};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Begun {
    upload_id: String,
}

impl Deputy {
    /// Returns its id.
    pub async fn begin_upload(&self, bucket: &str, key: &str, content_type: Option<&str>) -> Result<String> {
        let request = of_object(Method::POST, bucket, key, None)?.query("uploads", "");
        let request = content_type.into_iter().try_fold(request, |it, value| with_header(it, "content-type", value))?;
        Ok(self.read::<Begun>(request).await?.upload_id)
    }

    /// `etags` are those of the parts from 1 on.
    pub async fn complete_upload(&self, bucket: &str, key: &str, id: &str, etags: &[&str]) -> Result<()> {
        let part = |(number, etag): (usize, &&str)| {
            format!("<Part><PartNumber>{number}</PartNumber><ETag>{}</ETag></Part>", escape(*etag))
        };
        let parts: String = (1..).zip(etags).map(part).collect();
        let document = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>");
        let request = of_object(Method::POST, bucket, key, None)?.query("uploadId", id);
        self.send(request.signed_payload(document.into())).await.map(drop)
    }

    pub async fn abort_upload(&self, bucket: &str, key: &str, id: &str) -> Result<()> {
        self.send(of_object(Method::DELETE, bucket, key, None)?.query("uploadId", id)).await.map(drop)
    }
}
