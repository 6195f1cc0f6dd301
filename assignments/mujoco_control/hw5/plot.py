"""Plot experiments: a panel for each environment, a curve for each name, and the seeds' mean and standard deviation."""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

Curves = dict[str, dict[str, list[np.ndarray]]]  # environment -> experiment name -> (steps, value) rows of each seed


def read(directories: list[Path], column: str) -> Curves:
    """Find every run under `directories` that has logged `column`."""
    curves: Curves = defaultdict(lambda: defaultdict(list))
    for path in sorted({path.resolve() for directory in directories for path in directory.rglob("params.json")}):
        params = json.loads(path.read_bytes())
        with path.with_name("progress.csv").open(newline="", encoding="utf-8-sig") as file:
            rows = [(row["n_timesteps"], row[column]) for row in csv.DictReader(file) if row.get(column)]
        if rows:
            curves[params["env_name"]][params["exp_name"]].append(np.array(rows, dtype=float))
    return curves


def summarise(seeds: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return steps, means and standard deviations, as far as every seed has got."""
    steps = min(seeds, key=lambda rows: rows[-1, 0])[:, 0]
    values = np.array([np.interp(steps, *rows.T) for rows in seeds])
    return steps, values.mean(axis=0), values.std(axis=0)


def draw(curves: Curves, column: str) -> Figure:
    figure = Figure(figsize=(6 * len(curves), 4.5), layout="constrained")
    names = sorted({name for experiments in curves.values() for name in experiments})
    for axes, env_name in zip(figure.subplots(1, len(curves), squeeze=False)[0], sorted(curves), strict=True):
        lines, labels = [], []
        for name, seeds in curves[env_name].items():
            steps, mean, std = summarise(seeds)
            colour = f"C{names.index(name)}"
            lines += axes.plot(steps, mean, color=colour)
            axes.fill_between(steps, mean - std, mean + std, color=colour, alpha=0.2, linewidth=0)
            labels.append(f"{name} (n = {len(seeds)})".replace("$", r"\$"))
        axes.set(title=env_name, xlabel="Real steps", ylabel=column)
        axes.legend(lines, labels)
    return figure


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m hw5.plot", description=__doc__)
    parser.add_argument("directories", nargs="*", type=Path, default=[Path("data")], help="where to look for runs")
    parser.add_argument("--column", default="train-AverageReturn", help="the column of progress.csv to plot")
    parser.add_argument("--output", type=Path, default=Path("curves.png"), help="a .png, .pdf or .svg file")
    options = parser.parse_args(argv)
    try:
        curves = read(options.directories, options.column)
        if not curves:
            parser.error(f"no run under {', '.join(map(str, options.directories))} has the column {options.column}")
        draw(curves, options.column).savefig(options.output)
    except KeyError as error:
        parser.error(f"one of the runs has no {error}, so `hw5.run` did not write it")
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
