"""The class page, rendered in Chromium."""

import pytest
from browser import PHONE, has_horizontal_overflow
from msgspec.structs import replace

from rlgrade.model.blockers import Blocker
from rlgrade.model.overview import SimilarGroup, SimilaritySummary, StaffNotes, Symptom
from rlgrade.model.results import Penalty
from rlgrade.model.submission import Flag
from rlgrade.reports.class_page import render_class_page


@pytest.fixture
def results(samples):
    return samples.make_class_results(
        samples.make_graded(id="full_10", names=["Café"], keys=["900123"]),
        samples.make_mistaken(id="full_9", flags=[Flag(kind="import", message="Imports requests.")]),
        samples.make_graded({"why": {"status": "pending"}}, id="waiting"),
        samples.make_graded({"training": {"status": "error"}}, id="faulted"),
        missing=["absent"],
        unattributed=["stray.txt"],
        changes=["full_9: 5 to 6"],
    )


def get_listed_ids(page):
    return page.locator("tbody tr:visible a").all_inner_texts()


def test_page_summarizes_class(samples, results, open_html):
    with open_html(render_class_page(results)) as page:
        assert "Median 12 and mean 10.33, out of 13" in page.inner_text(".summary")
        assert page.locator(".histogram > div").all_inner_texts() == ["", "", "", "", "1", "", "", "", "", "2"]
        assert page.locator(".rates b").all_inner_texts() == ["100%", "75%", "67%", "100%", "100%", "100%", "100%"]
        assert samples.mistake.advice in page.inner_text(".mistakes")
        assert page.get_attribute(".mistakes a", "href") == "./reports/sample.html#item-target"
        assert page.inner_text(".mistakes .members") == "full_9"
        assert "full_9: 5 to 6" in page.inner_text("#changes")
        assert "Run grade similar" in page.inner_text("#similarity")
        assert "1 submission without a score" in page.inner_text("#errors")
        assert page.locator("#unconfined").count() == 0


def test_table_sorts_and_filters(results, open_html):
    with open_html(render_class_page(results)) as page:
        page.click("th:has-text('Score')")
        assert get_listed_ids(page) == ["faulted", "full_9", "waiting", "full_10"]
        page.click("th:has-text('Score')")
        assert get_listed_ids(page) == ["full_10", "waiting", "full_9", "faulted"]
        page.click("th:has-text('Submission')")
        assert get_listed_ids(page) == ["faulted", "full_9", "full_10", "waiting"]
        for words, expected_id in (("CAFE", "full_10"), ("900123", "full_10"), ("full no_mask", "full_9")):
            page.fill("input", words)
            assert get_listed_ids(page) == [expected_id]
        page.fill("input", "")
        page.select_option("select", "flagged")
        assert get_listed_ids(page) == ["full_9"]


def get_first_cells(page):
    return page.locator("tbody tr:visible td:first-child").all_inner_texts()


@pytest.fixture
def problem_page(samples):
    """The page of a class in which all but one submission need attention or have a penalty."""
    damage = "Could not use work.zip: the archive is damaged."
    blocked_flag = Flag("held", damage, verdict="confirmed", blocker=Blocker("unreadable", damage))
    library = Flag("sandbox", "No module named 'seaborn'", blocker=Blocker("library", name="seaborn"))
    pending = {"status": "pending"}
    results = samples.make_class_results(
        samples.make_graded(id="fine", flags=[Flag("import", "Imports os.", verdict="cleared")]),
        samples.make_graded(id="late", penalties=[Penalty("Late by 2 hours.", 1.5)]),
        samples.make_graded(id="penalised", penalties=[Penalty("Flag: output", 1)]),
        samples.make_graded(id="damaged", score=0, problems=[damage], flags=[blocked_flag]),
        samples.make_graded({"target": pending}, id="library", flags=[library]),
        samples.make_graded({"training": pending}, id="suspect", flags=[Flag("prior-knowledge", "Too good.", True)]),
        samples.make_graded(
            {"why": pending | {"has_manual_score": True, "has_content_changed": True, "message": "It changed."}},
            id="changed",
        ),
        samples.make_graded({"why": pending | {"max_manual_score": 1}}, id="unmarked"),
        missing=["Absent Café (7)"],
    )
    return render_class_page(results, {"late": StaffNotes(is_late=True)})


def test_page_starts_with_action_items(problem_page, open_html):
    with open_html(problem_page) as page:
        assert page.inner_text("h2") == "Needs your attention"
        assert page.locator("#attention .entries").all_inner_texts() == [
            "library No module named 'seaborn'",
            "suspect Too good.",
            "changed “Why explore?” It changed.",
            "damaged Could not use work.zip: the archive is damaged.",
            "Absent Café (7)",
            "1 answer to “Why explore?”",
        ]
        assert "grade settle library:seaborn" in page.inner_text(".action-item")
        assert "5 need attention" in " ".join(page.inner_text(".totals").split())


@pytest.mark.parametrize("size", [{}, PHONE])
def test_table_filters_by_lateness_penalties_and_file_problems(problem_page, open_html, size):
    expected = {
        "late": {"late": "−1.5 Late by 2 hours."},
        "penalty": {"late": "−1.5", "penalised": "−1 Flag: output"},
        "files": {"damaged": "the archive is damaged"},
        "missing": {"Absent Café (7)": "Submitted nothing"},
        "attention": dict.fromkeys(["damaged", "library", "suspect", "changed", "Absent Café (7)"], ""),
    }
    with open_html(problem_page, **size) as page:
        for name, rows in expected.items():
            page.select_option("select", name)
            assert get_first_cells(page) == list(rows) and page.inner_text("output") == f"{len(rows)} of 9"
            row_texts = page.locator("tbody tr:visible").all_inner_texts()
            assert all(words in text for words, text in zip(rows.values(), row_texts, strict=True))
        assert not has_horizontal_overflow(page)


