//! A request that can be changed in any way, before or after it is signed.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Mode, Signer};

/// Percent-encodes all but the unreserved characters.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

#[derive(Clone)]
pub struct Request {
    pub method: &'static str,
    /// The path and query, as they are sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
    /// In an `aws-chunked` body, each chunk and each line after the last chunk is one piece.
    pub pieces: Vec<Vec<u8>>,
}

impl Request {
    pub fn new(method: &'static str, target: &str) -> Self {
        Self { method, target: target.into(), headers: Vec::new(), pieces: Vec::new() }.header("host", "localhost")
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    pub fn put(target: &str, body: impl AsRef<[u8]>) -> Self {
        Self::new("PUT", target).body(body)
    }

    pub fn body(self, body: impl AsRef<[u8]>) -> Self {
        Self { pieces: vec![body.as_ref().to_vec()], ..self }
    }

    /// Replaces any header of this name.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self.append(name, value)
    }

    pub fn append(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn parameter(mut self, name: &str, value: &str) -> Self {
        let separator = if self.target.contains('?') { '&' } else { '?' };
        self.target += &format!("{separator}{}={}", escape(name), escape(value));
        self
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn signed(self, mode: Mode) -> Self {
        Signer::root().sign(mode, self)
    }

    /// Has the body's true length, unless a header says how the body ends.
    pub fn head(&self) -> Vec<u8> {
        let mut head = format!("{} {} HTTP/1.1\r\n", self.method, self.target);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        if !self.pieces.is_empty() && self.value("content-length").or(self.value("transfer-encoding")).is_none() {
            head += &format!("content-length: {}\r\n", self.pieces.iter().map(Vec::len).sum::<usize>());
        }
        (head + "\r\n").into()
    }

    pub fn wire_body(&self) -> Vec<u8> {
        let body = self.pieces.concat();
        if self.value("transfer-encoding").is_none() {
            return body;
        }
        // A prime, so that the two framings never line up.
        let chunks = body.chunks(4093).chain([&[][..]]);
        chunks
            .map(|chunk| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())
            .collect::<Vec<_>>()
            .concat()
    }

    pub fn bytes(&self) -> Vec<u8> {
        [self.head(), self.wire_body()].concat()
    }
}
