//! Writes a response's XML straight into one string. Every value is escaped.

use std::fmt::{self, Display, Write};

use jiff::fmt::temporal::DateTimePrinter;

use crate::access::Accounts;
use crate::engine::{AccountId, Checksum, ETag, Time};

pub struct Document {
    out: String,
    root: &'static str,
}

impl Document {
    pub fn new(root: &'static str) -> Self {
        Self::start(root, r#" xmlns="http://s3.amazonaws.com/doc/2006-03-01/""#)
    }

    pub fn without_namespace(root: &'static str) -> Self {
        Self::start(root, "")
    }

    fn start(root: &'static str, attributes: &str) -> Self {
        Self { out: format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{attributes}>"), root }
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.out.reserve(bytes);
    }

    pub fn finish(mut self) -> String {
        self.close(self.root);
        self.out
    }

    #[inline]
    pub fn element(&mut self, name: &str, children: impl FnOnce(&mut Self)) -> &mut Self {
        self.element_with(name, "", children)
    }

    /// `attributes` starts with a space, and is written as it is.
    #[inline]
    pub fn element_with(
        &mut self,
        name: &str,
        attributes: &'static str,
        children: impl FnOnce(&mut Self),
    ) -> &mut Self {
        self.out.push('<');
        self.out.push_str(name);
        self.out.push_str(attributes);
        self.out.push('>');
        children(self);
        self.close(name)
    }

    #[inline]
    fn close(&mut self, name: &str) -> &mut Self {
        self.out.push_str("</");
        self.out.push_str(name);
        self.out.push('>');
        self
    }

    /// Text inside the element that is open.
    pub fn content(&mut self, value: impl Display) {
        let _ = write!(Escaped(&mut self.out), "{value}");
    }

    pub fn text(&mut self, name: &str, value: impl Display) -> &mut Self {
        self.element(name, |xml| xml.content(value))
    }

    /// `text` without the cost of formatting, for what a listing writes thousands of times.
    #[inline(always)]
    pub fn string(&mut self, name: &str, value: &str) -> &mut Self {
        self.element(name, |xml| _ = Escaped(&mut xml.out).write_str(value))
    }

    pub fn optional(&mut self, name: &str, value: Option<impl Display>) -> &mut Self {
        value.into_iter().fold(self, |xml, value| xml.text(name, value))
    }

    pub fn time(&mut self, name: &str, time: Time) -> &mut Self {
        static PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        self.element(name, |xml| _ = PRINTER.print_timestamp(&time.timestamp(), &mut xml.out))
    }

    pub fn etag(&mut self, etag: Option<ETag>) -> &mut Self {
        etag.into_iter().fold(self, |xml, etag| xml.element("ETag", |xml| _ = write!(xml.out, "&quot;{etag}&quot;")))
    }

    pub fn checksum(&mut self, checksum: Option<&Checksum>) -> &mut Self {
        checksum
            .into_iter()
            .fold(self, |xml, checksum| xml.text(&format!("Checksum{}", checksum.algorithm.name()), checksum))
    }

    /// An object's checksum, and its type.
    pub fn typed_checksum(&mut self, checksum: Option<&Checksum>) -> &mut Self {
        self.checksum(checksum).optional("ChecksumType", checksum.map(|checksum| checksum.kind().name()))
    }

    /// The `ID` and `DisplayName` of an account.
    pub fn account(&mut self, id: AccountId, accounts: &Accounts) {
        match accounts.get(id) {
            Some((account, canonical)) => self.string("ID", canonical).string("DisplayName", &account.name),
            None => self.text("ID", id.canonical_id()),
        };
    }

    pub fn owner(&mut self, name: &str, id: AccountId, accounts: &Accounts) -> &mut Self {
        self.element(name, |xml| xml.account(id, accounts))
    }
}

fn is_special(byte: u8) -> bool {
    (byte < b' ') | (byte == b'&') | (byte == b'<') | (byte == b'>') | (byte == b'"')
}

struct Escaped<'s>(&'s mut String);

impl Write for Escaped<'_> {
    /// Control characters become references, as on AWS. A parser would change or refuse them as they are.
    #[inline]
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        // With no early exit, this search takes many bytes at a time.
        let has_special = text.bytes().fold(false, |found, byte| found | is_special(byte));
        while has_special && let Some(at) = text.bytes().position(is_special) {
            self.0.push_str(&text[..at]);
            match text.as_bytes()[at] {
                b'&' => self.0.push_str("&amp;"),
                b'<' => self.0.push_str("&lt;"),
                b'>' => self.0.push_str("&gt;"),
                b'"' => self.0.push_str("&quot;"),
                b'\n' => self.0.push('\n'),
                control => write!(self.0, "&#x{control:x};")?,
            }
            text = &text[at + 1..];
        }
        self.0.push_str(text);
        Ok(())
    }
}
