"""Reads the submissions to compare from downloads, output directories, and directories of several terms."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rlgrade.errors import CommandError
from rlgrade.lms.cohort import Cohort
from rlgrade.lms.layout import DownloadLayout, split_uploads
from rlgrade.lms.roster import read_roster
from rlgrade.model.bundle import Bundle
from rlgrade.model.submission import Submission
from rlgrade.store.directory import OutputDirectory
from rlgrade.store.sync import open_database
from rlgrade.submissions.recognition import identify_assignment
from rlgrade.submissions.tree import open_path

_MAX_TERMS = 40  # A directory with more entries is one class.


class TermSubmission(NamedTuple):
    submission: Submission
    term: str = ""  # The name of its class, where there are several.
    is_earlier: bool = False  # If true, it is reported only when a current submission matches it.


def read_graded_submissions(directory: OutputDirectory, assignments: Collection[str]) -> Iterator[TermSubmission]:
    """Yield the submissions to `assignments` that were last graded into `directory`."""
    directory.require_results()
    with open_database(directory, print) as database:
        results = [result for result in database.list_results() if result.assignment in assignments]
        if not results:
            raise CommandError(f"{directory.path} holds no submissions to {' or '.join(assignments)}.")
        yield from (TermSubmission(database.get_submission(result.assignment, result.id)) for result in results)


def read_current_submissions(
    path: Path, bundles: Mapping[str, Bundle], roster: Path | None, output_path: Path
) -> Iterator[TermSubmission]:
    """Yield the submissions to `bundles` at `path`, ignoring `output_path`. `roster` identifies the students."""
    if OutputDirectory(path).database_path.is_file():
        yield from read_graded_submissions(OutputDirectory(path), bundles)
        return
    students = read_roster(roster) if roster else None
    excluded_paths = [output_path, roster] if roster else [output_path]
    with ExitStack() as stack:
        layout = split_uploads(open_path(path, excluded_paths), bundles.values(), stack)
        for term, term_layout in _split_terms(layout, bundles.values(), stack):
            cohort = Cohort(path, term_layout, bundles, students, assume_assignment=True)
            yield from (TermSubmission(cohort.read_submission(id), term) for id in cohort.ids)


def read_earlier_submissions(path: Path, bundles: Mapping[str, Bundle], output_path: Path) -> Iterator[TermSubmission]:
    """Yield the submissions to `bundles` at `path` as earlier ones, ignoring `output_path`."""
    for submission, term, _ in read_current_submissions(path, bundles, None, output_path):
        yield TermSubmission(submission, (path / term).as_posix(), is_earlier=True)


def _split_terms(
    layout: DownloadLayout, bundles: Collection[Bundle], stack: ExitStack
) -> Iterator[tuple[str, DownloadLayout]]:
    """Yield each term of `layout` with its name. There are several if most of its uploads hold several submissions."""
    if layout.is_download or len(layout.uploads) > _MAX_TERMS:
        yield "", layout
        return
    nested = {upload.id: split_uploads(upload.root, bundles, stack) for upload in layout.uploads}
    counts = {name: _count_submissions(nested_layout, bundles) for name, nested_layout in nested.items()}
    nonempty_names = [name for name, count in counts.items() if count]
    if 2 * sum(count > 1 for count in counts.values()) <= len(nonempty_names):
        yield "", layout
        return
    for name in nonempty_names:
        for term, term_layout in _split_terms(nested[name], bundles, stack):
            yield f"{name}/{term}".rstrip("/"), term_layout


def _count_submissions(layout: DownloadLayout, bundles: Collection[Bundle]) -> int:
    """Return how many uploads of `layout` are submissions, up to 2."""
    submissions = (upload for upload in layout.uploads if identify_assignment(upload.nodes, bundles))
    return len(list(islice(submissions, 2)))
