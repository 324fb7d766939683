//! The settings of the S3 service that a reload changes while it runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;

use crate::access::RateLimiter;
use crate::config::{AutoEncryption, Settings};
use crate::engine::settings::Method;

#[derive(Default)]
pub struct Tunables {
    /// For buckets with no CORS rules of their own.
    pub(super) allow_origins: ArcSwap<Vec<String>>,
    pub(super) rates: RateLimiter,
    customer_keys_over_http: AtomicBool,
    /// For uploads that ask for none, in buckets that ask for none.
    pub(super) encryption: ArcSwap<Option<Method>>,
}

impl Tunables {
    pub fn set(&self, settings: &Settings) {
        self.allow_origins.store(Arc::new(settings.allow_origins.clone()));
        let method = |auto| if auto == AutoEncryption::Kms { Method::Kms } else { Method::S3 };
        self.encryption.store(Arc::new(settings.kms.auto_encryption.map(method)));
        self.rates.set(&settings.rate_limits);
        self.customer_keys_over_http.store(settings.customer_keys_over_http, Relaxed);
    }

    pub(super) fn takes_customer_keys_over_http(&self) -> bool {
        self.customer_keys_over_http.load(Relaxed)
    }
}
