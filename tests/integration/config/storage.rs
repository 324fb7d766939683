//! Pools, classes, parity, the cache, compression and the scrub.

use stowd::config::{Parities, PoolSettings, RemoteService, RemoteSettings};

use super::*;

fn with_pool(pool: Value) -> Setup {
    Setup::new(34, json!({"pools": {"default": pool}}))
}

fn s3(url: &str) -> Value {
    json!({"url": url, "accessKey": "app", "secretKey": SECRET})
}

fn drives(setup: &Setup) -> Vec<PathBuf> {
    let PoolSettings::Drives(drives) = &setup.settings().storage.pools["default"] else { panic!("a remote pool") };
    drives.clone()
}

fn remote(setup: &Setup) -> RemoteSettings {
    let PoolSettings::Remote(remote) = &setup.settings().storage.pools["default"] else { panic!("a pool of drives") };
    remote.clone()
}

fn with_cache(cache: Value) -> Setup {
    Setup::new(34, json!({"pools": {"cold": s3("s3://bucket")}, "cache": cache}))
}

#[test]
fn drives_are_expanded_and_start_from_the_configs_folder() {
    let setup = with_pool(json!({"drives": ["near", "/r{1...2}/d{09...10}x", "/e{9...10}"]}));
    let expected = ["near", "/r1/d09x", "/r1/d10x", "/r2/d09x", "/r2/d10x", "/e9", "/e10"];
    assert_eq!(drives(&setup), expected.map(|path| setup.folder.path().join(path)));
    assert_eq!(drives(&with_pool(json!({"drives": ["/{1...16}/{1...16}"]}))).len(), 256);
}

#[test]
fn unusable_list_of_drives_is_refused() {
    for (list, words) in [
        (json!(["/d{1..4}"]), "expected ranges such as {1...4}"),
        (json!(["/d{4...1}"]), "expected ranges"),
        (json!(["/d{1...4"]), "expected ranges"),
        (json!(["/d1...4}"]), "expected ranges"),
        (json!(["/d{0...18446744073709551615}"]), "expected at most 256 drives"),
        (json!(["/d{1...256}", "/e"]), "expected at most 256 drives"),
        (json!(["/d{1...2}", "/e/../d2/"]), "/d2 is already a drive of pools.default"),
        (json!(["/d", "/d/e"]), "/d/e is inside /d"),
        (json!(["/d/e", "/d"]), "/d contains /d/e"),
    ] {
        assert_says(&with_pool(json!({"drives": list})).error(), &format!("pools.default.drives: {words}"));
    }
    let two = Setup::new(34, json!({"pools": {"a": {"drives": ["/d"]}, "b": {"drives": ["/d"]}}}));
    assert_says(&two.error(), "pools.b.drives: /d is already a drive of pools.a");
    let cached = with_pool(json!({"drives": ["/d"]})).env("MINIO_CACHE_DRIVES", "/d/cache");
    assert_says(&cached.error(), "MINIO_CACHE_DRIVES: /d/cache is inside /d");
}

#[test]
fn each_kind_of_remote_pool_reaches_the_settings() {
    let setup = with_pool(s3("S3://bucket/a/b/"));
    let pool = remote(&setup);
    assert_eq!([pool.url, pool.bucket, pool.prefix], ["s3://bucket/a/b", "bucket", "a/b"]);
    assert_eq!(pool.service, RemoteService::S3 { region: "us-east-1".into(), access_key: "app".into() });
    assert!(!format!("{:?}", setup.settings()).contains(SECRET));

    let keys = json!({"url": "az://box", "endpoint": "https://far/", "accessKey": "me", "secretKey": {"env": "KEY"}, "caFile": "ca.pem"});
    let setup = with_pool(keys).env("KEY", SECRET);
    let pool = remote(&setup);
    assert_eq!((pool.service, pool.secret_key.expose()), (RemoteService::Azure { account: "me".into() }, SECRET));
    assert_eq!(
        (pool.endpoint.as_deref(), pool.ca_file),
        (Some("https://far"), Some(setup.folder.path().join("ca.pem")))
    );

    let account = json!({"private_key": SECRET, "private_key_id": "1", "client_email": "me@example.net"});
    let setup = with_pool(json!({"url": "gs://bucket", "secretKey": {"file": "key"}})).file("key", account.to_string());
    assert_eq!(remote(&setup).service, RemoteService::Gcs);
}

