"""A small assignment with every kind of item, and factories of synthetic results for it."""

import dataclasses
import io
import random

import msgspec
import pytest
from browser import launch_browser, open_page
from PIL import Image

from rlgrade.course import find_course
from rlgrade.model.calibration import Calibration, CurveBand, ScenarioCalibration
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.job_results import (
    CheckResult,
    CheckSuiteResult,
    EvaluationResult,
    MachineInfo,
    RunId,
    RunMetrics,
    RunResult,
    SourceLocation,
    SubmissionResults,
)
from rlgrade.model.results import ClassResults, ItemResult, Mistake, Result, SeedScore
from rlgrade.model.submission import Submission
from rlgrade.scoring.item_score import get_status
from rlgrade.scoring.metrics import resolve_thresholds, select_median
from rlgrade.scoring.training import score_training

SPEC = """
title = "Balancing a pole"
files = ["agent.py"]
slow_calls = { predict = "`predict` is slow on one state. Call the model itself." }
scenarios.train = { title = "Plain", run = "agent.py", env = "CartPole-v1", episodes = 200, evaluation.every = 100 }
scenarios.double = { title = "Double", run = "agent.py", env = "CartPole-v1", episodes = 200 }
scenarios.long = { run = "agent.py", env = "Ant-v5", steps = 9000, only = "full" }
scenarios.swing = { run = "agent.py", env = "Swing-v0", steps = 9000, evaluation = { per_step = true, trace = "angle" }}

[[items]]
id = "greedy"
title = "Greedy actions"
points = 2
checks = ["greedy*"]
[[items]]
id = "target"
title = "The Q-learning target"
points = 4
checks = ["target*"]
[[items]]
id = "training"
title = "Learns to balance"
points = 6
scenario = "train"
measure = "evaluation"
ladder = [[100, 3], [180, 6]]
requires = ["target"]
[[items]]
id = "why"
title = "Why explore?"
points = 1
manual = true
[[items]]
id = "double"
title = "Double Q-learning does better"
points = 1
extra = true
scenario = "double"
baseline = "train"
ladder = [[10, 1]]
[[items]]
id = "swing"
title = "Swings up"
points = 1
extra = true
scenario = "swing"
measure = "evaluation"
ladder = [[0.5, 1]]
[[items]]
id = "style"
points = 0
checks = ["style"]
"""


