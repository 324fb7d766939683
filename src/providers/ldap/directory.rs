//! The conversation with the LDAP server: a new TLS connection for each login, a bind as the user, and a search for
//! their groups. A lookup account, if there is one, finds the user first and does both searches. It follows no
//! referral, and its errors hold none of the server's own text.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use ldap3::exop::WhoAmI;
use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, Scope, SearchEntry, SearchOptions, StdStream};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::names;
use crate::config::{GroupSearch, LdapSettings, Secret, UserSearch};
use crate::limits::{LDAP_GROUPS, OUTBOUND_CALL};
use crate::outbound::{self, OutboundError};

const SUCCESS: u32 = 0;
const SIZE_LIMIT_EXCEEDED: u32 = 4;
const BUSY: u32 = 51;
const UNAVAILABLE: u32 = 52;
const NO_ATTRIBUTES: &str = "1.1";

pub struct Directory {
    host: String,
    port: u16,
    tls: Arc<ClientConfig>,
    username_format: String,
    user_search: Option<UserSearch>,
    group_search: Option<GroupSearch>,
}

pub struct Member {
    pub dn: String,
    pub groups: Vec<Group>,
}

pub struct Group {
    pub dn: String,
    pub names: Vec<String>,
}

impl Directory {
    pub fn new(settings: &LdapSettings) -> anyhow::Result<Self> {
        let (host, port) = settings.address.rsplit_once(':').context("the address has no port")?;
        Ok(Self {
            host: host.to_owned(),
            port: port.parse()?,
            tls: Arc::new(outbound::tls_config(outbound::trusted_roots(settings.ca_file.as_deref())?)?),
            username_format: settings.username_format.clone(),
            user_search: settings.user_search.clone(),
            group_search: settings.group_search.clone(),
        })
    }

    /// `None` if the directory does not accept the name and password.
    pub async fn find(&self, name: &str, password: &Secret) -> Result<Option<Member>, String> {
        let conversation = async {
            let (connection, mut ldap) = self.connect().await?;
            let _driver = AbortOnDropHandle::new(tokio::spawn(connection.drive()));
            let member = self.bind_and_search(&mut ldap, name, password).await;
            // The answer stands whether or not the goodbye arrives.
            _ = ldap.unbind().await;
            member
        };
        match timeout(OUTBOUND_CALL, conversation).await {
            Ok(Ok(member)) => Ok(member),
            Ok(Err(LdapError::LdapResult { result })) => Err(format!("it answered with result code {}", result.rc)),
            Ok(Err(error)) => Err(OutboundError::Connection(error.to_string()).to_string()),
            Err(_) => Err(OutboundError::Timeout.to_string()),
        }
    }

    async fn connect(&self) -> Result<(LdapConnAsync, Ldap), LdapError> {
        let addresses = outbound::resolve(self.host.trim_matches(['[', ']']), self.port).await?;
        let stream = TcpStream::connect(addresses.as_slice()).await?;
        stream.set_nodelay(true)?;
        let settings =
            LdapConnSettings::new().set_config(self.tls.clone()).set_std_stream(StdStream::Tcp(stream.into_std()?));
        LdapConnAsync::with_settings(settings, &format!("ldaps://{}:{}", self.host, self.port)).await
    }

    async fn bind_and_search(
        &self,
        ldap: &mut Ldap,
        name: &str,
        password: &Secret,
    ) -> Result<Option<Member>, LdapError> {
        let asked = match &self.user_search {
            Some(search) => user_dn(ldap, search, name).await?,
            None => Some(names::fill_dn(&self.username_format, name, "")),
        };
        let Some(asked) = asked else { return Ok(None) };
        let result = ldap.simple_bind(&asked, password.expose()).await?;
        match result.rc {
            SUCCESS => {}
            BUSY | UNAVAILABLE => return Err(LdapError::LdapResult { result }),
            _ => return Ok(None),
        }
        let dn = bound_dn(ldap).await?.unwrap_or(asked);
        if !names::is_spelled_as_in(name, &dn) {
            return Ok(None);
        }
        if let Some(search) = &self.user_search {
            bind_for_lookup(ldap, search).await?;
        }
        let groups = match &self.group_search {
            Some(search) => groups(ldap, search, name, &dn).await?,
            None => Vec::new(),
        };
        Ok(Some(Member { dn, groups }))
    }
}

async fn bind_for_lookup(ldap: &mut Ldap, search: &UserSearch) -> Result<(), LdapError> {
    ldap.simple_bind(&search.bind_dn, search.bind_password.expose()).await?.success().map(drop)
}

/// `None` unless exactly one entry has the name.
async fn user_dn(ldap: &mut Ldap, search: &UserSearch, name: &str) -> Result<Option<String>, LdapError> {
    bind_for_lookup(ldap, search).await?;
    let (filter, mut found) = (names::fill_filter(&search.filter, name, ""), BTreeSet::new());
    for base in &search.bases {
        let ldap = ldap.with_search_options(SearchOptions::new().sizelimit(2));
        let result = ldap.search(base, Scope::Subtree, &filter, [NO_ATTRIBUTES]).await?;
        if result.1.rc == SIZE_LIMIT_EXCEEDED {
            return Ok(None);
        }
        found.extend(result.success()?.0.into_iter().map(|entry| SearchEntry::construct(entry).dn));
    }
    Ok(found.pop_first().filter(|_| found.is_empty()))
}

/// The DN as the directory spells it, if it will say.
async fn bound_dn(ldap: &mut Ldap) -> Result<Option<String>, LdapError> {
    let identity = ldap.extended(WhoAmI).await?.0.val.and_then(|bytes| String::from_utf8(bytes).ok());
    Ok(identity.and_then(|text| text.strip_prefix("dn:").filter(|dn| !dn.is_empty()).map(String::from)))
}

/// An incomplete search fails the login, since a missing group could be the one whose policy denies.
async fn groups(ldap: &mut Ldap, search: &GroupSearch, name: &str, dn: &str) -> Result<Vec<Group>, LdapError> {
    let (filter, mut groups) = (names::fill_filter(&search.filter, name, dn), Vec::new());
    for base in search.bases.iter().map(|base| names::fill_dn(base, name, dn)) {
        let ldap = ldap.with_search_options(SearchOptions::new().sizelimit(LDAP_GROUPS));
        let (entries, _) = ldap.search(&base, Scope::Subtree, &filter, [&search.name_attribute]).await?.success()?;
        let entries = entries.into_iter().map(SearchEntry::construct);
        groups
            .extend(entries.map(|entry| Group { dn: entry.dn, names: entry.attrs.into_values().flatten().collect() }));
    }
    Ok(groups)
}
