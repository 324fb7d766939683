//! Targets that keep events as rows or documents.

use schemars::JsonSchema;
use serde::Deserialize;

use super::logins::quoted_table;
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
        /// With "password", it takes the place of a login in the URL.
        pub username: String,
        pub password: SecretSource,
    }
    secrets: "url" => url, "password" => password
}

impl Rules for Elasticsearch {
    fn check(&self, at: &At) {
        at.key("url").http_url(&self.url);
        at.key("index").required(&self.index);
        if self.password.is_set() {
            at.key("username").required(&self.username);
        }
    }
}

target! {
    Redis {
        pub format: Format,
        /// HOST:PORT.
        pub address: String,
        /// A user of the server's access list. Without it, the password is that of the default user.
        pub user: String,
        pub password: SecretSource,
        pub key: String,
        /// Connects over TLS.
        pub secure: bool,
    }
    secrets: "password" => password
}

impl Rules for Redis {
    fn check(&self, at: &At) {
        if self.address.is_set() {
            at.key("address").host_and_port(&self.address);
        }
        at.key("key").required(&self.key);
        if self.user.is_set() {
            at.key("password").required(&self.password);
        }
        if self.ca_file.is_set() || self.client_cert.is_set() {
            at.key("secure").expect(self.secure, r#"true, because "caFile" or "clientCert" is set"#);
        }
    }
}

/// Declares a SQL target. The two kinds differ in the key that holds a whole connection string, and in how names are
/// quoted.
macro_rules! sql_target {
    ($name:ident, $key:literal, $connection:ident, $quote:literal, $fold:path) => {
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

        impl $name {
            /// Fit to be put in a statement.
            pub fn quoted_table(&self) -> Option<String> {
                quoted_table(&self.table, $quote, $fold)
            }
        }

        impl Rules for $name {
            fn check(&self, at: &At) {
                at.key("table").required(&self.table);
                at.key("table").expect(!self.table.is_set() || self.quoted_table().is_some(), "TABLE or SCHEMA.TABLE");
                if !self.$connection.is_set() {
                    at.key("port").expect(is_port(&self.port), "a port number in double quotes");
                    at.key("database").required(&self.database);
                }
                if (self.$connection.is_set() || is_port(&self.port))
                    && let Err(error) = self.login()
                {
                    at.key($key).report(error.to_string());
                }
            }
        }
    };
}

// MinIO does not quote the name, so PostgreSQL has folded those of existing tables.
sql_target!(Postgresql, "connectionString", connection_string, '"', str::to_ascii_lowercase);
sql_target!(Mysql, "dsnString", dsn_string, '`', str::to_owned);
