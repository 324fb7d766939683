//! CORS rules and static websites.

use minicbor::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CorsRule {
    #[n(0)]
    pub id: Option<String>,
    #[n(1)]
    pub origins: Vec<String>,
    #[n(2)]
    pub methods: Vec<String>,
    #[n(3)]
    pub headers: Vec<String>,
    #[n(4)]
    pub exposed_headers: Vec<String>,
    #[n(5)]
    pub max_age: Option<u32>,
}

/// Either `redirect_all` is set, or `index` and the rest are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Website {
    #[n(0)]
    pub index: Option<String>,
    #[n(1)]
    pub error: Option<String>,
    #[n(2)]
    pub rules: Vec<RoutingRule>,
    #[n(3)]
    pub redirect_all: Option<Redirect>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct RoutingRule {
    #[n(0)]
    pub if_prefix: Option<String>,
    #[n(1)]
    pub if_status: Option<u16>,
    #[n(2)]
    pub redirect: Redirect,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Redirect {
    #[n(0)]
    pub protocol: Option<String>,
    #[n(1)]
    pub host: Option<String>,
    #[n(2)]
    pub status: Option<u16>,
    #[n(3)]
    pub new_prefix: Option<String>,
    #[n(4)]
    pub new_key: Option<String>,
}
