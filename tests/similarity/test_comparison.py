"""Similarity detection, from submissions to the page."""

import json
import random
import shutil

import pytest
from browser import PHONE, has_horizontal_overflow, launch_chromium, open_page
from hypothesis import given
from hypothesis import strategies as st
from similarity.synthetic_solutions import PONG, edit_code, generate_solution, obfuscate_code
from tiny_course import COURSE as TINY
from tiny_course import build_solution, grade_submissions, run_grade, write_class

from rlgrade.course import BUILT_IN_COURSE, Course
from rlgrade.course.catalogue import build_variant, read_catalogue
from rlgrade.model.submission import Submission
from rlgrade.similarity.comparison import REFERENCE_ID, compare_submissions
from rlgrade.similarity.inputs import TermSubmission, read_current_submissions
from rlgrade.similarity.page import render_similarity_page
from rlgrade.similarity.tokens import tokenize_files
from rlgrade.submissions import from_files

COURSE = Course(BUILT_IN_COURSE)
FILE = "q_learning.py"
SOLUTION = build_variant(PONG, "reference")[FILE].decode()
RARE_CODE = """
def running_summary(history, width):
    lows, highs = [], {}
    for start in range(0, len(history) - width, max(1, width // 3)):
        window = sorted(history[start : start + width], reverse=True)
        if window[0] - window[-1] > 2.5 * np.std(window) and start % 7 != 3:
            highs.setdefault(round(window[0], 1), []).append(start / len(history))
        while lows and lows[-1][1] >= window[-1] ** 2:
            lows.pop()
        lows.append((start, abs(window[-1]) + 1e-3))
    try:
        best = max(highs, key=lambda level: (len(highs[level]), -level))
    except ValueError:
        return None, [low for _, low in lows if low < 40]
    assert best in highs or not lows, "<script>alert(1)</script>"
    return best, {"first": highs[best][0], "spread": np.ptp(highs[best]) / (1 + len(lows))}
"""


def generate_class(count, seed=1):
    rng = random.Random(seed)
    return {f"s{number:03}": generate_solution(rng) for number in range(count)}


def compare_texts(texts, **fields):
    submissions = [Submission(id, PONG.name, {FILE: text.encode()}, **fields.get(id, {})) for id, text in texts.items()]
    return compare_submissions(COURSE, map(TermSubmission, submissions))[0]


def list_group_ids(comparison):
    return [{comparison.submissions[member].id for member in group.members} for group in comparison.groups]


def assign_ids(prefix, texts):
    return {f"{prefix}{number:02}": text for number, text in enumerate(texts)}


def write_texts(directory, texts):
    return write_class(directory, {id: {FILE: text.encode()} for id, text in texts.items()})


def test_similar_command_shows_one_renamed_copy_among_300(tmp_path):
    texts = generate_class(299)
    texts["=copy<b>"] = obfuscate_code(texts["s000"]) + "# <script>alert(1)</script>\n"
    write_texts(tmp_path / "class", texts)
    process = run_grade("similar", tmp_path / "class", "-o", tmp_path / "out", "-a", PONG.name)
    assert "1 pair to look at among 300 submissions" in process.stdout and "=copy<b> and s000" in process.stdout
    with launch_chromium() as browser, open_page(browser, tmp_path / "out/similar.html") as page:
        assert page.inner_text(".pair summary") == "=copy<b> and s000 identical"
        left, right = page.locator(".code tr", has_text="game_state.frame_step").locator("td.shared").all_inner_texts()
        assert "my_etats_emag.frame_step" in left and "game_state.frame_step" in right
        assert not page.locator("td.shared", has_text="def ").count() and not has_horizontal_overflow(page)
        page.set_viewport_size(PHONE["viewport"])
        assert not has_horizontal_overflow(page)


@pytest.mark.parametrize("size", [2, 6, 20])
@pytest.mark.parametrize("copy", [lambda text, _: text, lambda text, _: obfuscate_code(text), edit_code])
def test_compare_joins_copies_into_one_group(size, copy):
    rng = random.Random(size)
    source = generate_solution(rng)
    copies = assign_ids("copy", [source, *(copy(source, rng) for _ in range(size - 1))])
    assert list_group_ids(compare_texts(generate_class(60 - size, seed=size + 100) | copies)) == [set(copies)]


