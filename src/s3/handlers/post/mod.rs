//! A browser's upload by an HTML form. Once its signature and policy hold, its fields stand in for a PUT's headers.

mod policy;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::LOCATION;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use multer::{Field, Multipart};
use percent_encoding::utf8_percent_encode;

use self::policy::FormPolicy;
use super::put::Draft;
use super::tagging;
use crate::access::Resource;
use crate::auth::{AuthError, Authenticated, URI_COMPONENT, URI_PATH};
use crate::engine::records::{Event, Summary};
use crate::engine::{Algorithm, Bucket, Intake, ObjectKey, Wanted};
use crate::limits::{CONNECTION_BUFFER_BYTES, FORM_BYTES, OBJECT_TAGS, PUT_BYTES};
use crate::s3::allowance::Sender;
use crate::s3::body::RequestBody;
use crate::s3::integrity::Integrity;
use crate::s3::request::Request;
use crate::s3::response::{Quoted, Reply};
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, RequestId, Response, Result, S3Error, Service, features};

/// By name in lower case.
type Fields = BTreeMap<String, String>;

pub async fn object(
    service: &Service,
    request: &mut Request,
    body: &mut RequestBody,
    by_head: Authenticated,
    id: RequestId,
) -> Result<Response> {
    if by_head.signed.is_some() {
        return Err(AuthError::SeveralMechanisms.into());
    }
    let bucket = service.bucket_of(request).await?;
    let boundary = request.header("content-type")?.and_then(|kind| multer::parse_boundary(kind).ok());
    let boundary = boundary.ok_or_else(|| {
        Code::PreconditionFailed.saying("Bucket POST must be of the enclosure-type multipart/form-data")
    })?;

    // The parser keeps whatever it has not understood yet, so what comes before the file is bounded here.
    let (is_in_file, mut before_file, mut room) = (AtomicBool::new(false), 0, None);
    let bytes = body.form().map(|chunk| {
        let chunk = chunk?;
        if is_in_file.load(Relaxed) {
            room = None;
            return Ok(chunk);
        }
        before_file += chunk.len();
        if before_file > FORM_BYTES + 4 * CONNECTION_BUFFER_BYTES {
            return Err(too_much());
        }
        service.allowance.cover_document(&mut room, Sender::Stranger, before_file).map(|()| chunk)
    });
    let mut form = Multipart::new(bytes, boundary);
    let (fields, file) = read_fields(&mut form).await?;
    is_in_file.store(true, Relaxed);

    let of_visit = service.authenticator.for_visit(request.visit.as_deref());
    let authenticator = of_visit.as_deref().unwrap_or(&service.authenticator);
    let authenticated = authenticator.authenticate_form(|name| fields.get(name).map(String::as_str)).await?;
    service.check_region(request, authenticated.region.as_deref(), Some(&bucket))?;
    let key = fields.get("key").ok_or_else(|| {
        S3Error::invalid_argument("key", "Bucket POST must contain a field named 'key', before the file.")
    })?;
    let key = ObjectKey::new(
        key.replace("${filename}", file.file_name().unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default()),
    )?;
    let sizes = match fields.get("policy") {
        Some(policy) => FormPolicy::parse(policy)?.check(&fields, &bucket, &key, request.circumstances.time)?,
        None => 0..=PUT_BYTES,
    };
    let url = format!("{}/{}", request.url().trim_end_matches('/'), utf8_percent_encode(key.as_str(), URI_PATH));
    (request.headers, request.key) = (as_headers(&fields)?, Some(key.as_str().into()));

    let (caller, _) = service.caller(request, authenticated, id);
    caller.check_rate()?;
    caller.allow("s3:PutObject", Resource::Key(&bucket, key.as_str())).await?;
    features::refuse_unsupported(request, false)?;
    let integrity = Integrity::of(request)?;
    let mut draft = Draft::of(&caller, caller.acting_in(bucket.clone()), key.clone()).await?;
    let (algorithm, keying) =
        (integrity.algorithm().unwrap_or(Algorithm::DEFAULT), draft.prepare(&caller, None).await?);

    let (mut size, mut transfer) = (0, None);
    let bytes = stream::try_unfold(file, async |mut file| {
        Ok(file.chunk().await.map_err(malformed)?.map(|bytes| (bytes, file)))
    });
    let bytes = bytes.and_then(|bytes| {
        size += bytes.len() as u64;
        std::future::ready(if size > *sizes.end() {
            Err(wrong_size(Code::EntityTooLarge, size, "MaxSizeAllowed", *sizes.end()))
        } else {
            service.allowance.cover_transfer(&mut transfer, size).map(|()| bytes)
        })
    });
    let (wanted, stowage) = (Wanted::default().with(algorithm), draft.stowage(&service.engine));
    let staged = service.engine.stage(bytes, Intake { size: None, wanted, keying, stowage }).await?;
    if staged.digests.size < *sizes.start() {
        return Err(wrong_size(Code::EntityTooSmall, staged.digests.size, "MinSizeAllowed", *sizes.start()));
    }
    integrity.verify(&staged.digests, None)?;

    let receipt = draft.receipt();
    let written = service.engine.put_object(draft.new, staged, algorithm, Event::Posted).await?;
    let reply = receipt.announce(success(&fields, &bucket, &key, &written, &url), request, &written);
    reply.etag(written.etag).checksum(written.checksum.as_ref()).done()
}

