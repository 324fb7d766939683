//! The `compress` block with its variables applied, and the rule that says which objects it covers.

use wildmatch::WildMatch;

use super::error::ConfigError;
use super::overlay::Overlay;

/// Formats that are compressed already.
const NEVER_SUFFIXES: &[&str] = &[".gz", ".bz2", ".rar", ".zip", ".7z", ".xz", ".mp4", ".mkv", ".mov"];
const NEVER_TYPES: &[&str] = &[
    "video/*",
    "audio/*",
    "application/zip",
    "application/x-zip-compressed",
    "application/gzip",
    "application/x-gzip",
];

#[derive(Clone, Debug, Default)]
pub struct CompressSettings {
    pub extensions: Vec<String>,
    pub mime_types: Vec<String>,
}

impl CompressSettings {
    /// Whether the suffix or the type is listed, or either list is empty.
    pub fn applies_to(&self, key: &str, content_type: Option<&str>) -> bool {
        let media_type = content_type.and_then(|text| text.split(';').next()).map(str::trim);
        let has_type =
            |pattern: &str| media_type.is_some_and(|it| WildMatch::new_case_insensitive(pattern).matches(it));
        let has_suffix = |suffix: &str| {
            let start = key.len().checked_sub(suffix.len());
            start.is_some_and(|start| key.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes()))
        };
        if NEVER_SUFFIXES.iter().copied().any(has_suffix) || NEVER_TYPES.iter().copied().any(has_type) {
            return false;
        }
        self.extensions.is_empty()
            || self.mime_types.is_empty()
            || self.extensions.iter().any(|suffix| has_suffix(suffix))
            || self.mime_types.iter().any(|pattern| has_type(pattern))
    }
}

pub fn resolve(overlay: Overlay) -> Result<Option<CompressSettings>, ConfigError> {
    let (block, env) = (&overlay.file.config.compress, overlay.env);
    if !env.switch("MINIO_COMPRESSION_ENABLE")?.or(env.switch("MINIO_COMPRESS")?).unwrap_or(block.enabled) {
        return Ok(None);
    }
    let list = |written: &[String], variables: &[&str]| match env.first(variables)? {
        Some((name, _)) => Ok(env.list(name)?.into_iter().map(str::to_owned).collect()),
        None => Ok::<_, ConfigError>(written.to_vec()),
    };
    Ok(Some(CompressSettings {
        extensions: list(&block.extensions, &["MINIO_COMPRESSION_EXTENSIONS", "MINIO_COMPRESS_EXTENSIONS"])?,
        mime_types: list(&block.mime_types, &["MINIO_COMPRESSION_MIME_TYPES", "MINIO_COMPRESS_MIMETYPES"])?,
    }))
}
