"""An imported assignment as a course in a scratch directory, where its checks are tried before they are kept."""

import ast
import copy
import subprocess
import sys
from pathlib import Path

from rlgrade.authoring.build import build_derived_files
from rlgrade.authoring.trials import build_submissions, grade_submissions, open_trial_grader
from rlgrade.course import Assignment, Course
from rlgrade.errors import CommandError
from rlgrade.files import write_atomically, write_tree
from rlgrade.importers import rubric, syntax
from rlgrade.importers.modules import NotebookDirectory
from rlgrade.importers.prefix import NotebookCode
from rlgrade.importers.records import UnsupportedTest
from rlgrade.importers.reference import build_reference, find_title, read_source, serialize_notebook
from rlgrade.importers.rubric import WRONG_VALUE, ImportedTest, reserve_name
from rlgrade.importers.translate import SCORE_ERROR, GeneratedCheck, translate_test
from rlgrade.model.grading import GradingOptions
from rlgrade.model.job_results import CheckResult
from rlgrade.sandbox.host.scratch import open_scratch_directory
from rlgrade.submissions import from_files

_IMPORTS = """\
from pathlib import Path
from rlgrade.checks.asserts import expect_equal
from rlgrade.checks.notebook import earlier_cell, live, mirror_generator, notebook_check
"""
_HANDOUT = """\
# {title}

Work through `{notebook}`, which has the questions. Run `pytest` to check your answers.

<!-- BEGIN MARKS -->
<!-- END MARKS -->
"""
# The numbers of earlier cells to prepend to a test, tried in turn until the reference passes it.
_PREFIX_CELL_COUNTS = (0, 1, 4, sys.maxsize)


class Draft:
    """The assignment `name`, as read from the source notebook at `path`."""

    def __init__(self, name: str, path: Path) -> None:
        self.name, self._directory = name, NotebookDirectory(path.parent)
        self.source = source = read_source(path)
        self.code = NotebookCode(source, self._directory)
        public_nodes = [*self.code.nodes, *(node for test in source.tests for node in test.public)]
        self._hidden_nodes = [node for test in source.tests for node in test.hidden]
        self.provided_files = self._directory.read_provided_files(source, public_nodes)
        self.packages, self.missing_packages = self._directory.find_packages([*public_nodes, *self._hidden_nodes])
        self._reference, self._headings = build_reference(source, self.code)
        used_names: set[str] = set()
        self.tests = [ImportedTest(test, reserve_name(test.id, used_names), error=test.error) for test in source.tests]
        self._questions = {reserve_name(question.id, used_names): question for question in source.manual_questions}

    @property
    def notebook_name(self) -> str:
        """The notebook is imported as a module under this name, which must not hide another module."""
        stem = self.name.replace("-", "_")
        modules = {*sys.stdlib_module_names, *self._directory.modules, *self.packages, "numpy", "gymnasium"}
        return f"{stem}_notebook.ipynb" if stem in modules else f"{stem}.ipynb"

    def write_course(self, root: Path, tests: list[ImportedTest], is_trial: bool = False) -> Assignment:
        """Write a course at `root` with the checks of `tests`. If `is_trial`, it has no manual questions."""
        items, guide = rubric.build_items_and_guide(tests, {} if is_trial else self._questions, self._headings)
        if not items:
            raise CommandError("Nothing in this notebook carries points or can be checked.")
        title = find_title(self.source) or self.name
        working_tests = [test for test in tests if not test.error]
        public_files = self._build_check_files(working_tests, False, is_trial) | {
            "assignment.toml": rubric.render_assignment_toml(title, self.notebook_name, self.packages, items),
            "handout.md": _HANDOUT.format(title=title, notebook=self.notebook_name).encode(),
        }
        private_files = self._build_check_files(working_tests, True, is_trial)
        if guide:
            private_files["guide.toml"] = rubric.render_toml_table(guide).encode()
        write_tree(root / "assignments" / self.name, self.provided_files | public_files)
        write_tree(root / "reference" / self.name, {self.notebook_name: self._reference})
        write_tree(root / "graders" / self.name, private_files)
        for path, data in build_derived_files(Course(root)[self.name]).items():
            write_atomically(path, data)
        return Course(root)[self.name]

    def _build_check_files(self, tests: list[ImportedTest], is_hidden: bool, is_trial: bool) -> dict[str, bytes]:
        checks = {name: check for test in tests for name, check in test.checks.items() if check.is_hidden == is_hidden}
        if not checks:
            return {}
        files = self._directory.read_files(name for check in checks.values() for name in check.data_files)
        if is_hidden:
            modules = self._directory.read_imported_modules(self._hidden_nodes)
            files |= {name: data for name, data in modules.items() if name not in self.provided_files}
        files["test_hidden.py" if is_hidden else "test_public.py"] = render_checks_file(checks, is_trial)
        return {f"checks/{name}": data for name, data in files.items()}


