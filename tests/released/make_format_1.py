"""How format_1.zip was made: `python tests/released/make_format_1.py CHECKOUT NEW.zip`, with a checkout of cbd0721.

This is a record, and the zip is never made again. Every command below runs the engine of that checkout.

    course/, download/, gradebook.csv   what was last graded
    results/                            the output folder, without evidence/
    absent/                             the files of a student who was in the first download only
    older_marks.csv                     a copy of the sheet from before the last saves, with one more mark typed in
    work/, submission.zip               a solution, and what the kit packed of it
    expected/                           what that engine gave after each further step
"""

import io
import json
import os
import shutil
import sys
import tempfile
import zipfile
from contextlib import contextmanager
from pathlib import Path

import commands
from commands import (
    CLASS,
    edit_row,
    make_code_cell,
    make_figure_output,
    make_markdown_cell,
    make_notebook,
    make_stream_output,
    run_grade,
    write_files,
)
from PIL import Image

EXTRA_RUBRIC = """answer = "Why explore?"
sentences = 2

[[items]]
id = "curve"
title = "The learning curve"
points = 3
manual = true

[[items]]
id = "bonus"
title = "A further idea"
points = 1
manual = true
extra = true
answer = "Bonus"

[penalties]
import = 1
length = 0.5

[late]
due = 2026-03-01T23:59:00
zone = "America/Los_Angeles"
points = 1
"""
NAMES = ("right", "corrected", "withdrawn", "cleared", "confirmed", "held", "appeal", "changed", "absent")
IDS = {name: f"{name}_{41000 + number}" for number, name in enumerate(NAMES)}
LATE = ("right", "changed")
POLICY = "return greedy(weights @ state)"
WEIGHTS = "    weights = np.zeros((2, 2))"
BUSY_LOOP = "    import time\n\n    while time.process_time() < 1.5:\n        pass\n"
LONG_ANSWER = "Greedy agents get stuck. They never try the rest. Exploring mends that. It costs little."
EXTENSIONS = """id,due,days,submitted,reason
user0,,2,2026-03-03 09:30,Travel
0052001,,,2026-03-03 09:30,The time in SpeedGrader
user3,2026-03-05 17:00,,2026-03-06 10:00,Illness
"""


