"""The functions behind the rows of the operator table. Each yields source texts that could replace `node`."""

import ast
import builtins
import itertools
import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import cache
from typing import Any, NamedTuple

from rlgrade import source
from rlgrade.mutation.context import DATA, NUMBERS, TENSORS, MutationContext, to_category
from rlgrade.mutation.names import MISSING_KEYWORDS
from rlgrade.mutation.program import Node, is_value

_MAX_ELEMENT_COUNT = 10
_MIN_NAME_SIMILARITY = 0.65
_SIMPLE_STATEMENT = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr | ast.Return


class Replacement(NamedTuple):
    """`text` in place of the code from `first` to `last`."""

    first: Node
    last: Node
    text: str
    has_span: bool = True  # False if it adds a statement, since the student's line then has nothing to highlight.


class Substitution(NamedTuple):
    """How a variable relates to the code that it would replace."""

    is_unused: bool
    is_local: bool
    has_same_owner: bool  # Both are local, both are global, or both are members of one object.
    has_same_type: bool  # For tensors, this includes the shape.
    has_compatible_type: bool
    has_similar_name: bool


def replace_operator(node: Node, context: MutationContext, pairs: str) -> Iterator[str]:
    """Replace an operator with its partner in any of the comma-separated `pairs`, both as a token and in the tree."""
    match node:
        case ast.BinOp(left=left, right=right) | ast.AugAssign(target=left, value=right):
            pass
        case ast.Compare(left=left, comparators=[right, *_]) | ast.BoolOp(values=[left, right, *_]):
            pass
        case _:
            return
    left_text, right_text = context.get_source(left), context.get_source(right)
    prefix, suffix = context.top_level.splice_source(node, left, right, "\0").split("\0")
    infix = context.get_source(node)[len(prefix + left_text) : -len(right_text + suffix)]
    symbol = infix.strip("() =" if isinstance(node, ast.AugAssign) else "() ")
    for pair in pairs.split(", "):
        for old, new in itertools.permutations(pair.split()):
            if old == symbol:
                yield prefix + left_text + infix.replace(old, new) + right_text + suffix
                is_nested = any(isinstance(near, ast.BinOp) for near in (left, right, context.get_parent(node)))
                if isinstance(node, ast.BinOp) and is_nested and pair not in ("+ -", "* /"):  # Precedence changes.
                    yield f"({context.format_operand(left)} {new} {context.format_operand(right)})"


def replace_assignment(node: Node, context: MutationContext, *symbols: str) -> Iterator[str]:
    """Make an assignment to an existing variable augmented with each of `symbols`, or a lone `==` an assignment."""
    match node:
        case ast.Assign(targets=[target], value=value) if context.get_source(target) not in context.get_source(value):
            if isinstance(target, ast.Subscript) or context.get_source(target) in context.variable_types:
                yield from (f"{context.get_source(target)} {new} {context.get_source(value)}" for new in symbols)
        case ast.Expr(value=ast.Compare(ops=[ast.Eq()])):
            yield context.get_source(node).replace("==", "=", 1)


def negate_value(node: Node, context: MutationContext) -> Iterator[str]:
    """Insert `not`, `~` or a minus, except where negating the enclosing operation or changing its operator is equal."""
    parent = context.get_parent(node)
    if context.get_category(node) == "bool" or getattr(parent, "test", None) is node:
        if not isinstance(node, ast.Compare):
            yield from rewrite_pattern(node, context, "X", "not X")
    elif "bool" in context.get_type(node):
        yield from rewrite_pattern(node, context, "X", "~X")
    elif not isinstance(getattr(parent, "op", None), ast.Mult | ast.Div | ast.USub):
        yield from wrap_value(node, context, NUMBERS, "-X")


def regroup_operands(node: Node, context: MutationContext) -> Iterator[str]:
    """Move the parentheses between two nested binary operations, as in `a * b + c` and `a * (b + c)`."""
    splice = context.top_level.splice_source
    if isinstance(node, ast.BinOp):
        for inner, side in ((node.left, "right"), (node.right, "left")):
            if isinstance(inner, ast.BinOp):
                middle = getattr(inner, side)
                outer_text = splice(node, inner, inner, context.format_operand(middle))
                yield f"({splice(inner, middle, middle, f'({outer_text})')})"


