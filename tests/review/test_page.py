"""The review page's keyboard interface, in a browser."""

import io
from contextlib import contextmanager

from browser import PHONE, has_horizontal_overflow, open_page
from graded_course import make_display_output, make_notebook, make_png, make_submission, post_score
from PIL import Image
from playwright.sync_api import expect
from review.page_driver import open_review_page, press_keys, read_entered_scores, select_submission, wait_until_ready

from rlgrade.review.questions import get_handle
from rlgrade.store.directory import OutputDirectory

SCRIPT = "<script>alert('ran')</script><img src=x onerror=\"alert('ran')\">"

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="ran=1"><script>ran=2</script></svg>'

EXTRA_IDS = [f"member{index:02}" for index in range(12)]


@contextmanager
def block_saves(workspace):
    with OutputDirectory(workspace.output).connect() as database, database.transaction():
        yield


def test_page_scores_a_class_from_the_keyboard(workspace, browser):
    with open_review_page(workspace, browser) as page:
        assert (page.inner_text("#student"), page.inner_text("#question")) == ("mistaken", "The report")
        assert "To be sure." in page.inner_text("#submission") and "why exploring helps" in page.inner_text("#guide")
        press_keys(page, "1,5", "Tab", "=Say more.", "Enter")
        assert read_entered_scores(workspace) == {"mistaken": ("1.5", "'=Say more.")}
        press_keys(page, "a", "Enter", "m", "Enter")
        assert "all done" in page.inner_text("#progress")
        press_keys(page, "]", "0", "Enter", "1", "ArrowDown", "0", "Enter")

        press_keys(page, "]")
        assert "no permutation" in page.inner_text("#submission") and "def policy" in page.inner_text("#submission")
        press_keys(page, "n", "Shaping, not hard-coding.", "Enter")

        press_keys(page, "]", "/", "mist", "Enter")
        assert "next state's value is added" in page.inner_text("#submission")
        press_keys(page, "3", "Tab", "Only the mask is missing.", "Enter")
        page.reload()
        wait_until_ready(page)
        assert (page.inner_text("#student"), page.input_value("#score")) == ("mistaken", "3")
    scores = {id: (result["status"], result["score"], result["extra"]) for id, result in workspace.results.items()}
    assert scores == {"mistaken": ("complete", 10.5, 0), "right": ("complete", 11.5, 1), "suspect": ("complete", 12, 0)}
    assert "Only the mask is missing." in workspace.read_report("mistaken") and "Shaping" not in workspace.read_report(
        "suspect"
    )


def test_page_rejects_invalid_score_and_override_without_reason(workspace, browser):
    with open_review_page(workspace, browser, strict=False) as page:
        for keys, cause in ((["2.5"], "between 0 and 2"), (["1x"], "not a score"), (["[", "1"], "Give a reason")):
            press_keys(page, *keys, "Enter")
            assert cause in page.inner_text("#error") and page.inner_text("#student") == "mistaken"
            press_keys(page, "Escape")
    assert not any(row["mark"] for row in workspace.read_marks().values())


def test_page_loses_nothing_with_two_tabs_and_a_spreadsheet(workspace, browser):
    workspace.submit(**{id: make_submission(answer=f"The answer of {id}.") for id in EXTRA_IDS})
    workspace.grade()
    stale_copy = workspace.marks_path.read_bytes()
    with open_review_page(workspace, browser, strict=False) as one, open_page(browser, one.url, strict=False) as other:
        wait_until_ready(other)
        press_keys(one, "1", "Enter")
        press_keys(other, "2", "Enter")
        assert "meanwhile this was given 1 by" in other.inner_text("#error")
        press_keys(other, "ArrowDown", "]")
        other.click("#class-grid button >> nth=3")
        wait_until_ready(other)
        assert "Not saved" in other.inner_text("#error") and read_entered_scores(workspace)["member00"][0] == "1"
        press_keys(other, "Enter", "]")
        for index in range(1, 12):
            one.keyboard.type(str(index / 8)), other.keyboard.type("1" if index % 2 else "0")
            one.keyboard.press("Enter"), other.keyboard.press("Enter")
            wait_until_ready(one), wait_until_ready(other)
        workspace.edit_marks({("right", "essay"): 0.25}, copy=stale_copy)
        expect(one.locator("#notices")).to_contain_text("were restored")
    results = workspace.results
    assert [results[id]["items"]["essay"]["score"] for id in EXTRA_IDS] == [2] + [index / 8 for index in range(1, 12)]
    assert read_entered_scores(workspace, "bonus") == {
        id: (str(index % 2), "") for index, id in enumerate(EXTRA_IDS[:11], 1)
    }
    assert read_entered_scores(workspace)["right"] == ("0.25", "")


