"""The contents of `assignment.toml`."""

import re
from typing import Annotated, Literal

from msgspec import Meta, field

from rlgrade.model.item import Item
from rlgrade.model.late import LatePolicy
from rlgrade.model.record import Count, Name, Points, Seconds, TomlTable, validate_condition
from rlgrade.model.scenario import ACTIONS, GRADIENTS, Scenario
from rlgrade.source import CODE_SUFFIXES, CONFIG_SUFFIXES

FunctionName = Annotated[str, Meta(pattern=r"^([\w.]+:(\w+\.)?\w+)?$")]
FLAG_KINDS = ("import", "protected", "provided", "output", "prior-knowledge", "timeout", "sandbox", "length", "not-run")


class SubmissionRules(TomlTable):
    """Rules for students' code. Breaking one raises a flag."""

    imports: list[str] | None = None
    """The modules that code may import besides the standard library, the skeleton's imports and local modules.
    By default any import is allowed."""
    output: str | None = None
    """A regular expression that every line that a run prints must match."""

    def __post_init__(self) -> None:
        try:
            re.compile(self.output or "")
        except re.error as error:
            raise ValueError(f"`output` is not a regular expression: {error}") from None


class TelemetryConfig(TomlTable):
    """What diagnostics cannot detect automatically. Write a function as "module:function" or "module:Class.method"."""

    outputs: Literal["", "values", "probabilities"] = ""
    """What the network that chooses actions outputs for each action."""
    use: FunctionName = ""
    """The function that takes a network and its input, and runs the network without PyTorch or Keras."""
    update: FunctionName = ""
    """The function that takes a NumPy network and a batch, and is called once for each update."""
    weights: str = ""
    """The attribute of that network which holds its weights, as an array or a list of arrays."""
    reward: FunctionName = ""
    """The function that returns the reward, where students design it."""


