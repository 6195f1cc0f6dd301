"""The student's report, rendered in Chromium."""

import io
import subprocess
import sys
from itertools import pairwise

import pytest
from browser import PHONE, has_horizontal_overflow
from msgspec.structs import replace
from PIL import Image

from rlgrade.model.blockers import Blocker
from rlgrade.model.job_results import (
    ABLATED_RUN,
    CheckResult,
    GraderFailure,
    HotLine,
    RunId,
    RunMetrics,
    SourceLocation,
    StudentFailure,
)
from rlgrade.model.results import Finding, Mistake, Penalty, Plot, PreAppealResult, SeedScore
from rlgrade.model.submission import Flag
from rlgrade.referee.sprite_sheet import pack_frames
from rlgrade.reports.class_page import render_class_page
from rlgrade.reports.student_page import render_student_page

MARKUP_TEXT = (
    "\"'></title></pre></svg><script>alert(1)</script><img src=x onerror=alert(2)>`<u>`\x1b[2J\u202e\udc80" + "W" * 300
)


def test_page_shows_score_then_top_cause_then_evidence(samples, open_html):
    samples.calibrate()
    with open_html(render_student_page(samples.make_mistaken()), **PHONE) as page:
        assert page.inner_text(".total-score p") == "6 / 13"
        assert "2 / 2 extra credit" in page.inner_text(".total-score")
        assert samples.mistake.advice in page.inner_text("#top-cause")
        box = page.locator("#top-cause .case").bounding_box()
        assert box["y"] + box["height"] < PHONE["viewport"]["height"]
        case = page.locator("#top-cause .case > *").all_inner_texts()
        assert case == ["rewards", "[1.0]", "next_q", "[[0.0, 2.0]]", "expected", "[1.0]", "got", "[2.98]"]
        assert samples.location.text.strip() in page.inner_text("#top-cause")
        assert page.inner_text("main").count(samples.mistake.advice) == page.locator(".case").count() == 1
        assert page.locator("#item-training .curve").count() == 3
        assert page.locator(".plot .band").is_visible()
        assert page.locator(".threshold-label").all_text_contents() == ["6 points", "3 points"]
        assert page.locator(".replay img").evaluate("image => image.naturalWidth") > 0
        assert not has_horizontal_overflow(page)


def test_page_is_dark_on_screen_and_light_and_expanded_in_print(samples, open_html):
    with open_html(render_student_page(samples.make_mistaken()), color_scheme="dark") as page:
        background = "getComputedStyle(document.body).backgroundColor"
        is_visible = "check => check.checkVisibility()"
        assert page.evaluate(background) == "rgb(19, 21, 23)"
        assert not page.locator("#item-greedy .check").evaluate(is_visible)
        page.emulate_media(media="print")
        assert page.evaluate(background) == "rgb(255, 255, 255)"
        assert page.locator("#item-greedy .check").evaluate(is_visible)


def test_page_escapes_untrusted_text(samples, open_html):
    text = MARKUP_TEXT
    location = SourceLocation(file=text, line=1, text=text, span=(3, 30))
    failure = StudentFailure(kind=text, message=text, location=location)
    check_result = replace(
        samples.failed_check, reason=text, inputs={text: text}, actual=text, location=location, advice=[text]
    )
    crashed = samples.make_run(exit_reason="crashed", failure=failure, stdout=text, stderr=text)
    slow = samples.make_run(exit_reason="timeout", hot_lines=[HotLine(location=location, call=text, seconds=9)])
    seeds = [SeedScore(seed=0, value=None, score=0, message=text, remark=text)]
    findings = [Finding(text, text, f"{n} {text}", text, location, Plot(text, text, [(0, 1)])) for n in range(2)]
    items = {
        "target": {"status": "failed", "mistakes": [Mistake(id="a", advice=text, checks=[])], "comment": text},
        "training": {"status": "failed", "message": text, "seeds": seeds},
        "double": {"status": "failed", "seeds": seeds, "findings": findings},
    }
    graded = samples.make_graded(
        items,
        [check_result],
        {RunId("train", 0): crashed, RunId("double", 0): slow},
        submission={"notes": [text], "blockers": [Blocker("unreadable", text)], "hashes": {text: "0" * 64}},
        check_suite={"load_failures": [failure], "output": text},
        id=text,
        names=[text],
        problems=[text],
        flags=[Flag(kind=text, message=text)],
        penalties=[Penalty(reason=text, points=1)],
    )
    html = render_student_page(graded)
    assert not {"\x1b", "\u202e"} & set(html)
    with open_html(html, **PHONE) as page:
        assert page.locator("script, img, u").count() == 0
        assert "<script>alert(1)</script>" in page.title()
        assert "\\x1b[2J\\u202e" in page.inner_text("#top-cause")
        assert not has_horizontal_overflow(page)


