//! Config files and environment variables, through `stowd config` and, for the values that result, `config::load`.

mod buckets;
mod database;
mod minio;
mod services;
mod sites;
mod storage;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use stowd::config::{self, Environment, Limits, LogSettings, MetaEngine, Settings};
use tempfile::TempDir;

/// Stands wherever a test has a secret. No message may hold it.
const SECRET: &str = "marker-secret-73194";

/// A config file in a folder of its own, and the environment to read it with.
struct Setup {
    folder: TempDir,
    env: Vec<(String, String)>,
}

impl Setup {
    fn text(content: impl AsRef<[u8]>) -> Self {
        Self { folder: TempDir::new().expect("a folder"), env: Vec::new() }.file("stowd.json", content)
    }

    fn new(version: u32, mut keys: Value) -> Self {
        keys["version"] = version.to_string().into();
        Self::text(format!("{keys:#}"))
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), content).expect("a file");
        self
    }

    fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("stowd.json")
    }

    /// Runs `stowd config ARGS`, and returns its standard output and standard error.
    #[track_caller]
    fn run(&self, args: &[&str], succeeds: bool) -> (String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stowd"));
        command.arg("config").args(args).current_dir(&self.folder).env_clear().envs(self.env.clone());
        let output = command.output().expect("stowd runs");
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).expect("UTF-8"));
        assert_eq!(output.status.code(), Some(i32::from(!succeeds)), "{stdout}{stderr}");
        assert!(!stderr.contains(SECRET), "{stderr}");
        (stdout, stderr)
    }

    #[track_caller]
    fn warnings(&self) -> String {
        self.run(&["check", "stowd.json"], true).1
    }

    #[track_caller]
    fn error(&self) -> String {
        self.run(&["check", "stowd.json"], false).1
    }

    #[track_caller]
    fn migrated(&self) -> Value {
        serde_json::from_str(&self.run(&["migrate", "stowd.json"], true).0).expect("JSON")
    }

    #[track_caller]
    fn settings(&self) -> Settings {
        config::load(Some(&self.path()), &self.env.iter().cloned().collect()).expect("the config loads").settings
    }

    #[track_caller]
    fn credential(&self) -> [String; 2] {
        let credential = self.settings().credential.expect("a credential");
        [credential.access_key, credential.secret_key.expose().to_owned()]
    }
}

#[track_caller]
fn assert_says(output: &str, words: &str) {
    assert!(output.contains(words), "expected {words:?} in:\n{output}");
}

fn empty() -> Setup {
    Setup::new(34, json!({}))
}

fn with_secret_key(secret: Value) -> Setup {
    Setup::new(34, json!({"credential": {"accessKey": "admin", "secretKey": secret}}))
}

/// An object that holds `value` at a dotted path.
fn nested(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |value, key| json!({key: value}))
}

fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("config")
}

#[test]
fn shipped_schema_is_the_one_that_the_binary_prints() {
    let shipped = fs::read_to_string(examples().join("schema.json")).unwrap();
    assert!(empty().run(&["schema"], true).0 == shipped, "run `stowd config schema > config/schema.json`");
}

#[test]
fn every_shipped_example_loads_without_a_warning() {
    let paths = fs::read_dir(examples()).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| !path.ends_with("schema.json")).collect();
    assert!(!paths.is_empty());
    for path in paths {
        assert_eq!(Setup::text(fs::read(&path).unwrap()).warnings(), "", "{path:?}");
    }
}

#[test]
fn no_file_and_an_empty_file_give_the_defaults() {
    for settings in [config::load(None, &Environment::default()).unwrap().settings, empty().settings()] {
        assert_eq!(settings.address, "127.0.0.1:9000");
        assert!(settings.credential.is_none() && settings.region.is_none() && settings.tls.is_none());
        assert_eq!((settings.engine, settings.upload_expiry), (MetaEngine::Fjall, Duration::from_hours(168)));
        assert_eq!(settings.log, LogSettings { enabled: true, json: false, level: tracing::Level::INFO });
        let [header_timeout, idle_timeout, stall_timeout, shutdown_grace] = [30, 120, 60, 25].map(Duration::from_secs);
        let limits = Limits {
            max_connections: 10_000,
            max_transfers: None,
            header_timeout,
            idle_timeout,
            stall_timeout,
            shutdown_grace,
        };
        assert_eq!(settings.limits, limits);
    }
}

