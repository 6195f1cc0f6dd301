"""Train a DQN to play Pong with the four functions of q_learning.py."""

import argparse
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import checkpoints
import gymnasium
import numpy as np
import q_learning
import torch
from agent import Agent, Player
from constants import ORIGINAL, set_constants
from networks import original_network, small_network
from pong_game import ENV_ID, GameState
from torch import nn

import rlgrade


@dataclass(frozen=True)
class Settings:
    court: str
    network: Callable[[], nn.Module]
    constants: dict[str, float]  # these replace the values in q_learning.py
    learning_rate: float
    target_every: int  # steps between copies of the network to the target network
    evaluate_every: int  # games
    evaluation_games: int
    games: float = math.inf  # training stops after this many games,
    steps: float = math.inf  # or after the game in which it passes this many steps


PROFILES = {
    "quick": Settings(
        court="small",
        network=small_network,
        constants=ORIGINAL | {"GAMMA": 0.9, "OBSERVE": 300, "EXPLORE": 1500},
        learning_rate=1e-3,
        target_every=50,
        evaluate_every=20,
        evaluation_games=20,
        games=60,
    ),
    "full": Settings(
        court="original",
        network=original_network,
        constants=ORIGINAL,
        learning_rate=1e-4,
        target_every=1000,
        evaluate_every=50,
        evaluation_games=5,
        steps=5_000_000,
    ),
}
CHECKPOINT = Path("pong_full.ckpt")
CHECKPOINT_SECONDS = 600


def train(settings: Settings, checkpoint: Path | None = None) -> Agent:
    """Train an agent. With a `checkpoint`, resume from it if it exists, and keep it up to date."""
    set_constants(q_learning, settings.constants)
    torch.set_flush_denormal(True)  # Adam's averages for pixels that stay dark shrink to numbers that are slow
    env = gymnasium.make(ENV_ID, court=settings.court)
    game = GameState(env)

    def evaluate() -> None:
        score = rlgrade.evaluate(env, Player(agent), settings.evaluation_games)
        print(f"evaluation after {len(agent.scores)} games: {score:+.2f}", flush=True)

    if checkpoint and checkpoint.exists():
        agent = checkpoints.load(checkpoint)
        print(f"resuming from {checkpoint} at step {agent.t}")
    else:
        agent = Agent(settings.network, settings.learning_rate, settings.target_every)
        evaluate()
    saved = time.monotonic()
    while len(agent.scores) < settings.games and agent.t < settings.steps:
        agent.play_game(game)
        print(f"game {len(agent.scores)}  step {agent.t}  epsilon {agent.epsilon:.2f}  score {game.score:+.0f}")
        if len(agent.scores) % settings.evaluate_every == 0:
            evaluate()
        if checkpoint and time.monotonic() - saved >= CHECKPOINT_SECONDS:
            checkpoints.save(agent, checkpoint)
            saved = time.monotonic()
    if checkpoint:
        checkpoints.save(agent, checkpoint)
    return agent


def run(profile: str = "quick") -> None:
    """Train as the grader does."""
    train(PROFILES[profile])


def plot(scores: list[float], path: Path) -> None:
    """Draw reward against episode."""
    from matplotlib.figure import Figure

    games = range(1, len(scores) + 1)
    figure = Figure(layout="tight")
    axes = figure.add_subplot(xlabel="Episode (game)", ylabel="Reward (points won less points lost)")
    axes.plot(games, scores, ".", alpha=0.4, label="One game")
    axes.plot(games, [np.mean(scores[max(0, n - 10) : n]) for n in games], label="Mean of the last 10")
    axes.legend()
    figure.savefig(path)


def watch(agent: Agent, court: str) -> None:
    """Show one game in a pygame window."""
    with gymnasium.wrappers.HumanRendering(gymnasium.make(ENV_ID, court=court, render_mode="rgb_array")) as env:
        player, over = Player(agent), False
        observation, _ = env.reset()
        while not over:
            observation, _, over, _, _ = env.step(player(observation))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help=f"the original experiment; resumes from {CHECKPOINT}")
    parser.add_argument("--steps", type=int, help="stop after the game that brings the total to this many steps")
    parser.add_argument("--my-constants", action="store_true", help="keep the constants as q_learning.py has them")
    parser.add_argument("--seed", type=int, help="make the training repeatable")
    parser.add_argument("--watch", action="store_true", help="show a game after training")
    options = parser.parse_args()

    profile = "full" if options.full else "quick"
    settings = PROFILES[profile]
    if options.steps is not None:
        settings = replace(settings, steps=options.steps, games=math.inf)
    if options.my_constants:
        settings = replace(settings, constants={})
    if options.seed is not None:
        random.seed(options.seed)
        torch.manual_seed(options.seed)
    if not options.full:
        torch.set_num_threads(1)  # more threads only slow a network this small
    agent = train(settings, CHECKPOINT if options.full else None)
    picture = Path(f"rewards_{profile}.png")
    plot(agent.scores, picture)
    print(f"wrote {picture}")
    if options.watch:
        watch(agent, settings.court)


if __name__ == "__main__":
    main()
