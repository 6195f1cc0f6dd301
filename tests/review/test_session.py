"""The review session on stored output directories."""

import zipfile
from pathlib import Path

from rlgrade.review.session import ReviewSession
from rlgrade.store.directory import OutputDirectory
from rlgrade.store.sync import open_database


def test_session_renders_every_entry_of_a_format_1_directory(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "released/format_1.zip") as archive:
        archive.extractall(tmp_path)
    directory = OutputDirectory(next(tmp_path.rglob("archive")).parent)
    session = ReviewSession(directory, print)
    with open_database(directory, print):
        session.sync()
    pages = ""
    for question in session.get_state("", hide_names=False)["questions"]:
        for row in session.get_state(question["key"], hide_names=False)["rows"]:
            pages += "".join(map(str, session.render_entry(question["key"], row["handle"], hide_names=True).values()))
            if question["kind"] == "flag":
                pages += session.render_files(question["key"], row["handle"], hide_names=False)
    assert "failed to render" not in pages and "deducts the penalty until the flag is cleared" in pages
