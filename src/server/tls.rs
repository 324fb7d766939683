//! TLS, with a certificate that can be replaced while the server runs. A bad renewal keeps the old pair.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use async_trait::async_trait;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::config::TlsFiles;
use crate::engine::{self, Worker};

/// The files are read, not watched, so that a swapped symbolic link counts too, as in a Kubernetes secret.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Certificates(ArcSwap<CertifiedKey>);

impl Certificates {
    pub fn fixed(chain: &[u8], key: &[u8]) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self(ArcSwap::from_pointee(parse(chain, key)?))))
    }

    pub fn leaf(&self) -> Option<CertificateDer<'static>> {
        self.0.load().cert.first().cloned()
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

pub fn acceptor(certificates: Arc<Certificates>) -> anyhow::Result<TlsAcceptor> {
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let mut config =
        builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_cert_resolver(certificates);
    config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
    Ok(Arc::new(config).into())
}

fn parse(chain: &[u8], key: &[u8]) -> anyhow::Result<CertifiedKey> {
    let chain = CertificateDer::pem_slice_iter(chain)
        .collect::<Result<Vec<_>, _>>()
        .context("the certificate is not valid PEM")?;
    ensure!(!chain.is_empty(), "the certificate file holds no PEM certificate");
    // The parser's own error could quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key file holds no unencrypted PEM private key")?;
    CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()).context("the key does not fit the certificate")
}

pub struct Reloader {
    files: TlsFiles,
    certificates: Arc<Certificates>,
    /// What the files held when last read, so that a bad pair is reported once.
    seen: Option<[Vec<u8>; 2]>,
}

impl Reloader {
    pub fn start(files: TlsFiles) -> anyhow::Result<Self> {
        let [chain, key] = read(&files)?;
        let certificates = Certificates::fixed(&chain, &key).with_context(|| {
            format!("cannot use tls.cert {} with tls.key {}", files.cert.display(), files.key.display())
        })?;
        Ok(Self { files, certificates, seen: Some([chain, key]) })
    }

    pub fn certificates(&self) -> Arc<Certificates> {
        self.certificates.clone()
    }
}

fn read(files: &TlsFiles) -> anyhow::Result<[Vec<u8>; 2]> {
    let [chain, key] =
        [&files.cert, &files.key].map(|path| fs::read(path).with_context(|| format!("cannot read {}", path.display())));
    Ok([chain?, key?])
}

#[async_trait]
impl Worker for Reloader {
    fn name(&self) -> &'static str {
        "certificate reload"
    }

    async fn step(&mut self) -> engine::Result<bool> {
        let files = self.files.clone();
        let contents = tokio::task::spawn_blocking(move || read(&files)).await?;
        if contents.as_ref().ok() != self.seen.as_ref() {
            self.seen = contents.as_ref().ok().cloned();
            match contents.and_then(|[chain, key]| parse(&chain, &key)) {
                Ok(pair) => {
                    self.certificates.0.store(Arc::new(pair));
                    tracing::info!("loaded the renewed certificate");
                }
                Err(error) => tracing::warn!(error = format!("{error:#}"), "keeping the old certificate"),
            }
        }
        Ok(false)
    }

    async fn wait(&mut self) {
        tokio::time::sleep(RELOAD_INTERVAL).await;
    }
}