def replace_name(node: Node, context: MutationContext, names: dict[str, list[str]]) -> Iterator[str]:
    """Replace a library name, a keyword or a string with its alternatives in `names`."""
    match node:
        case ast.Attribute(value=owner, attr=name) if context.get_source(owner) != "self":
            missing = context.trace.missing_attributes.get(context.top_level.node_ids[owner], ())
            yield from (f"{context.format_operand(owner)}.{new}" for new in names.get(name, ()) if new not in missing)
        case ast.Name(id=name) if name not in context.local_names:
            yield from names.get(name, ())
        case ast.Constant(value=str(name)):
            yield from map(repr, names.get(name, ()))
        case ast.Call(keywords=keywords):
            for name in (keyword.arg or "" for keyword in keywords):
                yield from (context.get_source(node).replace(f"{name}=", f"{new}=") for new in names.get(name, ()))


def replace_constant(node: Node, context: MutationContext, constant_type: type, get_values: Callable) -> Iterator[str]:
    """Replace a constant of `constant_type` with each of `get_values(constant)`."""
    if isinstance(node, ast.Constant) and type(node.value) is constant_type:
        yield from (f"({value!r})" for value in get_values(node.value) if repr(value) != repr(node.value))


def reuse_constant(node: Node, context: MutationContext) -> Iterator[str]:
    """Replace a number or an identifier string with another one from the same top-level statement."""
    if isinstance(node, ast.Constant) and " " not in context.get_source(node):
        values = (other.value for other in ast.walk(context.top_level.tree) if isinstance(other, ast.Constant))
        yield from (f"({value!r})" for value in values if type(value) is type(node.value) and " " not in repr(value))


def replace_variable(
    node: Node, context: MutationContext, node_type: type, accept: Callable[[Substitution], bool]
) -> Iterator[str]:
    """Replace an instance of `node_type` with each variable, attribute or item for which `accept` is true."""
    text, parent = context.get_source(node), context.get_parent(node)
    if not isinstance(node, node_type) or (text == "self" and isinstance(parent, ast.Attribute)):
        return
    candidates = {name: (name, type_name) for name, type_name in context.variable_types.items()}
    match node:
        case ast.Attribute(value=owner) | ast.Subscript(value=owner) if text not in candidates:
            form = "{}.{}" if isinstance(node, ast.Attribute) else "{}[{!r}]"
            members = context.get_member_types(owner).items()
            candidates = {form.format(context.get_source(owner), key): (key, type_name) for key, type_name in members}
    old_type = context.get_type(parent.value if isinstance(parent, ast.Assign) else node)
    old_type = old_type or context.variable_types.get(text, "")
    has_raised = isinstance(parent, ast.expr) and not context.get_type(parent)  # Then its type may be the fault.
    old_owner, old_name = _split_variable(text, context)
    for candidate, (name, new_type) in candidates.items():
        categories = {to_category(old_type), to_category(new_type)}
        is_related_type = len(categories) == 1 or categories <= {"bool", *NUMBERS} or categories <= {"list", *TENSORS}
        new_owner, new_name = _split_variable(candidate, context)
        substitution = Substitution(
            is_unused=context.is_unused(name),
            is_local=name in context.local_names,
            has_same_owner=old_owner == new_owner,
            has_same_type=old_type == new_type or (categories <= TENSORS and old_type.split(")")[0] in new_type),
            has_compatible_type=has_raised or not old_type or is_related_type,
            has_similar_name=SequenceMatcher(None, old_name, new_name).ratio() > _MIN_NAME_SIMILARITY,
        )
        if "module" not in categories and accept(substitution):
            yield candidate


def _split_variable(text: str, context: MutationContext) -> tuple[str, str]:
    """Return the object or the scope that holds the variable `text`, and its name there in lower case."""
    owner, _, name = text.replace("[", ".").rpartition(".")
    return owner or ("<local>" if name in context.local_names else "<global>"), name.lower()


def define_missing_name(node: Node, context: MutationContext) -> Iterator[str]:
    """Replace an assignment target with a variable, or an attribute of `self`, that is read and never assigned."""
    if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
        others = [other for other in ast.walk(context.top_level.tree) if isinstance(other, type(node))]
        defined = {context.get_source(other) for other in others if not is_value(other)}
        defined |= {*context.variable_types, *context.local_names, *dir(builtins)}
        scope = (
            others if isinstance(node, ast.Attribute) else [item for item in others if item in context.function_nodes]
        )
        names = map(context.get_source, scope)
        yield from (name for name in names if name not in defined and re.fullmatch(r"(self\.)?\w+", name))


