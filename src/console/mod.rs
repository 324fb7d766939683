//! The web console. It has no rights of its own: all that it shows or does is a call by the user's [`Deputy`].
//!
//! Pages are rendered here. A form posts to `do/ROUTE`, which is a route of the admin API unless `actions` has more to
//! do for it, and the script then fetches the page anew.

mod actions;
mod assets;
mod guard;
mod kit;
mod login;
mod pages;
mod sessions;
mod transfers;
mod view;

use std::sync::Arc;

use http::request::Parts as Head;
use http::{Method, StatusCode};

use self::assets::Assets;
pub use self::guard::confine;
use self::kit::Link;
use self::sessions::Sessions;
use self::view::{Fields, View};
use crate::admin::Parts;
use crate::admin::deputy::{Deputy, Entrance, Failure};
use crate::config::Settings;
use crate::iam::Code;
use crate::limits::CALL_BYTES;
use crate::meta::Meta;
use crate::providers::Throttle;
use crate::s3::{self, Incoming, Response};
use crate::telemetry;

pub const ROOT: &str = "/_stowd/console/";

type Result<T, E = Failure> = std::result::Result<T, E>;

pub struct Console {
    parts: Arc<Parts>,
    sessions: Sessions,
    assets: Assets,
    throttle: Throttle,
    /// Where browsers reach it, if the config says.
    origin: Option<String>,
    allowance: Arc<s3::Allowance>,
}

pub fn has_path(path: &str) -> bool {
    path.starts_with(ROOT) || path == ROOT.trim_end_matches('/')
}

impl Console {
    pub fn new(parts: Arc<Parts>, meta: Arc<dyn Meta>, allowance: Arc<s3::Allowance>, settings: &Settings) -> Self {
        let public = settings.public_url.clone().filter(|_| settings.admin_address.is_none());
        Self {
            sessions: Sessions { meta, parts: parts.clone() },
            parts,
            assets: Assets::default(),
            throttle: Throttle::default(),
            origin: settings.console_url.clone().or(public),
            allowance,
        }
    }

    pub async fn serve(&self, head: Head, body: Incoming, entrance: Entrance) -> Response {
        telemetry::note(|request| request.api = "Console");
        let (nonce, is_secure) = (hex::encode(self.parts.entropy.bytes::<16>()), entrance.circumstances.is_secure);
        let served = self.route(&head, body, entrance, &nonce).await;
        let mut response = served.unwrap_or_else(|failure| self.refusal(&failure, &nonce));
        guard::protect(response.headers_mut(), &nonce, is_secure);
        response
    }

    async fn route(&self, head: &Head, body: Incoming, entrance: Entrance, nonce: &str) -> Result<Response> {
        let Some(path) = head.uri.path().strip_prefix(ROOT) else { return Ok(kit::redirect(&Link::to(""))) };
        let mut fields = Fields::default().and(head.uri.query().unwrap_or_default().as_bytes());
        let is_read = matches!(head.method, Method::GET | Method::HEAD);
        if !is_read {
            guard::check_origin(&head.headers, self.origin.as_deref())?;
        }
        match (path, is_read) {
            ("login", true) => return Ok(self.login_page(&fields, None, nonce)),
            ("login", false) => {
                let fields = fields.and(&self.read(head, body).await?);
                return Ok(self.log_in(&fields, &entrance, nonce).await);
            }
            ("login/openid", true) => return Ok(self.visit_provider(&entrance, nonce).await),
            ("login/callback", true) => return Ok(self.return_from_provider(head, &fields, &entrance, nonce).await),
            (_, true) if let Some(asset) = self.assets.find(path) => return Ok(asset),
            _ => {}
        }

        let Some(session) = self.sessions.resume(&head.headers, &entrance).await? else {
            let next = head.uri.path_and_query().filter(|_| is_read && !path.is_empty());
            return Ok(kit::redirect(&Link::to("login").with("next", next.map_or("", |next| next.as_str()))));
        };
        session.holder.identity.principal().note_as_caller();
        guard::check_token(&head.headers, is_read, &session.token)?;
        if (path, is_read) == ("logout", false) {
            return self.sessions.end(&head.headers, &entrance).await;
        }
        let is_part = head.method == Method::PUT && path == "upload";
        let stream = match is_read || is_part {
            true => Some(body),
            false => {
                fields = fields.and(&self.read(head, body).await?);
                None
            }
        };
        let view = View { deputy: Deputy { holder: session.holder, entrance }, parts: &self.parts, fields };
        match (path, is_read) {
            _ if is_part => Ok(transfers::upload(&view, head, stream).await),
            ("download" | "preview", true) => transfers::download(&view, head, path == "preview").await,
            (_, false) if let Some(route) = path.strip_prefix("do/") => Ok(actions::perform(&view, route).await),
            (_, true) => pages::serve(&view, path, &session.token, self.shell(nonce)).await,
            _ => Err(Code::InvalidAction.saying("That page takes no form.").into()),
        }
    }

    async fn read(&self, head: &Head, body: Incoming) -> Result<Vec<u8>> {
        let read = s3::read_whole(body, &head.headers, &self.allowance, CALL_BYTES).await;
        read.map_err(|error| match error.code() {
            s3::Code::SlowDown => crate::iam::Code::ServiceUnavailable.saying(error.message()).into(),
            _ => Failure::invalid(error.message()),
        })
    }

    fn shell<'s>(&'s self, nonce: &'s str) -> kit::Shell<'s> {
        kit::Shell { nonce, version: &self.assets.version }
    }

    fn refusal(&self, failure: &Failure, nonce: &str) -> Response {
        telemetry::note(|it| it.refusal = Some(telemetry::Refusal::new(&failure.code, &failure.message, None)));
        let status = if failure.status.is_redirection() { StatusCode::BAD_GATEWAY } else { failure.status };
        let body = [kit::failure(failure, false), kit::button(&Link::to(""), "Back to the console")];
        kit::respond(status, kit::Lone { shell: self.shell(nonce), title: "That did not work", body: kit::all(body) })
    }
}
