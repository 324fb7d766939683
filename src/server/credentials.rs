//! The root credential. If none is given, the first start makes one and keeps it in the data folder.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;

use crate::ambient::Entropy;
use crate::blobs::drive::write_file;
use crate::config::{Credential, Secret};

pub const FILE: &str = "credentials.env";
const ACCESS_KEY: &str = "AWS_ACCESS_KEY_ID=";
const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY=";

pub enum Origin {
    /// By the config or the environment.
    Given,
    Generated(PathBuf),
    /// By an earlier start.
    Stored(PathBuf),
}

pub fn resolve(given: Option<Credential>, data: &Path, entropy: &dyn Entropy) -> anyhow::Result<(Credential, Origin)> {
    if let Some(credential) = given {
        return Ok((credential, Origin::Given));
    }
    let path = data.join(FILE);
    let (text, origin) = match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let (access_key, secret_key) =
                (hex::encode_upper(entropy.bytes::<10>()), hex::encode(entropy.bytes::<20>()));
            let text = format!("{ACCESS_KEY}{access_key}\n{SECRET_KEY}{secret_key}\n");
            write_file(&path, text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
            (text, Origin::Generated(path.clone()))
        }
        text => (text.with_context(|| format!("cannot read {}", path.display()))?, Origin::Stored(path.clone())),
    };
    let field = |name: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)).filter(|value| !value.is_empty());
        value
            .map(String::from)
            .with_context(|| format!("{} has no {name} line; remove the file to get a new credential", path.display()))
    };
    Ok((
        Credential { access_key: field(ACCESS_KEY)?, secret_key: Secret::new(field(SECRET_KEY)?), expires: None },
        origin,
    ))
}
