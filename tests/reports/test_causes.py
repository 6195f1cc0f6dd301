"""Ranking the causes of lost points."""

import pytest
from msgspec.structs import replace

from rlgrade.model.job_results import CheckResult, HotLine, RunId, RunMetrics, SourceLocation, StudentFailure
from rlgrade.model.results import Finding, Penalty
from rlgrade.model.submission import Flag
from rlgrade.reports.causes import rank_loss_causes
from rlgrade.reports.sections import build_sections

STUB_LOCATION = SourceLocation(file="agent.py", line=7)
TODO_CHECK = CheckResult(name="greedy_ties", title="Ties", status="todo", reason="TODO: choose", location=STUB_LOCATION)
FINDING = Finding("no-updates", "The weights never change", "No update was made.")
FAILED = {"status": "failed"}


def get_top_cause(graded):
    return next(iter(rank_loss_causes(graded, build_sections(graded))), None)


@pytest.mark.parametrize("status", ["passed", "pending", "error"])
def test_no_cause_without_lost_points(samples, status):
    assert get_top_cause(samples.make_graded({"training": {"status": status}})) is None


def test_known_mistake_ranks_above_stub_and_training(samples):
    items = {
        "greedy": {"status": "todo"},
        "target": {"status": "failed", "mistakes": [samples.mistake]},
        "training": {"status": "failed", "message": "Did not learn."},
    }
    cause = get_top_cause(samples.make_graded(items, [TODO_CHECK, samples.failed_check]))
    assert (cause.kind, cause.text, cause.location) == ("mistake", samples.mistake.advice, samples.location)


def test_unknown_failure_uses_check_title(samples):
    cause = get_top_cause(samples.make_graded({"target": {"status": "failed"}}, [samples.failed_check]))
    assert (cause.kind, cause.title, cause.location) == ("check", samples.failed_check.title, samples.location)


def test_stub_lists_all_affected_items(samples):
    run = samples.make_run(
        exit_reason="todo",
        failure=StudentFailure(kind="NotImplementedError", message=TODO_CHECK.reason, location=STUB_LOCATION),
    )
    items = {"greedy": {"status": "todo"}, "training": {"status": "todo", "seeds": samples.make_seed_scores(None)}}
    cause = get_top_cause(samples.make_graded(items, [TODO_CHECK], {RunId("train", 0): run}))
    assert (cause.kind, cause.location, cause.item_ids) == ("todo", STUB_LOCATION, ("greedy", "training"))


def test_skipped_item_is_attributed_to_prerequisite(samples):
    graded = samples.make_graded(
        {"target": {"status": "failed"}, "training": {"status": "skipped"}}, [samples.failed_check]
    )
    assert get_top_cause(graded).item_ids == ("target", "training")


def test_timeout_names_call_and_advice(samples):
    hot = [
        HotLine(location=STUB_LOCATION, call="", seconds=2),
        HotLine(location=samples.location, call="keras.Model.predict", seconds=28),
    ]
    items = {"training": {"status": "failed", "seeds": samples.make_seed_scores(None)}}
    cause = get_top_cause(
        samples.make_graded(items, runs={RunId("train", 0): samples.make_run(exit_reason="timeout", hot_lines=hot)})
    )
    assert "`keras.Model.predict` used 28 of its 31 CPU seconds" in cause.text
    assert cause.text.endswith("Call the model itself.")
    assert cause.location == samples.location


def test_extra_credit_crash_is_not_ranked(samples):
    run = samples.make_run(exit_reason="crashed", failure=StudentFailure(kind="KeyError"))
    items = {
        "why": {"status": "failed", "comment": "Say why."},
        "swing": {"status": "failed", "seeds": samples.make_seed_scores(0)},
    }
    assert get_top_cause(samples.make_graded(items, runs={RunId("swing", 0): run})).text == "Say why."


def test_file_problem_ranks_first(samples):
    problems = ["agent.py is missing."]
    assert (
        get_top_cause(samples.make_graded({"greedy": {"status": "todo"}}, [TODO_CHECK], problems=problems)).text
        == problems[0]
    )


def test_check_without_points_is_ranked(samples):
    graded = samples.make_graded(
        {"style": {"status": "failed"}}, [CheckResult(name="style", title="Tidy", status="failed")]
    )
    assert get_top_cause(graded).item_ids == ("style",)


def test_lateness_and_extra_credit_are_not_causes(samples):
    assert (
        get_top_cause(samples.make_graded({"swing": FAILED}, penalties=[Penalty(reason="1 day late", points=5)]))
        is None
    )


