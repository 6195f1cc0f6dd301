"""The libraries that a kit installs, at the grader's versions or the nearest that exist for the student's platform."""

import re
from collections.abc import Iterator
from importlib import metadata

import gymnasium
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from rlgrade.course import Assignment
from rlgrade.kit.environment import GraderEnvironment, Library, inspect_environment
from rlgrade.model.spec import AssignmentSpec
from rlgrade.packages import find_distribution
from rlgrade.source import CODE_SUFFIXES, find_absolute_imports
from rlgrade.submissions.code_file import CodeFile
from rlgrade.submissions.python_version import CURRENT_PYTHON, format_version

OLDEST_PYTHON = "3.13"  # Colab's version. Students without a suitable computer use their kits there.
_GRADER_PYTHON = format_version(CURRENT_PYTHON)
_COLAB_PLATFORM = "sys_platform == 'linux' and platform_machine == 'x86_64'"
_IMPLICIT_PACKAGES = {"numpy": "numpy", "gymnasium": "gymnasium"}
_KIT_DEPENDENCIES = "gymnasium hypothesis jinja2 msgspec numpy packaging pillow psutil pytest pytest-timeout vermin"
_DEADLINE_DEPENDENCIES = ("python-dateutil", "tzdata")
_PYGAME_MODULES = "classic_control|box2d|toy_text|HumanRendering|utils.play"  # The parts of Gymnasium that need it.


def list_kit_dependencies(assignment: Assignment) -> list[str]:
    """Return the requirements of the wheel in the kit of `assignment`, which are a subset of the engine's."""
    engine_requirements = _read_engine_requirements()
    names = sorted({*_KIT_DEPENDENCIES.split(), *_find_used_dependencies(assignment)})
    # Ruff finds syntax that the grader would reject, which only a newer Python accepts.
    ruff = f"{engine_requirements['ruff']}; python_version > '{_GRADER_PYTHON}'"
    return [*(str(engine_requirements.get(name, name)) for name in names), ruff]


def describe_grader_environment(spec: AssignmentSpec) -> GraderEnvironment:
    """Return this machine's environment as the grader's, assuming that it will have the packages of `spec`."""
    environment = inspect_environment()
    required_packages = _IMPLICIT_PACKAGES | spec.packages
    libraries = [
        _describe_library(requirement, is_optional=module not in required_packages)
        for module, text in (spec.optional_packages | required_packages).items()
        if (requirement := _parse_requirement(text))
    ]
    modules = sorted({*environment.modules, *spec.packages, *spec.optional_packages})
    return replace(environment, modules=modules, libraries=libraries)


def render_requirements(spec: AssignmentSpec, environment: GraderEnvironment) -> Iterator[str]:
    """Yield the lines of requirements.txt for the packages of `spec`, at the versions in `environment`.

    A library is excluded on platforms where it has no build, so that pip still installs pytest, which reports that.
    """
    libraries = [library for library in environment.libraries if not library.optional]
    for text in (_IMPLICIT_PACKAGES | spec.packages).values():
        requirement = _parse_requirement(text)
        if not requirement:
            yield text
            continue
        library = next(library for library in libraries if library.name == requirement.name)
        extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
        markers = [library.marker, *(platform.supported_marker for platform in library.unsupported_platforms)]
        yield _format_requirement(library.name + extras + library.allowed, markers)
        if distribution := find_distribution(library.name):
            for specifier, version_markers in _constrain_to_version(distribution):
                yield _format_requirement(library.name + specifier, [*markers, *version_markers])


def _read_engine_requirements() -> dict[str, Requirement]:
    """Return rlgrade's requirements by canonical name, including those of its extras."""
    requirements = map(Requirement, metadata.requires("rlgrade") or ())
    return {canonicalize_name(requirement.name): requirement for requirement in requirements}


def _find_used_dependencies(assignment: Assignment) -> Iterator[str]:
    """Yield the engine's dependencies that `assignment` uses. It may use any without listing it in `[packages]`."""
    spec = assignment.spec
    files = [*assignment.public_files.items(), *assignment.reference_files.items(), *assignment.bundle.template.items()]
    code_files = [CodeFile(name, data) for name, data in files if name.endswith(CODE_SUFFIXES)]
    modules = {module for file in code_files for node in file.nodes for module in find_absolute_imports(node)}
    modules.update(spec.rules.imports or ())
    distributions, engine_dependencies = metadata.packages_distributions(), _find_transitive_dependencies("rlgrade")
    for package in {module.partition(".")[0] for module in modules}:
        yield from engine_dependencies.intersection(map(canonicalize_name, distributions.get(package, ())))
    if spec.late:
        yield from _DEADLINE_DEPENDENCIES
    if _needs_pygame("\n".join([repr(spec.scenarios), *modules, *(file.text for file in code_files)])):
        yield "pygame-ce"


