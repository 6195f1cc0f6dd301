"""Combining a submission with the course's code, and selecting the libraries to preload for it."""

import ast
import marshal
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec

from rlgrade.errors import GraderError
from rlgrade.model.bundle import Bundle
from rlgrade.model.scenario import Scenario
from rlgrade.sandbox.child.frameworks import FRAMEWORKS, SLOW_LIBRARIES
from rlgrade.source import CODE_SUFFIXES, find_absolute_imports, parse_statements, to_module_name


@dataclass(frozen=True)
class Program:
    """Everything that a student's process receives."""

    files: dict[str, bytes]
    student_files: list[str]  # The names in `files` that the student wrote.
    libraries: list[str]  # The modules to preload.
    memory_mb: int
    compiled_modules: dict[str, bytes] = field(default_factory=dict)  # The course's modules, as marshalled code.


def select_student_files(bundle: Bundle, files: dict[str, bytes], scenario: Scenario | None) -> dict[str, bytes]:
    """Return those of a submission's `files` that a run of `scenario` gets, or without a scenario the checks."""
    spec = bundle.spec
    excluded_names = set(bundle.provided_files).difference(spec.student_file_names)
    if scenario:  # A saved agent must not reach the runs that must learn from scratch.
        required_names = {name for other in spec.scenarios.values() for name in other.required_files}
        excluded_names |= (required_names & {*spec.data, *spec.other_files}).difference(scenario.required_files)
    return {name: data for name, data in files.items() if name not in excluded_names}


def build_program(bundle: Bundle, files: dict[str, bytes], scenario: Scenario | None, is_warm: bool) -> Program:
    """Return the program of the submission `files` for a run of `scenario`, or without a scenario for the checks.

    Unless the launcher `is_warm`, only frameworks are preloaded. Raises GraderError if a course package is missing.
    """
    spec, submitted_files = bundle.spec, select_student_files(bundle, files, scenario)
    # A skeleton replaces missing code, and earns no points. A starter config might, so it is left out.
    provided_files = {name: data for name, data in bundle.provided_files.items() if name not in spec.other_files}
    all_files = provided_files | submitted_files
    entry = scenario.run if scenario else "probes.py"
    entry_module = entry.partition(":")[0] if ":" in entry else to_module_name(entry)
    root_modules = [entry_module, *map(to_module_name, spec.code_files)]
    packages, sources = _resolve_imports(all_files, submitted_files, root_modules, bool(scenario))
    for package, requirement in (spec.packages | spec.optional_packages).items():
        if package in packages and not _is_installed(package):
            raise GraderError(f'The submission needs a package that is not installed. Run: pip install "{requirement}"')

    libraries = _select_preloaded_modules(packages, sources)
    if is_warm:
        libraries += [package for package in spec.packages if package in packages and package not in SLOW_LIBRARIES]
    libraries = [name for name in dict.fromkeys(libraries) if is_warm or name in FRAMEWORKS]
    student_files = list(dict.fromkeys([*spec.code_files, *submitted_files]))
    course_scripts = [name for name in all_files if name.endswith(".py") and name not in student_files]
    compiled_modules = {name: _compile_module(name, all_files[name]) for name in course_scripts}
    memory_mb = (scenario and scenario.memory_mb) or spec.memory_mb
    return Program(all_files, student_files, libraries, memory_mb, compiled_modules)


def add_preloaded_library(program: Program, name: str) -> Program:
    """Return `program` with the library `name` preloaded, if that is one of SLOW_LIBRARIES."""
    modules = _select_preloaded_modules({name, *program.libraries}, program.files.values())
    return replace(program, libraries=list(dict.fromkeys([*modules, *program.libraries])))


def _select_preloaded_modules(packages: set[str], sources: Iterable[bytes]) -> list[str]:
    slow_packages = [package for package in SLOW_LIBRARIES if package in packages and _is_installed(package)]
    modules = [module for package in slow_packages for module in SLOW_LIBRARIES[package]]
    if "torch" in modules and any(b"optim" in source for source in sources):
        modules.insert(1, "torch.optim")
    return modules


@lru_cache(256)
def _compile_module(name: str, data: bytes) -> bytes:
    return marshal.dumps(compile(data, name, "exec", dont_inherit=True))


def _resolve_imports(
    files: dict[str, bytes], student_files: Collection[str], root_modules: list[str], follows_nested_imports: bool
) -> tuple[set[str], list[bytes]]:
    """Return the packages that `root_modules` import through the modules in `files`, and those modules' sources.

    Checks call few of the course's functions, so imports inside those count only if `follows_nested_imports`.
    """
    module_files = {to_module_name(name): name for name in files if name.endswith(CODE_SUFFIXES)}
    unvisited, visited, packages, sources = list(root_modules), set(), set(), []
    while unvisited:
        module = unvisited.pop()
        if module in visited:
            continue
        visited.add(module)
        if not (file := module_files.get(module)):
            packages.add(module.partition(".")[0])
            continue
        sources.append(files[file])
        top_level_imports, all_imports = _list_imports(file, files[file])
        unvisited += [*(all_imports if follows_nested_imports else top_level_imports), module.rpartition(".")[0]]
        if file in student_files:
            packages |= {name.partition(".")[0] for name in all_imports}
    return packages - set(module_files), sources


@lru_cache(128)
def _list_imports(name: str, data: bytes) -> tuple[list[str], list[str]]:
    """Return the modules that the file `name` imports at its top level, and those that it imports anywhere."""
    top_level_imports, all_imports = [], []
    for statement in parse_statements(name, data):
        if isinstance(statement.node, ast.stmt):
            modules = find_absolute_imports(statement.node)
            all_imports += modules
            if isinstance(statement.node, ast.Import | ast.ImportFrom | ast.Try):
                top_level_imports += modules
    return top_level_imports, all_imports


@lru_cache
def _is_installed(module: str) -> bool:
    return find_spec(module) is not None
