"""The console in Debian's Chromium. Controls are found by role and label, as a screen reader finds them."""

import contextlib
import shutil
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from harness.waiting import DEADLINE_SECONDS

ROOT = "/_stowd/console/"
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-proxy-server",
    # Names under .test stand for a host that browsers do not trust as they trust loopback. No other name resolves.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium():
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH"
    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as browser:
        yield browser


class Tab:
    def __init__(self, browser, server, url=None, **settings):
        self.server, self.url, self.errors = server, url or server.url, []
        self.page = browser.new_context(ignore_https_errors=server.tls, **settings).new_page()
        self.page.set_default_timeout(DEADLINE_SECONDS * 1000)
        self.page.on("console", lambda line: line.type in ("error", "warning") and self.errors.append(line.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))
        # Playwright catches file choosers only some time after the first listener comes, so a quick key would miss.
        self.page.on("filechooser", lambda _: None)

    def open(self, page="", /, **query):
        return self.page.goto(f"{self.url}{ROOT}{page}{'?' if query else ''}{urlencode(query)}")

    def log_in(self, access_key=None, secret_key=None):
        self.open()
        self.fill({"Access key": access_key or self.server.access_key})
        self.fill({"Secret key": secret_key or self.server.secret_key})
        self.go("Log in", "button")
        return self

    @property
    def front(self):
        """The open dialog, or else the page."""
        dialog = self.page.locator("dialog[open]")
        return dialog if dialog.count() else self.page.locator("body")

    def control(self, label):
        return self.front.get_by_label(label, exact=True).filter(visible=True)

    def fill(self, values):
        for label, value in values.items():
            control = self.control(label)
            if isinstance(value, bool):
                control.set_checked(value)
            elif control.evaluate("it => it.tagName") == "SELECT":
                control.select_option(label=value)
            else:
                control.fill(value)

    def press(self, name):
        """Returns once the form that it may belong to has been answered."""
        self.front.get_by_role("button", name=name, exact=True).click()
        expect(self.page.locator("[aria-busy]")).to_have_count(0)

    def go(self, name, role="link"):
        with self.page.expect_navigation():
            self.front.get_by_role(role, name=name, exact=True).first.click()

    def submit(self, opener, values, button):
        self.press(opener)
        self.fill(values)
        self.press(button)

    def upload(self, button, paths):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(paths)
        return self.uploaded()

    def uploaded(self):
        status = self.page.locator("#uploads h2")
        expect(status).to_contain_text("Uploaded", timeout=300_000)
        return status.inner_text()

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def has_names(self, *names):
        expect(self.page.locator('main td[data-heading="Name"]')).to_have_text(list(names))

    @contextlib.contextmanager
    def refused_page(self):
        """Chromium logs the status of a page that is not 2xx."""
        yield
        assert "the server responded with a status of 4" in self.errors.pop()