def rename_variables(node: Node, context: MutationContext) -> Iterator[str]:
    """Throughout a statement's expression, exchange two variables, or replace a repeated one with an unused one."""
    if not (is_value(node) and isinstance(context.get_parent(node), ast.stmt)):
        return
    text = context.get_source(node)
    words = re.split(r"([\w.]+)", text)
    names = [word for word in dict.fromkeys(words) if to_category(context.variable_types.get(word, "")) in DATA]
    mappings = [{old: new, new: old} for old, new in itertools.combinations(names[:_MAX_ELEMENT_COUNT], 2)]
    for new in context.expand_template("UNUSED", node, {}):
        mappings += [{old: new} for old in names if words.count(old) > 1]
    yield from ("".join(mapping.get(word, word) for word in words) for mapping in mappings)


def reuse_expression(node: Node, context: MutationContext) -> Iterator[str]:
    """Replace a variable or a constant with another expression of the same type from its function."""
    if isinstance(node, ast.Name | ast.Constant) and to_category(context.get_type(node)) in DATA:
        operations = (
            other for other in context.function_nodes if isinstance(other, ast.Call | ast.Subscript | ast.BinOp)
        )
        for other in operations:
            if context.get_type(other) == context.get_type(node) and node not in ast.walk(other):
                yield context.format_operand(other)


def _get_operands(node: Node, context: MutationContext) -> list[ast.expr]:
    """Return the non-constant data that the operation `node` takes."""
    operands = []
    match node:
        case ast.BinOp(left=left, right=right) | ast.IfExp(body=left, orelse=right):
            operands = [left, right]
        case ast.BoolOp(values=values):
            operands = values
        case ast.UnaryOp(operand=value) | ast.Subscript(value=value) | ast.Attribute(value=value, attr="T" | "data"):
            operands = [value]
        case ast.Call(func=ast.Attribute(value=value)) if context.get_category(value) in DATA:
            operands = [value]
        case ast.Call(args=arguments):
            operands = arguments[:2]
    operands = [operand for operand in operands if is_value(operand) and not isinstance(operand, ast.Constant)]
    return [operand for operand in operands if is_value(node) and context.get_category(operand) in DATA]


def remove_operation(node: Node, context: MutationContext) -> Iterator[str]:
    """Replace an operation with one of its operands."""
    yield from map(context.format_operand, _get_operands(node, context))


def swap_nesting(node: Node, context: MutationContext) -> Iterator[str]:
    """Apply two nested operations in the other order, as in `mean(x) ** 2` and `mean(x ** 2)`."""
    splice = context.top_level.splice_source
    for inner in _get_operands(node, context):
        for operand in _get_operands(inner, context):
            outer_text = splice(node, inner, inner, context.format_operand(operand))
            yield f"({splice(inner, operand, operand, f'({outer_text})')})"


def _get_elements(node: Node) -> list[ast.expr]:
    """Return the arguments of a call, or the elements of a list or a tuple, unless there are too many to permute."""
    elements = getattr(node, "elts", [])
    if isinstance(node, ast.Call):
        elements = [*node.args, *(keyword.value for keyword in node.keywords)]
    return elements if len(elements) <= _MAX_ELEMENT_COUNT else []


def _format_elements(node: Node, context: MutationContext, texts: list[str], *keywords: str) -> str:
    """Return the call, list or tuple `node` with the elements `texts`, of which empty ones are omitted."""
    if isinstance(node, ast.Call):
        labels = [""] * len(node.args) + [f"{keyword.arg}=" if keyword.arg else "**" for keyword in node.keywords]
        arguments = [label + text for label, text in zip(labels, texts, strict=False) if text]
        return f"{context.get_source(node.func)}({', '.join([*arguments, *keywords])})"
    joined = "".join(f"{text}, " for text in texts if text)
    if isinstance(node, ast.List):
        return f"[{joined}]"
    return joined if isinstance(context.get_parent(node), ast.Subscript) else f"({joined})"


