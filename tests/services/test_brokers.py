"""Bucket events to Kafka, RabbitMQ, NATS, Mosquitto and a stand-in for NSQ."""

import json

import pytest

from harness.brokers import PASSWORD, Kafka, Mosquitto, Nats, RabbitMq, records_of
from harness.events import assert_outlasts_outage, delivered, key_of, notifying, target_status
from harness.nsqd import Nsqd
from harness.waiting import wait_until


@pytest.fixture
def run(tmp_path):
    brokers = []

    def run(kind):
        brokers.append(broker := kind(tmp_path / "broker"))
        broker.start()
        return broker

    yield run
    for broker in brokers:
        broker.kill()


def assert_is_held_back(bucket, reason):
    bucket.put("held", b"1")
    status = wait_until(lambda: (now := target_status(bucket.server))["state"] == "down" and now, "delivery fails")
    assert (status["backlog"], status["deadLetters"]) == (1, 0)
    assert reason in json.dumps(status)
    assert PASSWORD not in json.dumps(status)


def assert_sets_aside_a_large_event(bucket, records):
    """For a target that takes 2,500 bytes."""
    for key in ("first", "k" * 1024, "last"):
        bucket.put(key, b"1")
    assert delivered(bucket.server)["deadLetters"] == 1
    assert {key_of(record) for record in records()} == {"first", "last"}


def sarama_partition(key, count):
    value = 0x811C9DC5
    for byte in key.encode():
        value = (value ^ byte) * 0x01000193 % 2**32
    return min(value, 2**32 - value) % count


def test_kafka_outlasts_an_outage_and_partitions_as_minio_does(launch, run):
    kafka = run(Kafka)
    messages = []

    def records():
        messages.extend(kafka.messages())
        return records_of(payload for _, _, payload in messages)

    assert_outlasts_outage(notifying(launch, "kafka", kafka.block()), kafka.pause, kafka.resume, records)
    for partition, key, payload in messages:
        path = json.loads(payload)["Key"]
        # kcat's mock cluster gives a new topic four partitions.
        assert (key, int(partition)) == (path, sarama_partition(path, 4))


def test_amqp_holds_back_what_has_no_queue_and_outlasts_an_outage(launch, run):
    rabbit = run(RabbitMq)
    bucket = notifying(launch, "amqp", rabbit.block())
    assert_is_held_back(bucket, "no queue")
    rabbit.bind_queue()
    delivered(bucket.server)
    properties, payload = rabbit.take()[0]
    assert json.loads(payload)["Key"] == f"{bucket.name}/held"
    assert (properties.content_type, properties.delivery_mode) == ("application/json", 2)
    assert properties.headers == {"minio-bucket": bucket.name, "minio-event": "s3:ObjectCreated:Put"}
    assert_outlasts_outage(bucket, rabbit.stop, rabbit.start, lambda: records_of(body for _, body in rabbit.take()))


def test_jetstream_outlasts_an_outage(launch, run):
    nats = run(Nats)
    nats.add_stream()
    assert_outlasts_outage(notifying(launch, "nats", nats.block(jetstream=True)), nats.kill, nats.start, nats.records)


def test_jetstream_waits_for_a_stream_and_sets_aside_a_large_event(launch, run):
    nats = run(Nats)
    bucket = notifying(launch, "nats", nats.block(jetstream=True))
    assert_is_held_back(bucket, "no stream")
    nats.add_stream(max_msg_size=2500)
    # Events of different keys arrive in any order, so the first must be in before the rest are raised.
    delivered(bucket.server)
    assert_sets_aside_a_large_event(bucket, lambda: nats.records()[1:])


@pytest.mark.parametrize("user", ["stowd", "narrow"])
def test_core_nats_delivers(launch, run, user):
    nats = run(Nats)
    nats.add_stream()
    bucket = notifying(launch, "nats", nats.block(username=user))
    for key in ("a", "b"):
        bucket.put(key, b"1")
        delivered(bucket.server)
    wait_until(lambda: [key_of(record) for record in nats.records()] == ["a", "b"], "the stream has overheard both")


def test_core_nats_does_not_count_a_forbidden_publish(launch, run):
    block = run(Nats).block(username="narrow", subject="forbidden")
    assert_is_held_back(notifying(launch, "nats", block), "Violation for Publish")


def test_mqtt_outlasts_an_outage(launch, run):
    mosquitto = run(Mosquitto)
    mosquitto.subscribe()
    bucket = notifying(launch, "mqtt", mosquitto.block("ssl", qos=1))
    assert_outlasts_outage(bucket, mosquitto.stop, mosquitto.start, mosquitto.records)


@pytest.mark.parametrize(("scheme", "qos"), [("ws", 0), ("wss", 2)])
def test_mqtt_over_websockets(launch, run, scheme, qos):
    mosquitto = run(Mosquitto)
    mosquitto.subscribe()
    bucket = notifying(launch, "mqtt", mosquitto.block(scheme, qos=qos))
    for key in "abc":
        bucket.put(key, b"1")
    delivered(bucket.server)
    assert sorted(key_of(record) for record in mosquitto.records()) == list("abc")


def test_nsq_outlasts_an_outage(launch, run):
    nsqd = run(Nsqd)
    bucket = notifying(launch, "nsq", nsqd.block())
    assert_outlasts_outage(bucket, nsqd.kill, nsqd.start, lambda: records_of(nsqd.payloads))


def test_nsq_sets_aside_a_large_event(launch, run):
    nsqd = run(Nsqd)
    nsqd.largest_message = 2500
    assert_sets_aside_a_large_event(notifying(launch, "nsq", nsqd.block()), lambda: records_of(nsqd.payloads))
