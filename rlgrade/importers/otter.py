"""Reading an otter source notebook, whose raw cells open and close each question's blocks."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import yaml

from rlgrade.course.cells import MarkedCell, RawCell, get_cell_text, match_otter_boundary, replace_cell_text
from rlgrade.course.segments import split_segments
from rlgrade.errors import CommandError
from rlgrade.importers.records import CellId, ManualQuestion, SourceNotebook, SourceTest, UnsupportedTest, parse_points
from rlgrade.importers.syntax import (
    build_with_block,
    get_callee_name,
    is_assertion,
    parse_cell,
    parse_expression,
    parse_statement,
    walk_nodes,
)
from rlgrade.source import as_dict, join_source

_FENCED_BLOCK = re.compile(r"^[ \t]*```otter[ \t]*\r?\n(.*?)^[ \t]*```[ \t]*\r?$", re.MULTILINE | re.DOTALL)
_TEST_CONFIG = re.compile(r"^.*BEGIN TEST CONFIG.*\n((?s:.*?))^.*END TEST CONFIG.*\n?", re.IGNORECASE | re.MULTILINE)
_HIDDEN = re.compile(r"\A\s*#.*\bhidden\b.*\n?", re.IGNORECASE)
_IGNORED = re.compile(r"\A\s*#+\s*ignore[ \t#]*$", re.IGNORECASE | re.MULTILINE)
_SEED = re.compile(r"[ \t]*#[ \t]*SEED[ \t]*$", re.MULTILINE)
_CLIENT_LINE = re.compile(
    r"^(?:import otter|\w+ *= *otter\.Notebook\(.*\)|grader\.(?:check\w*|export|to_pdf)\(.*\)|# Initialize Otter)$\n?",
    re.MULTILINE,
)
_WRAPPERS = re.compile(r"array|tensor|Size|(?:float|u?int)\d+|str_")
_PREDICATES = re.compile(r"all|any|allclose|isclose|array_equal|equal|isinstance|callable|hasattr|bool")


@dataclass
class _Question:
    cell: CellId
    name: str
    settings: dict[str, Any]
    last_cell: CellId
    tests: dict[CellId, RawCell] = field(default_factory=dict)
    solution: dict[CellId, RawCell] = field(default_factory=dict)


def split_fenced_blocks(id: CellId, cell: RawCell) -> Iterator[tuple[CellId, RawCell]]:
    """Yield `cell`, with each of its `otter` code blocks as a raw cell of its own."""
    texts = _FENCED_BLOCK.split(get_cell_text(cell))
    if len(texts) == 1 or cell["cell_type"] == "code":
        yield id, cell
        return
    for index, text in enumerate(texts):
        if text.strip():
            part = {"cell_type": "raw", "metadata": {}} if index % 2 else cell
            yield CellId(id.number, index), part | {"source": text.strip("\r\n")}


def read_otter(cells: dict[CellId, RawCell]) -> SourceNotebook:
    """Return the tests and manual questions in `cells`. Tests leave the notebook, as they do under otter."""
    source = SourceNotebook({})
    questions: list[_Question] = []
    settings: dict[str, Any] = {}
    block = ""
    for id, cell in cells.items():
        boundary = match_otter_boundary(cell)
        if boundary and not boundary["block"]:
            settings |= _parse_settings(id, get_cell_text(cell))
        elif boundary and boundary["block"] == "QUESTION":
            if boundary["side"] == "BEGIN":
                question_settings = _parse_settings(id, get_cell_text(cell))
                name = str(question_settings.get("name") or f"cell_{id}")
                questions.append(_Question(id, name, question_settings, last_cell=id))
            elif questions:
                questions[-1].last_cell = id
        elif boundary:
            if not questions:
                raise CommandError(f"Cell {id}: `{boundary[0]}` is outside any question.")
            block = boundary["block"] if boundary["side"] == "BEGIN" else ""
            if boundary["block"] != "TESTS":
                source.cells[id] = cell
        elif _IGNORED.match(get_cell_text(cell)):
            continue
        elif block == "TESTS":
            if cell["cell_type"] == "code" and get_cell_text(cell).strip():
                questions[-1].tests[id] = cell
        elif block == "SOLUTION":
            questions[-1].solution[id] = cell
            _add_solution_cell(source, id, cell)
        else:
            _add_cell(source, id, cell)
    for question in questions:
        _add_question(source, question, as_dict(settings.get("tests")).get("ok_format", True))
    _apply_settings(source, settings)
    return source


def _add_solution_cell(source: SourceNotebook, id: CellId, cell: RawCell) -> None:
    """Otter removes only the marked lines of a code cell, so students get the whole of one that has none."""
    source.solution_cells.add(id)
    has_answer = MarkedCell(cell, split_segments(get_cell_text(cell), is_prose=False)).has_answer
    if cell["cell_type"] != "markdown" and not has_answer:
        cell = cell | {"metadata": cell["metadata"] | {"tags": [*cell["metadata"].get("tags", []), "otter_include"]}}
        source.notes.append(f"Cell {id}: it has no solution marker, so students get all of it, as under otter.")
    _add_cell(source, id, cell)


def _add_cell(source: SourceNotebook, id: CellId, cell: RawCell) -> None:
    if cell["cell_type"] != "code":
        source.cells[id] = cell
        return
    text, seed_count = _SEED.subn("", _CLIENT_LINE.sub("", get_cell_text(cell)))
    if seed_count:
        source.notes.append(f"Cell {id}: students now see the `# SEED` line, since the tests may rely on it.")
    if text.strip() or not get_cell_text(cell).strip():
        source.cells[id] = replace_cell_text(cell, text)


def _apply_settings(source: SourceNotebook, settings: dict[str, Any]) -> None:
    source.public_files = [str(name) for name in settings.get("files") or ()]
    source.private_files = [str(name) for name in settings.get("autograder_files") or ()]
    generate = as_dict(settings.get("generate"))
    keys = [key for key in ("seed", "plugins", "config_file") if settings.get(key)]
    keys += [f"generate: {key}" for key in ("points", "points_possible", "score_threshold", "seed") if key in generate]
    source.notes += (f"The assignment's setting `{key}` is not imported." for key in keys)


def _parse_settings(id: CellId, text: str) -> dict[str, Any]:
    try:
        return as_dict(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise CommandError(f"Cell {id}: its settings are not valid YAML. {error}") from None


def _add_question(source: SourceNotebook, question: _Question, is_ok_format: bool) -> None:
    source.scored_cells |= {question.cell, *question.tests}
    total, is_manual = question.settings.get("points"), question.settings.get("manual")
    location = f"Cell {question.cell}: {question.name}"
    if is_manual or (total and not question.tests):
        source.manual_questions.append(_read_manual_question(question, parse_points(question.cell, total or 0)))
        if not is_manual:
            source.notes.append(f"{location} has no tests, so a reviewer scores it.")
        elif total is None:
            source.notes.append(f"{location} is manual and states no points, so it has none, as under otter.")
        total = 0  # The question's points are the manual item's.
    configs = {id: _parse_test_config(id, cell) for id, cell in question.tests.items()}
    points = _distribute_points(question.cell, total, [config.get("points") for config in configs.values()])
    if isinstance(total, int | float) and total and abs(total - sum(points)) > 1e-3:
        source.notes.append(f"{location} states {total:g} points, but has the {sum(points):g} that its tests state.")
    for index, (id, cell) in enumerate(question.tests.items()):
        name, title = question.name, question.name
        if len(configs) > 1:
            name, title = f"{name}_{index + 1}", f"{title}, test {index + 1}"
        text = get_cell_text(cell)
        test = SourceTest(id, name, title, points[index], question.name, text, is_function=not is_ok_format)
        if question.settings.get("all_or_nothing"):
            test.all_or_nothing, test.title = True, question.name
        _read_test_code(test, cell, configs[id])
        source.tests.append(test)


def _parse_test_config(id: CellId, cell: RawCell) -> dict[str, Any]:
    config = _TEST_CONFIG.search(get_cell_text(cell))
    return _parse_settings(id, config[1]) if config else {}


def _distribute_points(id: CellId, total: Any, stated: list[Any]) -> list[float]:
    """Return each test's points by otter's rules, from the question's `total` and those `stated` by each test."""
    if isinstance(total, dict):
        total = [total.get("each", 1)] * len(stated)
    if isinstance(total, list):
        if len(total) != len(stated):
            raise CommandError(f"Cell {id}: `points` lists {len(total)} values for {len(stated)} tests.")
        return [parse_points(id, value) for value in total]
    stated_sum = sum(parse_points(id, value) for value in stated if value is not None)
    if total is None:
        total = stated_sum or 1
    share = max(0, parse_points(id, total) - stated_sum) / max(1, stated.count(None))
    exact = [share if value is None else parse_points(id, value) for value in stated]
    sums = [round(value, 4) for value in accumulate(exact, initial=0.0)]  # Three thirds must still make one point.
    return [round(after - before, 4) for before, after in pairwise(sums)]