def swap_elements(node: Node, context: MutationContext, same_type: bool) -> Iterator[str]:
    """Swap two arguments or elements. If `same_type`, their type categories must be equal."""
    elements = _get_elements(node)
    for first, second in itertools.combinations(range(len(elements)), 2):
        if not same_type or context.get_category(elements[first]) == context.get_category(elements[second]):
            texts = list(map(context.get_source, elements))
            if texts[first] != texts[second]:
                texts[first], texts[second] = texts[second], texts[first]
                yield _format_elements(node, context, texts)


def remove_element(node: Node, context: MutationContext) -> Iterator[str]:
    """Remove one argument or element."""
    texts = list(map(context.get_source, _get_elements(node)))
    for index in range(len(texts)):
        yield _format_elements(node, context, [*texts[:index], "", *texts[index + 1 :]])


def insert_element(node: Node, context: MutationContext) -> Iterator[str]:
    """Add an unused variable after an argument or an element, or an activation after a linear layer."""
    if node in _get_elements(context.get_parent(node) or node):  # type: ignore[arg-type]
        is_layer = isinstance(node, ast.Call) and context.get_source(node.func).endswith("Linear")
        for template in ["X, __import__('torch').nn.ReLU()"] if is_layer else ["X, UNUSED", "UNUSED, X"]:
            yield from context.expand_template(template, node, {"X": context.get_source(node)})


def insert_keyword(node: Node, context: MutationContext) -> Iterator[str]:
    """Add one of the function's MISSING_KEYWORDS to a call."""
    if isinstance(node, ast.Call):
        present = {"axis" if keyword.arg == "dim" else keyword.arg for keyword in node.keywords}
        texts = list(map(context.get_source, _get_elements(node)))
        for template in MISSING_KEYWORDS.get(context.get_source(node.func).rpartition(".")[2], ()):
            if template.partition("=")[0] not in present:
                keywords = context.expand_template(template, node, {})
                yield from (_format_elements(node, context, texts, keyword) for keyword in keywords)


def replace_slice(node: Node, context: MutationContext) -> Iterator[str]:
    """Exchange, mirror, remove or add the bounds and the step of a slice."""
    if isinstance(node, ast.Slice):
        bounds = [context.format_operand(part) if part else "" for part in (node.lower, node.upper, node.step)]
        lower, upper, step = bounds
        variants = [[upper, lower, step], [upper and f"-{upper}", lower and f"-{lower}", step], [lower, step, upper]]
        for index, default in enumerate(["1", "-1", "-1"]):
            variants.append([*bounds[:index], "" if bounds[index] else default, *bounds[index + 1 :]])
        yield from (":".join(variant) for variant in variants if variant != bounds)


def _get_block(node: Node, context: MutationContext) -> list:
    """Return the block that contains `node`. It is empty for an expression or a top-level statement."""
    parent = context.get_parent(node)
    return next((block for block in source.get_child_blocks(parent) if node in block), []) if parent else []


def move_statement(node: Node, context: MutationContext) -> Iterator[Replacement]:
    """Swap a statement with the previous one, or move it into or out of an adjacent block."""
    block, parent = _get_block(node, context), context.get_parent(node)
    if not block or not isinstance(node, _SIMPLE_STATEMENT):
        return
    text, indent, index = context.get_source(node), " " * node.col_offset, block.index(node)
    if index:
        previous = block[index - 1]
        if hasattr(previous, "body"):
            yield Replacement(node, node, f"    {text}")
        if node is block[-1] and parent is not context.function:
            yield Replacement(previous, node, f"{context.get_source(previous)}\n{indent[4:]}{text}")
        if isinstance(previous, _SIMPLE_STATEMENT | ast.For | ast.While | ast.If | ast.With):
            yield Replacement(previous, node, f"{text}\n{indent}{context.get_source(previous)}")
    elif isinstance(parent, ast.For | ast.While) and block is parent.body and len(block) > 1:
        header, _, *body = context.get_source(parent).split("\n")
        yield Replacement(parent, parent, "\n".join([text, indent[4:] + header, *body]))


def remove_statement(node: Node, context: MutationContext) -> Iterator[str]:
    """Remove a simple statement of a function, or exchange `if` and `while`."""
    if isinstance(node, ast.If | ast.While) and not node.orelse:
        yield f"{'while' if isinstance(node, ast.If) else 'if'} {context.get_source(node).partition(' ')[2]}"
    elif isinstance(node, _SIMPLE_STATEMENT | ast.Break | ast.Continue) and context.statement.function:
        yield "pass"


