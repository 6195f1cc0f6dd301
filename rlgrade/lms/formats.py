"""The supported learning management systems.

To add one, write a module that defines an `LmsFormat`, as `gradescope` does, and add it to LMS_FORMATS.
"""

from collections.abc import Collection
from pathlib import Path

from rlgrade.errors import CommandError
from rlgrade.lms import canvas, gradescope, moodle
from rlgrade.lms.gradebook import Gradebook
from rlgrade.sheets import read_sheet

# The first format that detects a download reads it, so the least ambiguous come first.
LMS_FORMATS = (
    gradescope.FORMAT,
    moodle.FORMAT,
    canvas.FORMAT,
)


def read_gradebook(path: Path, titles: Collection[str], column: str | None) -> Gradebook:
    """Read the gradebook at `path`. The assignment's column is `column` if provided, or else has one of `titles`."""
    gradebook_types = [lms.gradebook_type for lms in LMS_FORMATS if lms.gradebook_type]
    try:
        sheet = read_sheet(path, [name for gradebook_type in gradebook_types for name in gradebook_type.COLUMNS])
    except CommandError:
        sheet = read_sheet(path)  # The headers may be translated.
    for gradebook_type in gradebook_types:
        if gradebook_type.detect_sheet(sheet):
            return gradebook_type.from_sheet(sheet, titles, column)
    descriptions = ", nor ".join(sorted(gradebook_type.DESCRIPTION for gradebook_type in gradebook_types))
    raise CommandError(f"{path} is neither {descriptions}. For any other system, use grades.csv.")
