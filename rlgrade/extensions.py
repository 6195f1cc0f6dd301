"""The registry of optional features.

The core never imports a feature. Each extension point is a tuple of "module:attribute" names, which the core resolves
with `load_extensions`. To remove a feature, delete its package and its lines in this file.
"""

import pkgutil
from functools import cache
from typing import Any


@cache
def load_extensions(names: tuple[str, ...]) -> tuple[Any, ...]:
    """Import and return the object that each of `names` refers to."""
    return tuple(pkgutil.resolve_name(name) for name in names)


# In the student's process

# Subclasses of `sandbox.child.plugins.ChildPlugin`, which add operations and hooks to the RPC server.
CHILD_PLUGINS = (
    "rlgrade.diagnostics.telemetry.hooks:TelemetryPlugin",
    "rlgrade.integrity.child:IntegrityPlugin",
    "rlgrade.mutation.child:MutationPlugin",
)


# Jobs and the referee

# Each may run a job instead of the worker. See `jobs.worker.JobHandler`.
JOB_HANDLERS = (
    "rlgrade.integrity.baseline_policies:handle_baseline_job",  # integrity
    "rlgrade.integrity.called_checks:handle_traced_job",  # integrity
    "rlgrade.mutation.survivors:handle_surviving_mutants_job",  # mutation
)
# Each finds the lines that make checks fail. See `checks.suite.create_localizers`.
FAULT_LOCALIZERS = (
    "rlgrade.mutation.localizer:FaultLocalizer",  # mutation
)
# Each may put a Gymnasium wrapper around the environments of a run. See `referee.refereed_env.EnvWrapper`.
ENV_WRAPPERS = (
    "rlgrade.diagnostics.probe_env:wrap_probe",  # diagnostics
    "rlgrade.integrity.wrappers:permute_env",  # integrity
)
# Each may alter a run's training steps, but not the returns that count. See `referee.referee.StepWrapper`.
STEP_WRAPPERS = (
    "rlgrade.integrity.wrappers:ablate_step",  # integrity
)


# Scoring

# Each verifies the score of a training item. See `scoring.item_score.ScoreAuditor`.
SCORE_AUDITORS = (
    "rlgrade.integrity.audit:audit_score",  # integrity
)
# Each bounds the runs that an auditor requests, for estimates of time: (assignment spec, scenario) -> run count.
AUDIT_RUN_COUNTERS = (
    "rlgrade.integrity.variants:count_max_runs",  # integrity
)
# Each adds information to an item's result. See `scoring.ItemAnnotator`.
ITEM_ANNOTATORS = (
    "rlgrade.diagnostics.findings:add_findings",  # diagnostics
    "rlgrade.leaderboards.ranking:add_leaderboard_value",  # leaderboards
)
# Each excuses days of lateness. See `scoring.late.LatenessWaiver`.
LATENESS_WAIVERS = (
    "rlgrade.late_days.usage:use_free_days",  # late_days
)
# Each requests runs that an annotator needs. See `scoring.RunRequester`.
RUN_REQUESTERS = (
    "rlgrade.diagnostics.findings:get_probe_requests",  # diagnostics
)


# The output directory

# Each keeps a feature's data and files there. See `store.plugins.DirectoryPlugin`.
DIRECTORY_PLUGINS = (
    "rlgrade.late_days.plugin:LateDaysPlugin",  # late_days
    "rlgrade.leaderboards.plugin:LeaderboardPlugin",  # leaderboards
)
# Each adds information to the submissions that are about to be graded. See `grading.pipeline.SubmissionPreparer`.
SUBMISSION_PREPARERS = (
    "rlgrade.late_days.plugin:prepare_balances",  # late_days
)


# Commands

# For `grade new --from FILE`, by the file's suffix: (course root, assignment name, path) -> lines to print.
ASSIGNMENT_IMPORTERS = {
    ".ipynb": "rlgrade.importers:import_notebook",  # importers
}
# Each can refuse to build an assignment, by raising CommandError: (course, assignment) -> None.
BUILD_VALIDATORS = (
    "rlgrade.late_days.plugin:validate_free_days",  # late_days
)
# Further rules for `grade validate`. See `authoring.rules.ValidationRule`.
VALIDATION_RULES = (
    "rlgrade.authoring.features.integrity:check_baseline_policies",  # integrity
    "rlgrade.authoring.features.mutation:check_mutants",  # mutation
)
# Further programs for `grade calibrate` to run: (scenario names) -> list of `authoring.calibrate.Candidate`.
CALIBRATION_CANDIDATES = (
    "rlgrade.authoring.features.integrity:list_baseline_candidates",  # integrity
)
# Each adds to a scenario's calibration: (`authoring.calibrate.Calibrator`, scenario name, calibration) -> calibration.
SCENARIO_CALIBRATORS = (
    "rlgrade.authoring.features.diagnostics:add_reference_diagnostics",  # diagnostics
)
