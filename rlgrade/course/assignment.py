"""The directories of one assignment, and the bundle and version hashes that derive from them."""

import ast
import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

from rlgrade.course.toml_reader import read_toml
from rlgrade.errors import CommandError
from rlgrade.files import compute_digest, read_tree
from rlgrade.model.bundle import Bundle, is_provided_file
from rlgrade.model.calibration import Calibration, KnownMistake
from rlgrade.model.hashing import VERSION_LENGTH, hash_records, omit_defaults
from rlgrade.model.item import METRICS_FILE, Item
from rlgrade.model.scenario import Profile, Scenario
from rlgrade.model.spec import AssignmentSpec
from rlgrade.source import CODE_SUFFIXES, normalize_code, to_calibration_outline

MAX_BUNDLED_BYTES = 2**20

# Stored calibrations hash these keys even where a scenario does not set them, so the tables must never change.
_SCENARIO_DEFAULTS: dict[str, object] = {
    "args": {},
    "argv": [],
    "env_args": {},
    "episodes": None,
    "steps": None,
    "time_limit": 120.0,
    "memory_mb": None,
    "needs": [],
    "only": None,
    "evaluation": None,
    "full": {},
}
_EVALUATION_DEFAULTS: dict[str, object] = {
    "episodes": 10,
    "every": None,
    "most": 20,
    "env_args": {},
    "starts": [],
    "per_step": False,
    "trace": "",
}


@dataclass(frozen=True)
class Assignment:
    """An assignment's source directories. Only authoring and control runs read them; other code uses `bundle`."""

    name: str
    public_dir: Path
    reference_dir: Path
    grader_dir: Path
    template_dir: Path

    @cached_property
    def spec(self) -> AssignmentSpec:
        """The contents of assignment.toml, with a title for each custom metric."""
        spec = read_toml(self.public_dir / "assignment.toml", AssignmentSpec)
        items = [self._add_metric_title(item) if item.metric_function else item for item in spec.items]
        return replace(spec, items=items)

    @cached_property
    def public_files(self) -> dict[str, bytes]:
        return read_tree(self.public_dir)

    @cached_property
    def large_files(self) -> dict[str, bytes]:
        """The provided data files above MAX_BUNDLED_BYTES, of which the bundle holds only a digest."""
        return {
            name: data
            for name, data in self.public_files.items()
            if len(data) > MAX_BUNDLED_BYTES
            and is_provided_file(name)
            and not name.endswith(CODE_SUFFIXES)
            and name not in self.spec.student_file_names
        }

    @cached_property
    def reference_files(self) -> dict[str, bytes]:
        """The reference solution, with its markers."""
        return read_tree(self.reference_dir)

    @cached_property
    def solution_files(self) -> dict[str, bytes]:
        """The reference solution without its markers, as a student would submit it."""
        from rlgrade.course import markers  # Its patterns are slow to compile, and `grade list` does not need them.

        return {name: markers.build_solution(name, data) for name, data in self.reference_files.items()}

    @cached_property
    def reference_hash(self) -> str:
        """A hash of the reference's syntax trees. A scenario version ignores parentheses and indentation."""
        return compute_digest({name: normalize_code(name, data) for name, data in self.solution_files.items()})[:12]

    @cached_property
    def bundle(self) -> Bundle:
        """All that grading needs of the assignment, except the reference."""
        spec = self.spec
        provided_files = {name: data for name, data in self.public_files.items() if is_provided_file(name)}
        code_version = compute_digest(provided_files, read_tree(self.public_dir / "checks"))[:8]
        rubric = spec.items, spec.penalties, spec.late, spec.rules, spec.scenarios, spec.check_seconds, spec.memory_mb
        hidden_checks = read_tree(self.grader_dir / "checks")
        guide_path = self.grader_dir / "guide.toml"
        profiles = get_args(Profile)
        calibrations = {profile: _read_json(self.get_calibration_path(profile), Calibration) for profile in profiles}
        stale_scenarios = {profile: self.find_stale_scenarios(calibrations[profile], profile) for profile in profiles}
        return Bundle(
            name=self.name,
            spec=spec,
            files={name: data for name, data in self.public_files.items() if name not in self.large_files},
            large_files={name: compute_digest(data) for name, data in self.large_files.items()},
            template=read_tree(self.template_dir),
            hidden_checks=hidden_checks,
            grading_guide=read_toml(guide_path, dict[str, str]) if guide_path.exists() else {},
            mistakes=_read_json(self.grader_dir / "mistakes.json", dict[str, KnownMistake]),
            calibrations=calibrations,
            stale_scenarios=stale_scenarios,
            code_version=code_version,
            rubric_version=hash_records(rubric, self._list_metric_sources(*spec.scenarios))[:VERSION_LENGTH],
            checks_version=hash_records(code_version, hidden_checks, calibrations)[:VERSION_LENGTH],
            hidden_checks_version=compute_digest(hidden_checks),
        )

    def get_calibration_path(self, profile: Profile) -> Path:
        """Return the path of the stored calibration for `profile`."""
        return self.grader_dir / ("calibration.json" if profile == "quick" else "calibration.full.json")

    def compute_scenario_version(self, scenario: str, profile: Profile = "quick") -> str:
        """Return a hash of the reference, and of the settings and custom metrics of `scenario` under `profile`.

        Calibrations store this hash, so its inputs must never change.
        """
        settings = _encode_calibrated_settings(self.spec.scenarios[scenario].apply_profile(profile))
        return compute_digest(self._reference_outline, settings, *self._list_metric_sources(scenario))[:12]

    def find_stale_scenarios(self, calibration: Calibration, profile: Profile) -> list[str]:
        """Return the scenarios of `calibration` whose reference or settings under `profile` have changed since."""
        return [
            name
            for name, stored in calibration.scenarios.items()
            if name in self.spec.scenarios
            and (
                stored.version != self.compute_scenario_version(name, profile)
                or (stored.reference_hash and stored.reference_hash != self.reference_hash)
            )
        ]

    @cached_property
    def _reference_outline(self) -> dict[str, bytes]:
        return {name: to_calibration_outline(name, data) for name, data in self.solution_files.items()}

    @cached_property
    def _metrics_module(self) -> ast.Module:
        """The syntax tree of the custom metrics, which are never executed in this process."""
        path = self.public_dir / METRICS_FILE
        try:
            return ast.parse(path.read_bytes())
        except OSError as error:
            raise CommandError(f"An item's metric is in {path}, which cannot be read: {error.strerror}.") from None
        except (SyntaxError, ValueError) as error:
            raise CommandError(f"{path} is not valid Python: {error}.") from None

    def _list_metric_sources(self, *scenarios: str) -> list[str]:
        """Return the hash input for each item that has a custom metric in one of `scenarios`."""
        return [
            f"{item.metric_function} {item.allow_short} {_unparse_without_docstrings(self._metrics_module)}"
            for item in self.spec.items
            if item.metric_function and (item.scenario in scenarios or item.baseline in scenarios)
        ]

    def _add_metric_title(self, item: Item) -> Item:
        """Return `item`, with the first line of its metric function's docstring as the default metric title."""
        functions = {node.name: node for node in self._metrics_module.body if isinstance(node, ast.FunctionDef)}
        name = item.metric_function
        if name not in functions:
            raise CommandError(f"Item `{item.id}` needs `def {name}(run):` in {self.public_dir / METRICS_FILE}.")
        docstring = ast.get_docstring(functions[name]) or name.replace("_", " ")
        return replace(item, metric_title=item.metric_title or _to_noun_phrase(docstring.splitlines()[0]))


