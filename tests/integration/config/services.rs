//! The blocks that name master keys and outside services, and the keys that a server opens from them.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use stowd::ambient::System;
use stowd::kms::{DataKey, GENERATED_KEY, Kms, KmsError, WrappedKey};

use super::*;

fn key(byte: u8) -> String {
    BASE64_STANDARD.encode([byte; 32])
}

fn with_kms(block: Value) -> Setup {
    Setup::new(34, json!({"kms": block}))
}

fn open(setup: &Setup, data: &TempDir) -> anyhow::Result<Kms> {
    Kms::open(&setup.settings(), data.path(), Arc::new(System))
}

fn vault() -> Value {
    let auth = json!({"type": "AppRole", "approle": {"id": "role", "secret": SECRET}});
    json!({"endpoint": format!("https://me:{SECRET}@vault"), "auth": auth, "key-id": {"name": "transit-key"}})
}

#[test]
fn default_key_is_the_named_one_then_vaults_then_the_only_one() {
    let (one, two) = (json!({"a": key(1)}), json!({"a": key(1), "b": key(2)}));
    for (block, default) in [
        (json!({"keys": two, "vault": vault(), "defaultKey": "b"}), Some("b")),
        (json!({"keys": one, "vault": vault()}), Some("transit-key")),
        (json!({"keys": one}), Some("a")),
        (json!({"keys": two}), None),
    ] {
        let setup = with_kms(block);
        assert_eq!(setup.settings().kms.default_key.as_deref(), default);
        assert_eq!(setup.warnings().contains("kms.defaultKey: not set"), default.is_none());
    }
    assert_says(&with_kms(json!({"keys": {"transit-key": key(1)}, "vault": vault()})).error(), "also the name");
}

#[test]
fn master_key_comes_from_each_of_minios_variables() {
    let folder = empty().file("key", format!("main:{}\n", key(7)));
    for (name, value) in [
        ("MINIO_SSE_MASTER_KEY", format!("main:{}", "07".repeat(32))),
        ("MINIO_KMS_SECRET_KEY", format!("main:{}", key(7))),
        ("MINIO_KMS_SECRET_KEY_FILE", folder.folder.path().join("key").display().to_string()),
    ] {
        let kms = with_kms(json!({"keys": {"old": key(1)}})).env(name, &value).settings().kms;
        assert_eq!((kms.default_key.as_deref(), kms.keys["main"].expose()), (Some("main"), &[7; 32]));
        assert!(kms.keys.contains_key("old"));
    }
    assert_says(&empty().env("MINIO_KMS_SECRET_KEY", SECRET).error(), "MINIO_KMS_SECRET_KEY: expected a name, a colon");
    let both = empty().env("MINIO_KMS_SECRET_KEY", SECRET).env("MINIO_SSE_MASTER_KEY", SECRET);
    assert_says(&both.error(), "MINIO_SSE_MASTER_KEY is set too");
}

#[test]
fn variables_complete_a_vault_block() {
    let setup = Setup::new(33, json!({"kms": {"vault": {"endpoint": "https://vault", "key-id": {"name": "file"}}}}));
    let setup = setup.env("MINIO_SSE_VAULT_APPROLE_ID", "role").env("MINIO_SSE_VAULT_KEY_NAME", "variable");
    assert_says(
        &setup.error(),
        "approle.secret: expected a value, here or in the variable MINIO_SSE_VAULT_APPROLE_SECRET",
    );
    let setup = setup.env("MINIO_SSE_VAULT_APPROLE_SECRET", SECRET).env("MINIO_SSE_VAULT_KEY_VERSION", "3");
    let vault = setup.env("MINIO_SSE_VAULT_CAPATH", "certs").settings().kms.vault.unwrap();
    assert_eq!((vault.key.as_str(), vault.version, vault.secret_id.expose()), ("variable", Some(3), SECRET));
    assert_eq!(vault.ca_file, Some("certs".into()));
}

