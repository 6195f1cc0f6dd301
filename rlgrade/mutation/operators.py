"""The table of mutation operators, in tiers. An operator in a lower tier reverses a more common fault.

A row is a tier, a function of mutators.py and that function's arguments. In a pattern, a capital letter matches any
expression. A template can use those letters, and placeholders such as UNUSED, which range over the variables in scope.
"""

import ast
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from rlgrade.model.job_results import SourceLocation
from rlgrade.mutation.child import Patch
from rlgrade.mutation.context import DATA, FLOATS, NUMBERS, TENSORS, MutationContext
from rlgrade.mutation.mutators import (
    Replacement,
    define_missing_name,
    insert_assignment,
    insert_element,
    insert_keyword,
    insert_statement,
    insert_training_step,
    move_statement,
    negate_value,
    regroup_operands,
    remove_element,
    remove_operation,
    remove_statement,
    rename_variables,
    replace_assignment,
    replace_constant,
    replace_name,
    replace_operator,
    replace_slice,
    replace_variable,
    reuse_constant,
    reuse_expression,
    rewrite_pattern,
    swap_elements,
    swap_nesting,
    wrap_result,
    wrap_value,
)
from rlgrade.mutation.names import OPPOSITE_NAMES, RELATED_NAMES
from rlgrade.mutation.program import MutableStatement, Node, count_reads, iter_expressions

_VARIABLE = ast.Name | ast.Attribute | ast.Subscript

