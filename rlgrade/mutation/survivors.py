"""Mutation testing for `grade validate`: finds the mutants of a correct solution that pass every check."""

import ast
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress

from rlgrade.jobs.jobs import CheckJob, Job
from rlgrade.jobs.worker import JobRunner
from rlgrade.model.job_results import CheckSuiteResult, SurvivingMutant
from rlgrade.mutation.child import ExecutionTrace, TraceLevel
from rlgrade.mutation.context import MutationContext
from rlgrade.mutation.operators import INSERTIONS, OPERATORS, Mutant, generate_mutants
from rlgrade.mutation.program import MutableStatement, ParsedProgram
from rlgrade.mutation.runner import BaselineRun, MutantRunner, MutationBudgetError
from rlgrade.sandbox.host.student_process import StudentProcess

_MAX_TIER = 3
_MAX_MUTANTS, _CALL_BUDGET, _TIMEOUT = 2000, 150_000_000, 600
_MAX_SURVIVORS_PER_STATEMENT = 2


def handle_surviving_mutants_job(job: Job, runner: JobRunner) -> CheckSuiteResult | None:
    """Return the mutants of `job.files` that pass every check of `runner`, if `job` asks for them."""
    if not (isinstance(job, CheckJob) and job.find_surviving_mutants):
        return None
    program = runner.build_program(job)
    process = StudentProcess(runner.launcher, runner.directory, program)
    mutant_runner = MutantRunner(runner.check_runner, process, ParsedProgram(program, runner.bundle.skeleton), _TIMEOUT)
    survivors = []
    with closing(process), suppress(MutationBudgetError):
        baselines = [mutant_runner.run_baseline(check, TraceLevel.CALLS) for check in runner.checks]
        baselines = sorted((run for run in baselines if run.passed), key=lambda run: run.size)
        for mutant in _iter_survivors(mutant_runner, baselines):
            survivors.append(SurvivingMutant(mutant.location, _format_changed_line(mutant)))
    return CheckSuiteResult([], surviving_mutants=survivors)


def _iter_survivors(runner: MutantRunner, baselines: list[BaselineRun]) -> Iterator[Mutant]:
    """Yield the mutants that pass each of `baselines` that covers them, at most one for each node."""
    reported_nodes = set()
    survivor_counts: Counter[MutableStatement] = Counter()
    call_count = 0
    for mutant in _list_candidates(runner, baselines)[:_MAX_MUTANTS]:
        if call_count > _CALL_BUDGET:
            return
        node, statement = mutant.replacement.first, mutant.statement
        if node in reported_nodes or survivor_counts[statement] == _MAX_SURVIVORS_PER_STATEMENT:
            continue
        for baseline in (run for run in baselines if statement in run.coverage):
            call_count += baseline.call_count
            if not runner.is_passing(mutant, baseline):
                break
        else:
            reported_nodes.add(node)
            survivor_counts[statement] += 1
            yield mutant


def _list_candidates(runner: MutantRunner, baselines: list[BaselineRun]) -> list[Mutant]:
    """Return the mutants of the functions that `baselines` cover, lowest tier first. Insertions are mostly harmless."""
    traces: dict[MutableStatement, ExecutionTrace] = {}
    for baseline in baselines:
        untraced = [item for item in baseline.coverage - traces.keys() if item.is_student_code and item.function]
        if untraced:
            traces |= dict.fromkeys(untraced, runner.trace_values(baseline))
    mutants = [
        mutant
        for statement, trace in traces.items()
        for mutant in generate_mutants(MutationContext(runner.program, statement, trace))
        if mutant.tier <= _MAX_TIER and OPERATORS[mutant.row][1] not in INSERTIONS and not _is_equivalent(mutant)
    ]
    return sorted(mutants, key=lambda mutant: (mutant.tier, mutant.row, mutant.statement.id))


def _is_equivalent(mutant: Mutant) -> bool:
    """Return whether `mutant` is a common equivalent: `min(b, a)`, axis -1 for 1, or a `zip` that is not strict."""
    top_level, (node, _, after, _) = mutant.statement.top_level, mutant.replacement
    before, parent = top_level.get_source(node), top_level.parents.get(node)
    if sorted(before) == sorted(after):
        return before.partition("(")[0].endswith(("min", "max", "minimum", "maximum", "mse_loss"))
    parameter = getattr(parent, "arg", "")
    if isinstance(parent, ast.Call):
        parameter = top_level.get_source(parent.func).rpartition(".")[2]
    if parameter in ("axis", "dim", "squeeze"):
        return before.strip("-") == after.strip("(-)")
    return parameter == "strict" or before.replace(", strict=True", "") == after


def _format_changed_line(mutant: Mutant) -> str:
    """Return the first line that `mutant` changes, without redundant parentheses."""
    before = mutant.statement.top_level.text.split("\n")
    after = ast.unparse(ast.parse(mutant.source)).split("\n")
    return next((new.strip() for old, new in zip(before, after, strict=False) if old != new), "")
