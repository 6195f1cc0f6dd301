"""Selecting the submitted files that go into the sandbox, and the name that each has there."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rlgrade.model.blockers import Blocker
from rlgrade.model.bundle import Bundle
from rlgrade.source import CODE_SUFFIXES, to_module_name
from rlgrade.submissions.code_file import (
    MAX_CODE_BYTES,
    CodeFile,
    find_string_literals,
    get_skeleton,
    parse_course_file,
)
from rlgrade.submissions.filenames import (
    PICKLE_SUFFIXES,
    get_basename,
    get_directory_prefix,
    get_suffix,
    has_path_suffix,
    is_code,
    normalize_filename,
    to_working_path,
)
from rlgrade.submissions.kit_files import is_check_file, is_edited
from rlgrade.submissions.matching import MAX_COMPARED_FILES, DataFile, RequiredFile, match_file
from rlgrade.text import format_list

STARTUP_HOOKS = ("conftest.py", "sitecustomize.py", "usercustomize.py")  # Python or pytest runs these unasked.
_ENGINE_LIBRARIES = {"rlgrade", "gymnasium", "numpy", "msgspec"}
_MAX_HELPER_BYTES = 2 * MAX_CODE_BYTES
_MAX_MODULE_DEPTH = 8
_MAX_PICKLED_MODULES = 100


@dataclass
class FileSelection:
    """The selected files, each keyed by its name in the sandbox, and the messages about selecting them."""

    required: dict[str, CodeFile] = field(default_factory=dict)  # The scripts and notebooks in `spec.files`.
    modules: dict[str, CodeFile] = field(default_factory=dict)  # Replaced modules and helper modules.
    other_paths: dict[str, str] = field(default_factory=dict)  # Required or replaced files that are not code.
    data_paths: dict[str, str] = field(default_factory=dict)  # The files in `spec.data`.
    settings_paths: dict[str, str] = field(default_factory=dict)  # Undeclared files, which `select_settings` adds.
    omitted_settings: list[str] = field(default_factory=list)  # The paths over MAX_TOTAL_SETTINGS_BYTES.
    has_work: bool = False  # Some file in `spec.files` was submitted.
    guessed_names: set[str] = field(default_factory=set)  # Keys of `required` whose file is unlike the skeleton.
    rejected_paths: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)

    @property
    def code(self) -> dict[str, CodeFile]:
        """All selected code."""
        return self.required | self.modules

    @property
    def paths(self) -> dict[str, str]:
        """The submitted path of every selected file, except those in `settings_paths`."""
        return {name: code.path for name, code in self.code.items()} | self.data_paths | self.other_paths

    @property
    def root(self) -> str:
        """The student's working directory, as a prefix of paths."""
        for name, path in ({name: code.path for name, code in self.required.items()} | self.other_paths).items():
            return to_working_path(
                get_directory_prefix(path.removesuffix(name) if has_path_suffix(path, name) else path)
            )
        return ""


def select_files(bundle: Bundle, files: Mapping[str, bytes]) -> FileSelection:
    """Select from `files`, which are keyed by path and ordered by depth, the ones that `bundle` needs."""
    return _FileSelector(bundle, files).select_all()


def find_entry_points(files: list[CodeFile]) -> list[CodeFile]:
    """Return those of `files` that none of them imports, or none if they are too large to parse together."""
    if sum(len(code.text) for code in files) > MAX_CODE_BYTES + _MAX_HELPER_BYTES:
        return []
    imported = {part.lower() for code in files for module, _ in code.imports for part in module.split(".")}
    helpers = {f"{name}{suffix}" for name in (*imported, "__init__") for suffix in CODE_SUFFIXES}
    return [code for code in files if normalize_filename(code.path) not in helpers]