def test_content_security_policy_blocks_injected_script(samples, open_html):
    html = render_student_page(samples.make_graded()).replace("<main>", "<main><script>document.title = 'ran'</script>")
    with open_html(html, strict=False) as page:
        assert page.title() == "Balancing a pole: sample"


def test_page_omits_private_data(samples):
    flags = [
        Flag(kind="prior-knowledge", message="SECRET_SUSPICION", is_suspicion=True),
        Flag(kind="import", message="SECRET_CLEARED", verdict="cleared"),
        Flag(kind="prior-knowledge", message="Confirmed finding", is_suspicion=True, verdict="confirmed"),
    ]
    graded = samples.make_mistaken(flags=flags)
    before = render_student_page(graded)
    graded.job_results.runs[RunId("train", 0, 100, ABLATED_RUN)] = samples.make_run(7, stdout="Screened")
    graded.job_results.runs[RunId("train", 4)] = samples.make_run(8, stdout="Not counted")
    assert render_student_page(graded) == before
    assert "SECRET" not in before
    assert "Confirmed finding" in before


def test_page_omits_and_reports_stale_band(samples):
    samples.calibrate(version="earlier")
    html = render_student_page(samples.make_mistaken())
    assert "stale" in html
    assert 'class="band"' not in html


def test_page_shows_location_call_and_advice_for_timeout(samples, open_html):
    hot = HotLine(location=SourceLocation(file="pong.ipynb", cell=12, line=3), call="keras.Model.predict", seconds=28)
    items = {"training": {"status": "failed", "seeds": samples.make_seed_scores(None)}}
    graded = samples.make_graded(
        items, runs={RunId("train", 0): samples.make_run(exit_reason="timeout", hot_lines=[hot])}
    )
    with open_html(render_student_page(graded)) as page:
        for expected_text in ("28.0 s", "in keras.Model.predict", "pong.ipynb, cell 12, line 3"):
            assert expected_text in page.inner_text(".hot-lines")
        assert page.inner_text("main").count("Call the model itself.") == 1


def test_page_shows_variants_baselines_and_traces(samples, open_html):
    samples.calibrate()
    swing = samples.make_run(1)
    swing = replace(swing, metrics=replace(swing.metrics, traces={"hanging": [180, 90, 0], "upright": [0, 1, 0]}))
    runs = {RunId("train", 0): samples.make_run(), RunId("double", 0): samples.make_run(190), RunId("swing", 0): swing}
    items = {name: {"seeds": samples.make_seed_scores(1)} for name in ("training", "double", "swing")}
    with open_html(render_student_page(samples.make_graded(items, runs=runs))) as page:
        assert page.locator("#variants .legend li").all_inner_texts() == ["Plain", "Double"]
        assert "160 earns 1 point." in page.inner_text("#item-double")
        assert page.locator("#item-swing .chart", has_text="angle").locator(".curve").count() == 2


def test_page_charts_scenario_without_item(samples):
    runs = {RunId("long", 0): samples.make_run(), RunId("long", 1): GraderFailure(message="Disk full")}
    assert "Ant-v5" in render_student_page(samples.make_graded(runs=runs))


def test_pages_show_result_before_appeal(samples):
    graded = samples.make_graded(before_appeal=PreAppealResult("complete", 7, 0, None, "before.html"), time_limit=240)
    assert "7 points, under the class's time limit" in render_student_page(graded)
    assert 'href="./before.html"' in render_class_page(samples.make_class_results(graded))


def test_page_size_is_bounded_for_long_run(samples):
    graded = samples.make_mistaken()
    run = graded.job_results.runs[RunId("train", 1)]
    graded.job_results.runs[RunId("train", 1)] = replace(
        run, metrics=replace(run.metrics, returns=run.metrics.returns * 250)
    )
    assert len(render_student_page(graded)) < 40_000


