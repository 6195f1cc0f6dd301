"""The flags that need no execution. Each kind is raised at most once."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

from rlgrade.files import compute_digest
from rlgrade.model.bundle import Bundle
from rlgrade.model.hashing import hash_content, hash_facts
from rlgrade.model.submission import Flag
from rlgrade.source import CONFIG_SUFFIXES, to_module_name
from rlgrade.submissions.code_file import CodeFile, get_skeleton, parse_course_file
from rlgrade.submissions.filenames import get_basename, is_code
from rlgrade.submissions.kit_files import find_kit_version, is_check_file, is_edited, is_template_file
from rlgrade.submissions.protected import find_violations
from rlgrade.submissions.selection import STARTUP_HOOKS, FileSelection
from rlgrade.text import format_list


class _RuleViolation(NamedTuple):
    subject: str  # The path, location or statement that `text` quotes.
    text: str


# Each violation is keyed by what a verdict on it judges, which a moved line or a renamed file does not change.
_Violations = dict[str, _RuleViolation]


def find_static_flags(bundle: Bundle, selection: FileSelection, files: Mapping[str, bytes]) -> list[Flag]:
    """Return the flags for the rules of `bundle` that `selection`, or any other of the submitted `files`, breaks."""
    imports = _find_forbidden_imports(bundle, selection)
    blocks = _find_changed_blocks(bundle, selection)
    overrides = _find_ignored_overrides(bundle, selection, files)
    notebooks = _find_unexecuted_notebooks(bundle, selection)
    flags = []
    for kind, summary, violations, hash_keys in [
        ("import", "Imports that the assignment does not allow", imports, hash_content),
        ("protected", "DO NOT MODIFY blocks differ from the skeleton", blocks, hash_facts),
        ("provided", "Ignored, since the course supplies its own", overrides, hash_content),
        ("not-run", "Saved without having been run", notebooks, hash_content),
    ]:
        if violations:
            message = f"{summary}: {format_list([violation.text for violation in violations.values()], 5)}."
            subjects = [violation.subject for violation in violations.values()]
            flags.append(Flag(kind, message, content_hash=hash_keys(*sorted(violations)), subjects=subjects))
    return flags


def _find_forbidden_imports(bundle: Bundle, selection: FileSelection) -> _Violations:
    spec = bundle.spec
    if spec.rules.imports is None:
        return {}
    allowed = ["", "rlgrade", *spec.rules.imports]
    allowed += (module for name in spec.code_files for module, _ in get_skeleton(bundle, name).imports)
    allowed += map(to_module_name, (*bundle.provided_files, *spec.files, *selection.modules))
    allowed_packages = {module.partition(".")[0] for module in allowed} | sys.stdlib_module_names
    violations: _Violations = {}
    for code in selection.code.values():
        for module, location in code.imports:
            package = module.partition(".")[0]
            if package not in allowed_packages:
                violations.setdefault(package, _RuleViolation(str(location), f"`{package}` ({location})"))
    return violations


def _find_changed_blocks(bundle: Bundle, selection: FileSelection) -> _Violations:
    return {
        compute_digest(name, *violation): _RuleViolation(violation.statement, f"{code.path}: {violation}")
        for name, code in selection.required.items()
        for violation in find_violations(get_skeleton(bundle, name), code)
    }


def _find_ignored_overrides(bundle: Bundle, selection: FileSelection, files: Mapping[str, bytes]) -> _Violations:
    """Find edited checks, edited provided code and settings, and startup hooks."""
    fixed_names = {}
    if bundle.code_version.startswith(find_kit_version(files).partition("-")[0]):  # An older kit differs unedited.
        for name in bundle.files.keys() - bundle.spec.student_file_names:
            if is_code(name) or (name in bundle.provided_files and name.endswith(CONFIG_SUFFIXES)):
                fixed_names[selection.root + name] = name
    used_paths = {code.path for code in selection.code.values()}
    violations = {}
    for path, data in files.items():
        is_hook = get_basename(path) in STARTUP_HOOKS
        if path in fixed_names and path not in used_paths:
            if _has_effective_edit(bundle, fixed_names[path], data):
                violations[compute_digest(fixed_names[path], data)] = _RuleViolation(path, f"{path} (edited)")
        elif is_hook and not is_check_file(bundle, path) and not is_template_file(bundle, path, data):
            violations[compute_digest(get_basename(path), data)] = _RuleViolation(path, path)
    return violations


def _has_effective_edit(bundle: Bundle, name: str, data: bytes) -> bool:
    if data != bundle.files[name] and is_code(name):
        return not CodeFile(name, data).has_same_code(parse_course_file(name, bundle.files[name]))
    return is_edited(bundle, name, data)


def _find_unexecuted_notebooks(bundle: Bundle, selection: FileSelection) -> _Violations:
    if not any(item.manual for item in bundle.spec.items):  # Only a reviewer needs the saved outputs.
        return {}
    return {
        name: _RuleViolation(code.path, code.path)
        for name, code in selection.required.items()
        if code.is_notebook and code.text.strip() and not any(cell.was_run for cell in code.cells)
    }