def _read_test_code(test: SourceTest, cell: RawCell, config: dict[str, Any]) -> None:
    text, has_hidden_comment = _HIDDEN.subn("", _TEST_CONFIG.sub("", test.text))
    test.failure_message = str(config.get("failure_message") or "")
    try:
        body = parse_cell("".join(segment.solution for segment in split_segments(text, is_prose=False)))
        body = _unwrap_test_function(body) if test.is_function else _assert_saved_output(body, cell)
    except UnsupportedTest as error:
        test.error = str(error)
        return
    if has_hidden_comment or config.get("hidden"):
        test.hidden = body
    else:
        test.public = body


def _unwrap_test_function(body: list[ast.stmt]) -> list[ast.stmt]:
    """An exception-based test is a function whose parameters are names of the notebook, or `env` for them all."""
    functions = [node for node in body if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise UnsupportedTest("It defines no test function, although `ok_format` is false.")
    test = next((function for function in functions if function.name.startswith("test")), functions[-1])
    if any(parameter.arg == "env" for parameter in test.args.args):
        _EnvLookupRewriter().visit(test)
    return [*(node for node in body if not (node is test or isinstance(node, ast.Expr))), *test.body]


class _EnvLookupRewriter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Subscript(value=ast.Name(id="env"), slice=ast.Constant(value=str(name))):
                return ast.Name(name, node.ctx)
            case ast.Call(func=ast.Attribute(ast.Name(id="env"), "get"), args=[ast.Constant(value=str(name)), *_]):
                return ast.Name(name, ast.Load())
            case ast.Compare(ops=[ast.In()], comparators=[ast.Name(id="env")]):
                node.comparators = [parse_expression("globals()")]
        return self.generic_visit(node)


def _read_manual_question(question: _Question, points: float) -> ManualQuestion:
    answers = []
    for cell in question.solution.values():
        is_code = cell["cell_type"] == "code"
        text = "".join(
            segment.solution for segment in split_segments(get_cell_text(cell), is_prose=not is_code)
        ).strip()
        answers.append(f"```python\n{text}\n```" if is_code else text)
    guide = "\n\n".join(["Model answer:", *answers]) if answers else ""
    answer_cell = min(question.solution, default=question.last_cell)
    return ManualQuestion(answer_cell, question.cell, question.name, points, guide)


def _assert_saved_output(body: list[ast.stmt], cell: RawCell) -> list[ast.stmt]:
    """Return the statements in `body`, with assertions that they give the saved output of `cell`, as in OK format."""
    outputs = [as_dict(output) for output in cell.get("outputs") or ()]
    if any(output.get("output_type") == "error" for output in outputs):
        raise UnsupportedTest(
            "Its saved output is an error. Run the notebook again, or use `pytest.raises` in a check."
        )
    results = [as_dict(output.get("data")) for output in outputs if output.get("output_type") == "execute_result"]
    printed = "".join(join_source(output.get("text")) for output in outputs if output.get("name") == "stdout")
    last = body[-1].value if body and isinstance(body[-1], ast.Expr) else None
    if last and results:
        body = [*body[:-1], *_assert_displayed_value(last, join_source(results[-1].get("text/plain")))]
    elif last and _is_predicate(last):
        body = [*body[:-1], ast.Assert(last)]
    elif last and not (printed or is_assertion(last)) and cell.get("execution_count") is None:
        raise UnsupportedTest("It has no saved output to compare with. Run the notebook, save it and import it again.")
    if not printed:
        return body
    block = build_with_block(f"assert_prints({printed!r})", body)
    return [parse_statement("from rlgrade.checks.asserts import assert_prints"), block]


def _is_predicate(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare | ast.BoolOp | ast.UnaryOp) or bool(
        _PREDICATES.fullmatch(get_callee_name(node))
    )


def _assert_displayed_value(node: ast.expr, output: str) -> list[ast.stmt]:
    """Numbers are compared as numbers, so that their type and the last printed digit do not matter."""
    code = f"({ast.unparse(node)})"
    try:
        literal = _LiteralUnwrapper().visit(ast.parse(output.strip(), mode="eval")).body
        value = ast.literal_eval(literal)
    except SyntaxError, ValueError, TypeError:
        if get_callee_name(node) == "type":
            return [parse_statement(f"assert {code}.__name__ == {output.strip().rpartition('.')[2]!r}")]
        return [parse_statement(f"assert repr({code}) == {output!r}")]
    if value is True and _is_predicate(node):
        return [ast.Assert(node)]
    parts = [part.value for part in walk_nodes([literal]) if isinstance(part, ast.Constant)]
    if ... in parts:
        raise UnsupportedTest("Its saved output is cut short.")
    if not (re.search(r"array\(|tensor\(", output) or any(isinstance(part, float) for part in parts)):
        return [parse_statement(f"assert {code} == {ast.unparse(literal)}")]
    tolerance = "rtol=1e-4, atol=1e-4" if "tensor(" in output else "rtol=1e-6, atol=1e-8"
    if "tensor(" in output:
        code = f"{code}.tolist()"
    call = f"expect({code}, {ast.unparse(literal)}, {tolerance}, squeeze=False)"
    return [parse_statement("from rlgrade.checks import expect"), parse_statement(call)]


class _LiteralUnwrapper(ast.NodeTransformer):
    """`np.True_`, `np.float64(0.5)` and `array([1, 2])` as plain values."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return self.visit(node.args[0]) if node.args and _WRAPPERS.fullmatch(get_callee_name(node)) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return ast.Constant(node.attr == "True_") if node.attr in ("True_", "False_") else node
