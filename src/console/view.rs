//! A request of a user who is logged in.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Result;
use super::kit::{self, Html};
use crate::access::{NoFacts, Question, Resource};
use crate::admin::Parts;
use crate::admin::deputy::{Deputy, Failure};
use crate::engine::AccountId;

/// From the query and the form. An empty one is the same as none.
#[derive(Default)]
pub struct Fields(BTreeMap<String, String>);

pub struct View<'v> {
    pub deputy: Deputy,
    /// Only for what the config offers, such as regions. Data comes through the deputy.
    pub parts: &'v Parts,
    pub fields: Fields,
}

impl Fields {
    pub fn and(mut self, form: &[u8]) -> Self {
        self.0.extend(form_urlencoded::parse(form).into_owned().filter(|(_, value)| !value.is_empty()));
        self
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn all(&self) -> Value {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    /// `names` has spaces between them.
    pub fn only(&self, names: &str) -> Value {
        names.split_whitespace().filter_map(|name| Some((name, self.given(name)?))).collect()
    }
}

impl View<'_> {
    pub fn get(&self, name: &str) -> &str {
        self.fields.get(name)
    }

    pub async fn call(&self, route: &str, fields: Value) -> Result<Value> {
        self.deputy.call(route, &fields).await
    }

    /// With those of the request's own fields that `names` lists.
    pub async fn ask(&self, route: &str, names: &str) -> Result<Value> {
        self.call(route, self.fields.only(names)).await
    }

    /// Decides only what is offered. Each call is authorized again.
    pub async fn may(&self, action: &str) -> bool {
        let question = Question {
            principal: self.deputy.holder.identity.principal(),
            action: &format!("admin:{action}"),
            resource: Resource::OfAccount("*", AccountId::FIRST),
            circumstances: &self.deputy.entrance.circumstances,
            facts: &NoFacts,
        };
        self.parts.authorizer.authorize(&question).await.is_allowed
    }

    pub async fn failure(&self, failure: &Failure) -> Html {
        kit::failure(failure, self.may("ServerTrace").await)
    }

    /// The part of a page, or why it cannot be shown.
    pub async fn or_why(&self, result: Result<Html>) -> Html {
        match result {
            Ok(html) => html,
            Err(failure) => self.failure(&failure).await,
        }
    }
}
