//! MinIO's variables for notification targets and for LDAP's lookup account.

use stowd::config::TargetKind;

use super::*;

fn with(setup: Setup, prefix: &str, variables: &str) -> Setup {
    let pairs = variables.split_whitespace().filter_map(|pair| pair.split_once('='));
    pairs.fold(setup, |setup, (name, value)| setup.env(&format!("{prefix}{name}"), value))
}

fn notify(variables: &str) -> Setup {
    with(empty(), "MINIO_NOTIFY_", variables)
}

#[test]
fn every_kind_of_target_comes_from_variables() {
    let setup = notify(
        "AMQP_ENABLE=on AMQP_URL=amqp://q AMQP_DELIVERY_MODE=2 AMQP_DURABLE=on
         ELASTICSEARCH_ENABLE_a=on ELASTICSEARCH_URL_a=http://e ELASTICSEARCH_INDEX_a=i ELASTICSEARCH_FORMAT_a=access
         KAFKA_ENABLE_a=on KAFKA_BROKERS_a=k:1,k:2 KAFKA_TOPIC_a=t KAFKA_TLS_a=on KAFKA_SASL_a=on KAFKA_SASL_USERNAME_a=u
         MQTT_ENABLE_a=on MQTT_BROKER_a=tcp://m:1 MQTT_TOPIC_a=t MQTT_KEEP_ALIVE_INTERVAL_a=10s
         MYSQL_ENABLE_a=on MYSQL_DSN_STRING_a=u:p@tcp(h:1)/d MYSQL_TABLE_a=t
         NATS_ENABLE_a=on NATS_ADDRESS_a=n:1 NATS_SUBJECT_a=s NATS_JETSTREAM_a=on
         NSQ_ENABLE_a=on NSQ_NSQD_ADDRESS_a=n:1 NSQ_TOPIC_a=t
         POSTGRES_ENABLE_a=on POSTGRES_CONNECTION_STRING_a=host=h POSTGRES_TABLE_a=t
         REDIS_ENABLE_a=on REDIS_ADDRESS_a=r:1 REDIS_KEY_a=k
         WEBHOOK_ENABLE_a_b=on WEBHOOK_ENDPOINT_a_b=http://w WEBHOOK_ENDPOINT_off=http://w",
    );
    let targets = setup.settings().events.targets;
    assert_eq!(targets.len(), 10);
    assert!(targets.contains_key("a_b:webhook") && targets.contains_key("a:postgresql"));
    assert!(matches!(&targets["_:amqp"].kind, TargetKind::Amqp(it) if it.durable && it.delivery_mode == 2));
    assert!(matches!(&targets["a:mqtt"].kind, TargetKind::Mqtt(it) if it.keep_alive_interval == 10_000_000_000));
    let TargetKind::Kafka(kafka) = &targets["a:kafka"].kind else { panic!() };
    assert!(kafka.tls.enable && kafka.sasl.username == "u" && kafka.brokers.iter().flatten().eq(["k:1", "k:2"]));
}

#[test]
fn variable_replaces_one_key_of_a_target_in_the_file() {
    let hook = json!({"endpoint": "http://file", "authToken": "kept"});
    let setup = Setup::new(34, json!({"notify": {"webhook": {"a": hook}}}));
    let targets = with(setup, "MINIO_NOTIFY_WEBHOOK_", "ENABLE_a=on ENDPOINT_a=http://new").settings().events.targets;
    let TargetKind::Webhook(hook) = &targets["a:webhook"].kind else { panic!() };
    assert_eq!((hook.endpoint.expose(), hook.auth_token.expose()), ("http://new", "kept"));
}

#[test]
fn fault_in_a_target_names_its_variable() {
    for (variables, words) in [
        ("WEBHOOK_ENABLE_1=on", "MINIO_NOTIFY_WEBHOOK_ENDPOINT_1: expected a URL"),
        ("WEBHOOK_ENABLE=maybe", "MINIO_NOTIFY_WEBHOOK_ENABLE: expected on or off"),
        ("MQTT_ENABLE=on MQTT_QOS=high", "MINIO_NOTIFY_MQTT_QOS: expected a whole number"),
        ("REDIS_ENABLE=on REDIS_FORMAT=rows", "MINIO_NOTIFY_REDIS_FORMAT: expected"),
        ("KAFKA_ENABLE=on KAFKA_BROKERS=k", "MINIO_NOTIFY_KAFKA_BROKERS: expected HOST:PORT"),
        ("NSQ_ENABLE=on NSQ_TLS_SKIP_VERIFY=on", "MINIO_NOTIFY_NSQ_TLS_SKIP_VERIFY: not supported"),
    ] {
        assert_says(&notify(variables).error(), words);
    }
}

#[test]
fn ldap_lookup_needs_all_its_parts_and_a_filter_that_names_the_user() {
    let ldap = |more: &str| {
        let account = "SERVER_ADDR=ldap LOOKUP_BIND_DN=cn=a USER_DN_SEARCH_BASE_DN=o=a;o=b";
        with(empty(), "MINIO_IDENTITY_LDAP_", &format!("{account} {more}"))
    };
    assert_says(&ldap("USER_DN_SEARCH_FILTER=(uid=%s)").error(), "MINIO_IDENTITY_LDAP_LOOKUP_BIND_PASSWORD");
    assert_says(&ldap("LOOKUP_BIND_PASSWORD=p USER_DN_SEARCH_FILTER=(uid=a)").error(), "FILTER: expected an LDAP");
    let settings = ldap("LOOKUP_BIND_PASSWORD=p USER_DN_SEARCH_FILTER=(uid=%s)").settings().ldap.unwrap();
    assert_eq!((&*settings.address, settings.user_search.unwrap().bases.len()), ("ldap:636", 2));
}
