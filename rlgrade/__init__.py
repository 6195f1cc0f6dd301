"""An autograder for reinforcement-learning courses."""

from collections.abc import Callable, Sequence
from typing import Any

__version__ = "0.3.0"


def evaluate(
    env: Any,
    policy: Callable[[Any], Any],
    episodes: int = 10,
    *,
    starts: Sequence[dict[str, Any]] = (),
    per_step: bool = False,
    **env_args: Any,
) -> float:
    """Return the mean return of `policy` over `episodes` episodes, without affecting the training episode of `env`.

    `starts` gives the `reset` options of each episode, and replaces `episodes`. With `per_step`, the result is the mean
    reward per step. `env_args` override the settings of `env`.
    Under grading the referee runs the episodes, and the scenario's settings replace all of these.
    """
    import gymnasium

    from rlgrade.sandbox.child import lease

    if lease.call_referee is not lease.raise_no_referee:
        return float(lease.call_referee("evaluate", policy))
    total_reward, step_count = 0.0, 0
    reset_options = starts or [{}] * episodes
    with gymnasium.make(
        env.unwrapped.spec, **{"max_episode_steps": env.spec.max_episode_steps, **env_args}
    ) as evaluation_env:
        for options in reset_options:
            observation, _ = evaluation_env.reset(options=options or None)
            if hasattr(policy, "reset"):
                policy.reset()
            is_done = False
            while not is_done:
                observation, reward, terminated, truncated, _ = evaluation_env.step(policy(observation))
                total_reward += float(reward)
                step_count += 1
                is_done = terminated or truncated
    return total_reward / (step_count if per_step else len(reset_options))
