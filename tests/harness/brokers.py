"""Message brokers on loopback, each with the config block that reaches it and a way to read back what it holds."""

import asyncio
import contextlib
import getpass
import json
import re
import signal
import socket
import ssl
import subprocess

import nats
import pika

from harness import programs
from harness.daemon import Daemon
from harness.waiting import DEADLINE_SECONDS, wait_until

USER, PASSWORD = "stowd", "broker-password"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def records_of(payloads):
    return [json.loads(payload)["Records"][0] for payload in payloads]


class Kafka(Daemon):
    """librdkafka's mock cluster. It lives in kcat's memory, so an outage is a pause."""

    def start(self):
        log = self.folder / "log"
        # kcat insists on a broker's address, which the mock cluster then replaces.
        command = ["kcat", "-P", "-t", "unused", "-b", f"127.0.0.1:{self.port}", "-X", "test.mock.num.brokers=3"]
        with log.open("w") as output:
            self.process = subprocess.Popen(command, env=self.environment, stdin=subprocess.PIPE, stderr=output)
        found = wait_until(lambda: re.search(r"replaced with (\S+)\n", log.read_text()), "the mock cluster is up")
        self.brokers = found[1]

    def block(self):
        return {"brokers": self.brokers.split(","), "topic": "events"}

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def messages(self):
        """Each as its partition, its key and its payload."""
        command = ["kcat", "-C", "-e", "-q", "-b", self.brokers, "-t", "events", "-f", r"%p\t%k\t%s\n"]
        return [line.split("\t") for line in programs.run(command, self.environment).stdout.splitlines()]

    def kill(self):
        super().kill()
        if self.process:
            self.process.stdin.close()


class Nats(Daemon):
    """The user `narrow` may publish to `events`, and do nothing else."""

    def start(self):
        narrow = {"publish": ["events"], "subscribe": {"deny": [">"]}}
        users = [{"user": USER, "password": PASSWORD}, {"user": "narrow", "password": PASSWORD, "permissions": narrow}]
        config = {
            "listen": f"127.0.0.1:{self.port}",
            "jetstream": {"store_dir": str(self.folder)},
            "tls": {"cert_file": self.certificate.cert, "key_file": self.certificate.key},
            "authorization": {"users": users},
        }
        (self.folder / "config").write_text(json.dumps(config, indent=1))
        self.spawn("nats-server", "-c", self.folder / "config")

    def block(self, **keys):
        login = {"username": USER, "password": PASSWORD, "secure": True, "caFile": self.certificate.ca}
        return {"address": f"127.0.0.1:{self.port}", "subject": "events", **login, **keys}

    def _with_jetstream(self, action):
        async def run():
            tls = ssl.create_default_context(cafile=self.certificate.ca)
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            async with await nats.connect(
                f"tls://127.0.0.1:{self.port}", user=USER, password=PASSWORD, tls=tls
            ) as link:
                return await action(link.jetstream())

        return asyncio.run(run())

    def add_stream(self, **limits):
        self._with_jetstream(lambda streams: streams.add_stream(name="events", subjects=["events"], **limits))

    def records(self):
        async def read(streams):
            count = (await streams.stream_info("events")).state.messages
            reader = await streams.subscribe("events", ordered_consumer=True)
            return [(await reader.next_msg(DEADLINE_SECONDS)).data for _ in range(count)]

        return records_of(self._with_jetstream(read))


