"""Rendering Markdown, TeX and notebooks."""

import html
import re
import unicodedata

import pytest
from graded_course import make_display_output
from review.written_course import make_code_cell, make_markdown_cell, make_report, make_rich_output

from rlgrade.review.markup import MarkupRenderer
from rlgrade.review.notebooks import NotebookRenderer


def extract_text(page):
    """Return the characters in `page`, with a slash after each row of a formula."""
    text = html.unescape(re.sub(r'<(?:"[^"]*"|[^">])*>', "", str(page).replace("</mtr>", "/")))
    return re.sub(r"[\s\u2061-\u2064]", "", unicodedata.normalize("NFKC", text))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"$a*b*c$ and $x_1 + y_1$", "a∗b∗candx1+y1"),
        (r"$$a \\ b$$", "a/b/"),
        ("$$\n1\n+ 2\n\n- 3\n$$", "1+2−3"),
        (r"\begin{equation}\begin{split}a&=b\\[2pt]&=c\end{split}\label{x}\tag{4}\end{equation}", "a=b/=c/(4)"),
        (r"\begin{eqnarray}a&=&b\end{eqnarray}", "a=b/"),
        (r"So \( \gamma \) and \[ x^2 \] but not \[1\]", "Soγandx2butnot[1]"),
        (r"$\text{learning_rate if $x<1$}$", "learning_rateifx<1"),
        (r"$\newcommand{\R}[1]{#1#1}\DeclareMathOperator*{\best}{best}$ $\R{z}\best$", "zzbest"),
        (r"$\sum_{\substack{a\\b}} \mbox{so} \mathds{1}$", "∑a/b/so1"),
        ("$95% = p$ and 2$\\times$3", "95%=pand2×3"),
        ("> - *$a<b$* and <b>$b>a$</b>", "a<bandb>a"),
    ],
)
def test_render_markdown_converts_tex_to_mathml(source, expected):
    page = MarkupRenderer().render_markdown(source)
    assert extract_text(page) == expected and "<math" in page


@pytest.mark.parametrize(
    "source", [r"$\unknown{a}_b * c_d$", "$x_a_b$", "`$a$`", "```\n$a$\n```", "    $a*b*c$", "$5 or $6", "$a\n\nb$"]
)
def test_render_markdown_keeps_code_prices_and_invalid_tex_as_text(source):
    page = MarkupRenderer().render_markdown(source)
    assert extract_text(page) == "".join(source.replace("`", "").split()) and "<math" not in page


@pytest.mark.parametrize(
    "source",
    [
        r"$\text{<img src=x onerror=alert(1)>}$",
        r'![$" onerror="alert(1)$](curve.png)',
        '<a href="/mark" onclick="alert(1)" class="close">a</a>',
        '<span class="show-files" style="position:fixed">b</span>',
        '<img src="https://example.invalid/a.png"><p style="background:url(https://example.invalid/b.png)">a</p>',
        '<link rel="stylesheet" href="a.css"><math><mtext><script>alert(1)</script></mtext></math>',
    ],
)
def test_renderer_removes_scripts_remote_resources_and_page_classes(source):
    for page in (MarkupRenderer({"curve.png": "/file"}).render_markdown(source), MarkupRenderer().render_html(source)):
        tags = " ".join(re.findall("<[^>]*>", re.sub(r' (?:alt|title)="[^"]*"', "", page)))
        assert not re.search("script|link| on|href|example|position|close|show-files", tags)


def test_notebook_resolves_attached_pasted_and_linked_images():
    pasted = make_markdown_cell(
        '![a](attachment:image.png) <img src="data:image/png;base64,AAAA" width=50> ![b](<my plot.png>)'
    )
    pasted["attachments"] = {"image.png": {"image/png": "BBBB"}}
    cells = NotebookRenderer(make_report([pasted]), MarkupRenderer({"my plot.png": "/file"})).render_all_cells()
    assert re.findall('src="([^"]*)"', cells[2].prose) == [
        "data:image/png;base64,BBBB",
        "data:image/png;base64,AAAA",
        "/file",
    ]


def test_notebook_renders_the_richest_output_that_needs_no_script():
    outputs = [
        *({"output_type": "stream", "name": "stdout", "text": text} for text in ("10%\r", "\x1b[1m100%\n")),
        make_rich_output("text/html", '<script>frames = ["data:image/png;base64,AA\\\nAA"]</script>', "Animation"),
        make_rich_output("text/html", "<script>draw()</script>", "Plot"),
        make_display_output("text/plain", "9.5"),
    ]
    cell = NotebookRenderer(make_report([make_code_cell("run()", *outputs)]), MarkupRenderer()).render_all_cells()[2]
    assert [(output.kind, output.content) for output in cell.outputs] == [
        ("text", "100%"),
        ("image", "data:image/png;base64,AAAA"),
        ("note", "This output needs a script, which is not run here."),
        ("text", "9.5"),
    ]
