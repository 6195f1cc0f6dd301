"""Renders a Jinja template as a self-contained HTML page.

A template extends `base.html`, fills its `title`, `body` and optionally `style` blocks, and can import `macros.html`.
Every string that it prints is HTML-escaped and passed through `sanitize_text`.
"""

import hashlib
import re
from base64 import b64encode
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from markupsafe import Markup, escape

from rlgrade import __version__
from rlgrade.scoring.run_notes import format_time_use
from rlgrade.text import format_count, sanitize_text

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
STATUS_LABELS = {
    "passed": "Passed",
    "partial": "Partial",
    "failed": "Failed",
    "todo": "To do",
    "skipped": "Skipped",
    "pending": "Pending",
    "error": "Grader error",
    "complete": "Complete",
}
_DEFAULT_CSP = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_INLINE_CODE = re.compile(r"`([^`\n]+)`")


def render_page(template: Path, /, *, script: Path | None = None, allow: str = "", **values: object) -> str:
    """Render `template` with `values`. `script` is the only JavaScript that the page may run.

    `allow` holds Content-Security-Policy directives that override the defaults, such as "connect-src 'self'".
    """
    code, script_directive = _load_script(script) if script else ("", "")
    directives = filter(None, map(str.strip, f"{_DEFAULT_CSP};{script_directive};{allow}".split(";")))
    policy = "; ".join({directive.split()[0]: directive for directive in directives}.values())
    return _create_environment(template.parent).get_template(template.name).render(values, policy=policy, script=code)


def format_inline_code(text: str) -> Markup:
    """Escape `text`, and convert its `backticks` to <code> elements."""
    return Markup(_INLINE_CODE.sub(r"<code>\1</code>", str(escape(sanitize_text(text)))))


def format_points(value: float) -> str:
    """Format `value` to at most two decimals."""
    return f"{round(value, 2) + 0:.10g}"  # Adding 0 turns -0.0 into 0.0.


def format_number(value: float) -> str:
    """Format the measurement `value` to four significant digits, or as an integer from 1,000 up."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0:.4g}"


def format_exact(value: float) -> str:
    """Format the leaderboard `value` with every digit that can decide a rank."""
    return f"{value + 0:,.12g}"


def to_data_url(data: bytes, media_type: str) -> str:
    """Return a base64 URL that embeds `data` with `media_type`."""
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def to_relative_url(path: str) -> str:
    """Return a URL for `path` that stays relative to the page, even if `path` looks like a scheme."""
    return "./" + quote(path, errors="surrogateescape")


@cache
def _load_script(path: Path) -> tuple[Markup, str]:
    """Return the code at `path`, and the Content-Security-Policy directive that allows it."""
    code = path.read_text(encoding="utf-8")
    return Markup(code), f"script-src 'sha256-{b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


@cache
def _create_environment(directory: Path) -> "Environment":
    import jinja2  # Imported here so that commands that write no page start faster.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([directory, TEMPLATE_DIRECTORY]),
        autoescape=True,
        finalize=lambda value: sanitize_text(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        inline_code=format_inline_code,
        points=format_points,
        number=format_number,
        exact=format_exact,
        pluralize=format_count,
        time_use=format_time_use,
        data_url=to_data_url,
        relative_url=to_relative_url,
    )
    stylesheet = Markup((TEMPLATE_DIRECTORY / "page.css").read_text(encoding="utf-8"))
    environment.globals.update(stylesheet=stylesheet, status_labels=STATUS_LABELS, version=__version__)
    return environment
