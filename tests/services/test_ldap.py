"""Logins against a real OpenLDAP server, over TLS."""

from datetime import datetime, timedelta, timezone

import pytest

from harness import programs
from harness.bucket import Bucket
from harness.daemon import Daemon
from harness.logins import home_policy, through_session, with_password
from harness.sdk import refused

PASSWORD = "marker-password-90417"
UNAVAILABLE = "IDPCommunicationError"
PEOPLE = "ou=people,o=test"
# The last name, unescaped, would match every member of every group.
USERS = {"ann": "ann", "bob": "bob", "lee, kim": r"lee\, kim", "*": "*"}
GROUPS = {"writers": ["ann"], "readers": ["bob", "lee, kim"]}


class Slapd(Daemon):
    def __init__(self, folder):
        super().__init__(folder)
        (folder / "data").mkdir()
        settings = [
            *(f"include /etc/ldap/schema/{name}.schema" for name in ("core", "cosine")),
            "modulepath /usr/lib/ldap",
            "moduleload back_mdb",
            f"TLSCertificateFile {self.certificate.cert}",
            f"TLSCertificateKeyFile {self.certificate.key}",
            # As Active Directory does, take a name with no password for an anonymous bind.
            "allow bind_anon_dn",
            "database mdb",
            "suffix o=test",
            f"directory {folder / 'data'}",
        ]
        entries = [
            "dn: o=test\nobjectClass: organization\no: test",
            f"dn: {PEOPLE}\nobjectClass: organizationalUnit\nou: people",
        ]
        for name, escaped in USERS.items():
            classes = "objectClass: account\nobjectClass: simpleSecurityObject"
            entries.append(f"dn: uid={escaped},{PEOPLE}\n{classes}\nuid: {name}\nuserPassword: {PASSWORD}")
        for name, users in GROUPS.items():
            members = "".join(f"\nmember: uid={USERS[user]},{PEOPLE}\ndescription: {user}" for user in users)
            entries.append(f"dn: cn={name},o=test\nobjectClass: groupOfNames\ncn: {name}{members}")
        (folder / "slapd.conf").write_text("\n".join(settings) + "\n")
        (folder / "entries.ldif").write_text("\n\n".join(entries) + "\n")
        programs.run(["slapadd", "-f", "slapd.conf", "-l", "entries.ldif"], self.environment)

    def start(self):
        self.spawn("slapd", "-d", "0", "-f", self.folder / "slapd.conf", "-h", f"ldaps://127.0.0.1:{self.port}")


@pytest.fixture(scope="module")
def slapd(tmp_path_factory):
    slapd = Slapd(tmp_path_factory.mktemp("slapd"))
    try:
        slapd.start()
        yield slapd
    finally:
        slapd.kill()


@pytest.fixture
def serve(launch, slapd):
    def serve(**keys):
        block = {
            "serverAddr": f"127.0.0.1:{slapd.port}",
            "caFile": slapd.certificate.ca,
            "usernameFormat": f"uid=${{username}},{PEOPLE}",
            "groupSearchBaseDN": "o=test",
            "groupSearchFilter": "(member=${usernamedn})",
            "groupNameAttribute": "cn",
            "groupPolicies": {"writers": ["readwrite"], "cn=readers, o=test": ["readonly"]},
        }
        provision = {"policies": {"home": home_policy("ldap:username")}}
        return launch(config={"ldapserverconfig": block | keys, "provision": provision})

    return serve


def log_in(bucket, user):
    return through_session(bucket, with_password(bucket.server, user, PASSWORD))


def test_groups_give_policies_by_name_and_by_dn(serve):
    bucket = Bucket.create(serve())
    log_in(bucket, "ann").put("a", b"text")
    for user in "bob", "lee, kim":
        reader = log_in(bucket, user)
        assert reader.read("a") == b"text"
        with refused(403, "AccessDenied"):
            reader.put("b")
    assert PASSWORD not in bucket.server.log()


def test_user_has_one_name_in_policies_however_it_was_typed(serve):
    bucket = Bucket.create(serve(userPolicies={"bob": ["home"]}))
    session = log_in(bucket, "BOB")
    session.put("home/bob/a")
    with refused(403, "AccessDenied"):
        session.put("home/BOB/a")


def test_every_failed_login_gets_the_same_answer(serve):
    server = serve()
    attempts = [
        ("ann", "wrong"),
        ("nobody", PASSWORD),
        ("ann ", PASSWORD),
        ("\N{FULLWIDTH LATIN SMALL LETTER A}nn", PASSWORD),
        (f"ann,{PEOPLE}", PASSWORD),
    ]
    answers = [with_password(server, user, password) for user, password in attempts]
    assert {answer.field("Message") for answer in answers} == {"The user name or the password is wrong."}
    assert len({answer.error() for answer in answers}) == 1


