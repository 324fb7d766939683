//! A bucket's website configuration.

use crate::engine::Bucket;
use crate::engine::settings::{Redirect, RoutingRule, Website};
use crate::limits::{BROWSER_SETTING_BYTES, ROUTING_RULES};
use crate::s3::call::Call;
use crate::s3::response::Reply;
use crate::s3::xml::{Document, Element};
use crate::s3::{Code, Response, Result, S3Error};

const ROOT: &str = "WebsiteConfiguration";
const REDIRECT_ALL: &str = "RedirectAllRequestsTo";

pub fn of(bucket: &Bucket) -> Result<&Website> {
    bucket.website.as_ref().ok_or_else(|| {
        Code::NoSuchWebsiteConfiguration.saying("The specified bucket does not have a website configuration")
    })
}

pub async fn get(_: Call<'_>, bucket: Bucket) -> Result<Response> {
    let (site, mut xml) = (of(&bucket)?, Document::new(ROOT));
    site.redirect_all.iter().for_each(|target| write_redirect(&mut xml, REDIRECT_ALL, target));
    site.index.iter().for_each(|suffix| _ = xml.element("IndexDocument", |xml| _ = xml.text("Suffix", suffix)));
    site.error.iter().for_each(|key| _ = xml.element("ErrorDocument", |xml| _ = xml.text("Key", key)));
    if !site.rules.is_empty() {
        xml.element("RoutingRules", |xml| {
            site.rules.iter().for_each(|rule| _ = xml.element("RoutingRule", |xml| write_rule(xml, rule)))
        });
    }
    Reply::xml(xml).done()
}

fn write_rule(xml: &mut Document, RoutingRule { if_prefix, if_status, redirect }: &RoutingRule) {
    if if_prefix.is_some() || if_status.is_some() {
        xml.element("Condition", |xml| {
            _ = xml.optional("KeyPrefixEquals", if_prefix.as_ref()).optional("HttpErrorCodeReturnedEquals", *if_status)
        });
    }
    write_redirect(xml, "Redirect", redirect);
}

fn write_redirect(xml: &mut Document, name: &str, target: &Redirect) {
    xml.element(name, |xml| {
        xml.optional("HostName", target.host.as_ref())
            .optional("Protocol", target.protocol.as_ref())
            .optional("HttpRedirectCode", target.status);
        xml.optional("ReplaceKeyPrefixWith", target.new_prefix.as_ref())
            .optional("ReplaceKeyWith", target.new_key.as_ref());
    });
}

pub async fn put(mut call: Call<'_>, bucket: Bucket) -> Result<Response> {
    let site = read(&call.short_xml(ROOT, BROWSER_SETTING_BYTES).await?)?;
    call.update_bucket(bucket, |record| record.website = Some(site.clone())).await?;
    Reply::ok().done()
}

fn text(element: &Element, name: &str) -> Result<Option<String>> {
    Ok(element.optional(name)?.map(|child| child.text.clone()))
}

pub fn read(config: &Element) -> Result<Website> {
    if let Some(target) = config.optional(REDIRECT_ALL)? {
        if config.children.len() > 1 {
            return Err(S3Error::invalid_argument(
                REDIRECT_ALL,
                "It cannot be provided in conjunction with other settings.",
            ));
        }
        target.only(&["HostName", "Protocol"])?.required("HostName")?;
        return Ok(Website { redirect_all: Some(read_redirect(target)?), ..Website::default() });
    }
    config.only(&["IndexDocument", "ErrorDocument", "RoutingRules"])?;
    let inner = |parent, name| {
        Ok::<_, S3Error>(config.optional(parent)?.map(|parent| text(parent, name)).transpose()?.flatten())
    };
    let (index, error) = (inner("IndexDocument", "Suffix")?, inner("ErrorDocument", "Key")?);
    if index.as_ref().is_none_or(|suffix| suffix.is_empty() || suffix.contains('/')) {
        return Err(S3Error::invalid_argument(
            "IndexDocument",
            "It needs a Suffix that is not empty and has no slash.",
        ));
    }
    let rules = config.optional("RoutingRules")?.map(|rules| rules.only(&["RoutingRule"])).transpose()?;
    let rules = rules.iter().flat_map(|rules| &rules.children).map(read_rule).collect::<Result<Vec<_>>>()?;
    if rules.len() > ROUTING_RULES {
        return Err(Code::InvalidRequest.saying(format!("A website has at most {ROUTING_RULES} routing rules.")));
    }
    Ok(Website { index, error, rules, redirect_all: None })
}

fn read_rule(rule: &Element) -> Result<RoutingRule> {
    let none = Element::default();
    let condition = rule.only(&["Condition", "Redirect"])?.optional("Condition")?.unwrap_or(&none);
    let if_status =
        condition.only(&["KeyPrefixEquals", "HttpErrorCodeReturnedEquals"])?.value("HttpErrorCodeReturnedEquals")?;
    if if_status.is_some_and(|status| !(400..600).contains(&status)) {
        return Err(Code::InvalidRequest.saying("HttpErrorCodeReturnedEquals must be from 400 to 599."));
    }
    Ok(RoutingRule {
        if_prefix: text(condition, "KeyPrefixEquals")?,
        if_status,
        redirect: read_redirect(rule.required("Redirect")?)?,
    })
}

fn read_redirect(target: &Element) -> Result<Redirect> {
    target.only(&["HostName", "Protocol", "HttpRedirectCode", "ReplaceKeyPrefixWith", "ReplaceKeyWith"])?;
    let redirect = Redirect {
        protocol: target.word("Protocol")?.map(Into::into),
        host: target.word("HostName")?.map(Into::into),
        status: target.value("HttpRedirectCode")?,
        new_prefix: text(target, "ReplaceKeyPrefixWith")?,
        new_key: text(target, "ReplaceKeyWith")?,
    };
    let why = if redirect.protocol.as_deref().is_some_and(|protocol| !matches!(protocol, "http" | "https")) {
        "Protocol must be http or https."
    } else if redirect.host.as_ref().is_some_and(|host| !host.bytes().all(|byte| byte.is_ascii_graphic())) {
        "HostName cannot have spaces, control characters or text that is not ASCII."
    } else if redirect.status.is_some_and(|status| !(301..400).contains(&status)) {
        "HttpRedirectCode must be from 301 to 399."
    } else if redirect.new_prefix.is_some() && redirect.new_key.is_some() {
        "You can only define ReplaceKeyPrefixWith or ReplaceKeyWith but not both."
    } else {
        return Ok(redirect);
    };
    Err(Code::InvalidRequest.saying(why))
}
