"""A headless Chromium from the PATH, which reaches only this machine."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.stack.services import LOOPBACK

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
_QUIET += ["--disable-component-update", "--disable-sync", "--no-first-run"]
_PATIENCE = 60_000  # Milliseconds.


@contextmanager
def browsing():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "these tests need chromium on the PATH"
    expect.set_options(timeout=_PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(_PATIENCE)
        ours = (f"http://{LOOPBACK}", "file:", "blob:")
        page.context.route(
            lambda address: not address.startswith(ours), lambda route: route.abort()
        )
        yield page


def visit(page, address):
    """Afresh, as a link that differs only after the # would not load the page again."""
    page.goto("about:blank")
    page.goto(address)
    return page
