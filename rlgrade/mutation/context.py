"""What mutation operators know about one statement: its syntax tree, its runtime types and its variables."""

import ast
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from rlgrade.mutation.child import ExecutionTrace
from rlgrade.mutation.program import MutableStatement, ParsedProgram, count_reads, is_value

# Sets of type categories, as in ExecutionTrace.
TENSORS = {"array", "torch", "tf"}
FLOATS = {"float", *TENSORS}
NUMBERS = {"int", *FLOATS}
DATA = {"bool", "list", *NUMBERS}
_PLACEHOLDER = re.compile(r"(?<![.\w])[A-Z]+\b")
_FLAG_NAME = re.compile("done|termin|trunc", re.IGNORECASE)
_LIBRARIES = {"torch": "torch", "tf": "tensorflow"}


def to_category(type_name: str) -> str:
    """Return the first word of `type_name`, such as "int" or "torch"."""
    return type_name.partition(" ")[0]


class MutationContext:
    """The context of `statement` in `program`, with the types that `trace` recorded."""

    def __init__(self, program: ParsedProgram, statement: MutableStatement, trace: ExecutionTrace) -> None:
        self.program, self.statement, self.trace = program, statement, trace
        self.top_level = statement.top_level
        self.get_source, self.get_parent = self.top_level.get_source, self.top_level.parents.get
        functions = (node for node in self.iter_ancestors(statement.node) if isinstance(node, ast.FunctionDef))
        self.function: ast.AST = next(functions, statement.node)
        self.function_nodes = list(ast.walk(self.function))
        self.local_names = {node.arg for node in self.function_nodes if isinstance(node, ast.arg)}
        self.local_names |= {
            node.id for node in self.function_nodes if isinstance(node, ast.Name) and not is_value(node)
        }

    def iter_ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes that enclose `node`, innermost first."""
        while parent := self.get_parent(node):
            yield (node := parent)

    def format_operand(self, node: ast.expr) -> str:
        """Return the source of `node`, in parentheses if it can have them."""
        return f"({self.get_source(node)})" if is_value(node) else self.get_source(node)

    def get_type(self, node: ast.AST) -> str:
        """Return the runtime type of `node`, or "" if it produced no value."""
        if isinstance(node, ast.Constant):
            return "none" if node.value is None else type(node.value).__name__
        return self.trace.value_types.get(self.top_level.node_ids[node], "")

    def get_category(self, node: ast.AST) -> str:
        """Return the type category of `node`. If it produced no value, infer one from its descendants."""
        categories = {to_category(self.get_type(child)) for child in ast.walk(node)} & TENSORS
        return to_category(self.get_type(node)) or max(categories, default="float")

    def get_member_types(self, node: ast.AST) -> dict[str, str]:
        """Return the types of the attributes, or of the items, of the value of `node`."""
        return self.trace.member_types.get(self.top_level.node_ids[node], {})

    def is_unused(self, variable: str) -> bool:
        """Return whether nothing reads `variable`: its function if it is local, or else the whole program."""
        name = variable.partition("[")[0]
        if name in self.local_names:
            return not self.read_counts[name]
        return not self.program.read_counts[name.rpartition(".")[2]]

    @cached_property
    def read_counts(self) -> Counter[str]:
        """The reads of each name in the function, except those that only update the name itself."""
        counts = count_reads(self.function)
        for node in self.function_nodes:
            match node:
                case ast.Assign(targets=[ast.Name(id=name) | ast.Subscript(value=ast.Name(id=name))]):
                    counts[name] -= count_reads(node)[name]
        return counts

    @cached_property
    def variable_types(self) -> dict[str, str]:
        """The type of each variable in scope, and of each attribute of the objects that the function uses."""
        types = dict(self.trace.variable_types.get(self.statement.id, {}))
        for node in ast.walk(self.statement.node):  # A comprehension has its own scope.
            if isinstance(node, ast.Name) and self.get_type(node):
                types.setdefault(node.id, self.get_type(node))
        types = dict.fromkeys(self._loop_variables, "int") | types
        for node in self.function_nodes:
            if isinstance(node, ast.Name) and node.id in types and types[node.id] != "dict":
                types |= {f"{node.id}.{name}": member for name, member in self.get_member_types(node).items()}
        return {name: types[name] for name in types if re.fullmatch(r"[^\W\d][\w.]*", name) and name != "_"}

    @cached_property
    def _loop_variables(self) -> list[str]:
        nodes = (*self.iter_ancestors(self.statement.node), *ast.walk(self.statement.node))
        targets = [node.target for node in nodes if isinstance(node, ast.For | ast.comprehension)]
        return [node.id for target in targets for node in ast.walk(target) if isinstance(node, ast.Name)]

    def _select_variables(self, categories: set[str]) -> list[str]:
        names = (name for name, type_name in self.variable_types.items() if to_category(type_name) in categories)
        return sorted(names, key=lambda name: name not in self.local_names)

    @cached_property
    def _placeholder_values(self) -> dict[str, list[str]]:
        indices = [name for name in self._loop_variables if self.variable_types.get(name) == "int"]
        sequences = self._select_variables({"list", *TENSORS})
        sequences = [name for name in sequences if name.partition(".")[0] in self.local_names]
        elements = [f"{sequence}[{index}]" for sequence in sequences for index in indices]
        data, objects = self._select_variables(DATA) + elements, self._select_variables({"object", "function"})
        # Lists are left out, since multiplying one by a large integer exhausts memory.
        unused = [name for name in data if self.is_unused(name) and self.variable_types.get(name) != "list"]
        return {
            "NUMBER": self._select_variables(NUMBERS),
            "INT": self._select_variables({"int"}),
            "FLOAT": self._select_variables({"float"}),
            "FLAG": [name for name in data if self.variable_types.get(name) == "bool" or _FLAG_NAME.search(name)],
            "UNUSED": unused,
            "OTHER": unused,
            "INDEX": indices,
            "SEQUENCE": sequences,
            "ELEMENT": elements,
            "FUNCTION": [name for name in objects if self.variable_types[name] == "function function"],
            "METHOD": [name for name in objects if self.variable_types[name] == "function method"],
            "OPTIMIZER": [name for name in objects if "opt" in name],
        }

    def expand_template(self, template: str, node: ast.AST, bindings: dict[str, str]) -> Iterator[str]:
        """Yield `template` for each assignment of variables to the placeholders that `bindings` lacks.

        LIB is the library of the value of `node`, whatever the student has imported.
        """
        choices = {name: [text] for name, text in bindings.items()}
        for name in _PLACEHOLDER.findall(template):
            if name == "LIB":
                choices[name] = [f"__import__({_LIBRARIES.get(self.get_category(node), 'numpy')!r})"]
            elif name not in choices:
                choices[name] = self._placeholder_values[name]
        format_string = _PLACEHOLDER.sub(r"{\g<0>}", template)
        for values in itertools.product(*choices.values()):
            yield format_string.format_map(dict(zip(choices, values, strict=True)))
