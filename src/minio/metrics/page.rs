//! One of MinIO's pages of metrics, which takes the families that belong on it under the names of its version.

use super::{V2, V3};
use crate::telemetry::{label, write_family};

/// A family's pages and name in version 2, and its path and name in version 3. Either name can be empty.
#[derive(Clone, Copy)]
pub struct Names(pub &'static [&'static str], pub &'static str, pub &'static str, pub &'static str);

pub struct Page {
    pub is_v3: bool,
    /// In version 3 it takes all the paths below it.
    path: String,
    pub server: String,
    text: String,
}

impl Page {
    pub fn at(path: &str) -> Option<Self> {
        let path = path.trim_end_matches('/');
        let (is_v3, rest) = match path.strip_prefix(V2) {
            Some(rest) => (false, rest.strip_prefix('/')?),
            None => (true, path.strip_prefix(V3)?.strip_prefix("/v3")?),
        };
        Some(Self { is_v3, path: rest.to_owned(), server: String::new(), text: String::new() })
    }

    pub fn has(&self, &Names(pages, old, path, new): &Names) -> bool {
        match self.is_v3 {
            true => !new.is_empty() && format!("{path}/").starts_with(&format!("{}/", self.path)),
            false => !old.is_empty() && pages.contains(&self.path.as_str()),
        }
    }

    pub fn add(&mut self, names: Names, kind: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) {
        if !self.has(&names) {
            return;
        }
        let name = match names {
            Names(.., path, new) if self.is_v3 => format!("minio{}_{new}", path.replace(['/', '-'], "_")),
            Names(_, old, ..) => format!("minio_{old}"),
        };
        let server = label("server", &self.server);
        let labelled = |(labels, value): (String, u64)| match labels.is_empty() {
            true => (server.clone(), value),
            false => (format!("{labels},{server}"), value),
        };
        write_family(&mut self.text, (&name, kind, help), samples.into_iter().map(labelled));
    }

    /// A figure that is not known has no sample.
    pub fn gauge(&mut self, names: Names, help: &str, value: impl Into<Option<u64>>) {
        self.add(names, "gauge", help, value.into().map(|value| (String::new(), value)));
    }

    /// `None` if no family belongs here.
    pub fn finish(self) -> Option<String> {
        Some(self.text).filter(|text| !text.is_empty())
    }
}
