"""The runs that are scored. Try them with `python graded_run.py` and `python graded_run.py saved`."""

import argparse
import math
from contextlib import suppress

import cartpole_play
import numpy as np
import qnet_file
import rl_framework as rl

import rlgrade

STARTS = [{"angle": angle} for angle in (math.pi, math.pi / 2, -math.pi / 2, 0.0)]


def referee_score(agent: rl.Agent, action_repeat: int = 3) -> float:
    """Return the greedy agent's score, from -1 to 1, over 500 frames from each of the four starts."""
    simulator = agent.environment.cartpole
    state = simulator.state
    try:
        policy = Greedy(agent, action_repeat)
        return rlgrade.evaluate(simulator.env, policy, starts=STARTS, per_step=True, max_episode_steps=500)
    finally:
        simulator.state = state


class Greedy:
    """Shows the agent the referee's states, and holds each action that it chooses for `action_repeat` frames."""

    def __init__(self, agent: rl.Agent, action_repeat: int) -> None:
        self.agent, self.action_repeat = agent, action_repeat
        self.reset()

    def reset(self) -> None:
        self.frames, self.held_action = 0, 1

    def __call__(self, state: np.ndarray) -> int:
        if self.frames % self.action_repeat == 0:
            self.agent.environment.cartpole.state = state
            self.held_action = cartpole_play.to_gymnasium(self.agent.epsilon_greedy(0.0))
        self.frames += 1
        return self.held_action


class OutOfFrames(BaseException):
    """Ends training at the budget, even through an `except Exception`."""


def train(frames: int = 500_000, n_batches: int | None = None) -> float:
    """Train a new agent with GRADED_PARMS for at most `frames` frames, and return its final score.

    Given `n_batches`, train for that many batches of 100 to 200 steps instead.
    """
    import cartpole

    parms = dict(cartpole.GRADED_PARMS)
    if n_batches:
        parms.update(n_batches=n_batches, n_steps_per_batch=min(max(parms["n_steps_per_batch"], 100), 200))
    environment = cartpole.CartPole()
    agent = cartpole.QnetAgent(environment, parms["n_hiddens_each_layer"], parms["max_or_min"])
    frame_count = next_test_frame = 0

    def test() -> float:
        score = referee_score(agent, parms.get("action_repeat", 3))
        print(f"after {frame_count:,} frames: score {score:+.2f}")
        return score

    def count_frame() -> None:
        nonlocal frame_count, next_test_frame
        if frame_count == frames:
            print("Training stops here: the budget of frames is spent.")
            raise OutOfFrames
        if frame_count == next_test_frame:
            test()
            next_test_frame += max(15_000, frame_count // 2)
        frame_count += 1

    cartpole_play.CartPole.watchers.append(count_frame)
    try:
        with suppress(OutOfFrames):
            cartpole.Experiment(environment, agent).train(parms, verbose=False)
    finally:
        cartpole_play.CartPole.watchers.remove(count_frame)
    return test()


def saved() -> float:
    """Return the score of an agent that uses the network in best_qnet.pkl."""
    import cartpole

    Qnet, parms = qnet_file.load(), cartpole.GRADED_PARMS
    max_or_min = getattr(Qnet, "max_or_min", parms["max_or_min"])
    agent = cartpole.QnetAgent(cartpole.CartPole(), parms["n_hiddens_each_layer"], max_or_min)
    agent.Qnet = Qnet
    score = referee_score(agent, getattr(Qnet, "action_repeat", parms.get("action_repeat", 3)))
    print(f"{qnet_file.NAME}: score {score:+.2f}")
    return score


if __name__ == "__main__":
    runs = {"train": train, "saved": saved}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", choices=runs, default="train")
    try:
        runs[parser.parse_args().run]()
    except qnet_file.BadPickle as error:
        raise SystemExit(str(error)) from None
