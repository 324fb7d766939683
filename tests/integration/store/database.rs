//! Stores on the PostgreSQL server that `make test-postgres` starts.

use std::sync::Arc;

use stowd::ambient::{Entropy, System};
use stowd::config::DatabaseSettings;
use stowd::meta::postgres::{Applicant, Postgres};

use super::runtime;

/// The URL of a new database, if the tests have a server.
pub fn new_database() -> Option<String> {
    let server = std::env::var("STOWD_TEST_DATABASE").ok()?;
    let name = format!("store_{}", hex::encode((&System as &dyn Entropy).bytes::<6>()));
    let create = async {
        let (client, connection) = tokio_postgres::connect(&server, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
    };
    // On another thread, because this one may be inside a runtime.
    std::thread::scope(|scope| scope.spawn(|| runtime().block_on(create)).join().unwrap());
    Some(server.replace("/postgres?", &format!("/{name}?")))
}

/// One gateway's index.
pub struct Shared {
    pub meta: Postgres,
    pub url: String,
}

impl Shared {
    pub async fn new() -> Self {
        Self::open(new_database().expect("STOWD_TEST_DATABASE is not set; run make test-postgres"), 0).await
    }

    /// It takes the place of a gateway that had this folder.
    pub async fn open(url: String, folder: i64) -> Self {
        let applicant =
            Applicant { name: format!("gateway {folder}"), folder, locked_folder: folder, ..Applicant::default() };
        let settings = DatabaseSettings::from_url(&url).unwrap();
        Self { meta: Postgres::open(&settings, None, applicant, Arc::new(System), |_| Ok(())).await.unwrap(), url }
    }
}