#[test]
fn every_working_key_reaches_the_settings() {
    let keys = json!({
        "address": ":9100", "region": "eu-north-1", "domains": ["S3.Example.NET."], "metadata": {"engine": "sled"},
        "tls": {"cert": "tls/cert.pem", "key": "/keys/key.pem"}, "uploads": {"expireAfter": "3d"},
        "logger": {"console": {"enabled": false, "format": "json", "level": "debug"}},
        "limits": {
            "maxConnections": 7, "headerTimeout": "500ms", "idleTimeout": "90m", "stallTimeout": "1m30s",
            "shutdownGrace": "2s",
        },
        "provision": {"buckets": {"media": {"versioning": true}, "plain": {}}},
    });
    let setup = Setup::new(34, keys);
    let settings = setup.settings();
    assert_eq!((settings.address.as_str(), settings.region.as_deref()), ("0.0.0.0:9100", Some("eu-north-1")));
    assert_eq!(settings.domains, ["s3.example.net"]);
    assert_eq!((settings.engine, settings.upload_expiry), (MetaEngine::Sled, Duration::from_hours(72)));
    assert_eq!(settings.log, LogSettings { enabled: false, json: true, level: tracing::Level::DEBUG });
    let Limits { max_connections, header_timeout, idle_timeout, stall_timeout, shutdown_grace, .. } = settings.limits;
    assert_eq!(max_connections, 7);
    let timeouts = [header_timeout, idle_timeout, stall_timeout, shutdown_grace];
    assert_eq!(timeouts, [500, 5_400_000, 90_000, 2000].map(Duration::from_millis));
    assert_eq!([settings.buckets["media"].versioning, settings.buckets["plain"].versioning], [Some(true), None]);
    let tls = settings.tls.unwrap();
    assert_eq!([tls.cert, tls.key], [setup.folder.path().join("tls/cert.pem"), "/keys/key.pem".into()]);
    assert_says(&setup.warnings(), "tls.cert: cannot read tls/cert.pem");
}

