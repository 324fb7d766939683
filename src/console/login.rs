//! Logging in: with an access key, a directory's password, or at an OpenID provider.

use askama::Template;
use http::StatusCode;
use http::request::Parts as Head;

use super::kit::{self, Html, Link};
use super::sessions::Jar;
use super::view::Fields;
use super::{Console, ROOT, Result};
use crate::access::NoFacts;
use crate::admin::deputy::{Entrance, Failure};
use crate::config::Secret;
use crate::iam::{Code, Issued, SessionOrder};
use crate::providers::{Attempt, Login, LoginError, OpenId};
use crate::s3::Response;
use crate::telemetry::{self, Refusal};

/// The cookie that ties the provider's answer to the browser that asked.
const SEED: &str = "login";

#[derive(Template)]
#[template(path = "login.html")]
struct Form<'f> {
    failure: Option<Html>,
    is_directory: bool,
    name: &'f str,
    action: Link,
    /// The other ways to log in.
    others: Vec<(Link, &'static str)>,
}

impl Console {
    pub(super) fn login_page(&self, fields: &Fields, failure: Option<&Failure>, nonce: &str) -> Response {
        let logins = self.parts.iam.logins();
        let is_directory = logins.has_directory() && fields.get("with") != "key";
        let here = |with| Link::to("login").with("with", with).with("next", fields.get("next"));
        let others = [
            logins.for_browsers().map(|_| (Link::to("login/openid"), "Log in with single sign-on")),
            is_directory.then(|| (here("key"), "Use an access key")),
            (logins.has_directory() && !is_directory).then(|| (here(""), "Use a directory account")),
        ];
        let form = Form {
            failure: failure.map(|failure| kit::alert("bad", &failure.message)),
            is_directory,
            name: fields.get(if is_directory { "user" } else { "accessKey" }),
            action: here(fields.get("with")),
            others: others.into_iter().flatten().collect(),
        };
        let status = failure.map_or(StatusCode::OK, |failure| failure.status);
        kit::respond(status, kit::Lone { shell: self.shell(nonce), title: "Log in", body: form.into() })
    }

    pub(super) async fn log_in(&self, fields: &Fields, entrance: &Entrance, nonce: &str) -> Response {
        let cookie = match fields.get("user") {
            "" => self.with_key(fields.get("accessKey").trim(), fields.get("secretKey"), entrance).await,
            user => self.with_password(user, fields.get("password"), entrance).await,
        };
        self.conclude(cookie, fields, nonce)
    }

    fn conclude(&self, cookie: Result<Jar>, fields: &Fields, nonce: &str) -> Response {
        telemetry::note(|request| {
            (request.api, request.is_routine) = ("ConsoleLogin", false);
            request.refusal = cookie.as_ref().err().map(|failure| Refusal::new(&failure.code, &failure.message, None));
        });
        match cookie {
            Ok(cookie) => cookie.set_in(kit::redirect(&Link::inside(fields.get("next")))),
            Err(failure) => self.login_page(fields, Some(&failure), nonce),
        }
    }

    async fn with_key(&self, id: &str, secret: &str, entrance: &Entrance) -> Result<Jar> {
        let (from, now) = (entrance.circumstances.source, entrance.circumstances.time);
        if !self.throttle.allows(id, from, now) {
            return Err(refusal(LoginError::Throttled));
        }
        let holder = self.parts.authenticator.authenticate_secret(id, secret).await;
        let Some(holder) = holder.map_err(|error| Code::ServiceUnavailable.saying(error))? else {
            self.throttle.count_failure(id, from, now);
            return Err(Code::AccessDenied.saying("The access key or the secret key is wrong.").into());
        };
        holder.identity.principal().note_as_caller();
        self.sessions.begin(id, &holder.secret, None, entrance).await
    }

    async fn with_password(&self, user: &str, password: &str, entrance: &Entrance) -> Result<Jar> {
        let (password, from) = (Secret::new(password.into()), entrance.circumstances.source);
        let login = self.parts.iam.logins().with_password(user, &password, from).await.map_err(refusal)?;
        self.as_visitor(&login, "sts:AssumeRoleWithLDAPIdentity", entrance).await
    }

    /// With the session that STS would give them.
    async fn as_visitor(&self, login: &Login, action: &str, entrance: &Entrance) -> Result<Jar> {
        let (role_arn, name, seconds, policy, policy_arns) = Default::default();
        let (circumstances, facts) = (&entrance.circumstances, &NoFacts);
        let order = SessionOrder { action, role_arn, name, seconds, policy, policy_arns, circumstances, facts };
        let Issued { access_key, secret, token, principal, .. } =
            self.parts.iam.session_for_login(login, &order).await?;
        principal.note_as_caller();
        self.sessions.begin(&access_key, &secret, Some(&token), entrance).await
    }

    /// With the URL that it sends browsers back to, which never comes from a request.
    fn provider(&self) -> Result<(&OpenId, String)> {
        let provider = self.parts.iam.logins().for_browsers().ok_or(LoginError::NotConfigured("OpenID"));
        let unknown = || Failure::invalid("Single sign-on needs the console's address: set consoleUrl in the config.");
        Ok((provider.map_err(refusal)?, format!("{}{ROOT}login/callback", self.origin.as_ref().ok_or_else(unknown)?)))
    }

    pub(super) async fn visit_provider(&self, entrance: &Entrance, nonce: &str) -> Response {
        let seed = hex::encode(self.parts.entropy.bytes::<32>());
        let url = async {
            let (provider, return_url) = self.provider()?;
            provider.login_url(&Attempt { seed: &seed, return_url: &return_url }).await.map_err(refusal)
        };
        match url.await {
            Ok(url) => Jar::new(SEED, entrance, seed).set_in(kit::redirect(&url)),
            Err(failure) => self.login_page(&Fields::default(), Some(&failure), nonce),
        }
    }

    pub(super) async fn return_from_provider(
        &self,
        head: &Head,
        fields: &Fields,
        entrance: &Entrance,
        nonce: &str,
    ) -> Response {
        let cookie = async {
            let (provider, return_url) = self.provider()?;
            let refused = |why: &str| refusal(LoginError::Refused(why.into()));
            let seed = Jar::read(SEED, entrance, &head.headers)?.filter(|seed| !seed.is_empty());
            let seed = seed.ok_or_else(|| refused("This login was not begun in this browser. Try again."))?;
            if fields.get("code").is_empty() {
                return Err(refused(&format!("The provider refused the login: {}", fields.get("error"))));
            }
            let attempt = Attempt { seed: &seed, return_url: &return_url };
            let login = provider.log_in_with_code(&attempt, fields.get("state"), fields.get("code")).await;
            self.as_visitor(&login.map_err(refusal)?, "sts:AssumeRoleWithWebIdentity", entrance).await
        };
        Jar::new(SEED, entrance, String::new()).set_in(self.conclude(cookie.await, &Fields::default(), nonce))
    }
}

fn refusal(error: LoginError) -> Failure {
    let code = match error {
        LoginError::Throttled => Code::Throttling,
        LoginError::Unavailable(_) => Code::ServiceUnavailable,
        _ => Code::AccessDenied,
    };
    code.saying(error).into()
}
