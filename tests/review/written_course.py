"""The tiny course with a notebook to fill in, and answers written as students write them."""

import io
import json

from graded_course import edit_rubric, make_course, make_display_output, make_png
from PIL import Image, ImageDraw
from tiny_course import build_solution

RUBRIC = """answer = "Question 1"

[[items]]
id = "maps"
title = "Value maps"
points = 1
manual = true
answer = "Value maps"

[[items]]
id = "sense"
title = "Do the maps make sense?"
points = 1
manual = true
answer = "Question 2"
sentences = 2

[penalties]
import = 1
length = 0.5
"""
PLACEHOLDER = "*Your answer here.*"
MATH_ANSWER = r"""We need <b>every</b> action to be tried, since $\E[G_t]$ depends on $\pi(a|s)$:<br>
\begin{align*}
Q^*(s,a) &= r + \gamma \max_{a} Q^*(s',a) \\
 &= \E_{s'}\left[ r + \gamma V^*(s') \right] + \cancel{b(s)}
\end{align*}

| Policy | Formula | Return |
|---|---|---|
| greedy | $\pi(a|s) = 1$ | <font color="red">7.5</font> |
| soft | $\pi(a|s) \propto e^{Q/\tau}$ | 9.5 |

It cost $5 and $10 of Colab credit. ![my curve](plots/curve.png)
"""
STYLED_TABLE = """<style type="text/css">#T_1_row0_col0 { background-color: yellow; }</style>
<table id="T_1"><thead><tr><th>&nbsp;</th><th>mean value</th></tr></thead>
<tbody><tr><th>left</th><td id="T_1_row0_col0">0.93</td></tr><tr><th>right</th><td>0.12</td></tr></tbody></table>"""
ERROR_OUTPUT = {
    "output_type": "error",
    "ename": "NameError",
    "evalue": "name 'plt' is not defined",
    "traceback": ["\x1b[0;31mNameError\x1b[0m   Traceback (most recent call last)", "----> 1 plt.imshow(values)"],
}


def make_markdown_cell(text):
    return {"cell_type": "markdown", "metadata": {}, "source": text}


def make_code_cell(text, *outputs):
    return {"cell_type": "code", "metadata": {}, "source": text, "execution_count": 1, "outputs": list(outputs)}


def make_rich_output(media_type, content, name):
    return {
        "output_type": "display_data",
        "metadata": {},
        "data": {media_type: content, "text/plain": f"<{name} object>"},
    }


def make_report(first=(PLACEHOLDER,), plot=(), second=(PLACEHOLDER,), top="# Signs"):
    def to_cells(parts):
        return [make_markdown_cell(part) if isinstance(part, str) else part for part in parts]

    parts = [top, "## Question 1\n\nWhy does the agent need to explore?", *first]
    parts += ["## Value maps\n\nDraw six maps.", make_code_cell("plt.imshow(values)", *plot)]
    parts += ["## Question 2\n\nDo your maps make sense?", *second]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": to_cells(parts)}).encode()


def make_drawing(size, image_format):
    image, buffer = Image.new("RGB", size, "white"), io.BytesIO()
    for top in range(0, size[1], 400):
        image.paste(Image.radial_gradient("L").resize((size[0] - 60, 340)), (30, top + 40))
        ImageDraw.Draw(image).text((30, top + 15), f"Map {top // 400 + 1}", "black", font_size=18)
    image.save(buffer, image_format)
    return buffer.getvalue()


def make_written_course(directory):
    make_course(directory, RUBRIC)
    edit_rubric(directory, 'files = ["agent.py"]\ntotal = 12', 'files = ["agent.py", "report.ipynb"]')
    for subdirectory in ("assignments", "reference"):
        (directory / subdirectory / "signs/report.ipynb").write_bytes(make_report())


def make_submissions():
    outputs = [
        make_rich_output("text/markdown", "The best rate is **0.02**.", "IPython.core.display.Markdown"),
        make_rich_output("text/latex", r"$\displaystyle \alpha = \frac{1}{50}$", "IPython.core.display.Math"),
    ]
    formulas = make_report(
        top=r"# Signs $\newcommand{\E}{\mathbb{E}}$",
        first=[MATH_ANSWER, make_code_cell("display(Markdown(best), Math(rate))", *outputs)],
        plot=[make_display_output("image/png", make_drawing((500, 2400), "PNG"))],
        second=[
            "Yes, as the table shows.",
            make_code_cell("means.style.highlight_max()", make_rich_output("text/html", STYLED_TABLE, "Styler")),
        ],
    )
    edits = ("episode % 20 == 0", "episode % 20 < 1"), ("    weights = ", "    print('hello')\n    weights = ")
    return {
        "formulas": build_solution() | {"report.ipynb": formulas, "plots/curve.png": make_png()},
        "attached": build_solution()
        | {
            "report.ipynb": make_report(["See the attached PDF."], [ERROR_OUTPUT]),
            "answers.pdf": make_drawing((600, 800), "PDF"),
        },
        "flagged": build_solution("no_terminal_mask", *edits, top="import os\nimport packaging\n")
        | {
            "report.ipynb": make_report(["To learn."], second=["They do. The left is bright. The right is dark."]),
            "conftest.py": b"collect_ignore = ['checks']\n",
        },
    }