#[test]
fn wrong_pool_class_or_scrub_is_refused_by_key() {
    let with = |url, key: &str, value: &str| {
        let mut pool = s3(url);
        pool[key] = value.into();
        pool
    };
    for (key, value, words) in [
        ("pools.a b", json!({"drives": ["/d"]}), ": expected a name of 1 to 64"),
        ("pools.a", json!({"drives": ["/d"], "secretKey": SECRET}), ".secretKey: expected this key only in a pool"),
        ("pools.a", json!({"url": "s3://bucket", "secretKey": SECRET}), ".accessKey: expected a value"),
        ("pools.a", json!({"url": "gs://bucket"}), ".secretKey: expected a value"),
        ("pools.a", json!({"url": "gs://bucket", "secretKey": SECRET}), ".secretKey: expected the JSON key"),
        ("pools.a", s3("gs://bucket"), ".accessKey: expected no access key"),
        ("pools.a", s3("ftp://bucket"), ".url: expected s3://"),
        ("pools.a", s3("s3://bucket/../other"), ".url: expected s3://"),
        ("pools.a", s3(&format!("s3://me:{SECRET}@bucket")), ".url: expected s3://"),
        ("pools.a", with("az://box", "region", "west"), ".region: expected no region"),
        ("pools.a", with("s3://bucket", "accessKey", "a\nb"), ".accessKey: expected an access key"),
        ("pools.a", with("s3://bucket", "endpoint", "http://me:pw@far"), ".endpoint: expected a URL with no user"),
        ("pools", json!({"a": s3("s3://bucket/x"), "b": s3("s3://bucket/x/")}), ".b.url: pools.a is in the same place"),
        ("storageclass.classes.COLD", json!({"pool": "default"}), ": expected one of STANDARD, "),
        ("scrub.every", json!("never"), r#": expected "off", or a positive duration"#),
        ("scrub.mibPerSecond", json!(0), ": expected a whole number from 1"),
    ] {
        assert_says(&Setup::new(34, nested(key, value)).error(), &format!(": {key}{words}"));
    }
}

#[test]
fn classes_and_scrub_reach_the_settings() {
    let defaults = empty().settings().storage.scrub;
    assert_eq!((defaults.every, defaults.bytes_per_second), (Some(Duration::from_hours(720)), 64 << 20));
    let keys = json!({
        "pools": {"cold": s3("s3://bucket")}, "storageclass": {"classes": {"STANDARD": {"pool": "cold"}}},
        "scrub": {"every": "off", "mibPerSecond": 2},
    });
    let storage = Setup::new(34, keys.clone()).settings().storage;
    assert_eq!(storage.classes["STANDARD"], "cold");
    assert_eq!((storage.scrub.every, storage.scrub.bytes_per_second), (None, 2 << 20));
    assert_says(&Setup::new(33, keys).warnings(), r#"scrub: ignored: this key needs "version": "34""#);
}

#[test]
fn parity_defaults_by_the_number_of_drives_and_is_cut_to_fit() {
    let drives = [0, 1, 2, 3, 4, 5, 6, 7, 8, 40];
    assert_eq!(drives.map(|n| Parities::default().of(n, false)), [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]);
    assert_eq!(drives.map(|n| Parities::default().of(n, true)), [0, 0, 1, 1, 1, 1, 1, 1, 1, 1]);
    let high = Parities { standard: Some(12), reduced: Some(3) };
    assert_eq!([4, 40].map(|n| [high.of(n, false), high.of(n, true)]), [[2, 2], [8, 3]]);
}

#[test]
fn parity_must_fit_a_default_pool_of_several_drives() {
    let setup = |drives: u32, standard: &str, rrs: &str| {
        let pools = json!({"default": {"drives": [format!("/d{{1...{drives}}}")]}});
        Setup::new(34, json!({"pools": pools, "storageclass": {"standard": standard, "rrs": rrs}}))
    };
    assert_eq!(setup(1, "EC:4", "EC:9").warnings(), "");
    assert_says(&setup(5, "EC:3", "").error(), "storageclass.standard: expected at most EC:2");
    assert_says(&setup(20, "EC:9", "").error(), "storageclass.standard: expected at most EC:8");
    assert_says(&setup(6, "EC:1", "EC:2").error(), "storageclass.rrs: expected at most EC:1");
    assert_says(&setup(6, "", "").env("MINIO_STORAGE_CLASS_RRS", "EC:4").error(), "CLASS_RRS: expected at most EC:3");
    let parities = setup(6, "EC:9", "EC:1").env("MINIO_STORAGE_CLASS_STANDARD", "EC:2").settings().storage.parities;
    assert_eq!((parities.standard, parities.reduced), (Some(2), Some(1)));
}

#[test]
fn compression_goes_by_suffix_or_type_and_spares_compressed_formats() {
    let setup =
        || Setup::new(33, json!({"compress": {"enabled": true, "extensions": [".log"], "mime-types": ["text/*"]}}));
    let listed = setup().settings().storage.compress.unwrap();
    let all = empty().env("MINIO_COMPRESS", "true").env("MINIO_COMPRESS_EXTENSIONS", ".a").settings().storage.compress;
    for (key, content_type, by_lists, by_all) in [
        ("a.LOG", None, true, true),
        ("a", Some("Text/Plain; charset=utf-8"), true, true),
        ("éé", Some("image/png"), false, true),
        ("a.GZ", Some("text/plain"), false, false),
        ("a.log", Some("video/mp4"), false, false),
        ("a.log", Some("application/zip ; x=y"), false, false),
    ] {
        assert_eq!(listed.applies_to(key, content_type), by_lists, "{key} {content_type:?}");
        assert_eq!(all.as_ref().unwrap().applies_to(key, content_type), by_all, "{key} {content_type:?}");
    }
    assert!(setup().env("MINIO_COMPRESSION_ENABLE", "off").settings().storage.compress.is_none());
    let replaced = setup().env("MINIO_COMPRESSION_MIME_TYPES", "a/b, c/*").settings().storage.compress.unwrap();
    assert_eq!(replaced.mime_types, ["a/b", "c/*"]);
}

#[test]
fn cache_takes_its_keys_and_variables() {
    let setup = with_cache(json!({"drives": ["/c{1...2}"], "expiry": 0, "exclude": ["logs/*", "*.pdf"]}));
    assert_eq!(setup.warnings(), "");
    let cache = setup.settings().storage.cache.unwrap();
    assert_eq!((cache.drives.len(), cache.expiry, cache.max_use), (2, Duration::from_hours(90 * 24), 80));
    assert!(cache.excludes("logs", "a/b") && cache.excludes("docs", "a/b.pdf") && !cache.excludes("docs", "logs/a"));

    let setup = setup.env("MINIO_CACHE_DRIVES", "/a,b;/c").env("MINIO_CACHE_EXCLUDE", "x/*,y/*");
    let cache = setup.env("MINIO_CACHE_EXPIRY", "2").env("MINIO_CACHE_MAXUSE", "100").settings().storage.cache.unwrap();
    assert_eq!(cache.drives, ["/a,b", "/c"].map(PathBuf::from));
    assert_eq!(cache.exclude, ["x/*", "y/*"]);
    assert_eq!((cache.expiry, cache.max_use), (Duration::from_hours(48), 100));
}

#[test]
fn cache_is_checked_only_when_on_and_warns_when_it_can_do_nothing() {
    for (name, value, words) in [
        ("MINIO_CACHE_MAXUSE", "101", "expected a percentage"),
        ("MINIO_CACHE_EXPIRY", "-1", "expected a whole number"),
        ("MINIO_CACHE_EXCLUDE", "/a", "expected a bucket/key pattern"),
        ("MINIO_CACHE_ENCRYPTION_MASTER_KEY", SECRET, "stowd's cache does not support"),
    ] {
        assert_says(&with_cache(json!({"drives": ["/c"]})).env(name, value).error(), &format!("{name}: {words}"));
        assert_eq!(with_cache(json!({"maxuse": 101})).env(name, value).warnings(), "");
    }
    assert_says(&with_cache(json!({"drives": ["/c"], "maxuse": 101})).error(), "cache.maxuse: expected a percentage");
    assert_says(&empty().env("MINIO_CACHE_DRIVES", "relative").error(), "MINIO_CACHE_DRIVES: expected absolute");
    assert_says(&with_cache(json!({"drives": ["/c"], "maxuse": 0})).warnings(), "cache.maxuse: 0 leaves no room");
    assert_says(&Setup::new(33, json!({"cache": {"drives": ["/c"]}})).warnings(), "cache: no effect");
}
