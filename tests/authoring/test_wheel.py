"""The modules in a kit's wheel."""

import ast
import io
import zipfile
from pathlib import PurePosixPath

from tiny_course import SIGNS

from rlgrade.authoring.wheel import STAFF_MODULES, build_kit_wheel

STAFF_PACKAGES = tuple(f"rlgrade.{name.removesuffix('.py')}." for name in STAFF_MODULES)


def read_modules(wheel):
    with zipfile.ZipFile(io.BytesIO(wheel.data)) as archive:
        paths = [PurePosixPath(name) for name in archive.namelist() if name.endswith(".py")]
        return {
            ".".join(path.with_suffix("").parts).removesuffix(".__init__"): archive.read(str(path)) for path in paths
        }


def test_kit_wheel_has_every_module_that_plugin_imports():
    sources = read_modules(build_kit_wheel(SIGNS))
    assert "rlgrade.authoring" not in sources
    reached_modules = ["rlgrade.kit.plugin"]
    for module in reached_modules:
        for node in ast.walk(ast.parse(sources[module])):
            if isinstance(node, ast.ImportFrom):
                names = {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
                assert not any(f"{name}.".startswith(STAFF_PACKAGES) for name in names), module
                reached_modules += (names & sources.keys()).difference(reached_modules)
    assert "rlgrade.scoring" in reached_modules
