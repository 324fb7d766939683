//! Reads a small text file, whether it was saved as UTF-8 or, with a byte-order mark, as UTF-16.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Far above any real config, and low enough that naming a disk image by mistake fails at once.
const MAX_BYTES: usize = 4 << 20;

pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count();
        return Err(io::Error::other(format!("line {line} is not valid {}; save the file as UTF-8", encoding.name())));
    }
    Ok(text.into_owned())
}