OPERATORS: list[tuple[Any, ...]] = [
    # Tier 1: a token for its opposite.
    (1, replace_variable, _VARIABLE, lambda new: new.is_unused and new.is_local),
    (1, replace_operator, "+ -, * /, < >, <= >=, < <=, > >=, == !=, and or, & |"),
    (1, replace_name, OPPOSITE_NAMES),
    (1, replace_constant, bool, lambda value: [not value]),
    (1, replace_constant, int, lambda value: [value - 1, value + 1] if value < 10 else []),
    (1, rewrite_pattern, "A is B", "A is not B", "A == B"),
    (1, rewrite_pattern, "A is not B", "A is B", "A != B"),
    (1, rewrite_pattern, "A in B", "A not in B"),
    (1, rewrite_pattern, "A not in B", "A in B"),
    # Tier 2: a token for a related one, or a sign.
    (2, replace_operator, "+ *, - *, - /, * **, * @, / //, // %, < >=, > <=, == >=, == <=, ^ **"),
    (2, replace_name, RELATED_NAMES),
    (2, replace_constant, int, lambda value: [0, 1, -1, 2] if value < 10 else []),
    (2, replace_constant, float, lambda value: [0.0, 1.0, 0.5, 2.0]),
    (2, rewrite_pattern, "-A", "A"),
    (2, rewrite_pattern, "~A", "A"),
    (2, rewrite_pattern, "not A", "A"),
    (2, rewrite_pattern, "1 - A", "A"),
    (2, rewrite_pattern, "A - B", "B - A"),
    (2, rewrite_pattern, "A / B", "B / A"),
    (2, rewrite_pattern, "A if B else C", "C if B else A"),
    (2, rewrite_pattern, "A += B", "A = B"),
    (2, rewrite_pattern, "A -= B", "A = B"),
    (2, rewrite_pattern, "A *= B", "A = B"),
    (2, rewrite_pattern, "break", "continue"),
    (2, rewrite_pattern, "continue", "break"),
    (2, replace_assignment, "+=", "-=", "*=", "/="),
    (2, replace_variable, _VARIABLE, lambda new: new.has_same_owner and new.has_same_type),
    (2, replace_variable, _VARIABLE, lambda new: new.has_similar_name and new.has_compatible_type),
    (2, define_missing_name),
    (2, swap_elements, True),
    (2, replace_slice),
    (2, negate_value),
    # Tier 3: any other token, or an operation that is extra or that uses an unused variable.
    (3, replace_variable, _VARIABLE | ast.Constant, lambda new: new.is_unused and new.has_compatible_type),
    (3, replace_variable, _VARIABLE, lambda new: new.has_compatible_type and (new.is_local or new.has_same_owner)),
    (3, replace_variable, _VARIABLE, lambda new: new.has_same_type),
    (3, replace_operator, "+ /, * //, / %, * %, == <, == >, != <, != >, ^ |, ^ &, + |, / **"),
    (3, replace_constant, int, lambda value: [value // 2, value * 2, value - 2, value + 2, value - 1, value + 1, 1]),
    (3, replace_constant, float, lambda value: [value / 2, value * 2, value / 10, value * 10, 1 - value, 1e-8]),
    (3, reuse_constant),
    (3, remove_operation),
    (3, remove_element),
    (3, regroup_operands),
    (3, insert_keyword),
    (3, rewrite_pattern, "A @ B", "B @ A"),
    (3, rewrite_pattern, "A ** B", "B ** A"),
    (3, rewrite_pattern, "A % B", "B % A"),
    (3, rewrite_pattern, "[A] * B", "[A for _ in range(B)]"),
    (3, rewrite_pattern, "A.pop()", "A.pop(0)"),
    (3, rewrite_pattern, "A + B", "A + UNUSED * B", "UNUSED * A + B", "A + B * (1 - 1 * FLAG)"),
    (3, wrap_value, {"int"}, "X + 1", "X - 1"),
    (3, wrap_value, {"bool", *FLOATS}, "1 - X"),
    (3, wrap_value, {"torch"}, "X.detach()"),
    (3, wrap_value, {"tf"}, "LIB.stop_gradient(X)"),
    (3, wrap_value, {"function"}, "X()"),
    (3, wrap_result, TENSORS, "X.mean()", "X.sum()", "LIB.squeeze(X)"),
    (3, wrap_result, {"array", "list"}, "X[::-1]", "X.copy()"),
    (3, wrap_result, FLOATS, "abs(X)", "X ** 2", "LIB.exp(X)"),
    (3, insert_training_step),
    # Tier 4: a missing operation, or a misplaced one.
    (4, rewrite_pattern, "A * (B + C)", "B + A * C"),
    (4, rewrite_pattern, "(A + B) * C", "A * C + B"),
    (4, rewrite_pattern, "A + B * C", "B * (A + C)", "C * (A + B)"),
    (4, wrap_value, NUMBERS, "X * 2", "X * 0.5"),
    (4, replace_variable, _VARIABLE, lambda new: new.is_local or new.has_same_owner or new.has_similar_name),
    (4, replace_variable, ast.Constant | ast.Call, lambda new: new.has_same_type),
    (4, replace_constant, int, lambda value: [0.5, float(value), 255]),
    (4, replace_constant, type(None), lambda _: ["relu", "sigmoid", "softmax", "tanh"]),
    (4, replace_constant, str, lambda value: [None] if value in RELATED_NAMES else []),
    (4, swap_elements, False),
    (4, swap_nesting),
    (4, rename_variables),
    (4, move_statement),
    (4, remove_statement),
    (4, insert_element),
    (4, insert_assignment),
    (4, rewrite_pattern, "A += B", "A = A + B"),
    (4, rewrite_pattern, "A.append(B)", "A.insert(0, B)"),
    (4, rewrite_pattern, "A.insert(0, B)", "A.append(B)"),
    (4, rewrite_pattern, "A[B]", "A[:, B]", "A[..., B]"),
    (4, wrap_value, NUMBERS, "X * UNUSED", "X / UNUSED", "X + UNUSED", "X - UNUSED", "X * (1 - 1 * FLAG)"),
    (4, wrap_value, {"bool"}, "X or FLAG", "X and FLAG", "X and not FLAG"),
    (4, wrap_value, {"list", *TENSORS}, "X[INDEX]"),
    (4, wrap_result, {"int", "float"}, "max(X, FLOAT)", "min(X, FLOAT)", "int(X)", "X % INT"),
    (4, wrap_result, {"array", "torch"}, "X.sum(-1)", "X.T", "LIB.amax(X, -1)"),
    (4, wrap_result, {"torch"}, "X.clone()", "X.float()", "X.long()", "X.item()", "X.relu()"),
    (4, wrap_result, {"tf"}, "LIB.reduce_mean(X)", "LIB.reduce_sum(X)", "LIB.reduce_sum(X, -1)", "X.numpy()"),
    (4, wrap_result, TENSORS, "X[..., 0]", "X[:, None]", "X[None]", "X[0]"),
    (4, wrap_result, FLOATS, "LIB.sqrt(X)", "LIB.log(X)"),
    (4, wrap_result, {"list"}, "list(X)", "LIB.array(X)", "LIB.mean(X)", "len(X)", "X[0]", "X[-1]", "X.values"),
    (4, wrap_result, {"object", "function", "dict"}, "__import__('copy').deepcopy(X)", "list(X)[::-1]"),
    (4, insert_statement, "SEQUENCE.clear()", "SEQUENCE.append(UNUSED)", "INT += 1"),
    # Tier 5: a missing term, or a different expression.
    (5, reuse_expression),
    (5, replace_variable, ast.expr, lambda new: new.has_same_type or (new.is_unused and new.has_compatible_type)),
    (5, rewrite_pattern, "1", "1 + FLOAT", "1 - FLOAT"),
    (5, rewrite_pattern, "0", "ELEMENT"),
    (5, rewrite_pattern, "range(A)", "range(1, A + 1)"),
    (5, rewrite_pattern, "A(B, C)", "A(B + 1, C + 1)", "A(B - 1, C - 1)"),
    (5, rewrite_pattern, "A(B, C, D)", "A(B, C + 1, D + 1)", "A(B, C - 1, D - 1)"),
    (5, wrap_value, {"int"}, "len(SEQUENCE)", "0", "1", "X * INT", "range(X)", "float(X)"),
    (5, wrap_value, {"array", "torch"}, "X | FLAG", "X & ~FLAG"),
    (5, wrap_value, FLOATS, "X + 1e-8", "X + 1", "X - 1", "1 / X", "0.0", "X * FLOAT", "X / FLOAT"),
    (5, wrap_result, {"float"}, "LIB.sin(X)", "LIB.cos(X)", "max(X, 0)", "min(X, 1)"),
    (5, wrap_result, {"array", "torch"}, "X.max()", "X.argmax()", "X.mean(-1)"),
    (5, wrap_result, {"array"}, "X.astype(float)", "X.astype(int)", "X.item()"),
    (5, wrap_result, {"torch"}, "X.tanh()", "X.softmax(-1)", "X.flip(0)"),
    (5, wrap_result, {"array", "list"}, "X[:-1]", "X[1:]", "sum(X)", "max(X)"),
    (5, wrap_result, DATA, "FUNCTION(X)", "FUNCTION(X, UNUSED, OTHER)"),
    (
        5,
        wrap_value,
        FLOATS,
        "X + NUMBER",
        "X - NUMBER",
        "X * NUMBER",
        "X / NUMBER",
        "X + FLOAT * UNUSED",
        "X - FLOAT * UNUSED",
    ),
    (5, insert_statement, "METHOD()", "SEQUENCE.reverse()", "INT = 0", "NUMBER = UNUSED"),
]
INSERTIONS = {wrap_value, wrap_result, negate_value, insert_keyword, insert_training_step}


class Mutant(NamedTuple):
    """One change of `statement`, made by the operator at index `row` of OPERATORS."""

    statement: MutableStatement
    replacement: Replacement
    tier: int
    row: int

    @property
    def location(self) -> SourceLocation:
        node = self.replacement.first if isinstance(self.replacement.first, ast.expr) else self.statement.node
        return self.statement.top_level.locate_node(node, self.replacement.has_span)

    @property
    def source(self) -> str:
        """The whole top-level statement, after the change."""
        top_level, (first, last, text, _) = self.statement.top_level, self.replacement
        return top_level.splice_source(top_level.tree, first, last, text)

    @property
    def patch(self) -> Patch:
        return self.statement.top_level.create_patch(self.source)


def generate_mutants(context: MutationContext) -> Iterator[Mutant]:
    """Yield each distinct mutant of the statement of `context`, in the order of OPERATORS.

    A mutant that leaves a local variable unused moves up one tier, since correct code seldom has such a variable.
    """
    statement = context.statement
    nodes: list[Node] = [statement.node, *iter_expressions(statement.node)]
    sole_reads = {node: _find_sole_reads(node, context) for node in nodes}
    seen = {Replacement(node, node, form.format(context.get_source(node))) for node in nodes for form in ("{}", "({})")}
    for row, (tier, mutate, *arguments) in enumerate(OPERATORS):
        for node in nodes:
            for result in mutate(node, context, *arguments):
                replacement = Replacement(node, node, result) if isinstance(result, str) else result
                if replacement not in seen:
                    seen.add(replacement)
                    leaves_unused = not sole_reads[node] <= set(re.findall(r"\w+", replacement.text))
                    yield Mutant(statement, replacement, tier + leaves_unused, row)


def _find_sole_reads(node: Node, context: MutationContext) -> set[str]:
    """Return the local variables that are read in `node` and nowhere else."""
    counts = count_reads(node)
    return {name for name in context.local_names & counts.keys() if counts[name] == context.read_counts[name]}
