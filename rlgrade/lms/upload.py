"""The interface of a download format: an `LmsFormat` splits a download into one `Upload` for each student or team.

If a download has several attempts by one student, the format keeps only the latest. It also drops the files that the
LMS itself adds, such as receipts.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from rlgrade.lms.gradebook import Gradebook
from rlgrade.lms.roster import Roster
from rlgrade.model.blockers import Blocker
from rlgrade.model.submission import MoodleSource
from rlgrade.submissions.tree import FileNode, make_directory_node


@dataclass
class Upload:
    """The unread files of one student or team, and what the LMS says about them. Only `id` is required."""

    id: str  # Stable for one student across downloads, so it has no attempt number or time. See `make_slug`.
    nodes: list[FileNode] = field(default_factory=list)  # Under the names that the student gave them.
    names: list[str] = field(default_factory=list)  # The authors' names, or the team's.
    keys: list[str] = field(default_factory=list)  # From `roster.make_keys`, which ignores kinds not in `KEY_KINDS`.
    members: list[tuple[str, list[str]]] = field(default_factory=list)  # Each author's name and keys, if known.
    submitted: datetime | None = None  # If naive, it is in the zone of the `[late]` table, and ignored without one.
    late: bool = False
    blockers: list[Blocker] = field(default_factory=list)
    canvas_file_id: str = ""  # This and `moodle` are the addresses to which the LMS returns a report.
    moodle: MoodleSource | None = None

    @property
    def root(self) -> FileNode:
        """A directory that holds `nodes`."""
        is_student_directory = len(self.nodes) == 1 and self.nodes[0].children and self.nodes[0].name == self.id
        return self.nodes[0] if is_student_directory else make_directory_node(self.id, self.nodes)


@dataclass(frozen=True)
class LmsFormat:
    """The file formats of one LMS. Both functions take the entries of a directory, and the roster if there is one."""

    detect_download: Callable[[list[FileNode], Roster | None], bool]
    # Returns the uploads, and the entries that belong to none of them.
    split_download: Callable[[list[FileNode], Roster | None], tuple[list[Upload], list[FileNode]]]
    gradebook_type: type[Gradebook] | None = None  # Only if `grade export` supports this LMS.


def list_contents(node: FileNode) -> list[FileNode]:
    """Return the children of `node`, or `node` itself if it is a file or cannot be listed."""
    try:
        return node.children() if node.children else [node]
    except OSError:
        return [node]


def make_slug(name: str) -> str:
    """Return `name` with underscores instead of the characters that are unsafe in a submission id."""
    return re.sub(r"[^\w.@-]+", "_", name).strip("_.")
