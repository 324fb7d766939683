"""Every page of the console, and what it does with text and files that users control."""

import json

import pytest
from playwright.sync_api import expect

from harness.browser import ROOT
from harness.bucket import Bucket
from harness.identities import allow, policy, trusting
from harness.sdk import refused

MARKUP = """<img src=x onerror=alert(1)>"'&amp;</textarea></pre><b id=injected>"""
TEXT = f"{MARKUP} שלום \u202egpj.exe"
SHOWN = TEXT.replace("\u202e", "⟨U+202E⟩")
UNNAMED_CONTROLS = """[...document.querySelectorAll("input:not([type=hidden]), select, textarea, button, a, meter")]
    .filter(it => !(it.ariaLabel || it.labels?.[0]?.textContent || it.textContent).trim() && !it.closest("[hidden]"))
    .map(it => it.outerHTML)"""
# Tries all that a page could do with the visitor's login, and says what has worked.
THIEF = f"""(async () => {{
    const attempts = {{
        read: async () => (await (await fetch("{ROOT}buckets", {{credentials: "include"}})).text()).includes("Log out"),
        write: () => fetch("{ROOT}do/bucket/add?bucket=stolen",
            {{method: "POST", mode: "no-cors", credentials: "include"}}).then(() => false),
        window: async () => {{
            const other = open("{ROOT}buckets");
            await new Promise(resume => setTimeout(resume, 1000));
            return other.document.title.includes("stowd");
        }},
        origin: async () => window.origin !== "null",
    }};
    const worked = [];
    for (const [name, attempt] of Object.entries(attempts)) if (await attempt().catch(() => false)) worked.push(name);
    document.documentElement.setAttribute("data-worked", worked.join());
}})()"""
ACTIVE_FILES = {
    "page.html": ("text/html", f"<script>{THIEF}</script>"),
    "image.svg": (
        "image/svg+xml",
        f'<svg xmlns="http://www.w3.org/2000/svg"><script><![CDATA[{THIEF}]]></script></svg>',
    ),
    "listed.png": ("image/png;,text/html", f"<script>{THIEF}</script>"),
    "sniffed": ("unknown/unknown", f"<script>{THIEF}</script>"),
}


@pytest.fixture(scope="module")
def server(launch_for_module):
    return launch_for_module()


@pytest.mark.parametrize("width", [1280, 360])
def test_every_page_shows_text_as_text_names_its_controls_and_fits(tab, server, root, versioned, width):
    key, tags = f"{TEXT}/{TEXT}".replace("</", "<"), {"TagSet": [{"Key": "שלום", "Value": "a=b"}]}
    folder, name = key.split("/")
    versioned.put(key, TEXT.encode(), Metadata={"note": MARKUP}, ContentType=f"text/html; {MARKUP}")
    versioned.put_object_tagging(Key=key, Tagging=tags)
    rule = {"ID": TEXT, "Status": "Enabled", "Filter": {"Prefix": TEXT}, "Expiration": {"Days": 1}}
    versioned.put_bucket_lifecycle_configuration(LifecycleConfiguration={"Rules": [rule]})
    statement = allow("s3:GetObject", f"arn:aws:s3:::{versioned.name}/{MARKUP}", Principal="*")
    versioned.put_bucket_policy(Policy=policy(statement))
    person, role = root.new_user(), root.new_role(trusting(root.arn), allow("s3:GetObject"))
    root.admin("group", "add", person.name)
    with refused(403) as refusal:
        versioned.through(person.s3).put(key)

    bucket, shown_name = {"bucket": versioned.name}, name.replace("\u202e", "⟨U+202E⟩")
    pages = [
        ("objects", bucket, shown_name),
        ("objects", bucket | {"prefix": f"{folder}/", "versions": "true"}, shown_name),
        ("objects", {"bucket": TEXT, "find": TEXT}, SHOWN),
        ("object", bucket | {"key": key}, f"note: {MARKUP}"),
        ("lifecycle", bucket, SHOWN),
        ("request", {"id": refusal["ResponseMetadata"]["RequestId"]}, shown_name),
        ("requests", {}, shown_name),
        ("user", {"name": TEXT}, SHOWN),
        ("letters", {"target": TEXT}, SHOWN),
        ("user", {"name": person.name}, person.access_key),
        ("group", {"name": person.name}, "No members"),
        ("role", {"name": role["RoleName"]}, "sts:AssumeRole"),
        ("policy", {"name": "readonly"}, "It is built in"),
        *((page, bucket, None) for page in ("settings", "access", "events", "replication", "rewind")),
        *((page, {}, None) for page in ("", "buckets", "storage", "sites", "queues", "config")),
        *((page, {}, None) for page in ("users", "groups", "roles", "policies", "keys", "accounts", "simulator")),
    ]
    user = tab(server, viewport={"width": width, "height": 800}).log_in()
    for page, query, text in pages:
        assert "default-src 'none'" in user.open(page, **query).headers["content-security-policy"], page
        assert text in user.page.locator("main").inner_text() if text else not user.page.locator(".alert.bad").count()
        assert user.page.locator("#injected, img[src=x]").count() == 0, page
        assert user.page.evaluate(UNNAMED_CONTROLS) == [], page
        assert user.page.evaluate("document.documentElement.scrollWidth") <= width, page
    user.open("access", **bucket)
    assert json.loads(user.control("Document").input_value())["Statement"] == [statement]


@pytest.mark.parametrize("host", ["127.0.0.1", "store.test"])
def test_an_uploaded_page_cannot_use_the_session(tab, server, host):
    bucket = Bucket.create(server)
    bucket.put_bucket_policy(Policy=policy(allow("s3:GetObject", f"arn:aws:s3:::{bucket.name}/*", Principal="*")))
    user = tab(server, url=server.url.replace("127.0.0.1", host)).log_in()
    visitor = user.page.context.new_page()
    for key, (content_type, text) in ACTIVE_FILES.items():
        bucket.put(key, text.encode(), ContentType=content_type)
        visitor.goto(f"{user.url}/{bucket.name}/{key}")
        expect(visitor.locator(":root")).to_have_attribute("data-worked", "")
        user.open("object", bucket=bucket.name, key=key)
        assert user.page.locator("[data-worked]").count() == 0
        # The console forbids sniffing, so that one is downloaded.
        if key != "sniffed":
            visitor.goto(f"{user.url}{ROOT}preview?bucket={bucket.name}&key={key}")
            assert visitor.evaluate("window.origin") == "null"
    assert "stolen" not in [entry["Name"] for entry in server.s3.list_buckets()["Buckets"]]
