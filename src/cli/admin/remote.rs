//! Calls the admin API.

use anyhow::{Context, Result};
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method};
use serde_json::Value;

use crate::admin::PREFIX;
use crate::client::{Connection, Error, Request};

/// Well above the longest list of identities.
const ANSWER_BYTES: usize = 256 << 20;

pub struct Remote(Connection);

impl Remote {
    pub fn new(connection: Connection) -> Self {
        Self(connection)
    }

    pub async fn call(&mut self, route: &str, fields: &Value) -> Result<Value> {
        let request = Request::new(Method::POST, &[PREFIX, route].concat())
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .signed_payload(fields.to_string().into());
        serde_json::from_slice(&self.0.fetch(&request, ANSWER_BYTES).await?).context("the answer is not JSON")
    }

    /// Whether the same call may work later.
    pub fn is_passing(error: &anyhow::Error) -> bool {
        error.downcast_ref().is_some_and(Error::may_pass)
    }

    /// Calls a paged route until its end.
    pub async fn walk(&mut self, route: &str, mut fields: Value, mut take: impl FnMut(&Value)) -> Result<()> {
        loop {
            let page = self.call(route, &fields).await?;
            take(&page);
            match page["next"].as_str() {
                Some(next) => fields["after"] = next.into(),
                None => return Ok(()),
            }
        }
    }

    /// The items of all pages.
    pub async fn collect(&mut self, route: &str, fields: Value) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        self.walk(route, fields, |page| items.extend(page["items"].as_array().into_iter().flatten().cloned())).await?;
        Ok(items)
    }
}