def replace_once(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


def make_image(kind, width):
    buffer = io.BytesIO()
    Image.linear_gradient("L").resize((width, 24)).save(buffer, kind)
    return buffer.getvalue()


def make_submission(agent, answer="To find better actions."):
    report = make_notebook(
        make_markdown_cell(f"## Why explore?\n\n{answer}"),
        make_code_cell("plot()", make_figure_output(make_image("PNG", 64))),
        make_markdown_cell("## Bonus\n\nDecay the rate of exploring."),
        make_code_cell("compare()", make_stream_output("decayed 9.8\nconstant 9.1\n")),
    )
    return {"agent.py": agent, "report.ipynb": report, "curve.pdf": make_image("PDF", 48)}


def make_canvas_files(name, files):
    number = NAMES.index(name)
    label = "LATE_" if name in LATE else ""
    prefix = f"{name}_{label}{41000 + number}"
    return {f"{prefix}_{9100000 + 10 * number + n}_{file}": files[file] for n, file in enumerate(files)}


def make_course(directory, checkout):
    course = directory / "course"
    shutil.copytree(checkout / "tests/tiny", course, ignore=shutil.ignore_patterns("__pycache__"))
    run_grade(directory, "new", "starter", "--course", "starter")
    shutil.copytree(directory / "starter/student_template", course / "student_template")
    shutil.rmtree(directory / "starter")
    rubric = course / "assignments/signs/assignment.toml"
    text = replace_once(rubric.read_text(), "total = 12", "total = 15")
    rubric.write_text(replace_once(text, "time_limit = 2", "time_limit = 0.5") + EXTRA_RUBRIC)
    (course / ".secret").write_text("0123456789abcdef" * 2 + "\n")
    run_grade(directory, "build", "signs", "--course", "course", "-j", "1")
    run_grade(directory, "calibrate", "signs", "--seeds", "3", "--course", "course", "-j", "1")


def make_class(directory, agent):
    mistaken = replace_once(agent, " * (1 - done)", "")
    importing = "import packaging\n" + agent
    hard_coded = replace_once(importing, POLICY, "return int(state[0] > 0)")
    hard_coded_late = replace_once(importing, POLICY, "return int(state[0] > 0) if weights.any() else 0")
    versions = make_submission(agent) | {"agent (1).py": agent, "agent (2).py": mistaken}
    del versions["agent.py"]
    submissions = {
        "right": make_submission(agent),
        "corrected": make_submission(mistaken, "To be sure."),
        "withdrawn": make_submission(importing, LONG_ANSWER),
        "cleared": make_submission(hard_coded_late, LONG_ANSWER),
        "confirmed": make_submission(hard_coded, LONG_ANSWER),
        "held": versions,
        "appeal": make_submission(replace_once(agent, WEIGHTS, BUSY_LOOP + WEIGHTS)),
        "changed": make_submission(agent, "It is in the handout."),
        "absent": make_submission(agent),
    }
    for name, files in submissions.items():
        write_files(directory / "download", make_canvas_files(name, files))
    lines = ["Student,ID,SIS User ID,SIS Login ID,Section,Follow the sign (3301)", "    Points Possible,,,,,15.00"]
    for number, name in enumerate(NAMES):
        lines.append(f"{name.title()},{41000 + number},00{52000 + number},user{number},Section 1,")
    write_files(directory, {"gradebook.csv": "\n".join(lines) + "\n"})


@contextmanager
def open_score_saver(directory):
    """Yield a function that saves a mark with the requests that the page makes."""
    with commands.open_review_page(directory, "results") as page:
        yield lambda name, kind, item, **mark: commands.save_on_released_page(
            page, IDS[name], f"{kind}/signs/{item}", **mark
        )


def review_first_round(directory):
    sheet = directory / "results/marks.csv"
    with open_score_saver(directory) as save:
        save("right", "manual", "essay", score=2, comment='Clear, and "to the point".\nThe figure helps — très bien.')
        save("right", "manual", "curve", score=3)
        save("right", "manual", "bonus", score=1)
        save("withdrawn", "manual", "essay", score=1)
        save("changed", "manual", "essay", score=0.5, comment="Say why.")
        save("absent", "manual", "essay", score=1.5, comment="Give an example.")
        save("cleared", "manual", "essay", score=1)
        save("corrected", "override", "target", score=3, comment="Only the terminal case is wrong.")
        save("cleared", "flag", "flag:import", verdict="cleared", comment="It is never used.")
        save("confirmed", "flag", "flag:prior-knowledge", verdict="confirmed", comment="The policy is written out.")
    for name in NAMES[1:]:
        edit_row(sheet, IDS[name], "bonus", mark="0")
        if name != "held":
            edit_row(sheet, IDS[name], "curve", mark="2.5", comment="Label the axes.", reviewer_root="first")
    edit_row(sheet, IDS["corrected"], "essay", mark="2", reviewer_root="second")
    edit_row(sheet, IDS["confirmed"], "essay", mark="1")
    edit_row(sheet, IDS["appeal"], "essay", mark="2")
    edit_row(sheet, IDS["confirmed"], "flag:import", mark="confirmed")
    edit_row(sheet, IDS["cleared"], "flag:length", mark="cleared", comment="The sentences are short.")
    write_files(directory, {"results/extensions.csv": EXTENSIONS})
    run_grade(directory, "export")

    # Neither of these two edits reaches marks.log.
    edit_row(sheet, IDS["corrected"], "essay", mark="0.5")
    kept = [row for row in commands.read_rows(sheet) if (row["id"], row["item"]) != (IDS["withdrawn"], "essay")]
    commands.write_rows(sheet, kept)
    run_grade(directory, "export")


def download_again(directory, agent):
    (directory / "absent").mkdir()
    for path in list(directory.glob("download/absent_*")):
        path.rename(directory / "absent" / path.name)
    (report,) = directory.glob("download/changed_*.ipynb")
    report.write_text(make_submission(agent, "Untried actions may be better.")["report.ipynb"])
    run_grade(directory, *CLASS)


def review_second_round(directory):
    older = shutil.copy(directory / "results/marks.csv", directory / "older_marks.csv")
    edit_row(older, IDS["withdrawn"], "essay", mark="1.5", comment="Typed into the older copy.")
    with open_score_saver(directory) as save:
        save("cleared", "manual", "essay", score=1.5, comment="Better on a second reading.")
        save("cleared", "flag", "flag:prior-knowledge", verdict="cleared", comment="Agreed in advance.")
        save("confirmed", "flag", "flag:length", verdict="confirmed", comment="Twice the length.")
        save("held", "flag", "flag:held", verdict="cleared", comment="The version that was marked is the one meant.")
        save("held", "manual", "essay", score=2)
        save("held", "manual", "curve", score=1)
    run_grade(directory, "download", "--course", "course", "-j", "1", "--only", IDS["appeal"], "--time-limit", "60")


def record_further_steps(directory):
    expected = directory / "expected"
    expected.mkdir()

    @contextmanager
    def record_step(name):
        with tempfile.TemporaryDirectory() as temporary:
            copy = shutil.copytree(directory, Path(temporary) / "term")
            yield copy
            shutil.copy(copy / "results/results.json", expected / f"{name}.json")

    with record_step("exported") as copy:
        run_grade(copy, "export", "gradebook.csv")
        shutil.copy(copy / "results/export/gradebook.csv", expected)
    with record_step("one_more_mark") as copy:
        commands.override_score_for_everyone(copy / "results")
        run_grade(copy, "export")
    with record_step("older_sheet") as copy:
        shutil.copy(copy / "older_marks.csv", copy / "results/marks.csv")
        run_grade(copy, "export")
    with record_step("regraded") as copy:
        run_grade(copy, *CLASS)
    with record_step("new_folder") as copy:
        shutil.rmtree(copy / "results")
        write_files(
            copy / "results", {name: (directory / "results" / name).read_bytes() for name in commands.DECISION_FILES}
        )
        shutil.copytree(copy / "absent", copy / "download", dirs_exist_ok=True)
        run_grade(copy, *CLASS)
    with record_step("hand_in") as copy:
        shutil.rmtree(copy / "results")
        (expected / "practice.json").write_text(json.dumps(commands.submit_from_kit(copy, copy / "work")))
        shutil.copy(copy / "kit/submission.zip", directory)
        run_grade(copy, "kit/submission.zip", "--course", "course", "-j", "1")


def write_archive(directory, checkout, target):
    with zipfile.ZipFile(target, "x", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(directory.rglob("*")):
            if path.is_file() and not {"__pycache__", ".hypothesis", "evidence"} & set(path.parts):
                for local in (tempfile.gettempdir() + "/", checkout, sys.prefix, sys.base_prefix):
                    assert str(local).encode() not in path.read_bytes(), f"{path} names {local}"
                archive.write(path, path.relative_to(directory))


def main(checkout, target):
    with tempfile.TemporaryDirectory() as temporary:
        os.environ.update(PYTHONPATH=str(checkout), XDG_CACHE_HOME=f"{temporary}/cache")
        directory = Path(temporary) / "term"
        directory.mkdir()
        make_course(directory, checkout)
        lines = (directory / "course/reference/signs/agent.py").read_text().splitlines(keepends=True)
        agent = "".join(line for line in lines if " SOLUTION" not in line)
        write_files(directory / "work", make_submission(agent))
        make_class(directory, agent)
        run_grade(directory, *CLASS)
        review_first_round(directory)
        download_again(directory, agent)
        review_second_round(directory)
        shutil.rmtree(directory / "results/export")
        record_further_steps(directory)
        write_archive(directory, checkout, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