def test_page_never_runs_scripts_in_submitted_files(workspace, browser):
    outputs = [
        make_display_output("text/html", SCRIPT),
        make_display_output("application/javascript", "alert(3)"),
        make_display_output("image/svg+xml", SVG),
    ]
    outputs += [
        make_display_output("image/png", make_png()),
        {"output_type": "stream", "name": "stdout", "text": f"```\n{SCRIPT}"},
    ]
    answer = f"{SCRIPT} [a link](javascript:alert(4)) ![](http://127.0.0.1:1/x.png) $a*b*c$ in page.html and paper.pdf"
    Image.new("RGB", (60, 80), "white").save(pdf := io.BytesIO(), "PDF")
    page_html = f'<p id="score" style="position:fixed">Kept</p>{SCRIPT}<iframe src="/"></iframe><form><input></form>'
    files = {
        "report.ipynb": make_notebook(answer, outputs),
        "page.html": page_html.encode(),
        "paper.pdf": pdf.getvalue(),
    }
    files["drawing.svg"] = SVG.encode()
    workspace.submit(**{"<b onclick=alert(5)>": make_submission() | files})
    workspace.grade()
    with open_review_page(workspace, browser) as page:
        assert page.inner_text("#student") == "<b onclick=alert(5)>"
        text = page.inner_text("#submission")
        assert SCRIPT in text and "Kept" in text and "This image was not submitted" in text
        forbidden = "script, input, [onerror], [style*=position], #score, a[href^=java], img[src^=http]"
        assert page.locator(f"#submission :is({forbidden})").count() == 0
        page.wait_for_load_state()
        assert {40, 320} <= set(page.evaluate("[...document.images].map(image => image.naturalWidth)"))
        root, token = page.url.split("#")[0].split("/?token=")
        paper = page.get_attribute("#submission iframe", "src")
        assert token not in paper and page.request.get(root + paper).body() == pdf.getvalue()
        press_keys(page, "?")
        assert page.locator(f"#files :is({forbidden})").count() == 0
        with open_page(browser, root + page.get_attribute("#files img[alt$=svg]", "src"), strict=False) as drawing:
            assert drawing.evaluate("[document.documentElement.tagName, window.ran ?? 0]") == ["svg", 0]


def test_hide_names_removes_names_from_the_document(workspace, browser):
    workspace.submit(telltale=make_submission(answer="By telltale, see telltale.png") | {"telltale.png": make_png()})
    workspace.grade()
    with open_review_page(workspace, browser, hide_names=True, **PHONE) as page:
        documents = ""
        for _ in range(4):
            assert not has_horizontal_overflow(page)
            press_keys(page, "?")
            documents += page.content() + page.url
            press_keys(page, "Escape", "ArrowDown")
        assert "By ▒▒▒" in documents and not any(id in documents for id in ("telltale", "mistaken", "suspect"))
        press_keys(page, "*", "/", "tell", "Enter")
        assert page.inner_text("#student") == "telltale"


def test_hide_names_covers_notices_and_survives_a_reload(workspace, browser):
    stale_copy = workspace.marks_path.read_bytes()
    with open_review_page(workspace, browser) as page:
        press_keys(page, "1", "Enter", "*")
        workspace.edit_marks({("mistaken", "essay"): 2}, copy=stale_copy)
        expect(page.locator("#notices")).to_contain_text(f"of Submission {get_handle('mistaken')[:5]} was set twice")
        page.reload()
        wait_until_ready(page)
        assert page.inner_text("#student").startswith("Submission") and "mistaken" not in page.content()
        page.click("#dismiss")
        wait_until_ready(page)
        page.reload()
        wait_until_ready(page)
        assert page.is_hidden("#notices")


