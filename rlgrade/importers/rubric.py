"""The rubric of an imported assignment, with the same points as its source."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from rlgrade.importers.records import CellId, ManualQuestion, SourceTest
from rlgrade.importers.translate import GeneratedCheck
from rlgrade.text import format_count

WRONG_VALUE = -999  # Every answer of the wrong solution on which checks are tried.


@dataclass
class ImportedTest:
    """A test of the source notebook, with its checks or the reason why it has none."""

    source: SourceTest
    name: str
    checks: dict[str, GeneratedCheck] = field(default_factory=dict)  # By name.
    error: str = ""
    passes_skeleton: bool = False
    passes_wrong_solution: bool = False
    grouped_with: ImportedTest | None = None  # It belongs to the item of this other test.

    @property
    def location(self) -> str:
        """The test's cell, name and points, for a note."""
        return f"Cell {self.source.cell} ({self.name}, {format_count(self.source.points, 'point')})"


def reserve_name(id: str, used_names: set[str]) -> str:
    """Return a name like `id` for both an item and its checks, and add it to `used_names`."""
    stem = re.sub(r"\W+", "_", id).strip("_").removeprefix("test_") or "question"
    name, number = stem, 1
    while {name, f"{name}_hidden"} & used_names:
        number += 1
        name = f"{stem}_{number}"
    used_names |= {name, f"{name}_hidden"}
    return name


def group_tests(tests: list[ImportedTest]) -> None:
    """Group `tests` into items, so that the skeleton earns nothing and the wrong solution passes no whole question."""
    working_tests = [test for test in tests if not test.error]
    for test in working_tests:
        siblings = [other for other in working_tests if other.source.question == test.source.question]
        scored = [other for other in siblings if not other.passes_skeleton]
        if not scored:
            test.error = "The untouched skeleton passes it, as it does every other check of this question."
        elif all(other.passes_wrong_solution for other in scored):
            test.error = f"A solution whose every answer is {WRONG_VALUE} passes this question's checks."
        elif test.source.all_or_nothing and test is not scored[0]:
            test.grouped_with = scored[0]
        elif test.passes_skeleton:
            test.grouped_with = next((other for other in scored if other.source.cell > test.source.cell), scored[-1])


def build_items_and_guide(
    tests: list[ImportedTest], questions: dict[str, ManualQuestion], headings: dict[ManualQuestion, str]
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Return the items for `tests` and `questions`, in the notebook's order, and the guide for the manual ones.

    `headings` locate the answers. A test that has an error becomes a manual item, so that no points are lost.
    """
    items: list[tuple[CellId, dict[str, Any]]] = []
    guide = {}
    for test in tests:
        source = test.source
        item: dict[str, Any] = {"id": test.name, "title": source.title.rstrip("."), "points": source.points}
        if test.error and source.points:
            items.append((source.cell, item | {"manual": True}))
            guide[test.name] = f"Give the points that this test would give:\n\n```python\n{source.text.strip()}\n```"
        elif not (test.error or test.grouped_with):
            members = [other for other in tests if other is test or other.grouped_with is test]
            item["points"] = round(sum(member.source.points for member in members), 6)
            items.append((source.cell, item | {"checks": [name for member in members for name in member.checks]}))
    for id, question in questions.items():
        item = {"id": id, "title": headings[question], "points": question.points}
        items.append((question.answer_cell, item | {"manual": True, "answer": headings[question]}))
        if question.guide:
            guide[id] = question.guide
    return [item for _, item in sorted(items, key=lambda pair: pair[0])], guide


def render_assignment_toml(title: str, notebook: str, packages: dict[str, str], items: list[dict[str, Any]]) -> bytes:
    """Return assignment.toml, with `notebook` as its one file and the `title`, `packages` and `items`."""
    total = round(sum(item["points"] for item in items), 6)
    tables = [render_toml_table({"title": title, "files": [notebook], "total": total})]
    if packages:
        tables.append(f"[packages]\n{render_toml_table(packages)}")
    tables += (f"[[items]]\n{render_toml_table(item)}" for item in items)
    return "\n".join(tables).encode()


def render_toml_table(table: dict[str, Any]) -> str:
    """Return the keys and values of `table` as lines of TOML."""
    keys = {key: key if key.isascii() else _render_toml_value(key) for key in table}
    return "".join(f"{keys[key]} = {_render_toml_value(value)}\n" for key, value in table.items())


def _render_toml_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, str) and "\n" in value and not re.search(r"'''|[\x00-\x08\x0b-\x1f\x7f]", value):
        return f"'''\n{value}\n'''"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "")