def test_empty_password_is_refused_though_the_directory_takes_it(serve):
    answer = with_password(serve(), "ann", "")
    assert 400 <= answer.status < 500
    assert answer.field("AccessKeyId") is None


def test_name_cannot_widen_the_group_search(serve):
    bucket = Bucket.create(serve(groupSearchFilter="(description=${username})", userPolicies={"*": ["home"]}))
    log_in(bucket, "ann").put("a")
    with refused(403, "AccessDenied"):
        log_in(bucket, "*").read("a")


def test_repeated_failures_stop_even_the_right_password_for_that_user_alone(serve):
    server = serve()
    for _ in range(15):
        with_password(server, "ann", "wrong")
    assert "Too many logins" in with_password(server, "Ann", PASSWORD).field("Message")
    assert with_password(server, "bob", PASSWORD).status == 200


def test_session_lasts_as_long_as_the_config_says(serve):
    answer = with_password(serve(stsExpiryDuration="20m"), "ann", PASSWORD)
    left = datetime.fromisoformat(answer.field("Expiration").replace("Z", "+00:00")) - datetime.now(timezone.utc)
    assert timedelta(minutes=19) < left <= timedelta(minutes=20)


def test_failed_group_search_fails_the_login(serve):
    server = serve(groupSearchBaseDN="ou=absent,o=test", userPolicies={"ann": ["readonly"]})
    assert with_password(server, "ann", PASSWORD).field("Code") == UNAVAILABLE
    assert "result code 32" in server.log()


def test_directory_with_an_untrusted_certificate_gets_no_password(serve):
    server = serve(caFile="")
    assert with_password(server, "ann", PASSWORD).field("Code") == UNAVAILABLE
    assert "certificate" in server.log()


def test_logins_resume_when_the_directory_is_back(serve, slapd):
    slapd.kill()
    try:
        server = serve()
        assert with_password(server, "ann", PASSWORD).field("Code") == UNAVAILABLE
    finally:
        slapd.start()
    assert with_password(server, "ann", PASSWORD).status == 200


def test_the_console_takes_a_password_and_gives_the_groups_rights(serve, tab):
    user = tab(serve())
    user.open()
    with user.refused_page():
        user.fill({"User name": "ann", "Password": "wrong"})
        user.go("Log in", "button")
    user.fill({"Password": PASSWORD})
    user.go("Log in", "button")
    user.submit("Create bucket", {"Name": "anns"}, "Create")
    user.has_names("anns")
    user.press("Log out")
    user.sees("Use an access key")
    user.fill({"User name": "bob", "Password": PASSWORD})
    user.go("Log in", "button")
    user.submit("Create bucket", {"Name": "bobs"}, "Create")
    assert [bucket["Name"] for bucket in user.server.s3.list_buckets()["Buckets"]] == ["anns"]


def test_lookup_account_finds_users_and_groups(launch, slapd):
    def serve(**changes):
        variables = {
            "SERVER_ADDR": f"127.0.0.1:{slapd.port}",
            "LOOKUP_BIND_DN": f"uid=bob,{PEOPLE}",
            "LOOKUP_BIND_PASSWORD": PASSWORD,
            "USER_DN_SEARCH_BASE_DN": f"cn=readers,o=test;{PEOPLE}",
            "USER_DN_SEARCH_FILTER": "(&(objectClass=account)(uid=%s))",
            "GROUP_SEARCH_BASE_DN": "o=test",
            "GROUP_SEARCH_FILTER": "(member=%d)",
        }
        block = {"caFile": slapd.certificate.ca, "groupPolicies": {"writers": ["readwrite"]}}
        environment = {f"MINIO_IDENTITY_LDAP_{name}": value for name, value in (variables | changes).items()}
        return launch(config={"ldapserverconfig": block}, environment=environment)

    bucket = Bucket.create(serve())
    log_in(bucket, "ann").put("a")
    for user, password in ("ann", "wrong"), ("nobody", PASSWORD), ("an*", PASSWORD):
        assert with_password(bucket.server, user, password).status == 403
    ambiguous = serve(USER_DN_SEARCH_FILTER="(|(uid=%s)(uid=bob))")
    assert with_password(ambiguous, "ann", PASSWORD).status == 403
    assert with_password(serve(LOOKUP_BIND_PASSWORD="wrong"), "ann", PASSWORD).field("Code") == UNAVAILABLE