def test_search_ignores_accents_and_finds_missing_students(samples, open_html):
    words = {"Łódź": "lodz", "Smørrebrød": "smorrebrod", "Straße": "STRASSE", "Đường": "duong", "Isik": "ışık"}
    results = samples.make_class_results(
        *(samples.make_graded(id=word) for word in words), missing=["Crème Brûlée (0042)"]
    )
    with open_html(render_class_page(results)) as page:
        for expected_id, typed in (words | {"Crème Brûlée (0042)": "brulee creme"}).items():
            page.fill("input", typed)
            assert get_first_cells(page) == [expected_id]


def test_table_keeps_order_and_filter_after_back_navigation(results, open_html, tmp_path):
    (tmp_path / "reports").mkdir()
    (tmp_path / "reports/sample.html").write_text("<title>The report</title>")
    with open_html(render_class_page(results)) as page:
        page.click("th:has-text('Score')")
        page.fill("input", "f")
        page.select_option("select", "complete")
        page.click("tbody a:visible")
        page.wait_for_url("**/sample.html")
        page.go_back()
        assert (get_listed_ids(page), page.input_value("input")) == (["full_9", "full_10"], "f")
        page.click("th:has-text('Score')")
        assert get_listed_ids(page) == ["full_10", "full_9"]


def test_page_links_similar_groups(results, open_html):
    group = SimilarGroup("pole-1", "pole", ["full_9", "waiting", "2026/old"], identical=True)
    compared = {"full_10": "", "full_9": "", "waiting": "", "faulted": "other code"}
    with open_html(render_class_page(results, similarity=SimilaritySummary([group], compared))) as page:
        assert "full_9, waiting Identical code. Also in the group: 2026/old." in page.inner_text("#similar")
        assert page.get_attribute("#similar a >> nth=-1", "href") == "./similar.html#pole-1"
        assert "current work of 1 submission" in page.inner_text("#similarity")


def test_page_lists_failure_cluster_once(results, open_html):
    first, second = (Symptom(f"target-{n}", "target", f"Check {n}.", f"Got {n}.", f"check_{n}", "a < b") for n in "12")
    alone = Symptom("greedy-3", "greedy", "Check 3.", "Got 3.", "check_3")
    notes = {"full_9": StaffNotes([first, second, alone]), "waiting": StaffNotes([first, second])}
    with open_html(render_class_page(results, notes)) as page:
        [group] = page.locator(".clusters li").all_inner_texts()
        for words in ("Fails “Check 1”", "a < b", "full_9, waiting", "grade advise target-1"):
            assert words in group


def test_unfinished_training_is_not_action_item(samples, open_html):
    results = samples.make_class_results(samples.make_graded({"training": {"status": "pending"}}, id="early"))
    with open_html(render_class_page(results, {"early": StaffNotes(awaits_training=True)})) as page:
        assert "Training has not finished for 1 submission" in page.inner_text("#training")
        assert page.inner_text("#attention") == "Nothing needs your attention so far."
        assert "Training pending" in page.inner_text("tbody")


def test_table_limits_rows_for_3000_submissions(samples, results, open_html):
    one = samples.make_mistaken().result
    many = [replace(one, id=f"s{n}", score=n / 250) for n in range(3000)]
    with open_html(render_class_page(replace(results, submissions=many))) as page:
        assert len(get_listed_ids(page)) == 100
        page.click("th:has-text('Score')", click_count=2)
        assert get_listed_ids(page)[0] == "s2999"
        page.fill("input", "s12")
        assert (page.inner_text("output"), len(get_listed_ids(page))) == ("100 of 3,001", 100)
        page.click("text=Show all 111")
        assert (page.inner_text("output"), len(get_listed_ids(page))) == ("111 of 3,001", 111)


def test_table_renders_without_javascript(results, open_html):
    with open_html(render_class_page(results), java_script_enabled=False) as page:
        assert len(get_listed_ids(page)) == 4


def test_report_link_works_for_any_file_name(samples, open_html, tmp_path):
    name = "javascript:alert(1) #?%20é.html"
    (tmp_path / name).write_text("<title>The report</title>")
    with open_html(render_class_page(samples.make_class_results(samples.make_graded(report=name)))) as page:
        page.click("tbody a")
        page.wait_for_url(lambda url: "page.html" not in url)
        assert page.title() == "The report"


def test_page_escapes_untrusted_text_in_mixed_unconfined_class(samples, open_html):
    text = "\"'></script><script>alert(1)</script><img src=x onerror=alert(2)>\x1b\udc80" + "W" * 300
    flags = [Flag(kind="import", message=text)]
    untrusted = samples.make_graded(id=text, report=text, names=[text, text], keys=[text], problems=[text], flags=flags)
    lists = {"missing": [text], "unattributed": [text], "changes": [text]}
    results = samples.make_class_results(
        untrusted, samples.make_graded(assignment="other"), confinement="none", **lists
    )
    with open_html(render_class_page(results), **PHONE) as page:
        assert page.locator("script, img").count() == 1
        assert "<script>alert(1)</script>" in get_listed_ids(page)[0]
        assert page.locator(".summary").count() == 2
        assert page.locator("#unconfined").is_visible()
        assert not has_horizontal_overflow(page)


def test_page_renders_class_without_scores(samples):
    assert "<tbody>\n</tbody>" in render_class_page(samples.make_class_results())
    assert "no scores yet" in render_class_page(
        samples.make_class_results(samples.make_graded({"greedy": {"status": "error"}}))
    )
