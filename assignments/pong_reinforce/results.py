"""An experiment's results: saving, loading and drawing them."""

import io
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.figure import Figure


@dataclass(repr=False)
class Results:
    """Each episode's score (points won less points lost) and length, and the agent that played them."""

    name: str
    scores: list[float] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    seconds: float = 0.0
    agent: Any = None

    def __repr__(self) -> str:
        last = self.scores[-20:]
        ending = f", mean score of the last {len(last)}: {np.mean(last):+.1f}" if last else ""
        return f"{self.name}: {len(self.scores)} episodes, {sum(self.steps):,} steps, {self.seconds:.0f} s{ending}"

    def add(self, score: float, steps: int, seconds: float) -> None:
        self.scores.append(float(score))
        self.steps.append(steps)
        self.seconds = seconds

    def smoothed(self, window: int = 50) -> np.ndarray:
        """At each episode, the mean score of the last `window`."""
        totals = np.cumsum([0.0, *self.scores])
        ends = np.arange(1, len(totals))
        starts = np.maximum(ends - window, 0)
        return (totals[ends] - totals[starts]) / (ends - starts)

    def plot(self, axes: Axes, window: int = 50) -> None:
        """Add the smoothed scores to `axes`, as a line labelled with the experiment's name."""
        axes.plot(np.arange(1, len(self.scores) + 1), self.smoothed(window), label=self.name)

    def save(self, folder: str | Path) -> None:
        """Write `results.json`, and a file such as `policy_net.keras` for each of the agent's networks."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        record = {key: value for key, value in vars(self).items() if key != "agent"}
        (folder / "results.json").write_text(json.dumps(record), encoding="utf-8")
        for name, value in getattr(self.agent, "__dict__", {}).items():
            if isinstance(value, keras.Model):
                value.save(folder / f"{name}.keras")

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """Read saved results, without their agent: `RLAgent` loads the networks from their files."""
        return cls(**json.loads((Path(folder) / "results.json").read_bytes()))


class LiveCurve:
    """Redraws a learning curve every few seconds in a notebook, and does nothing elsewhere."""

    def __init__(self, results: Results, every: float = 3.0) -> None:
        self.results, self.every, self.due = results, every, 0.0
        self.handle: Any = None
        self.in_notebook = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")

    def update(self, last: bool = False) -> None:
        if not self.in_notebook or (time.monotonic() < self.due and not last):
            return
        from IPython.display import Image, display

        figure = Figure(figsize=(6, 2.6), layout="constrained")
        axes = figure.subplots()
        axes.plot(np.arange(1, len(self.results.scores) + 1), self.results.scores, ".", color="0.75", markersize=2)
        self.results.plot(axes)
        axes.set(xlabel="Episode", ylabel="Score", ylim=(-7.5, 7.5))
        axes.legend(loc="upper left")
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=80)
        if self.handle is None:
            self.handle = display(Image(png.getvalue()), display_id=True)
        else:
            self.handle.update(Image(png.getvalue()))
        self.due = time.monotonic() + self.every


def gif(frames: Sequence[np.ndarray], fps: float) -> Any:
    """Black-and-white frames as an animation that a notebook shows."""
    from IPython.display import Image

    first, *rest = (PIL.Image.fromarray(frame[..., 0]) for frame in frames)
    data = io.BytesIO()
    first.save(data, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return Image(data.getvalue())
