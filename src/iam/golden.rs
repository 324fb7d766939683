//! Pins the bytes of identities and session tokens. Stores and clients in the field hold them, so a line of
//! `tests/golden/identities.txt` may be added but never changed.

use std::fmt::Debug;

use super::Directory;
use super::records::*;
use super::session::{AssumedRole, Parent, Session};
use crate::ambient::Entropy;
use crate::config::Secret;
use crate::engine::{AccountId, Time};

const PINNED: &str = include_str!("../../tests/golden/identities.txt");
const ACCOUNT: AccountId = AccountId(123_456_789_012);
const TIME: Time = Time(1_700_000_000_123);

struct Fixed;

impl Entropy for Fixed {
    fn fill(&self, bytes: &mut [u8]) {
        bytes.fill(0x5a);
    }
}

fn secret() -> StoredSecret {
    StoredSecret::new(&Secret::new("secret".into()))
}

fn row<R: Filed + Debug>(record: R) -> String {
    assert_eq!(R::from_stored(&record.to_stored()).unwrap(), record);
    format!("i{}{} {}", char::from(R::TABLE), record.place(), hex::encode(record.to_stored()))
}

fn rows() -> Vec<String> {
    let tags = || Tags::from([("team".into(), "red".into())]);
    let version = |number| PolicyVersion { number, document: "{}".into(), created: TIME, dialect: None };
    let entity = |kind| Entity {
        account: ACCOUNT,
        kind,
        name: "Ann".into(),
        id: "ID".into(),
        path: "/staff/".into(),
        created: TIME,
        tags: tags(),
        inline: [("own".into(), "{}".into())].into(),
        attached: ["arn".into()].into(),
        groups: ["staff".into()].into(),
        disabled_since: None,
        role: (kind == Kind::Role).then(|| RoleSettings {
            trust: "{}".into(),
            description: Some("why".into()),
            max_session_seconds: 3600,
        }),
    };
    vec![
        row(AccountRecord { id: ACCOUNT, name: "lab".into(), email: Some("lab@example.com".into()), created: TIME }),
        row(entity(Kind::User)),
        row(entity(Kind::Group)),
        row(entity(Kind::Role)),
        row(ManagedPolicy {
            account: Some(ACCOUNT),
            name: "Logs".into(),
            id: "ID".into(),
            path: "/".into(),
            description: Some("why".into()),
            created: TIME,
            tags: tags(),
            default: version(3),
            others: vec![version(1)],
            last_number: 4,
        }),
        row(AccessKey {
            id: "KEY".into(),
            secret: secret(),
            account: ACCOUNT,
            user: Some("Ann".into()),
            is_active: true,
            created: TIME,
            expires: Some(Time(TIME.0 + 1)),
            serial: 7,
            is_provisioned: false,
            service: None,
        }),
        row(SealingKey { id: 1, secret: secret() }),
    ]
}

/// The fields that MinIO's identities add.
fn minio_rows() -> Vec<String> {
    let mut directory = Directory::default();
    for line in rows() {
        let (key, value) = line.split_once(' ').unwrap();
        directory.load(key.as_bytes(), &hex::decode(value).unwrap()).unwrap();
    }
    let mut policy = directory.policy_named(ACCOUNT, "Logs").unwrap().clone();
    policy.default.dialect = Some(Dialect::Minio);
    let service = ServiceAccount { policy: Some("{}".into()), name: "ci".into(), description: "why".into() };
    vec![
        row(Entity { disabled_since: Some(TIME), ..directory.entity(ACCOUNT, Kind::User, "Ann").unwrap().clone() }),
        row(policy),
        row(AccessKey { service: Some(service), ..directory.key("KEY").unwrap().clone() }),
    ]
}

fn token(parent: Parent) -> String {
    let session = Session {
        access_key: "KEY".into(),
        secret: secret(),
        issued: TIME,
        expires: Time(TIME.0 + 1),
        parent,
        role: Some(AssumedRole { arn: "arn".into(), id: "ID".into(), session_name: "visit".into() }),
        policy: Some("{}".into()),
        policy_arns: vec!["arn".into()],
    };
    let (key, mut directory) = (SealingKey { id: 1, secret: secret() }, Directory::default());
    let token = session.seal(&key, &Fixed);
    directory.sealing_keys.put(key);
    assert_eq!(Session::unseal(&token, &directory), Some(session));
    format!("token {token}")
}

#[test]
fn rows_and_tokens_keep_their_bytes() {
    let keys = vec![("jwt:sub".into(), vec!["ann".into()])];
    let login = Parent::Login { subject: "ann".into(), policies: vec!["logs".into()], keys, claims: "{}".into() };
    let lines =
        [rows(), vec![token(Parent::Key { id: "KEY".into(), fingerprint: [9; 32] }), token(login)], minio_rows()]
            .concat();
    assert!(PINNED.lines().eq(&lines), "the code now writes:\n{}\n", lines.join("\n"));
}
