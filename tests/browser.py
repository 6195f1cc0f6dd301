"""Pages in a real Chromium, the one on PATH.

with launch_chromium() as browser, open_page(browser, path_or_url, **PHONE) as page:
    assert page.inner_text("h1") == "..."
"""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

DESKTOP = {"viewport": {"width": 1200, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}}


@contextmanager
def launch_chromium():
    """Start the browser, or skip the test where there is none. Only one can be open at a time: scope it to a module."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@contextmanager
def launch_firefox():
    """The Firefox on PATH, driven through WebDriver BiDi, which needs no special build."""
    executable = shutil.which("firefox-esr") or shutil.which("firefox")
    assert executable, "There is no Firefox on PATH."
    with sync_playwright() as playwright:
        yield playwright.firefox.launch(channel="moz-firefox", executable_path=executable)


def launch_browser():
    return launch_firefox() if os.environ.get("TEST_BROWSER") == "firefox" else launch_chromium()


@contextmanager
def open_page(browser, address, *, strict=True, **options):
    """Open a file or URL in a fresh profile, with Playwright's context `options`.

    If `strict`, leaving fails the test when the page has raised, logged an error (as a violation of its
    Content-Security-Policy does) or opened a dialog.
    """
    errors = []
    with browser.new_context(**DESKTOP | options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        if strict:
            page.on("dialog", lambda dialog: (errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        page.goto(address.resolve().as_uri() if isinstance(address, Path) else address)
        yield page
    assert not (strict and errors), errors


def has_horizontal_overflow(page):
    """Return whether `page` scrolls horizontally."""
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
