"""Fault localization: finds the line whose mutant repairs a failing check.

Mutants are tried in order of rank, which is the operator's tier plus a penalty for a statement that coverage makes
less suspicious (Ochiai). A line is reported only if no other line has an equally good repair of the same rank.
"""

import ast
import math
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

import pytest
from msgspec.structs import replace

from rlgrade.checks.runner import CheckRunner, get_check_name
from rlgrade.model.item import Item
from rlgrade.model.job_results import CheckResult, SourceLocation
from rlgrade.mutation.child import ExecutionTrace, TraceLevel
from rlgrade.mutation.context import MutationContext
from rlgrade.mutation.operators import Mutant, generate_mutants
from rlgrade.mutation.program import MutableStatement, ParsedProgram, count_reads
from rlgrade.mutation.runner import BaselineRun, MutantRunner, MutationBudgetError
from rlgrade.sandbox.host.program import Program
from rlgrade.sandbox.host.student_process import StudentProcess

# One search tries as many mutants as fit into a number of function calls, so that its result is reproducible.
_MIN_MUTANTS, _MAX_MUTANTS, _CALL_BUDGET = 150, 1000, 40_000_000
_CALLS_PER_ITERATION = 10
_SLOW_CHECK_CALLS = 100_000
_MAX_SEARCHES = 6
_MAX_PENALTY = 4  # In tiers, for a statement whose suspiciousness is 0.
_MAX_RANK = 5  # Beyond it, a passing mutant is more likely to compensate for a fault than to repair it.


@dataclass(frozen=True)
class FaultLocalizer:
    """Localizes faults in the statements of `program` that `skeleton` lacks."""

    runner: CheckRunner
    program: Program
    skeleton: dict[str, bytes]
    timeout_factor: int = 6  # The total timeout, as a multiple of the timeout of one check.

    def localize(
        self, checks: list[pytest.Item], results: list[CheckResult], process: StudentProcess
    ) -> list[CheckResult]:
        """Return `results`, in which each failed check that a mutant repairs has that mutant's location.

        `process` is closed afterwards. It receives every case of `checks`, so none of its output may reach a student.
        """
        locations: dict[str, SourceLocation] = {}
        with suppress(Exception), closing(process):  # A failure here must not discard the results.
            if any(map(_is_repairable, results)):
                timeout = self.timeout_factor * self.runner.spec.check_seconds
                runner = MutantRunner(self.runner, process, ParsedProgram(self.program, self.skeleton), timeout)
                for name, location in _RepairSearch(runner, self.runner.spec.items, checks, results).iter_locations():
                    locations.setdefault(name, location)
        return [replace(result, location=locations.get(result.name, result.location)) for result in results]


def _get_hang_location(result: CheckResult) -> SourceLocation | None:
    location = (result.scored_result or result).location
    return location if location and location.role == "hung" else None


def _is_repairable(result: CheckResult) -> bool:
    """Return whether to search for a repair. A check that ended its process has no signatures, and is slow to rerun."""
    hang = _get_hang_location(result)
    is_endless_loop = hang and hang.text.startswith(("while", "for"))
    return result.status == "failed" and not result.blocker and bool(result.signatures or is_endless_loop)


def _compute_mutant_budget(trace: ExecutionTrace) -> int:
    if trace.call_count > _SLOW_CHECK_CALLS:
        return _MIN_MUTANTS
    cost = trace.call_count + _CALLS_PER_ITERATION * trace.iteration_count
    return min(_MAX_MUTANTS, max(_MIN_MUTANTS, _CALL_BUDGET >> cost.bit_length()))


