//! Truth tables for the policy language, through the one function that evaluates it.

use std::sync::Arc;

use stowd::access::policy::{Policy, PolicyKind};
use stowd::access::{Authorizer, Circumstances, Decision, NamedPolicy, Principal, PrincipalKind, Question, Resource};
use stowd::engine::AccountId;

use crate::store::Rig;

const APP: &str = "arn:aws:iam::000000000001:user/app";

fn document(statements: &str) -> String {
    format!(r#"{{"Version": "2012-10-17", "Statement": [{statements}]}}"#)
}

fn named(statements: &str) -> Vec<NamedPolicy> {
    let policy = Policy::parse(&document(statements), PolicyKind::Identity).unwrap();
    vec![NamedPolicy { name: "policy p".into(), policy: Arc::new(policy) }]
}

fn user(account: u64, policies: Vec<NamedPolicy>) -> Principal {
    let (arns, keys) =
        (vec![format!("arn:aws:iam::{account:012}:user/app")], vec![("aws:username".into(), vec!["a*p".into()])]);
    Principal {
        kind: PrincipalKind::User,
        account: Some(AccountId(account)),
        arns,
        keys,
        policies,
        ..Principal::default()
    }
}

/// The request has the values for the key `t:k`.
async fn ask(principal: &Principal, action: &str, resource: Resource<'_>, values: &[&str]) -> Decision {
    let (source, time) = ([192, 0, 2, 7].into(), "2030-01-01T00:00:00Z".parse().unwrap());
    let circumstances =
        &Circumstances { source, is_secure: false, tls_version: None, time, user_agent: None, referer: None };
    let facts =
        &|key: &str| (key == "t:k" && !values.is_empty()).then(|| values.iter().map(|&value| value.into()).collect());
    Authorizer::default().authorize(&Question { principal, action, resource, circumstances, facts }).await
}

#[tokio::test]
async fn every_condition_operator_has_its_truth_table() {
    // An operator, the policy's values, then the request's values that pass and those that fail. `-` is none.
    for (operator, wanted, passing, failing) in [
        ("StringEquals", r#"["a*", "b"]"#, "a* b", "ab B -"),
        ("StringNotEquals", r#"["a", "b"]"#, "c A -", "a b"),
        ("StringEqualsIgnoreCase", r#""É""#, "é É", "e -"),
        ("StringNotEqualsIgnoreCase", r#""a""#, "b -", "A"),
        ("StringLike", r#""a*b?""#, "abé a/x/bb/bc", "ab Abc -"),
        ("StringLike", r#""${aws:username}${*}""#, "a*p*", "app* a*px"),
        ("StringEquals", r#""${t:none}""#, "", "${t:none} -"),
        ("StringEquals", r#""${t:none, 'x'}""#, "x", "y"),
        ("StringNotLike", r#""a*""#, "b -", "a ab"),
        ("StringEqualsIfExists", r#""a""#, "a -", "b"),
        ("NumericEquals", "10", "10 10.0", "9 x -"),
        ("NumericNotEquals", "10", "9 -", "10"),
        ("NumericLessThan", r#""10""#, "9", "10 11 x -"),
        ("NumericLessThanEquals", "10", "9 10", "11"),
        ("NumericGreaterThan", "10", "11", "9 10"),
        ("NumericGreaterThanEquals", "1.2", "1.2 1.3", "1.1"),
        ("DateEquals", r#""2030-01-01T01:00:00+01:00""#, "2030-01-01 1893456000", "2030-01-02 -"),
        ("DateNotEquals", r#""2030-01-01""#, "2030-01-02 -", "2030-01-01T00:00:00Z"),
        ("DateLessThan", r#""2030-01-01""#, "2029-12-31", "2030-01-01"),
        ("DateLessThanEquals", r#""2030-01-01""#, "2030-01-01", "2030-01-02"),
        ("DateGreaterThan", r#""2030-01-01""#, "2030-01-02", "2030-01-01"),
        ("DateGreaterThanEquals", r#""2030-01-01""#, "2030-01-01", "2029-12-31"),
        ("Bool", "false", "false", "true -"),
        ("BinaryEquals", r#""YQ==""#, "YQ==", "Yg== -"),
        ("IpAddress", r#"["10.0.0.0/8", "2001:db8::1"]"#, "10.1.2.3 2001:db8::1", "11.0.0.1 2001:db8::2 -"),
        ("NotIpAddress", r#""10.0.0.0/8""#, "11.0.0.1 -", "10.0.0.1"),
        ("ArnLike", r#""arn:aws:iam::*:user/a*""#, APP, "arn:aws:iam::1:role/app -"),
        ("ArnNotEquals", r#""arn:aws:iam::1:root""#, APP, "arn:aws:iam::1:root"),
        ("Null", "true", "-", "a"),
        ("Null", r#""false""#, "a", "-"),
        ("ForAllValues:StringEquals", r#"["a", "b"]"#, "a a,b -", "a,c c"),
        ("ForAnyValue:StringEquals", r#"["a", "b"]"#, "a a,c", "c -"),
        ("ForAllValues:StringNotEquals", r#""a""#, "b,c -", "a,b"),
        ("ForAnyValue:StringNotEquals", r#""a""#, "a,b", "a -"),
    ] {
        let statement = format!(
            r#"{{"Effect": "Allow", "Action": "*", "Resource": "*", "Condition": {{"{operator}": {{"T:K": {wanted}}}}}}}"#
        );
        let principal = user(1, named(&statement));
        for (cases, expected) in [(passing, true), (failing, false)] {
            for case in cases.split_whitespace() {
                let values: Vec<&str> = case.split(',').filter(|value| *value != "-").collect();
                let decision = ask(&principal, "s3:GetObject", Resource::Own("*"), &values).await;
                assert_eq!(decision.is_allowed, expected, "{operator} {wanted} on {case}");
            }
        }
    }
}

#[tokio::test]
async fn actions_match_in_any_case_resources_exactly_and_not_forms_the_rest() {
    for (elements, action, resource, expected) in [
        (r#""Action": "S3:get*", "Resource": "arn:aws:s3:::b/*""#, "s3:GetObject", "arn:aws:s3:::b/x/y", true),
        (r#""Action": "s3:Get*", "Resource": "arn:aws:s3:::b/*""#, "s3:PutObject", "arn:aws:s3:::b/x", false),
        (r#""Action": "s3:*", "Resource": "arn:aws:s3:::b/*""#, "s3:ListBucket", "arn:aws:s3:::b", false),
        (r#""Action": "s3:*", "Resource": "arn:aws:s3:::b/X""#, "s3:GetObject", "arn:aws:s3:::b/x", false),
        (r#""NotAction": "s3:Delete*", "Resource": "*""#, "s3:GetObject", "arn:aws:s3:::b/x", true),
        (r#""NotAction": "s3:Delete*", "Resource": "*""#, "s3:DeleteObject", "arn:aws:s3:::b/x", false),
        (r#""Action": "*", "NotResource": "arn:aws:s3:::b/secret*""#, "s3:GetObject", "arn:aws:s3:::b/x", true),
        (r#""Action": "*", "NotResource": "arn:aws:s3:::b/secret*""#, "s3:GetObject", "arn:aws:s3:::b/secret", false),
    ] {
        let principal = user(1, named(&format!(r#"{{"Effect": "Allow", {elements}}}"#)));
        assert_eq!(
            ask(&principal, action, Resource::Own(resource), &[]).await.is_allowed,
            expected,
            "{elements} {action}"
        );
    }
}

#[tokio::test]
async fn one_side_is_enough_within_an_account_both_are_needed_across_and_a_deny_binds_all() {
    let rig = Rig::new().await;
    let all = || named(r#"{"Effect": "Allow", "Action": "s3:*", "Resource": "*"}"#);
    let narrowed = Principal {
        session_policies: vec![named(r#"{"Effect": "Allow", "Action": "s3:Put*", "Resource": "*"}"#)],
        ..user(1, all())
    };
    let [root, other_root] = [1, 2].map(|account| Principal::root(AccountId(account), "key"));
    let callers = [
        root,
        user(1, all()),
        user(1, vec![]),
        narrowed,
        other_root,
        user(2, all()),
        user(2, vec![]),
        Principal::default(),
    ];
    for (statement, expected) in [
        (r#""Effect": "Allow", "Principal": {"Service": "nobody"}"#, "++------"),
        (r#""Effect": "Allow", "Principal": "*""#, "+++-++-+"),
        (r#""Effect": "Allow", "Principal": {"AWS": "000000000001"}"#, "++------"),
        (r#""Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::000000000001:user/app"}"#, "+++-----"),
        (r#""Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::000000000002:root"}"#, "++--++--"),
        (r#""Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::000000000002:user/app"}"#, "++---+--"),
        (r#""Effect": "Deny", "Principal": "*""#, "--------"),
        (r#""Effect": "Deny", "NotPrincipal": {"AWS": "arn:aws:iam::000000000001:user/app"}"#, "-+------"),
        (r#""Effect": "Deny", "NotPrincipal": {"AWS": "000000000001"}"#, "+-------"),
    ] {
        let policy = document(&format!(r#"{{{statement}, "Action": "s3:*", "Resource": "*"}}"#));
        rig.configure(|bucket| bucket.policy = Some(policy.clone())).await;
        let (bucket, mut answers) = (rig.bucket().await, String::new());
        for caller in &callers {
            answers.push(if ask(caller, "s3:ListBucket", Resource::Bucket(&bucket), &[]).await.is_allowed {
                '+'
            } else {
                '-'
            });
        }
        assert_eq!(answers, expected, "{statement}");
        assert!(ask(&callers[0], "s3:DeleteBucketPolicy", Resource::Bucket(&bucket), &[]).await.is_allowed);
    }
}

#[tokio::test]
async fn a_decision_names_its_statement_and_an_unreadable_policy_denies() {
    let statements = r#"{"Effect": "Allow", "Action": "*", "Resource": "*"}, {"Sid": "NoDeletes", "Effect": "Deny", "Action": "s3:Delete*", "Resource": "*"}"#;
    let principal = user(1, named(statements));
    let reason = async |action| ask(&principal, action, Resource::Own("*"), &[]).await.to_string();
    assert_eq!(reason("s3:GetObject").await, "allowed by statement 1 of policy p");
    assert_eq!(reason("s3:DeleteObject").await, "denied by statement 2 (Sid \"NoDeletes\") of policy p");

    let rig = Rig::new().await;
    rig.configure(|bucket| bucket.policy = Some("{".into())).await;
    assert!(!ask(&principal, "s3:ListBucket", Resource::Bucket(&rig.bucket().await), &[]).await.is_allowed);
}

#[test]
fn a_malformed_policy_is_refused_with_the_place_and_the_cause() {
    let good = r#"{"Sid": "S", "Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::b/*"}"#;
    let condition = |text: &str| (r#""Sid""#, format!(r#""Condition": {text}, "Sid""#));
    for ((from, to), expected) in [
        (("Allow", "allow".into()), r#"Statement 2 (Sid "S"): Effect: expected "Allow" or "Deny", not "allow""#),
        (("Action", "Actions".into()), r#"unknown element "Actions""#),
        (("GetObject", "GetObjects".into()), r#"Action: "s3:GetObjects" is not an action of S3"#),
        ((":::b/", ":::other/".into()), r#"Resource: "arn:aws:s3:::other/*" is not in this bucket"#),
        ((r#""Principal": "*","#, String::new()), "Principal: it is missing"),
        (("Principal", "NotPrincipal".into()), "only with \"Effect\": \"Deny\""),
        ((r#""*""#, r#"{"AWS": "app"}"#.into()), r#"Principal: AWS: "app" is not a principal"#),
        (("b/*", "b/${aws:username".into()), "is never closed"),
        (("\"Sid\"", "\"Effect\"".into()), r#"the key "Effect" is there twice at line 1"#),
        (
            condition(r#"{"StringEqual": {"s3:prefix": "a"}}"#),
            r#"Condition: StringEqual: there is no operator "StringEqual""#,
        ),
        (condition(r#"{"StringEquals": {"s3:prefx": "a"}}"#), r#"there is no condition key "s3:prefx""#),
        (condition(r#"{"IpAddress": {"aws:SourceIp": "10.0.0/8"}}"#), r#"IpAddress: "10.0.0/8" is not an IP address"#),
    ] {
        let error =
            Policy::parse(&document(&format!("{good}, {}", good.replacen(from, &to, 1))), PolicyKind::Bucket("b"))
                .unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}
