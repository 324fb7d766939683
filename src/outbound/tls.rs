//! Whom to trust on outgoing connections.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore};

/// The certificates in a PEM file or a folder of them, or else the system's, of which there may be none.
pub fn trusted_certificates(bundle: Option<&Path>) -> Result<Vec<CertificateDer<'static>>> {
    let mut found = match bundle {
        Some(path) => read(path).with_context(|| format!("cannot read the CA bundle {}", path.display()))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    found.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    if let Some(path) = bundle {
        ensure!(!found.is_empty(), "found no certificate to trust in {}", path.display());
    }
    Ok(found)
}

pub fn trusted_roots(bundle: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted_certificates(bundle)?);
    Ok(roots)
}

pub fn tls_config(roots: RootCertStore) -> Result<ClientConfig> {
    Ok(trusting(roots)?.with_no_client_auth())
}

/// With a client certificate and its key, from PEM files.
pub fn tls_config_as(roots: RootCertStore, cert: &Path, key: &Path) -> Result<ClientConfig> {
    let chain = read(cert).with_context(|| format!("cannot read the certificate {}", cert.display()))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read the key {}", key.display()))?;
    trusting(roots)?.with_client_auth_cert(chain, key).with_context(|| format!("cannot use {}", cert.display()))
}

fn trusting(roots: RootCertStore) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots))
}

fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let files: Vec<PathBuf> = match path.is_dir() {
        true => {
            fs::read_dir(path)?.filter_map(|entry| Some(entry.ok()?.path())).filter(|path| path.is_file()).collect()
        }
        false => vec![path.to_owned()],
    };
    let mut certificates = Vec::new();
    for file in files {
        certificates.extend(CertificateDer::pem_file_iter(file)?.collect::<Result<Vec<_>, _>>()?);
    }
    Ok(certificates)
}