def test_page_lists_items_affected_by_stub(samples, open_html):
    todo = [CheckResult(name=name, title=name, status="todo", reason="TODO: act") for name in ("greedy_a", "target_a")]
    graded = samples.make_graded({"greedy": {"status": "todo"}, "target": {"status": "todo"}}, todo)
    with open_html(render_student_page(graded)) as page:
        assert "Affects Greedy actions, The Q-learning target" in page.inner_text("#top-cause")


def test_practice_page_lists_what_it_cannot_test(samples):
    html = render_student_page(samples.make_mistaken(practice=True))
    for expected_text in ("would earn", "hidden checks", "Why explore?", "Median 120, range 60 to 150."):
        assert expected_text in html
    assert "would earn" not in render_student_page(samples.make_mistaken())


def test_page_shows_no_score_for_grader_error(samples, open_html):
    items = {"training": {"status": "error", "seeds": samples.make_seed_scores(None)}}
    graded = samples.make_graded(items, runs={RunId("train", 0): GraderFailure(message="Disk full")})
    with open_html(render_student_page(graded)) as page:
        assert page.inner_text(".total-score p") == "No score yet"
        assert page.inner_text("#item-training .score") == "– / 6"


@pytest.mark.parametrize(
    "fact",
    [
        "ab" * 32,
        "0a1b2c3d",
        "numpy 2.4.0",
        "93.5 CPU",
        "Sample CPU",
        "240 s",
        "from 0 to 4",
        "Agreed.",
        "1 day late",
    ],
)
def test_page_includes_details_for_appeal(samples, fact):
    graded = samples.make_graded(
        {"target": {"automatic_score": 0, "comment": "Agreed."}},
        submission={"hashes": {"agent.py": "ab" * 32}},
        penalties=[Penalty(reason="1 day late", points=1)],
        cpu_seconds=93.5,
        time_limit=240,
    )
    assert fact in render_student_page(graded)


def test_import_loads_no_heavy_library():
    code = "import sys, rlgrade.reports; print(*{'jinja2', 'numpy', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_top_finding_has_plot_and_appears_once(samples, open_html):
    plot = Plot("Updates made", "Episodes", [(0, 0), (100, 0)], [(0, 0), (100, 900)])
    first = Finding(
        "no-updates", "The weights never change", "No update was made.", "Look at `step`.", samples.location, plot
    )
    graded = samples.make_trained(
        samples.make_run(20), findings=[first, Finding("collapsed", "One action", "Always left.")]
    )
    with open_html(render_student_page(graded), **PHONE) as page:
        assert page.inner_text("#top-cause h3") == first.title
        assert page.locator("#top-cause .legend li").all_inner_texts() == ["Your run", "The reference"]
        assert page.locator("#top-cause .curve").count() == 2
        for expected_text in (first.message, "Look at step.", "agent.py:61", "One action. Always left."):
            assert expected_text in page.inner_text("#top-cause")
            assert page.inner_text("main").count(expected_text) == 1
        assert not has_horizontal_overflow(page)


def test_finding_stays_in_item_when_check_ranks_first_and_is_hidden_on_pass(samples):
    findings = [Finding("no-updates", "The weights never change", "No update was made.")]
    failing = {"items": {"target": {"status": "failed"}}, "check_results": [samples.failed_check]}
    top, item = render_student_page(samples.make_trained(samples.make_run(20), findings=findings, **failing)).split(
        'id="item-training"'
    )
    assert "Training runs this code" in top and "No update" not in top
    assert "No update was made." in item
    assert "No update" not in render_student_page(samples.make_trained(samples.make_run(200), findings=findings))


@pytest.mark.parametrize(
    ("role", "span", "expected_text"),
    [
        ("raised", None, "The error was raised here."),
        ("hung", None, "running when the time ran out"),
        ("faulty", (20, 25), "<code>return reward + <mark>GAMMA</mark> * next_q.max(axis=1)</code>"),
        ("faulty", (20, 25), "A small change to the highlighted expression"),
        ("faulty", (900, 905), "A small change to this line"),
        ("", None, "The fault may be elsewhere."),
    ],
)
def test_source_location_has_caption_for_role(samples, role, span, expected_text):
    failed_check = replace(samples.failed_check, location=replace(samples.location, role=role, span=span))
    assert (
        render_student_page(samples.make_graded({"target": {"status": "failed"}}, [failed_check])).count(expected_text)
        == 1
    )