class AssignmentSpec(TomlTable):
    """The top-level table of `assignment.toml`."""

    title: str
    """The assignment's name in reports and gradebooks."""
    files: Annotated[list[str], Meta(min_length=1)]
    """The paths of the files that students submit: code, or any other type. Patterns and directories are refused."""
    items: Annotated[list[Item], Meta(min_length=1)]
    """The rubric."""
    credit: str = ""
    """An attribution that is shown at the end of each report."""
    total: Points | None = None
    """If given, the points of the regular items must add up to this."""
    replaceable: list[str] = []
    """Provided files, of any type, that a student may replace with their own."""
    data: list[str] = []
    """Optional files that a student may submit for their code to read, such as a saved model."""
    partners: list[str] = []
    """The variables in which students write the authors' names."""
    check_seconds: Seconds = 10
    """The time limit of one check, in nominal seconds."""
    memory_mb: Count = 2048
    """The memory that student code may use beyond what the libraries take, in megabytes."""
    packages: dict[str, str] = {}
    """Requirements by module name, such as `torch = "torch>=2.11"`. The grader needs them, and kits install them."""
    optional_packages: dict[str, str] = {}
    """Requirements by module name that the grader needs only for submissions that import them."""
    rules: SubmissionRules = SubmissionRules()
    """Rules for imports and printed output. Breaking one raises a flag."""
    penalties: dict[str, Points] = {}
    """The points that each kind of flag costs, once, after a reviewer confirms it. The kinds are `import`,
    `protected`, `provided`, `output`, `prior-knowledge`, `timeout`, `sandbox`, `length` and `not-run`."""
    late: LatePolicy | None = None
    """The deadline and the late penalty."""
    full_needs_calibration: bool = False
    """Under `--profile full`, a missed threshold is pending review until `grade calibrate NAME --profile full` shows
    that the reference solution reaches it."""
    slow_calls: dict[str, str] = {}
    """Advice by the name of a library function. It is shown when a run spends its time in that function."""
    telemetry: TelemetryConfig = field(default=TelemetryConfig(), name="watch")
    """Optional hints that help diagnostics to explain why training failed."""
    scenarios: dict[Name, Scenario] = {}
    """The kinds of training run, by name."""

    def __post_init__(self) -> None:
        for index, item in enumerate(self.items):
            self._validate_references(item, earlier_ids={other.id for other in self.items[:index]})
            if item.scenario:
                self._validate_training_item(item, self.scenarios[item.scenario])
        for kind in self.penalties:
            validate_condition(
                kind in FLAG_KINDS, f"[penalties] names `{kind}`; the kinds of flag are {', '.join(FLAG_KINDS)}"
            )
        points = self.sum_points()
        validate_condition(self.total in (None, points), f"The items add up to {points:g} points, which is not `total`")

    @property
    def code_files(self) -> list[str]:
        return [name for name in self.files if name.endswith(CODE_SUFFIXES)]

    @property
    def other_files(self) -> list[str]:
        """The `files` that are not code, such as a config or a trained model."""
        return [name for name in self.files if not name.endswith(CODE_SUFFIXES)]

    @property
    def student_file_names(self) -> set[str]:
        """The names under which a student's file overrides the course's."""
        return {*self.files, *self.replaceable, *self.data}

    def get_item(self, item_id: str) -> Item:
        """Return the item whose id is `item_id`."""
        return next(item for item in self.items if item.id == item_id)

    def get_used_items(self, item: Item) -> list[Item]:
        """Return the items of checks that the training `item` relies on: its `uses`, or the earlier regular ones."""
        if item.uses is not None:
            return [other for other in self.items if other.id in item.uses]
        return [other for other in self.items[: self.items.index(item)] if other.checks and not other.extra]

    def sum_points(self, extra: bool = False) -> float:
        """Return the total points of the regular items or, with `extra`, of the extra credit."""
        return round(sum(item.points for item in self.items if item.extra == extra), 6)

    def has_saved_agent(self, scenario: Scenario) -> bool:
        """Return whether `scenario` requires a file that may hold a trained agent. A config for training does not."""
        configs = [name for name in self.files if name.endswith(CONFIG_SUFFIXES) and scenario.is_interactive]
        return any(name not in configs for name in scenario.required_files)

    def get_ablations(self, scenario: Scenario) -> list[str]:
        """Return the ablations that the integrity table of `scenario` lists or implies."""
        if not scenario.integrity:
            return []
        if scenario.integrity.ablations is not None:
            return scenario.integrity.ablations
        has_framework = {"torch", "tensorflow", "keras", "jax"} & self.packages.keys()
        return [GRADIENTS] if has_framework and not self.has_saved_agent(scenario) else []

    def has_default_integrity_check(self, scenario: Scenario) -> bool:
        """Return whether `scenario` trains, and neither disables integrity checks nor selects another one."""
        integrity = scenario.integrity
        is_disabled = integrity is False or (integrity is not None and integrity.ablations == [])
        return scenario.is_interactive and not (is_disabled or scenario.is_permuted or self.get_ablations(scenario))

    def _validate_references(self, item: Item, earlier_ids: set[str]) -> None:
        validate_condition(item.id not in earlier_ids, f"Two items have the id `{item.id}`")
        for name in item.requires:
            validate_condition(name in earlier_ids, f"Item `{item.id}` requires `{name}`, which is not an earlier item")
        for name in item.uses or []:
            has_checks = any(other.id == name and other.checks for other in self.items)
            validate_condition(has_checks, f"Item `{item.id}` uses `{name}`, which is not an item of checks")
        for name in filter(None, (item.scenario, item.baseline)):
            validate_condition(
                name in self.scenarios, f"Item `{item.id}` names `{name}`, but there is no [scenarios.{name}]"
            )

    def _validate_training_item(self, item: Item, scenario: Scenario) -> None:
        if not scenario.is_interactive:
            _validate_evaluation_only(item, scenario)
        if item.metric == "evaluation":
            validate_condition(scenario.evaluation, f"Add [scenarios.{item.scenario}.evaluation]")
        elif ACTIONS in self.get_ablations(scenario):
            raise ValueError(f'Ablating "{ACTIONS}" invalidates the returns that `{item.id}` measures. Use evaluations')


def _validate_evaluation_only(item: Item, scenario: Scenario) -> None:
    cause = f"`{item.scenario}` has `steps = 0`, so there are no training episodes"
    validate_condition(item.metric != "returns", f'{cause}. Give item `{item.id}` measure = "evaluation"')
    if item.at_episode is not None or item.learning or item.instability:
        raise ValueError(f"{cause}. Remove `at`, `learning` and `instability` from item `{item.id}`")
    assert scenario.evaluation
    if item.metric_function and not (scenario.evaluation.max_count == 1 or scenario.evaluation.starts):
        raise ValueError(
            f"A program could repeat its evaluation until `{item.id}` scores well by chance. "
            f"Give the evaluation of `{item.scenario}` `most = 1`"
        )