#[test]
fn old_openid_block_accepts_one_audience_and_says_so() {
    let setup = Setup::new(33, json!({"openid": {"jwks": {"url": "https://idp/keys"}}}));
    assert_says(&setup.warnings(), r#"openid.audiences: not set, so only tokens for the audience "stowd""#);
    assert_eq!(setup.settings().openid.unwrap().audiences, ["stowd"]);
    let setup =
        setup.env("MINIO_IDENTITY_OPENID_CLIENT_ID", "app").env("MINIO_IDENTITY_OPENID_CONFIG_URL", "https://new");
    assert_eq!(setup.warnings(), "");
    let openid = setup.settings().openid.unwrap();
    assert_eq!((openid.url.expose(), openid.audiences), ("https://new", vec!["app".to_owned()]));
}

#[test]
fn ldap_and_opa_come_from_variables_alone() {
    let setup = empty()
        .env("MINIO_IDENTITY_LDAP_SERVER_ADDR", "ldap:636")
        .env("MINIO_IDENTITY_LDAP_USERNAME_FORMAT", "uid=${username},o=x")
        .env("MINIO_IDENTITY_LDAP_STS_EXPIRY", "90m")
        .env("MINIO_IDENTITY_LDAP_GROUP_SEARCH_FILTER", "(member=${usernamedn})")
        .env("MINIO_IDENTITY_LDAP_GROUP_NAME_ATTRIBUTE", "cn");
    assert_says(&setup.error(), "ldapserverconfig.groupSearchBaseDN: expected a value");
    let setup = setup.env("MINIO_IDENTITY_LDAP_GROUP_SEARCH_BASE_DN", "o=x");
    assert_says(&setup.warnings(), "ldapserverconfig: no user gets a policy");
    let settings = setup.env("MINIO_IAM_OPA_URL", "http://opa").env("MINIO_IAM_OPA_AUTHTOKEN", SECRET).settings();
    assert_eq!(settings.ldap.unwrap().session_length, Some(Duration::from_mins(90)));
    assert_eq!(settings.opa.unwrap().authorization.unwrap().expose(), SECRET);
}

#[test]
fn debug_output_holds_no_secret_of_a_service() {
    let url = format!("https://me:{SECRET}@host");
    let keys = json!({
        "kms": {"vault": vault(), "keys": {"a": key(171)}}, "openid": {"discoveryUrl": url},
        "policy": {"opa": {"url": url, "authToken": SECRET}},
    });
    let printed = format!("{:?}", Setup::new(34, keys).settings());
    assert!(printed.contains("transit-key") && !printed.contains(SECRET) && !printed.contains("171, 171"), "{printed}");
}

#[tokio::test]
async fn data_key_opens_only_under_the_key_that_wrapped_it() {
    let data = TempDir::new().unwrap();
    let kms = open(&with_kms(json!({"keys": {"a": key(1), "b": key(2)}, "defaultKey": "a"})), &data).unwrap();
    let data_key = DataKey::generate(&System);
    let wrapped = kms.wrap("a", &data_key).await.unwrap();
    assert!(kms.unwrap(&wrapped).await.unwrap() == data_key);
    assert!(matches!(kms.unwrap(&WrappedKey { key_id: "b".into(), ..wrapped }).await, Err(KmsError::WrongKey(_))));
    assert!(matches!(kms.wrap("c", &data_key).await, Err(KmsError::UnknownKey(_))));
    assert_eq!(fs::read_dir(&data).unwrap().count(), 0);
}

#[tokio::test]
async fn generated_key_is_private_and_outlives_a_new_default_and_a_move_to_the_config() {
    let (data, data_key) = (TempDir::new().unwrap(), DataKey::generate(&System));
    let first = open(&empty(), &data).unwrap();
    let wrapped = first.wrap(first.default_key(), &data_key).await.unwrap();
    let file = data.path().join("master.key");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let later = open(&with_kms(json!({"keys": {"main": key(1)}})), &data).unwrap();
    assert_eq!(later.default_key(), "main");
    assert!(later.unwrap(&wrapped).await.unwrap() == data_key);
    assert!(open(&with_kms(json!({"keys": {GENERATED_KEY: key(1)}})), &data).is_err());

    let moved = with_kms(json!({"keys": {GENERATED_KEY: fs::read_to_string(&file).unwrap().lines().next()}}));
    fs::remove_file(&file).unwrap();
    assert!(open(&moved, &data).unwrap().unwrap(&wrapped).await.unwrap() == data_key);
    assert!(!file.exists());
}

#[test]
fn damaged_generated_key_stops_the_start_and_is_left_as_it_is() {
    let data = TempDir::new().unwrap();
    open(&empty(), &data).unwrap();
    let file = data.path().join("master.key");
    let text = fs::read_to_string(&file).unwrap();
    for damaged in [String::new(), format!("{}\n{}\n", key(1), text.lines().nth(1).unwrap())] {
        fs::write(&file, &damaged).unwrap();
        assert_says(&open(&empty(), &data).err().unwrap().to_string(), "is damaged");
        assert_eq!(fs::read_to_string(&file).unwrap(), damaged);
    }
}
