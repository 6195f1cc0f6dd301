"""The rules of `grade validate`. Each takes a ValidationContext, and yields problems and notes."""

import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from xml.etree import ElementTree

from rlgrade.authoring.build import collect_known_mistakes, find_stale_files
from rlgrade.authoring.calibration_summary import estimate_majority_probability
from rlgrade.authoring.leaks import find_leaks
from rlgrade.authoring.release import build_kit_files
from rlgrade.authoring.trials import build_submissions, grade_entries, grade_submissions
from rlgrade.course import Assignment
from rlgrade.course.catalogue import Catalogue, build_variant, read_catalogue
from rlgrade.files import write_tree
from rlgrade.grading.grader import Grader
from rlgrade.kit.compatibility import REPORT_FILE
from rlgrade.kit.terminal import describe_failure
from rlgrade.model.calibration import KnownMistake
from rlgrade.model.grading import GradedSubmission, GradingOptions
from rlgrade.model.job_results import CheckResult, RunId, RunResult
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.scoring.mistakes import has_same_signatures, identify_mistakes
from rlgrade.text import format_list

_MAX_MISS_PROBABILITY = 0.05  # That a correct solution loses training points.
_MIN_TIME_LIMIT_RATIO = 4  # Ordinary CartPole solutions take up to this many times as long as the reference.


class Problem(str):
    """A message that makes the assignment invalid."""


class Note(str):
    """A message that is only advice."""


type ValidationRule = Callable[[ValidationContext], Iterable[Problem | Note]]


@dataclass
class ValidationContext:
    """The inputs of the rules, and their messages so far. Entries are graded when a rule first needs them."""

    grader: Grader
    assignment: Assignment
    secret: str | None = None  # The class's, or None to skip training.
    run_mutants: bool = False
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def should_train(self) -> bool:
        return bool(self.secret and self.assignment.spec.scenarios)

    @cached_property
    def catalogue(self) -> Catalogue:
        return read_catalogue(self.assignment)

    @cached_property
    def kit(self) -> dict[str, bytes]:
        return build_kit_files(self.assignment)

    @cached_property
    def checked(self) -> dict[str, GradedSubmission]:
        """The reference, the skeleton, the solutions and the mistakes, graded without training."""
        names = ["reference", "skeleton", *self.catalogue.solutions, *self.catalogue.mistakes]
        return grade_entries(self.grader, self.assignment, names, train=False)

    @cached_property
    def trained(self) -> dict[str, GradedSubmission]:
        """The reference, the skeleton, the reliable solutions and the negative controls, graded with training."""
        if not self.should_train:
            return {}
        solutions = [name for name, entry in self.catalogue.solutions.items() if entry.train and not entry.is_flaky]
        names = ["reference", "skeleton", *solutions, *self.catalogue.negative_controls]
        return self.train_entries(names, self.secret or "")

    def get_check_results(self, name: str) -> Sequence[CheckResult]:
        """Return the check results of the entry `name`."""
        return self.checked[name].job_results.check_results

    def train_entries(
        self, names: Iterable[str], class_secret: str = "", practice_seed_count: int = 0
    ) -> dict[str, GradedSubmission]:
        """Grade each of the entries `names` in its `scenarios`. The reference uses `class_secret`, if there is one."""
        groups: dict[tuple[str, ...], list[str]] = {}
        for name in names:
            entry = self.catalogue.entries.get(name)
            groups.setdefault(tuple(entry.scenarios) if entry else (), []).append(name)
        bundle = self.assignment.bundle
        results: dict[str, GradedSubmission] = {}
        for scenarios, group in groups.items():
            options = GradingOptions(bundle, selected_scenarios=scenarios, practice_seed_count=practice_seed_count)
            results |= grade_submissions(self.grader, options, build_submissions(self.assignment, group), class_secret)
        return results


def check_derived_files(context: ValidationContext) -> Iterator[Problem]:
    """The skeleton and the handout must be as `grade build` writes them."""
    for path in find_stale_files(context.assignment):
        yield Problem(f"{path.name} is stale. Run `grade build {context.assignment.name}`.")


def check_leaks(context: ValidationContext) -> Iterator[Problem]:
    """The kit must contain no marker, solution line or hidden check."""
    return map(Problem, find_leaks(context.assignment, context.kit))


def check_rubric_coverage(context: ValidationContext) -> Iterator[Problem]:
    """Each check, and each key of guide.toml, must belong to exactly one item."""
    items = context.assignment.spec.items
    for check in context.get_check_results("reference"):
        item_count = sum(item.matches_check(check.name) for item in items)
        if item_count != 1:
            yield Problem(f"Check `{check.name}` belongs to {item_count} items. List it under `checks` of exactly one.")
    for name in context.assignment.bundle.grading_guide.keys() - {item.id for item in items}:
        yield Problem(f"guide.toml names `{name}`, which is not an item.")


