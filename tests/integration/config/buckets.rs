//! What `stowd config check` finds in `provision.buckets`, with no store.

use super::*;

fn media(settings: Value) -> Setup {
    Setup::new(34, json!({"provision": {"buckets": {"media": settings}}}))
}

fn replication(rules: usize) -> Value {
    let rule = json!({"Status": "Enabled", "Filter": {}, "Destination": {"Bucket": "arn:stowd:replication::far:copy"}});
    json!({"Rules": vec![rule; rules]})
}

fn public_policy(bucket: &str) -> Value {
    let resource = format!("arn:aws:s3:::{bucket}/*");
    json!({"Statement": {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": resource}})
}

#[test]
fn setting_that_s3_would_refuse_is_named() {
    let transition =
        json!({"Status": "Enabled", "Filter": {}, "Transitions": [{"Days": 1, "StorageClass": "GLACIER"}]});
    let unknown_key =
        json!({"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "lost"}});
    let queue = json!({"QueueArn": "arn:stowd:sqs::1:webhook", "Events": ["s3:ObjectCreated:*"]});
    let long = json!({"AllowedOrigins": ["x".repeat(100_000)], "AllowedMethods": ["GET"]});
    for (key, value, words) in [
        ("region", json!("no where"), "a region has up to 64"),
        ("objectLock", json!("yes"), "expected true, false or an object"),
        ("objectLock", json!({}), "ObjectLockEnabled must be Enabled"),
        ("lifecycle", json!({"rules": []}), "has no list named rules"),
        ("lifecycle", json!({"Rules": [transition]}), "GLACIER"),
        ("encryption", json!({"Rules": [unknown_key]}), "lost"),
        ("policy", public_policy("other"), "other"),
        ("cors", json!({"CORSRules": [{"AllowedOrigins": "*"}]}), "AllowedOrigins must be a list"),
        ("cors", json!({"CORSRules": [long]}), "bytes that S3 takes"),
        ("notifications", json!({"QueueConfigurations": [queue]}), "is not an enabled target"),
        ("replication", replication(2), "duplicate priority"),
        ("tags", json!({"team": "web"}), "Tagging cannot have a team"),
        ("website", json!({"ErrorDocument": {"Key": "404"}}), "IndexDocument"),
        ("publicAccessBlock", json!({"BlockPublicAcl": true}), "cannot have a BlockPublicAcl"),
        ("ownership", json!({"Rules": [{"ObjectOwnership": "Mine"}]}), "ObjectOwnership must be"),
    ] {
        let error = media(json!({key: value})).error();
        assert_says(&error, &format!("provision.buckets.media.{key}: "));
        assert_says(&error, words);
    }
    assert_says(&media(json!({"quota": {"bytes": "much"}})).error(), "provision.buckets.media.quota.bytes: expected");
}

#[test]
fn settings_that_contradict_each_other_are_named() {
    for (settings, key) in [
        (json!({"versioning": false, "objectLock": true}), "versioning"),
        (json!({"versioning": false, "replication": replication(1)}), "versioning"),
        (json!({"policy": public_policy("media"), "publicAccessBlock": {"BlockPublicPolicy": true}}), "policy"),
    ] {
        assert_says(&media(settings).error(), &format!("provision.buckets.media.{key}: "));
    }
    let elsewhere = media(json!({"region": "eu-west-1"})).env("STOWD_REGION", "us-west-2");
    assert_says(&elsewhere.error(), "this server's region is us-west-2");
}

#[test]
fn each_bucket_at_fault_is_named() {
    let buckets = json!({"one": {"tags": {"a": "b"}}, "two": {"cors": {"a": "b"}}, "UPPER": {}});
    let error = Setup::new(34, json!({"provision": {"buckets": buckets}})).error();
    ["buckets.one.tags", "buckets.two.cors", "UPPER"].into_iter().for_each(|words| assert_says(&error, words));
}

#[test]
fn target_that_only_the_store_could_know_is_a_warning() {
    assert_says(&media(json!({"replication": replication(1)})).warnings(), "far is not in remoteTargets");
}