def render_checks_file(checks: dict[str, GeneratedCheck], is_trial: bool = False) -> bytes:
    """Return a formatted module with `checks`, by name. If `is_trial`, it has their trial bodies."""
    imports = sorted({line for check in checks.values() for line in check.imports})
    functions = (check.render_function(name, is_trial) for name, check in checks.items())
    code = "\n".join([_IMPORTS, *imports, *functions]).encode()
    return _run_ruff(_run_ruff(code, "check", "--select=F401,I", "--fix-only"), "format")


def _run_ruff(code: bytes, *command: str) -> bytes:
    options = ["--isolated", "--no-cache", "--quiet", "--line-length=120", "-"]
    ruff = [sys.executable, "-P", "-m", "ruff", *command, *options]
    return subprocess.run(ruff, input=code, capture_output=True, check=True).stdout


def generate_checks(draft: Draft) -> None:
    """Give each test of `draft` checks that the reference passes, or else the error with the longest prefix."""
    tests = [test for test in draft.tests if not test.error]
    for cell_count in _PREFIX_CELL_COUNTS:
        if changed_tests := [test for test in tests if _update_checks(test, draft.code, cell_count)]:
            _run_checks(draft, changed_tests)
        tests = [test for test in tests if test.checks and test.error not in ("", SCORE_ERROR)]


def _update_checks(test: ImportedTest, code: NotebookCode, cell_count: int) -> bool:
    """Translate `test` with a prefix of `cell_count` cells of `code`, and return whether that gave it new checks."""
    source, checks = test.source, {}
    try:
        if source.public and (not source.hidden or any(map(syntax.is_assertion, syntax.walk_nodes(source.public)))):
            checks[test.name] = translate_test(source, False, code, cell_count)
        if source.hidden:
            checks[f"{test.name}_hidden"] = translate_test(source, True, code, cell_count)
        if not checks:
            raise UnsupportedTest("It has no code.")
    except UnsupportedTest as error:
        test.error = test.error or str(error)
        return False
    if checks == test.checks:
        return False
    test.checks, test.error = checks, ""
    return True


def _run_checks(draft: Draft, tests: list[ImportedTest]) -> None:
    """Record on each of `tests` whether the reference, the skeleton and the wrong solution pass it."""
    with open_scratch_directory() as directory:
        assignment = draft.write_course(directory, tests, is_trial=True)
        submissions = build_submissions(assignment, ["reference", "skeleton"])
        wrong_files = {draft.notebook_name: _build_wrong_solution(draft.code)}
        submissions.append(from_files("wrong", assignment.bundle, wrong_files))
        with open_trial_grader(Course(directory), jobs=1) as grader:
            results = grade_submissions(grader, GradingOptions(assignment.bundle, train=False), submissions)
    checks = {id: {check.name: check for check in results[id].job_results.check_results} for id in results}
    for test in tests:
        failures = {
            id: [checks_by_name[name] for name in test.checks if checks_by_name[name].status != "passed"]
            for id, checks_by_name in checks.items()
        }
        test.error = _describe_failure(failures["reference"][0]) if failures["reference"] else ""
        test.passes_skeleton, test.passes_wrong_solution = not failures["skeleton"], not failures["wrong"]


def _build_wrong_solution(code: NotebookCode) -> bytes:
    """Return a notebook in which each function and variable that students write gives WRONG_VALUE."""
    texts: list[str] = []
    for statement in code.statements:
        node = copy.deepcopy(statement.node)
        if statement.is_answer and not isinstance(node, syntax.SCOPES):
            texts += (f"{name} = {WRONG_VALUE}" for name in sorted(syntax.find_bound_names([node])))
            continue
        for function in ast.walk(node):
            if isinstance(function, ast.FunctionDef) and ast.unparse(function) not in code.skeleton_code:
                function.body = syntax.parse_cell("pass" if function.name == "__init__" else f"return {WRONG_VALUE}")
        texts.append(ast.unparse(node))
    return serialize_notebook([{"cell_type": "code", "metadata": {}, "source": text} for text in texts], {})


def _describe_failure(check: CheckResult) -> str:
    check = check.scored_result or check
    if check.reason == SCORE_ERROR:
        return SCORE_ERROR
    reason = f"The reference fails it as a check. {' '.join(check.reason.split())[:300]}"
    return f"{reason} Expected {check.expected}, got {check.actual}." if check.expected else reason