def insert_assignment(node: Node, context: MutationContext) -> Iterator[str]:
    """Keep a value that a statement discards: return it, assign it to a variable, or assign it to an attribute."""
    text = context.get_source(node)
    match node:
        case ast.Expr(value=value) if context.get_type(value) != "none":
            yield f"return {text}"
            names = (context.get_source(child) for child in ast.walk(value) if isinstance(child, ast.expr))
            yield from (f"{name} = {text}" for name in names if name in context.variable_types)
        case ast.Assign(targets=[ast.Name(id=name)]) if context.is_unused(name):
            yield from (f"self.{text}", f"return {text.partition(' = ')[2]}")


def insert_training_step(node: Node, context: MutationContext) -> Iterator[Replacement]:
    """Add `zero_grad`, `backward` or `step` next to another of those calls, if the function lacks it."""
    text = context.get_source(node)
    templates = {}
    if isinstance(node, ast.Expr) and ".backward(" in text:
        templates = {"zero_grad": "OPTIMIZER.zero_grad(); X", "step": "X; OPTIMIZER.step()"}
    elif isinstance(node, ast.Expr) and ".step(" in text:
        templates = {"backward": "UNUSED.backward(); X"}
    for method, template in templates.items():
        for new in () if context.read_counts[method] else context.expand_template(template, node, {"X": text}):
            yield Replacement(node, node, new, has_span=False)


def insert_statement(node: Node, context: MutationContext, *templates: str) -> Iterator[Replacement]:
    """Add each of `templates` at the end of a block, or before its `return`. Other positions are mostly equivalent."""
    if node in _get_block(node, context)[-1:]:
        text, separator = context.get_source(node), "\n" + " " * node.col_offset
        for template in templates:
            for added in context.expand_template(template, node, {}):
                lines = (added, text) if isinstance(node, ast.Return) else (text, added)
                yield Replacement(node, node, separator.join(lines), has_span=False)


def rewrite_pattern(node: Node, context: MutationContext, pattern: str, *templates: str) -> Iterator[str]:
    """Replace a node that matches `pattern` with each of `templates`."""
    bindings: dict[str, ast.expr] = {}
    tree = _parse_pattern(pattern)
    if _match_pattern(tree, node, bindings):
        texts = {name: context.format_operand(value) for name, value in bindings.items()}
        for template in templates:
            yield from (
                f"({text})" if is_value(node) else text for text in context.expand_template(template, node, texts)
            )


def wrap_value(node: Node, context: MutationContext, categories: set[str], *templates: str) -> Iterator[str]:
    """Replace a value X whose type is in `categories` with each of `templates`."""
    is_skipped = isinstance(node, ast.Constant) or getattr(context.get_parent(node), "func", None) is node
    if is_value(node) and not is_skipped and context.get_category(node) in categories:
        yield from rewrite_pattern(node, context, "X", *templates)


def wrap_result(node: Node, context: MutationContext, categories: set[str], *templates: str) -> Iterator[str]:
    """Do as `wrap_value` does, but skip a variable's only read, which wrapping its assigned value covers."""
    targets = [other.targets[0] for other in context.function_nodes if isinstance(other, ast.Assign)]
    if isinstance(node, ast.Name) and context.read_counts[node.id] == 1:
        is_returned = isinstance(context.get_parent(node), ast.Return)
        if not is_returned and node.id in map(context.get_source, targets):
            return
    yield from wrap_value(node, context, categories, *templates)


@cache
def _parse_pattern(pattern: str) -> ast.AST:
    statement = ast.parse(pattern).body[0]
    return statement.value if isinstance(statement, ast.Expr) else statement


def _match_pattern(pattern: Any, node: Any, bindings: dict[str, ast.expr]) -> bool:
    if isinstance(pattern, ast.Name) and pattern.id.isupper():
        bindings[pattern.id] = node
        return isinstance(node, ast.expr) and not isinstance(node, ast.Starred)
    if isinstance(pattern, ast.AST):
        fields = (field for field in pattern._fields if field != "ctx")
        pairs = ((getattr(pattern, field), getattr(node, field)) for field in fields)
        return type(pattern) is type(node) and all(_match_pattern(*pair, bindings) for pair in pairs)
    if isinstance(pattern, list):
        return len(pattern) == len(node) and all(map(_match_pattern, pattern, node, itertools.repeat(bindings)))
    return pattern == node