class _RepairSearch:
    def __init__(
        self, runner: MutantRunner, items: list[Item], checks: list[pytest.Item], results: list[CheckResult]
    ) -> None:
        self._runner, self._items = runner, items
        results_by_name = {result.name: result for result in results}
        check_results = {check: results_by_name[get_check_name(check)] for check in checks}
        baselines = [
            runner.run_baseline(check, TraceLevel.CALLS, hangs=bool(_get_hang_location(result)))
            for check, result in check_results.items()
            if _is_repairable(result)
        ]
        self._failing = sorted((run for run in baselines if run.functions and not run.passed), key=lambda run: run.size)
        passing_checks = [check for check, result in check_results.items() if result.status == "passed"]
        regression_checks = self._select_regression_checks(checks, passing_checks)
        baselines = [runner.run_baseline(check, TraceLevel.COVERAGE) for check in regression_checks]
        self._passing = [run for run in baselines if run.passed]

    def iter_locations(self) -> Iterator[tuple[str, SourceLocation]]:
        """Yield the name of each check that a mutant repairs, with that mutant's location."""
        pending, miss_count = self._failing, 0
        for _ in range(_MAX_SEARCHES):
            if not pending:
                return
            target = pending[0]
            trace = self._runner.trace_values(target)
            mutants = self._rank_mutants(target, trace)
            location, settled = self._find_repair(target, mutants, _compute_mutant_budget(trace) >> miss_count)
            if location:
                yield from ((get_check_name(run.check), location) for run in settled)
            elif not settled:  # A check that calls all the same functions has the same fault.
                settled = [run for run in pending if run.functions >= target.functions]
                miss_count += 1
            pending = [run for run in pending if run not in settled]

    def _select_regression_checks(self, checks: list[pytest.Item], passing: list[pytest.Item]) -> list[pytest.Item]:
        """Return those of the `passing` checks that a repair must not break.

        Other items' checks are needed only to tell functions apart, or if a failing check is alone in its item.
        If checks are slow, one represents each of those items.
        """
        selected = [check for check in passing if any(self._is_same_item(check, run.check) for run in self._failing)]
        ambiguous = [
            run
            for run in self._failing
            if len(run.functions) > 1 or sum(self._is_same_item(run.check, check) for check in checks) == 1
        ]
        is_slow = any(run.call_count > _SLOW_CHECK_CALLS for run in ambiguous)
        for check in passing if ambiguous else ():
            if check not in selected and not (is_slow and any(self._is_same_item(check, other) for other in selected)):
                selected.append(check)
        return selected

    def _compute_suspiciousness(self, statement: MutableStatement) -> float:
        """Return the Ochiai coefficient of `statement`, which a failing check covers."""
        failing_count = sum(statement in run.coverage for run in self._failing)
        passing_count = sum(statement in run.coverage for run in self._passing)
        return failing_count / math.sqrt(len(self._failing) * (failing_count + passing_count))

    def _rank_mutants(self, target: BaselineRun, trace: ExecutionTrace) -> list[tuple[int, Mutant]]:
        """Return the mutants of the statements that the failing case of `target` runs, with their ranks, in order."""
        covered = sorted(target.coverage, key=lambda statement: statement.id)
        covered = [statement for statement in covered if statement.id in trace.variable_types] or covered
        read_names = {name for statement in covered if statement.function for name in count_reads(statement.node)}
        scores = {
            statement: self._compute_suspiciousness(statement)
            for statement in covered
            if statement.is_student_code and (statement.function or _list_derived_names(statement) & read_names)
        }
        ranked = []
        for statement, score in scores.items():
            penalty = round(_MAX_PENALTY * (1 - score / max(scores.values())))
            mutants = generate_mutants(MutationContext(self._runner.program, statement, trace))
            ranked += [(mutant.tier + penalty, mutant) for mutant in mutants if mutant.tier + penalty <= _MAX_RANK]
        return sorted(ranked, key=lambda pair: (pair[0], pair[1].row))

    def _find_repair(
        self, target: BaselineRun, mutants: list[tuple[int, Mutant]], budget: int
    ) -> tuple[SourceLocation | None, list[BaselineRun]]:
        """Try up to `budget` of `mutants`. Return the best repair's location, unless tied, and the repaired checks."""
        best_rank, best_location, is_tied = math.inf, None, False
        best_repaired: list[BaselineRun] = []
        for rank, mutant in mutants:
            if rank > best_rank + 1 or not budget:
                break
            # An equal rank can tie with the best repair. The next rank must repair more checks.
            min_count = len(best_repaired) + (rank > best_rank or is_tied)
            if str(mutant.location) == str(best_location) or len(self._list_affected(mutant)) < min_count:
                continue
            budget -= 1
            try:
                repaired = self._list_repaired(mutant, target, min_count)
            except MutationBudgetError:
                break
            if repaired:
                is_tied = len(repaired) == len(best_repaired)
                best_rank, best_location, best_repaired = rank, mutant.location, repaired
        return None if is_tied else best_location, best_repaired

    def _list_affected(self, mutant: Mutant) -> list[BaselineRun]:
        return [run for run in self._failing if run.depends_on(mutant.statement)]

    def _list_repaired(self, mutant: Mutant, target: BaselineRun, min_count: int) -> list[BaselineRun]:
        """Return the failing checks that `mutant` passes.

        Return none unless they are at least `min_count`, include every affected check of the item of `target`, and no
        passing check breaks.
        """
        if not self._runner.is_passing(mutant, target):
            return []
        repaired = []
        for run in self._list_affected(mutant):
            if run is target or self._runner.is_passing(mutant, run):
                repaired.append(run)
            elif self._is_same_item(target.check, run.check):
                return []
        regression_runs = (run for run in self._passing if run.depends_on(mutant.statement))
        is_valid = len(repaired) >= min_count and all(self._runner.is_passing(mutant, run) for run in regression_runs)
        return repaired if is_valid else []

    def _is_same_item(self, first: pytest.Item, second: pytest.Item) -> bool:
        names = get_check_name(first), get_check_name(second)
        return any(all(map(item.matches_check, names)) for item in self._items)


def _list_derived_names(statement: MutableStatement) -> set[str]:
    """Return the names that a top-level `statement` computes. Mutating a plain setting could mask many faults."""
    nodes = list(ast.walk(statement.node))
    if not any(isinstance(node, ast.BinOp) for node in nodes):
        return set()
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
