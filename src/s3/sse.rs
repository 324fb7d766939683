//! The headers of server-side encryption, and the way from them to an object's data key.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::HeaderName;
use md5::{Digest, Md5};

use super::call::Caller;
use super::request::Request;
use super::response::Reply;
use super::{Code, Result, S3Error, Service};
use crate::engine::settings::{Envelope, Method};
use crate::engine::{Bucket, Error, Header, Keying};
use crate::kms::{DataKey, WrappedKey, WrappingKey};

const METHOD: HeaderName = HeaderName::from_static("x-amz-server-side-encryption");
const KEY_ID: HeaderName = HeaderName::from_static("x-amz-server-side-encryption-aws-kms-key-id");
const CONTEXT: HeaderName = HeaderName::from_static("x-amz-server-side-encryption-context");
const BUCKET_KEY: HeaderName = HeaderName::from_static("x-amz-server-side-encryption-bucket-key-enabled");
const CUSTOMER_ALGORITHM: HeaderName = HeaderName::from_static("x-amz-server-side-encryption-customer-algorithm");
const CUSTOMER_MD5: HeaderName = HeaderName::from_static("x-amz-server-side-encryption-customer-key-md5");

/// How the names of a customer key's three headers start.
pub const OF_OBJECT: &str = "x-amz-server-side-encryption-customer-";
pub const OF_COPY_SOURCE: &str = "x-amz-copy-source-server-side-encryption-customer-";

pub fn method_name(method: Method) -> &'static str {
    if method == Method::Kms { "aws:kms" } else { "AES256" }
}

pub fn parse_method(name: &str) -> Result<Method> {
    match name {
        "AES256" => Ok(Method::S3),
        "aws:kms" => Ok(Method::Kms),
        "aws:kms:dsse" | "aws:fsx" => Err(S3Error::not_implemented(format_args!("The encryption method {name}"))),
        _ => Err(S3Error::invalid_argument(METHOD.as_str(), "The encryption method specified is not supported")),
    }
}

pub fn customer_key(caller: &Caller<'_>, prefix: &str) -> Result<Option<WrappingKey>> {
    let request = caller.request;
    if !request.headers.keys().any(|name| name.as_str().starts_with(prefix)) {
        return Ok(None);
    }
    let [algorithm, key, md5] = ["algorithm", "key", "key-md5"].map(|end| request.header(&format!("{prefix}{end}")));
    let invalid = |end: &str, why: &str| Err(S3Error::invalid_argument(&format!("{prefix}{end}"), why));
    let key = key?.map(|key| BASE64.decode(key).ok().and_then(|key| <[u8; 32]>::try_from(key).ok()));
    match (algorithm?, key, md5?) {
        (None, None, None) => Ok(None),
        _ if !request.circumstances.is_secure && !caller.service.tunables.takes_customer_keys_over_http() => Err(Code::InvalidArgument.saying(
            "Requests specifying Server Side Encryption with Customer provided keys must be made over a secure connection.",
        )),
        (None, ..) => invalid("algorithm", "A customer's key needs an encryption algorithm."),
        (Some(name), ..) if name != "AES256" => {
            Err(Code::InvalidEncryptionAlgorithmError.saying("The Encryption request you specified is not valid. Supported value: AES256."))
        }
        (_, None | Some(None), _) => invalid("key", "It must be the base64 of 32 bytes."),
        (_, Some(Some(key)), md5) if md5 != Some(&BASE64.encode(Md5::digest(key))) => {
            invalid("key-md5", "The calculated MD5 hash of the key did not match the hash that was provided.")
        }
        (_, Some(Some(key)), _) => Ok(Some(WrappingKey::new(&key))),
    }
}

/// How a new object is to be encrypted.
pub struct Choice {
    envelope: Envelope,
    customer: Option<WrappingKey>,
}

impl Choice {
    /// What the request asks for, or else its bucket, or else the server.
    pub fn of(caller: &Caller<'_>, bucket: &Bucket) -> Result<Option<Self>> {
        let (request, default) = (caller.request, bucket.encryption.as_ref());
        let asked = request.header(METHOD.as_str())?.map(parse_method).transpose()?;
        let (key_id, context) = (request.header(KEY_ID.as_str())?, request.header(CONTEXT.as_str())?);
        let customer = customer_key(caller, OF_OBJECT)?;
        if asked != Some(Method::Kms) && key_id.or(context).is_some() {
            return Err(S3Error::invalid_argument(METHOD.as_str(), "A KMS key or context needs the method aws:kms."));
        } else if asked.is_some() && customer.is_some() {
            return Err(S3Error::invalid_argument(
                METHOD.as_str(),
                "It cannot be given together with a customer's key.",
            ));
        } else if customer.is_some() && default.is_some_and(|default| default.blocks_customer_keys == Some(true)) {
            return Err(Code::AccessDenied.saying("Access Denied: this bucket has blocked uploads with SSE-C."));
        }
        let is_context = |text: &str| {
            BASE64.decode(text).is_ok_and(|json| serde_json::from_slice::<serde_json::Map<_, _>>(&json).is_ok())
        };
        if !context.is_none_or(is_context) {
            return Err(S3Error::invalid_argument(CONTEXT.as_str(), "It must be the base64 of a JSON object."));
        }

        let method =
            customer.as_ref().map(|_| Method::Customer).or(asked).or(default.and_then(|default| default.method));
        let Some(method) = method.or_else(|| **caller.service.tunables.encryption.load()) else { return Ok(None) };
        let of_bucket = default.and_then(|default| default.key_id.as_deref()).filter(|_| method == Method::Kms);
        let key_id =
            customer.is_none().then(|| key_id.or(of_bucket).unwrap_or(caller.service.kms.default_key()).to_owned());
        let bucket_key = request.header(BUCKET_KEY.as_str())?.map(|value| value.eq_ignore_ascii_case("true"));
        let bucket_key =
            method == Method::Kms && bucket_key.or(default.and_then(|default| default.bucket_key)).unwrap_or(false);
        Ok(Some(Self {
            envelope: Envelope { method, key_id, sealed: Vec::new(), context: context.map(Into::into), bucket_key },
            customer,
        }))
    }

