//! Finds the bucket in a host name.

pub struct Hosts {
    /// In lower case, longest first.
    domains: Vec<String>,
    site_region: Option<String>,
}

impl Hosts {
    pub fn new(mut domains: Vec<String>, site_region: Option<String>) -> Self {
        domains.sort_by_key(|domain| std::cmp::Reverse(domain.len()));
        Self { domains, site_region }
    }

    /// The bucket in `BUCKET.DOMAIN`, `BUCKET.s3.DOMAIN`, `BUCKET.s3.REGION.DOMAIN` or `BUCKET.s3-REGION.DOMAIN`.
    /// Any other host, and these without a bucket, are addressed by path. With `s3-website` in the place of
    /// `s3` the host is the bucket's website, which the flag says.
    pub fn bucket(&self, host: &str) -> Option<(String, bool)> {
        if self.domains.is_empty() {
            return None;
        }
        let host = host.split(':').next()?.trim_end_matches('.').to_ascii_lowercase();
        let within = |domain: &String| host.strip_suffix(domain).filter(|rest| rest.is_empty() || rest.ends_with('.'));
        let mut labels: Vec<&str> = self.domains.iter().find_map(within)?.split_terminator('.').collect();
        let is_regional = |label: &str, start| label.strip_prefix(start).is_some_and(|region| self.is_region(region));
        let (endpoint_labels, is_website) = match labels[..] {
            [.., last @ ("s3" | "s3-website")] => (1, last != "s3"),
            [.., before @ ("s3" | "s3-website"), region] if self.may_be_region(region) => (2, before != "s3"),
            [.., last] if is_regional(last, "s3-website-") => (1, true),
            [.., last] if is_regional(last, "s3-") => (1, false),
            _ => (0, false),
        };
        labels.truncate(labels.len() - endpoint_labels);
        (!labels.is_empty()).then(|| (labels.join("."), is_website))
    }

    /// A site with no region takes any.
    fn may_be_region(&self, name: &str) -> bool {
        self.site_region.is_none() || self.is_region(name)
    }

    /// Tells the endpoint `s3-eu-west-1` from a bucket such as `s3-logs`.
    fn is_region(&self, name: &str) -> bool {
        let words: Vec<&str> = name.split('-').collect();
        let is_like_aws = matches!(words[..], [area, _, .., number] if area.len() == 2 && number.parse::<u8>().is_ok());
        is_like_aws || self.site_region.as_deref() == Some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_host_form_gives_its_bucket() {
        let hosts = Hosts::new(vec!["example.net".into(), "store.example.net".into()], Some("paris".into()));
        for (host, bucket) in [
            ("photos.example.net", Some("photos")),
            ("Photos.Example.NET.:9000", Some("photos")),
            ("a.b.c.s3.example.net", Some("a.b.c")),
            ("a.b.s3.eu-west-1.example.net", Some("a.b")),
            ("a.b.s3-us-gov-west-1.example.net", Some("a.b")),
            ("photos.s3-paris.example.net", Some("photos")),
            ("backup.s3.prod.example.net", Some("backup.s3.prod")),
            ("s3-logs.example.net", Some("s3-logs")),
            ("photos.store.example.net", Some("photos")),
            ("store.example.net", None),
            ("example.net", None),
            ("s3.example.net", None),
            ("s3.paris.example.net", None),
            ("s3-eu-west-1.example.net", None),
            ("badexample.net", None),
            ("[::1]:9000", None),
        ] {
            assert_eq!(hosts.bucket(host), bucket.map(|bucket| (bucket.into(), false)), "{host}");
        }
        for endpoint in ["s3-website", "s3-website.paris", "s3-website-eu-west-1"] {
            assert_eq!(hosts.bucket(&format!("a.b.{endpoint}.example.net")), Some(("a.b".into(), true)));
        }
    }
}