@pytest.mark.parametrize(("points", "kind"), [(1, "mistake"), (8, "penalty")])
def test_flag_penalty_ranks_by_its_points(samples, points, kind):
    samples.edit_spec("files =", f"penalties.import = {points}\nfiles =")
    flag = Flag("import", "Imports `requests`.", verdict="confirmed")
    assert (
        get_top_cause(
            samples.make_mistaken(flags=[flag], penalties=[Penalty("Flag: import", points, flag=flag.item)])
        ).kind
        == kind
    )


def test_costlier_item_ranks_first_regardless_of_order_and_kind(samples):
    mistake = replace(samples.mistake, checks=["greedy_ties"])
    items = {"greedy": FAILED | {"mistakes": [mistake]}, "target": FAILED}
    cause = get_top_cause(
        samples.make_graded(items, [replace(samples.failed_check, name="greedy_ties"), samples.failed_check])
    )
    assert (cause.item_ids, cause.cost) == (("target",), 4)


def test_cost_includes_blocked_items(samples):
    samples.edit_spec('requires = ["target"]', 'requires = ["greedy"]')
    items = {"greedy": FAILED, "target": FAILED, "training": {"status": "skipped"}}
    ties = replace(samples.failed_check, name="greedy_ties", location=STUB_LOCATION)
    assert get_top_cause(samples.make_graded(items, [ties, samples.failed_check])).cost == 2 + 6


def test_faulty_line_merges_failures_across_items(samples):
    failed_check = replace(samples.failed_check, location=replace(samples.location, role="faulty"))
    graded = samples.make_graded(
        {"greedy": FAILED, "target": FAILED}, [replace(failed_check, name="greedy_a", reason="No."), failed_check]
    )
    assert [(cause.item_ids, cause.cost) for cause in rank_loss_causes(graded, build_sections(graded))] == [
        (("greedy", "target"), 6)
    ]


def test_import_error_in_training_ranks_above_checks_and_findings(samples):
    failure = StudentFailure(
        "ModuleNotFoundError", "No module named 'gym'", SourceLocation("agent.py", 1, text="import gym")
    )
    run = samples.make_run(exit_reason="crashed", failure=failure, metrics=RunMetrics())
    cause = get_top_cause(
        samples.make_trained(run, items={"target": FAILED}, check_results=[samples.failed_check], findings=[FINDING])
    )
    assert (cause.location.text, cause.cost) == ("import gym", 6)


def test_timeout_after_scored_episode_has_no_cost(samples):
    samples.edit_spec("requires =", "at = 100\nrequires =")
    graded = samples.make_trained(
        samples.make_run(120, exit_reason="timeout", failure=StudentFailure(message="Out of time."))
    )
    (cause,) = rank_loss_causes(graded, build_sections(graded))
    assert (cause.kind, cause.cost) == ("item", 6)
    assert "60" in cause.text and "time" not in cause.text


@pytest.mark.parametrize(("peak_return", "costs"), [(400, [("timeout", 1)]), (240, [("item", 3), ("timeout", 1)])])
def test_timeout_cost_equals_instability_penalty(samples, peak_return, costs):
    samples.edit_spec("requires =", "at = 100\ninstability = { cost = 1, floor = 0, drop = 10 }\nrequires =")
    metrics = samples.make_run(peak_return).metrics
    run = samples.make_run(
        exit_reason="timeout", metrics=replace(metrics, episodes=150, evaluations=metrics.evaluations[:1])
    )
    graded = samples.make_trained(run)
    assert [(cause.kind, cause.cost) for cause in rank_loss_causes(graded, build_sections(graded))] == costs


@pytest.mark.parametrize("ending", ["finished", "timeout"])
def test_finding_replaces_fallback_cause(samples, ending):
    graded = samples.make_trained(samples.make_run(20, exit_reason=ending), findings=[FINDING])
    assert [(cause.title, cause.cost) for cause in rank_loss_causes(graded, build_sections(graded))] == [
        (FINDING.title, 6)
    ]


@pytest.mark.parametrize(
    ("uses", "findings", "kind", "affected_ids"),
    [('["style"]', [FINDING], "check", ("training",)), ("[]", [FINDING], "finding", ()), ("[]", [], "check", ())],
)
def test_failed_check_ranks_first_if_training_uses_it_or_has_no_other_cause(
    samples, uses, findings, kind, affected_ids
):
    samples.edit_spec("requires =", f"uses = {uses}\nrequires =")
    failed_checks = [replace(samples.failed_check, name="style")]
    cause = get_top_cause(
        samples.make_trained(
            samples.make_run(20), items={"style": FAILED}, check_results=failed_checks, findings=findings
        )
    )
    assert (cause.kind, cause.cost, cause.affected_training_ids) == (kind, 6, affected_ids)