@pytest.mark.parametrize("location", [None, SourceLocation("agent.py", 3)])
def test_shared_error_appears_once(samples, location):
    failure = StudentFailure("NameError", "no such thing", location)
    names = ("greedy_a", "target_a", "target_b")
    check_results = [
        CheckResult(name, name, "failed", reason=str(failure), inputs={"x": name}, location=location) for name in names
    ]
    run = samples.make_run(exit_reason="crashed", failure=failure, metrics=RunMetrics())
    items = {"greedy": {"status": "failed"}, "target": {"status": "failed"}}
    html = render_student_page(samples.make_trained(run, run, run, items=items, check_results=check_results))
    assert html.count("no such thing") == 1
    assert "<small>12 points lost in 3 items</small>" in html


def test_top_cause_counts_only_points_of_its_items(samples):
    template = '<small>{} points lost in <a href="#item-target">The Q-learning target</a>{}</small>'
    assert template.format(4, "") in render_student_page(samples.make_mistaken())
    other = CheckResult("target_discount", "The discount", "failed", reason="It is left out.")
    graded = samples.make_graded({"target": {"status": "partial", "score": 2}}, [samples.failed_check, other])
    assert template.format(2, ", where something else also fell short") in render_student_page(graded)


def test_chart_shows_scored_episode_thresholds_and_remarks(samples, open_html):
    samples.edit_spec("ladder = [[100, 3], [180, 6]]", "at = 100\nladder = [[170, 3], [175, 4], [180, 5], [185, 6]]")
    timed_out = samples.make_run(9, exit_reason="timeout", failure=StudentFailure(message="Too slow."))
    with open_html(
        render_student_page(samples.make_trained(samples.make_run(120), timed_out, samples.make_run(150))), **PHONE
    ) as page:
        assert page.text_content(".scored-span text") == "Episode 100 counts"
        assert page.get_attribute(".scored-span line", "x1") == "50.0%"
        assert [dot.get_attribute("cx") for dot in page.locator("circle.scored").all()] == ["50.0%"] * 3
        tops = [label.bounding_box()["y"] for label in page.locator(".threshold-label").all()]
        assert len(tops) == 4 and all(below - above >= 14 for above, below in pairwise(tops))
        shared, separate = page.locator(".chart + .remarks li").all_inner_texts()
        assert shared.startswith("Seed 1, Seed 3: ") and separate.startswith("Seed 2: ") and "Too slow." in separate


def test_chart_shades_scored_window(samples, open_html):
    samples.calibrate()
    with open_html(render_student_page(samples.make_trained(samples.make_run(90), item="double"))) as page:
        assert page.text_content(".scored-span text") == "The last 20 episodes count"
        assert [page.get_attribute(".scored-span rect", name) for name in ("x", "width")] == ["90.0%", "10.0%"]


def get_replay_color(page):
    image = Image.open(io.BytesIO(page.locator(".replay > div").screenshot())).convert("RGB")
    middle = image.getpixel((image.width // 2, image.height // 2))
    return next(name for name, level in zip(("red", "green", "blue"), middle, strict=True) if level == max(middle))


@pytest.mark.parametrize("animated", [False, True])
def test_replay_plays_pauses_and_prints_poster_frame(samples, open_html, animated):
    frames = [Image.new("RGB", (60, 40), color) for color in ("red", "green", "blue")]
    replay = pack_frames(frames, seconds=3, poster_index=2, caption="Yours is <left> ←")
    if animated:  # As earlier releases stored it.
        frames[0].save(stored := io.BytesIO(), "webp", save_all=True, append_images=frames[1:], duration=1000)
        replay = stored.getvalue()
    with open_html(render_student_page(samples.make_trained(samples.make_run(replay=replay)))) as page:
        assert animated or "Yours is <left> ←" in page.inner_text(".replay")
        assert page.evaluate("document.getAnimations()[0].playState") == "running"
        page.get_by_label("Pause").check()
        assert page.evaluate("document.getAnimations()[0].playState") == "paused"
        for milliseconds, color in ((2500, "blue"), (1500, "green"), (500, "red")):
            page.evaluate(f"document.getAnimations()[0].currentTime = {milliseconds}")
            assert get_replay_color(page) == color
        page.emulate_media(media="print")
        assert get_replay_color(page) == "blue"


def test_early_stopped_run_shows_reason_and_no_zero(samples):
    html = render_student_page(
        samples.make_trained(samples.make_run(200), samples.make_run(190), samples.make_run(50, exit_reason="decided"))
    )
    assert "Stopped early" in html
    assert html.count("because the other runs decide the median") == 1
    assert '<td class="numeric">0</td>' not in html
