//! Logins against a key set on loopback, with a clock that the test moves.

use std::convert::Infallible;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::Duration;

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, ECDSA_P521_SHA512_FIXED_SIGNING, EcdsaKeyPair,
    KeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::*;
use crate::config::TokenAlgorithm;
use crate::limits::{KEY_SET_LIFETIME, KEY_SET_REFETCH};

/// A provider that serves `document` at every path, and the time.
#[derive(Default)]
struct World {
    url: String,
    document: Mutex<Value>,
    fetches: AtomicUsize,
    second: AtomicI64,
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.second.load(Ordering::Relaxed)).unwrap()
    }
}

impl World {
    async fn serving(keys: &[&Signer]) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let world =
            Arc::new(Self { url: format!("http://{}/realm", listener.local_addr().unwrap()), ..Self::default() });
        world.publish(keys);
        let served = world.clone();
        tokio::spawn(async move {
            let answer = |_| {
                served.fetches.fetch_add(1, Ordering::Relaxed);
                std::future::ready(Ok::<_, Infallible>(http::Response::new(served.document.lock().to_string())))
            };
            while let Ok((stream, _)) = listener.accept().await {
                let mut http = hyper::server::conn::http1::Builder::new();
                _ = http.keep_alive(false).serve_connection(TokioIo::new(stream), service_fn(answer)).await;
            }
        });
        world
    }

    fn publish(&self, keys: &[&Signer]) {
        *self.document.lock() = json!({"keys": keys.iter().map(|key| key.jwk.clone()).collect::<Vec<_>>()});
    }

    fn pass(&self, time: Duration) {
        self.second.fetch_add(time.as_secs().try_into().unwrap(), Ordering::Relaxed);
    }

    fn openid(self: &Arc<Self>, change: impl FnOnce(&mut OpenIdSettings)) -> OpenId {
        let mut settings = OpenIdSettings {
            url: Secret::new(format!("{}/keys", self.url)),
            has_discovery: false,
            client_secret: None,
            scopes: Vec::new(),
            issuer: None,
            audiences: vec!["stowd".into()],
            algorithms: Vec::new(),
            policy_claim: Some("policy".into()),
            claim_policies: [].into(),
            ca_file: None,
            bearer_token_file: None,
        };
        change(&mut settings);
        OpenId::new(settings, self.clone()).unwrap()
    }

    /// A good token but for `changes`, in which null removes a claim.
    fn token(&self, signer: &Signer, changes: &Value) -> Secret {
        let mut claims = json!({"iss": self.url, "aud": "stowd", "sub": "ann", "exp": 3600});
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());
        signer.sign(&json!({"alg": signer.jwk["alg"], "kid": signer.jwk["kid"]}), &claims)
    }
}

struct Signer {
    pair: EcdsaKeyPair,
    jwk: Value,
}

impl Signer {
    fn new(id: &str, algorithm: &str) -> Self {
        let (curve, signing) = match algorithm {
            "ES256" => ("P-256", &ECDSA_P256_SHA256_FIXED_SIGNING),
            "ES384" => ("P-384", &ECDSA_P384_SHA384_FIXED_SIGNING),
            _ => ("P-521", &ECDSA_P521_SHA512_FIXED_SIGNING),
        };
        let pair = EcdsaKeyPair::generate(signing).unwrap();
        let point = &pair.public_key().as_ref()[1..];
        let (x, y) = point.split_at(point.len() / 2);
        let (x, y) = (BASE64.encode(x), BASE64.encode(y));
        Self { pair, jwk: json!({"kty": "EC", "crv": curve, "alg": algorithm, "kid": id, "x": x, "y": y}) }
    }

    fn sign(&self, header: &Value, claims: &Value) -> Secret {
        let message = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let signature = self.pair.sign(&aws_lc_rs::rand::SystemRandom::new(), message.as_bytes()).unwrap();
        Secret::new(format!("{message}.{}", BASE64.encode(signature)))
    }
}

async fn refusal(openid: &OpenId, token: &Secret) -> String {
    openid.log_in(token).await.unwrap_err().to_string()
}

#[tokio::test]
async fn every_curve_verifies_unless_the_config_pins_another() {
    for algorithm in ["ES256", "ES384", "ES512"] {
        let key = Signer::new("a", algorithm);
        let world = World::serving(&[&key]).await;
        let token = world.token(&key, &json!({}));
        assert_eq!(world.openid(|_| {}).log_in(&token).await.unwrap().subject, "ann");
        let forged = world.token(&Signer::new("a", algorithm), &json!({}));
        assert!(refusal(&world.openid(|_| {}), &forged).await.contains("not signed by a key"));
        let pinned = world.openid(|settings| settings.algorithms = vec![TokenAlgorithm::RS256]);
        assert!(refusal(&pinned, &token).await.contains("accepted algorithm"));
    }
}

