//! Byte ranges, as a download and as a copy ask for them.

use std::ops::Range;

use super::{Code, Result, S3Error};

/// `bytes=FIRST-LAST`, where one of the two may be missing. A number too large for 64 bits is past any end.
fn parse(header: &str) -> Option<(Option<u64>, Option<u64>)> {
    let number = |text: &str| match text.trim() {
        "" => Some(None),
        digits if digits.bytes().all(|byte| byte.is_ascii_digit()) => Some(Some(digits.parse().unwrap_or(u64::MAX))),
        _ => None,
    };
    let (first, last) = header.strip_prefix("bytes=")?.split_once('-')?;
    Some((number(first)?, number(last)?))
}

/// `None` means the whole object: like AWS, this ignores a header that it cannot read or that has several ranges.
pub fn for_download(header: &str, size: u64) -> Result<Option<Range<u64>>> {
    let range = match parse(header) {
        Some((Some(first), None)) => first..size,
        Some((Some(first), Some(last))) if first <= last => first..size.min(last.saturating_add(1)),
        Some((None, Some(count))) if size > 0 || count == 0 => size.saturating_sub(count)..size,
        _ => return Ok(None),
    };
    if range.is_empty() {
        return Err(Code::InvalidRange
            .saying("The requested range is not satisfiable")
            .detail("RangeRequested", header)
            .detail("ActualObjectSize", size)
            .header(http::header::CONTENT_RANGE, format_args!("bytes */{size}")));
    }
    Ok(Some(range))
}

pub fn for_copy(header: &str, size: u64) -> Result<Range<u64>> {
    let invalid = |why: String| Err(S3Error::invalid_argument("x-amz-copy-source-range", why));
    match parse(header) {
        Some((Some(first), Some(last))) if first <= last && last < size => Ok(first..last + 1),
        Some((Some(first), Some(last))) if first <= last => {
            invalid(format!("Range specified is not valid for source object of size: {size}"))
        }
        _ => {
            invalid("It must have the form bytes=first-last, with the zero-based offsets of the bytes to copy.".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_of_ten_bytes_are_cut_ignored_or_refused_as_on_aws() {
        for (header, expected) in [
            ("bytes=0-0", Ok(Some(0..1))),
            ("bytes=5-15", Ok(Some(5..10))),
            ("bytes=5-99999999999999999999999", Ok(Some(5..10))),
            ("bytes=9-", Ok(Some(9..10))),
            ("bytes=-3", Ok(Some(7..10))),
            ("bytes=-30", Ok(Some(0..10))),
            ("bytes=5-2", Ok(None)),
            ("bytes=0-1,3-4", Ok(None)),
            ("bytes=-", Ok(None)),
            ("lines=0-1", Ok(None)),
            ("bytes=10-", Err(Code::InvalidRange)),
            ("bytes=-0", Err(Code::InvalidRange)),
        ] {
            assert_eq!(for_download(header, 10).map_err(|error| error.code()), expected, "{header}");
        }
    }
}
