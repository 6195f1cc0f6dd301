"""Pseudonyms and the leaderboard page, for a class that is ranked by regret."""

import re
from contextlib import closing

from measured_course import EXAMPLE_METRICS, make_measured_assignment
from tiny_course import grade_submissions

from rlgrade.course.catalogue import build_variant
from rlgrade.leaderboards.plugin import assign_pseudonym, get_pseudonym
from rlgrade.store.database import Database

ACTION = b"action = policy(state)"
CHANGES = {
    "learns": (ACTION, ACTION),
    "learns_too": (ACTION, ACTION),
    "explores_much": (ACTION, b"action = policy(state) if episode % 2 else random.randrange(2)"),
    "quits_early": (b"episode == 40", b"episode == 21"),
    "abandons": (b"range(10)", b"range(1)"),
}


def read_rows(directory):
    page = (directory / "out/leaderboard.html").read_text()
    return re.findall(r'<td>(\d+)</td><td>(.*?)</td><td class="numeric">(.*?)</td>', page)


def test_grade_ranks_class_and_reuses_runs_after_metric_change(tmp_path):
    course = tmp_path / "course"
    code = build_variant(make_measured_assignment(course), "reference")["agent.py"]
    submissions = {id: {"agent.py": code.replace(*change)} for id, change in CHANGES.items()}
    submissions["learns"]["checks/measures.py"] = b"def regret(ledger): return 0"
    results = grade_submissions(tmp_path, submissions, "-j", 1, course=course)
    items = {id: result["items"]["regret"] for id, result in results.items()}
    names = {id: result["pseudonym"] for id, result in results.items()}
    assert [items[id]["score"] for id in CHANGES] == [4, 4, 2, 0, 0]
    assert results["learns"]["items"]["steady"]["message"].endswith("deviation of the last evaluation: 10.")
    assert all(len(item["seeds"]) == 3 for item in items.values())
    best, next_best = (f"{items[id]['standing']:g}" for id in ("learns", "explores_much"))
    tied = sorted([names["learns"], names["learns_too"]])
    assert read_rows(tmp_path) == [("1", tied[0], best), ("1", tied[1], best), ("3", names["explores_much"], next_best)]
    page, class_page = ((tmp_path / "out" / name).read_text() for name in ("leaderboard.html", "index.html"))
    assert not any(id in page for id in CHANGES)
    assert 'href="./' not in page
    assert 'href="./leaderboard.html"' in class_page
    for id, result in results.items():
        report = (tmp_path / "out" / result["report"]).read_text()
        assert [name for name in names.values() if name in report] == [names[id]]

    def list_stored_runs():
        files = (path for path in (tmp_path / "out/evidence").rglob("*") if path.is_file())
        return {path: path.stat().st_mtime_ns for path in files if b"ledger" in path.read_bytes()}

    before = list_stored_runs()
    make_measured_assignment(course, measures=EXAMPLE_METRICS.replace("best = 10", "best = 10.125"))
    regraded = grade_submissions(tmp_path, submissions, "-j", 1, course=course)["learns"]
    assert before
    assert list_stored_runs() == before
    assert regraded["items"]["regret"]["standing"] == items["learns"]["standing"] + 5
    assert regraded["pseudonym"] == names["learns"]
    assert regraded["rubric"] != results["learns"]["rubric"]


def test_assign_pseudonym_depends_on_secret_and_avoids_collisions(tmp_path):
    def assign_pseudonyms(directory, secret, *ids):
        with closing(Database(tmp_path / directory)) as database, database.transaction():
            database.create_tables()
            for id in ids:
                assign_pseudonym(database, secret, id)
            return [get_pseudonym(database, id) for id in ids]

    first, second = "13410", "24174"  # On their own, these two get the same pseudonym.
    assert (
        assign_pseudonyms("one", "secret", first)
        == assign_pseudonyms("two", "secret", second)
        == ["Cedar Gazelle 120395"]
    )
    together = assign_pseudonyms("both", "secret", first, second, first, second)
    assert together[0] == together[2] == "Cedar Gazelle 120395" != together[1] == together[3]
    assert assign_pseudonyms("other", "another secret", first) != ["Cedar Gazelle 120395"]
