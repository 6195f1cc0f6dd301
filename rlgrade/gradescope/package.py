"""Builds the autograder zip for `grade gradescope`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from rlgrade.authoring.wheel import build_wheel, build_zip
from rlgrade.course import Assignment
from rlgrade.errors import CommandError
from rlgrade.files import read_tree
from rlgrade.gradescope.autograder import SETTINGS_FILE, AutograderSettings
from rlgrade.gradescope.resources import TIMEOUT_MINUTES, ResourceEstimate
from rlgrade.gradescope.results import NO_SCORE, build_unfinished_results
from rlgrade.model.grading import GradingOptions
from rlgrade.model.spec import AssignmentSpec
from rlgrade.packages import format_install_command, list_missing_packages
from rlgrade.scoring.metrics import get_baseline
from rlgrade.submissions.python_version import CURRENT_PYTHON, format_version

_SCRIPTS = ("setup.sh", "run_autograder", "close_shared_paths")
_MARGIN_SECONDS = 60
_COMMON_MODULES = ("scipy", "pandas", "IPython", "tqdm")  # Students import these without being told to.


def build_autograder_zip(
    assignment: Assignment,
    secret: str,
    resources: ResourceEstimate,
    has_practice_run: bool,
    extra_libraries: Sequence[str] = (),
    has_leaderboard: bool = False,
) -> bytes:
    """Return a zip that grades `assignment` with `secret`, within `resources`.

    With `has_practice_run`, students see a training run on a practice seed. `extra_libraries` are installed too.
    With `has_leaderboard`, the autograder fills Gradescope's leaderboard.
    """
    _validate_assignment(assignment)
    settings = AutograderSettings(
        assignment.name, secret, has_practice_run, resources.worker_count, resources.worker_mb, has_leaderboard
    )
    versions = _get_installed_versions()
    if missing_libraries := [name for name in extra_libraries if canonicalize_name(name) not in versions]:
        raise CommandError(
            f"{missing_libraries[0]} is not installed here, so there is no version to pin. Install it first."
        )
    wheel = build_wheel(requirement for requirement in metadata.requires("rlgrade") or () if "extra" not in requirement)
    requirements = [f"./{wheel.path}", *_list_libraries(assignment), *extra_libraries]
    files = {name: _render_script(name) for name in _SCRIPTS} | {
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        "constraints.txt": "".join(f"{name}=={version}\n" for name, version in sorted(versions.items())).encode(),
        "unfinished.json": msgspec.json.encode(build_unfinished_results([])),
        SETTINGS_FILE: msgspec.json.encode(settings),
        wheel.path: wheel.data,
    }
    trees = {
        "assignments": assignment.public_files,
        "reference": assignment.reference_files,
        "graders": read_tree(assignment.grader_dir),
    }
    for directory, tree in trees.items():
        files |= {f"course/{directory}/{assignment.name}/{name}": data for name, data in tree.items()}
    files |= {f"course/student_template/{name}": data for name, data in assignment.bundle.template.items()}
    return build_zip(files, executable=_SCRIPTS)


def write_private_file(path: Path, data: bytes) -> None:
    """Write `data` to `path`, which only its owner can read if it is new."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from None


def _validate_assignment(assignment: Assignment) -> None:
    """Raise CommandError if `assignment` would leave every submission without a score."""
    name, items = assignment.name, assignment.spec.items
    if missing := list_missing_packages(assignment.spec.packages):
        command = format_install_command(missing)
        raise CommandError(f"The zip pins the versions that are installed here, and {name} lacks some. Run: {command}")
    manual_ids = {item.id for item in items if item.manual}
    for item in items:
        if get_baseline(item, GradingOptions(assignment.bundle)) is None:
            raise CommandError(f"The baseline of `{item.id}` is not calibrated. Run `grade calibrate {name}` first.")
        if not item.manual and manual_ids.intersection(item.requires):
            raise CommandError(f"`{item.id}` requires a manual item, whose score Gradescope's autograder cannot see.")


def _render_script(name: str) -> bytes:
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    text = text.replace("{{python}}", format_version(CURRENT_PYTHON))
    return text.replace("{{seconds}}", str(TIMEOUT_MINUTES * 60 - _MARGIN_SECONDS)).encode()


def _list_libraries(assignment: Assignment) -> list[str]:
    """Return the distributions that supply the assignment's modules here, such as tensorflow-cpu for tensorflow."""
    spec, suppliers = assignment.spec, metadata.packages_distributions()
    allowed = _COMMON_MODULES if spec.rules.imports is None else spec.rules.imports
    names = [name for module, requirement in spec.packages.items() for name in suppliers.get(module, [requirement])]
    names += (name for module in (*spec.optional_packages, *allowed) for name in suppliers.get(module, []))
    return sorted(set(names))


def _get_installed_versions() -> dict[str, str]:
    """Return each library's version without its local part: the `+cpu` of torch is chosen by setup.sh."""
    versions: dict[str, str] = {}
    for distribution in metadata.distributions():
        with suppress(InvalidVersion, TypeError, KeyError):  # Systems and failed installs leave such entries.
            fields = distribution.metadata
            version = Version(fields["Version"]).public
            versions.setdefault(canonicalize_name(fields["Name"]), version)
    versions.pop("rlgrade", None)
    return versions


def format_setup_notes(spec: AssignmentSpec, has_leaderboard: bool) -> Iterator[str]:
    """Yield what the instructor must set up on Gradescope for an autograder of `spec`."""
    yield f"Autograder points: {sum(item.points for item in spec.items if not (item.manual or item.extra)):g}."
    for item in spec.items:
        if item.manual:
            extra_label = ", extra credit" if item.extra else ""
            yield f"Score manually: {item.title or item.id} ({item.points:g}{extra_label})."
    if has_leaderboard:
        yield "This zip shows students their results on the class's seeds. Upload it only once submissions close."
    elif any(item.leaderboard for item in spec.items):
        yield "The leaderboard stays empty. Once submissions close, make a zip with --leaderboard and regrade all."
    yield f"Before you publish, sort by score: {NO_SCORE} stands for a submission that has no final score."
