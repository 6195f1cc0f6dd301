"""A reviewer's operations on the review page."""

from contextlib import contextmanager

from browser import open_page
from playwright.sync_api import expect

from rlgrade.review.server import serve_review
from rlgrade.store.directory import OutputDirectory

expect.set_options(timeout=60_000)


@contextmanager
def open_review_page(workspace, browser, hide_names=False, **options):
    with (
        serve_review(OutputDirectory(workspace.output), print, hide_names=hide_names) as url,
        open_page(browser, url, **options) as page,
    ):
        wait_until_ready(page)
        yield page


def wait_until_ready(page):
    expect(page.locator("#form")).to_have_attribute("aria-busy", "false")


def press_keys(page, *keys):
    for key in keys:
        if key in ("Enter", "Tab", "Escape", "ArrowDown", "ArrowUp"):
            page.keyboard.press(key)
        else:
            page.keyboard.type(key)
        wait_until_ready(page)


def read_entered_scores(workspace, item="essay"):
    rows = workspace.read_marks().values()
    return {row["id"]: (row["mark"], row["comment"]) for row in rows if row["item"] == item and row["mark"]}


def select_submission(page, question, student):
    page.click(f"nav button:has(.label:text-is('{question}'))")
    wait_until_ready(page)
    press_keys(page, "/", student, "Enter")
    assert page.inner_text("#student") == student
