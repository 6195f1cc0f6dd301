"""The training loop, for your own experiments and for grading."""

import importlib
import time
from copy import copy
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from fast_network import fixed_weights
from pong_env import BALL_VELOCITY_X, ENV_ID, GAMES
from results import LiveCurve, Results, gif

import rlgrade

SHAPING = 0.001


def run_experiment(
    agent_class: type,
    game: str = "practice",
    baseline: str | None = None,
    *,
    name: str = "",
    episodes: int = 5000,
    stop_at_streak: int = 20,
    shaping: bool = False,
    evaluate_every: int = 0,
    **settings: Any,
) -> Results:
    """Train a new agent, built with `baseline` and `settings`, until it wins `stop_at_streak` games in a row.

    A rate or the discount can be a dict that gives a value for each baseline.
    With `shaping`, the agent also gets 0.001 for each frame in which the ball moves away from it. The scores
    never include that. Interrupting the kernel ends the experiment and keeps its results.
    """
    settings = {key: value[baseline] if isinstance(value, dict) else value for key, value in settings.items()}
    with gymnasium.make(ENV_ID, game=game) as env:
        agent = agent_class(env.observation_space.shape[0], baseline=baseline, **settings)
        results = Results(name or f"{baseline or 'no'} baseline", agent=agent)
        curve, start, streak = LiveCurve(results), time.perf_counter(), 0
        bonus = SHAPING * GAMES[game].hold if shaping else 0.0
        try:
            for episode in range(episodes):
                if evaluate_every and episode % evaluate_every == 0:
                    with fixed_weights():
                        rlgrade.evaluate(env, partial(_action, spectator(agent)))
                score, steps = _play(env, agent, bonus)
                agent.train()
                results.add(score, steps, time.perf_counter() - start)
                curve.update()
                streak = streak + 1 if score > 0 else 0
                if streak == stop_at_streak:
                    break
        except KeyboardInterrupt:
            print("Interrupted.")
    curve.update(last=True)
    print(results)
    return results


def graded_run(game: str, baseline: str | None = None) -> None:
    """What the grader runs: your `RLAgent` with your `SETTINGS` for the game."""
    notebook = importlib.import_module("pong_reinforce")
    run_experiment(notebook.RLAgent, game, baseline, **{**notebook.SETTINGS[game], "evaluate_every": 100})


def animate(agent: Any, game: str = "practice", seconds: float = 20) -> Any:
    """An animation of the first `seconds` of a game. The agent learns nothing from it."""
    with gymnasium.make(ENV_ID, game=game, render_mode="rgb_array") as env, fixed_weights():
        player, fps = spectator(agent), 30 / GAMES[game].hold
        state, _ = env.reset()
        frames = [env.render()]
        while len(frames) < seconds * fps:
            state, _, terminated, truncated, _ = env.step(_action(player, state))
            frames.append(env.render())
            if terminated or truncated:
                break
    return gif(frames, fps)


def _play(env: gymnasium.Env, agent: Any, bonus: float) -> tuple[float, int]:
    """Play one episode, showing the agent every step. Return the score and the number of steps."""
    state, _ = env.reset()
    score, steps, over = 0.0, 0, False
    with fixed_weights():
        while not over:
            action = _action(agent, state)
            following, reward, terminated, truncated, _ = env.step(action)
            agent.observe(state, action, reward + bonus if bonus and following[BALL_VELOCITY_X] > 0 else reward)
            state, score, steps, over = following, score + reward, steps + 1, terminated or truncated
    return score, steps


def _action(agent: Any, state: np.ndarray) -> Any:
    """The agent's decision, as an int if it is 0 or 1 in some other form."""
    decision = agent.decide(state)
    if type(decision) is not int and np.size(decision) == 1 and np.asarray(decision).item() in (0, 1):
        return int(np.asarray(decision).item())
    return decision


def spectator(agent: Any) -> Any:
    """The agent with lists of its own, in case `decide` takes notes for `train`."""
    twin = copy(agent)
    vars(twin).update({name: list(value) for name, value in vars(agent).items() if isinstance(value, list)})
    return twin
