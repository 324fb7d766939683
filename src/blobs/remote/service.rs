//! The client of each kind of store. Each is given its credentials, and so never looks for any.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};

use super::transport::Transport;
use crate::config::{RemoteService, RemoteSettings, Secret};
use crate::limits::{REMOTE_BACKOFF, REMOTE_RETRIES};
use crate::outbound;

pub trait Store: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Store for T {}

/// The builders' own errors are dropped, because they can quote a key.
pub fn connect(settings: &RemoteSettings) -> Result<Box<dyn Store>> {
    let RemoteSettings { bucket, endpoint, secret_key, .. } = settings;
    if let Some(endpoint) = endpoint {
        outbound::target(&Secret::new(endpoint.clone())).context("its endpoint is not usable")?;
    }
    let transport = Transport::new(settings.ca_file.as_deref())?;
    // The link bounds the time of a call with all its retries.
    let backoff = BackoffConfig { init_backoff: REMOTE_BACKOFF, max_backoff: 8 * REMOTE_BACKOFF, base: 3.0 };
    let retry = RetryConfig { backoff, max_retries: REMOTE_RETRIES, retry_timeout: Duration::MAX };
    Ok(match &settings.service {
        RemoteService::S3 { region, access_key } => {
            let builder = AmazonS3Builder::new().with_bucket_name(bucket).with_region(region);
            let builder = endpoint.iter().fold(builder, AmazonS3Builder::with_endpoint);
            let builder = builder.with_access_key_id(access_key).with_secret_access_key(secret_key.expose());
            Box::new(builder.with_http_connector(transport).with_retry(retry).build()?)
        }
        RemoteService::Gcs => {
            let builder = GoogleCloudStorageBuilder::new().with_bucket_name(bucket);
            let builder = endpoint.iter().fold(builder, |builder, endpoint| builder.with_base_url(endpoint));
            let builder = builder.with_service_account_key(secret_key.expose());
            let store = builder.with_http_connector(transport).with_retry(retry).build();
            Box::new(store.map_err(|_| anyhow!("its secretKey is not a service account with an RSA key"))?)
        }
        RemoteService::Azure { account } => {
            let builder = MicrosoftAzureBuilder::new().with_container_name(bucket).with_account(account);
            let builder = endpoint.iter().cloned().fold(builder, MicrosoftAzureBuilder::with_endpoint);
            let builder = builder.with_credential_type("access_key").with_access_key(secret_key.expose());
            let store = builder.with_http_connector(transport).with_retry(retry).build();
            Box::new(store.map_err(|_| anyhow!("its secretKey is not an account's key in base64"))?)
        }
    })
}
