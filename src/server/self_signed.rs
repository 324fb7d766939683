//! Certificates for a trial. The authority stays in the data folder, so clients trust it once. The server's own
//! certificate is made at every start, for the names that it has then.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::tls::Certificates;
use crate::ambient::system_time;
use crate::blobs::drive::{create_folder, write_file};
use crate::config::Settings;

pub const CA_FILE: &str = "tls/ca.crt";
pub const KEY_FILE: &str = "tls/ca.key";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Returns the server's certificate, and the file that clients must trust.
pub fn issue(data: &Path, settings: &Settings, now: Timestamp) -> anyhow::Result<(Arc<Certificates>, PathBuf)> {
    let folder = data.join("tls");
    let (ca_file, key_file) = (data.join(CA_FILE), data.join(KEY_FILE));
    let mut authority = named("stowd trial authority", CertificateParams::default());
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    if !ca_file.exists() {
        let key = KeyPair::generate()?;
        create_folder(&folder)?;
        write_file(&key_file, key.serialize_pem().as_bytes())?;
        write_file(&ca_file, authority.self_signed(&key)?.pem().as_bytes())?;
    }
    let damaged = || format!("cannot read {}; remove its folder to get a new authority", key_file.display());
    let issuer = Issuer::new(
        authority,
        KeyPair::from_pem(&fs::read_to_string(&key_file).with_context(damaged)?).with_context(damaged)?,
    );

    let mut server = named("stowd", CertificateParams::new(host_names(settings))?);
    // Apple's systems refuse a certificate that is valid for more than 825 days.
    server.not_before = (system_time(now) - DAY).into();
    server.not_after = (system_time(now) + 800 * DAY).into();
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let chain = server.signed_by(&key, &issuer)?.pem();
    Ok((Certificates::fixed(chain.as_bytes(), key.serialize_pem().as_bytes())?, ca_file))
}

fn named(name: &str, mut params: CertificateParams) -> CertificateParams {
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

fn host_names(settings: &Settings) -> Vec<String> {
    let host = settings.address.rsplit_once(':').map_or("localhost", |(host, _)| host.trim_matches(['[', ']']));
    let mut names = ["localhost", "127.0.0.1", "::1", host].map(String::from).to_vec();
    for domain in &settings.domains {
        let regional = settings
            .region
            .iter()
            .flat_map(|region| [format!("s3.{region}.{domain}"), format!("s3-{region}.{domain}")]);
        for endpoint in [domain.clone(), format!("s3.{domain}")].into_iter().chain(regional) {
            names.extend([format!("*.{endpoint}"), endpoint]);
        }
    }
    names.sort();
    names.dedup();
    names
}
