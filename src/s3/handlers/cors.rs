//! CORS: a bucket's rules, or else the server's origins. No answer ever allows credentials.

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, VARY,
};

use crate::engine::Bucket;
use crate::engine::settings::CorsRule;
use crate::limits::{BROWSER_SETTING_BYTES, CORS_RULES};
use crate::s3::call::Call;
use crate::s3::request::Request;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error, Service};

const ROOT: &str = "CORSConfiguration";
const METHODS: [&str; 5] = ["GET", "PUT", "POST", "DELETE", "HEAD"];

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let rules = bucket
        .cors
        .as_ref()
        .ok_or_else(|| Code::NoSuchCORSConfiguration.saying("The CORS configuration does not exist"))?;
    let mut xml = Document::new(ROOT);
    for rule in rules {
        xml.element("CORSRule", |xml| {
            xml.optional("ID", rule.id.as_ref());
            let lists = [
                ("AllowedOrigin", &rule.origins),
                ("AllowedMethod", &rule.methods),
                ("AllowedHeader", &rule.headers),
                ("ExposeHeader", &rule.exposed_headers),
            ];
            for (name, values) in lists {
                values.iter().for_each(|value| _ = xml.text(name, value));
            }
            xml.optional("MaxAgeSeconds", rule.max_age);
        });
    }
    Reply::xml(xml).done()
}

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let rules = read(&call.short_xml(ROOT, BROWSER_SETTING_BYTES).await?)?;
    call.update_bucket(bucket, |record| record.cors = Some(rules.clone())).await?;
    Reply::ok().done()
}

pub fn read(config: &Element) -> Result<Vec<CorsRule>> {
    let rules = config.only(&["CORSRule"])?.all("CORSRule").map(read_rule).collect::<Result<Vec<_>>>()?;
    if !(1..=CORS_RULES).contains(&rules.len()) {
        return Err(S3Error::malformed_xml(format_args!("it must have 1 to {CORS_RULES} rules")));
    }
    Ok(rules)
}

fn read_rule(rule: &Element) -> Result<CorsRule> {
    rule.only(&["ID", "AllowedOrigin", "AllowedMethod", "AllowedHeader", "ExposeHeader", "MaxAgeSeconds"])?;
    let list = |name: &str, wildcards: usize| {
        let values: Vec<String> = rule.all(name).map(|value| value.text.trim().into()).collect();
        match values.iter().find(|value| value.matches('*').count() > wildcards || value.contains(char::is_control)) {
            Some(value) => Err(Code::InvalidRequest
                .saying(format!("{name} {value:?} has too many wildcards, or a control character."))),
            None => Ok(values),
        }
    };
    let (origins, methods) = (list("AllowedOrigin", 1)?, list("AllowedMethod", 0)?);
    if origins.is_empty() || methods.is_empty() {
        return Err(S3Error::malformed_xml("a CORSRule needs an AllowedOrigin and an AllowedMethod"));
    } else if let Some(method) = methods.iter().find(|method| !METHODS.contains(&method.as_str())) {
        return Err(Code::InvalidRequest
            .saying(format!("Found unsupported HTTP method in CORS config. Unsupported method is {method}")));
    }
    let (headers, exposed_headers) = (list("AllowedHeader", 1)?, list("ExposeHeader", 1)?);
    Ok(CorsRule {
        id: rule.word("ID")?.map(Into::into),
        origins,
        methods,
        headers,
        exposed_headers,
        max_age: rule.value("MaxAgeSeconds")?,
    })
}

fn fits(patterns: &[String], text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    patterns.iter().map(|pattern| pattern.to_ascii_lowercase()).any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => text == pattern,
    })
}

/// Adds the headers for a request that a rule allows. If none does, the reply comes back as the error.
async fn permit(service: &Service, request: &Request, reply: Reply) -> Result<Reply, Reply> {
    let header = |name| request.header(name).ok().flatten();
    let Some(origin) = header("origin") else { return Err(reply) };
    let bucket = match service.bucket_of(request).await {
        // The bucket may have rules of its own.
        Err(error) if error.code().status().is_server_error() => return Err(reply),
        bucket => bucket.ok(),
    };
    let (all, methods) = (vec!["*".to_owned()], METHODS.map(String::from).into());
    let origins =
        service.tunables.allow_origins.load().iter().map(|origin| origin.trim_end_matches('/').into()).collect();
    let of_server =
        [CorsRule { id: None, origins, methods, headers: all.clone(), exposed_headers: all, max_age: None }];
    let rules = bucket.as_ref().and_then(|bucket| bucket.cors.as_deref()).unwrap_or(&of_server);

    let method = header("access-control-request-method").unwrap_or(request.method.as_str());
    let asked = header("access-control-request-headers");
    let names = || asked.into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
    let allows = |rule: &&CorsRule| {
        fits(&rule.origins, origin)
            && rule.methods.iter().any(|allowed| allowed == method)
            && names().all(|name| fits(&rule.headers, name))
    };
    let reply = reply.header(VARY, "Origin, Access-Control-Request-Headers, Access-Control-Request-Method");
    let Some(rule) = rules.iter().find(allows) else { return Err(reply) };
    Ok(reply
        .header(ACCESS_CONTROL_ALLOW_ORIGIN, if rule.origins.iter().any(|origin| origin == "*") { "*" } else { origin })
        .header(ACCESS_CONTROL_ALLOW_METHODS, rule.methods.join(", "))
        .optional(
            ACCESS_CONTROL_ALLOW_HEADERS,
            asked.map(|_| names().collect::<Vec<_>>().join(", ").to_ascii_lowercase()),
        )
        .optional(ACCESS_CONTROL_EXPOSE_HEADERS, Some(rule.exposed_headers.join(", ")).filter(|list| !list.is_empty()))
        .optional(ACCESS_CONTROL_MAX_AGE, rule.max_age))
}

pub async fn preflight(service: &Service, request: &Request) -> Result<Response> {
    if request.header("origin")?.and(request.header("access-control-request-method")?).is_none() {
        return Err(Code::BadRequest
            .saying("Insufficient information. The headers Origin and Access-Control-Request-Method are needed."));
    }
    let refused =
        |_| Code::AccessForbidden.saying("CORSResponse: no CORS rule allows this origin, method and headers.");
    permit(service, request, Reply::ok()).await.map_err(refused)?.done()
}

/// Lets a page read the response, whether it is an error or not, if a rule allows that.
pub async fn decorate(service: &Service, request: &Request, response: Response) -> Response {
    let (Ok(reply) | Err(reply)) = permit(service, request, response.into()).await;
    reply.into()
}
