"""The part of a calibration that diagnostic rules compare a student's run with."""

from collections.abc import Hashable

from msgspec.structs import replace

from rlgrade.authoring.calibrate import Calibrator
from rlgrade.authoring.trials import JobBatch, get_trial_secret
from rlgrade.diagnostics.context import redact_sample
from rlgrade.diagnostics.rules.probes import compute_probe_score, get_probe_run_id
from rlgrade.grading.grader import load_reference_program
from rlgrade.grading.task import build_run_job
from rlgrade.jobs.jobs import Job
from rlgrade.model.calibration import ScenarioCalibration
from rlgrade.model.probes import PROBES
from rlgrade.scoring.metrics import select_median


def add_reference_diagnostics(
    calibrator: Calibrator, scenario: str, calibration: ScenarioCalibration
) -> ScenarioCalibration:
    """Return `calibration` with the telemetry of the reference's median run in `scenario`, and its probe rewards."""
    median_run = select_median(calibrator.runs["reference", scenario], lambda run: sum(run.metrics.returns))
    telemetry = [redact_sample(sample) for sample in median_run.telemetry]
    return replace(calibration, telemetry=telemetry, probe_rewards=_measure_probe_rewards(calibrator, scenario))


def _measure_probe_rewards(calibrator: Calibrator, scenario: str) -> dict[str, float]:
    grader, options, spec = calibrator.grader, calibrator.options, calibrator.assignment.spec
    # A fraction of a `full` run would take too long, and a reward that students design ignores the probe's reward.
    if options.profile == "full" or spec.telemetry.reward:
        return {}
    if not (any(item.scenario == scenario for item in spec.items) and options.scenarios[scenario].is_interactive):
        return {}
    program = load_reference_program(calibrator.assignment)
    jobs: dict[Hashable, Job] = {
        probe: build_run_job(options, program, get_probe_run_id(scenario, probe), get_trial_secret())
        for probe in PROBES
    }
    (state,) = grader.scheduler.run([JobBatch(grader.get_job_context(options.bundle), "reference", scenario, jobs)])
    scores = {probe: compute_probe_score(state.results[probe]) for probe in PROBES}
    return {probe: round(score, 2) for probe, score in scores.items() if score is not None}
