//! The digests that a client sends to protect a body: `Content-MD5`, and one checksum in a header or a trailer.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::HeaderName;

use super::chunked::malformed_trailer;
use super::request::Request;
use super::{Code, Result, S3Error};
use crate::engine::{Algorithm, Checksum, Digests, Error};

pub fn header(algorithm: Algorithm) -> HeaderName {
    HeaderName::from_static(match algorithm {
        Algorithm::Crc32 => "x-amz-checksum-crc32",
        Algorithm::Crc32c => "x-amz-checksum-crc32c",
        Algorithm::Crc64Nvme => "x-amz-checksum-crc64nvme",
        Algorithm::Sha1 => "x-amz-checksum-sha1",
        Algorithm::Sha256 => "x-amz-checksum-sha256",
    })
}

pub fn algorithm(name: &str) -> Result<Algorithm> {
    let only_on_aws = ["SHA512", "MD5", "XXHASH64", "XXHASH3", "XXHASH128"];
    Algorithm::parse(name).ok_or_else(|| match only_on_aws.iter().find(|known| known.eq_ignore_ascii_case(name)) {
        Some(name) => S3Error::not_implemented(format_args!("The checksum algorithm {name}")),
        None => Code::InvalidRequest
            .saying(format!("Checksum algorithm {name} is unsupported. Use CRC32, CRC32C, CRC64NVME, SHA1 or SHA256.")),
    })
}

/// The algorithm that a header names.
pub fn named_algorithm(request: &Request, header: &str) -> Result<Option<Algorithm>> {
    request.header(header)?.map(algorithm).transpose()
}

/// The one `x-amz-checksum-*` header with a value, if there is one.
pub fn header_checksum(request: &Request) -> Result<Option<Checksum>> {
    let mut found = None;
    for algorithm in Algorithm::ALL {
        if let Some(text) = request.header(header(algorithm).as_str())?
            && found.replace(parse(algorithm, text)?).is_some()
        {
            return Err(several());
        }
    }
    Ok(found)
}

fn parse(algorithm: Algorithm, text: &str) -> Result<Checksum> {
    let invalid = || Code::InvalidRequest.saying(format!("Value for {} header is invalid.", header(algorithm)));
    Checksum::parse(algorithm, text).ok_or_else(invalid)
}

fn several() -> S3Error {
    Code::InvalidRequest.saying("Expecting a single x-amz-checksum- header. Multiple checksum Types are not allowed.")
}

pub struct Integrity {
    md5: Option<[u8; 16]>,
    claim: Claim,
}

enum Claim {
    None,
    Header(Checksum),
    Trailer(Algorithm),
    /// Only named, for the server to compute.
    Named(Algorithm),
}

impl Integrity {
    pub fn of(request: &Request) -> Result<Self> {
        let trailer = request.header("x-amz-trailer")?.map(|name| {
            let name = name.to_ascii_lowercase();
            let unknown =
                || Code::InvalidRequest.saying("The value specified in the x-amz-trailer header is not supported");
            algorithm(name.strip_prefix("x-amz-checksum-").ok_or_else(unknown)?)
        });
        let by_sdk = named_algorithm(request, "x-amz-sdk-checksum-algorithm")?;
        let claim = match (header_checksum(request)?, trailer.transpose()?) {
            (Some(_), Some(_)) => return Err(several()),
            (Some(checksum), None) => Claim::Header(checksum),
            (None, Some(algorithm)) => Claim::Trailer(algorithm),
            (None, None) if by_sdk.is_some() && !request.is_presigned => {
                return Err(Code::InvalidRequest.saying(
                    "x-amz-sdk-checksum-algorithm specified, but no corresponding x-amz-checksum-* or x-amz-trailer \
                     headers were found.",
                ));
            }
            (None, None) => {
                by_sdk.or(named_algorithm(request, "x-amz-checksum-algorithm")?).map_or(Claim::None, Claim::Named)
            }
        };
        Ok(Self { claim, ..Self::md5_only(request)? })
    }

    /// For a request whose checksum headers describe something other than its body.
    pub fn md5_only(request: &Request) -> Result<Self> {
        let md5 = request.headers.get("content-md5").map(|text| {
            let digest = BASE64.decode(text).ok().and_then(|digest| digest.try_into().ok());
            digest.ok_or_else(|| Code::InvalidDigest.saying("The Content-MD5 you specified was invalid."))
        });
        Ok(Self { md5: md5.transpose()?, claim: Claim::None })
    }

    pub fn algorithm(&self) -> Option<Algorithm> {
        match &self.claim {
            Claim::None => None,
            Claim::Header(checksum) => Some(checksum.algorithm),
            Claim::Trailer(algorithm) | Claim::Named(algorithm) => Some(*algorithm),
        }
    }

    /// Either kind of digest will do.
    pub fn required(self) -> Result<Self> {
        if self.md5.is_none() && matches!(self.claim, Claim::None | Claim::Named(_)) {
            return Err(Code::InvalidRequest
                .saying("Missing required header for this request: Content-MD5 OR x-amz-checksum-*"));
        }
        Ok(self)
    }

    pub fn verify(&self, digests: &Digests, trailer: Option<&(String, String)>) -> Result<()> {
        if self.md5.is_some_and(|md5| md5 != digests.md5) {
            return Err(Error::BadDigest("Content-MD5").into());
        }
        let expected = match (&self.claim, trailer) {
            (Claim::Trailer(algorithm), Some((name, value))) if header(*algorithm) == name.as_str() => {
                &parse(*algorithm, value)?
            }
            (Claim::Trailer(algorithm), _) => {
                return Err(malformed_trailer(&format!("{} is missing", header(*algorithm))));
            }
            (_, Some((name, _))) => return Err(malformed_trailer(&format!("x-amz-trailer does not announce {name}"))),
            (Claim::Header(checksum), None) => checksum,
            (Claim::None | Claim::Named(_), None) => return Ok(()),
        };
        if digests.get(expected.algorithm) == Some(expected) {
            Ok(())
        } else {
            Err(Error::BadDigest(expected.algorithm.name()).into())
        }
    }
}