def test_compare_separates_groups_of_2_6_and_20():
    rng = random.Random(60)
    groups = [assign_ids(f"of{size}-", [generate_solution(rng)] * size) for size in (20, 6, 2)]
    comparison = compare_texts(generate_class(32) | groups[0] | groups[1] | groups[2])
    assert list_group_ids(comparison) == list(map(set, groups)) and all(
        group.is_identical for group in comparison.groups
    )
    assert comparison.summary == "2 groups and 1 pair to look at among 60 submissions"


def test_compare_groups_reference_with_its_copies():
    rng = random.Random(72)
    leaked = assign_ids("leak", [*[SOLUTION] * 5, edit_code(SOLUTION, rng)])
    others = assign_ids("other", [generate_solution(rng)] * 6)
    assert list_group_ids(compare_texts(generate_class(60) | leaked | others)) == [{REFERENCE_ID, *leaked}, set(others)]
    assert list_group_ids(compare_texts({"alone": edit_code(SOLUTION, rng)})) == [{REFERENCE_ID, "alone"}]


def test_page_lists_class_of_identical_copies():
    copies = assign_ids("copy", [generate_solution(random.Random(0))] * 70)
    comparison = compare_texts(copies)
    assert list_group_ids(comparison) == [set(copies)]
    page = render_similarity_page([comparison])
    assert page.count('<table class="code">') == 50 and all(id in page for id in copies)


def test_page_warns_of_short_submissions():
    submissions = [TermSubmission(Submission(id, "signs", build_solution())) for id in ("one", "two")]
    [comparison] = compare_submissions(TINY, submissions)
    assert (list_group_ids(comparison), comparison.too_short) == ([], ["one", "two"])
    assert "Too short to tell" in render_similarity_page([comparison]) and "No two share" not in render_similarity_page(
        [comparison]
    )


def test_similar_command_reports_earlier_terms_only_with_current_match(tmp_path):
    current, first, second = (generate_class(5, seed) for seed in (11, 12, 13))
    current["s001"], second["s004"] = obfuscate_code(first["s002"]), first["s003"]
    for name, texts in (("now", current), ("old/2025", first), ("unpacked", second)):
        write_texts(tmp_path / name, texts)
    shutil.make_archive(tmp_path / "old/2026", "zip", tmp_path / "unpacked")
    output = run_grade("similar", "now", "old", "-a", PONG.name, cwd=tmp_path).stdout
    assert "1 pair to look at among 5 submissions, with 10 from earlier terms" in output
    assert "s001 and old/2025/s002" in output
    assert "match itself" in run_grade("similar", "old/2025", "old", cwd=tmp_path, code=2).stderr

    [years] = compare_submissions(
        COURSE, read_current_submissions(tmp_path / "old", {PONG.name: PONG.bundle}, None, tmp_path / "results")
    )
    assert list_group_ids(years) == [{"2025/s003", "2026/s004"}] and len(years.current_submissions) == 10


def test_read_current_submissions_does_not_treat_versions_as_term(tmp_path):
    texts = generate_class(4)
    write_texts(tmp_path, {"one/old": texts["s000"], "one/new": texts["s001"], "two": texts["s002"]})
    submissions = read_current_submissions(tmp_path, {PONG.name: PONG.bundle}, None, tmp_path / "results")
    assert [(submission.id, term) for submission, term, _ in submissions] == [("one", ""), ("two", "")]


def test_compare_reports_same_student_across_terms():
    submission = Submission("repeater", PONG.name, {FILE: generate_solution(random.Random(3)).encode()}, keys=["sid:7"])
    [comparison] = compare_submissions(
        COURSE, [TermSubmission(submission), TermSubmission(submission, "2026", is_earlier=True)]
    )
    assert list_group_ids(comparison) == [{"repeater", "2026/repeater"}]


@pytest.mark.parametrize("size", [2, 5, 30, 300])
def test_compare_ignores_independent_solutions(size):
    assert not list_group_ids(compare_texts(generate_class(size, seed=size)))


def test_compare_ignores_catalogue_solutions():
    names = read_catalogue(PONG).solutions
    assert not list_group_ids(compare_texts({name: build_variant(PONG, name)[FILE].decode() for name in names}))


