"""Logins with tokens that a real Vault issues as an OpenID provider."""

import json
import secrets
from urllib.parse import parse_qs, urlsplit

import pytest

from harness.browser import ROOT
from harness.bucket import Bucket
from harness.logins import home_policy, through_session, with_token
from harness.sdk import refused
from harness.stand_in import stand_in

INVALID = (400, "InvalidIdentityToken")


class Issuer:
    """One signing key, and one subject who asks for tokens."""

    def __init__(self, vault, algorithm="RS256"):
        self.vault = vault
        self.url = f"{vault.url}/v1/identity/oidc"
        self.key = secrets.token_hex(6)
        vault.post(f"identity/oidc/key/{self.key}", algorithm=algorithm, allowed_client_ids=["*"])
        approle = vault.approle(["identity/oidc/token/*"])
        self.login = vault.post("auth/approle/login", role_id=approle["id"], secret_id=approle["secret"])["auth"]
        self.subject = self.login["entity_id"]

    def token(self, audience="files", **claims):
        role = secrets.token_hex(6)
        # Two closing braces together would end a placeholder.
        template = json.dumps(claims, indent=1)
        self.vault.post(f"identity/oidc/role/{role}", key=self.key, client_id=audience, template=template)
        return self.vault.get(f"identity/oidc/token/{role}", self.login["client_token"])["token"]

    def block(self, **keys):
        discovery = f"{self.url}/.well-known/openid-configuration"
        return {"discoveryUrl": discovery, "audiences": ["files"], "caFile": self.vault.certificate.ca, **keys}


@pytest.fixture
def issuer(vault):
    return Issuer(vault)


@pytest.mark.parametrize("algorithm", ["RS256", "RS512", "ES256", "ES512", "EdDSA"])
def test_policy_claim_gives_its_rights_and_no_more(launch, vault, algorithm):
    issuer = Issuer(vault, algorithm)
    bucket = Bucket.create(launch(config={"openid": issuer.block()}))
    bucket.put("a", b"text")
    token = issuer.token(policy="readonly")
    session = through_session(bucket, with_token(bucket.server, token))
    assert session.read("a") == b"text"
    with refused(403, "AccessDenied"):
        session.put("b")
    assert token.rpartition(".")[2] not in bucket.server.log()


def test_subject_maps_to_a_policy_that_uses_its_claims(launch, issuer):
    block = issuer.block(policyClaim="", claimPolicies={"sub": {issuer.subject: ["home"]}})
    bucket = Bucket.create(
        launch(config={"openid": block, "provision": {"policies": {"home": home_policy("jwt:team")}}})
    )
    session = through_session(bucket, with_token(bucket.server, issuer.token(team="red", policy="readwrite")))
    session.put("home/red/a")
    with refused(403, "AccessDenied"):
        session.put("home/blue/a")


def test_token_for_another_audience_or_issuer_is_refused(launch, issuer):
    server = launch(config={"openid": issuer.block()})
    assert with_token(server, issuer.token("wiki", policy="readonly")).error() == INVALID
    server = launch(config={"openid": issuer.block(issuer="https://other.example")})
    assert with_token(server, issuer.token(policy="readonly")).error() == INVALID


def test_key_set_alone_pins_its_own_issuer_and_the_default_audience(launch, vault, issuer):
    server = launch(
        config={"openid": {"jwks": {"url": f"{issuer.url}/.well-known/keys"}, "caFile": vault.certificate.ca}}
    )
    assert with_token(server, issuer.token("stowd", policy="readonly")).status == 200
    assert with_token(server, issuer.token("files", policy="readonly")).error() == INVALID


def test_rotated_key_works_without_a_restart(launch, vault, issuer):
    server = launch(config={"openid": issuer.block()})
    assert with_token(server, issuer.token(policy="readonly")).status == 200
    # Vault publishes each key one rotation ahead.
    for _ in range(2):
        vault.post(f"identity/oidc/key/{issuer.key}/rotate")
    assert with_token(server, issuer.token(policy="readonly")).status == 200


def test_service_account_logs_in_through_a_key_set_that_needs_a_bearer_token(launch, vault, issuer, tmp_path):
    """The stand-in plays a cluster's API server, with Vault's keys."""
    token = issuer.token(**{"kubernetes.io": {"namespace": "ci", "serviceaccount": {"name": "builder"}}})
    keys = vault.public("identity/oidc/.well-known/keys")
    (tmp_path / "token").write_text("of-the-pod\n")

    def answer(request):
        return (200, keys) if request.headers["Authorization"] == "Bearer of-the-pod" else (401, {})

    with stand_in(answer) as cluster:
        block = {
            "jwks": {"url": f"{cluster.url}/openid/v1/jwks"},
            "issuer": issuer.url,
            "audiences": ["files"],
            "bearerTokenFile": str(tmp_path / "token"),
            "claimPolicies": {"/kubernetes.io/namespace": {"ci": ["readwrite"]}},
        }
        bucket = Bucket.create(launch(config={"openid": block}))
        through_session(bucket, with_token(bucket.server, token)).put("built")
    assert bucket.names() == ["built"]


def test_bearer_token_does_not_follow_a_discovery_document_to_another_host(launch, issuer, tmp_path):
    (tmp_path / "token").write_text("of-the-pod")
    with (
        stand_in(lambda _: (200, {"keys": []})) as other,
        stand_in(lambda _: (200, {"issuer": issuer.url, "jwks_uri": other.url})) as provider,
    ):
        server = launch(config={"openid": {"discoveryUrl": provider.url, "bearerTokenFile": str(tmp_path / "token")}})
        assert with_token(server, issuer.token()).error() == INVALID
    assert [request.headers["Authorization"] for request in other.requests] == [None]


@pytest.mark.parametrize("client_type", ["confidential", "public"])
def test_the_console_logs_in_by_the_code_flow(launch, tab, vault, issuer, client_type):
    name, back = issuer.key, f"http://console.test{ROOT}login/callback"
    vault.post(f"identity/oidc/scope/{name}", template='{"policy": "readwrite"}')
    client = {"redirect_uris": [back], "assignments": ["allow_all"], "key": name, "client_type": client_type}
    vault.post(f"identity/oidc/client/{name}", **client)
    vault.post(f"identity/oidc/provider/{name}", allowed_client_ids=["*"], scopes_supported=[name])
    client, provider = vault.get(f"identity/oidc/client/{name}"), f"identity/oidc/provider/{name}"
    block = issuer.block(audiences=[client["client_id"]], scopes=[name])
    block["discoveryUrl"] = f"{vault.url}/v1/{provider}/.well-known/openid-configuration"
    block |= {"clientSecret": client["client_secret"]} if client_type == "confidential" else {}
    server = launch(config={"openid": block, "consoleUrl": "http://console.test"})

    def approved(user):
        """Does through Vault's API what its own login page does."""
        user.open()
        start = user.page.get_by_role("link", name="Log in with single sign-on").get_attribute("href")
        query = urlsplit(user.page.request.get(server.url + start, max_redirects=0).headers["location"]).query
        assert parse_qs(query)["redirect_uri"] == [back]
        answer = vault.call(f"{provider}/authorize?{query}", None, issuer.login["client_token"])
        return {"code": answer["code"], "state": answer["state"]}

    user, victim = tab(server), tab(server)
    answer, own = approved(user), approved(victim)
    for foreign in answer, own | {"code": answer["code"]}:
        with victim.refused_page():
            victim.open("login/callback", **foreign)
    user.open("login/callback", **approved(user))
    user.submit("Create bucket", {"Name": "ours"}, "Create")
    user.has_names("ours")