class _FileSelector:
    def __init__(self, bundle: Bundle, files: Mapping[str, bytes]) -> None:
        self._bundle, self._selection = bundle, FileSelection()
        self._files = {path: DataFile(path, data) for path, data in files.items()}
        notebooks = (get_skeleton(bundle, name) for name in bundle.spec.files if name.endswith(".ipynb"))
        required_names = frozenset().union(*(notebook.defined_names for notebook in notebooks))
        self._unused_code = {
            path: CodeFile(path, data, required_names)
            for path, data in files.items()
            if is_code(path) and normalize_filename(path) not in STARTUP_HOOKS and not is_check_file(bundle, path)
        }

    def select_all(self) -> FileSelection:
        spec, selection = self._bundle.spec, self._selection
        absent = [name for name in spec.code_files if not self._select_program(name)]
        self._guess_only_program(absent)
        replaceable = [name for name in spec.replaceable if name not in spec.data]
        for name in (*spec.other_files, *(name for name in replaceable if not is_code(name))):
            file = self._select_file(name, self._files.values())
            if file and (name in spec.files or is_edited(self._bundle, name, file.data)):
                selection.other_paths[name] = file.path
        absent = [name for name in (*absent, *spec.other_files) if name not in selection.paths]
        selection.problems += (f"{name} was not submitted." for name in absent)
        selection.has_work = any(name in selection.paths for name in spec.files)
        for name in spec.data:
            if file := self._select_file(name, self._files.values()):
                selection.data_paths[name] = file.path
        for name in replaceable:
            if is_code(name) and name not in spec.files:
                self._select_replacement(name)
        self._report_ambiguous_names()
        if self._unused_code and selection.has_work:
            self._select_helpers()
        self._report_selection()
        return selection

    def _select_file[File: CodeFile | DataFile](self, name: str, candidates: Iterable[File]) -> File | None:
        required = RequiredFile(self._bundle, name, [get_directory_prefix(self._selection.root + name)])
        return self._resolve_tie(required, match_file(required, candidates))

    def _resolve_tie[File: CodeFile | DataFile](self, required: RequiredFile, matches: list[File]) -> File | None:
        """Return one of `matches`. If they differ, it is provisional, and a blocker holds the submission for staff."""
        if not matches:
            return None
        # Of equivalent notebooks, the largest has the outputs.
        selected = max(matches, key=lambda file: len(file.data)) if required.is_program else matches[0]
        if not all(file is selected or required.is_same_version(file, selected) for file in matches):
            paths = [file.path for file in matches]
            detail = f"{format_list(paths)} are different versions of {required.name}. Keep only one."
            self._selection.blockers.append(Blocker("versions", detail, subjects=[required.name, *paths]))
        return selected

    def _reject_file(self, code: CodeFile, cause: str = "") -> None:
        problem = f"Could not use {code.path}: {cause or code.read_error}."
        self._selection.rejected_paths.add(code.path)
        self._selection.problems.append(problem)
        self._selection.blockers.append(Blocker("unreadable", problem, subjects=[code.path]))

    def _add_code(self, target: dict[str, CodeFile], name: str, code: CodeFile) -> None:
        del self._unused_code[code.path]
        if code.read_error:
            self._reject_file(code)
        else:
            target[name] = code

    def _select_program(self, name: str) -> bool:
        """Select the required script or notebook `name`, and return whether any file matches it."""
        required, files = RequiredFile(self._bundle, name), self._unused_code.values()
        matches = match_file(required, files)
        skeleton_names = get_skeleton(self._bundle, name).defined_names
        is_report = self._selection.required or not skeleton_names
        if not matches and name.endswith(".ipynb") and is_report:  # It has few definitions to be recognized by.
            matches = [code for code in files if code.is_notebook and not required.list_closest_names(code.path)]
            del matches[MAX_COMPARED_FILES:]
        code = self._resolve_tie(required, matches)
        if not code:
            return False
        same_name = (file for file in files if get_basename(file.path) == get_basename(name))
        named = next(filter(required.is_candidate, same_name), code)
        if named is not code and named.read_error and named.data.strip():  # The readable file may be an older copy.
            self._reject_file(self._unused_code.pop(named.path))
        if skeleton_names and skeleton_names.isdisjoint(code.defined_names) and not has_path_suffix(code.path, name):
            self._selection.guessed_names.add(name)
        self._add_code(self._selection.required, name, code)
        return True

    def _guess_only_program(self, absent: list[str]) -> None:
        """If no file matched, select the student's only entry point for the one of `absent` that it could be."""
        if not absent or self._selection.required or self._selection.blockers:
            return
        provided = set(map(normalize_filename, (*self._bundle.provided_files, *self._bundle.spec.replaceable)))
        files = [code for path, code in self._unused_code.items() if normalize_filename(path) not in provided]
        programs = [code for code in find_entry_points(files) if code.statements]
        if len(programs) != 1:
            return
        code = programs[0]
        name, *others = [name for name in absent if name.endswith(".ipynb") == code.is_notebook] or absent
        if not others and not RequiredFile(self._bundle, name).list_closest_names(code.path):
            self._add_code(self._selection.required, name, code)
            if code.defined_names.isdisjoint(get_skeleton(self._bundle, name).defined_names):
                self._selection.guessed_names.add(name)

    def _select_replacement(self, name: str) -> None:
        """Select the student's edited version of the provided module `name`, if there is one."""
        provided = parse_course_file(name, self._bundle.provided_files.get(name, b""))
        copies = list(filter(RequiredFile(self._bundle, name).is_candidate, self._unused_code.values()))
        edited = [code for code in copies[:MAX_COMPARED_FILES] if not code.has_same_code(provided)]
        if code := self._select_file(name, edited):
            self._add_code(self._selection.modules, name, code)

    def _select_helpers(self) -> None:
        """Select the modules that the selected code imports, directly or not, or that a pickle refers to."""
        spec, selection = self._bundle.spec, self._selection
        libraries = {*_ENGINE_LIBRARIES, *spec.packages, *spec.optional_packages}
        course_files = filter(is_code, (*self._bundle.provided_files, *spec.files, *spec.replaceable))
        visited = set(map(to_module_name, course_files))
        queue = [module for name, code in selection.code.items() for module in _list_imports(name, code)]
        queue += self._list_pickled_modules()
        files_by_name = defaultdict(list)
        for path, code in self._unused_code.items():
            files_by_name[normalize_filename(path)].append(code)
        literals = (literal for code in selection.code.values() for literal in find_string_literals(code.text))
        path_parts = {part for literal in literals for part in literal.split("/")}
        total_bytes = 0
        for parts in (module.split(".")[:_MAX_MODULE_DEPTH] for module in queue):
            for module in (".".join(parts[: index + 1]) for index in range(len(parts))):
                if module in visited or not re.fullmatch(r"\w+(?:\.\w+)*", module):
                    continue
                visited.add(module)
                required, matches = self._match_module(module, files_by_name, path_parts)
                if matches and parts[0] in libraries:
                    selection.notes.append(f"{matches[0].path} was left out, because it would shadow `{parts[0]}`.")
                elif helper := self._resolve_tie(required, matches):
                    total_bytes += 0 if helper.read_error else len(helper.text)
                    if helper.read_error or total_bytes > _MAX_HELPER_BYTES:
                        limit = f"the limit for helper modules is {_MAX_HELPER_BYTES // 1000:,} kB"
                        self._reject_file(helper, helper.read_error or limit)
                    else:
                        selection.modules[required.name] = helper
                        queue += _list_imports(required.name, helper)

    def _list_pickled_modules(self) -> list[str]:
        """Return the unused modules whose names occur in a data file: a pickle names the modules of its classes."""
        selection = self._selection
        pickles = [path for name, path in selection.other_paths.items() if get_suffix(name) in PICKLE_SUFFIXES]
        contents = [self._files[path].data for path in (*selection.data_paths.values(), *pickles)]
        paths = list(self._unused_code)[:_MAX_PICKLED_MODULES]
        modules = (to_module_name(path.removeprefix(selection.root)) for path in paths)
        return [module for module in modules if any(module.encode() in data for data in contents)]

    def _match_module(
        self, module: str, files_by_name: Mapping[str, list[CodeFile]], path_parts: set[str]
    ) -> tuple[RequiredFile, list[CodeFile]]:
        """Match `module` as a package, a script or a notebook. The code may add `path_parts` to `sys.path`."""
        root, stem = self._selection.root, module.replace(".", "/")
        options = []
        for name in (f"{stem}/__init__.py", f"{stem}.py", f"{stem}.ipynb"):
            package, files = get_directory_prefix(name), files_by_name.get(normalize_filename(name), [])
            if module.partition(".")[0] in sys.stdlib_module_names:
                files = [code for code in files if code.path == root + name]
            # An LMS drops directories, so a module in one of the assignment's packages can be anywhere.
            elif name.endswith("__init__.py") or not any(file.startswith(package) for file in self._bundle.spec.files):
                files = [code for code in files if has_path_suffix(get_directory_prefix(code.path), package)]
            files = [code for code in files if code.path.startswith(root)] or files
            directories = {get_directory_prefix(code.path) for code in files}
            on_path = [path for path in directories if path_parts.intersection(path.removeprefix(root).split("/")[:-1])]
            required = RequiredFile(self._bundle, name, [root + package] if root + package in directories else on_path)
            options.append((required, match_file(required, files)))
        return max(options, key=lambda option: [code.path == root + option[0].name for code in option[1][:1]])

    def _report_ambiguous_names(self) -> None:
        """Add a blocker for each unused file that could equally be two student files, one of which is absent."""
        selected = self._selection.paths
        ambiguous: dict[str, list[str]] = {}
        for name in sorted(self._bundle.spec.student_file_names - selected.keys()):
            required = RequiredFile(self._bundle, name)
            closest = ((path, required.list_closest_names(path)) for path in self._files)
            ambiguous |= {path: names for path, names in closest if name in names and len(names) > 1}
        for path, names in ambiguous.items():
            data = self._files[path].data
            if path not in selected.values() and all(is_edited(self._bundle, name, data) for name in names):
                detail = f"{path} could be {' or '.join(names)}. Rename it to one."
                self._selection.blockers.append(Blocker("unused", detail, subjects=[path, *names]))

    def _report_selection(self) -> None:
        selection = self._selection
        for name, path in selection.paths.items():
            if get_basename(path) != get_basename(name) or path != to_working_path(path):
                selection.notes.append(f"{path} was used as {name}.")
        for code in selection.code.values():
            for number in code.retyped_cells:
                selection.notes.append(f"{code.path}, cell {number} is not a code cell, but was read as one.")
            if location := code.conflict_location:
                detail = f"{location} has the markers of a merge conflict."
                selection.blockers.append(Blocker("unreadable", detail, subjects=[str(location)]))


def _list_imports(name: str, code: CodeFile) -> list[str]:
    """Return the absolute names of the modules that `code` imports, if its name in the sandbox is `name`."""
    modules = []
    for module, _ in code.imports:
        relative_name = module.lstrip(".")
        level = len(module) - len(relative_name)
        modules.append(".".join(filter(None, [*name.split("/")[:-level], relative_name])) if level else module)
    return modules