def check_solutions_pass(context: ValidationContext) -> Iterator[Problem]:
    """The reference and the other solutions must pass every item that has checks."""
    item_ids = [item.id for item in context.assignment.spec.items if item.checks]
    for name in ("reference", *context.catalogue.solutions):
        yield from _find_lost_points(context.checked[name], item_ids)


def check_skeleton_fails(context: ValidationContext) -> Iterator[Problem]:
    """The skeleton must earn no points."""
    return _find_unearned_points(context.checked["skeleton"], [item.id for item in context.assignment.spec.items])


def check_mistakes_identified(context: ValidationContext) -> Iterator[Problem]:
    """Each mistake must fail a check, in a way that identifies it and no other mistake."""
    mistakes = collect_known_mistakes(context.catalogue, context.checked)
    for name, mistake in mistakes.items():
        checks = context.get_check_results(name)
        if not any(check.status == "failed" for check in checks):
            yield Problem(f"Mistake `{name}` is not caught: it passes every check.")
        elif [match.id for match in identify_mistakes(checks, mistakes)] != [name]:
            similar = [other for other in mistakes if other != name and _count_same_failures(mistakes[other], mistake)]
            others = ", ".join(similar) or "a hang"
            yield Problem(f"Mistake `{name}` is not identified: no check distinguishes it from {others}.")


def check_stored_mistakes(context: ValidationContext) -> Iterator[Problem]:
    """mistakes.json must hold the current advice and failure signatures of each mistake."""
    stored, current = context.assignment.bundle.mistakes, collect_known_mistakes(context.catalogue, context.checked)
    if stored.keys() != current.keys() or any(
        stored[name].advice != mistake.advice or _count_same_failures(stored[name], mistake) != len(mistake.signatures)
        for name, mistake in current.items()
    ):
        yield Problem(f"mistakes.json is stale. Run `grade build {context.assignment.name}`.")


def check_kit_agreement(context: ValidationContext) -> Iterator[Problem]:
    """pytest in the kit must agree with the grader on the reference, the skeleton and the worst mistake."""
    expected = {
        name: {check.name: check.status == "passed" for check in context.get_check_results(name) if not check.hidden}
        for name in context.checked
    }
    if context.problems or not expected["reference"]:  # This rule is slow, and would repeat earlier problems.
        return
    worst_mistakes = sorted(context.catalogue.mistakes, key=lambda name: sum(expected[name].values()))[:1]
    for name in ("reference", "skeleton", *worst_mistakes):
        actual, output = _run_kit_pytest(context.kit | build_variant(context.assignment, name, context.catalogue))
        if mismatches := ", ".join(check for check, passed in expected[name].items() if actual.get(check) != passed):
            yield Problem(f"For `{name}`, pytest in the kit and grade disagree on {mismatches}.\n{output[-1500:]}")


def check_calibration_freshness(context: ValidationContext) -> Iterator[Note]:
    """Each scored scenario should have a current calibration."""
    bundle = context.assignment.bundle
    calibrated = bundle.calibrations["quick"].scenarios
    for name in dict.fromkeys(item.scenario for item in bundle.spec.items if item.scenario):
        if name not in calibrated or name in bundle.stale_scenarios["quick"]:
            state = "stale" if name in calibrated else "missing"
            yield Note(f"The calibration of `{name}` is {state}. Run `grade calibrate {bundle.name}`.")


def check_reference_reliability(context: ValidationContext) -> Iterator[Note]:
    """According to the calibration, the reference should rarely lose training points."""
    bundle = context.assignment.bundle
    for item in bundle.spec.items:
        sample = bundle.calibrations["quick"].items.get(item.id, {}).get("reference")
        if not (sample and item.scenario):
            continue
        miss_count, run_count = sum(score < item.points for score in sample.scores), len(sample.scores)
        probability = estimate_majority_probability(miss_count, run_count, bundle.spec.scenarios[item.scenario].seeds)
        if probability.estimate > _MAX_MISS_PROBABILITY:
            yield Note(
                f"When last calibrated, the reference lost points in `{item.id}` in {miss_count} of {run_count} runs, "
                f"so about {probability.estimate:.0%} of correct submissions would. "
                "Relax the top threshold, or add seeds."
            )


def check_hidden_coverage(context: ValidationContext) -> Iterator[Note]:
    """Each item that checks score should have a hidden check."""
    hidden_names = [check.name for check in context.get_check_results("reference") if check.hidden]
    items = [item for item in context.assignment.spec.items if item.checks and item.points]
    if ids := [f"`{item.id}`" for item in items if not any(map(item.matches_check, hidden_names))]:
        yield Note(f"No hidden check covers {format_list(ids, 20)}. Add one if the public answers could be hard-coded.")


def check_leftover_stubs(context: ValidationContext) -> Iterator[Note]:
    """Only the files that students submit should have stubs."""
    student_files = context.assignment.spec.student_file_names
    for name, data in context.assignment.bundle.provided_files.items():
        if name.endswith(".py") and name not in student_files and b'NotImplementedError("TODO: ' in data:
            yield Note(f"{name} has a TODO and goes into the kit, but is not in `files`. Delete it if it is left over.")


