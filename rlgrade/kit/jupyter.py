"""Runs a kit's `pytest` from a notebook, and shows the report under the cell."""

import codecs
import html
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rlgrade.errors import CommandError
from rlgrade.kit.compatibility import REPORT_FILE
from rlgrade.kit.contents import CONTENTS_PATH

_FRAME_STYLE = "width: 100%; height: 42rem; border: 1px solid #8884; border-radius: 6px; resize: vertical"


@dataclass(frozen=True)
class InlineReport:
    """A report that a notebook displays in an iframe."""

    page: str
    path: Path

    def _repr_html_(self) -> str:
        """Return an iframe, which isolates the report's styles from the notebook's."""
        page = html.escape(self.page.replace('href="#', 'href="about:srcdoc#'))  # Else a link would load the notebook.
        return f'<iframe title="Report" sandbox="allow-scripts" style="{_FRAME_STYLE}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        return f"Open {self.path}"


def run_pytest(options: Sequence[str]) -> InlineReport | None:
    """Run pytest with `options` in the enclosing kit, and return its report, or None if it wrote none."""
    kit = _find_kit()
    report = kit / REPORT_FILE
    previous_time = _get_modification_time(report)
    command = [sys.executable, "-m", "pytest", "-q", *options]
    with subprocess.Popen(
        command, cwd=kit, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while chunk := os.read(process.stdout.fileno(), 4096):
            print(decoder.decode(chunk), end="", flush=True)
    if _get_modification_time(report) == previous_time:
        return None
    return InlineReport(report.read_text(encoding="utf-8"), report)


def _find_kit() -> Path:
    for directory in (Path.cwd(), *Path.cwd().parents):
        if (directory / CONTENTS_PATH).is_file():
            return directory
    raise CommandError(f"{Path.cwd()} is not in a kit. Go to the kit's directory first, with `%cd DIRECTORY`.")


def _get_modification_time(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None
