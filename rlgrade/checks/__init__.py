"""The API for writing checks. See docs/checks.md."""

from rlgrade.checks.cases import cases
from rlgrade.checks.comparison import advise, expect, numbers, one_of, require
from rlgrade.sandbox.host.session import StudentError

__all__ = ["StudentError", "advise", "cases", "expect", "numbers", "one_of", "require"]
