"""Hints for common exceptions. If a message has several possible causes, the student's code must confirm the hint."""

import ast
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class ErrorHint(NamedTuple):
    """A hint, and the regular expressions that select it."""

    message_pattern: str  # Matches the exception's type name and message.
    text: str
    line_pattern: str = ""  # Matches the student's line that raised the exception.


ARRAY_TO_SCALAR_HINT = "An array with an axis is not a number to NumPy, even if it holds only one."
_HINTS = [
    ErrorHint(r"No module named 'gym'", "Gym is now Gymnasium: write `import gymnasium as gym`."),
    ErrorHint(
        r"too many values to unpack \(expected 4",
        "`env.step` returns five values: `observation, reward, terminated, truncated, info`.",
        line_pattern=r"\.step\(",
    ),
    ErrorHint(
        r"object has no attribute 'seed'",
        "Environments are now seeded with `env.reset(seed=...)`.",
        line_pattern=r"(?i)env\w*(\.unwrapped)?\.seed\(",
    ),
    ErrorHint(
        r"module 'tensorflow' has no attribute "
        r"'(placeholder|Session|InteractiveSession|get_variable|global_variables_initializer|contrib)'",
        "That is TensorFlow 1. In TensorFlow 2, build a `keras.Model` and call it on tensors, with no session.",
    ),
    ErrorHint(r"not recognized: \{'lr':|`lr` is deprecated", "Keras optimisers take `learning_rate=`, not `lr=`."),
    ErrorHint(
        r"y_true: \['\*', '\*'.*\ny_pred: \*|inputs=\['tf\.Tensor[^']*', 'tf\.Tensor|expects 1 .*received \d+ input",
        "Keras reads a Python list as several inputs or outputs, and not as one batch. Give it an array.",
    ),
    ErrorHint(
        r"^ValueError: Unrecognized data type: x=",
        "The inputs, the labels and the weights must each be an array, and not a Python list.",
        line_pattern=r"\.fit\(",
    ),
    ErrorHint(
        r"No gradients provided for any variable",
        "No chain of TensorFlow operations that the tape recorded leads from these weights to the loss.",
    ),
    ErrorHint(
        r"Can't call numpy\(\) on Tensor that requires grad",
        "NumPy cannot pass a gradient on, so stay in torch wherever the result is to be learnt from. "
        "Only a result that needs no gradient, such as an action, belongs under `torch.no_grad()`.",
    ),
    ErrorHint(
        r"module 'numpy' has no attribute '(float|int|bool|object)'",
        "NumPy has dropped this alias: write plain `float`, `int`, `bool` or `object`.",
    ),
    ErrorHint(r"only 0-dimensional arrays can be converted", ARRAY_TO_SCALAR_HINT),
    ErrorHint(
        r"^NameError: name '\w+' is not defined$",
        "Code sees only its function's own arguments and variables, and what the file has defined or imported, "
        "in exactly that spelling.",
    ),
    ErrorHint(r"not compiled with CUDA|No CUDA GPUs", "There is no GPU here: test `torch.cuda.is_available()` first."),
    ErrorHint(r"^EOFError: EOF when reading a line", "Graded code has no standard input, so it cannot call `input()`."),
    ErrorHint(r"^BdbQuit", "A `breakpoint()` works only under `pytest --in-process`."),
    ErrorHint(r"^MemoryError|can't allocate memory", "The code exceeded its memory limit."),
    ErrorHint(r"can't start new thread", "The code exceeded its limit on threads."),
    ErrorHint(r"File too large", "The code exceeded its limit on the size of a file or of its output."),
    ErrorHint(
        r"^FileNotFoundError",
        "Only your code and small settings files are copied to where it runs. Create directories with `os.makedirs`.",
    ),
    ErrorHint(
        r"^PermissionError",
        "Graded code can use only its own directory. It has no network access, and cannot start programs.",
    ),
]
# The errors of NumPy, PyTorch and Python for an `(observation, info)` pair. They also have other causes.
_RESET_PAIR_ERROR = re.compile(
    r"inhomogeneous shape.*\(2,\)|expected sequence of length \d+ at dim 1 \(got 0\)|np\.ndarray \(got tuple\)"
    r"|unhashable type: 'dict'"
)
_RESET_HINT = "The code keeps the whole result of `env.reset()`, which is two values: `observation, info`."


def find_hint(failure: str, line: str, statements: Iterable[ast.AST], variables: Mapping[str, object]) -> str:
    """Return the hint for `failure`, an exception's kind and message, or an empty string.

    `line` is the student's innermost line, `variables` are those in its scope, and `statements` are those
    of the student's files in the traceback.
    """
    may_be_reset_error = _RESET_PAIR_ERROR.search(failure) or _misuses_reset_result(failure, line, variables)
    if may_be_reset_error and _has_unsplit_reset(statements):
        return _RESET_HINT
    for hint in _HINTS:
        if re.search(hint.message_pattern, failure) and re.search(hint.line_pattern, line):
            return hint.text
    return ""


def _misuses_reset_result(failure: str, line: str, variables: Mapping[str, object]) -> bool:
    """Return whether `failure` is about a value, and `line` names an `(observation, info)` in `variables`."""
    values = (variables.get(name) for name in re.findall(r"\w+", line))
    has_pair = any(type(value) is tuple and len(value) == 2 and isinstance(value[1], dict) for value in values)
    return has_pair and bool(re.match(r"(Type|Value|Index|Runtime)Error|AttributeError: 'tuple'", failure))


def _has_unsplit_reset(statements: Iterable[ast.AST]) -> bool:
    """Return whether the result of a reset is passed on, or assigned to a name that is never unpacked or indexed."""
    nodes = [node for statement in statements for node in ast.walk(statement)]
    if any(isinstance(node, ast.Call) and any(map(_is_reset, node.args)) for node in nodes):
        return True
    uses = [node for node in nodes if isinstance(node, ast.Assign | ast.Subscript)]
    unpacked_names = {ast.unparse(node.value) for node in uses if _is_unpacking(node)}
    assignments = [node for node in uses if isinstance(node, ast.Assign) and not _is_unpacking(node)]
    return any(_is_reset(node.value) and ast.unparse(node.targets[0]) not in unpacked_names for node in assignments)


def _is_unpacking(node: ast.Assign | ast.Subscript) -> bool:
    if isinstance(node, ast.Subscript):
        return ast.unparse(node.slice) == "0"
    return isinstance(node.targets[0], ast.Tuple | ast.List)


def _is_reset(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and bool(re.search(r"(?i)env\w*\.reset$", ast.unparse(node.func)))