#[tokio::test]
async fn token_cannot_choose_its_own_kind_of_signature() {
    let key = Signer::new("a", "ES256");
    let world = World::serving(&[&key]).await;
    let openid = world.openid(|_| {});
    let claims = json!({"iss": world.url, "aud": "stowd", "sub": "ann", "exp": 3600});
    assert!(openid.log_in(&key.sign(&json!({"alg": "ES256"}), &claims)).await.is_ok());
    let headers = ["none", "HS256", "RS256", "ES384"].map(|algorithm| json!({"alg": algorithm}));
    for header in headers.into_iter().chain([json!({"alg": "ES256", "crit": ["b64"]})]) {
        let outcome = openid.log_in(&key.sign(&header, &claims)).await;
        assert!(matches!(outcome, Err(LoginError::Refused(_))), "{header}");
    }
}

#[tokio::test]
async fn each_required_claim_is_checked() {
    let key = Signer::new("a", "ES256");
    let world = World::serving(&[&key]).await;
    let openid = world.openid(|_| {});
    for (changes, words) in [
        (json!({"iss": null}), "issuer"),
        (json!({"iss": "https://other.example/realm"}), "issuer"),
        (json!({"iss": format!("{}2", world.url)}), "issuer"),
        (json!({"iss": world.url.trim_end_matches('m')}), "issuer"),
        (json!({"aud": null}), "audience"),
        (json!({"aud": ["mail", "wiki"]}), "audience"),
        (json!({"exp": null}), "no expiry"),
        (json!({"exp": 1e300}), "no expiry"),
        (json!({"exp": 0}), "has expired"),
        (json!({"nbf": 61}), "not valid yet"),
        (json!({"sub": ""}), "no subject"),
    ] {
        assert!(refusal(&openid, &world.token(&key, &changes)).await.contains(words), "{changes}");
    }
    let pinned = world.openid(|settings| settings.issuer = Some("cluster".into()));
    assert!(refusal(&pinned, &world.token(&key, &json!({}))).await.contains("issuer"));
    assert!(pinned.log_in(&world.token(&key, &json!({"iss": "cluster", "aud": ["wiki", "stowd"]}))).await.is_ok());
}

#[tokio::test]
async fn new_key_works_at_once_and_unknown_keys_cause_few_fetches() {
    let [old, new, newest] = ["old", "new", "newest"].map(|id| Signer::new(id, "ES256"));
    let world = World::serving(&[&old]).await;
    let openid = world.openid(|_| {});
    let works = async |key| openid.log_in(&world.token(key, &json!({}))).await.is_ok();
    assert!(works(&old).await);
    world.publish(&[&old, &new]);
    assert!(works(&new).await);
    world.publish(&[&newest]);
    for _ in 0..20 {
        assert!(!works(&newest).await);
    }
    assert_eq!(world.fetches.load(Ordering::Relaxed), 2);
    world.pass(KEY_SET_REFETCH);
    assert!(works(&newest).await);
}

#[tokio::test]
async fn withdrawn_key_stops_working_even_if_the_provider_fails() {
    for (document, words) in [(json!({"keys": []}), "not signed by a key"), (json!("broken"), "unavailable")] {
        let key = Signer::new("a", "ES256");
        let world = World::serving(&[&key]).await;
        let (openid, token) = (world.openid(|_| {}), world.token(&key, &json!({})));
        assert!(openid.log_in(&token).await.is_ok());
        *world.document.lock() = document;
        world.pass(KEY_SET_LIFETIME);
        assert!(refusal(&openid, &token).await.contains(words));
    }
}

#[tokio::test]
async fn claims_give_policies_and_condition_keys() {
    let key = Signer::new("a", "ES256");
    let world = World::serving(&[&key]).await;
    let map = json!({
        "sub": {"ann": ["own"], "bob": ["other"]}, "groups": {"ops": ["of-group"]},
        "/kubernetes.io/namespace": {"ci": ["of-namespace"]},
    });
    let openid = world.openid(|settings| settings.claim_policies = serde_json::from_value(map).unwrap());
    let claims =
        json!({"policy": "a, b", "groups": ["dev", "ops"], "kubernetes.io": {"namespace": "ci"}, "SUB": "bob"});
    let login = openid.log_in(&world.token(&key, &claims)).await.unwrap();
    assert_eq!(login.policies, ["a", "b", "of-group", "of-namespace", "own"]);
    let values = |key: &str| -> Vec<String> {
        login.keys.iter().filter(|(name, _)| name.eq_ignore_ascii_case(key)).flat_map(|(_, all)| all.clone()).collect()
    };
    assert_eq!(values("jwt:sub"), ["ann"]);
    assert_eq!(values("jwt:groups"), ["dev", "ops"]);
}
