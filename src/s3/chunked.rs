//! Removes `aws-chunked` framing, verifying each chunk's signature and keeping the trailers.
//!
//! A chunk's bytes are passed on before its signature is checked, so that no size of chunk needs memory. That is
//! safe because nothing is committed until the whole body has passed.

use bytes::Bytes;

use super::{Code, Result, S3Error};
use crate::auth::ChunkVerifier;
use crate::limits::CHUNK_LINE_BYTES;

pub struct Decoder {
    verifier: Option<Box<ChunkVerifier>>,
    has_trailer: bool,
    state: State,
    line: Vec<u8>,
    /// Of the present chunk.
    signature: String,
    /// S3 takes one trailer, a checksum.
    trailer: Option<(String, String)>,
    is_trailer_signed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Header,
    Data(u64),
    DataEnd,
    /// Counts the lines read so far.
    Trailers(u8),
}

/// A checksum, its signature, and the blank lines that clients put around them.
const TRAILER_LINES: u8 = 6;

impl Decoder {
    pub fn new(verifier: Option<Box<ChunkVerifier>>, has_trailer: bool) -> Self {
        let (line, signature) = Default::default();
        Self { verifier, has_trailer, state: State::Header, line, signature, trailer: None, is_trailer_signed: false }
    }

    /// Takes bytes off the front of `input` until it has payload to return, or the input is used up.
    pub fn decode(&mut self, input: &mut Bytes) -> Result<Option<Bytes>> {
        while !input.is_empty() {
            if let State::Data(left) = self.state {
                let data = input.split_to(usize::try_from(left).unwrap_or(usize::MAX).min(input.len()));
                self.verifier.iter_mut().for_each(|verifier| verifier.update(&data));
                self.state =
                    if left == data.len() as u64 { State::DataEnd } else { State::Data(left - data.len() as u64) };
                return Ok(Some(data));
            }
            let end = memchr::memchr(b'\n', input);
            let part = input.split_to(end.map_or(input.len(), |end| end + 1));
            if self.line.len() + part.len() > CHUNK_LINE_BYTES {
                return Err(malformed(&format!("a line is longer than {CHUNK_LINE_BYTES} bytes")));
            }
            self.line.extend_from_slice(&part);
            if end.is_some() {
                self.end_line()?;
            }
        }
        Ok(None)
    }

    /// Checks that the body has ended where it may, and returns its trailer's name and value.
    pub fn finish(&mut self) -> Result<Option<(String, String)>> {
        if !matches!(self.state, State::Trailers(_)) {
            return Err(Code::IncompleteBody.saying("The body ended before its last aws-chunked chunk."));
        }
        self.end_line()?;
        if self.has_trailer && self.verifier.is_some() && !self.is_trailer_signed {
            return Err(malformed_trailer("x-amz-trailer-signature is missing"));
        }
        Ok(self.trailer.take())
    }

    fn end_line(&mut self) -> Result<()> {
        let line = std::mem::take(&mut self.line);
        let line = str::from_utf8(&line).map_err(|_| malformed("a line is not text"))?.trim_end_matches(['\r', '\n']);
        self.state = match self.state {
            State::Header => self.start_chunk(line)?,
            State::DataEnd if line.is_empty() => self.end_chunk().map(|()| State::Header)?,
            State::DataEnd | State::Data(_) => return Err(malformed("a chunk is longer than its size says")),
            State::Trailers(TRAILER_LINES) => return Err(malformed_trailer("there are too many lines")),
            State::Trailers(count) => self.take_trailer(line).map(|()| State::Trailers(count + 1))?,
        };
        Ok(())
    }

    fn start_chunk(&mut self, line: &str) -> Result<State> {
        let (size, extension) = line.split_once(';').unwrap_or((line, ""));
        let size =
            u64::from_str_radix(size, 16).map_err(|_| malformed("a chunk's size is not a hexadecimal number"))?;
        extension.strip_prefix("chunk-signature=").unwrap_or_default().clone_into(&mut self.signature);
        if size > 0 { Ok(State::Data(size)) } else { self.end_chunk().map(|()| State::Trailers(0)) }
    }

    fn end_chunk(&mut self) -> Result<()> {
        Ok(self.verifier.as_mut().map_or(Ok(()), |verifier| verifier.end_chunk(&self.signature))?)
    }

    fn take_trailer(&mut self, line: &str) -> Result<()> {
        if line.is_empty() {
            return Ok(());
        }
        let (name, value) = line.split_once(':').ok_or_else(|| malformed_trailer("a line has no colon"))?;
        let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
        match &mut self.verifier {
            _ if !self.has_trailer || self.is_trailer_signed => {
                Err(malformed_trailer(&format!("{name} is not expected")))
            }
            Some(verifier) if name == "x-amz-trailer-signature" => {
                let signed = self.trailer.as_ref().map(|(name, value)| format!("{name}:{value}\n")).unwrap_or_default();
                self.is_trailer_signed = true;
                Ok(verifier.end_trailers(&signed, value)?)
            }
            _ if self.trailer.is_some() => Err(malformed_trailer("there is more than one trailer")),
            _ => {
                self.trailer = Some((name, value.into()));
                Ok(())
            }
        }
    }
}

fn malformed(why: &str) -> S3Error {
    Code::InvalidRequest.saying(format!("The aws-chunked body is malformed: {why}."))
}

pub fn malformed_trailer(why: &str) -> S3Error {
    Code::MalformedTrailerError.saying(format!("The request's trailing data is malformed: {why}."))
}