def check_training_scores(context: ValidationContext) -> Iterator[Problem]:
    """Solutions must earn all training points, and the skeleton and the negative controls none."""
    spec = context.assignment.spec
    for name, graded in context.trained.items():
        scenarios = graded.options.selected_scenarios or spec.scenarios
        item_ids = [item.id for item in spec.items if item.scenario in scenarios]
        if name == "reference":
            yield from (Problem(f"On the class's seeds, {problem}") for problem in _find_lost_points(graded, item_ids))
        elif name in context.catalogue.solutions:
            yield from _find_lost_points(graded, item_ids)
        else:
            yield from _find_unearned_points(graded, [item.id for item in spec.items if item.scenario])


def check_time_margin(context: ValidationContext) -> Iterator[Note]:
    """Each time limit should allow for correct solutions that are slower than the reference's longest scored run."""
    if not (reference := context.trained.get("reference")):
        return
    for name, scenario in reference.options.scenarios.items():
        runs = (reference.job_results.runs.get(RunId(name, seed_index)) for seed_index in range(scenario.seeds))
        max_seconds = max((run.nominal_seconds or 0 for run in runs if isinstance(run, RunResult)), default=0)
        if _MIN_TIME_LIMIT_RATIO * max_seconds > scenario.time_limit:
            yield Note(
                f"In `{name}`, the reference uses {max_seconds:.3g} of the {scenario.time_limit:g} nominal seconds "
                f"of a run. Correct solutions can be {_MIN_TIME_LIMIT_RATIO} times slower. Raise `time_limit` to "
                f"{math.ceil(_MIN_TIME_LIMIT_RATIO * max_seconds)}, or shorten the run."
            )


def check_training_mistakes(context: ValidationContext) -> Iterator[Problem]:
    """Each training mistake must lose points in one run, as in a kit, and get its `finding` first."""
    mistakes = context.catalogue.training_mistakes if context.should_train else {}
    for name, graded in context.train_entries(mistakes, practice_seed_count=1).items():
        failed_items = [item for item in graded.result.items if item.seeds and item.score < item.max_score]
        if not failed_items:
            yield Problem(f"Training mistake `{name}` loses no training points.")
        for item in failed_items:
            kind, expected_kind = item.findings[0].kind if item.findings else None, mistakes[name].finding
            if kind != expected_kind:
                actual = f"leads with `{kind}`" if kind else "gets no finding"
                yield Problem(
                    f"In `{item.id}`, training mistake `{name}` {actual}, where `{expected_kind}` is expected."
                )


def _find_lost_points(graded: GradedSubmission, item_ids: list[str]) -> Iterator[Problem]:
    """Yield each failure of the correct solution `graded` in `item_ids` or a hidden check, and each of its flags."""
    name = graded.result.id
    for item in graded.result.items:
        if item.id in item_ids and item.status != "passed":
            yield Problem(f"`{name}` is correct, but `{item.id}` is {item.status}. {item.message}")
    for check in graded.job_results.check_results:
        if check.scored_result and check.status == "failed":
            yield Problem(f"`{name}` fails a hidden check: {describe_failure(check.scored_result, [])}")
    for flag in graded.result.flags:
        if flag.kind not in ("not-run", "timeout"):  # The catalogue's notebooks have no outputs.
            yield Problem(f"`{name}` is correct, but is flagged ({flag.kind}). {flag.message}")


def _find_unearned_points(graded: GradedSubmission, item_ids: list[str]) -> Iterator[Problem]:
    """Yield each of `item_ids` in which the incorrect solution `graded` earns points or could not be graded."""
    for item in graded.result.items:
        if item.id in item_ids and (item.score or item.status in ("passed", "error")):
            yield Problem(f"`{graded.result.id}` should earn nothing, but `{item.id}` is {item.status}. {item.message}")


def _count_same_failures(mistake: KnownMistake, other: KnownMistake) -> int:
    """Return the number of checks that `mistake` and `other` fail with the same signatures."""
    return sum(
        has_same_signatures(signatures, other.signatures.get(check, []))
        for check, signatures in mistake.signatures.items()
    )


def _run_kit_pytest(files: dict[str, bytes]) -> tuple[dict[str, bool], str]:
    """Run pytest on `files` as a student would, and return whether each check passed, and the output.

    A run that writes no report has no results.
    """
    command = [sys.executable, "-P", "-m", "pytest", "-m", "not train", "--junitxml=junit.xml"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    passed_by_check = {}
    with open_scratch_directory() as directory:
        write_tree(directory, files)
        process = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=False)
        if (directory / REPORT_FILE).exists() and (directory / "junit.xml").exists():
            for case in ElementTree.parse(directory / "junit.xml").iter("testcase"):
                has_passed = case.find("failure") is None and case.find("skipped") is None
                passed_by_check[case.get("name", "").removeprefix("test_")] = has_passed
    return passed_by_check, process.stdout + process.stderr