def test_compare_ignores_skeleton_and_common_code():
    texts = {id: text + RARE_CODE * (number < 12) for number, (id, text) in enumerate(generate_class(30).items())}
    comparison = compare_texts(texts | dict.fromkeys(["blank", "untouched"], PONG.bundle.skeleton[FILE].decode()))
    assert not list_group_ids(comparison) and [submission.id for submission in comparison.without_code] == [
        "blank",
        "untouched",
    ]


def test_compare_finds_edited_or_invalid_shared_segment():
    texts = generate_class(40)
    texts["s001"] += RARE_CODE
    texts["s002"] = obfuscate_code(
        texts["s002"] + RARE_CODE.replace("lows.pop()", "lows.pop()\n            print(start)")
    )
    texts["s003"] = "def broken(:\n" + texts["s003"] + RARE_CODE.replace("\n", "  # mine\r\n")
    assert list_group_ids(compare_texts(texts)) == [{"s001", "s002", "s003"}]


@pytest.mark.parametrize(
    ("fields", "is_reported"),
    [
        ([{"names": ["First Author", "Second Author"]}, {"names": ["author, second", "First Author"]}], False),
        ([{"keys": ["sid:007"]}, {"keys": ["sid:7"]}], False),
        ([{"names": ["First Author", "Second Author"]}, {"names": ["Second Author"]}], True),
        ([{"names": ["Namesake"]}] * 2, True),
        ([{"names": ["First Author", "Second Author"]}] * 3, True),
    ],
)
def test_compare_exempts_only_partners(fields, is_reported):
    texts, team = generate_class(10), {f"copy{number}": entry for number, entry in enumerate(fields)}
    shared = texts.pop("s000") + RARE_CODE
    comparison = compare_texts(texts | dict.fromkeys(team, shared), **team)
    assert (list_group_ids(comparison), comparison.partners) == (
        ([set(team)], []) if is_reported else ([], [list(team)])
    )


def test_compare_matches_notebook_with_reference():
    assignment = COURSE["pong_reinforce"]
    [(name, data)] = build_variant(assignment, "reference").items()
    notebook = json.loads(data.replace(b"returns", b"gains").replace(b"states", b"seen"))
    notebook["cells"].insert(0, {"cell_type": "code", "source": "%matplotlib inline", "outputs": []})
    submissions = {"copy": {name: json.dumps(notebook).encode()}, "blank": assignment.bundle.skeleton, "empty": {}}
    comparisons = compare_submissions(
        COURSE, [TermSubmission(from_files(id, assignment.bundle, files)) for id, files in submissions.items()]
    )
    assert list_group_ids(comparisons[0]) == [{"copy", REFERENCE_ID}]
    assert f"{name}, cell " in render_similarity_page(comparisons)


def test_similar_command_without_path_reads_last_grading(tmp_path):
    submissions = {
        "one": build_solution(bottom=RARE_CODE),
        "two": build_solution("worst_action", bottom=RARE_CODE.replace("lows", "dips")),
    }
    grade_submissions(tmp_path, submissions, "--no-train", "-j", 1)
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert "one and two" in run_grade("similar", "-o", tmp_path / "out", "--course", TINY.root).stdout
    assert [path.name for path, data in before.items() if path.read_bytes() != data] == ["index.html"]
    assert 'href="./similar.html#signs-1"' in (tmp_path / "out/index.html").read_text()


@given(st.lists(st.text("ab1 .,=()[]'\"#\\\n\té") | st.just(RARE_CODE), min_size=1, max_size=4))
def test_compare_accepts_any_text(texts):
    comparison = compare_texts({str(number): text for number, text in enumerate(texts)})
    pairs = [pair for group in comparison.groups for pair in group.pairs]
    assert all(0 < member.shared_fraction <= 1 for pair in pairs for member in (pair.first, pair.second))
    assert "Similar submissions" in render_similarity_page([comparison])


@given(st.randoms(use_true_random=False))
def test_tokenize_files_ignores_names_and_comments(rng):
    text = generate_solution(rng)
    other = text.replace("epsilon", "é1").replace("readout_t", "max_").replace(":\n", ":  # why (\n\n")
    first_ids, second_ids = (
        tokenize_files({FILE: variant.encode()}, frozenset()).token_ids for variant in (text, other)
    )
    assert first_ids == second_ids
