"""Looking up the libraries that are installed."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import metadata
from importlib.util import find_spec

from packaging.utils import canonicalize_name


def find_distribution(requirement: str) -> metadata.Distribution | None:
    """Return the installed distribution that `requirement` names, or its CPU-only build, or None."""
    name = re.split(r"[^\w.-]", requirement.strip())[0]
    for candidate in (name, f"{name}-cpu"):
        with suppress(metadata.PackageNotFoundError, ValueError):
            return metadata.distribution(candidate)
    return None


def normalize_library_name(name: str) -> str:
    """Return the canonical form of the distribution `name`, which its CPU-only build shares."""
    return canonicalize_name(name).removesuffix("-cpu")


def list_missing_packages(packages: Mapping[str, str]) -> list[str]:
    """Return the requirements in `packages`, which is keyed by module name, whose module is not installed."""
    return [requirement for module, requirement in packages.items() if not find_spec(module)]


def format_install_command(requirements: Iterable[str]) -> str:
    """Return the pip command that installs `requirements`."""
    return "pip install " + " ".join(f'"{requirement}"' for requirement in requirements)
