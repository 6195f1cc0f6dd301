"""The extension point of the student's process."""

import subprocess
import sys

import pytest

from rlgrade.extensions import CHILD_PLUGINS

LIST_MODULES = """
import sys
import rlgrade.sandbox.child.server
print(*sys.modules)
rlgrade.sandbox.child.plugins.load_plugin_classes()
print(*sys.modules)
"""


@pytest.fixture(scope="module")
def imported_modules():
    """The modules that the server imports, and those after it has loaded the plugins."""
    output = subprocess.run([sys.executable, "-c", LIST_MODULES], capture_output=True, text=True, check=True).stdout
    return [set(line.split()) for line in output.splitlines()]


def test_server_imports_no_feature(imported_modules):
    features = {".".join(name.split(".")[:2]) for name in CHILD_PLUGINS}
    assert imported_modules[0] & features == set()


def test_plugins_import_nothing_of_the_host(imported_modules):
    assert imported_modules[1] & {"rlgrade.sandbox.host", "rlgrade.checks", "rlgrade.scoring", "pytest"} == set()
