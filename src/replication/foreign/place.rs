//! One key at a target, and the S3 calls that look at it or remove from it.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::remotes::limits::DOCUMENT_BYTES;
use crate::remotes::{Call, Remote, RemoteError};

pub const BYPASS: HeaderName = HeaderName::from_static("x-amz-bypass-governance-retention");
const CONTENT_MD5: HeaderName = HeaderName::from_static("content-md5");

/// Few, because the page runs on into the keys that start with this one.
const VERSIONS_PER_PAGE: &str = "50";

type Result<T> = std::result::Result<T, RemoteError>;

#[derive(Clone, Copy)]
pub struct Place<'p> {
    pub remote: &'p Remote,
    pub bucket: &'p str,
    pub key: &'p str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Listed {
    pub key: String,
    pub version_id: String,
    pub is_latest: bool,
    pub size: u64,
}

/// Each newest first.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Listing {
    #[serde(rename = "Version")]
    pub objects: Vec<Listed>,
    #[serde(rename = "DeleteMarker")]
    pub markers: Vec<Listed>,
    /// The key and the version id after which the next page starts.
    #[serde(skip)]
    pub next: Option<(String, String)>,
    encoding_type: String,
    is_truncated: bool,
    next_key_marker: String,
    next_version_id_marker: String,
}

impl Place<'_> {
    pub fn call(&self, method: Method, id: Option<&str>) -> Call {
        let call = Call::new(method, &format!("/{}/{}", self.bucket, self.key));
        id.into_iter().fold(call, |call, id| call.query("versionId", id))
    }

    pub fn bucket_call(&self, subresource: &str) -> Call {
        Call::new(Method::GET, &format!("/{}", self.bucket)).query(subresource, "")
    }

    pub async fn fetch(&self, call: Call) -> Result<Response<Bytes>> {
        self.remote.fetch(call, DOCUMENT_BYTES).await
    }

    pub async fn document<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        parse(self.fetch(call).await?.body())
    }

    /// The headers of an object version, or of the current one. `None` if there is none, or it is a marker.
    pub async fn head(&self, id: Option<&str>) -> Result<Option<HeaderMap>> {
        match self.fetch(self.call(Method::HEAD, id)).await {
            Ok(answer) => Ok(Some(answer.into_parts().0.headers)),
            Err(error) => match error.status() {
                Some(StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) => Ok(None),
                // The id is of a form that the server now behind this name does not use.
                Some(StatusCode::BAD_REQUEST) if id.is_some() => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// Some versions of the keys that start with this one.
    pub async fn page(&self, after: Option<&(String, String)>, most: &str) -> Result<Listing> {
        let call = self.bucket_call("versions").query("prefix", self.key).query("encoding-type", "url");
        let call = after.iter().fold(call.query("max-keys", most), |call, (key, id)| {
            call.query("key-marker", key).query("version-id-marker", id)
        });
        let mut page: Listing = self.document(call).await?;
        if page.encoding_type == "url" {
            let keys = page.objects.iter_mut().chain(&mut page.markers).map(|entry| &mut entry.key);
            for key in keys.chain([&mut page.next_key_marker]) {
                *key = percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned();
            }
        }
        let next = (page.next_key_marker.clone(), page.next_version_id_marker.clone());
        Ok(Listing { next: (page.is_truncated && after != Some(&next)).then_some(next), ..page })
    }

    /// The versions of this key alone.
    pub async fn versions(&self) -> Result<Listing> {
        let (mut all, mut after) = (Listing::default(), None);
        let is_own = |entry: &Listed| entry.key == self.key;
        loop {
            let page = self.page(after.as_ref(), VERSIONS_PER_PAGE).await?;
            after = page.next.filter(|_| page.objects.iter().chain(&page.markers).all(is_own));
            all.objects.extend(page.objects.into_iter().filter(is_own));
            all.markers.extend(page.markers.into_iter().filter(is_own));
            if after.is_none() {
                return Ok(all);
            }
        }
    }

    /// The id of the current version, if that is a delete marker.
    pub async fn current_marker(&self) -> Result<Option<String>> {
        Ok(self.versions().await?.markers.into_iter().find(|marker| marker.is_latest).map(|marker| marker.version_id))
    }

    /// Returns the marker's id.
    pub async fn add_marker(&self) -> Result<Option<String>> {
        Ok(version_id(self.fetch(self.call(Method::DELETE, None).at_most_once()).await?.headers()))
    }

    pub async fn remove(&self, id: &str, bypass: bool) -> Result<()> {
        let call = self.call(Method::DELETE, Some(id));
        let call = if bypass { call.header(BYPASS, HeaderValue::from_static("true")) } else { call };
        unless_absent(self.fetch(call).await).map(drop)
    }
}

/// `None` for a target that says that the version or the upload is not there.
pub fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.status() == Some(StatusCode::NOT_FOUND) && error.code() != "NoSuchBucket" => Ok(None),
        result => result.map(Some),
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    quick_xml::de::from_str(&String::from_utf8_lossy(body))
        .map_err(|_| RemoteError::Interrupted("its answer is not the XML that S3 gives".into()))
}

pub fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name)?.to_str().ok()
}

pub fn version_id(headers: &HeaderMap) -> Option<String> {
    text(headers, "x-amz-version-id").filter(|id| !matches!(*id, "" | "null")).map(Into::into)
}

pub fn with_md5(call: Call, md5: [u8; 16]) -> Call {
    call.header(CONTENT_MD5, BASE64.encode(md5).try_into().expect("base64 fits in a header"))
}

pub fn with_document(call: Call, xml: String) -> Call {
    with_md5(call, Md5::digest(&xml).into()).bytes(xml.into())
}
