"""Finding the parts of a kit that would reveal the solution or a hidden check."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from rlgrade.course import Assignment, markers
from rlgrade.kit.contents import CONTENTS_PATH, WHEEL_GLOB

_MIN_LEAK_LENGTH = 30  # Shorter lines, such as `optimizer.step()`, reveal nothing.


def find_leaks(assignment: Assignment, kit: dict[str, bytes]) -> Iterator[str]:
    """Yield a message for each marker, solution line or hidden check of `assignment` in the files of `kit`."""
    private_texts = _collect_private_texts(assignment)
    if _is_skeleton_solved(assignment):
        yield "The kit contains the whole solution, because no marker in the reference removes anything."
    for name, data in kit.items():
        if name == CONTENTS_PATH or fnmatchcase(name, WHEEL_GLOB):
            continue
        for location in markers.find_markers(name, data):
            yield f"The kit's {location} is marked as not for students. Markers work only in the reference."
        text = markers.extract_text(name, data)
        for private_text, description in private_texts.items():
            if private_text in text:
                yield f"The kit's {name} contains {description}: {private_text}"
        if data and data in assignment.reference_files.values() and name not in assignment.spec.files:
            yield f"The kit's {name} is a file of the solution."


def _is_skeleton_solved(assignment: Assignment) -> bool:
    if not assignment.reference_files or all(item.manual for item in assignment.spec.items):
        return False
    skeleton, solution = assignment.bundle.skeleton, assignment.solution_files
    return all(skeleton.get(name) == solution.get(name) for name in assignment.spec.files)


def _collect_private_texts(assignment: Assignment) -> dict[str, str]:
    """Return the texts that no file of a kit may contain, each with a description."""
    files = assignment.reference_files.items()
    skeleton = "\n".join(line for name, data in files for line in markers.list_skeleton_lines(name, data))
    texts = {
        line: "a line of the solution"
        for name, data in files
        for line in markers.list_solution_lines(name, data)
        if len(line) >= _MIN_LEAK_LENGTH and line not in skeleton and not line.startswith("#")
    }
    for data in assignment.bundle.hidden_checks.values():
        texts |= {f"{header.decode()}(": "a hidden check" for header in re.findall(rb"(?m)^def test_\w+", data)}
    return texts
