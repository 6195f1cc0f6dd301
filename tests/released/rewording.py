"""A copy of the engine in which the messages about flags, blockers and failed checks are all worded differently."""

import ast
import re
import shutil
from pathlib import Path

import rlgrade

REWORDED_MODULES = ("checks/*", "late_days/*", "lms/*", "scoring/*", "submissions/*", "sandbox/child/failures")


class _Reworder(ast.NodeTransformer):
    """Replaces the spaces between words with tildes, except in patterns and in comparisons."""

    def visit_Constant(self, node):
        if isinstance(node.value, str):
            node.value = re.sub("(?<=[a-z]) (?=[a-z])", "~", node.value)
        return node

    def visit_Call(self, node):
        return node if ast.unparse(node.func).startswith("re.") else self.generic_visit(node)

    def visit_Compare(self, node):
        return node


def write_reworded_engine(directory):
    """Write the package `rlgrade` into `directory`, and return that."""
    package = shutil.copytree(Path(rlgrade.__file__).parent, directory / "rlgrade")
    for pattern in REWORDED_MODULES:
        for path in package.glob(f"{pattern}.py"):
            path.write_text(ast.unparse(_Reworder().visit(ast.parse(path.read_bytes()))), encoding="utf-8")
    return directory
