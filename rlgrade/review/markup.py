"""Renders Markdown and HTML as Jupyter does. The output can neither run a script nor load a remote resource."""

import html
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

import css_inline
import nh3
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from math_core import LatexError, LatexToMathML

from rlgrade.review.listings import highlight_code
from rlgrade.submissions.filenames import get_basename
from rlgrade.text import sanitize_text

MAX_TEXT_LENGTH = 200_000
_MAX_HTML_LENGTH = 2_000_000
_INLINE_FORMULA_BODY = r"(?>\\text\{[^{}\n]*\}|\\.|[^$\\\n]|\n(?![ \t]*\n)){1,2000}?"  # Within one paragraph.
_CODE_OR_FORMULA = re.compile(
    rf"""
    ^[ ]{{0,3}}(?P<fence>```+(?=[^`\n]*$)|~~~+) .*? (?:^[ ]{{0,3}}(?P=fence)|\Z)
    | (?P<ticks>`++) (?:(?!\n\n).){{1,2000}}? (?P=ticks)
    | \\\$
    | \$\$ (?P<display>.{{1,5000}}?) \$\$
    | (?P<environment>\\begin\{{(?P<name>[A-Za-z]+\*?)\}} .{{0,5000}}? \\end\{{(?P=name)\}})
    | \\\\?\[ (?=[^\]]{{0,200}}?(?:[_^=]|\\[A-Za-z])) (?P<brackets>.{{1,5000}}?) \\\\?\]
    | \\\\?\( (?P<parentheses>[^\n]{{1,2000}}?) \\\\?\)
    | \$ (?!\d[^$]{{0,2000}}\s\$\d) (?P<inline>{_INLINE_FORMULA_BODY}) \$  # Two prices are not a formula.
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_FORMULA_PLACEHOLDER = re.compile("\ue000(\\d{1,6})\ue001")  # A formula's index, between private-use characters.
_IMAGE_DATA_URL = re.compile(r"data:image/[\w+]+;base64,\s?[\w+/=]+")
_TAG_OR_TEXT = re.compile(r'<(?:"[^"]*"|[^">])*>|[^<]+')
_ALLOWED_ATTRIBUTES = {
    "*": {"style", "align"},
    "a": {"href"},
    "font": {"color"},
    "img": {"src", "alt", "width"},
    "ol": {"start"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
    "span": {"class"},
}
_ALLOWED_CSS = {
    "color",
    "background-color",
    "font-weight",
    "font-style",
    "text-align",
    "text-decoration",
    "white-space",
}
_HIGHLIGHT_CLASS = re.compile(r"t-[a-z\d]{1,3}")  # As `highlight_code` writes them.
_MARKDOWN = MarkdownIt("js-default", {"html": True, "highlight": lambda code, name, _: str(highlight_code(code, name))})
# Syntax that Jupyter's MathJax accepts, in terms that the converter supports.
_TEX_MACROS = {
    "mbox": r"\text{#1}",
    "hbox": r"\text{#1}",
    "mathds": r"\mathbb{#1}",
    "substack": r"\begin{subarray}{c}#1\end{subarray}",
}
_TEX_SUBSTITUTIONS = {
    r"\\(begin|end)\{(?:align|flalign|split)\*?\}": r"\\\1{aligned}",
    r"\\(begin|end)\{(?:gather|multline)\*?\}": r"\\\1{gathered}",
    r"\\begin\{eqnarray\*?\}": r"\\begin{darray}{rcl}",
    r"\\end\{eqnarray\*?\}": r"\\end{darray}",
    r"\\(?:begin|end)\{(?:equation|displaymath)\*?\}|\\label\{[^{}]*\}|\\nonumber\b|\\notag\b": " ",
    r"\\tag\*?\{([^{}]*)\}": r"\\qquad\\text{(\1)}",
    r"\\\\\[[\d.]+ *[a-z]{2}\]|\\newline\b": r"\\\\",
    r"\\DeclareMathOperator(\*?)\{(\\\w+)\}\{((?:[^{}]|\{[^{}]*\})*)\}": r"\\def\2{\\operatorname\1{\3}}",
    r"(?<=\d)%": r"\\%",
}
_NEW_COMMAND = re.compile(r"\\(?:re)?newcommand\s*\{?(\\[A-Za-z]+)\}?\s*(?:\[(\d)\])?")
_TEXT_COMMAND = re.compile(r"(\\(?:text(?:bf|it|rm|tt)?|mbox))\{([^{}]*)\}")
_ENVIRONMENT = re.compile(r"\\begin\{(\w+)\}.*?\\end\{\1\}|\\substack\{[^{}]*\}", re.DOTALL)


class MarkupRenderer:
    """Renders the texts of one document, which share their TeX macros and `image_urls`, by file name."""

    def __init__(self, image_urls: Mapping[str, str] | None = None) -> None:
        self._image_urls = dict(image_urls or {})
        self._tex_converter = LatexToMathML(macros=_TEX_MACROS, global_group=True, allow_unreliable_rendering=True)
        self.embedded_images: set[str] = set()  # The names of the images that have been rendered.

    def add_image(self, name: str, url: str) -> str:
        """Let later texts refer to the image at `url` as `name`, and return `name`."""
        self._image_urls[name] = url
        return name

    def render_markdown(self, text: str) -> Markup:
        """Return `text` as safe HTML. Formulas are extracted first, so that Markdown cannot parse their `*` or `|`."""
        formulas: list[re.Match[str]] = []

        def extract_formula(match: re.Match[str]) -> str:
            if match.lastgroup in (None, "fence", "ticks"):
                return match[0]
            formulas.append(match)
            return f"\ue000{len(formulas) - 1}\ue001"

        text = sanitize_text(self._extract_data_urls(text), MAX_TEXT_LENGTH).replace("\ue000", "")
        source = _MARKDOWN.render(_CODE_OR_FORMULA.sub(extract_formula, text))
        return Markup("".join(self._insert_content(_sanitize_html(source), formulas)))

    def render_html(self, source: str) -> Markup:
        """Return the HTML in `source` without anything unsafe."""
        source = sanitize_text(self._extract_data_urls(source).replace("\r", ""), _MAX_HTML_LENGTH)
        with suppress(css_inline.InlineError):  # A styled pandas table has its colors in a style sheet.
            source = css_inline.inline(source, link_tags="remove")
        return Markup("".join(self._insert_content(_sanitize_html(source), [])))

    def _extract_data_urls(self, text: str) -> str:
        return _IMAGE_DATA_URL.sub(lambda match: self.add_image(f"pasted-{len(self._image_urls)}", match[0]), text)

    def _insert_content(self, safe_html: str, formulas: list[re.Match[str]]) -> Iterator[str]:
        """Yield the tokens of `safe_html` with its `formulas` and image URLs inserted."""

        def insert_formula(placeholder: re.Match[str]) -> str:
            if int(placeholder[1]) >= len(formulas):
                return ""
            formula = formulas[int(placeholder[1])]
            if code_depth or token.startswith("<"):  # In code or in a tag, a formula stays as its source.
                return escape(formula[0])
            return self._render_formula(formula)

        code_depth = 0
        for token in split_html(safe_html):
            if token.startswith("<code"):
                code_depth += 1
            elif token == "</code>":
                code_depth -= 1
            filled_token = _FORMULA_PLACEHOLDER.sub(insert_formula, token)
            yield self._resolve_image(filled_token) if filled_token.startswith("<img") else filled_token

    def _render_formula(self, formula: re.Match[str]) -> Markup:
        """Return `formula` as MathML, which browsers render without a script, or on any error as its source."""
        source, kind = formula[0], formula.lastgroup or ""
        tex, is_display = _normalize_tex(formula[kind]), kind not in ("inline", "parentheses")
        try:
            mathml = self._tex_converter.convert_with_global_state(tex, displaystyle=is_display)
        except LatexError:
            return Markup('<code class="tex" title="This TeX could not be rendered.">{}</code>').format(source)
        css_class = "formula display" if is_display else "formula"
        return Markup('<span class="{}" title="{}">{}</span>').format(css_class, source, Markup(mathml))

    def _resolve_image(self, tag: str) -> str:
        attribute = re.search(r' src="([^"]*)"', tag)
        path = unquote(html.unescape(attribute[1])) if attribute else ""
        name = get_basename(path.replace("\\", "/").removeprefix("attachment:"))
        if not attribute or name not in self._image_urls:
            return Markup('<span class="note">This image was not submitted: {}</span>').format(sanitize_text(path, 200))
        self.embedded_images.add(name)
        return tag.replace(attribute[0], f' src="{escape(self._image_urls[name])}"')


def split_html(source: str) -> list[str]:
    """Return the tags of the well-formed HTML in `source`, and the texts between them, in order."""
    return _TAG_OR_TEXT.findall(source)


def _sanitize_html(source: str) -> str:
    return nh3.clean(
        source,
        tags=nh3.ALLOWED_TAGS - {"area", "map", "nav", "aside", "footer"} | {"font", "tfoot"},
        clean_content_tags={"script", "style", "title"},
        attributes=_ALLOWED_ATTRIBUTES,
        attribute_filter=_filter_attribute,
        filter_style_properties=_ALLOWED_CSS,
        url_schemes={"http", "https", "attachment", "file"},
        set_tag_attribute_values={"a": {"target": "_blank"}},
    )


def _filter_attribute(tag: str, name: str, value: str) -> str | None:
    if name == "href" and not value.startswith(("http://", "https://")):
        return None
    if name == "class" and not _HIGHLIGHT_CLASS.fullmatch(value):
        return None
    return value


def _normalize_tex(tex: str) -> str:
    for pattern, replacement in _TEX_SUBSTITUTIONS.items():
        tex = re.sub(pattern, replacement, tex)
    tex = _TEXT_COMMAND.sub(_convert_text, _NEW_COMMAND.sub(_convert_definition, tex))
    top_level = _ENVIRONMENT.sub("", tex)
    if "\\\\" not in top_level:
        return tex
    environment = "aligned" if "&" in top_level else "gathered"  # Without one, the converter drops line breaks.
    return f"\\begin{{{environment}}}{tex}\n\\end{{{environment}}}"


def _convert_definition(match: re.Match[str]) -> str:
    """Return a `\\def` for the `\\newcommand` in `match`, because MathJax lets it redefine a command."""
    parameters = "".join(f"#{number + 1}" for number in range(int(match[2] or 0)))
    return f"\\def{match[1]}{parameters}"


def _convert_text(match: re.Match[str]) -> str:
    """Return the text command in `match` as MathJax reads it: with literal underscores and nested formulas."""
    parts = match[2].split("$")
    for index in range(0, len(parts), 2):
        text = re.sub(r"(?<!\\)_", r"\\_", parts[index])
        parts[index] = f"{match[1]}{{{text}}}"
    return " ".join(parts)
