//! One POST for each event. Any 2xx acknowledges it.

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Full, Limited};
use sha2::Sha256;

use super::{Connection, Message, Verdict};
use crate::config::TargetSettings;
use crate::config::blocks::notify::queues::Webhook;
use crate::limits::{OUTBOUND_BODY_BYTES, WEBHOOK_CONNECTIONS};
use crate::outbound::{REJECTIONS, Transfers, secret_header};

pub struct Hook {
    client: Transfers,
    endpoint: Uri,
    authorization: Option<HeaderValue>,
    signer: Option<Hmac<Sha256>>,
}

pub fn connect(block: &Webhook, settings: &TargetSettings) -> Result<Hook> {
    let authorization = match block.auth_token.expose().trim() {
        "" => None,
        whole if whole.contains(' ') => Some(whole.to_owned()),
        token => Some(format!("Bearer {token}")),
    };
    let secret = Some(block.hmac_secret.expose()).filter(|secret| !secret.is_empty());
    Ok(Hook {
        client: Transfers::with_tls(super::tls(settings)?)?,
        endpoint: block.endpoint.expose().parse().ok().context("its endpoint is not a URL")?,
        authorization: authorization
            .map(|text| secret_header(&text).context("its authToken is not one line"))
            .transpose()?,
        signer: secret.map(|secret| Hmac::new_from_slice(secret.as_bytes())).transpose()?,
    })
}

impl Hook {
    async fn post(&self, message: &Message) -> Result<StatusCode> {
        let mut request = Request::post(self.endpoint.clone())
            .header(CONTENT_TYPE, "application/json")
            .header(CONTENT_LENGTH, message.payload.len());
        if let Some(value) = &self.authorization {
            request = request.header(AUTHORIZATION, value);
        }
        if let Some(signer) = self.signer.clone() {
            let signature = hex::encode(signer.chain_update(&message.payload).finalize().into_bytes());
            request = request.header("x-stowd-signature", format!("sha256={signature}"));
        }
        let (head, body) = self.client.send(request.body(Full::new(message.payload.clone()))?).await?.into_parts();
        // Only a connection whose answer was read is used again.
        let _ = Limited::new(body, OUTBOUND_BODY_BYTES).collect().await;
        Ok(head.status)
    }
}

#[async_trait]
impl Connection for Hook {
    async fn send(&mut self, messages: &[Message]) -> Result<Vec<Verdict>> {
        let posts: Vec<_> = messages.iter().map(|message| self.post(message)).collect();
        let verdicts = stream::iter(posts).buffered(WEBHOOK_CONNECTIONS).map(|result| match result {
            Ok(status) if status.is_success() => Verdict::Acknowledged,
            Ok(status) if REJECTIONS.contains(&status) => Verdict::Rejected(format!("it answered {status}")),
            Ok(status) => Verdict::Failed(format!("it answered {status}")),
            Err(error) => Verdict::Failed(error.to_string()),
        });
        Ok(verdicts.collect().await)
    }
}