def _encode_calibrated_settings(scenario: Scenario) -> bytes:
    """Return the settings of `scenario` that a calibration depends on, as JSON."""
    settings = _SCENARIO_DEFAULTS | omit_defaults(scenario) | {"title": "", "seeds": 1, "screen": None}
    settings.pop("expose", None)
    if scenario.evaluation:
        settings["evaluation"] = _EVALUATION_DEFAULTS | omit_defaults(scenario.evaluation)
    return msgspec.json.encode(settings, order="sorted")


def _unparse_without_docstrings(module: ast.Module) -> str:
    module = copy.deepcopy(module)
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(module)


def _to_noun_phrase(sentence: str) -> str:
    """Return `sentence` in a form that can follow "the"."""
    first_word, space, rest = sentence.strip().removesuffix(".").removeprefix("The ").partition(" ")
    if first_word.isalpha() and first_word.istitle() and len(first_word) > 1:
        first_word = first_word.lower()
    return first_word + space + rest


def _read_json[T](path: Path, record_type: type[T]) -> T:
    """Return the generated file at `path` as `record_type`, which is empty if the file does not exist."""
    try:
        return msgspec.json.decode(path.read_bytes() if path.exists() else b"{}", type=record_type)
    except msgspec.DecodeError as error:
        advice = "Delete it, then run `grade build` and `grade calibrate`."
        raise CommandError(f"{path} is damaged ({error}). {advice}") from None