/// Reads up to the file. What follows the file is ignored, as on AWS.
async fn read_fields<'f>(form: &mut Multipart<'f>) -> Result<(Fields, Field<'f>)> {
    let (mut fields, mut bytes) = (Fields::new(), 0);
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        let name = field.name().unwrap_or_default().to_ascii_lowercase();
        if name == "file" {
            return Ok((fields, field));
        }
        let value = String::from_utf8(field.bytes().await.map_err(malformed)?.into());
        let value = value.map_err(|_| S3Error::invalid_argument(&name, "It is not UTF-8."))?;
        bytes += name.len() + value.len();
        if bytes > FORM_BYTES {
            return Err(too_much());
        }
        match fields.get_mut(&name) {
            Some(earlier) => earlier.extend([",", &value]),
            None => drop(fields.insert(name, value)),
        }
    }
    Err(S3Error::invalid_argument("file", "POST requires exactly one file upload per request."))
}

fn as_headers(fields: &Fields) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_empty()) {
        let (name, value) = match name.as_str() {
            "acl" => ("x-amz-acl", value.clone()),
            "tagging" => {
                let tags =
                    tagging::read_set(Element::parse(value.as_bytes(), "Tagging")?.required("TagSet")?, OBJECT_TAGS)?;
                ("x-amz-tagging", form_urlencoded::Serializer::new(String::new()).extend_pairs(tags.pairs()).finish())
            }
            "x-amz-copy-source" | "x-amz-trailer" => {
                return Err(S3Error::invalid_argument(name, "A form cannot have this field."));
            }
            "cache-control" | "expires" => (name.as_str(), value.clone()),
            _ if name.starts_with("x-amz-") || name.starts_with("content-") => (name.as_str(), value.clone()),
            _ => continue,
        };
        let invalid = || S3Error::invalid_argument(name, "It cannot be the name and value of a header.");
        let (name, value) =
            (HeaderName::try_from(name).map_err(|_| invalid())?, HeaderValue::try_from(value).map_err(|_| invalid())?);
        headers.try_insert(name, value).map_err(|_| invalid())?;
    }
    Ok(headers)
}

fn success(fields: &Fields, bucket: &Bucket, key: &ObjectKey, written: &Summary, url: &str) -> Reply {
    let target = fields.get("success_action_redirect").or(fields.get("redirect"));
    if let Some(target) = target.filter(|target| target.starts_with("http") && HeaderValue::try_from(*target).is_ok()) {
        let etag = written.etag.map(|etag| Quoted(etag).to_string()).unwrap_or_default();
        let [key, etag] = [key.as_str(), &etag].map(|text| utf8_percent_encode(text, URI_COMPONENT));
        let location = format!(
            "{target}{}bucket={}&key={key}&etag={etag}",
            if target.contains('?') { '&' } else { '?' },
            bucket.name
        );
        return Reply::ok().status(StatusCode::SEE_OTHER).header(LOCATION, location);
    }
    let reply = match fields.get("success_action_status").map(String::as_str) {
        Some("200") => Reply::ok(),
        Some("201") => {
            let mut xml = Document::without_namespace("PostResponse");
            xml.text("Location", url).text("Bucket", &bucket.name).text("Key", key.as_str()).etag(written.etag);
            Reply::xml(xml).status(StatusCode::CREATED)
        }
        _ => Reply::no_content(),
    };
    reply.header(LOCATION, url)
}

fn malformed(error: multer::Error) -> S3Error {
    match error {
        multer::Error::StreamReadFailed(cause) => {
            cause.downcast::<S3Error>().map_or_else(S3Error::internal, |error| *error)
        }
        error => Code::MalformedPOSTRequest
            .saying(format!("The body of your POST request is not well-formed multipart/form-data: {error}.")),
    }
}

fn too_much() -> S3Error {
    Code::MaxPostPreDataLengthExceededError
        .saying(format!("The fields before the file have more than {FORM_BYTES} bytes."))
}

fn wrong_size(code: Code, size: u64, bound: &'static str, limit: u64) -> S3Error {
    code.saying("Your proposed upload is outside the sizes that its policy allows.")
        .detail("ProposedSize", size)
        .detail(bound, limit)
}
