//! Removes what a run wrote, with its versions and delete markers, and the bucket if the run made it.
//!
//! It goes by listing, so it also finds a write whose answer was lost. It deletes no key outside the run's prefix,
//! whatever the server lists.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde::Deserialize;

use super::deletion::{self, Entry};
use super::listing::MAX_PAGE_BYTES;
use super::{Target, progress};
use crate::client::{Client, Connection, Error};

/// A page of ListObjectVersions or of ListObjectsV2.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Page {
    version: Vec<Entry>,
    delete_marker: Vec<Entry>,
    contents: Vec<Entry>,
}

struct Sweep<'a> {
    connection: Connection,
    target: &'a Target,
    lists_versions: bool,
}

pub async fn remove(client: &Arc<Client>, target: &Target) -> Result<()> {
    let mut sweep = Sweep { connection: client.connection(), target, lists_versions: true };
    let progress = progress::counter("Removing");
    let mut first_of_last_pass = Vec::new();
    // Paging by key skips the older versions of a page's last key, so passes repeat until one finds nothing.
    loop {
        let mut entries = sweep.list(None).await?;
        if entries.is_empty() {
            break;
        }
        ensure!(entries != first_of_last_pass, "the server still lists objects that it said it had deleted");
        first_of_last_pass.clone_from(&entries);
        while let Some(last) = entries.iter().map(|entry| entry.key.clone()).max() {
            sweep.delete(&entries).await?;
            progress.inc(entries.len() as u64);
            entries = sweep.list(Some(&last)).await?;
            entries.retain(|entry| entry.key > last);
        }
    }
    if target.owns_bucket {
        sweep.connection.fetch(&target.bucket_request(Method::DELETE), MAX_PAGE_BYTES).await?;
    }
    Ok(())
}

impl Sweep<'_> {
    async fn list(&mut self, after: Option<&str>) -> Result<Vec<Entry>> {
        let prefix = &self.target.prefix;
        let body = loop {
            let (mut request, marker) = if self.lists_versions {
                (self.target.bucket_request(Method::GET).query("versions", "").query("prefix", prefix), "key-marker")
            } else {
                (self.target.list_request(prefix), "start-after")
            };
            if let Some(key) = after {
                request = request.query(marker, key);
            }
            match self.connection.fetch(&request, MAX_PAGE_BYTES).await {
                // Some servers have no versions, and some users may not list them.
                Err(Error::Refused(refusal))
                    if self.lists_versions && matches!(refusal.status.as_u16(), 400 | 403 | 405 | 501) =>
                {
                    self.lists_versions = false;
                }
                answer => break answer?,
            }
        };
        let page: Page = quick_xml::de::from_reader(body.as_slice()).context("cannot read the listing")?;
        let entries = page.version.into_iter().chain(page.delete_marker).chain(page.contents);
        Ok(entries.filter(|entry| entry.key.starts_with(prefix)).collect())
    }

    async fn delete(&mut self, entries: &[Entry]) -> Result<()> {
        deletion::check(&self.connection.fetch(&deletion::request(self.target, entries)?, MAX_PAGE_BYTES).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ambient::System;
    use crate::client::mock::{Mock, answer};

    fn ok(inner: &str) -> String {
        answer("200 OK", &format!("<Result>{inner}</Result>"))
    }

    fn borrowed_bucket() -> Target {
        let mut target = Target::new(Some("theirs".into()), &System);
        target.prefix = "run/".into();
        target
    }

    #[tokio::test]
    async fn versions_and_markers_go_while_other_keys_and_the_bucket_stay() {
        let page = ok("<Version><Key>other</Key><VersionId>0</VersionId></Version>\
             <DeleteMarker><Key>run/a</Key><VersionId>2</VersionId></DeleteMarker>\
             <Version><Key>run/a</Key><VersionId>1</VersionId></Version>");
        let mock = Mock::start([page, ok(""), ok(""), ok("")]).await;
        remove(&mock.client, &borrowed_bucket()).await.unwrap();
        let objects = [1, 2].map(|id| format!("<Object><Key>run/a</Key><VersionId>{id}</VersionId></Object>")).concat();
        assert!(mock.requests()[1].ends_with(&format!("<Delete><Quiet>true</Quiet>{objects}</Delete>")));
        assert!(!mock.requests().iter().any(|request| request.starts_with("DELETE")));
    }

    #[tokio::test]
    async fn server_without_versions_is_cleaned_by_plain_listing() {
        let page = ok("<Contents><Key>run/a</Key></Contents>");
        let mock = Mock::start([answer("501 Not Implemented", ""), page, ok(""), ok(""), ok("")]).await;
        remove(&mock.client, &borrowed_bucket()).await.unwrap();
        assert!(mock.requests()[2].contains("<Object><Key>run/a</Key></Object>"));
    }

    #[tokio::test]
    async fn delete_that_is_refused_or_has_no_effect_is_reported() {
        let page = || ok("<Version><Key>run/a</Key></Version>");
        let refused = vec![page(), ok("<Error><Key>run/a</Key><Code>AccessDenied</Code></Error>")];
        for (script, message) in [(refused, "AccessDenied"), (vec![page(), ok(""), page(), page()], "still lists")] {
            let error = remove(&Mock::start(script).await.client, &borrowed_bucket()).await.unwrap_err();
            assert!(error.to_string().contains(message), "{error}");
        }
    }
}