    pub fn method(&self) -> Method {
        self.envelope.method
    }

    /// Wraps `key`, or a new data key.
    pub async fn seal(self, service: &Service, key: Option<DataKey>) -> Result<(Envelope, Keying)> {
        let key = key.unwrap_or_else(|| DataKey::generate(&*service.entropy));
        let sealed = match (&self.customer, &self.envelope.key_id) {
            (Some(customer), _) => customer.seal(&key, &*service.entropy),
            (None, key_id) => {
                service.kms.wrap(key_id.as_deref().unwrap_or_default(), &key).await.map_err(Error::from)?.sealed
            }
        };
        let keying = Keying { key, hides_md5: self.method().hides_md5() };
        Ok((Envelope { sealed, ..self.envelope }, keying))
    }
}

/// The headers that ask for an envelope like this.
pub fn as_requested(envelope: Option<&Envelope>) -> Vec<Header> {
    let Some(Envelope { method, key_id, .. }) = envelope else { return Vec::new() };
    let header = |name: HeaderName, value: &str| Header { name: name.as_str().into(), value: value.into() };
    let named = header(if *method == Method::Customer { CUSTOMER_ALGORITHM } else { METHOD }, method_name(*method));
    key_id.iter().filter(|_| *method == Method::Kms).map(|id| header(KEY_ID, id)).chain([named]).collect()
}

/// Whether the request names a method of its own.
pub fn is_requested(request: &Request) -> Result<bool> {
    Ok(request.header(METHOD.as_str())?.or(request.header(CUSTOMER_ALGORITHM.as_str())?).is_some())
}

/// A read cannot ask for encryption.
pub fn refuse_on_read(request: &Request) -> Result<()> {
    match request.header(METHOD.as_str())?.or(request.header(KEY_ID.as_str())?) {
        Some(_) => Err(S3Error::invalid_argument(METHOD.as_str(), "The header is not supported for this operation.")),
        None => Ok(()),
    }
}

/// Checks that a customer's key is given if, and only if, one is needed, and returns the data key that it opens.
pub fn open_as_customer(caller: &Caller<'_>, envelope: Option<&Envelope>, prefix: &str) -> Result<Option<DataKey>> {
    match (envelope.filter(|envelope| envelope.method == Method::Customer), customer_key(caller, prefix)?) {
        (None, None) => Ok(None),
        (None, Some(_)) => Err(Code::InvalidRequest.saying("The encryption parameters are not applicable to this object.")),
        (Some(_), None) => Err(Code::InvalidRequest.saying(
            "The object was stored using a form of Server Side Encryption. The correct parameters must be provided to retrieve the object.",
        )),
        (Some(envelope), Some(key)) => key.open(&envelope.sealed).map(Some).ok_or_else(|| match caller.upload.is_some() && prefix == OF_OBJECT {
            true => Code::InvalidRequest.saying("The provided encryption parameters did not match the ones used originally."),
            false => Code::AccessDenied.saying("Access Denied: the customer key is not the one that the object was stored with."),
        }),
    }
}

/// The data key in an envelope of any method.
pub async fn open(caller: &Caller<'_>, envelope: Option<&Envelope>, prefix: &str) -> Result<Option<DataKey>> {
    match (open_as_customer(caller, envelope, prefix)?, envelope) {
        (None, Some(Envelope { key_id: Some(key_id), sealed, .. })) => {
            let wrapped = WrappedKey { key_id: key_id.clone(), sealed: sealed.clone() };
            Ok(Some(caller.service.kms.unwrap(&wrapped).await.map_err(Error::from)?))
        }
        (key, _) => Ok(key),
    }
}

impl Reply {
    pub fn encryption(self, envelope: Option<&Envelope>, request: &Request) -> Self {
        let Some(envelope) = envelope else { return self };
        match envelope.method {
            Method::S3 => self.header(METHOD, method_name(Method::S3)),
            Method::Kms => self
                .header(METHOD, method_name(Method::Kms))
                .optional(KEY_ID, envelope.key_id.as_ref())
                .optional(CONTEXT, envelope.context.as_ref().filter(|_| !request.method.is_safe()))
                .optional(BUCKET_KEY, envelope.bucket_key.then_some(true)),
            Method::Customer => self
                .header(CUSTOMER_ALGORITHM, "AES256")
                .optional(CUSTOMER_MD5, request.header(CUSTOMER_MD5.as_str()).ok().flatten()),
        }
    }
}