class Mosquitto(Daemon):
    """It keeps what is published for a subscriber that is away, across a clean stop too."""

    def __init__(self, folder):
        super().__init__(folder)
        self.ports = {"ws": free_port(), "wss": free_port(), "tcp": free_port(), "ssl": self.port}

    def start(self):
        passwords = self.folder / "passwords"
        programs.run(["mosquitto_passwd", "-c", "-b", passwords, USER, PASSWORD], self.environment)
        lines = [f"user {getpass.getuser()}", f"password_file {passwords}", "max_queued_messages 0"]
        lines += ["persistence true", f"persistence_location {self.folder}/"]
        for scheme, port in self.ports.items():
            lines += [f"listener {port} 127.0.0.1", "socket_domain ipv4"]
            if scheme in ("ws", "wss"):
                lines += ["protocol websockets"]
            if scheme in ("ssl", "wss"):
                lines += [f"certfile {self.certificate.cert}", f"keyfile {self.certificate.key}"]
        (self.folder / "config").write_text("\n".join(lines) + "\n")
        self.spawn("mosquitto", "-c", self.folder / "config")

    def stop(self):
        self.process.terminate()
        self.process.wait(DEADLINE_SECONDS)

    def block(self, scheme, **keys):
        login = {"username": USER, "password": PASSWORD, "caFile": self.certificate.ca}
        return {"broker": f"{scheme}://127.0.0.1:{self.ports[scheme]}", "topic": "events", **login, **keys}

    def _client(self, program, *arguments):
        address = ["-h", "127.0.0.1", "-p", str(self.ports["tcp"]), "-u", USER, "-P", PASSWORD]
        return [program, *address, "-t", "events", "-q", "1", *arguments]

    def subscribe(self):
        programs.run(self._client("mosquitto_sub", "-c", "-i", "reader", "-E"), self.environment)

    def records(self):
        programs.run(self._client("mosquitto_pub", "-m", "end"), self.environment)
        command = self._client("mosquitto_sub", "-c", "-i", "reader", "-W", str(DEADLINE_SECONDS))
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE) as reader:
            try:
                return records_of(iter(reader.stdout.readline, b"end\n"))
            finally:
                reader.kill()


class RabbitMq(Daemon):
    """With an epmd of its own, since the one that Erlang starts listens everywhere and outlives the node."""

    def __init__(self, folder):
        super().__init__(folder)
        self.epmd = Daemon(folder / "epmd")
        self.url = f"amqps://{USER}:{PASSWORD}@127.0.0.1:{self.port}/"
        settings = {
            "listeners.tcp": "none",
            "listeners.ssl.1": f"127.0.0.1:{self.port}",
            "ssl_options.cacertfile": self.certificate.ca,
            "ssl_options.certfile": self.certificate.cert,
            "ssl_options.keyfile": self.certificate.key,
            "ssl_options.verify": "verify_peer",
            "ssl_options.fail_if_no_peer_cert": "true",
            "default_user": USER,
            "default_pass": PASSWORD,
        }
        (folder / "rabbitmq.conf").write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        self.environment |= {
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self.epmd.port),
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +S 1 +sbwt none",
            "RABBITMQ_NODENAME": "rabbit@localhost",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "absent"),
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder / "logs"),
            # Makes the script become the server, so that killing the one kills the other.
            "RUNNING_UNDER_SYSTEMD": "true",
        }

    def start(self):
        if not self.epmd.process:
            self.epmd.spawn("epmd", "-address", "127.0.0.1", "-port", str(self.epmd.port))
        # The script of this name in /usr/sbin changes to another user.
        self.spawn("/usr/lib/rabbitmq/bin/rabbitmq-server")

    def stop(self):
        self.process.terminate()
        self.process.wait(DEADLINE_SECONDS)

    def kill(self):
        super().kill()
        self.epmd.kill()

    def block(self):
        tls = {"caFile": self.certificate.ca, "clientCert": self.certificate.cert, "clientKey": self.certificate.key}
        route = {"exchange": "events", "routingKey": "writes", "mandatory": True}
        return {"url": self.url, "durable": True, "deliveryMode": 2, **route, **tls}

    @contextlib.contextmanager
    def _channel(self):
        tls = ssl.create_default_context(cafile=self.certificate.ca)
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        tls.load_cert_chain(self.certificate.cert, self.certificate.key)
        parameters = pika.URLParameters(self.url)
        parameters.ssl_options = pika.SSLOptions(tls, "127.0.0.1")
        with pika.BlockingConnection(parameters) as connection:
            yield connection.channel()

    def bind_queue(self):
        with self._channel() as channel:
            channel.queue_declare("events", durable=True)
            channel.queue_bind("events", "events", "writes")

    def take(self):
        """Each message as its properties and its payload."""
        with self._channel() as channel:
            count = channel.queue_declare("events", passive=True).method.message_count
            deliveries = channel.consume("events", auto_ack=True)
            return [next(deliveries)[1:] for _ in range(count)]
