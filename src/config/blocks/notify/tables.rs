//! Targets that keep events as rows or documents.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::address::is_port;
use crate::config::rules::{At, Rules, Text};
use crate::config::secret::SecretSource;

/// "namespace", the default, keeps one row for each object. "access" adds one for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(extend("enum" = ["namespace", "access", ""]))]
pub enum Format {
    #[default]
    #[serde(alias = "")]
    Namespace,
    Access,
}

target! {
    Elasticsearch {
        pub format: Format,
        pub url: SecretSource,
        pub index: String,
    }
    secrets: "url" => url
}

impl Rules for Elasticsearch {
    fn check(&self, at: &At) {
        at.key("url").http_url(&self.url);
        at.key("index").required(&self.index);
    }
}

target! {
    Redis {
        pub format: Format,
        /// HOST:PORT.
        pub address: String,
        pub password: SecretSource,
        pub key: String,
    }
    secrets: "password" => password
}

impl Rules for Redis {
    fn check(&self, at: &At) {
        if self.address.is_set() {
            at.key("address").host_and_port(&self.address);
        }
        at.key("key").required(&self.key);
    }
}

/// Declares a SQL target. The two kinds differ only in the key that holds a whole connection string.
macro_rules! sql_target {
    ($name:ident, $key:literal, $connection:ident) => {
        target! {
            $name {
                pub format: Format,
                pub table: String,
                /// Without it, "port" and "database" are required.
                pub $connection: SecretSource,
                pub host: String,
                /// Digits, in a string.
                pub port: String,
                pub user: String,
                pub password: SecretSource,
                pub database: String,
            }
            secrets: $key => $connection, "password" => password
        }

        impl Rules for $name {
            fn check(&self, at: &At) {
                at.key("table").required(&self.table);
                if !self.$connection.is_set() {
                    at.key("port").expect(is_port(&self.port), "a port number in double quotes");
                    at.key("database").required(&self.database);
                }
            }
        }
    };
}

sql_target!(Postgresql, "connectionString", connection_string);
sql_target!(Mysql, "dsnString", dsn_string);
