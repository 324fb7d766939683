//! Logins, kept in the index so that every gateway knows them and a logout is final.
//!
//! A cookie is the time of its end and 32 random bytes. Its row is `Xs`, that time and the cookie's hash, so the index
//! holds no cookie. The row names a key, whose rights are looked up anew for each request.

use std::sync::Arc;

use cookie::{Cookie, SameSite};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use minicbor::{Decode, Encode};
use sha2::{Digest, Sha256};

use super::kit::{self, Link};
use super::{ROOT, Result};
use crate::admin::deputy::Entrance;
use crate::admin::{Parts, engine_error};
use crate::auth::{Keyholder, salted_digest};
use crate::config::Secret;
use crate::engine::{self, LOGINS};
use crate::iam::{self, Code};
use crate::limits::{BACKGROUND_STEP, CONSOLE_SESSION};
use crate::meta::{Batch, Key, Meta, Scan, records};
use crate::s3::Response;

const SESSION: &str = "session";

pub struct Sessions {
    pub meta: Arc<dyn Meta>,
    pub parts: Arc<Parts>,
}

pub struct Session {
    pub holder: Keyholder,
    /// Each page has it, and sends it with what it asks for.
    pub token: String,
}

#[derive(Encode, Decode)]
struct Row {
    #[n(0)]
    access_key: String,
    #[n(1)]
    token: Option<String>,
    /// Of the cookie and the key's secret, so that a new secret ends the login.
    #[cbor(n(2), with = "minicbor::bytes")]
    digest: Vec<u8>,
}

records!(Row => 1);

fn key_of(cookie: &[u8]) -> Key {
    [LOGINS, cookie.get(..8).unwrap_or_default(), &Sha256::digest(cookie)].concat()
}

impl Sessions {
    /// Returns the cookie. It also clears away logins that have ended.
    pub async fn begin(&self, id: &str, secret: &Secret, token: Option<&Secret>, entrance: &Entrance) -> Result<Jar> {
        let now = entrance.circumstances.time.as_second();
        let end = now.saturating_add_unsigned(CONSOLE_SESSION.as_secs());
        let cookie = [&end.to_be_bytes()[..], &self.parts.entropy.bytes::<32>()].concat();
        let ended =
            Scan { end: [LOGINS, &now.to_be_bytes()].concat(), ..Scan::prefix(LOGINS.to_vec(), BACKGROUND_STEP) };
        // An operator must be able to log in to a full server.
        let mut batch = Batch::freeing_space();
        for row in self.meta.scan(ended).await.map_err(iam::Error::from)? {
            batch.delete(row.key.to_vec());
        }
        let token = token.map(|token| token.expose().into());
        batch.put(key_of(&cookie), &Row { access_key: id.into(), token, digest: salted_digest(&cookie, secret) });
        engine::commit(&*self.meta, batch).await.map_err(engine_error)?;
        Ok(Jar::new(SESSION, entrance, hex::encode(cookie)))
    }

    pub async fn resume(&self, headers: &HeaderMap, entrance: &Entrance) -> Result<Option<Session>> {
        let now = entrance.circumstances.time.as_second();
        let is_current = |cookie: &Vec<u8>| cookie.first_chunk().is_some_and(|&end| i64::from_be_bytes(end) > now);
        let Some(cookie) = sent(headers, entrance)?.filter(is_current) else { return Ok(None) };
        let Some(row) = self.meta.get(key_of(&cookie)).await.map_err(iam::Error::from)? else { return Ok(None) };
        let Row { access_key, token, digest } = row.record().map_err(iam::Error::from)?;
        let holder =
            self.parts.authenticator.authenticate_digest(&access_key, token.as_deref(), &cookie, &digest).await;
        let token = hex::encode(Sha256::digest([b"token", &cookie[..]].concat()));
        Ok(holder.map_err(|error| Code::ServiceUnavailable.saying(error))?.map(|holder| Session { holder, token }))
    }

    pub async fn end(&self, headers: &HeaderMap, entrance: &Entrance) -> Result<Response> {
        let mut batch = Batch::freeing_space();
        batch.delete(key_of(&sent(headers, entrance)?.unwrap_or_default()));
        engine::commit(&*self.meta, batch).await.map_err(engine_error)?;
        crate::telemetry::note(|request| (request.api, request.is_routine) = ("ConsoleLogout", false));
        Ok(Jar::new(SESSION, entrance, String::new()).set_in(kit::redirect(&Link::to("login"))))
    }
}

fn sent(headers: &HeaderMap, entrance: &Entrance) -> Result<Option<Vec<u8>>> {
    Ok(Jar::read(SESSION, entrance, headers)?.and_then(|cookie| hex::decode(cookie).ok()))
}

/// One of the console's cookies. An empty one is removed.
pub struct Jar(Cookie<'static>);

impl Jar {
    /// Browsers share cookies among the ports of a host, where several servers may run.
    fn name(purpose: &str, entrance: &Entrance) -> String {
        let port = entrance.host.to_str().ok().and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
        port.map_or_else(|| format!("stowd-{purpose}"), |port| format!("stowd-{purpose}-{port}"))
    }

    pub fn new(purpose: &str, entrance: &Entrance, value: String) -> Self {
        let cookie = Cookie::build((Self::name(purpose, entrance), value)).path(ROOT).http_only(true);
        let mut cookie = cookie.same_site(SameSite::Lax).secure(entrance.circumstances.is_secure).build();
        if cookie.value().is_empty() {
            cookie.set_max_age(cookie::time::Duration::ZERO);
        }
        Self(cookie)
    }

    /// A page on another port of this host can add a cookie of the same name, to pass its own login off as the user's.
    pub fn read(purpose: &str, entrance: &Entrance, headers: &HeaderMap) -> Result<Option<String>> {
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let name = Self::name(purpose, entrance);
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name);
        let planted = "Another page has set a cookie in the console's name. Clear this host's cookies.";
        match (cookies.next(), cookies.next()) {
            (only, None) => Ok(only.map(|cookie| cookie.value().into())),
            _ => Err(Code::InvalidInput.saying(planted).into()),
        }
    }

    pub fn set_in(self, mut response: Response) -> Response {
        if let Ok(value) = HeaderValue::try_from(self.0.to_string()) {
            response.headers_mut().append(SET_COOKIE, value);
        }
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::meta::Record;

    #[test]
    fn a_row_keeps_its_format() {
        let row = Row { access_key: "id".into(), token: Some("t".into()), digest: vec![7] };
        assert_eq!(hex::encode(row.to_stored()), "018362696461744107");
    }
}
