"""The reference PPO and SAC of mujoco_control compared with Stable-Baselines3, on one core.

Both trainers get the same environment, policy network, batch size, number of updates, learning rate and discount.
One meter inside the simulator measures both the CPU time to exclude and the returns.

    python benchmarks/sb3.py [CASE ...] [--seeds N]
"""

import argparse
import contextlib
import dataclasses
import functools
import importlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")

import gymnasium
import stable_baselines3
from stable_baselines3.common.vec_env import DummyVecEnv

COURSE = Path(__file__).resolve().parent.parent
SMALL_HOPPER = {"env_name": "Hopper", "steps": 20_000, "rollouts": 5, "hidden": (64, 64)}
TWO_Q = {"two_qf": True, "reparameterize": True}
# The algorithm, its options, the number of seeds, and how many of the last episodes give the return.
CASES: dict[str, tuple[str, dict[str, Any], int, int]] = {
    "ppo-quick": ("ppo", {**SMALL_HOPPER, "full_ppo": True}, 5, 20),
    "ppo-full": ("ppo", {"full_ppo": True, "steps": 200_000}, 1, 100),
    "sac-quick": ("sac", {"quick": True, **TWO_Q}, 3, 10),
    "sac-full": ("sac", {"steps": 4_000, "warm_up": 256, **TWO_Q}, 1, 2),
}


@dataclasses.dataclass
class SimulatorMeter:
    seconds: float = 0.0
    steps: int = 0
    episodes: list[list[float]] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def measure_simulator(simulator: type) -> Iterator[SimulatorMeter]:
    """Time every copy of `simulator`, and keep its rewards."""
    meter = SimulatorMeter()

    def wrap_method(name: str) -> Callable:
        method = getattr(simulator, name)

        @functools.wraps(method)
        def timed_method(env: Any, *args: Any, **kwargs: Any) -> Any:
            start = time.process_time()
            result = method(env, *args, **kwargs)
            if name == "reset":
                env.episode_rewards = []
                meter.episodes.append(env.episode_rewards)
            elif name == "step":
                env.episode_rewards.append(result[1])
                meter.steps += 1
            meter.seconds += time.process_time() - start
            return result

        return timed_method

    with mock.patch.multiple(simulator, **{name: wrap_method(name) for name in ("__init__", "reset", "step")}):
        yield meter


def train_reference(algorithm: str, env_id: str, settings: Any, seed: int) -> None:
    for _ in importlib.import_module("hw5.experiments").train(algorithm, settings, seed):
        pass


def train_stable_baselines(algorithm: str, env_id: str, settings: Any, seed: int, linear_critic: bool = False) -> None:
    make = functools.partial(gymnasium.make, env_id, max_episode_steps=settings.horizon)
    shared = {"learning_rate": settings.learning_rate, "gamma": settings.discount, "seed": seed, "device": "cpu"}
    hidden = list(settings.hidden)
    if algorithm == "ppo":
        stable_baselines3.PPO(
            "MlpPolicy",
            DummyVecEnv([make] * settings.rollouts),
            n_steps=settings.horizon,
            batch_size=settings.rollouts * settings.horizon,
            n_epochs=settings.gradient_steps,
            gae_lambda=settings.gae_lambda,
            clip_range=settings.clip,
            ent_coef=settings.entropy_coefficient,
            policy_kwargs={"net_arch": {"pi": hidden, "vf": [] if linear_critic else hidden}},
            **shared,
        ).learn(settings.steps)
    else:
        stable_baselines3.SAC(
            "MlpPolicy",
            DummyVecEnv([make]),
            buffer_size=settings.steps,
            learning_starts=settings.warm_up,
            batch_size=settings.batch_size,
            tau=settings.tau,
            ent_coef=0.2,
            policy_kwargs={"net_arch": hidden},
            **shared,
        ).learn(settings.steps)


def compare_trainers(case: str, seeds: int | None) -> None:
    algorithm, options, default_seeds, return_window = CASES[case]
    settings = importlib.import_module("hw5.experiments").configure(algorithm, **options)
    env_id = f"Course{settings.env_name}-v0" if algorithm == "ppo" else f"{settings.env_name}-v5"
    simulator = gymnasium.envs.registration.load_env_creator(str(gymnasium.spec(env_id).entry_point))
    trainers: dict[str, Callable] = {"reference": train_reference, "Stable-Baselines3": train_stable_baselines}
    if algorithm == "ppo":
        # The reference's baseline is linear, so this trainer has the same networks. The other has the usual critic.
        trainers["Stable-Baselines3, linear critic"] = functools.partial(train_stable_baselines, linear_critic=True)
    warmup_steps = settings.rollouts * settings.horizon if algorithm == "ppo" else settings.warm_up + 2
    for train in trainers.values():  # Lazy imports are not part of a step.
        train(algorithm, env_id, dataclasses.replace(settings, steps=warmup_steps), 0)
    costs: dict[str, list[float]] = {trainer_name: [] for trainer_name in trainers}
    returns: dict[str, list[float]] = {trainer_name: [] for trainer_name in trainers}
    for seed in range(seeds or default_seeds):
        for trainer_name, train in trainers.items():
            with measure_simulator(simulator) as meter:  # type: ignore[arg-type]
                start = time.process_time()
                train(algorithm, env_id, settings, seed)
                seconds = time.process_time() - start
            costs[trainer_name].append((seconds - meter.seconds) / meter.steps * 1e6)
            # A single environment is stopped in the middle of its last episode.
            episodes = meter.episodes[:-1] if algorithm == "sac" else meter.episodes
            returns[trainer_name].append(
                statistics.fmean([sum(rewards) for rewards in episodes if rewards][-return_window:])
            )
    for trainer_name in trainers:
        cost, reference_cost = statistics.median(costs[trainer_name]), statistics.median(costs["reference"])
        scores = ", ".join(f"{score:.0f}" for score in returns[trainer_name])
        print(f"| {case} | {trainer_name} | {cost:.0f} | {reference_cost / cost:.2f} | {scores} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--seeds", type=int)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for part in ("assignments", "reference"):
            shutil.copytree(COURSE / part / "mujoco_control" / "hw5", "hw5", dirs_exist_ok=True)
        sys.path.insert(0, directory)
        importlib.import_module("hw5.envs")
        print("| Case | Trainer | CPU µs a step outside the simulator | Reference ÷ this | Return on each seed |")
        print("|---|---|---|---|---|")
        for case in options.cases or CASES:
            compare_trainers(case, options.seeds)


if __name__ == "__main__":
    main()