#[test]
fn keys_for_access_and_identities_reach_the_settings() {
    let pair = json!({"accessKey": "app", "secretKey": SECRET});
    let keys = json!({
        "worm": "on", "rootAccess": false, "trustedProxies": ["10.0.0.0/8", "::1"], "cors": {"allowOrigins": ["*"]},
        "sse": {"customerKeysOverHttp": true},
        "provision": {"accounts": {"lab": pair}, "users": {"app": pair}, "policies": {"none": {"Statement": []}}},
    });
    let settings = Setup::new(34, keys).settings();
    assert!(settings.worm && !settings.root_access && settings.customer_keys_over_http);
    assert_eq!(settings.trusted_proxies, ["10.0.0.0/8", "::1/128"].map(|range| range.parse().unwrap()));
    assert_eq!(settings.allow_origins, ["*"]);
    assert_eq!(settings.identities.accounts["lab"].credential.secret_key.expose(), SECRET);
    assert_eq!(settings.identities.users["app"].credential.access_key, "app");
    assert_eq!(settings.identities.policies["none"], r#"{"Statement":[]}"#);
    assert!(Setup::new(33, json!({"worm": ""})).settings().worm && empty().env("MINIO_WORM", "on").settings().worm);
}

#[test]
fn every_version_keeps_its_credential_and_region() {
    let v2 = json!({"credentials": {"accessKeyId": "admin", "secretAccessKey": SECRET, "region": "sa-east-1"}});
    let later = json!({"credential": {"accessKey": "admin", "secretKey": SECRET}, "region": "sa-east-1"});
    let current = Setup::new(34, later.clone()).migrated();
    for version in 2..=34 {
        let setup = Setup::new(version, if version == 2 { v2.clone() } else { later.clone() });
        assert_eq!(setup.warnings(), "", "version {version}");
        assert_eq!(setup.credential(), ["admin", SECRET]);
        assert_eq!(setup.settings().region.as_deref(), Some("sa-east-1"));
        assert_eq!(setup.migrated(), current);
    }
}

#[test]
fn unusable_version_is_named() {
    for (text, words) in [
        ("{}", "version: missing"),
        (r#"{"version": "1"}"#, "version 1 cannot be upgraded"),
        (r#"{"version": "35"}"#, "version 35 is newer"),
        (r#"{"version": 33}"#, "found the number 33"),
        (r#"{"version": "latest"}"#, r#"version: expected a string from "2" to "34""#),
    ] {
        assert_says(&Setup::text(text).error(), words);
    }
}

#[test]
fn settings_that_old_versions_removed_keep_their_meaning() {
    assert_eq!(Setup::new(3, json!({"address": ":9001"})).settings().address, "0.0.0.0:9001");
    assert_eq!(Setup::new(20, json!({"domain": "Old.example"})).settings().domains, ["old.example"]);
    assert!(!Setup::new(19, json!({"logger": {"console": {"enable": false}}})).settings().log.enabled);
    let redis = json!({"enable": true, "level": "", "address": "cache:6379", "key": "events"});
    let setup = Setup::new(5, json!({"logger": {"redis": redis}}));
    let target = json!({"enable": true, "address": "cache:6379", "key": "events", "format": "namespace"});
    assert_eq!(setup.migrated()["notify"], json!({"redis": {"1": target}}));
    assert!(setup.settings().events.targets.contains_key("1:redis"));
}

#[test]
fn setting_with_no_successor_warns_only_when_it_was_in_use() {
    for (version, key, in_use, unused) in [
        (2, "mongoLogger", json!({"addr": "db:27017"}), json!({"addr": "", "db": ""})),
        (2, "fileLogger", json!({"filename": "a.log"}), json!({"filename": ""})),
        (3, "backend", json!({"type": "fs", "disk": "/srv"}), json!({"type": "", "disks": null})),
        (9, "logger.syslog", json!({"enable": true}), json!({"enable": false, "level": "debug"})),
        (15, "logger.console.level", json!("fatal"), json!("")),
        (19, "logger.file", json!({"enable": true}), json!({"enable": false, "filename": "a.log"})),
        (19, "browser", json!("on"), json!(null)),
    ] {
        assert_says(&Setup::new(version, nested(key, in_use)).warnings(), &format!(": {key}: "));
        assert_eq!(Setup::new(version, nested(key, unused)).warnings(), "");
    }
}

#[test]
fn unknown_key_warns_in_an_old_version_and_fails_in_the_current_one() {
    let keys = json!({"regoin": "x", "logger": {"console": {"colour": true}}});
    for output in [Setup::new(33, keys.clone()).warnings(), Setup::new(34, keys).error()] {
        assert_says(&output, "line 2: regoin: ");
        assert_says(&output, r#"unknown key; did you mean "region"?"#);
        assert_says(&output, "line 5: logger.console.colour: ");
    }
}

#[test]
fn current_keys_have_no_effect_in_an_old_version() {
    let setup = Setup::new(33, json!({"address": ":80", "metadata": {"engine": "sled"}}));
    assert_says(&setup.warnings(), r#"address: ignored: this key needs "version": "34""#);
    assert_eq!(setup.migrated(), json!({"version": "34"}));
}

#[test]
fn key_names_match_in_any_case_and_chosen_names_keep_theirs() {
    let setup = Setup::text(r#"{"VERSION": "33", "Region": "r", "NOTIFY": {"WebHook": {"Id": {"QUEUEdir": ""}}}}"#);
    assert_eq!(setup.warnings(), "");
    assert_eq!(
        setup.migrated(),
        json!({"version": "34", "region": "r", "notify": {"webhook": {"Id": {"queueDir": ""}}}})
    );
}

#[test]
fn null_is_an_absent_key() {
    let keys = json!({"region": null, "notify": {"amqp": null, "kafka": {"1": {"brokers": null}}}, "cache": null});
    assert_eq!(Setup::new(33, keys).migrated(), json!({"version": "34", "notify": {"kafka": {"1": {}}}}));
}

#[test]
fn duplicate_key_is_refused_with_both_lines() {
    for (first, second) in [("region", "region"), ("region", "REGION"), ("browser", "Browser"), ("other", "other")] {
        let error =
            Setup::text(format!("{{\"version\": \"19\",\n\"{first}\": \"on\",\n\"{second}\": \"on\"}}")).error();
        assert_says(&error, &format!("line 3: {second}: duplicate key; {first} is already set on line 2"));
    }
}

#[test]
fn file_saved_on_windows_loads_and_keeps_its_line_numbers() {
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.as_bytes().to_vec(),
        |text| text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for encode in encodings {
        let file =
            |region| Setup::text(encode(&format!("\u{feff}{{\r\n\"version\": \"33\",\r\n\"region\": {region}}}")));
        assert_eq!(file("\"zürich\"").settings().region.as_deref(), Some("zürich"));
        assert_says(&file("5").error(), "stowd.json, line 3: region: expected a string");
        let setup = with_secret_key(json!({"file": "key"})).file("key", encode(&format!("\u{feff}{SECRET}\r\n")));
        assert_eq!(setup.credential(), ["admin", SECRET]);
    }
}

#[test]
fn file_that_is_not_a_json_object_is_refused_with_its_line() {
    let deep = format!("{{\"a\": {}{}}}", "[".repeat(100), "]".repeat(100));
    let unquoted = format!("{{\n\"secretKey\": {SECRET}}}");
    for (content, words) in [
        (&b""[..], "line 1: expected a JSON object"),
        (b"[]", "line 1: expected a JSON object"),
        (b"{\n\"version\": \"34\",}", "line 2: not valid JSON"),
        (b"{\n\"region\": \"z\xfcrich\"}", "line 2 is not valid UTF-8"),
        (unquoted.as_bytes(), "line 2: not valid JSON"),
        (deep.as_bytes(), "levels deep"),
        (&vec![b' '; 5 << 20], "larger than 4 MiB"),
    ] {
        assert_says(&Setup::text(content).error(), words);
    }
    assert_says(&empty().run(&["check", "absent.json"], false).1, "cannot read absent.json");
}

#[test]
fn error_in_a_moved_key_names_the_original_key_and_line() {
    let setup = Setup::new(2, json!({"credentials": {"accessKeyId": "admin", "secretAccessKey": "short"}}));
    assert_says(&setup.error(), "line 4: credentials.secretAccessKey: expected at least 8 characters");
    let setup = Setup::new(5, json!({"logger": {"amqp": {"enable": true, "url": SECRET}}}));
    assert_says(&setup.error(), "line 5: logger.amqp.url: expected a URL that starts with amqp://");
}

#[test]
fn wrong_value_is_refused_with_its_key_and_what_was_expected() {
    for (key, value, words) in [
        ("worm", json!(true), r#": expected "on" or "off", found a boolean"#),
        ("worm", json!("Off"), r#": expected "on" or "off""#),
        ("address", json!("9000"), ": expected HOST:PORT"),
        ("region", json!("a\nb"), ": expected a region name"),
        ("domains", json!("example.net"), ": expected a list"),
        ("domains", json!(["example.net", "https://example.net"]), "[1]: expected a domain name"),
        ("tls", json!({"cert": "a.pem"}), ".key: expected a value"),
        ("credential", json!(SECRET), ": expected an object"),
        ("credential.secretKey", json!([SECRET]), r#": expected a string, {"file": PATH} or {"env": NAME}"#),
        ("credential.secretKey", json!({"file": "a", "env": "B"}), ": expected a string, {"),
        ("credential.expiration", json!("tomorrow"), ": expected an RFC 3339 time"),
        ("compress.enabled", json!(SECRET), ": expected true or false"),
        ("metadata.engine", json!(SECRET), r#": expected "fjall" or "sled" or "postgres""#),
        ("metadata.url", json!("postgres://db/a"), ": expected no URL"),
        ("limits.maxConnections", json!(0), ": expected a whole number from 1"),
        ("limits.idleTimeout", json!(30), ": expected a positive duration"),
        ("limits.idleTimeout", json!("0s"), ": expected a positive duration"),
        ("limits.idleTimeout", json!("-5s"), ": expected a positive duration"),
        ("uploads.expireAfter", json!("99999d"), ": expected a positive duration"),
        ("storageclass.rrs", json!("ec:2"), r#": expected "EC:""#),
        ("storageclass.classes.GLACIER.pool", json!("cold"), r#": expected "default", or a name"#),
        ("cache.expiry", json!(-1), ": expected a whole number, 0 or more"),
        ("cache.drives", json!(["relative"]), "[0]: expected an absolute path"),
        ("cache.exclude", json!(["/bucket"]), "[0]: expected a bucket/key pattern"),
        ("kms.vault", json!({"endpoint": "https://vault"}), r#".auth.type: expected "approle""#),
        ("kms.keys.main", json!(SECRET), ": expected the base64 of 32 bytes"),
        ("ldapserverconfig", json!({"enabled": true}), ".serverAddr: expected HOST:PORT"),
        ("kms.defaultKey", json!("absent"), r#": expected a name in "kms.keys""#),
        ("kms.vault.otherKeys", json!(["../sys"]), "[0]: expected a name of letters"),
        ("ldapserverconfig", json!({"serverAddr": "a:1"}), ".usernameFormat: expected a DN"),
        ("openid.jwks.url", json!(SECRET), ": expected a URL"),
        ("openid.algorithms", json!(["HS256"]), r#"[0]: expected "RS256""#),
        ("policy.opa", json!({"url": "http://opa", "authToken": "a\nb"}), ".authToken: expected one line"),
        ("trustedProxies", json!(["10.0.0.0/33"]), "[0]: expected an IP address"),
        ("pools.cold", json!({}), r#": expected either "drives" or "url""#),
        ("site", json!({"name": "a", "peers": ["b"]}), r#".peers[0]: expected a name in "remoteTargets""#),
    ] {
        assert_says(&Setup::new(34, nested(key, value)).error(), &format!(": {key}{words}"));
    }
}

#[test]
fn each_kind_of_target_is_checked_only_when_enabled() {
    for (kind, valid, key, wrong) in [
        ("amqp", json!({"url": format!("amqps://u:{SECRET}@mq:5671/")}), "url", json!(format!("http://u:{SECRET}@mq"))),
        ("nats", json!({"address": "mq:4222", "subject": "s"}), "streaming", json!({"enable": true})),
        ("elasticsearch", json!({"url": "http://es:9200", "index": "i", "format": ""}), "index", json!("")),
        ("redis", json!({"address": "db:6379", "key": "k", "format": "Access"}), "address", json!("db")),
        ("postgresql", json!({"table": "t", "port": "5432", "database": "d"}), "port", json!("pg")),
        ("mysql", json!({"table": "t", "dsnString": "u:p@tcp(db:3306)/d"}), "table", json!("")),
        ("kafka", json!({"brokers": ["mq:9092"], "topic": "t"}), "brokers", json!(null)),
        ("webhook", json!({"endpoint": "https://hook/in", "queueLimit": 100000}), "endpoint", json!("hook")),
        ("mqtt", json!({"broker": "wss://mq", "topic": "t", "qos": 1, "queueDir": "/queue"}), "qos", json!(0)),
        ("nsq", json!({"nsqdAddress": "[::1]:4150", "topic": "t"}), "topic", json!("")),
    ] {
        let path = format!("notify.{kind}.main");
        let setup = |target: &Value| Setup::new(33, nested(&path, target.clone()));
        let mut target = valid;
        target["enable"] = true.into();
        assert!(setup(&target).settings().events.targets.contains_key(&format!("main:{kind}")));
        target[key] = wrong;
        assert_says(&setup(&target).error(), &format!("{path}.{key}"));
        target["enable"] = false.into();
        assert_eq!(setup(&target).warnings(), "");
    }
}

#[test]
fn rate_limit_must_be_able_to_admit_a_request() {
    for (limits, words) in [
        (json!({"default": {"perSecond": 0}}), "rateLimits.default.perSecond: expected a whole number from 1"),
        (json!({"keys": {"app": {"perSecond": 5, "burst": 0}}}), "rateLimits.keys.app.burst: expected a whole"),
        (json!({"users": {"app": {"burst": 5}}}), "rateLimits.users.app.perSecond: expected a value beside burst"),
    ] {
        assert_says(&Setup::new(34, json!({"rateLimits": limits})).error(), words);
    }
    assert_says(&Setup::new(33, json!({"rateLimits": {"default": {"perSecond": 5}}})).warnings(), "rateLimits");
}

#[test]
fn public_urls_have_no_path() {
    for key in ["publicUrl", "consoleUrl"] {
        assert_eq!(Setup::new(34, nested(key, json!("https://example.net:8443/"))).warnings(), "");
        for url in ["https://example.net/s3", "example.net", "https://user@example.net"] {
            assert_says(
                &Setup::new(34, nested(key, json!(url))).error(),
                &format!("{key}: expected a URL with no path"),
            );
        }
    }
}

#[test]
fn variable_for_a_feature_that_is_not_built_fails_the_check_by_name() {
    for (name, value) in [
        ("MINIO_KMS_KES_ENDPOINT", "https://kes"),
        ("MINIO_AUDIT_WEBHOOK_QUEUE_DIR_main", "/queue"),
        ("MINIO_NOTIFY_NATS_NKEY_SEED_1", SECRET),
        ("MINIO_CERT_PASSWD", SECRET),
        ("MINIO_IDENTITY_LDAP_TLS_SKIP_VERIFY", "on"),
        ("MINIO_IDENTITY_OPENID_CONFIG_URL_second", "https://idp"),
    ] {
        assert_says(&empty().env(name, value).error(), &format!("{name}: this release of stowd does not support"));
        assert_eq!(empty().env(name, "").warnings(), "");
    }
}

#[test]
fn variable_can_switch_off_what_the_file_switches_on() {
    let hook = json!({"enable": true, "endpoint": "http://hook"});
    let setup = Setup::new(33, json!({"worm": "on", "notify": {"webhook": {"a": hook, "b": hook}}}));
    let setup = setup.env("MINIO_WORM", "off").env("MINIO_NOTIFY_WEBHOOK_ENABLE_a", "off");
    assert!(setup.settings().events.targets.keys().eq(["b:webhook"]));
    let setup = setup.env("MINIO_NOTIFY_WEBHOOK_ENABLE_b", "off");
    assert_eq!(setup.warnings(), "");
    assert!(!setup.settings().worm);
}

#[test]
fn loggers_come_from_the_file_and_from_both_generations_of_variables() {
    let on = json!({"enabled": true, "endpoint": "http://file"});
    let setup = Setup::new(33, json!({"logger": {"audit": {"a": on, "b": on, "c": {"endpoint": "http://off"}}}}))
        .env("MINIO_AUDIT_WEBHOOK_ENABLE_b", "off")
        .env("MINIO_LOGGER_HTTP_ENDPOINT_old", "http://old")
        .env("MINIO_AUDIT_WEBHOOK_ENABLE", "on");
    assert_says(&setup.error(), "MINIO_AUDIT_WEBHOOK_ENDPOINT");
    let loggers = setup.env("MINIO_AUDIT_WEBHOOK_ENDPOINT", "http://new").settings().loggers;
    let found: Vec<_> = loggers.iter().map(|it| (it.name.as_str(), it.endpoint.expose())).collect();
    assert_eq!(
        found,
        [("logger.http.old", "http://old"), ("logger.audit._", "http://new"), ("logger.audit.a", "http://file")]
    );
}

#[test]
fn harmless_variables_are_checked_and_do_not_stop_the_start() {
    let setup = empty().env("MINIO_STORAGE_CLASS_STANDARD", "EC:4").env("MINIO_COMPRESS_EXTENSIONS", ".log");
    assert_says(&setup.env("MINIO_PROMETHEUS_AUTH_TYPE", "public").warnings(), "AUTH_TYPE: anyone can read");
    for name in ["MINIO_STORAGE_CLASS_RRS", "MINIO_WORM", "MINIO_DOMAIN"] {
        assert_says(&empty().env(name, "not valid").error(), &format!("{name}: expected"));
    }
}

#[test]
fn secret_comes_from_a_file_beside_the_config_or_from_a_variable() {
    let from_file = with_secret_key(json!({"file": "key"}));
    assert_says(&from_file.error(), "credential.secretKey: cannot read key");
    assert_eq!(from_file.file("key", format!("{SECRET}\n")).credential(), ["admin", SECRET]);
    let from_env = with_secret_key(json!({"env": "KEY"}));
    assert_says(&from_env.error(), "credential.secretKey: the environment variable KEY is not set");
    assert_eq!(from_env.env("KEY", SECRET).credential(), ["admin", SECRET]);
}

#[test]
fn debug_output_holds_no_secret() {
    let printed = format!("{:?}", with_secret_key(json!(SECRET)).settings());
    assert!(printed.contains("admin") && !printed.contains(SECRET), "{printed}");
}

#[test]
fn credential_must_be_enabled_and_unexpired() {
    let setup = |key: &str, value: &str| {
        Setup::new(33, json!({"credential": {"accessKey": "admin", "secretKey": SECRET, key: value}}))
    };
    let expires = |time| setup("expiration", time).settings().credential.unwrap().expires;
    assert_eq!([expires("1970-01-01T00:00:00Z"), expires("0001-01-01T00:00:00Z")], [None, None]);
    assert_eq!(expires("2999-01-01T01:00:00+01:00"), "2999-01-01T00:00:00Z".parse().ok());
    assert_says(&setup("expiration", "2001-01-01T00:00:00Z").error(), "credential.expiration: expected a time in the");
    assert_says(&setup("status", "disabled").error(), r#"credential.status: expected "enabled""#);
    assert_says(&setup("accessKey", "ab").error(), "credential.accessKey: expected at least 3");
}

#[test]
fn each_newer_variable_overrides_the_older_ones_and_the_file() {
    let keys = json!({"region": "file", "credential": {"accessKey": "file", "secretKey": {"file": "absent"}}});
    let mut setup = Setup::new(34, keys);
    for (user, password) in [
        ("MINIO_ACCESS_KEY", "MINIO_SECRET_KEY"),
        ("MINIO_ROOT_USER", "MINIO_ROOT_PASSWORD"),
        ("STOWD_ROOT_USER", "STOWD_ROOT_PASSWORD"),
    ] {
        setup = setup.env(user, user).env(password, password);
        assert_eq!(setup.credential(), [user, password]);
    }
    for name in ["MINIO_REGION", "MINIO_REGION_NAME", "MINIO_SITE_REGION", "STOWD_REGION"] {
        setup = setup.env(name, name);
        assert_eq!(setup.settings().region.as_deref(), Some(name));
    }
}

#[test]
fn list_variables_replace_domains_and_add_buckets() {
    let keys = json!({"domains": ["file.example"], "provision": {"buckets": {"kept": {"versioning": true}}}});
    let setup = Setup::new(34, keys).env("MINIO_DOMAIN", "A.example,b.example").env("STOWD_BUCKETS", "kept, added,");
    let settings = setup.settings();
    assert_eq!(settings.domains, ["a.example", "b.example"]);
    let buckets: Vec<_> = settings.buckets.iter().map(|(name, seed)| (name.as_str(), seed.versioning)).collect();
    assert_eq!(buckets, [("added", None), ("kept", Some(true))]);
}

#[test]
fn root_password_comes_from_a_file_variable_but_not_from_both_forms() {
    let setup = empty().file("key", format!("{SECRET}\n")).env("STOWD_ROOT_USER", "admin");
    let path = setup.folder.path().join("key");
    let setup = setup.env("STOWD_ROOT_PASSWORD_FILE", path.to_str().unwrap());
    assert_eq!(setup.credential(), ["admin", SECRET]);
    assert_says(&setup.env("STOWD_ROOT_PASSWORD", SECRET).error(), "STOWD_ROOT_PASSWORD_FILE is set too");
}

#[test]
fn half_a_credential_is_refused() {
    let user_only = with_secret_key(json!(SECRET)).env("STOWD_ROOT_USER", "admin").env("STOWD_ROOT_PASSWORD", "");
    assert_says(&user_only.error(), "STOWD_ROOT_USER: set without STOWD_ROOT_PASSWORD");
    assert_says(&empty().env("MINIO_SECRET_KEY", SECRET).error(), "MINIO_SECRET_KEY: set without MINIO_ACCESS_KEY");
    assert_says(
        &Setup::new(33, json!({"credential": {"accessKey": "admin"}})).error(),
        "credential.secretKey: expected",
    );
}

#[test]
fn listen_address_needs_a_port_and_brackets_around_ipv6() {
    for address in ["localhost:0", "[::]:9000", "10.1.2.3:65535"] {
        assert_eq!(config::parse_address(address).as_deref(), Ok(address));
    }
    for address in ["", "localhost", "::1:9000", "host:65536", "host:+1", "http://host:9000"] {
        assert!(config::parse_address(address).is_err(), "{address}");
    }
}

fn version_20() -> Setup {
    let keys = json!({
        "credential": {"accessKey": "admin", "secretKey": {"env": "KEY"}}, "browser": "on", "domain": "old.example",
        "logger": {"console": {"enable": false}, "file": {"enable": false}}, "leftover": 1,
    });
    Setup::new(20, keys)
}

#[test]
fn migrate_prints_a_document_with_the_same_meaning_and_leaves_the_file() {
    let old = version_20();
    let before = fs::read(old.path()).unwrap();
    let document = old.migrated();
    assert_eq!(fs::read(old.path()).unwrap(), before);
    assert_eq!(document["credential"]["secretKey"], json!({"env": "KEY"}));
    let [old, new] = [old, Setup::text(document.to_string())].map(|setup| setup.env("KEY", SECRET));
    assert_eq!(new.warnings(), "");
    assert_eq!(format!("{:?}", new.settings()), format!("{:?}", old.settings()));
}

#[test]
fn migrate_write_keeps_the_mode_the_link_and_a_backup() {
    let setup = version_20();
    let [link, backup] = ["link.json", "stowd.json.v20.bak"].map(|name| setup.folder.path().join(name));
    symlink("stowd.json", &link).unwrap();
    fs::set_permissions(setup.path(), fs::Permissions::from_mode(0o640)).unwrap();
    let (before, printed) = (fs::read(setup.path()).unwrap(), setup.run(&["migrate", "stowd.json"], true).0);
    assert_says(&setup.run(&["migrate", "--write", "link.json"], true).0, "stowd.json.v20.bak");
    assert_says(&setup.run(&["migrate", "--write", "link.json"], true).0, "already the current version");
    assert_eq!(fs::read_to_string(setup.path()).unwrap(), printed);
    assert_eq!(fs::read(&backup).unwrap(), before);
    assert_eq!([setup.path(), backup].map(|path| path.metadata().unwrap().permissions().mode() & 0o777), [0o640; 2]);
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(&setup.folder).unwrap().count(), 3);
}

#[test]
fn migrate_write_never_overwrites_a_backup() {
    let setup = version_20().file("stowd.json.v20.bak", "earlier");
    let before = fs::read(setup.path()).unwrap();
    assert_says(&setup.run(&["migrate", "--write", "stowd.json"], false).1, "cannot make the backup");
    assert_eq!(fs::read(setup.path()).unwrap(), before);
    assert_eq!(fs::read(setup.folder.path().join("stowd.json.v20.bak")).unwrap(), b"earlier");
}