def test_sentence_typed_in_the_score_field_becomes_a_comment(workspace, browser):
    with open_review_page(workspace, browser) as page:
        press_keys(page, "1 Too short.", "Enter", "1.5 Unclear.", "Enter")
        cases = {
            "0.25 be more specific": ("0.25", "be more specific"),
            "0,5, a bit more? [y/n]": ("0,5", "a bit more? [y/n]"),
            "be more specific": ("", "be more specific"),
            "a bad habit": ("", "a bad habit"),
            "mostly right": ("", "mostly right"),
            "m well put": ("2", "well put"),
            "ab": ("0.5", "Too short.\nUnclear."),
            "bSee me.": ("1.5", "Unclear.\nSee me."),
            "1/2": ("1/2", ""),
        }
        for keys, expected in cases.items():
            page.keyboard.type(keys)
            assert (page.input_value("#score"), page.input_value("#comment")) == expected
            page.keyboard.press("Escape")
        press_keys(page, "0.25 be more specific", "Enter")
    assert read_entered_scores(workspace)["suspect"] == ("0.25", "be more specific")


def test_keys_typed_during_a_save_are_replayed_unless_it_fails(workspace, browser):
    with open_review_page(workspace, browser, strict=False) as page:
        with block_saves(workspace):
            page.keyboard.type("1\n0.55")
            page.keyboard.press("Backspace")
            page.keyboard.type(" Say why.\n0.")
        press_keys(page, "7")
        press_keys(page, "5", "Enter")
        assert read_entered_scores(workspace) == {
            "mistaken": ("1", ""),
            "right": ("0.5", "Say why."),
            "suspect": ("0.75", ""),
        }

        press_keys(page, "]")
        assert post_score(page.url.partition("#")[0], "mistaken", 1, "bonus") == 200
        with block_saves(workspace):
            page.keyboard.type("0\n0.")
        wait_until_ready(page)
        press_keys(page, "5", "Enter")
        assert "was discarded" in page.inner_text("#error")
        press_keys(page, "Escape")
    assert read_entered_scores(workspace, "bonus") == {"mistaken": ("1", "")}


def test_editing_a_shared_comment_keeps_its_key_and_updates_scores(workspace, browser):
    with open_review_page(workspace, browser) as page:
        press_keys(page, "1.5 Vague.", "Enter", "1 No example.", "Enter", "b", "Tab", "See me.", "Enter")
    with open_review_page(workspace, browser) as page:
        select_submission(page, "The report", "right")
        assert page.locator("#comment-list kbd").all_inner_texts() == ["a", "b"]
        assert page.locator("#comment-list .label").all_inner_texts() == ["Vague. ×1", "No example. ×2"]
        page.click("#comment-list .edit >> nth=1")
        page.fill("#comment-text", "Give an example.")
        page.fill("#comment-cost", "0,25")
        page.click("text=Save, and change 2 scores")
        wait_until_ready(page)
        assert (page.input_value("#score"), page.inner_text("#total")) == ("1.75", "Total 11.75 / 12 so far")
    assert read_entered_scores(workspace) == {
        "mistaken": ("1.5", "Vague."),
        "right": ("1.75", "Give an example."),
        "suspect": ("1.75", "Give an example.\nSee me."),
    }
    assert "Give an example." in workspace.read_report("right")


def test_page_shows_changed_work_for_another_review(workspace, browser):
    with open_review_page(workspace, browser) as page:
        press_keys(page, "1", "Enter", "1", "Enter")
        workspace.submit(
            mistaken=make_submission(answer="Second thoughts."),
            suspect=make_submission(answer="Unseen by the reviewer."),
        )
        workspace.grade()
        press_keys(page, "2", "Enter")
        assert "Second thoughts." in page.inner_text("#submission") and page.is_visible("#changed")
        press_keys(page, "Enter")
        assert "Unseen by the reviewer." in page.inner_text("#submission") and page.is_visible("#changed")
    assert [workspace.results[id]["items"]["essay"]["status"] for id in ("mistaken", "suspect")] == [
        "partial",
        "pending",
    ]
