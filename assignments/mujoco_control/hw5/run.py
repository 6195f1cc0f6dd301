"""Run one experiment, and write progress.csv and params.json to DATA_DIR/EXP_NAME/ENV_NAME/EXP_NUM/."""

import argparse
import csv
import json
from dataclasses import asdict
from pathlib import Path

import torch

from hw5 import experiments
from hw5.rewards import REWARDS

PPO_SWITCHES = {
    "use_baseline": "1B: subtract the linear baseline",
    "use_ppo_obj": "1C: the likelihood-ratio objective",
    "use_clipper": "1D: the clipped objective",
    "use_entropy": "1E: the entropy bonus",
    "use_gae": "1F: generalised advantage estimation",
}
SWITCHES = {
    "ppo": PPO_SWITCHES | {"full_ppo": "1B to 1E, and 1F if it is done", "tuned": "1G: full PPO with your settings"},
    "mbppo": PPO_SWITCHES | {"ensemble": "2C: five models"},
    "sac": {"reparameterize": "differentiate through the action", "two_qf": "3A.3: two Q-functions"},
}


def switch(text: str) -> bool:
    if text.lower() not in ("0", "1", "false", "true"):
        raise argparse.ArgumentTypeError("give 1 or 0, or no value for 1")
    return text.lower() in ("1", "true")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m hw5.run", description=__doc__)
    algorithms = parser.add_subparsers(dest="algorithm", required=True)
    for algorithm in experiments.ALGORITHMS:
        add = algorithms.add_parser(algorithm, description=__doc__, argument_default=argparse.SUPPRESS).add_argument
        add("--env_name", choices=[*REWARDS, "Ant"] if algorithm == "sac" else list(REWARDS))
        add("--exp_name", default=algorithm, help="the name of the curve in plots")
        add("--exp_num", type=int, default=0, help="the seed")
        add("--data_dir", type=Path, default=Path("data"))
        add("--quick", action="store_true", help="the grader's small experiment, instead of the full one")
        add("--steps", type=int, help="the budget of real steps")
        add("--discount", type=float)
        for name, meaning in SWITCHES[algorithm].items():
            add(f"--{name}", type=switch, nargs="?", const=True, metavar="0|1", help=meaning)
        if algorithm == "mbppo":
            add("--model_loss", choices=["squared", "l1", "l2"], help="2B: the model's loss")
    return parser


def main(argv: list[str] | None = None) -> None:
    parser = make_parser()
    options = vars(parser.parse_args(argv))
    algorithm, name, seed, data_dir = (options.pop(key) for key in ("algorithm", "exp_name", "exp_num", "data_dir"))
    if seed < 0:
        parser.error("--exp_num cannot be negative")
    settings = experiments.configure(algorithm, **options)
    if options.get("quick"):
        torch.set_num_threads(1)  # Networks this small are fastest on one thread.
    rows = experiments.train(algorithm, settings, seed)
    # Nothing is written until an iteration has worked, so a stub or a slip leaves an earlier run's files alone.
    row = next(rows, None)
    if row is None:
        parser.error(f"--steps {settings.steps} is less than one iteration")
    directory = data_dir / name / settings.env_name / str(seed)
    directory.mkdir(parents=True, exist_ok=True)
    params = {"exp_name": name, "exp_num": seed, "algorithm": algorithm, **asdict(settings)}
    (directory / "params.json").write_text(json.dumps(params, indent=2), encoding="utf-8")
    with (directory / "progress.csv").open("w", newline="", encoding="utf-8", buffering=1) as file:
        writer = csv.DictWriter(file, list(row))
        writer.writeheader()
        while row is not None:
            writer.writerow(row)
            print("  ".join(f"{key} {round(value, 1)}" for key, value in row.items()), flush=True)
            row = next(rows, None)
    print(f"Wrote {directory}")


if __name__ == "__main__":
    main()
