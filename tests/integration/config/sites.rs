//! Remote targets, and a server's place among sites.

use stowd::config::Foreign;

use super::*;

fn target() -> Value {
    json!({"endpoint": "https://far:9000/", "accessKey": "app", "secretKey": SECRET})
}

#[test]
fn target_has_its_secret_read_and_its_files_found() {
    let mut far = target();
    for (key, value) in [("caFile", "ca.pem"), ("bandwidth", "10MiB"), ("healthInterval", "250ms")] {
        far[key] = value.into();
    }
    far["secretKey"] = json!({"file": "secret"});
    let setup = Setup::new(34, json!({"remoteTargets": {"far.eu": far}})).file("secret", SECRET);
    let far = &setup.settings().remote_targets["far.eu"];
    assert_eq!((far.endpoint.as_str(), far.secret_key.expose()), ("https://far:9000", SECRET));
    assert_eq!(far.ca_file, Some(setup.folder.path().join("ca.pem")));
    assert_eq!((far.bandwidth, far.health_interval), (Some(10 << 20), Some(Duration::from_millis(250))));
}

#[test]
fn target_that_cannot_work_is_refused_by_key() {
    for (key, value, words) in [
        ("endpoint", format!("https://me:{SECRET}@far"), "far.endpoint: expected http://HOST"),
        ("endpoint", "https://far/bucket".into(), "far.endpoint: expected http://HOST"),
        ("region", "a/b".into(), "far.region: expected a region"),
        ("bandwidth", "12".into(), "far.bandwidth: expected bytes a second"),
        ("clientCert", "me.pem".into(), "far.clientKey: expected a value"),
    ] {
        let mut far = target();
        far[key] = value.into();
        assert_says(&Setup::new(34, json!({"remoteTargets": {"far": far}})).error(), words);
    }
    assert_says(&Setup::new(34, json!({"remoteTargets": {"a:b": target()}})).error(), "expected a name of 1 to 63");
}

#[test]
fn site_may_list_itself_among_its_peers() {
    let site = json!({"name": "near", "primary": "far", "peers": ["near", "far"], "readOrder": ["eu-west-1/*"]});
    let site = Setup::new(34, json!({"remoteTargets": {"far": target()}, "site": site})).settings().site.unwrap();
    assert_eq!((site.peers, site.read_order), (vec!["far".to_owned()], vec!["eu-west-1/*".to_owned()]));
    assert_eq!((site.foreign, empty().settings().site), (Foreign::Proxy, None));
    let too_deep = Setup::new(34, json!({"site": {"name": "near", "readOrder": ["a/b/c/d"]}}));
    assert_says(&too_deep.error(), "site.readOrder[0]: expected a region/zone/subzone pattern");
}
