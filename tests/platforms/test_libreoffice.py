"""marks.csv is opened, edited and saved in a real LibreOffice Calc."""

import shutil
import subprocess

import pytest
from graded_course import CourseFixture, make_course, make_submission

from rlgrade.model.decisions import ManualScore
from rlgrade.review.questions import get_handle
from rlgrade.review.session import ReviewSession, SaveRequest
from rlgrade.store.directory import OutputDirectory

# Calc reads some of these ids as numbers, and some of these comments as formulas, numbers or dates.
MANUAL_SCORES = {
    "0052001": (1.5, "=SUM(A1:A2) is no answer"),
    "12345678901234567890": (0.25, 'Say "why"; then, how.\nε → 0, naïvely'),
    "1e5": (2, "-0.5 for the axes"),
    "3.10": (1, "1/2"),
    "percent": (0, "50%"),
    "zeros": (1, "007"),
    "truth": (1, "true"),
}
# The separator, the quote, the encoding, the first row, the columns' formats and the language.
SETTINGS = {
    "as it is offered": ("44,34,76,1,,1033", "44,34,76,1,,1033"),
    "with semicolons, in German": ("44,34,76,1,,1031", "59,34,76,1,,1031"),
    "with tabs, as UTF-16": ("44,34,76,1,,1033", "9,34,65535,1,,1033"),
}


@pytest.fixture(scope="module")
def scored_course(tmp_path_factory):
    workspace = CourseFixture(tmp_path_factory.mktemp("workspace"))
    make_course(workspace.course)
    workspace.submit(**{id: make_submission() for id in [*MANUAL_SCORES, "unmarked"]})
    workspace.grade()
    session = ReviewSession(OutputDirectory(workspace.output), print)
    session.sync()
    for id, (score, comment) in MANUAL_SCORES.items():
        session.save_score(
            SaveRequest(
                "manual/signs/essay", get_handle(id), ManualScore("essay", score, "", comment), ManualScore("essay")
            )
        )
    return workspace


@pytest.fixture(scope="module")
def calc(tmp_path_factory):
    assert shutil.which("soffice"), "Install LibreOffice Calc."
    profile = tmp_path_factory.mktemp("profile").as_uri()

    def convert(path, *options):
        command = ["soffice", f"-env:UserInstallation={profile}", "--headless", *options, "--outdir", path.parent, path]
        subprocess.run(command, check=True, capture_output=True)

    return convert


@pytest.mark.parametrize(("opening", "saving"), SETTINGS.values(), ids=SETTINGS)
def test_calc_round_trip_changes_only_edited_score(scored_course, calc, tmp_path, opening, saving):
    workspace = scored_course.copy(tmp_path / "workspace")
    decisions = len((workspace.output / "marks.log").read_bytes().splitlines())
    calc(workspace.marks_path, f"--infilter=CSV:{opening}", "--convert-to", "fods")
    book = workspace.marks_path.with_suffix(".fods")
    before, row, after = book.read_text().rpartition("<text:p>bonus</text:p>")  # That of `zeros`, the last row.
    typed = '<table:table-cell office:value-type="float" office:value="0.75"/><table:table-cell/>'
    book.write_text(before + row + after.replace('<table:table-cell table:number-columns-repeated="2"/>', typed, 1))
    workspace.marks_path.unlink()
    calc(book, "--convert-to", f"csv:Text - txt - csv (StarCalc):{saving}")
    assert workspace.marks_path.exists()

    results = workspace.export()
    assert {
        id: (results[id]["items"]["essay"]["score"], results[id]["items"]["essay"]["comment"]) for id in MANUAL_SCORES
    } == MANUAL_SCORES
    assert {id: result["extra"] for id, result in results.items() if result["extra"]} == {"zeros": 0.75}
    assert len((workspace.output / "marks.log").read_bytes().splitlines()) == decisions + 1
    assert len(workspace.export()) == len(MANUAL_SCORES) + 1 and "were restored" not in workspace.messages
