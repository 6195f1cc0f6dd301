"""Records the grader's Python and libraries, and compares a student's machine with them."""

import pkgutil
import sys
import warnings
from collections.abc import Collection, Iterator
from importlib import metadata
from importlib.util import find_spec
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from rlgrade.model.record import Record
from rlgrade.packages import find_distribution, format_install_command, normalize_library_name
from rlgrade.submissions.python_version import CURRENT_PYTHON, PythonVersion, format_version


class Library(Record):
    """A library whose version matters to the assignment."""

    name: str
    allowed: str  # Version specifiers, such as ">=2.4".
    graded_with: str = ""  # The grader's version, if it has one.
    marker: str = ""  # The author's environment marker for installing it.
    optional: bool = False

    @property
    def unsupported_platforms(self) -> list["UnsupportedPlatform"]:
        name = canonicalize_name(self.name)
        version = Version(self.graded_with or "0")
        return [
            entry
            for entry in _UNSUPPORTED_PLATFORMS
            if entry.library == name
            and not (entry.last_affected_version and version > Version(entry.last_affected_version))
        ]


class GraderEnvironment(Record):
    """The grader's Python version, importable modules and libraries."""

    python: PythonVersion
    modules: list[str]  # The top-level ones that can be imported.
    libraries: list[Library] = []


class UnsupportedPlatform(NamedTuple):
    """A platform for which a library has no working build."""

    library: str
    supported_marker: str  # A marker that holds on every other machine.
    platform: str
    remedy: str
    last_affected_version: str = ""  # The last release that is known to be affected, if a later one may not be.


_NOT_INTEL_MAC = "sys_platform != 'darwin' or platform_machine != 'x86_64'"
_INTEL_MAC_REMEDY = "work in Colab, or on Apple silicon install Python for arm64"
_BEFORE_3_15 = "python_version < '3.15'"
_PYTHON_REMEDY = "make the virtual environment again with Python 3.14"
_UNSUPPORTED_PLATFORMS = (
    UnsupportedPlatform("torch", _NOT_INTEL_MAC, "an Intel Mac", _INTEL_MAC_REMEDY),
    UnsupportedPlatform("tensorflow", _NOT_INTEL_MAC, "an Intel Mac", _INTEL_MAC_REMEDY),
    UnsupportedPlatform("mujoco", _NOT_INTEL_MAC, "an Intel Mac", _INTEL_MAC_REMEDY),
    UnsupportedPlatform("tensorflow", _BEFORE_3_15, "Python 3.15 or later", _PYTHON_REMEDY, "2.22.1"),
    UnsupportedPlatform("keras", _BEFORE_3_15, "Python 3.15 or later", _PYTHON_REMEDY, "3.16.0"),  # It needs h5py.
    UnsupportedPlatform("ufal-pybox2d", _BEFORE_3_15, "Python 3.15 or later", _PYTHON_REMEDY, "2.3.10.5"),
)


def inspect_environment() -> GraderEnvironment:
    """Return the Python version and importable modules of this process."""
    on_path = (module.name for module in pkgutil.iter_modules(sys.path[1:]))  # The first is the current directory.
    names = {"rlgrade", *sys.stdlib_module_names, *metadata.packages_distributions(), *on_path}
    importable = (name for name in names if name.isidentifier() and name != "__main__")
    with warnings.catch_warnings(action="ignore"):  # Setuptools warns when distutils is looked up.
        return GraderEnvironment(
            CURRENT_PYTHON, sorted(name for name in importable if name in sys.modules or find_spec(name))
        )


def explain_unsupported_platform(grader: GraderEnvironment) -> str:
    """Return why this machine cannot install the libraries of `grader`, or "" if it can."""
    if any(library.optional and find_distribution(library.name) for library in grader.libraries):
        return ""  # The work may use that one instead.
    for library in grader.libraries:
        if (
            library.optional
            or not _evaluate_marker(library.marker)
            or _is_installed(Requirement(library.name + library.allowed))
        ):
            continue
        for entry in library.unsupported_platforms:
            if not _evaluate_marker(entry.supported_marker):
                requirement_text = f"This assignment needs {library.name}{library.allowed}"
                return f"{requirement_text}, which is not made for {entry.platform}, so {entry.remedy}."
    return ""


def find_version_mismatches(grader: GraderEnvironment, imported_modules: Collection[str]) -> Iterator[str]:
    """Yield a message for each library that is installed in another version than on `grader`.

    An optional library is compared only if it supplies one of `imported_modules`.
    """
    for library in grader.libraries:
        distribution = find_distribution(library.name)
        specifier = f"=={library.graded_with}" if library.graded_with else library.allowed
        if not distribution or _is_installed(Requirement(library.name + specifier)):
            continue
        if library.optional and normalize_library_name(library.name) not in find_libraries(imported_modules):
            continue
        command = format_install_command([distribution.name + specifier])
        yield (
            f"You have {distribution.name} {distribution.version}, and the grader has "
            f"{library.graded_with or library.allowed}. Code that works here can fail there. Run: {command}  "
            "If pip has no such version for this computer, use Colab, or submit the zip that `pytest --hand-in` packs."
        )


def get_library_versions(grader: GraderEnvironment, imported_modules: Collection[str]) -> dict[str, str]:
    """Return the installed version of each library that `grader` requires or that supplies `imported_modules`."""
    names = {library.name for library in grader.libraries if not library.optional} | find_libraries(imported_modules)
    return {
        distribution.name: distribution.version
        for distribution in map(find_distribution, sorted(names))
        if distribution
    }


def find_libraries(modules: Collection[str]) -> set[str]:
    """Return the normalized names of the installed libraries that supply the top-level `modules`, without rlgrade."""
    suppliers = metadata.packages_distributions()
    return {normalize_library_name(name) for module in modules for name in suppliers.get(module, ())} - {"rlgrade"}


def describe_environment(grader: GraderEnvironment) -> str:
    """Return the Python and library versions of `grader` on one line."""
    versions = [f"{library.name} {library.graded_with}" for library in grader.libraries if library.graded_with]
    return ", ".join([f"Python {format_version(grader.python)}", *versions])


def _is_installed(requirement: Requirement) -> bool:
    distribution = find_distribution(requirement.name)
    return bool(distribution and requirement.specifier.contains(distribution.version, prereleases=True))


def _evaluate_marker(marker: str) -> bool:
    return not marker or Marker(marker).evaluate()
