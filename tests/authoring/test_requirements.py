"""The versions that a kit requires, on platforms marker_line than the grader's."""

import re
import subprocess
import sys

import pytest
from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from tiny_course import SIGNS

from rlgrade.authoring.requirements import describe_grader_environment, render_requirements
from rlgrade.kit.environment import GraderEnvironment, Library, find_version_mismatches

COLAB = {"sys_platform": "linux", "platform_machine": "x86_64", "python_version": "3.13"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that installs a distribution's metadata ahead of the installed distributions."""
    monkeypatch.syspath_prepend(tmp_path)

    def install_metadata(name, version):
        dist_info = tmp_path / f"{re.sub('[-.]', '_', name)}-{version}.dist-info"
        dist_info.mkdir()
        classifier = "Classifier: Programming Language :: Python :: 3"
        (dist_info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{classifier}.9\n{classifier}.14\n")

    return install_metadata


def render_lines(*packages):
    spec = replace(SIGNS.spec, packages={f"module{index}": text for index, text in enumerate(packages)})
    return list(render_requirements(spec, describe_grader_environment(spec)))


def get_allowed_versions(lines, name, **machine):
    """Return the versions of `name` that `lines` allow on `machine`, or None if they exclude the library."""
    requirements = [parsed for parsed in map(Requirement, lines) if parsed.name == name]
    active = [parsed for parsed in requirements if not parsed.marker or parsed.marker.evaluate(COLAB | machine)]
    return SpecifierSet(",".join(str(parsed.specifier) for parsed in active)) if active else None


def test_render_requirements_pins_version_on_colab_and_bounds_it_elsewhere(install):
    install("torch", "2.13.0+cpu")
    lines = render_lines("torch>=2.2")
    versions = ["2.2.2", "2.11.0+cu128", "2.13.0+cu128", "2.13.1", "2.14.0"]
    assert list(get_allowed_versions(lines, "torch").filter(versions)) == ["2.13.0+cu128"]
    assert list(get_allowed_versions(lines, "torch", sys_platform="win32").filter(versions)) == [
        "2.11.0+cu128",
        "2.13.0+cu128",
    ]
    assert "2.16.0" in get_allowed_versions(lines, "torch", python_version="3.15")
    assert get_allowed_versions(lines, "torch", sys_platform="darwin") is None
    assert get_allowed_versions(lines, "torch", sys_platform="darwin", platform_machine="arm64")


@pytest.mark.parametrize("requirement", ["torch==2.13.0+cpu", "torch>=2.14", "torch==2.5.1"])
def test_render_requirements_always_allows_grader_version(install, requirement):
    install("torch", "2.13.0+cpu")
    assert "2.13.0" in get_allowed_versions(render_lines(requirement), "torch")


def test_render_requirements_uses_version_of_cpu_only_build(install):
    install("framework-cpu", "2.22.1")
    assert get_allowed_versions(render_lines("framework>=2.16"), "framework") == ">=2.16,<=2.22.1,==2.22.1"


def test_render_requirements_has_no_upper_bound_on_newer_python(install):
    install("framework", "2.22.1")
    assert get_allowed_versions(render_lines("framework>=2.16"), "framework", python_version="3.15") == ">=2.16"


def test_render_requirements_keeps_urls_extras_and_markers():
    packages = ["git+https://example.org/env.git", "absent[extra]>=1; sys_platform == 'linux'"]
    url_line, marker_line = render_lines(*packages)[-2:]
    assert url_line == packages[0] and Requirement(marker_line) == Requirement(packages[1])


@pytest.mark.parametrize(("version", "is_installed"), [("2.3.10.5", False), ("2.4.0", True)])
def test_render_requirements_excludes_platform_only_for_known_versions(install, version, is_installed):
    install("ufal.pybox2d", version)
    lines = render_lines("ufal.pybox2d>=2.3.10.5")
    assert get_allowed_versions(lines, "ufal.pybox2d")
    assert bool(get_allowed_versions(lines, "ufal.pybox2d", python_version="3.15")) == is_installed


@pytest.mark.parametrize(
    ("name", "version", "machine"),
    [("mujoco", "4.2.0", {"sys_platform": "darwin"}), ("keras", "3.16.0", {"python_version": "3.15"})],
)
def test_render_requirements_excludes_library_without_build(install, name, version, machine):
    install(name, version)
    assert (
        get_allowed_versions(render_lines(name), name)
        and get_allowed_versions(render_lines(name), name, **machine) is None
    )


@pytest.mark.parametrize(("version", "is_refused"), [("2.2.2", True), ("2.5.1", False)])
def test_intel_mac_is_refused_without_supported_build(install, tmp_path, version, is_refused):
    install("torch", version)
    script = """
import platform, sys
from rlgrade.kit.environment import GraderEnvironment, Library, explain_unsupported_platform
sys.platform, platform.machine = "darwin", lambda: "x86_64"
print(explain_unsupported_platform(GraderEnvironment((3, 11), [], [Library("torch", ">=2.4", "2.13.0")])))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert ("not made for an Intel Mac" in output) == is_refused


@pytest.mark.parametrize(("version", "is_reported"), [("2.12.0", True), ("2.13.0+cu128", False), ("2.14.0", True)])
def test_find_version_mismatches_reports_other_version(install, version, is_reported):
    install("framework", version)
    grader = GraderEnvironment((3, 11), [], [Library("framework", ">=2.4", "2.13.0")])
    assert ('pip install "framework==2.13.0"' in "".join(find_version_mismatches(grader, []))) == is_reported


@pytest.mark.parametrize("imported_modules", [[], ["numpy"]])
def test_find_version_mismatches_compares_optional_library_only_if_imported(imported_modules):
    grader = GraderEnvironment((3, 11), [], [Library("numpy", "", "1.0", optional=True)])
    assert len(list(find_version_mismatches(grader, imported_modules))) == len(imported_modules)
