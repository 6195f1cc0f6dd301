"""Which training episodes count, and with what return, so that a program gains nothing by choosing among them."""

from dataclasses import dataclass
from typing import Literal

_MAX_UNPLAYED_RESETS = 10  # Programs reset an environment or two only to inspect an observation.


@dataclass(slots=True)
class EpisodeStats:
    """The progress of one training episode. `reset_step` and `last_step` are step counts of the run."""

    reset_step: int
    max_steps: int | None
    step_count: int = 0
    total_reward: float = 0.0
    last_step: int = 0
    state: Literal["open", "finished", "abandoned"] = "open"


def select_counted_episodes(episodes: list[EpisodeStats]) -> list[EpisodeStats]:
    """Return the `episodes` that count, in the order of their resets.

    An open episode counts as abandoned if the program has continued without it. The first one that is still being
    played ends the list, because a program could otherwise finish only the episodes that are going well.
    """
    closed_indices = [index for index, episode in enumerate(episodes) if episode.state != "open"]
    if not closed_indices:
        return []
    episodes = episodes[: closed_indices[-1] + 1]
    if sum(not episode.step_count for episode in episodes) <= _MAX_UNPLAYED_RESETS:
        episodes = [episode for episode in episodes if episode.step_count]
    for index, episode in enumerate(episodes):
        if episode.state == "open" and episode.last_step > episodes[-1].reset_step:
            return episodes[:index]
    return episodes


def compute_penalized_returns(episodes: list[EpisodeStats]) -> list[float]:
    """Return the return of each of `episodes`.

    Each remaining step of an unfinished episode gets the lowest mean reward of any episode, if that is negative.
    """
    mean_rewards = [episode.total_reward / episode.step_count for episode in episodes if episode.step_count]
    worst_reward = min([0.0, *mean_rewards])
    max_length = max((episode.step_count for episode in episodes if episode.state == "finished"), default=0)
    returns = []
    for episode in episodes:
        full_length = 0 if episode.state == "finished" else episode.max_steps or max_length
        returns.append(episode.total_reward + max(0, full_length - episode.step_count) * worst_reward)
    return returns
