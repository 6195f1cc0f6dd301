"""Selects the code and results that a reviewer needs for a verdict on a flag."""

import re
from collections.abc import Iterator

from rlgrade.model.grading import GradedSubmission
from rlgrade.model.job_results import SourceLocation
from rlgrade.model.submission import Flag, Submission
from rlgrade.reports.sections import ItemSection
from rlgrade.review.attachments import decode_leniently, get_source_files
from rlgrade.review.listings import Listing, diff_code, extract_excerpt, number_lines
from rlgrade.source import parse_statements
from rlgrade.submissions.code_file import CodeFile, get_skeleton
from rlgrade.submissions.filenames import has_path_suffix, is_code

_PROTECTED_BLOCK = re.compile(r"# BEGIN DO NOT MODIFY.*?# END DO NOT MODIFY", re.DOTALL)
# An element of `Flag.subjects` that is a SourceLocation as a string.
_LOCATION_SUBJECT = re.compile(r"(?P<file>.+?)(?::|, cell (?P<cell>\d{1,6}), line )(?P<line>\d{1,6})")


def select_flag_sections(flag: Flag, sections: list[ItemSection]) -> list[ItemSection]:
    """Return the `sections` whose checks or runs are relevant to `flag`."""
    match flag.kind:
        case "output" | "prior-knowledge":
            return [section for section in sections if section.runs]
        case "timeout":
            return [section for section in sections if any(scored.run.is_timed_out for scored in section.runs)]
        case "sandbox":
            return [section for section in sections if not section.item.manual and section.result.status != "passed"]
    return []


def list_flag_excerpts(flag: Flag, graded: GradedSubmission) -> Iterator[Listing]:
    """Yield the code of `graded` that `flag` is about."""
    if flag.kind == "protected":
        yield from _diff_protected_blocks(graded)
    elif flag.kind == "provided":
        yield from _diff_provided_files(flag, graded)
    elif flag.kind != "length":
        for match in filter(None, map(_LOCATION_SUBJECT.fullmatch, flag.subjects)):
            location = SourceLocation(match["file"], int(match["line"]), int(match["cell"] or 0))
            yield from list_excerpts(graded.submission, location)


def list_excerpts(submission: Submission, location: SourceLocation) -> list[Listing]:
    """Return the code around `location` as one listing, or no listing if that is not in `submission`."""
    data = (get_source_files(submission) | submission.files).get(location.file, b"")
    lines = extract_excerpt(CodeFile(location.file, data).cell_sources.get(location.cell, ""), location.line)
    return [Listing(str(location), lines)] if data and lines else []


def list_syntax_error_excerpts(submission: Submission) -> Iterator[Listing]:
    """Yield the code around each syntax error in `submission`."""
    for name, data in submission.files.items() if submission.problems else []:
        for statement in parse_statements(name, data) if is_code(name) else []:
            if isinstance(statement.node, SyntaxError):
                yield from list_excerpts(submission, SourceLocation(name, statement.node.lineno or 1, statement.cell))


def _diff_protected_blocks(graded: GradedSubmission) -> Iterator[Listing]:
    bundle = graded.options.bundle
    for name, data in graded.submission.files.items():
        student_cells = CodeFile(name, data).cell_sources if name in bundle.skeleton else {}
        for skeleton_cell in get_skeleton(bundle, name).cell_sources.values() if student_cells else []:
            if protected_indices := _find_protected_lines(skeleton_cell):
                cell = _find_closest_cell(student_cells, skeleton_cell)
                title = f"{name}, cell {cell}" if cell else name
                for hunk in diff_code(skeleton_cell, student_cells[cell], protected_indices):
                    yield Listing(f"{title}, compared with the skeleton", hunk)


def _find_closest_cell(cells: dict[int, str], code: str) -> int:
    """Return the number of the one of `cells` that shares the most lines with `code`."""
    lines = set(code.split("\n"))
    return max(cells, key=lambda number: len(lines.intersection(cells[number].split("\n"))))


def _find_protected_lines(code: str) -> set[int]:
    indices: set[int] = set()
    for block in _PROTECTED_BLOCK.finditer(code):
        indices.update(range(code.count("\n", 0, block.start()), code.count("\n", 0, block.end()) + 1))
    return indices


def _diff_provided_files(flag: Flag, graded: GradedSubmission) -> Iterator[Listing]:
    submission = graded.submission
    for path, data in submission.originals.items():
        is_subject = path in flag.subjects or not flag.subjects  # Flags of format 2 have no subjects.
        if not (is_subject and is_code(path)) or data in submission.files.values():
            continue
        provided = [source for name, source in graded.options.bundle.files.items() if has_path_suffix(path, name)]
        if not provided:
            yield Listing(path, number_lines(decode_leniently(data)))
            continue
        for hunk in diff_code(CodeFile(path, provided[0]).text, CodeFile(path, data).text):
            yield Listing(f"{path}, compared with the provided file", hunk)
