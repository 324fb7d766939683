//! One bulk call for each wave, to Elasticsearch 7 and later or to OpenSearch. The status of an event's own item
//! acknowledges it. Documents have the ids that MinIO gives them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use bytes::Bytes;
use highway::{HighwayHash, HighwayHasher, Key};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::json;

use super::{Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::config::blocks::notify::tables::{Elasticsearch, Format};
use crate::limits::OUTBOUND_BODY_BYTES;
use crate::outbound::{OutboundError, Transfers, Url, secret_header};

/// MinIO's key, as little-endian words.
const ID_KEY: Key = Key([0xcd8a_238e_fa34_e74b, 0x5285_96bb_e683_3e26, 0x1444_9fa3_5d93_0f04, 0xa036_de22_139d_e097]);
/// These are about the document. A closed index answers 400 too.
const REJECTIONS: [&str; 4] =
    ["document_parsing_exception", "mapper_exception", "mapper_parsing_exception", "strict_dynamic_mapping_exception"];
/// An illegal argument can also be an alias with no index to write to, so its reason has to tell.
const REJECTING_REASONS: [&str; 4] = ["Limit of", "mapper", "object mapping", "immense term"];

pub struct Index {
    client: Transfers,
    url: Url,
    bulk_url: Url,
    authorization: Option<HeaderValue>,
    format: Format,
    is_set_up: bool,
}

#[derive(Deserialize)]
struct Answer {
    /// Each has one entry, named after its action.
    items: Vec<BTreeMap<String, Item>>,
}

#[derive(Deserialize)]
struct Item {
    status: u16,
    #[serde(default)]
    error: Fault,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fault {
    r#type: String,
    reason: Option<String>,
}

pub fn connect(block: &Elasticsearch, settings: &TargetSettings) -> Result<Index> {
    const NO_URL: &str = "its url is not a URL";
    let mut url: Url = block.url.expose().parse().ok().context(NO_URL)?;
    let login: Vec<u8> = match block.username.as_str() {
        "" => percent_decode_str(&format!("{}:{}", url.username(), url.password().unwrap_or_default())).collect(),
        name => format!("{name}:{}", block.password.expose()).into(),
    };
    let authorization = secret_header(&format!("Basic {}", STANDARD.encode(&login))).filter(|_| login != b":");
    url.set_username("").and(url.set_password(None)).ok().context(NO_URL)?;
    url.path_segments_mut().ok().context(NO_URL)?.pop_if_empty().push(&block.index);
    let mut bulk_url = url.clone();
    bulk_url.path_segments_mut().ok().context(NO_URL)?.push("_bulk");
    bulk_url.query_pairs_mut().append_pair("filter_path", "items.*.status,items.*.error.type,items.*.error.reason");
    let client = Transfers::with_tls(super::tls(settings)?)?;
    Ok(Index { client, url, bulk_url, authorization, format: block.format, is_set_up: false })
}

fn id(path: &str) -> String {
    URL_SAFE.encode(HighwayHasher::new(ID_KEY).hash256(path.as_bytes()).map(u64::to_le_bytes).as_flattened())
}

fn verdict(action: &str, Item { status, error }: &Item) -> Verdict {
    let reason = error.reason.as_deref().unwrap_or_default();
    let spoils_mapping =
        error.r#type == "illegal_argument_exception" && REJECTING_REASONS.iter().any(|words| reason.contains(words));
    match status {
        200..300 => Verdict::Acknowledged,
        404 if action == "delete" => Verdict::Acknowledged,
        400 if spoils_mapping || REJECTIONS.contains(&error.r#type.as_str()) => {
            Verdict::Rejected(format!("it answered 400 {}", error.r#type))
        }
        _ => Verdict::Failed(format!("it answered {status} for a document")),
    }
}

impl Index {
    async fn call(&self, method: Method, url: &Url, body: String) -> Result<(StatusCode, Bytes)> {
        // The reasons in an answer can quote what was sent.
        let most = OUTBOUND_BODY_BYTES + body.len();
        let mut request = Request::builder().method(method).uri(url.as_str()).header(CONTENT_LENGTH, body.len());
        if !body.is_empty() {
            request = request.header(CONTENT_TYPE, "application/x-ndjson");
        }
        if let Some(value) = &self.authorization {
            request = request.header(AUTHORIZATION, value);
        }
        let (head, body) = self.client.send(request.body(Full::new(Bytes::from(body)))?).await?.into_parts();
        let body = Limited::new(body, most).collect().await.map_err(|error| anyhow!("{error}"))?;
        Ok((head.status, body.to_bytes()))
    }

    /// A user may be allowed to write and not to look, and another writer may create the index first. So it is the
    /// bulk call that tells whether all is well.
    async fn set_up(&self) -> Result<()> {
        if self.call(Method::HEAD, &self.url, String::new()).await?.0 == StatusCode::NOT_FOUND {
            self.call(Method::PUT, &self.url, String::new()).await?;
        }
        Ok(())
    }

    /// `None` if the call is too large.
    async fn bulk(&self, messages: &[Message]) -> Result<Option<Vec<Verdict>>> {
        let lines = messages.iter().map(|message| match self.format {
            Format::Access => format!("{}\n{}\n", json!({"index": {}}), message.document()),
            Format::Namespace if message.removes => format!("{}\n", json!({"delete": {"_id": id(&message.path)}})),
            Format::Namespace => format!("{}\n{}\n", json!({"index": {"_id": id(&message.path)}}), message.document()),
        });
        let answer: Answer = match self.call(Method::POST, &self.bulk_url, lines.collect()).await? {
            (StatusCode::OK, body) => serde_json::from_slice(&body).map_err(|_| OutboundError::Malformed)?,
            (StatusCode::PAYLOAD_TOO_LARGE, _) => return Ok(None),
            (status, _) => bail!(OutboundError::Status(status)),
        };
        let verdicts: Vec<_> = answer.items.iter().flatten().map(|(action, item)| verdict(action, item)).collect();
        ensure!(verdicts.len() == messages.len(), OutboundError::Malformed);
        Ok(Some(verdicts))
    }
}

#[async_trait]
impl Connection for Index {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        if !self.is_set_up {
            self.set_up().await?;
            self.is_set_up = true;
        }
        let (mut verdicts, mut batches) = (Vec::new(), vec![messages]);
        while let Some(batch) = batches.pop() {
            match self.bulk(batch).await {
                Ok(Some(more)) => verdicts.extend(more),
                Ok(None) if batch.len() == 1 => verdicts.push(Verdict::Rejected("it is too large".into())),
                Ok(None) => batches.extend(batch.chunks(batch.len().div_ceil(2)).rev()),
                Err(error) => {
                    verdicts.resize(messages.len(), Verdict::Failed(format!("{error:#}")));
                    break;
                }
            }
        }
        Ok(verdicts)
    }
}
