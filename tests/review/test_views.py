"""What the review page displays for answers, flags and overrides, in a browser."""

import pytest
from browser import PHONE, has_horizontal_overflow
from graded_course import CourseFixture
from review.page_driver import open_review_page, press_keys, select_submission
from review.written_course import make_submissions, make_written_course


@pytest.fixture(scope="module")
def written_workspace(tmp_path_factory):
    workspace = CourseFixture(tmp_path_factory.mktemp("written"))
    make_written_course(workspace.course)
    workspace.submit(**make_submissions())
    workspace.grade()
    return workspace


@pytest.fixture(scope="module")
def page(written_workspace, browser):
    with open_review_page(written_workspace, browser) as review_page:
        yield review_page


def get_texts(page, selector):
    return ["".join(text.split()) for text in page.locator(selector).all_text_contents()]


def test_answer_is_rendered_as_in_jupyter(page):
    select_submission(page, "The report", "formulas")
    assert "Why does the agent need to explore?" in page.inner_text("#question-text")
    assert page.inner_text("#total") == "Total 10 / 14 so far"
    text = page.inner_text("#answer")
    assert "$5 and $10" in text and not any(raw in text for raw in ("\\", "<b>", "object>", "need to explore"))
    assert get_texts(page, "#answer .display msup").count("Q∗") == 2
    assert get_texts(page, "#answer .display munder") == ["maxa"]
    assert get_texts(page, "#answer tbody tr:first-child td") == ["greedy", "π(a|s)=1", "7.5"]
    assert get_texts(page, "#answer .result :is(strong, mfrac)") == ["0.02", "150"]
    page.wait_for_function("() => document.querySelector('img[alt=\"my curve\"]').naturalWidth === 320")


def test_short_answer_keeps_table_styles_and_shows_earlier_figures(page):
    select_submission(page, "Do the maps make sense?", "formulas")
    assert "at most 2 sentences" in page.inner_text("#question-text")
    best = page.locator("#answer td", has_text="0.93")
    assert best.evaluate("cell => getComputedStyle(cell).backgroundColor") == "rgb(255, 255, 0)"
    assert page.locator("#earlier-figures img").count() == 1


def test_tall_figure_keeps_its_size_and_can_be_enlarged(page):
    select_submission(page, "Value maps", "formulas")
    assert page.locator("#answer img").bounding_box()["width"] == 500
    press_keys(page, "+")
    assert page.locator("#zoomed-image").bounding_box()["width"] == 1000
    press_keys(page, "Escape")
    assert page.is_hidden("#zoom-dialog")


def test_attached_report_and_cell_error_are_displayed(page):
    select_submission(page, "The report", "attached")
    assert "See the attached PDF." in page.inner_text("#answer") and page.is_visible(
        "#submission iframe[title='answers.pdf']"
    )
    select_submission(page, "Value maps", "attached")
    text = page.inner_text("#submission")
    assert "NameError: name 'plt' is not defined" in text and "No answer" not in text


def test_files_dialog_shows_all_submitted_files(page):
    select_submission(page, "Value maps", "attached")
    press_keys(page, "?")
    assert get_texts(page, "#files figcaption") == ["report.ipynb", "answers.pdf", "agent.py"]
    assert "See the attached PDF." in page.inner_text("#files")
    line = page.locator("#files .line", has_text="def greedy")
    assert line.get_attribute("data-number") == "15"
    assert line.locator(".t-k").evaluate("word => getComputedStyle(word).color") == "rgb(0, 128, 0)"
    press_keys(page, "Escape", "1")
    assert page.input_value("#score") == "1"
    press_keys(page, "Escape")


@pytest.mark.parametrize(
    ("question", "selector", "evidence"),
    [
        ("length", ".answer", "The right is dark."),
        ("import", ".cited[data-number='2']", "import packaging"),
        ("protected", ".removed", "episode % 20 == 0"),
        ("protected", ".added", "episode % 20 < 1"),
        ("provided", "#excerpts", "collect_ignore"),
        ("output", "details[open] pre", "hello"),
        ("The target", ".values", "expected"),
        ("Learns to follow the sign", ".chart", "Seed 1"),
    ],
)
def test_flag_or_override_shows_its_evidence(page, question, selector, evidence):
    select_submission(page, question, "flagged")
    assert evidence in page.locator(f"#submission {selector}").first.inner_text()


def test_guide_states_the_effect_of_every_verdict(page):
    select_submission(page, "import", "flagged")
    assert page.locator("#guide p").all_inner_texts()[:3] == [
        "Confirm keeps it in the student's report, and makes the total 5 / 14.",
        "Clear removes it from the report, and makes the total 6 / 14.",
        "Without a verdict nothing is deducted, and the score stays pending.",
    ]


def test_page_has_no_horizontal_overflow_on_a_phone(page):
    page.set_viewport_size(PHONE["viewport"])
    for question, student in (("The report", "formulas"), ("protected", "flagged"), ("The target", "flagged")):
        select_submission(page, question, student)
        assert not has_horizontal_overflow(page)


def test_penalty_is_pending_until_it_is_confirmed(written_workspace, tmp_path):
    workspace = written_workspace.copy(tmp_path / "workspace")
    workspace.edit_marks({("flagged", item): 1 for item in ("essay", "maps", "sense")})
    pending = workspace.export()["flagged"]
    assert (pending["status"], pending["score"], pending["penalties"]) == ("pending", 9, [])
    assert "flagged: import, length" in workspace.messages and "with 0 reports" in workspace.messages
    assert "This costs 1 point if a reviewer confirms it." in workspace.read_report("flagged")
    assert {item for id, item in workspace.read_marks() if item.startswith("flag:")} == {"flag:import", "flag:length"}

    workspace.edit_marks({("flagged", "flag:import"): "confirmed", ("flagged", "flag:length"): "cleared"})
    settled = workspace.export()["flagged"]
    assert (settled["status"], settled["score"]) == ("complete", 8)
    assert "if a reviewer confirms" not in workspace.read_report("flagged")
