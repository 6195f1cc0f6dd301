"""The kit's terminal summary, from synthetic results."""

import pytest
from msgspec.structs import replace
from tiny_course import SIGNS, build_solution

from rlgrade.kit.terminal import format_source_location, format_summary
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import (
    CheckResult,
    CheckSuiteResult,
    RunId,
    RunMetrics,
    RunResult,
    SourceLocation,
    SubmissionResults,
)
from rlgrade.model.results import Finding
from rlgrade.scoring import score_submission
from rlgrade.submissions import from_files
from rlgrade.text import render_terminal_output

PASSED = CheckSuiteResult([CheckResult(name, name, "passed") for name in ("target_a", "greedy")])


def score_practice_run(runs=None, **changes):
    spec = SIGNS.bundle.spec
    items = [replace(item, **changes.get(item.id, {})) for item in spec.items]
    bundle = replace(SIGNS.bundle, spec=replace(spec, items=items, total=None))
    submission = from_files("work", bundle, build_solution())
    return score_submission(
        GradingOptions(bundle, practice_seed_count=1), submission, SubmissionResults(PASSED, runs or {})
    )


def test_summary_omits_zero_total_for_unscored_checks():
    lines = list(format_summary(score_practice_run(target={"points": 0}, greedy={"points": 0})))
    assert "All 2 checks pass." in lines and not any("would earn" in line or "0 / 4" in line for line in lines)


def test_summary_counts_extra_credit():
    assert "The parts that ran would earn 4 of 10, and 2 of 2 in extra credit." in format_summary(
        score_practice_run(greedy={"extra": True})
    )
    assert "0 points and 4 in extra credit." in " ".join(format_summary(score_practice_run(training={"extra": True})))


def test_summary_starts_failed_run_with_findings():
    failed = score_practice_run({RunId("train", 0): RunResult("finished", RunMetrics())})
    finding = Finding("no-updates", "Nothing is learnt", "The weights never changed.", "Call the update.")
    items = [replace(item, findings=[finding] if item.seeds else []) for item in failed.result.items]
    lines = [line.strip() for line in format_summary(replace(failed, result=replace(failed.result, items=items)))]
    assert lines[3:6] == ["Likeliest cause: Nothing is learnt", "The weights never changed.", "Try: Call the update."]


def test_source_location_has_caption_and_carets():
    location = SourceLocation("agent.py", 3, text="値 = a + b", span=(4, 9), role="faulty")
    assert list(format_source_location(location))[1:] == ["  値 = a + b", "       ^^^^^"]
    assert list(format_source_location(replace(location, role="hung", span=None))) == [
        "The time ran out at agent.py:3",
        "  値 = a + b",
    ]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("\r 10%|#\r100%|##\ndone\n", "100%|##\ndone\n"),
        ("a\r\n\nb\r   \r", "a\n\nb"),
        ("\x1b[1m1/2\x1b[0m\b\b\b2/2", "2/2"),
    ],
)
def test_terminal_output_keeps_last_state_of_progress_bar(output, expected):
    assert render_terminal_output(output) == expected
