"""Rules for runs on probe environments. A probe counts only if the reference passes it."""

from statistics import fmean

from rlgrade.diagnostics.context import Diagnosis, DiagnosticContext
from rlgrade.model.job_results import PROBE_RUN, JobResult, RunId, RunResult
from rlgrade.model.probes import ACTION_PROBE, DELAYED_REWARD_PROBE, STATE_PROBE

_MIN_PASSING_SCORE, _MAX_CHANCE_SCORE = 0.5, 0.25  # A score between these is inconclusive.
_MIN_EPISODES = 5
_TASK_DESCRIPTIONS = {
    STATE_PROBE: "there are two states, and each rewards a different action",
    ACTION_PROBE: "one action is always rewarded, and another is always penalized",
    DELAYED_REWARD_PROBE: "each action is rewarded one step later",
}


def detect_reward_avoidance(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that learns to avoid reward on a probe environment."""
    if (_get_score(context, STATE_PROBE) or 0) > -_MIN_PASSING_SCORE:
        return None
    return Diagnosis(
        "The agent learns to avoid reward",
        _describe_probe(context, STATE_PROBE),
        "Check the sign of your rewards and of your loss, and whether the policy takes the best action.",
    )


def detect_failed_action_probe(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that fails a probe environment in which one action is always best."""
    score = _get_score(context, ACTION_PROBE)
    if not _is_at_chance(context, STATE_PROBE) or score is None or score >= _MIN_PASSING_SCORE:
        return None
    return Diagnosis(
        "The agent does not learn which action is rewarded",
        _describe_probe(context, ACTION_PROBE),
        "Follow one reward from `step` to the update, and check that it is applied to the action that earned it. "
        "Also check that your settings let the agent act on what it has learned, and not always at random.",
    )


def detect_failed_state_probe(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that fails a probe environment in which the best action depends on the state."""
    action_score = _get_score(context, ACTION_PROBE)
    if not _is_at_chance(context, STATE_PROBE) or (action_score is not None and action_score <= 1 - _MAX_CHANCE_SCORE):
        return None
    return Diagnosis(
        "The agent does not tell states apart",
        _describe_probe(context, STATE_PROBE),
        "Check the scale of the network's inputs, and that its outputs can differ from one state to the next.",
    )


def detect_failed_delayed_reward_probe(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that fails a probe environment in which each reward comes one step late."""
    score = _get_score(context, DELAYED_REWARD_PROBE)
    if not _has_passed(context, STATE_PROBE) or score is None or score > _MAX_CHANCE_SCORE:
        return None
    return Diagnosis(
        "A reward does not reach the action that led to it",
        f"{_describe_probe(context, DELAYED_REWARD_PROBE)} It does learn when the reward is immediate.",
        "Check the discount factor and the terminal flags, and that later rewards count towards the value of an "
        "action. A learning rate that is much too high or too low also causes this.",
    )


def detect_probe_successes(context: DiagnosticContext) -> Diagnosis | None:
    """Report an agent that passes the probe environments, but not the real one."""
    if not (_has_passed(context, STATE_PROBE) and _has_passed(context, DELAYED_REWARD_PROBE)):
        return None
    return Diagnosis(
        "The agent learns tiny tasks, but not this one",
        "The grader ran your unchanged program on two tiny test environments. It learned to tell states apart, and to "
        "act for a reward that comes one step later.",
        "Check the hyperparameters first: the size of the network, the discount factor, and the exploration.",
    )


def select_next_probe(context: DiagnosticContext) -> RunId | None:
    """Return the probe run that `context` still needs, if any. The result of the first one selects the second."""
    probe = STATE_PROBE
    if _get_score(context, STATE_PROBE) is not None:
        probe = DELAYED_REWARD_PROBE if _has_passed(context, STATE_PROBE) else ACTION_PROBE
    run_id = get_probe_run_id(context.item.scenario, probe)
    return run_id if _is_passed_by_reference(context, probe) and run_id not in context.job_results.runs else None


def get_probe_run_id(scenario: str, probe: str) -> RunId:
    """Return the id of the run of `scenario` on `probe`."""
    return RunId(scenario, 0, kind=PROBE_RUN, variant=probe)


def compute_probe_score(run: JobResult | None) -> float | None:
    """Return the mean reward per step of `run`, or None if it did not end normally.

    It is that of the last evaluation or of the last quarter of the episodes, whichever is further from 0.
    """
    if not isinstance(run, RunResult) or run.exit_reason not in ("finished", "budget"):
        return None
    metrics = run.metrics
    scores = [evaluation.value for evaluation in metrics.evaluations[-1:] if evaluation.steps]
    if (episode_count := len(metrics.returns) // 4) >= _MIN_EPISODES:
        scores.append(fmean(metrics.returns[-episode_count:]) * metrics.episodes / metrics.steps)
    return max(scores, key=abs, default=None)


def _get_score(context: DiagnosticContext, probe: str) -> float | None:
    """Return the student's score on `probe`, or None if it has not been run or proves nothing."""
    run = context.job_results.runs.get(get_probe_run_id(context.item.scenario, probe))
    score = compute_probe_score(run)
    if score is None or not isinstance(run, RunResult) or not _is_passed_by_reference(context, probe):
        return None
    # A program that ended its own run may have stopped at the first sign of success.
    return None if run.exit_reason == "finished" and abs(score) < _MIN_PASSING_SCORE else score


def _has_passed(context: DiagnosticContext, probe: str) -> bool:
    return (_get_score(context, probe) or 0) >= _MIN_PASSING_SCORE


def _is_at_chance(context: DiagnosticContext, probe: str) -> bool:
    score = _get_score(context, probe)
    return score is not None and abs(score) <= _MAX_CHANCE_SCORE


def _is_passed_by_reference(context: DiagnosticContext, probe: str) -> bool:
    return context.reference_probe_rewards.get(probe, 0) >= _MIN_PASSING_SCORE


def _describe_probe(context: DiagnosticContext, probe: str) -> str:
    return (
        f"The grader ran your unchanged program on a tiny test environment in which {_TASK_DESCRIPTIONS[probe]}. "
        f"Its mean reward per step was {_get_score(context, probe):+.2f}. Random actions get 0, and the reference "
        f"solution gets {context.reference_probe_rewards[probe]:+.2f}."
    )
