//! What MinIO's command line and its variables say of folders, addresses and certificates.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::address::parse_address;
use crate::config::blocks::storage::Pool;
use crate::config::drives::Claims;
use crate::config::environment::Environment;
use crate::config::error::ConfigError;
use crate::config::file::ConfigFile;
use crate::config::settings::{Loaded, TlsFiles};
use crate::config::storage::DEFAULT_POOL;

const ALL_INTERFACES: &str = "0.0.0.0:9000";
const VOLUMES: &str = "MINIO_VOLUMES";

#[derive(Default)]
pub struct ServerCommand {
    /// Absolute, with ranges expanded, and never empty. Several are the drives of the default pool.
    pub folders: Vec<PathBuf>,
    pub console_address: Option<String>,
    pub certs_dir: Option<PathBuf>,
    pub logs_json: bool,
    warnings: Vec<String>,
}

impl ServerCommand {
    /// As in MinIO, the variable wins over the arguments.
    pub fn new(arguments: &[String], env: &Environment) -> Result<Self, ConfigError> {
        let listed: Vec<_> = env.get(VOLUMES)?.unwrap_or_default().split_whitespace().map(String::from).collect();
        let (origin, patterns) = if listed.is_empty() { ("the command line", arguments) } else { (VOLUMES, &*listed) };
        let fail = |message: &str| ConfigError::new(format!("{origin}: {message}"));
        if patterns.is_empty() {
            return Err(fail(&format!("expected a folder, as in `stowd server /data`, or the variable {VOLUMES}")));
        } else if patterns.iter().any(|pattern| pattern.contains("://")) {
            return Err(fail(
                "URLs ask for MinIO's distributed mode, which is not supported. Name local folders; \
                 docs/scale-out.md tells how several servers share one store",
            ));
        }
        let folders = Claims::default().claim(origin, patterns, Path::new("")).map_err(|message| fail(&message))?;
        let is_overruled = !arguments.is_empty() && arguments != patterns;
        let warning = is_overruled.then(|| format!("{VOLUMES} takes the place of the folders on the command line"));
        Ok(Self { folders, warnings: warning.into_iter().collect(), ..Self::default() })
    }

    /// Comes before the settings are resolved, so that parity is checked against these drives.
    pub(in crate::config) fn add_pool(&self, file: &mut ConfigFile) -> Result<(), ConfigError> {
        if file.config.pools.contains_key(DEFAULT_POOL) {
            let message = "pools.default would take the place of the folders; remove it, or use `stowd serve`";
            return Err(ConfigError::new(format!("{}: {message}", file.path.display())));
        } else if self.folders.len() > 1 {
            let drives = self.folders.iter().map(|path| path.to_string_lossy().into_owned()).collect();
            file.config.pools.insert(DEFAULT_POOL.into(), Pool { drives, ..Pool::default() });
        }
        Ok(())
    }

    pub(in crate::config) fn apply(
        &self,
        file: &ConfigFile,
        env: &Environment,
        Loaded { settings, warnings }: &mut Loaded,
    ) -> Result<(), ConfigError> {
        let address = |name| {
            let parse = |text| parse_address(text).map_err(|message| ConfigError::in_variable(name, &message));
            env.get(name)?.map(parse).transpose()
        };
        if let Some(address) =
            address("MINIO_ADDRESS")?.or(file.config.address.is_none().then(|| ALL_INTERFACES.into()))
        {
            settings.address = address;
        }
        let console = self.console_address.clone().or(address("MINIO_CONSOLE_ADDRESS")?);
        if let Some(address) = console.filter(|_| settings.has_console) {
            // A file that takes administration off S3's port still does.
            settings.moves_only_console = settings.admin_address.replace(address).is_none();
        }
        settings.log.json |= self.logs_json;
        warnings.extend(self.warnings.iter().cloned());
        let usual = env.peek("HOME").map(|home| Path::new(home).join(".minio/certs"));
        if let Some(folder) = self.certs_dir.clone().or(usual.filter(|it| settings.tls.is_none() && it.is_dir())) {
            settings.tls = certificates(&folder, warnings)?.or(settings.tls.take());
        }
        Ok(())
    }
}

/// `None` if the folder has neither file, which means plain HTTP.
fn certificates(folder: &Path, warnings: &mut Vec<String>) -> Result<Option<TlsFiles>, ConfigError> {
    let fail = |message: &str| ConfigError::new(format!("the certificates in {}: {message}", folder.display()));
    let entries = match fs::read_dir(folder) {
        // MinIO's chart names the folder also when it mounts no certificate.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            warnings.push(format!("--certs-dir: there is no folder {}, so it gives no TLS", folder.display()));
            return Ok(None);
        }
        entries => entries.map_err(|error| fail(&format!("cannot read the folder: {error}")))?,
    };
    let has_files = |path: &Path| fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_some());
    // Kubernetes keeps a mounted secret's files in folders that start with two dots.
    for entry in entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"..")) {
        let path = entry.path();
        if entry.file_name() == "CAs" && has_files(&path) {
            warnings.push(format!("{} is not read; add it to the variable SSL_CERT_DIR", path.display()));
        } else if path.join("public.crt").exists() {
            return Err(fail(&format!(
                "a certificate for each name, as in {}, is not supported; use one that has all the names",
                path.display()
            )));
        }
    }
    let files = TlsFiles { cert: folder.join("public.crt"), key: folder.join("private.key") };
    match (files.cert.exists(), files.key.exists()) {
        (true, true) => Ok(Some(files)),
        (false, false) => Ok(None),
        _ => Err(fail("expected both public.crt and private.key, or neither")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ambient::System;
    use crate::config::Source;

    #[test]
    fn server_listens_on_all_interfaces_unless_it_is_told_an_address() {
        let address = |variables: &[(&str, &str)], flag: Option<&str>| {
            let env = variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
            let command = Some(ServerCommand::new(&["data".into()], &env).unwrap());
            let source = Source { file: None, env, address: flag.map(Into::into), buckets: Vec::new(), command };
            source.load(&System).unwrap().0.settings.address
        };
        assert_eq!(address(&[], None), "0.0.0.0:9000");
        assert_eq!(address(&[("MINIO_ADDRESS", ":9100")], None), "0.0.0.0:9100");
        assert_eq!(address(&[("MINIO_ADDRESS", ":9100")], Some("[::1]:9")), "[::1]:9");
    }
}
