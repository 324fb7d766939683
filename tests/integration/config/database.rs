//! The URL of PostgreSQL.

use stowd::config::DatabaseSettings;

use super::*;

fn with_url(url: &str) -> Setup {
    Setup::new(34, json!({"metadata": {"engine": "postgres", "url": url}}))
}

fn database(url: &str) -> DatabaseSettings {
    with_url(url).settings().database.unwrap()
}

#[test]
fn every_host_of_a_url_is_a_server_with_the_same_login() {
    for (url, names) in [
        ("postgres://app:p%40ss@a/db", &["a:5432"][..]),
        ("postgresql://app:p%40ss@a:1,b,c:3/db?target_session_attrs=primary", &["a:1", "b:5432", "c:3"]),
        ("postgres://app:p%40ss@a,b/db?port=6&target_session_attrs=read-write\n", &["a:6", "b:6"]),
    ] {
        let servers = database(url).servers;
        assert_eq!(servers.iter().map(|server| &server.name).collect::<Vec<_>>(), names);
        for login in servers.iter().map(|server| &server.login) {
            assert_eq!((login.get_user(), login.get_dbname()), (Some("app"), Some("db")));
            assert_eq!(login.get_password(), Some(&b"p@ss"[..]));
        }
    }
}

#[test]
fn asking_for_tls_or_naming_an_authority_verifies_the_server() {
    for (options, verifies) in
        [("", false), ("sslmode=prefer", false), ("sslmode=require", true), ("sslrootcert=system", true)]
    {
        assert_eq!(database(&format!("postgres://app@a/db?{options}")).verifies, verifies, "{options}");
    }
    let setup = with_url("postgres://app@a/db?sslrootcert=my%20ca.pem");
    let settings = setup.settings().database.unwrap();
    assert_eq!((settings.verifies, settings.ca_file), (true, Some(setup.folder.path().join("my ca.pem"))));
}

#[test]
fn an_unusable_url_is_refused_without_its_password() {
    for (url, words) in [
        ("host=a password=SECRET", "starts with postgres://"),
        ("postgres://app:SECRET@x@a/db", "%40"),
        ("postgres://:SECRET@a/db", "expected a user"),
        ("postgres://app:SECRET@/db", "expected a host"),
        ("postgres://app:SECRET@a:port/db", "port"),
        ("postgres://app:SECRET@a/db?sslmode=allow", "expected sslmode"),
        ("postgres://app:SECRET@a/db?sslcert=c", "both sslcert and sslkey"),
        ("postgres://app:SECRET@a/db?hostaddr=127.0.0.1", "hostaddr is not supported"),
        ("postgres://app:SECRET@a/db?pool_size=3", "pool_size"),
        ("postgres://app:SECRET@a/db?target_session_attrs=read-only", "the primary"),
    ] {
        let error = with_url(&url.replace("SECRET", SECRET)).error();
        assert_says(&error, "metadata.url");
        assert_says(&error, words);
        assert!(!error.to_string().contains(SECRET), "{error}");
    }
}