def _find_transitive_dependencies(library: str) -> set[str]:
    """Return the canonical names of all that pip installs with `library` on this machine."""
    names = [library]
    for name in names:
        distribution = find_distribution(name)
        for requirement in map(Requirement, (distribution and distribution.requires) or ()):
            is_applicable = not requirement.marker or requirement.marker.evaluate({"extra": ""})
            if is_applicable and canonicalize_name(requirement.name) not in names:
                names.append(canonicalize_name(requirement.name))
    return set(names[1:])


def _needs_pygame(text: str) -> bool:
    """Return whether `text` names a Gymnasium environment or window that is rendered with pygame."""
    env_names = (env.name for env in gymnasium.registry.values() if re.search(_PYGAME_MODULES, str(env.entry_point)))
    return bool(re.search(rf"\b(?:{'|'.join(env_names)}|{_PYGAME_MODULES})\b|render_mode\W+human", text))


def _parse_requirement(text: str) -> Requirement | None:
    """Return `text` as a requirement, or None for a URL, a path or anything else that only pip understands."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        return None
    return None if requirement.url else requirement


def _describe_library(requirement: Requirement, is_optional: bool) -> Library:
    """Return the versions of `requirement` that both the author and the engine allow, and the installed one."""
    name = canonicalize_name(requirement.name)
    # A local version such as `+cpu` is not on a student's package index.
    author_specifiers = [str(specifier).partition("+")[0] for specifier in requirement.specifier]
    specifiers = author_specifiers + list(map(str, _read_engine_requirements().get(name, Requirement(name)).specifier))
    library = Library(requirement.name, "", marker=str(requirement.marker or ""), optional=is_optional)
    distribution = find_distribution(name)
    if not distribution:
        is_pinned = any(specifier.startswith("==") for specifier in author_specifiers)
        return replace(library, allowed=_join_specifiers(author_specifiers if is_pinned else specifiers))
    version = Version(distribution.version)
    # A bound that the grader itself violates would prevent a kit from matching it.
    satisfied = [specifier for specifier in specifiers if version.base_version in SpecifierSet(specifier)]
    return replace(library, allowed=_join_specifiers(satisfied), graded_with=version.public)


def _join_specifiers(specifiers: list[str]) -> str:
    """Return `specifiers` as one string, with only the highest of their lower bounds."""
    lower_bounds = sorted((text for text in specifiers if text.startswith(">=")), key=lambda text: Version(text[2:]))
    return ",".join([*lower_bounds[-1:], *sorted(set(specifiers).difference(lower_bounds))])


def _constrain_to_version(distribution: metadata.Distribution) -> Iterator[tuple[str, list[str]]]:
    """Yield specifiers that select the version of `distribution`, each with the markers under which it applies.

    The version is pinned where a build is known to exist, which includes Colab, whose own copy pip would keep.
    Elsewhere it is an upper bound: pip takes that version if it can, and otherwise the nearest older one.
    """
    version = Version(distribution.version)
    max_python = _find_max_python(distribution)
    upper_bound = version.base_version if version.is_prerelease else version.public
    yield f"<={upper_bound}", [f"python_version <= '{max_python}'"] if max_python else []
    if not version.is_prerelease:
        supported_pythons = SpecifierSet(distribution.metadata.get("Requires-Python", ""))
        min_python = OLDEST_PYTHON if OLDEST_PYTHON in supported_pythons else _GRADER_PYTHON
        python_marker = f"python_version >= '{min_python}' and python_version <= '{max_python or _GRADER_PYTHON}'"
        yield f"=={version.public}", [_COLAB_PLATFORM, python_marker]


def _find_max_python(distribution: metadata.Distribution) -> str:
    """Return the newest Python that the compiled `distribution` declares, or "" if it has no such limit."""
    if "Root-Is-Purelib: true" in (distribution.read_text("WHEEL") or ""):
        return ""
    classifiers = "\n".join(distribution.metadata.get_all("Classifier") or ())
    return max(re.findall(r"Python :: (3\.\d+)", classifiers), key=Version, default="")


def _format_requirement(requirement: str, markers: list[str]) -> str:
    condition = " and ".join(f"({marker})" for marker in markers if marker)
    return f"{requirement}; {condition}" if condition else requirement
