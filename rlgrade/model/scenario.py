"""A scenario, which is one kind of training run: a `[scenarios.NAME]` table of `assignment.toml`."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from rlgrade.model.record import Count, Seconds, TomlTable, validate_condition

Profile = Literal["quick", "full"]
GRADIENTS, REWARDS, ACTIONS = "gradients", "rewards", "actions"  # What can be ablated, besides functions.


class EvaluationConfig(TomlTable):
    """How the referee plays the episodes of `rlgrade.evaluate`."""

    episodes: Count = 10
    """The number of episodes in one evaluation."""
    every: Count | None = None
    """The number of training episodes between evaluations. Without it, a program may evaluate at any time."""
    max_count: Count = field(default=20, name="most")
    """The maximum number of evaluations in a run, if there is no `every`."""
    env_args: dict[str, Any] = {}
    """Arguments to `gymnasium.make` that override the scenario's `env_args` in evaluations."""
    starts: list[dict[str, Any]] = []
    """If given, an evaluation plays one episode for each of these tables, which is passed to `reset` as `options`."""
    per_step: bool = False
    """Measure the mean reward per step, and not the mean return per episode."""
    trace: str = ""
    """A key of `info` whose values in the last evaluation are plotted in the report."""


class IntegrityConfig(TomlTable):
    """Stricter integrity checks than the default: graded runs are permuted, and you choose the ablations."""

    observations: bool = True
    """Permute the observations as well as the actions. Set it to false if correct code must interpret them."""
    permute: bool | None = field(default=None, name="disguise")
    """Whether scored runs are permuted. If unset, it is true. With false, neither actions nor observations are."""
    ablations: list[str] | None = field(default=None, name="spoil")
    """What the skill must depend on: "rewards", "actions", "gradients", "module:function" or "module:Class.method".
    The default is ["gradients"] if `[packages]` has PyTorch, TensorFlow, Keras or JAX, unless a saved agent is run."""
    max_untrained_value: float | None = field(default=None, name="untrained")
    """The score is pending review if the evaluation before training exceeds this value in two runs.
    Leave it out if an untrained network can do well by chance."""
    # Existing courses may have these two keys, and stored hashes cover their values.
    episodes: Count | None = None
    """Obsolete and ignored."""
    above: float = 0
    """Obsolete and ignored."""

    def __post_init__(self) -> None:
        for name in self.ablations or []:
            validate_condition(
                name in (GRADIENTS, REWARDS, ACTIONS) or re.fullmatch(r"[\w.]+:(\w+\.)?\w+", name),
                f'`spoil` takes "{GRADIENTS}", "{REWARDS}", "{ACTIONS}" and "module:function", not "{name}"',
            )


class Scenario(TomlTable):
    """One kind of training run."""

    run: str
    """The code to run: a script or notebook, which is run as `__main__`, or "module:function"."""
    env: str
    """A Gymnasium id. "module:Name-v0" first imports a provided module that registers the environment."""
    title: str = ""
    """The scenario's name in reports."""
    args: dict[str, Any] = {}
    """The keyword arguments of the function in `run`."""
    argv: list[str] = []
    """The command-line arguments of the script in `run`."""
    env_args: dict[str, Any] = {}
    """The referee's arguments to `gymnasium.make`. Include every setting that the code passes to `make`."""
    expose: list[str] = []
    """The attributes of the environment that student code may read, such as "P" for `env.unwrapped.P`."""
    episodes: Count | None = None
    """The budget of one run, in episodes. Give `episodes`, `steps` or both."""
    steps: Annotated[int, Meta(ge=0)] | None = None
    """The budget of one run, in steps. With 0 the program cannot step the environment, and is only evaluated."""
    seeds: Count = 5
    """The number of runs. It must be odd, because the median counts."""
    time_limit: Seconds = 120
    """The time limit of one run, in nominal seconds."""
    memory_mb: Count | None = None
    """The memory limit of this scenario's runs in megabytes, in place of the assignment's."""
    required_files: list[str] = field(default=[], name="needs")
    """The student's files without which the scenario is not run, such as a saved model. No other scenario gets them."""
    only: Literal["quick", "full"] | None = None
    """If no item scores this scenario, run it in this profile to draw its learning curves."""
    evaluation: EvaluationConfig | None = None
    """How the referee plays `rlgrade.evaluate`. Leave it out if the code never calls that."""
    integrity: IntegrityConfig | Literal[False] | None = field(default=None, name="screen")
    """The integrity checks, which ask whether a score comes from learning in the run.
    A table selects stricter checks than the default, and false disables both."""
    full: dict[str, Any] = {}
    """The keys of this scenario that `--profile full` overrides. Tables such as `args` and `env_args` are merged."""

    def __post_init__(self) -> None:
        validate_condition(
            self.episodes or self.steps is not None,
            "A scenario needs a budget: add `episodes` or `steps`, or `steps = 0` if it only evaluates",
        )
        if not self.is_interactive:
            self._validate_evaluation_only()
        validate_condition(self.seeds % 2, "`seeds` must be odd, so that the median is one run's score")
        validate_condition(
            ":" in self.run or self.run.endswith((".py", ".ipynb")), '`run` is a script or "module:function"'
        )
        if self.full:
            self.apply_profile("full")

    @property
    def is_interactive(self) -> bool:
        """Whether the program may step the environment, and not only be evaluated in it."""
        return self.steps != 0

    @property
    def is_permuted(self) -> bool:
        """Whether the graded runs have a permutation."""
        return bool(self.integrity and self.is_interactive and self.integrity.permute is not False)

    def apply_profile(self, profile: Profile) -> "Scenario":
        """Return the scenario as it runs in `profile`."""
        table = msgspec.to_builtins(self) | {"full": {}}
        overrides = self.full if profile == "full" else {}
        for key, value in overrides.items():
            is_table = isinstance(table.get(key), dict) and isinstance(value, dict)
            table[key] = table[key] | value if is_table else value
        return msgspec.convert(table, Scenario)

    def _validate_evaluation_only(self) -> None:
        cause = "With `steps = 0` the referee only evaluates"
        if not self.evaluation:
            raise ValueError(f"{cause}, so add an `evaluation` table")
        if self.episodes or self.evaluation.every:
            raise ValueError(f"{cause}, so remove the budget of `episodes`, and `every`")
        integrity = self.integrity or IntegrityConfig()
        if integrity.permute:
            raise ValueError(f"{cause}, so no agent could learn a permutation. Remove `disguise`")
        if integrity.max_untrained_value is not None:
            raise ValueError(f"{cause}, so it cannot tell which evaluation is `untrained`")
        if {REWARDS, ACTIONS}.intersection(integrity.ablations or []):
            raise ValueError(f'{cause}, so `spoil` takes only "{GRADIENTS}" and "module:function"')
