"""Frozen results, and decisions on top of them."""

import pytest
from msgspec.structs import replace
from tiny_course import SIGNS, build_solution

from rlgrade.model.decisions import ManualScore
from rlgrade.model.grading import FrozenResult, GradingOptions
from rlgrade.model.job_results import GRADED_RUN, SubmissionResults
from rlgrade.scoring import score_submission
from rlgrade.scoring.flags import list_unconfirmed_penalties
from rlgrade.store.directory import OutputDirectory
from rlgrade.store.migrations.freeze import freeze_grading
from rlgrade.submissions import from_files


@pytest.mark.parametrize(
    ("options", "verdict", "charged", "pending_penalty"),
    [
        ({}, "", 0, 1),
        ({}, "confirmed", 1, 0),
        ({}, "cleared", 0, 0),
        ({"practice_seed_count": 1}, "", 0, 1),
        ({"frozen": FrozenResult(charged_flags=["flag:import"])}, "", 1, 0),
        ({"frozen": FrozenResult(charged_flags=["flag:import"])}, "cleared", 0, 0),
    ],
)
def test_only_a_frozen_result_charges_for_a_flag_without_a_verdict(options, verdict, charged, pending_penalty):
    costs = {"import": 1}
    bundle = replace(SIGNS.bundle, spec=replace(SIGNS.spec, penalties=costs))
    submission = from_files("flagged", bundle, build_solution(top="import packaging\n"))
    result = score_submission(
        GradingOptions(bundle, **options),
        submission,
        SubmissionResults(),
        [ManualScore("flag:import", verdict=verdict)],
    ).result
    assert (sum(penalty.points for penalty in result.penalties), result.flags[0].pending_penalty) == (
        charged,
        pending_penalty,
    )
    assert list_unconfirmed_penalties(result.flags, costs) == (["import"] if charged and not verdict else [])


@pytest.fixture
def score_frozen(first_grading):
    """A function that scores a submission which an earlier release gave other scores, without integrity runs."""
    with OutputDirectory(first_grading.output).connect() as database:
        grading, submission = database.get_grading("mistaken"), database.get_submission("signs", "mistaken")
        bundle, (result,) = database.get_bundle(grading.bundle_version), database.list_results(["mistaken"])
    (result_set,) = grading.result_sets
    runs = [(id, run) for id, run in result_set.runs if id.kind == GRADED_RUN and not id.is_reference]
    grading = replace(grading, result_sets=[replace(result_set, runs=runs)])
    items = {item.id: item for item in result.items}
    items["target"] = replace(items["target"], status="partial", score=1)
    seeds = [replace(seed, score=3) for seed in items["training"].seeds]
    items["training"] = replace(items["training"], status="partial", score=3, seeds=seeds)
    grading = freeze_grading(grading, bundle, submission, replace(result, items=list(items.values())), False)

    def score_items(decisions=(), time_limit=None):
        options = GradingOptions(bundle, time_limit=time_limit, frozen=grading.get_frozen_result(time_limit))
        graded = score_submission(options, submission, grading.get_job_results(time_limit), decisions)
        return {item.id: item for item in graded.result.items}

    return score_items


def test_freeze_grading_keeps_scores_that_todays_rules_would_change(score_frozen):
    items = score_frozen()
    assert [(items[id].status, items[id].score) for id in ("target", "training")] == [("partial", 1), ("partial", 3)]


def test_override_applies_on_top_of_a_frozen_score(score_frozen):
    training = score_frozen([ManualScore("training", 4)])["training"]
    assert (training.status, training.score, training.automatic_score) == ("passed", 4, 3)


def test_new_time_limit_keeps_frozen_checks_and_makes_training_pending(score_frozen):
    items = score_frozen(time_limit=60)
    assert (items["target"].score, items["training"].status) == (1, "pending")