class Samples:
    location = SourceLocation(file="agent.py", line=61, text="    return reward + GAMMA * next_q.max(axis=1)")
    mistake = Mistake(id="no_mask", advice="The next state's value is added after the end.", checks=["target_end"])
    failed_check = CheckResult(
        name="target_end",
        title="Terminal transitions must not bootstrap.",
        status="failed",
        inputs={"rewards": "[1.0]", "next_q": "[[0.0, 2.0]]"},
        expected="[1.0]",
        actual="[2.98]",
        location=location,
    )

    def __init__(self, root):
        files = {
            "assignments/pole/assignment.toml": SPEC,
            "reference/pole/agent.py": "SECRET_SOLUTION = 1",
            "graders/pole/guide.toml": 'why = "SECRET_GUIDE"',
            "graders/pole/checks/test_hidden.py": "SECRET_CHECK = 1",
        }
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        self.assignment = find_course(root)["pole"]

    def calibrate(self, version=""):
        band = CurveBand(
            x=[1, 60, 120, 200], low=[9, 30, 120, 170], median=[20, 70, 170, 195], high=[30, 120, 200, 200]
        )
        version = version or self.assignment.compute_scenario_version("train")
        stored = Calibration(
            scenarios={"train": ScenarioCalibration(version=version, band=band, medians={"double": 150})}
        )
        self.assignment.get_calibration_path("quick").write_bytes(msgspec.json.encode(stored))
        self.assignment = dataclasses.replace(self.assignment)

    def make_run(self, peak_return=200, **fields):
        rng = random.Random(peak_return)
        returns = [min(200, 15 + peak_return * min(1, n / 130) ** 2 * rng.uniform(0.5, 1.4)) for n in range(200)]
        evaluations = [EvaluationResult(episodes=n, steps=n * 45, value=peak_return * n / 200) for n in (100, 200)]
        ends = list(range(45, 9001, 45))
        metrics = RunMetrics(steps=9000, episodes=200, returns=returns, ends=ends, evaluations=evaluations)
        return RunResult(**{"exit_reason": "finished", "metrics": metrics, "cpu_seconds": 31} | fields)

    def make_replay(self):
        first, second = (Image.new("RGB", (300, 200), colour) for colour in ("white", "silver"))
        first.save(image := io.BytesIO(), "webp", save_all=True, append_images=[second])
        return image.getvalue()

    def make_seed_scores(self, *values):
        return [SeedScore(seed=n, value=value, score=0, message="") for n, value in enumerate(values)]

    def make_graded(
        self, items=None, check_results=(), runs=None, submission=None, check_suite=None, practice=False, **fields
    ):
        """Return a submission with full points, except for the fields that `items` overrides by item id."""
        options = GradingOptions(self.assignment.bundle, practice_seed_count=int(practice))
        item_results = []
        for item in self.assignment.spec.items:
            overrides = {"status": "passed"} | (items or {}).get(item.id, {})
            base = {"score": item.points * (overrides["status"] == "passed"), "title": item.title, "extra": item.extra}
            if "seeds" in overrides:
                base |= {"median_seed": select_median(overrides["seeds"], lambda seed: seed.value or 0).seed}
            item_results.append(
                ItemResult(
                    id=item.id, max_score=item.points, thresholds=resolve_thresholds(item, options), **base | overrides
                )
            )
        statuses = {item_result.status for item_result in item_results}
        totals = {
            "id": "sample",
            "status": next((status for status in ("error", "pending") if status in statuses), "complete"),
            "score": sum(item_result.score for item_result in item_results if not item_result.extra),
            "extra": sum(item_result.score for item_result in item_results if item_result.extra),
            "assignment": "pole",
            "report": "reports/sample.html",
        }
        result = Result(max_score=13, max_extra=2, items=item_results, rubric_version="0a1b2c3d", **totals | fields)
        greedy = CheckResult(name="greedy", title="The best action is chosen.", status="passed")
        machine = MachineInfo(cpu="Sample CPU", versions={"numpy": "2.4.0"})
        job_results = SubmissionResults(
            CheckSuiteResult(check_results=[greedy, *check_results], machine=machine, **check_suite or {}), runs or {}
        )
        submitted = Submission(id=result.id, assignment="pole", files={}, **submission or {})
        return GradedSubmission(options, submitted, job_results, result)

    def make_mistaken(self, **fields):
        """Return a submission with a known mistake, and three runs below the top threshold."""
        runs = {RunId("train", n): self.make_run(peak_return) for n, peak_return in enumerate((120, 60, 150))}
        runs[RunId("train", 0)] = self.make_run(120, replay=self.make_replay())
        items = {
            "target": {"status": "failed", "mistakes": [self.mistake]},
            "training": {"status": "partial", "score": 3, "seeds": self.make_seed_scores(120, 60, 150)},
        }
        return self.make_graded(items, [self.failed_check], runs, **fields)

    def edit_spec(self, old, new):
        """Replace `old` with `new` in assignment.toml."""
        path = self.assignment.public_dir / "assignment.toml"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
        self.assignment = dataclasses.replace(self.assignment)

    def make_trained(self, *runs, item="training", items=None, check_results=(), findings=(), **fields):
        """Return a submission whose `item` is scored from `runs` by the real scoring code."""
        training_item = next(candidate for candidate in self.assignment.spec.items if candidate.id == item)
        by_id = {RunId(training_item.scenario, seed): make_run for seed, make_run in enumerate(runs)}
        item_score = score_training(
            training_item, GradingOptions(self.assignment.bundle, practice_seed_count=len(runs)), by_id
        )
        item_result = {
            "score": item_score.score,
            "seeds": item_score.seeds,
            "message": item_score.message,
            "findings": list(findings),
        }
        item_result["status"] = item_score.status or get_status(item_score.score, training_item.points)
        return self.make_graded({item: item_result} | (items or {}), check_results, by_id, **fields)

    def make_class_results(self, *graded, **fields):
        submissions = [submission.result for submission in graded]
        return ClassResults(**{"engine": "0.1.0", "confinement": "landlock", "submissions": submissions} | fields)


@pytest.fixture
def samples(tmp_path):
    return Samples(tmp_path / "course")


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as instance:
        yield instance


@pytest.fixture
def open_html(browser, tmp_path):
    def open_html(html, **options):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        return open_page(browser, tmp_path / "page.html", **options)

    return open_html
